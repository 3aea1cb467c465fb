/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The two halves of rivet_cq_push(). A producer that must know beforehand that its completion
 * will fit holds the CQ's lock from the first to the second.
 */
#ifndef RIVET_CQ_ADD_H
#define RIVET_CQ_ADD_H

#include "objects/queue/cq_ring.h"

/* Another CPU writes the poller's counter, so it is read only if the ring seems full. */
static inline bool rivet_cq_has_room(struct rivet_cq *cq)
{
	lockdep_assert_held(&cq->lock);

	if (unlikely(cq->produced - cq->consumed >= cq->ring.mask)) {
		cq->consumed = rivet_cq_consumed(cq);
		if (cq->produced - cq->consumed >= cq->ring.mask)
			return false;
	}
	return !cq->overrun;
}

/* Locks the CQ and returns true, unless it is full or has overrun. */
static inline bool rivet_cq_lock_if_room(struct rivet_cq *cq)
{
	spin_lock(&cq->lock);
	if (likely(rivet_cq_has_room(cq)))
		return true;
	spin_unlock(&cq->lock);
	return false;
}

static inline void rivet_cq_write_user(struct ib_uverbs_wc *to, const struct ib_wc *wc)
{
	to->wr_id = wc->wr_id;
	to->status = wc->status;
	to->opcode = wc->opcode;
	to->vendor_err = wc->vendor_err;
	to->byte_len = wc->byte_len;
	to->ex.imm_data = wc->ex.imm_data;
	/* Store @qp_num whole: the provider swaps this word to void a QP's old completions. */
	WRITE_ONCE(to->qp_num, wc->qp->qp_num);
	to->src_qp = wc->src_qp;
	to->wc_flags = (wc->wc_flags & (IB_WC_GRH | IB_WC_WITH_IMM)) |
		       (wc->wc_flags & IB_WC_WITH_INVALIDATE ? RIVET_WC_WITH_INV : 0);
	to->pkey_index = wc->pkey_index;
	to->slid = wc->slid;
	to->sl = wc->sl;
	to->dlid_path_bits = wc->dlid_path_bits;
	to->port_num = wc->port_num;
	to->reserved = 0;
}

/* The CQ has room. The arguments are those of rivet_cq_push(). */
static inline void
rivet_cq_add_and_unlock(struct rivet_cq *cq, const struct ib_wc *wc, bool solicited,
			struct rivet_slots *slots, u32 number)
	__releases(&cq->lock)
{
	const struct rivet_cq_ring ring = cq->ring;
	u32 produced = cq->produced++, index = produced & ring.mask;

	if (ring.releases)
		ring.releases[index] = (struct rivet_release){ slots->tag, number };
	if (likely(cq->user))
		rivet_cq_write_user(rivet_cq_user_entry(&ring, index), wc);
	else
		*rivet_cq_kernel_entry(&ring, index) =
			(struct rivet_kernel_entry){ *wc, slots, number };
	if (unlikely(cq->stamped))
		cq->ring.stamps[index] = ktime_get() + cq->clock_offset;
	rivet_cq_publish(&ring, produced + 1);
	spin_unlock(&cq->lock);

	if (cq->has_listener)
		rivet_cq_notify(cq, solicited || wc->status != IB_WC_SUCCESS);
}

#endif
