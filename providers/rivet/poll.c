// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Polling completion queues. rivet-abi.h has the protocol. */
#include <assert.h>
#include <string.h>

#include "rivet.h"

/* A completion is copied out of the ring as it is. */
static_assert(sizeof(struct ibv_wc) == sizeof(struct ib_uverbs_wc) &&
	      offsetof(struct ibv_wc, dlid_path_bits) ==
	      offsetof(struct ib_uverbs_wc, dlid_path_bits),
	      "completion layouts differ");

static_assert(RIVET_WC_WITH_INV == IBV_WC_WITH_INV, "completion flags differ");

/* In place of a completion's QP number: it was taken back, so skip it. */
#define VOID_QPN UINT32_MAX

static struct rivet_cq *to_cq(struct ibv_cq *ibcq)
{
	return (struct rivet_cq *)ibcq;
}

/* Copies from completion *@n on, and leaves it at the first one not taken. */
static __always_inline int copy_out(const struct rivet_cq_ring *ring, __u64 *n, int count,
				    struct ibv_wc *wc, __u64 *stamps)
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
		if (stamps)
			stamps[copied] = ring->stamps[*n & ring->mask];
		if (wc[copied].qp_num != VOID_QPN)
			copied++;
	}
	return copied;
}

static bool claim(const struct rivet_cq *cq, __u64 start, __u64 end)
{
	atomic_ullong *consumed = SHARED64(cq->ctl->consumed);

	if (!cq->solo)
		return atomic_compare_exchange_strong(consumed, &start, end);
	atomic_store_explicit(consumed, end, memory_order_release);
	return true;
}

/*
 * A poller copies first and claims afterwards, so one that stalls holds nothing.
 * If its claim fails, another thread has those entries and the copy is dropped.
 */
static __always_inline int take(struct rivet_cq *cq, int count, struct ibv_wc *wc, __u64 *stamps)
{
	atomic_ullong *consumed = SHARED64(cq->ctl->consumed);
	struct rivet_cq_ring *ring = cq->ring;

	while (ring) {
		__u64 start = atomic_load(consumed);
		__u64 end = start;
		int copied = copy_out(ring, &end, count, wc, stamps);

		/* What was read counts only if the ring was still the CQ's. */
		atomic_thread_fence(memory_order_acquire);
		if (atomic_load(SHARED32(cq->ctl->generation)) != ring->generation) {
			ring = ring->gen.next;
			continue;
		}

		if (end == start) {
			/* A stale start can match the head a lap later. */
			if (atomic_load(consumed) != start)
				continue;
			return atomic_load(SHARED32(cq->ctl->gone)) ? -EIO : 0;
		}

		if (claim(cq, start, end)) {
			atomic_store_explicit(SHARED32(ring->queue->tail),
					      end & ring->mask,
					      memory_order_relaxed);
			return copied;
		}
	}
	return -EIO;
}

__hot
int rivet_poll_cq(struct ibv_cq *ibcq, int count, struct ibv_wc *wc)
{
	return take(to_cq(ibcq), count, wc, NULL);
}

/* As rivet_poll_cq(), for one completion, which goes into the CQ with its time. */
int rivet_poll_current(struct rivet_cq *cq)
{
	return take(cq, 1, &cq->current, cq->stamped ? &cq->stamp : NULL);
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
