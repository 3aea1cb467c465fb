// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Polling completion queues. rivet-abi.h has the protocol. */
#include <assert.h>
#include <string.h>

#include "rivet.h"

static_assert(RIVET_WC_WITH_INV == IBV_WC_WITH_INV, "completion flags differ");

/*
 * rivet_cq_purge() writes this over the QP number of a completion whose QP was reset or
 * destroyed. Pollers skip such a void entry.
 */
#define VOID_QPN UINT32_MAX

/* The most completions that one compare-and-swap claims. */
#define POLL_BATCH 16

/* A private copy of a CQ entry, which a poller makes before it claims the entry. */
struct polled {
	struct ib_uverbs_wc wc;
	struct rivet_release release;
	__u64 stamp;
};

static struct rivet_cq *to_cq(struct ibv_cq *ibcq)
{
	return (struct rivet_cq *)ibcq;
}

/*
 * Copies up to @count completions, from number *@n on, and skips void ones. Returns how
 * many it copied, and leaves *@n at the first completion that it neither copied nor
 * skipped.
 */
static __always_inline int copy_out(const struct rivet_cq_ring *ring, __u64 *n, int count,
				    struct polled *copies, bool stamped)
{
	uint32_t head = atomic_load(SHARED32(ring->queue->head)) & ring->mask;
	uint32_t index;
	int copied = 0;

	for (; (index = *n & ring->mask) != head; ++*n) {
		const struct ib_uverbs_wc *entry = &ring->queue->uqueue[index];

		if (atomic_load(SHARED32(entry->qp_num)) == VOID_QPN)
			continue;
		if (copied >= count)
			break;
		memcpy(&copies[copied].wc, entry, sizeof(*entry));
		memcpy(&copies[copied].release, &ring->releases[index], sizeof(copies->release));
		if (stamped)
			copies[copied].stamp = ring->stamps[index];
		if (copies[copied].wc.qp_num != VOID_QPN)
			copied++;
	}
	return copied;
}

