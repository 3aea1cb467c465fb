// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Emptying a QP's queues: with flush errors in SQE and ERR, and silently in RESET. */
#include "qp/requester/cursor.h"
#include "qp/requester/requester.h"

static bool flush_send(struct rivet_qp *qp)
{
	struct rivet_request request = rivet_request_blank(qp);
	const struct rivet_swqe *entry;

	/*
	 * A withheld request that is running has already left the ring. The gate flushes it,
	 * so stop the cursor, or it would be completed a second time below.
	 */
	if (rivet_fault_enabled()) {
		if (rivet_reorder_replayed(qp))
			rivet_request_cursor_stop(qp);
		rivet_gate_flush(qp);
	}
	if (qp->req.pipeline)
		rivet_pipeline_clear(qp->req.pipeline);

	if (qp->req.cursor.active) {
		request = *rivet_request_cursor_stop(qp);
	} else {
		entry = rivet_request_peek(qp);
		if (!entry)
			return false;
		rivet_request_copy(qp, &request, entry);
	}
	rivet_qp_count_error(qp, RIVET_REQUESTER, IB_WC_WR_FLUSH_ERR);
	rivet_request_complete(qp, &request, IB_WC_WR_FLUSH_ERR);
	return true;
}

/*
 * Flushes one receive, and returns false if there is none. An SRQ's receives are left for its
 * other QPs, and IB_EVENT_QP_LAST_WQE_REACHED reports that this QP will take no more.
 */
static bool flush_recv(struct rivet_qp *qp)
{
	bool found = false;
	int err;

	if (!(rivet_qp_permissions(qp) & RIVET_FLUSH_RECV))
		return false;

	spin_lock(&qp->resp.lock);
	if (!qp->ibqp.srq) {
		err = rivet_rq_take(&qp->resp.rq, &qp->resp.recv, 0);
		found = !err || err == -EINVAL;
	} else if (!qp->req.told_last_wqe) {
		qp->req.told_last_wqe = true;
		rivet_qp_event(qp, IB_EVENT_QP_LAST_WQE_REACHED);
	}
	if (found)
		rivet_qp_fail_recv(qp, IB_WC_WR_FLUSH_ERR, qp->history->failure.why.reason);
	spin_unlock(&qp->resp.lock);
	return found;
}

/* Flushes one request, sends before receives. Returns false if none is left. */
bool rivet_requester_flush(struct rivet_qp *qp)
{
	return flush_send(qp) || flush_recv(qp);
}

/* Drops all requests in progress. The caller holds both of the QP's locks, and empties the ring. */
void rivet_requester_reset(struct rivet_qp *qp)
{
	struct rivet_requester *req = &qp->req;

	kfree(req->pipeline);
	req->pipeline = NULL;
	if (rivet_fault_enabled())
		rivet_gate_remove(qp);
	rivet_page_fault_forget(req->accessor);
	rivet_request_cursor_stop(qp);
	req->psn = 0;
	req->told_last_wqe = false;
}
