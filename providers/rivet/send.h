/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What the two ways of posting a send share. */
#ifndef RIVET_SEND_H
#define RIVET_SEND_H

#include <string.h>
#include <sys/ioctl.h>

#include "rivet.h"

#define SEND_FLAGS \
	(IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE)

/* Older headers lack these. */
#define RIVET_WR_FLUSH		14
#define RIVET_WR_ATOMIC_WRITE	15

static inline uint32_t rivet_qp_state(const struct rivet_qp *qp)
{
	return atomic_load(SHARED32(qp->ctl->state));
}

/* @first is the earliest state that takes the post. All later ones do too. */
static inline int rivet_check_state(const struct rivet_qp *qp, enum ibv_qp_state first)
{
	uint32_t state = rivet_qp_state(qp);

	if (unlikely(state > IBV_QPS_ERR))
		return EIO;
	return state < first ? EINVAL : 0;
}

/*
 * It fails only if the device is gone. The requests are posted by then, and the
 * program learns of it from its CQ and from IBV_EVENT_DEVICE_FATAL.
 */
static inline void rivet_ring_doorbell(const struct rivet_qp *qp)
{
	ioctl(to_context(qp->verbs.qp.context)->doorbell_fd, RIVET_IOCTL_DOORBELL,
	      (unsigned long)qp->verbs.qp.qp_num);
}

/*
 * A polling thread cannot ask for doorbells again when a hypervisor takes its CPU.
 * It takes about a microsecond to see that its pulse has stopped.
 */
static inline bool rivet_poller_stands_still(const struct rivet_qp *qp)
{
	uint32_t pulse = atomic_load(SHARED32(qp->ctl->pulse));

	if (likely(!pulse))
		return false;
	for (int looks = 0; looks < 4096; looks++)
		if (atomic_load_explicit(SHARED32(qp->ctl->pulse), memory_order_relaxed) != pulse)
			return false;
	return true;
}

static inline void rivet_sends_posted(const struct rivet_qp *qp)
{
	rivet_ring_settle(&qp->sq);
	if (atomic_load(SHARED32(qp->ctl->need_doorbell)) || rivet_poller_stands_still(qp))
		rivet_ring_doorbell(qp);
}

/* Only an SRQ's ring is ever sealed. Any other has been overwritten. */
static inline int rivet_post_errno(int err)
{
	return err == ESHUTDOWN ? EIO : err;
}

/* A read may have fewer entries than other requests, so its limit is the quick test for all. */
static inline bool rivet_sges_fit(const struct rivet_qp *qp, uint32_t opcode, size_t count)
{
	return !unlikely(count > qp->max_read_sge) ||
	       (count <= qp->cap.max_send_sge && opcode != IBV_WR_RDMA_READ);
}

/* Adapters differ in what a send with too many entries or inline bytes gets. */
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
	for (; count--; to++, from++) {
		to->addr = from->addr;
		to->length = from->length;
		to->lkey = from->lkey;
	}
}

/* Of @rkey only the low byte counts. */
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
