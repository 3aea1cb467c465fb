/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Helpers that ibv_post_send() and the ibv_wr_*() calls share. */
#ifndef RIVET_SEND_H
#define RIVET_SEND_H

#include <assert.h>
#include <string.h>
#include <sys/ioctl.h>

#include "rivet.h"

#define SEND_FLAGS \
	(IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE)

/* IBV_WR_FLUSH and IBV_WR_ATOMIC_WRITE, which older rdma-core headers lack. */
#define RIVET_WR_FLUSH		14
#define RIVET_WR_ATOMIC_WRITE	15

static inline uint32_t rivet_qp_state(const struct rivet_qp *qp)
{
	return atomic_load(SHARED32(qp->ctl->state));
}

/*
 * Returns 0 if the QP is in the state @first or a later one, EINVAL if it is in an
 * earlier one, or EIO if the kernel has destroyed the QP (RIVET_QP_STATE_GONE).
 */
static inline int rivet_check_state(const struct rivet_qp *qp, enum ibv_qp_state first)
{
	uint32_t state = rivet_qp_state(qp);

	if (unlikely(state > IBV_QPS_ERR))
		return EIO;
	return state < first ? EINVAL : 0;
}

/* Returns the errno with which a fault rule makes a post to the QP fail, or 0. */
static inline int rivet_injected_error(const struct rivet_qp *qp, enum rivet_post_kind kind)
{
	if (likely(!atomic_load_explicit(qp->post_rules, memory_order_relaxed)))
		return 0;
	return rivet_ask_about_post(qp->verbs.qp.context, kind, qp->verbs.qp.qp_num);
}

/*
 * Asks the kernel to run the QP's queues. The result is ignored, because the ioctl fails
 * only if the device is gone. The requests are already in the ring by then, and the
 * program learns of the removal from its CQ and from IBV_EVENT_DEVICE_FATAL.
 */
static inline void rivet_ring_doorbell(const struct rivet_qp *qp)
{
	ioctl(to_context(qp->verbs.qp.context)->doorbell_fd, RIVET_IOCTL_DOORBELL,
	      (unsigned long)qp->verbs.qp.qp_num);
}

/*
 * Tests whether the kernel's polling thread (RIVET_POLL=1) watches this QP but is not
 * running. The thread sets need_doorbell before it leaves its CPU, but cannot do so when
 * a hypervisor takes the CPU away, and new requests would then wait for its return. A
 * running thread keeps changing the pulse word; the loop watches it for about a
 * microsecond.
 */
static inline bool rivet_poll_thread_stalled(const struct rivet_qp *qp)
{
	uint32_t pulse = atomic_load(SHARED32(qp->ctl->pulse));

	if (likely(!pulse))
		return false;
	for (int looks = 0; looks < 4096; looks++)
		if (atomic_load_explicit(SHARED32(qp->ctl->pulse), memory_order_relaxed) != pulse)
			return false;
	return true;
}

/* Called after the last request of a post. Rings the doorbell if the kernel needs it. */
static inline void rivet_sends_posted(const struct rivet_qp *qp)
{
	rivet_ring_settle(&qp->sq);
	if (atomic_load(SHARED32(qp->ctl->need_doorbell)) || rivet_poll_thread_stalled(qp))
		rivet_ring_doorbell(qp);
}

/*
 * Turns an error of rivet_ring_claim() into one for the program. ESHUTDOWN means a sealed
 * ring, but the kernel seals only an SRQ's ring that has a successor. Any other seal
 * means that the program has overwritten the ring.
 */
static inline int rivet_post_errno(int err)
{
	return err == ESHUTDOWN ? EIO : err;
}

/*
 * Tests whether a request may have @count SGEs. An RDMA read may have a lower limit than
 * other requests, never a higher one, so the common case needs only the first comparison.
 */
static inline bool rivet_sges_fit(const struct rivet_qp *qp, uint32_t opcode, size_t count)
{
	return !unlikely(count > qp->max_read_sge) ||
	       (count <= qp->cap.max_send_sge && opcode != IBV_WR_RDMA_READ);
}

/*
 * Returns the errno for a send with too many SGEs or inline bytes. Adapters differ in
 * that errno, so it comes from the device's model.
 */
static inline int rivet_send_errno(const struct rivet_qp *qp)
{
	return to_context(qp->verbs.qp.context)->limits.send_errno;
}

/* Returns 0, or ENOMEM if the queue has fewer than @count free slots. */
static inline int rivet_take_slots(struct rivet_slots *slots, const struct rivet_ring *ring,
				   uint32_t count)
{
	return rivet_slots_take(slots, count, ring->slots - 1, ring->solo) ? 0 : ENOMEM;
}

/* Copies finished requests, whose slots the caller has taken, into the send ring. */
static inline int rivet_post_entries(struct rivet_qp *qp, const void *entries, uint32_t count)
{
	struct rivet_claim claim;

	while (count) {
		const struct rivet_swqe *wqe = entries;
		size_t unit = wqe->flags & RIVET_SEND_INLINE ? 1 : sizeof(*wqe->sg_list);
		int err = rivet_ring_claim(&qp->sq, &claim);

		if (err) {
			rivet_slots_give_back(qp->send_slots, count);
			return rivet_post_errno(err);
		}
		memcpy(claim.entry, wqe, sizeof(*wqe) + wqe->count * unit);
		if (rivet_ring_commit(&claim)) {
			entries += qp->sq.stride;
			count--;
		}
	}
	return 0;
}

static inline void rivet_write_sges(struct rvt_wqe_sge *to, const struct ibv_sge *from, int count)
{
	static_assert(sizeof(*to) == sizeof(*from), "the SGEs differ");

	if (likely(count == 1))
		memcpy(to, from, sizeof(*to));
	else if (count)
		memcpy(to, from, count * sizeof(*to));
}

/* Only the low byte of @rkey is used, because the upper 24 bits identify the window. */
static inline struct rivet_bind rivet_bind_of(const struct ibv_mw *mw, uint32_t rkey,
					      const struct ibv_mw_bind_info *info)
{
	return (struct rivet_bind){
		.addr = info->addr,
		.rkey = (mw->rkey & ~UINT8_MAX) | (rkey & UINT8_MAX),
		.length = info->length,
		.lkey = info->mr ? info->mr->lkey : 0,
		.access = info->mw_access_flags,
	};
}

#endif
