// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Polling completion queues. rivet-abi.h has the protocol. */
#include <assert.h>
#include <string.h>
#include <time.h>

#include "rivet.h"

/* A completion is copied out of the ring as it is. */
static_assert(sizeof(struct ibv_wc) == sizeof(struct ib_uverbs_wc) &&
	      offsetof(struct ibv_wc, dlid_path_bits) ==
	      offsetof(struct ib_uverbs_wc, dlid_path_bits),
	      "completion layouts differ");

static_assert(RIVET_WC_WITH_INV == IBV_WC_WITH_INV, "completion flags differ");

#define NS_PER_SECOND 1000000000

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
			ring = ring->next;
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

static __u64 clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (__u64)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* Programs expect all of the count in tv_nsec, where that is wide enough. */
int rivet_query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	__u64 now = clock_ns(CLOCK_MONOTONIC);
	struct timespec *clock = &values->raw_clock;

	if (values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK)
		return EINVAL;

	clock->tv_sec = sizeof(clock->tv_nsec) < sizeof(now) ? now / NS_PER_SECOND : 0;
	clock->tv_nsec = now - (__u64)clock->tv_sec * NS_PER_SECOND;
	return 0;
}

static struct rivet_cq *from_ex(struct ibv_cq_ex *ex)
{
	return (struct rivet_cq *)ex;
}

/* Each completion is taken when it is shown, so an early end loses none. */
static int next_poll(struct ibv_cq_ex *ex)
{
	struct rivet_cq *cq = from_ex(ex);
	int polled = take(cq, 1, &cq->current, cq->stamped ? &cq->stamp : NULL);

	if (polled <= 0)
		return polled ? -polled : ENOENT;
	ex->wr_id = cq->current.wr_id;
	ex->status = cq->current.status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *ex)
{
	if (!from_ex(ex)->solo)
		pthread_mutex_unlock(&from_ex(ex)->poll_lock);
}

/* The completion is shown in the CQ, so threads must take turns here as on any adapter. */
static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	int err;

	if (attr && attr->comp_mask)
		return EINVAL;

	if (!from_ex(ex)->solo)
		pthread_mutex_lock(&from_ex(ex)->poll_lock);
	err = next_poll(ex);
	if (err)
		end_poll(ex);
	return err;
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.opcode;
}

static uint32_t read_vendor_err(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.vendor_err;
}

static uint32_t read_byte_len(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.byte_len;
}

static __be32 read_imm_data(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.imm_data;
}

static uint32_t read_qp_num(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.qp_num;
}

static uint32_t read_src_qp(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.src_qp;
}

static unsigned int read_wc_flags(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.wc_flags;
}

static uint32_t read_slid(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.slid;
}

static uint8_t read_sl(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.sl;
}

static uint8_t read_dlid_path_bits(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.dlid_path_bits;
}

static uint64_t read_completion_ts(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->stamp;
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *ex)
{
	__u64 age = clock_ns(CLOCK_MONOTONIC) - from_ex(ex)->stamp;

	return clock_ns(CLOCK_REALTIME) - age;
}

void rivet_cq_extend(struct rivet_cq *cq)
{
	struct ibv_cq_ex *ex = &cq->ex;

	ex->start_poll = start_poll;
	ex->next_poll = next_poll;
	ex->end_poll = end_poll;
	ex->read_opcode = read_opcode;
	ex->read_vendor_err = read_vendor_err;
	ex->read_byte_len = read_byte_len;
	ex->read_imm_data = read_imm_data;
	ex->read_qp_num = read_qp_num;
	ex->read_src_qp = read_src_qp;
	ex->read_wc_flags = read_wc_flags;
	ex->read_slid = read_slid;
	ex->read_sl = read_sl;
	ex->read_dlid_path_bits = read_dlid_path_bits;
	ex->read_completion_ts = read_completion_ts;
	ex->read_completion_wallclock_ns = read_completion_wallclock_ns;
}
