// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What each QP state permits, and the transition into the error state. */
#include "base/trace.h"
#include "qp/capture.h"
#include "qp/history.h"
#include "qp/responder/relaxed.h"
#include "qp/state.h"

#define POST_BOTH (RIVET_MAY_POST_RECV | RIVET_MAY_POST_SEND)

const u8 rivet_state_permissions[IB_QPS_ERR + 1] = {
	[IB_QPS_RESET]	= 0,
	[IB_QPS_INIT]	= RIVET_MAY_POST_RECV,
	[IB_QPS_RTR]	= RIVET_MAY_POST_RECV | RIVET_MAY_RESPOND,
	[IB_QPS_RTS]	= POST_BOTH | RIVET_MAY_RESPOND | RIVET_MAY_START_SEND,
	[IB_QPS_SQD]	= POST_BOTH | RIVET_MAY_RESPOND,
	[IB_QPS_SQE]	= POST_BOTH | RIVET_MAY_RESPOND | RIVET_FLUSH_SEND,
	[IB_QPS_ERR]	= POST_BOTH | RIVET_FLUSH_SEND | RIVET_FLUSH_RECV,
};

#define NO_EVENT -1

/* The effects of each cause. An error that no completion reports raises an event instead. */
static const struct {
	enum ib_wc_status recv_status;	/* of the receive in use, if any */
	int event;
	enum rivet_verdict verdict;	/* for the segment that caused it */
} causes[] = {
	[RIVET_CAUSE_MODIFY] = {
		IB_WC_WR_FLUSH_ERR, NO_EVENT, RIVET_DROPPED },
	[RIVET_CAUSE_SEND_FAILED] = {
		IB_WC_WR_FLUSH_ERR, NO_EVENT, RIVET_DROPPED },
	[RIVET_CAUSE_RECV_TOO_SHORT] = {
		IB_WC_LOC_LEN_ERR, NO_EVENT, RIVET_NAK_INVALID },
	[RIVET_CAUSE_RECV_PROTECTION] = {
		IB_WC_LOC_PROT_ERR, NO_EVENT, RIVET_NAK_OPERATION },
	[RIVET_CAUSE_RECV_MALFORMED] = {
		IB_WC_LOC_QP_OP_ERR, NO_EVENT, RIVET_NAK_OPERATION },
	[RIVET_CAUSE_IMMEDIATE_REFUSED] = {
		IB_WC_LOC_ACCESS_ERR, NO_EVENT, RIVET_NAK_ACCESS },
	/* The specification has no NAK for this, so the requester times out. */
	[RIVET_CAUSE_INVALIDATION_REFUSED] = {
		IB_WC_MW_BIND_ERR, NO_EVENT, RIVET_DROPPED },
	[RIVET_CAUSE_INVALID_REQUEST] = {
		IB_WC_WR_FLUSH_ERR, IB_EVENT_QP_REQ_ERR, RIVET_NAK_INVALID },
	[RIVET_CAUSE_ACCESS_REFUSED] = {
		IB_WC_WR_FLUSH_ERR, IB_EVENT_QP_ACCESS_ERR, RIVET_NAK_ACCESS },
	[RIVET_CAUSE_FATAL] = {
		IB_WC_WR_FLUSH_ERR, IB_EVENT_QP_FATAL, RIVET_NAK_OPERATION },
};

/* The counter for each completion status. The entry for IB_WC_SUCCESS counts all errors. */
static const u8 error_counters[RIVET_ROLES][IB_WC_RNR_RETRY_EXC_ERR + 1] = {
	[RIVET_REQUESTER] = {
		[IB_WC_SUCCESS]		  = RIVET_C_req_cqe_error,
		[IB_WC_WR_FLUSH_ERR]	  = RIVET_C_req_cqe_flush_error,
		[IB_WC_LOC_LEN_ERR]	  = RIVET_C_req_local_length_error,
		[IB_WC_LOC_PROT_ERR]	  = RIVET_C_req_local_protection_errors,
		[IB_WC_LOC_QP_OP_ERR]	  = RIVET_C_req_local_operation_errors,
		[IB_WC_REM_INV_REQ_ERR]	  = RIVET_C_req_remote_invalid_request,
		[IB_WC_REM_ACCESS_ERR]	  = RIVET_C_req_remote_access_errors,
		[IB_WC_REM_OP_ERR]	  = RIVET_C_req_remote_operation_errors,
		[IB_WC_RETRY_EXC_ERR]	  = RIVET_C_req_transport_retries_exceeded,
		[IB_WC_RNR_RETRY_EXC_ERR] = RIVET_C_req_rnr_retries_exceeded,
	},
	[RIVET_RESPONDER] = {
		[IB_WC_SUCCESS]		  = RIVET_C_resp_cqe_error,
		[IB_WC_WR_FLUSH_ERR]	  = RIVET_C_resp_cqe_flush_error,
		[IB_WC_LOC_LEN_ERR]	  = RIVET_C_resp_local_length_error,
		[IB_WC_LOC_PROT_ERR]	  = RIVET_C_resp_local_protection_errors,
		[IB_WC_LOC_QP_OP_ERR]	  = RIVET_C_resp_local_operation_errors,
	},
};

