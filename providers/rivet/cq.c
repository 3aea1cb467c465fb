// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Completion queues. rivet-abi.h has the protocol. */
#include <assert.h>
#include <string.h>

#include "rivet.h"

/* A completion is copied out of the ring as it is. */
static_assert(sizeof(struct ibv_wc) == sizeof(struct ib_uverbs_wc) &&
	      offsetof(struct ibv_wc, dlid_path_bits) ==
	      offsetof(struct ib_uverbs_wc, dlid_path_bits),
	      "completion layouts differ");

/* In place of a completion's QP number: it was taken back, so skip it. */
#define VOID_QPN UINT32_MAX

static struct rivet_cq *to_cq(struct ibv_cq *ibcq)
{
	return (struct rivet_cq *)ibcq;
}

static int map_ring(struct ibv_context *context, struct rivet_cq_ring *ring,
		    const struct rivet_create_cq_resp *resp)
{
	int err = rivet_map(context, &resp->map, &ring->map);

	if (err)
		return err;

	ring->queue = (void *)((struct rivet_cq_ctl *)ring->map.base + 1);
	ring->mask = resp->slots - 1;
	return 0;
}

struct ibv_cq *rivet_create_cq(struct ibv_context *context, int cqe,
			       struct ibv_comp_channel *channel, int vector)
{
	struct rivet_cq *cq = calloc(1, sizeof(*cq));
	struct {
		struct ib_uverbs_create_cq_resp core;
		struct rivet_create_cq_resp driver;
	} resp = {};
	uint64_t cmd[IBV_CMD_WORDS(create_cq)];
	int err;

	if (!cq)
		return NULL;

	err = ibv_cmd_create_cq(context, cqe, channel, vector, &cq->ibv, cmd,
				sizeof(cmd), &resp.core, sizeof(resp));
	if (err)
		return rivet_fail(cq, err);

	err = map_ring(context, &cq->first, &resp.driver);
	if (err) {
		ibv_cmd_destroy_cq(&cq->ibv);
		return rivet_fail(cq, err);
	}

	cq->ctl = cq->first.map.base;
	atomic_init(&cq->ring, &cq->first);
	pthread_mutex_init(&cq->resize_lock, NULL);
	return &cq->ibv;
}

/* Pollers can reach @ring before the kernel moves to it. */
static int move_to(struct rivet_cq *cq, struct rivet_cq_ring *ring, int cqe)
{
	struct rivet_cq_ring *old = cq->ring;
	struct rivet_create_cq_resp staged;
	struct ib_uverbs_resize_cq_resp resp;
	uint64_t cmd[IBV_CMD_WORDS(resize_cq)];
	int err;

	err = rivet_stage(cq->ibv.context, RIVET_METHOD_STAGE_CQ, cq->ibv.handle,
			  cqe, &staged, sizeof(staged));
	if (!err)
		err = map_ring(cq->ibv.context, ring, &staged);
	if (err)
		return err;

	ring->generation = old->generation + 1;
	old->next = ring;
	err = ibv_cmd_resize_cq(&cq->ibv, cqe, cmd, sizeof(cmd), &resp,
				sizeof(resp));
	if (err) {
		old->next = NULL;
		rivet_unmap(&ring->map);
		return err;
	}

	cq->ring = ring;
	if (old != &cq->first)
		rivet_retire(&old->map);
	return 0;
}

int rivet_resize_cq(struct ibv_cq *ibcq, int cqe)
{
	struct rivet_cq_ring *ring = calloc(1, sizeof(*ring));
	struct rivet_cq *cq = to_cq(ibcq);
	int err;

	if (!ring)
		return ENOMEM;

	pthread_mutex_lock(&cq->resize_lock);
	err = move_to(cq, ring, cqe);
	pthread_mutex_unlock(&cq->resize_lock);
	if (err)
		free(ring);
	return err;
}

