// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Lets unfenced work overtake reads and atomics, for strict rules.
 *
 * A read runs in its turn, but its completion is withheld, and so are those of the
 * requests behind it. Then it runs again, as it would after a lost response, and
 * finds what those have done meanwhile. The first run is what lets it succeed when
 * a later request fails or waits, as it does on hardware.
 *
 * A read or an atomic whose result a later request would send has no first run.
 * That request sends the old bytes. If it fails instead, the read is flushed.
 */
#include "qp/requester/request.h"

#define RIVET_MAX_WITHHELD 32

struct rivet_withheld {
	struct list_head node;
	const struct rivet_opcode *op;
	u32 length;
	u32 number;			/* in the send queue */
	struct rivet_corruption corruption;
	struct rivet_delay delay;
	bool done;			/* it has run once */
	struct rivet_swqe wqe;
};

static struct rivet_withheld *oldest(const struct rivet_reorder *reorder)
{
	return list_first_entry(&reorder->withheld, struct rivet_withheld, node);
}

/* A flush, an atomic write and a local request have rules of their own, and keep their place. */
static bool may_overtake(const struct rivet_opcode *op, u8 flags)
{
	return op && op->action < RIVET_ATOMIC_WRITE && !(flags & RIVET_SEND_FENCE);
}

/* With @any_key, equal addresses in two regions are taken for the same memory. */
static bool lands_in(const struct rivet_swqe *wqe, const struct rvt_wqe_sge *other, bool any_key)
{
	const struct rvt_wqe_sge *sge;

	for (sge = wqe->sg_list; sge < wqe->sg_list + wqe->count; sge++)
		if ((any_key || sge->lkey == other->lkey) && sge->length && other->length &&
		    (other->addr - sge->addr < sge->length ||
		     sge->addr - other->addr < other->length))
			return true;
	return false;
}

/* Results land in order, and an atomic has no second run to restore its own. */
static bool would_be_overwritten(const struct rivet_qp *qp, const struct rivet_request *request,
				 const struct rivet_reorder *reorder)
{
	const struct rivet_swqe *wqe = request->wqe;
	const struct rivet_withheld *held;
	u32 i;

	if (!request->op->local_access || request->op->action == RIVET_READ)
		return false;

	list_for_each_entry(held, &reorder->withheld, node)
		for (i = 0; held->op->local_access && i < wqe->count; i++)
			if (lands_in(&held->wqe, &wqe->sg_list[i], true))
				return true;
	return false;
}

/* Whether the request in the private copy must wait for those that are withheld. */
bool rivet_reorder_must_settle(const struct rivet_qp *qp, const struct rivet_request *request,
			       const struct rivet_reorder *reorder)
{
	return reorder->settling || reorder->count == RIVET_MAX_WITHHELD ||
	       !may_overtake(request->op, request->wqe->flags) || would_be_overwritten(qp, request,
										       reorder);
}

/* The ring's word for it is only a hint. */
static bool result_is_sent_unfenced(const struct rivet_qp *qp, const struct rivet_request *request,
				    u32 room)
{
	const struct rivet_swqe *later;
	const struct rivet_opcode *op;
	struct rvt_wqe_sge source;
	u32 i, n, count;
	u8 flags;

	for (i = 1; i < room && (later = rivet_ring_peek_ahead(&qp->req.ring, i)); i++) {
		op = rivet_opcode_find(READ_ONCE(later->opcode), qp->service);
		flags = READ_ONCE(later->flags);
		if (!may_overtake(op, flags))
			break;
		if (op->local_access || (flags & RIVET_SEND_INLINE))
			continue;

		count = READ_ONCE(later->count);
		for (n = 0; n < count && n < qp->max_sge; n++) {
			rivet_sgl_fetch(&source, &later->sg_list[n], 1);
			if (lands_in(request->wqe, &source, false))
				return true;
		}
	}
	return false;
}

static void withhold(struct rivet_qp *qp, struct rivet_reorder *reorder,
		     struct rivet_withheld *held)
{
	reorder->overtaken |= !held->done || (reorder->count && held->op->action != RIVET_READ);
	list_add_tail(&held->node, &reorder->withheld);
	reorder->count++;
	held->number = rivet_request_retire(qp);
}

