// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Lets requests without a fence overtake reads and atomics, for strict rules.
 *
 * A read runs in its turn, but its completion is withheld, and so are those of the requests
 * behind it. Then the read runs again, as it would after a lost response, and sees what those
 * requests have changed meanwhile. Thanks to the first run, the read can still complete
 * successfully if a later request fails or has to wait, as it does on hardware.
 *
 * If a later request sends the buffer that a read or an atomic is to fill, the first run is
 * left out, so that the later request sends the old bytes. If that request fails, the read or
 * atomic is flushed.
 */
#include "qp/requester/request.h"

#define RIVET_MAX_WITHHELD 32

/* A request whose completion is withheld. Under the requester's lock. */
struct rivet_withheld {
	struct list_head node;
	const struct rivet_opcode *op;
	u32 length;
	u32 number;			/* from rivet_request_retire() */
	struct rivet_corruption corruption;
	struct rivet_delay delay;
	bool done;			/* it has run once */
	struct rivet_swqe wqe;		/* only a read or an atomic has its scatter list here */
};

static struct rivet_withheld *oldest(const struct rivet_reorder *reorder)
{
	return list_first_entry(&reorder->withheld, struct rivet_withheld, node);
}

/*
 * Returns whether a request may overtake a read. A flush, an atomic write and a local request
 * have stricter ordering requirements, so they never do.
 */
static bool may_overtake(const struct rivet_opcode *op, u8 flags)
{
	return op && op->action < RIVET_ATOMIC_WRITE && !(flags & RIVET_SEND_FENCE);
}

/*
 * Returns whether the scatter list of @wqe overlaps @other. With @any_key, equal addresses
 * count as the same memory even if their L_Keys differ.
 */
static bool overlaps(const struct rivet_swqe *wqe, const struct rvt_wqe_sge *other, bool any_key)
{
	const struct rvt_wqe_sge *sge;

	for (sge = wqe->sg_list; sge < wqe->sg_list + wqe->count; sge++)
		if ((any_key || sge->lkey == other->lkey) && sge->length && other->length &&
		    (other->addr - sge->addr < sge->length ||
		     sge->addr - other->addr < other->length))
			return true;
	return false;
}

/*
 * Returns whether @request is an atomic whose result buffer a withheld request also fills.
 * That older request would overwrite the result when it runs later. A read could repair that
 * by running again, but an atomic runs only once.
 */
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
			if (overlaps(&held->wqe, &wqe->sg_list[i], true))
				return true;
	return false;
}

/* Returns whether the withheld requests must complete before @request may start. */
bool rivet_reorder_must_settle(const struct rivet_qp *qp, const struct rivet_request *request,
			       const struct rivet_reorder *reorder)
{
	return reorder->settling || reorder->count == RIVET_MAX_WITHHELD ||
	       !may_overtake(request->op, request->wqe->flags) ||
	       would_be_overwritten(qp, request, reorder);
}

/*
 * Returns whether one of the next requests, with no fence before it, sends the buffer that
 * @request is to fill. This reads the shared ring, which the program can change. A wrong
 * result only changes the order in which requests run, since each is copied and checked when
 * it starts.
 */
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
			if (overlaps(request->wqe, &source, false))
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

/*
 * Decides whether @request, which has not started, is to be withheld. Returns true if it is
 * to start now. Returns false if it has been withheld without running, or if memory is short
 * and the withheld requests must settle first.
 */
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
	    rivet_request_is_signaled(qp, held->wqe.flags, status))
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
 * Called while no request is in progress. Completes the oldest withheld request, or returns
 * true if the caller must run it first. rivet_reorder_replayed() then returns its entry.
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

/* Returns the withheld request that is running in place of the ring's oldest, or NULL. */
const struct rivet_swqe *rivet_reorder_replayed(const struct rivet_qp *qp)
{
	const struct rivet_send_gate *gate = qp->history->gate;

	return gate && gate->reorder.replaying ? &oldest(&gate->reorder)->wqe : NULL;
}

/*
 * Completes the oldest withheld requests that have run, without running the reads again. This
 * is for when the request in progress cannot go on, since the program may need these
 * completions before it can remove the cause.
 */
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

/*
 * Completes all withheld requests, with a flush error from the first that is running or has
 * yet to run. If one is running, the caller has stopped it.
 */
void rivet_reorder_flush(struct rivet_qp *qp, struct rivet_reorder *reorder)
{
	rivet_reorder_give_up(qp, reorder);
	flush_rest(qp, reorder);
}

/*
 * Called when the request in progress has ended. Returns true if its completion has been
 * withheld or delivered here, and false if the caller is to complete it.
 */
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
