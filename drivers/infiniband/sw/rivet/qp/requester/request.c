// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The less common paths of a send request: failures, retries and timing. See request.h. */
#include "qp/capture.h"
#include "qp/requester/request.h"

DEFINE_PER_CPU(struct rivet_outgoing, rivet_outgoing);

void rivet_request_stop_clock(struct rivet_qp *qp, const struct rivet_request *request)
{
	rivet_count_many(qp->counters, RIVET_C_request_time_ns,
			 ktime_sub(ktime_get(), request->started));
}

/* Fails the oldest request. The QP enters ERR or SQE before the completion is added. */
void rivet_request_fail(struct rivet_qp *qp, const struct rivet_request *request,
			enum ib_wc_status status, struct rivet_why why)
{
	qp->req.counts.errors++;
	rivet_qp_count_error(qp, RIVET_REQUESTER, status);
	rivet_request_enter_error(qp, request, RIVET_CAUSE_SEND_FAILED, status, why);
	rivet_request_complete(qp, request, status);
}

/*
 * Checks a request whose data has a fixed length: 8 bytes for an atomic or an atomic write,
 * and none for a flush or a local request. It also checks a flush's range and flags.
 */
enum rivet_reason rivet_request_check_length(const struct rivet_request *request, u64 length)
{
	if (request->op->action < RIVET_FLUSH)
		return length == RIVET_ATOMIC_SIZE ? RIVET_NO_REASON : RIVET_ATOMIC_LENGTH;
	if (length || (request->op->action == RIVET_FLUSH &&
		       (request->wqe->rdma.compare_add > U32_MAX ||
			(request->wqe->rdma.swap & ~(u64)(RIVET_FLUSH_TYPES | RIVET_FLUSH_WHOLE)))))
		return RIVET_MALFORMED;
	return RIVET_NO_REASON;
}

/* Fails the oldest request for what rivet_request_copy() has found. */
void rivet_request_reject(struct rivet_qp *qp, struct rivet_request *request,
			  enum rivet_reason reason)
{
	request->started = 0;
	if (reason == RIVET_MALFORMED) {
		if (!request->op && rivet_opcode_exists(request->wqe->opcode)) {
			request->op = &rivet_opcodes[request->wqe->opcode];
			reason = RIVET_OTHER_SERVICE;
		}
		rivet_request_fail(qp, request, IB_WC_LOC_QP_OP_ERR, rivet_in_request(reason, 0));
		return;
	}

	trace_rivet_post(&qp->ibqp, request->op->name, request->wqe->wr_id, request->length);
	rivet_request_fail(qp, request, IB_WC_LOC_LEN_ERR,
			   rivet_in_request(reason, reason == RIVET_TOO_LONG ?
					     rivet_request_max_length(qp) : 0));
}

/* A QP may have a path MTU above its port's, as on hardware. Its longer packets are lost. */
enum rivet_verdict rivet_request_drop_long(struct rivet_qp *qp, struct rivet_segment *seg)
{
	seg->path = qp->transport->path;
	return rivet_segment_drop(seg, qp->counters, RIVET_OVER_PORT_MTU,
				  rivet_mtu_bytes(READ_ONCE(qp->port->mtu)));
}

/* Counts and traces a segment that is being sent again. */
void rivet_request_count_retry(struct rivet_qp *qp, u32 psn, struct rivet_why why)
{
	trace_rivet_retry(&qp->ibqp, psn, rivet_reasons[why.reason].name);
	if (rivet_capture_enabled())
		rivet_qp_mark(qp, rivet_reasons[why.reason].name ?: "probe", psn);
	qp->req.counts.retries++;
	rivet_count(qp->counters, RIVET_C_req_retries);
}

/* Raises IB_EVENT_SQ_DRAINED if it is wanted. No request is in progress, and none may start. */
void rivet_request_all_drained(struct rivet_qp *qp)
{
	if (qp->req.notify_drained)
		rivet_qp_event(qp, IB_EVENT_SQ_DRAINED);
	qp->req.notify_drained = false;
}

/* Records why @seg was refused or lost, for `rivet why`. */
void rivet_request_note_refusal(struct rivet_qp *qp, const struct rivet_request *request,
				const struct rivet_segment *seg)
{
	struct rivet_incident *last = &qp->history->refusal;
	ktime_t since = last->time;

	/* A stall dates from the first time that its segment was refused. */
	if (!last->why.reason || last->psn != seg->psn)
		since = ktime_get_boottime();
	*last = rivet_request_incident(qp, request, seg->why);
	last->time = since;
}
