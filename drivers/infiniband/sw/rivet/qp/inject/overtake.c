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
#include "qp/requester/pipeline.h"
#include "qp/requester/request.h"

#define RIVET_MAX_WITHHELD 32

struct rivet_withheld {
	struct list_head node;
	const struct rivet_opcode *op;
	u32 length;
	u32 number;			/* in the send queue */
	struct rivet_spoil spoil;
	struct rivet_delay delay;
	bool done;			/* it has run once */
	struct rivet_swqe wqe;
};

static struct rivet_withheld *oldest(const struct rivet_overtaking *ov)
{
	return list_first_entry(&ov->withheld, struct rivet_withheld, node);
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
static bool would_be_overwritten(const struct rivet_qp *qp, const struct rivet_overtaking *ov)
{
	const struct rivet_swqe *wqe = qp->req.wqe;
	const struct rivet_withheld *held;
	u32 i;

	if (!qp->req.op->local_access || qp->req.op->action == RIVET_READ)
		return false;

	list_for_each_entry(held, &ov->withheld, node)
		for (i = 0; held->op->local_access && i < wqe->count; i++)
			if (lands_in(&held->wqe, &wqe->sg_list[i], true))
				return true;
	return false;
}

/* Whether the request in the private copy must wait for those that are withheld. */
bool rivet_overtake_ends(const struct rivet_qp *qp, const struct rivet_overtaking *ov)
{
	return ov->settling || ov->count == RIVET_MAX_WITHHELD ||
	       !may_overtake(qp->req.op, qp->req.wqe->flags) || would_be_overwritten(qp, ov);
}

/* The ring's word for it is only a hint. */
static bool result_is_sent_unfenced(const struct rivet_qp *qp, u32 room)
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
			if (lands_in(qp->req.wqe, &source, false))
				return true;
		}
	}
	return false;
}

static void withhold(struct rivet_qp *qp, struct rivet_overtaking *ov, struct rivet_withheld *held)
{
	ov->overtaken |= !held->done || (ov->count && held->op->action != RIVET_READ);
	list_add_tail(&held->node, &ov->withheld);
	ov->count++;
	held->number = rivet_request_retire(qp);
}

/* For the private copy of a request that has not started. Returns whether it starts now. */
bool rivet_overtake_admit(struct rivet_qp *qp, struct rivet_overtaking *ov,
			  const struct rivet_fate *fate)
{
	const struct rivet_requester *req = &qp->req;
	bool late = fate->strict && req->op->local_access;
	u32 sges = req->op->local_access ? req->wqe->count : 0;
	struct rivet_withheld *held;

	if (ov->admitted || (!late && !ov->count))
		return true;

	held = kmalloc(struct_size(held, wqe.sg_list, sges), GFP_ATOMIC | __GFP_NOWARN);
	if (!held) {
		ov->settling = ov->count;
		return !ov->count;
	}
	held->op = req->op;
	held->length = req->length;
	held->spoil = fate->spoil;
	held->delay = fate->delay;
	held->wqe = *req->wqe;
	rivet_sgl_fetch(held->wqe.sg_list, req->wqe->sg_list, sges);

	held->done = !late || !result_is_sent_unfenced(qp, RIVET_MAX_WITHHELD - ov->count);
	if (held->done)
		ov->admitted = held;
	else
		withhold(qp, ov, held);
	return held->done;
}

static void release_oldest(struct rivet_qp *qp, struct rivet_overtaking *ov,
			   enum ib_wc_status status)
{
	struct rivet_withheld *held = oldest(ov);

	if (!rivet_late_defer(qp, &qp->history->injection->late, &held->wqe, held->op,
			      held->length, held->number, status, held->delay) &&
	    rivet_request_is_signaled(qp, &held->wqe, status))
		rivet_request_push(qp, held->wqe.wr_id, held->op, held->length, status,
				   held->number);
	list_del(&held->node);
	kfree(held);
	ov->replaying = false;
	if (--ov->count)
		return;

	ov->overtaken = false;
	ov->settling = false;
}

/* No request is in progress. Completes the oldest that is withheld, or has it run. */
void rivet_overtake_settle(struct rivet_qp *qp, struct rivet_overtaking *ov)
{
	struct rivet_withheld *held = oldest(ov);

	if (held->done && !(ov->overtaken && held->op->action == RIVET_READ)) {
		release_oldest(qp, ov, IB_WC_SUCCESS);
		return;
	}

	/* It was checked when it was admitted. */
	rivet_request_copy(qp, &held->wqe);
	ov->replaying = true;
	qp->req.offset = 0;
	qp->req.retries = (struct rivet_retries){};
	if (qp->req.pipeline)
		rivet_pipeline_start(qp);
	else
		qp->req.started = rivet_request_begin(qp);
}

/* The request that runs in place of the ring's oldest, if any. */
const struct rivet_swqe *rivet_overtake_replay(const struct rivet_qp *qp)
{
	const struct rivet_injection *inj = qp->history->injection;

	return inj && inj->overtaking.replaying ? &oldest(&inj->overtaking)->wqe : NULL;
}

/* The request in progress has to wait, and its program may be waiting for these. */
void rivet_overtake_give_up(struct rivet_qp *qp, struct rivet_overtaking *ov)
{
	while (!ov->replaying && ov->count && oldest(ov)->done)
		release_oldest(qp, ov, IB_WC_SUCCESS);
}

static void flush_rest(struct rivet_qp *qp, struct rivet_overtaking *ov)
{
	while (ov->count) {
		rivet_qp_count_error(qp, RIVET_REQUESTER, IB_WC_WR_FLUSH_ERR);
		release_oldest(qp, ov, IB_WC_WR_FLUSH_ERR);
	}
}

/* Ends all that is withheld, and with it a second run that is in progress. */
void rivet_overtake_flush(struct rivet_qp *qp, struct rivet_overtaking *ov)
{
	if (ov->replaying)
		qp->req.op = NULL;
	rivet_overtake_give_up(qp, ov);
	flush_rest(qp, ov);
}

/* For the request in progress. Returns false if it is to complete as usual. */
bool rivet_overtake_complete(struct rivet_qp *qp, struct rivet_overtaking *ov,
			     enum ib_wc_status status)
{
	struct rivet_withheld *held = ov->admitted;

	if (ov->replaying) {
		if (!status)
			rivet_spoil_result(qp, oldest(ov)->spoil);
		release_oldest(qp, ov, status);
		if (status)
			flush_rest(qp, ov);
		return true;
	}

	ov->admitted = NULL;
	if (held && !status) {
		withhold(qp, ov, held);
		return true;
	}
	kfree(held);
	rivet_overtake_flush(qp, ov);
	return false;
}

void rivet_overtake_clear(struct rivet_overtaking *ov)
{
	struct rivet_withheld *held, *next;

	list_for_each_entry_safe(held, next, &ov->withheld, node)
		kfree(held);
	kfree(ov->admitted);
}
