// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The completions of a send queue, and its way into the error states. */
#include "qp/history.h"
#include "qp/requester/request.h"

/* Describes a failure or a wait for diagnostics. @request is NULL if no request is involved. */
struct rivet_incident rivet_request_incident(const struct rivet_qp *qp,
					     const struct rivet_request *request,
					     struct rivet_why why)
{
	return (struct rivet_incident){
		.why = why,
		.length = request && request->op ? request->length : 0,
		.psn = qp->req.psn,
		.opcode = rivet_opcode_number(request ? request->op : NULL),
		.role = RIVET_REQUESTER,
	};
}

void rivet_request_enter_error(struct rivet_qp *qp, const struct rivet_request *request,
			       enum rivet_cause cause, enum ib_wc_status status,
			       struct rivet_why why)
{
	struct rivet_incident incident = rivet_request_incident(qp, request, why);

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

void rivet_request_ring_corrupt(struct rivet_qp *qp)
{
	rivet_request_enter_error(qp, NULL, RIVET_CAUSE_FATAL, IB_WC_SUCCESS,
				  rivet_in_request(RIVET_RING_CORRUPT, 0));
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

/* Adds a completion to the send CQ. @number is the request's, from rivet_request_retire(). */
void rivet_request_push(struct rivet_qp *qp, u64 wr_id, const struct rivet_opcode *op,
			u32 length, enum ib_wc_status status, u32 number)
{
	struct ib_wc wc = rivet_request_wc(qp, wr_id, op, length, status);

	if (unlikely(status))
		wc.vendor_err = reason_of_failure(qp);
	if (unlikely(!rivet_cq_push(qp->send_cq, &wc, false, &qp->req.slots, number)))
		rivet_request_enter_error(qp, NULL, RIVET_CAUSE_FATAL, IB_WC_SUCCESS,
					  rivet_in_request(RIVET_CQ_OVERRUN, 0));
}
