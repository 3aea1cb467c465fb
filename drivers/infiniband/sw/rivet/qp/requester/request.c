// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "qp/report.h"
#include "qp/requester/request.h"

DEFINE_PER_CPU(struct rivet_outgoing, rivet_outgoing);

/* What observers are told of the request. */
struct rivet_incident rivet_request_incident(const struct rivet_qp *qp,
					     struct rivet_why why)
{
	return (struct rivet_incident){
		.why = why,
		.length = qp->req.op ? qp->req.length : 0,
		.psn = qp->req.psn,
		.opcode = rivet_opcode_number(qp->req.op),
		.role = RIVET_REQUESTER,
	};
}

static void enter_error(struct rivet_qp *qp, enum rivet_cause cause,
			enum ib_wc_status status, struct rivet_why why)
{
	struct rivet_incident incident = rivet_request_incident(qp, why);

	incident.status = status;
	spin_lock(&qp->resp.lock);
	/* An unreliable QP goes on receiving after a send has failed. */
	if (cause == RIVET_CAUSE_SEND_FAILED && !rivet_is_reliable(qp->service) &&
	    qp->state != IB_QPS_ERR) {
		rivet_qp_record_failure(qp, &incident);
		rivet_qp_set_state(qp, IB_QPS_SQE);
	} else {
		rivet_qp_error(qp, cause, &incident);
	}
	spin_unlock(&qp->resp.lock);
}

static struct rivet_why in_request(enum rivet_reason reason, u32 detail)
{
	return rivet_why_in(RIVET_IN_REQUEST, rivet_why(reason, detail));
}

void rivet_request_ring_corrupt(struct rivet_qp *qp)
{
	enter_error(qp, RIVET_CAUSE_FATAL, IB_WC_SUCCESS, in_request(RIVET_RING_CORRUPT, 0));
}

/* Every failed or flushed request reports the reason for which its QP has stopped. */
static noinline __cold u32 reason_of_failure(struct rivet_qp *qp)
{
	u32 reason;

	spin_lock(&qp->resp.lock);
	reason = qp->history->failure.why.reason;
	spin_unlock(&qp->resp.lock);
	return reason;
}

/* @number is what rivet_request_retire() has returned for the request. */
void rivet_request_push(struct rivet_qp *qp, u64 wr_id, const struct rivet_opcode *op,
			u32 length, enum ib_wc_status status, u32 number)
{
	struct ib_wc wc = {
		.wr_id = wr_id,
		.status = status,
		.qp = &qp->ibqp,
		.port_num = RIVET_PORT_NUM,
	};

	if (op)
		wc.opcode = op->completion;
	if (unlikely(status)) {
		wc.vendor_err = reason_of_failure(qp);
	} else {
		wc.byte_len = length;
		/* ConnectX sets this flag at the sender too. */
		wc.wc_flags = op->immediate ? IB_WC_WITH_IMM : 0;
	}
	if (unlikely(!rivet_cq_push(qp->send_cq, &wc, false, &qp->req.slots, number)))
		enter_error(qp, RIVET_CAUSE_FATAL, IB_WC_SUCCESS, in_request(RIVET_CQ_OVERRUN, 0));
}

void rivet_request_stop_clock(struct rivet_qp *qp)
{
	rivet_count_many(qp->counters, RIVET_C_request_time_ns,
			 ktime_sub(ktime_get(), qp->req.started));
	qp->req.started = 0;
}

/* For the oldest request. */
void rivet_request_fail(struct rivet_qp *qp, enum ib_wc_status status,
			struct rivet_why why)
{
	qp->req.counts.errors++;
	rivet_qp_count_error(qp, RIVET_REQUESTER, status);
	enter_error(qp, RIVET_CAUSE_SEND_FAILED, status, why);
	rivet_request_complete(qp, status);
}

/* For the opcodes whose length is fixed. */
enum rivet_reason rivet_request_check_length(struct rivet_qp *qp, u64 length)
{
	const struct rivet_requester *req = &qp->req;

	if (req->op->action < RIVET_FLUSH)
		return length == RIVET_ATOMIC_SIZE ? RIVET_NO_REASON : RIVET_ATOMIC_LENGTH;
	if (length || (req->op->action == RIVET_FLUSH &&
		       (req->wqe->rdma.compare_add > U32_MAX ||
			(req->wqe->rdma.swap & ~(u64)(RIVET_FLUSH_TYPES | RIVET_FLUSH_WHOLE)))))
		return RIVET_MALFORMED;
	return RIVET_NO_REASON;
}

/* Fails the oldest request for what rivet_request_copy() has found. */
void rivet_request_reject(struct rivet_qp *qp, enum rivet_reason reason)
{
	if (reason == RIVET_MALFORMED) {
		if (!qp->req.op && rivet_opcode_exists(qp->req.wqe->opcode)) {
			qp->req.op = &rivet_opcodes[qp->req.wqe->opcode];
			reason = RIVET_OTHER_SERVICE;
		}
		rivet_request_fail(qp, IB_WC_LOC_QP_OP_ERR, in_request(reason, 0));
		return;
	}

	trace_rivet_post(&qp->ibqp, qp->req.op->name, qp->req.wqe->wr_id, qp->req.length);
	rivet_request_fail(qp, IB_WC_LOC_LEN_ERR,
			   in_request(reason, reason == RIVET_TOO_LONG ?
					     rivet_request_max_length(qp) : 0));
}

/* A QP may have a path MTU above its port's, as on hardware. Its longer packets are lost. */
enum rivet_verdict rivet_request_drop_long(struct rivet_qp *qp, struct rivet_segment *seg)
{
	seg->path = qp->transport->path;
	return rivet_segment_drop(seg, qp->counters, RIVET_OVER_PORT_MTU,
				  rivet_mtu_bytes(READ_ONCE(qp->port->mtu)));
}

/* A segment is being sent again. */
void rivet_request_count_retry(struct rivet_qp *qp, u32 psn, struct rivet_why why)
{
	trace_rivet_retry(&qp->ibqp, psn, rivet_reasons[why.reason].name);
	qp->req.counts.retries++;
	rivet_count(qp->counters, RIVET_C_req_retries);
}

/* No request is under way, and none may start. */
void rivet_request_all_drained(struct rivet_qp *qp)
{
	if (qp->req.notify_drained)
		rivet_qp_event(qp, IB_EVENT_SQ_DRAINED);
	qp->req.notify_drained = false;
}