/* Counts a request that is about to complete with an error. */
void rivet_qp_count_error(struct rivet_qp *qp, enum rivet_role role,
			  enum ib_wc_status status)
{
	rivet_count(qp->counters, error_counters[role][IB_WC_SUCCESS]);
	if (status < ARRAY_SIZE(error_counters[role]) && error_counters[role][status])
		rivet_count(qp->counters, error_counters[role][status]);
}

void rivet_qp_set_state(struct rivet_qp *qp, enum ib_qp_state state)
{
	lockdep_assert_held(&qp->resp.lock);

	if (rivet_fault_enabled() && (state == IB_QPS_RESET || state == IB_QPS_ERR))
		rivet_held_bytes_place(qp);
	trace_rivet_state(&qp->ibqp, qp->state, state);
	if (rivet_capture_enabled())
		rivet_qp_mark(qp, "", state);
	WRITE_ONCE(qp->state, state);
	if (!qp->ending)
		WRITE_ONCE(qp->ctl->state, state);
	/*
	 * Pairs with the barrier in rivet_post_recv() and in the provider. This side writes
	 * the state and later reads the receive ring; a poster writes the ring and then reads
	 * the state. So either the flush finds the new receive, or the poster sees ERR and
	 * asks for a flush.
	 */
	smp_mb();
}

/* Completes qp->resp.recv with an error. Returns false if its CQ has overrun. */
bool rivet_qp_fail_recv(struct rivet_qp *qp, enum ib_wc_status status, enum rivet_reason reason)
{
	struct ib_wc wc = {
		.wr_id = qp->resp.recv.wr_id,
		.status = status,
		.opcode = IB_WC_RECV,
		.vendor_err = reason,
		.qp = &qp->ibqp,
		.port_num = RIVET_PORT_NUM,
	};

	lockdep_assert_held(&qp->resp.lock);

	qp->resp.has_recv = false;
	/* If an XRC target's SRQ has been destroyed, there is no CQ left to complete on. */
	if (qp->service == RIVET_XRC && !rivet_qp_select_xrc_srq(qp, qp->resp.srqn))
		return true;
	rivet_qp_count_error(qp, RIVET_RESPONDER, status);
	return rivet_qp_push_recv(qp, &wc, false);
}

/**
 * rivet_qp_error() - the one way into the error state
 * @qp: its responder's lock is held
 * @cause: what kind of error it is
 * @incident: the details, which are recorded for `rivet why`
 *
 * The state changes before any completion or event tells of it. The engine then
 * flushes both queues.
 *
 * Return: the verdict for a segment that was the cause.
 */
enum rivet_verdict rivet_qp_error(struct rivet_qp *qp, enum rivet_cause cause,
				  const struct rivet_incident *incident)
{
	struct rivet_incident record = *incident;

	if (qp->state == IB_QPS_ERR)
		return causes[cause].verdict;

	if (record.role == RIVET_RESPONDER && causes[cause].event == NO_EVENT)
		record.status = causes[cause].recv_status;
	rivet_qp_record_failure(qp, &record);
	rivet_qp_set_state(qp, IB_QPS_ERR);
	if (qp->resp.has_recv)
		rivet_qp_fail_recv(qp, causes[cause].recv_status, record.why.reason);
	if (causes[cause].event != NO_EVENT)
		rivet_qp_event(qp, causes[cause].event);
	rivet_task_kick(&qp->task);
	return causes[cause].verdict;
}