/* For the private copy of a request that has not started. Returns whether it starts now. */
bool rivet_reorder_admit(struct rivet_qp *qp, const struct rivet_request *request,
			 struct rivet_reorder *reorder,
			 const struct rivet_request_plan *plan)
{
	bool late = plan->strict && request->op->local_access;
	u32 sges = request->op->local_access ? request->wqe->count : 0;
	struct rivet_withheld *held;

	if (reorder->admitted || (!late && !reorder->count))
		return true;

	held = kmalloc(struct_size(held, wqe.sg_list, sges), GFP_ATOMIC | __GFP_NOWARN);
	if (!held) {
		reorder->settling = reorder->count;
		return !reorder->count;
	}
	held->op = request->op;
	held->length = request->length;
	held->corruption = plan->corruption;
	held->delay = plan->delay;
	held->wqe = *request->wqe;
	rivet_sgl_fetch(held->wqe.sg_list, request->wqe->sg_list, sges);

	held->done = !late || !result_is_sent_unfenced(qp, request,
						       RIVET_MAX_WITHHELD - reorder->count);
	if (held->done)
		reorder->admitted = held;
	else
		withhold(qp, reorder, held);
	return held->done;
}

static void release_oldest(struct rivet_qp *qp, struct rivet_reorder *reorder,
			   enum ib_wc_status status)
{
	struct rivet_withheld *held = oldest(reorder);

	if (!rivet_late_defer(qp, &qp->history->gate->late, &held->wqe, held->op,
			      held->length, held->number, status, held->delay) &&
	    rivet_request_is_signaled(qp, &held->wqe, status))
		rivet_request_push(qp, held->wqe.wr_id, held->op, held->length, status,
				   held->number);
	list_del(&held->node);
	kfree(held);
	reorder->replaying = false;
	if (--reorder->count)
		return;

	reorder->overtaken = false;
	reorder->settling = false;
}

/*
 * No request is in progress. Completes the oldest that is withheld, or returns true if the
 * caller is to run that one first. rivet_reorder_replayed() then returns it.
 */
bool rivet_reorder_settle(struct rivet_qp *qp, struct rivet_reorder *reorder)
{
	struct rivet_withheld *held = oldest(reorder);

	if (held->done && !(reorder->overtaken && held->op->action == RIVET_READ)) {
		release_oldest(qp, reorder, IB_WC_SUCCESS);
		return false;
	}
	reorder->replaying = true;
	return true;
}

/* The request that runs in place of the ring's oldest, if any. */
const struct rivet_swqe *rivet_reorder_replayed(const struct rivet_qp *qp)
{
	const struct rivet_send_gate *gate = qp->history->gate;

	return gate && gate->reorder.replaying ? &oldest(&gate->reorder)->wqe : NULL;
}

/* The request in progress has to wait, and its program may be waiting for these. */
void rivet_reorder_give_up(struct rivet_qp *qp, struct rivet_reorder *reorder)
{
	while (!reorder->replaying && reorder->count && oldest(reorder)->done)
		release_oldest(qp, reorder, IB_WC_SUCCESS);
}

static void flush_rest(struct rivet_qp *qp, struct rivet_reorder *reorder)
{
	while (reorder->count) {
		rivet_qp_count_error(qp, RIVET_REQUESTER, IB_WC_WR_FLUSH_ERR);
		release_oldest(qp, reorder, IB_WC_WR_FLUSH_ERR);
	}
}

/* Ends all that is withheld. The caller has stopped any second run. */
void rivet_reorder_flush(struct rivet_qp *qp, struct rivet_reorder *reorder)
{
	rivet_reorder_give_up(qp, reorder);
	flush_rest(qp, reorder);
}

/* For the request in progress. Returns false if it is to complete as usual. */
bool rivet_reorder_complete(struct rivet_qp *qp, const struct rivet_request *request,
			    struct rivet_reorder *reorder,
			    enum ib_wc_status status)
{
	struct rivet_withheld *held = reorder->admitted;

	if (reorder->replaying) {
		if (!status)
			rivet_fault_corrupt_result(qp->req.accessor, qp->pd, request->wqe->sg_list,
						   request->length, oldest(reorder)->corruption);
		release_oldest(qp, reorder, status);
		if (status)
			flush_rest(qp, reorder);
		return true;
	}

	reorder->admitted = NULL;
	if (held && !status) {
		withhold(qp, reorder, held);
		return true;
	}
	kfree(held);
	rivet_reorder_flush(qp, reorder);
	return false;
}

void rivet_reorder_clear(struct rivet_reorder *reorder)
{
	struct rivet_withheld *held, *next;

	list_for_each_entry_safe(held, next, &reorder->withheld, node)
		kfree(held);
	kfree(reorder->admitted);
}
