// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What a responder does with a segment that it cannot take. */
#include "qp/error_notice.h"
#include "qp/responder/responder.h"

/* Returns the length of the whole message, or 0 for a send whose last segment is yet to come. */
static u32 message_length(const struct rivet_qp *qp, const struct rivet_segment *seg)
{
	if (seg->op->action == RIVET_WRITE && !seg->first)
		return qp->resp.target.length;
	if (seg->op->action != RIVET_SEND)
		return seg->remote.length;
	return seg->last ? (seg->first ? 0 : qp->resp.offset) + seg->length : 0;
}

static struct rivet_incident incident_of(const struct rivet_qp *qp,
					 const struct rivet_segment *seg, struct rivet_why why)
{
	bool known = why.reason != RIVET_INJECTED_BY_PEER;

	return (struct rivet_incident){
		.why = why,
		.length = known ? message_length(qp, seg) : 0,
		.psn = seg->psn,
		.opcode = rivet_opcode_number(known ? seg->op : NULL),
		.role = RIVET_RESPONDER,
	};
}

enum rivet_verdict rivet_resp_fail(struct rivet_qp *qp, struct rivet_segment *seg,
				   enum rivet_cause cause, struct rivet_why why)
{
	const struct rivet_incident incident = incident_of(qp, seg, why);

	seg->why = why;
	qp->resp.counts.errors++;
	return rivet_qp_error(qp, cause, &incident);
}

/* Moves the QP to ERR because its receive ring is corrupt or its CQ has overrun. */
enum rivet_verdict rivet_resp_break(struct rivet_qp *qp, struct rivet_segment *seg,
				    enum rivet_reason reason)
{
	return rivet_resp_fail(qp, seg, RIVET_CAUSE_FATAL, rivet_in_recv(reason, 0));
}

/* Fails the QP as a real error with the requester's @status would. See qp/error_notice.h. */
static enum rivet_verdict obey_notice(struct rivet_qp *qp, struct rivet_segment *seg,
				      enum ib_wc_status status)
{
	enum rivet_cause cause = RIVET_CAUSE_FATAL;

	if (status == IB_WC_REM_ACCESS_ERR) {
		rivet_count(qp->counters, RIVET_C_resp_remote_access_errors);
		cause = RIVET_CAUSE_ACCESS_REFUSED;
	} else if (status == IB_WC_REM_INV_REQ_ERR) {
		rivet_count(qp->counters, RIVET_C_resp_invalid_request);
		cause = RIVET_CAUSE_INVALID_REQUEST;
	}
	return rivet_resp_fail(qp, seg, cause, rivet_why(RIVET_INJECTED_BY_PEER, 0));
}

/*
 * Refuses an invalid request or a forbidden access. A reliable QP enters ERR and returns a
 * NAK. An unreliable one drops the segment silently, and waits for the next message.
 */
enum rivet_verdict
rivet_resp_refuse(struct rivet_qp *qp, struct rivet_segment *seg, struct rivet_why why)
{
	bool access = why.place == RIVET_IN_TARGET;

	if (why.reason == RIVET_BAD_FRAMING && rivet_is_reliable(qp->service) &&
	    rivet_notice_get(seg))
		return obey_notice(qp, seg, rivet_notice_get(seg));

	rivet_count(qp->counters, access ? RIVET_C_resp_remote_access_errors :
					   RIVET_C_resp_invalid_request);
	if (rivet_is_reliable(qp->service))
		return rivet_resp_fail(qp, seg, access ? RIVET_CAUSE_ACCESS_REFUSED :
							 RIVET_CAUSE_INVALID_REQUEST, why);

	seg->why = why;
	qp->resp.counts.errors++;
	return RIVET_DROPPED;
}

static void keep_drop(struct rivet_qp *qp, const struct rivet_segment *seg)
{
	qp->history->dropped = incident_of(qp, seg, seg->why);
	qp->history->dropped.time = ktime_get_boottime();
}

/* On the wire a UC or UD sender never learns of the loss, so the receiver keeps it. */
enum rivet_verdict rivet_resp_lacks_recv(struct rivet_qp *qp, struct rivet_segment *seg)
{
	enum rivet_verdict verdict = rivet_resp_drop(qp, seg, RIVET_NO_RECV, 0);

	seg->rnr_timer = qp->attrs.min_rnr_timer;
	if (seg->path == RIVET_PATH_WIRE && !rivet_is_reliable(qp->service))
		keep_drop(qp, seg);
	return verdict;
}

/* Drops a datagram that is too long for the next receive, which stays for a later datagram. */
enum rivet_verdict rivet_resp_drop_long(struct rivet_qp *qp, struct rivet_segment *seg)
{
	seg->why = rivet_resp_too_short(qp);
	keep_drop(qp, seg);
	qp->resp.counts.errors++;
	rivet_count(qp->counters, RIVET_C_resp_local_length_error);
	return RIVET_DROPPED;
}

enum rivet_verdict rivet_resp_drop(struct rivet_qp *qp, struct rivet_segment *seg,
				   enum rivet_reason reason, u32 detail)
{
	return rivet_segment_drop(seg, qp->counters, reason, detail);
}

/*
 * Handles a segment that needs an absent page. A reliable one is executed again when the page
 * is there. Nothing repeats an unreliable one, so it is dropped.
 */
enum rivet_verdict
rivet_resp_await_page(struct rivet_qp *qp, struct rivet_segment *seg, struct rivet_why why)
{
	if (!rivet_is_reliable(qp->service))
		return rivet_resp_drop(qp, seg, RIVET_PAGE_ABSENT, 0);
	seg->why = why;
	return RIVET_PAGE_FAULT;
}

/*
 * Fails the current receive with IB_WC_LOC_LEN_ERR, which moves a connected QP to ERR. On UD
 * only a fault rule leads here, and the QP keeps its state.
 */
enum rivet_verdict
rivet_resp_overflow(struct rivet_qp *qp, struct rivet_segment *seg, struct rivet_why why)
{
	if (qp->service != RIVET_UD)
		return rivet_resp_fail(qp, seg, RIVET_CAUSE_RECV_TOO_SHORT, why);

	seg->why = why;
	if (!rivet_qp_fail_recv(qp, IB_WC_LOC_LEN_ERR, why.reason))
		return rivet_resp_break(qp, seg, RIVET_CQ_OVERRUN);
	qp->resp.counts.errors++;
	return RIVET_DROPPED;
}
