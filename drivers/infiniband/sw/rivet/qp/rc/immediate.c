// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * RC retries on the direct path and on a fabric, where each verdict comes back at once. The
 * request in progress waits as long as it would on hardware, for the timeout or the RNR timer,
 * and then its segment is sent again.
 */
#include "qp/requester/cursor.h"

static void note_refusal(struct rivet_qp *qp, enum rivet_verdict verdict,
			 const struct rivet_segment *seg)
{
	rivet_request_note_refusal(qp, &qp->req.cursor.request, seg);
	if (verdict == RIVET_DROPPED)
		qp->req.counts.lost++;
	else if (verdict == RIVET_BAD_SEQUENCE)
		rivet_count(qp->counters, RIVET_C_packet_seq_err);
}

/* Returns true if the peer has executed @seg. Otherwise the request now waits, or has failed. */
bool rivet_rc_take_verdict(struct rivet_qp *qp, enum rivet_verdict verdict,
			   const struct rivet_segment *seg)
{
	struct rivet_request_cursor *cursor = &qp->req.cursor;
	struct rivet_outcome outcome;

	if (verdict != RIVET_DONE)
		note_refusal(qp, verdict, seg);

	if (verdict == RIVET_DROPPED || verdict == RIVET_BAD_SEQUENCE)
		outcome = rivet_judge_with_probes(&qp->attrs.retry, &cursor->retries);
	else
		outcome = rivet_judge(verdict, seg->rnr_timer, &qp->attrs.retry, &cursor->retries);
	if (!outcome.wait_ns) {
		if (outcome.status)
			rivet_request_cursor_fail(qp, outcome.status, seg->why);
		return !outcome.status;
	}

	if (verdict == RIVET_NOT_READY)
		rivet_count(qp->counters, RIVET_C_rnr_nak_retry_err);
	cursor->waiting = true;
	cursor->after_wait = outcome.status;
	cursor->probing = outcome.probe;
	cursor->deadline = KTIME_MAX;
	if (outcome.wait_ns != RIVET_WAIT_FOREVER) {
		cursor->deadline = ktime_add_ns(ktime_get(), outcome.wait_ns);
		rivet_task_kick_at(&qp->task, cursor->deadline);
	}
	return false;
}

/*
 * Called when the cursor's deadline has passed. Returns true if the segment is to be sent
 * again, and false if no retry was left and the request has failed.
 */
bool rivet_rc_end_wait(struct rivet_qp *qp)
{
	struct rivet_request_cursor *cursor = &qp->req.cursor;
	struct rivet_why why = qp->history->refusal.why;

	cursor->waiting = false;
	if (cursor->after_wait) {
		rivet_request_cursor_fail(qp, cursor->after_wait, why);
		return false;
	}

	if (why.reason == RIVET_PAGE_ABSENT)
		return true;
	rivet_request_count_retry(qp, qp->req.psn, why);
	if (!rivet_reason_is_rnr(why.reason))
		rivet_count(qp->counters, cursor->probing ? RIVET_C_roce_adp_retrans :
							    RIVET_C_local_ack_timeout_err);
	return true;
}
