// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Reliable requests whose answer is lost. On hardware the responder carries such a request out,
 * and later acknowledges its retry as a duplicate. Without packets there is no duplicate to
 * send, so the requester remembers that only the answer is owed.
 */
#include "qp/requester/transit.h"
#include "qp/state.h"

/* Whether the responder would still take @seg for a duplicate, and acknowledge it. */
static bool would_answer_again(const struct rivet_gid *dest, const struct rivet_segment *seg)
{
	struct rivet_qp *peer = rivet_qp_find(dest->port, seg->dest_qpn);
	bool same;

	if (!peer)
		return false;

	spin_lock(&peer->resp.lock);
	same = (rivet_qp_permissions(peer) & RIVET_MAY_RESPOND) &&
	       peer->resp.psn == rivet_psn_after(seg);
	spin_unlock(&peer->resp.lock);
	return same;
}

/* An atomic's result is a part of the answer, so it is kept from the program until that arrives. */
static enum rivet_verdict respond_unheard(struct rivet_qp *qp, const struct rivet_gid *dest,
					  struct rivet_segment *seg)
{
	struct rivet_span kept = rivet_linear_span(&qp->history->owed_result, sizeof(u64));
	const struct rivet_span *data = seg->data;
	enum rivet_verdict verdict;

	if (seg->op->local_access)
		seg->data = &kept;
	verdict = rivet_respond(dest, seg);
	seg->data = data;
	return verdict;
}

static void give_owed_result(struct rivet_qp *qp, const struct rivet_segment *seg)
{
	struct rivet_span kept = rivet_linear_span(&qp->history->owed_result, sizeof(u64));

	rivet_copy(seg->data, &kept, sizeof(u64));
}

/**
 * rivet_deliver_once() - hand a segment to its responder, unless that has carried it out already
 * @qp: the requester's QP
 * @dest: where the segment has arrived
 * @seg: the segment
 * @no_answer: why an answer would be lost on its way back, if it would
 *
 * Return: the verdict, as the requester learns it.
 */
enum rivet_verdict rivet_deliver_once(struct rivet_qp *qp, const struct rivet_gid *dest,
				      struct rivet_segment *seg, struct rivet_why no_answer)
{
	bool owed = qp->req.in_transit & RIVET_UNANSWERED;
	enum rivet_verdict verdict;

	if (!rivet_is_reliable(seg->service))
		return rivet_respond(dest, seg);
	/* A read changes nothing at the responder, and its data would be lost with the answer. */
	if (no_answer.reason && seg->op->action == RIVET_READ)
		return rivet_segment_drop(seg, qp->counters, no_answer.reason, no_answer.detail);

	qp->req.in_transit &= ~RIVET_UNANSWERED;
	if (owed && would_answer_again(dest, seg)) {
		verdict = RIVET_DONE;
		if (!no_answer.reason && seg->op->local_access)
			give_owed_result(qp, seg);
	} else {
		verdict = no_answer.reason ? respond_unheard(qp, dest, seg) :
					     rivet_respond(dest, seg);
	}
	if (!no_answer.reason || verdict == RIVET_DROPPED)
		return verdict;

	if (verdict == RIVET_DONE)
		qp->req.in_transit |= RIVET_UNANSWERED;
	return rivet_segment_drop(seg, qp->counters, no_answer.reason, no_answer.detail);
}
