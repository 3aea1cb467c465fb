/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The steps of rivet_cq_push(). A producer that must know beforehand that its completion
 * will fit holds the CQ's lock from its check for room on.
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

/* Writes the next entry of a program's CQ, which is locked and has room. */
static inline void rivet_cq_write_user(struct rivet_cq *cq, const struct ib_wc *wc)
{
	struct ib_uverbs_wc *to = rivet_cq_user_entry(&cq->ring, cq->produced);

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

/*
 * Hands the entry that was just written to the pollers, and unlocks the CQ. @solicited says
 * whether it raises an event on a CQ that is armed for solicited ones only.
 */
static inline void rivet_cq_commit(struct rivet_cq *cq, bool solicited,
				   const struct rivet_slots *slots, u32 number)
	__releases(&cq->lock)
{
	u32 produced = cq->produced + 1, index = cq->produced & cq->ring.mask;

	if (cq->ring.releases)
		cq->ring.releases[index] = (struct rivet_release){ slots->tag, number };
	if (unlikely(cq->stamped))
		cq->ring.stamps[index] = ktime_get() + cq->clock_offset;
	cq->produced = produced;
	rivet_cq_publish(&cq->ring, produced);
	spin_unlock(&cq->lock);

	if (cq->has_listener)
		rivet_cq_notify(cq, solicited);
}

#endif