static __always_inline bool claim(const struct rivet_cq *cq, __u64 start, __u64 end)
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
static __always_inline int take(struct rivet_cq *cq, int count, struct polled *copies, bool stamped)
{
	atomic_ullong *consumed = SHARED64(cq->ctl->consumed);
	struct rivet_cq_ring *ring = cq->ring;

	while (ring) {
		__u64 start = atomic_load(consumed);
		__u64 end = start;
		int copied = copy_out(ring, &end, count, copies, stamped);

		/*
		 * A resize may have moved the completions to a new ring, and the old one may now
		 * read as zeros. The copies are valid only if the generation is unchanged after
		 * they were made, and the fence orders the two. It pairs with the kernel's release
		 * of the new generation.
		 */
		atomic_thread_fence(memory_order_acquire);
		if (atomic_load(SHARED32(cq->ctl->generation)) != ring->generation) {
			ring = ring->gen.next;
			continue;
		}

		if (end == start) {
			/*
			 * The ring also looks empty if other pollers have advanced since start was
			 * read, and the head has wrapped to the same index.
			 */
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

/*
 * Frees the work queue slots that the completion releases, and fills in the program's
 * ibv_wc. Only the fields that mlx5 writes for this status and opcode are written. A
 * program that wrongly reads another field thus finds stale data, as it would on
 * hardware.
 */
static __always_inline void deliver(struct rivet_cq *cq, struct ibv_wc *to,
				    const struct polled *copy)
{
	const struct ib_uverbs_wc *wc = &copy->wc;

	rivet_slots_free(slots_table(cq->ibv.context), copy->release, cq->solo);
	to->wr_id = wc->wr_id;
	to->status = wc->status;
	to->qp_num = wc->qp_num;
	to->wc_flags = wc->wc_flags;
	if (unlikely(wc->status)) {
		to->vendor_err = wc->vendor_err;
		return;
	}

	to->opcode = wc->opcode;
	if (!(wc->opcode & IBV_WC_RECV)) {
		if (wc->opcode == IBV_WC_RDMA_READ || wc->opcode == IBV_WC_COMP_SWAP ||
		    wc->opcode == IBV_WC_FETCH_ADD)
			to->byte_len = wc->byte_len;
		return;
	}

	to->byte_len = wc->byte_len;
	to->src_qp = wc->src_qp;
	to->pkey_index = wc->pkey_index;
	to->slid = wc->slid;
	to->sl = wc->sl;
	to->dlid_path_bits = wc->dlid_path_bits;
	if (wc->wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV))
		to->imm_data = wc->ex.imm_data;
}

/* Many programs poll one completion at a time. This path lets the copy stay in registers. */
static __hot noinline int poll_one(struct rivet_cq *cq, struct ibv_wc *wc)
{
	struct polled copy;
	int copied = take(cq, 1, &copy, false);

	if (copied > 0)
		deliver(cq, wc, &copy);
	return copied;
}

static __hot noinline int poll_many(struct rivet_cq *cq, int count, struct ibv_wc *wc)
{
	struct polled copies[POLL_BATCH];
	int copied, done = 0;

	do {
		copied = take(cq, count - done < POLL_BATCH ? count - done : POLL_BATCH, copies,
			      false);
		if (copied <= 0)
			return done ?: copied;
		for (int i = 0; i < copied; i++)
			deliver(cq, &wc[done++], &copies[i]);
	} while (copied == POLL_BATCH && done < count);
	return done;
}

/*
 * Handles ibv_poll_cq() while a thread is between ibv_start_poll() and ibv_end_poll(). If
 * that thread is the caller, mlx5 would deadlock on its CQ lock, so rivet reports the
 * mistake.
 */
static noinline int poll_during_extended(struct rivet_cq *cq, int count, struct ibv_wc *wc)
{
	return rivet_is_caller(&cq->poller) ? -EDEADLK : poll_many(cq, count, wc);
}

__hot
int rivet_poll_cq(struct ibv_cq *ibcq, int count, struct ibv_wc *wc)
{
	struct rivet_cq *cq = to_cq(ibcq);

	if (unlikely(atomic_load_explicit(&cq->poller, memory_order_relaxed)))
		return poll_during_extended(cq, count, wc);
	return count == 1 ? poll_one(cq, wc) : poll_many(cq, count, wc);
}

/*
 * Polls one completion into cq->current and cq->stamp, where ibv_wc_read_*() finds it.
 * Returns 1, 0 if the CQ is empty, or a negative errno.
 */
int rivet_poll_current(struct rivet_cq *cq)
{
	struct polled copy = {};
	int copied = take(cq, 1, &copy, cq->stamped);

	if (copied > 0) {
		memset(&cq->current, cq->filler, sizeof(cq->current));
		cq->stamp = copy.stamp;
		deliver(cq, &cq->current, &copy);
	}
	return copied;
}

/*
 * Marks void the unread completions of QP @qpn, which has been reset or destroyed. Other
 * threads may poll meanwhile, and the kernel may then reuse a slot. The QP adds no more
 * completions, so a reused slot has another QP's number, and the compare-and-swap leaves
 * it alone.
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

	/* A poll for 0 completions consumes the void entries at the front, freeing their slots. */
	rivet_poll_cq(ibcq, 0, NULL);
}

/*
 * Arms the CQ. The fetch-or and the load of the head in a later poll are both
 * sequentially consistent, and pair with the kernel's full barrier between storing the
 * head and loading the arm word. Either that poll finds a new completion, or the kernel
 * finds the CQ armed and sends an event.
 */
int rivet_req_notify_cq(struct ibv_cq *ibcq, int solicited_only)
{
	struct rivet_cq_ctl *ctl = to_cq(ibcq)->ctl;

	atomic_fetch_or(SHARED32(ctl->arm), solicited_only ?
			RIVET_CQ_ARM_SOLICITED : RIVET_CQ_ARM_NEXT);
	return atomic_load(SHARED32(ctl->gone)) ? EIO : 0;
}