int rivet_destroy_cq(struct ibv_cq *ibcq)
{
	struct rivet_cq *cq = to_cq(ibcq);
	struct rivet_cq_ring *ring, *next;
	int err = ibv_cmd_destroy_cq(ibcq);

	if (err)
		return err;

	for (ring = cq->first.next; ring; ring = next) {
		next = ring->next;
		rivet_unmap(&ring->map);
		free(ring);
	}
	rivet_unmap(&cq->first.map);
	pthread_mutex_destroy(&cq->resize_lock);
	free(cq);
	return 0;
}

/* Copies from completion *@n on, and leaves it at the first one not taken. */
static int copy_out(const struct rivet_cq_ring *ring, __u64 *n, int count,
		    struct ibv_wc *wc)
{
	uint32_t head = atomic_load(SHARED32(ring->queue->head)) & ring->mask;
	int copied = 0;

	for (; (*n & ring->mask) != head; ++*n) {
		const struct ib_uverbs_wc *entry =
			&ring->queue->uqueue[*n & ring->mask];

		if (atomic_load(SHARED32(entry->qp_num)) == VOID_QPN)
			continue;
		if (copied >= count)
			break;
		memcpy(&wc[copied], entry, sizeof(*wc));
		if (wc[copied].qp_num != VOID_QPN)
			copied++;
	}
	return copied;
}

/*
 * A poller copies first and claims afterwards, so one that stalls holds nothing.
 * If its claim fails, another thread has those entries and the copy is dropped.
 */
__hot
int rivet_poll_cq(struct ibv_cq *ibcq, int count, struct ibv_wc *wc)
{
	struct rivet_cq *cq = to_cq(ibcq);
	atomic_ullong *consumed = SHARED64(cq->ctl->consumed);
	struct rivet_cq_ring *ring = cq->ring;

	while (ring) {
		__u64 start = atomic_load(consumed);
		__u64 end = start;
		int copied = copy_out(ring, &end, count, wc);

		/* What was read counts only if the ring was still the CQ's. */
		atomic_thread_fence(memory_order_acquire);
		if (atomic_load(SHARED32(cq->ctl->generation)) != ring->generation) {
			ring = ring->next;
			continue;
		}

		if (end == start) {
			/* A stale start can match the head a lap later. */
			if (atomic_load(consumed) != start)
				continue;
			return atomic_load(SHARED32(cq->ctl->gone)) ? -EIO : 0;
		}

		if (atomic_compare_exchange_strong(consumed, &start, end)) {
			atomic_store_explicit(SHARED32(ring->queue->tail),
					      end & ring->mask,
					      memory_order_relaxed);
			return copied;
		}
	}
	return -EIO;
}

/*
 * Takes back the unread completions of a QP that can add no more. A slot may be
 * polled and filled again meanwhile, but then with another QP's number.
 */
void rivet_cq_purge(struct ibv_cq *ibcq, __u32 qpn)
{
	struct rivet_cq *cq = to_cq(ibcq);
	struct rivet_cq_ring *ring;
	__u32 head;
	__u64 n;

	pthread_mutex_lock(&cq->resize_lock);
	ring = cq->ring;
	do {
		n = atomic_load(SHARED64(cq->ctl->consumed));
		head = atomic_load(SHARED32(ring->queue->head)) & ring->mask;
	} while (n != atomic_load(SHARED64(cq->ctl->consumed)));

	for (; (n & ring->mask) != head; n++) {
		atomic_uint *owner = SHARED32(ring->queue->uqueue[n & ring->mask].qp_num);
		__u32 expected = qpn;

		if (atomic_load(owner) == qpn)
			atomic_compare_exchange_strong(owner, &expected, VOID_QPN);
	}
	pthread_mutex_unlock(&cq->resize_lock);

	/* An empty poll frees the void entries at the front. */
	rivet_poll_cq(ibcq, 0, NULL);
}

/* Sequentially consistent, as is the load of the head in a poll that follows. */
int rivet_req_notify_cq(struct ibv_cq *ibcq, int solicited_only)
{
	struct rivet_cq_ctl *ctl = to_cq(ibcq)->ctl;

	atomic_fetch_or(SHARED32(ctl->arm), solicited_only ?
			RIVET_CQ_ARM_SOLICITED : RIVET_CQ_ARM_NEXT);
	return atomic_load(SHARED32(ctl->gone)) ? EIO : 0;
}
