// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What a QP is doing at one instant, and what it waits for. */
#include "qp/history.h"
#include "qp/report.h"
#include "qp/requester/requester.h"
#include "qp/state.h"

static bool is_stalled(const struct rivet_qp *qp, struct rivet_incident *refusal)
{
	const struct rivet_request_cursor *cursor = &qp->req.cursor;
	u64 age = rivet_page_fault_age(qp->req.accessor);

	if (age) {
		*refusal = (struct rivet_incident){
			.time = ktime_sub_ns(ktime_get_boottime(), age),
			.why = rivet_why_in(RIVET_IN_REQUEST, rivet_why(RIVET_PAGE_ABSENT, 0)),
			.opcode = rivet_opcode_number(cursor->active ? cursor->request.op : NULL),
		};
		return true;
	}
	if (rivet_fault_enabled() && rivet_gate_is_holding(qp, refusal))
		return true;
	if (qp->req.pipeline)
		return rivet_pipeline_is_stalled(qp, refusal);
	if (cursor->waiting)
		*refusal = qp->history->refusal;
	return cursor->waiting;
}

static void report_stall(const struct rivet_qp *qp, struct rivet_qp_report *report)
{
	switch (report->refusal.why.reason) {
	case RIVET_PAGE_ABSENT:
		report->waiting_for = "page";
		report->endless = true;
		break;
	case RIVET_INJECTED_DELAY:
		report->waiting_for = "fault";
		break;
	case RIVET_NO_RECV:
	case RIVET_INJECTED_RNR:
		report->waiting_for = "receive";
		report->endless = qp->attrs.retry.rnr_retry == RIVET_RNR_ENDLESS;
		break;
	default:
		report->waiting_for = "answer";
		report->endless = !qp->attrs.retry.timeout;
	}
}

static void report_wait(const struct rivet_qp *qp, struct rivet_qp_report *report)
{
	if (rivet_qp_permissions(qp) & RIVET_FLUSH_SEND) {
		report->failure = qp->history->failure;
	} else if (is_stalled(qp, &report->refusal)) {
		report_stall(qp, report);
	} else if (qp->state == IB_QPS_SQD && !rivet_requester_is_busy(qp) && report->sq_fill) {
		report->waiting_for = "rts";
		report->endless = true;
	} else if (!rivet_is_reliable(qp->service)) {
		const struct rivet_history *history = qp->history;

		report->refusal = ktime_after(history->dropped.time, history->refusal.time) ?
				  history->dropped : history->refusal;
	}
}

/**
 * rivet_qp_report() - take a snapshot of a QP
 * @qp: the QP
 * @report: receives what it is doing
 * @identity: unless NULL, receives the QP's owner and addresses. The caller must then be
 *	in a section, and must put the reference to the owner's pid.
 *
 * Return: false if the QP has been destroyed.
 */
bool rivet_qp_report(struct rivet_qp *qp, struct rivet_qp_report *report,
		     struct rivet_identity *identity)
{
	rivet_qp_lock(qp);
	if (!qp->history) {
		rivet_qp_unlock(qp);
		return false;
	}

	*report = (struct rivet_qp_report){
		.state = qp->state,
		.transport = qp->transport ? qp->transport->name : "none",
		.polling = qp->poller,
		.has_rq = !qp->ibqp.srq && qp->service != RIVET_XRC,
		.sq_psn = qp->req.psn,
		.sq_fill = rivet_ring_fill(&qp->req.ring),
		.sq_depth = rivet_ring_depth(&qp->req.ring),
		.rq_psn = qp->resp.psn,
		.tx = qp->req.counts,
		.rx = qp->resp.counts,
	};
	if (!qp->ibqp.srq) {
		report->rq_fill = rivet_ring_fill(&qp->resp.rq.ring);
		report->rq_depth = rivet_ring_depth(&qp->resp.rq.ring);
	}
	report_wait(qp, report);
	if (identity)
		rivet_qp_identify(qp, identity);
	rivet_qp_unlock(qp);
	return true;
}

/**
 * rivet_qp_report_trouble() - report a stalled request, or else a lost message
 * @qp: both of its locks are held, in a section
 * @ending: its requests are about to be flushed or discarded, so the journal keeps a stall
 *
 * The QP's watch is told of each stalled request only once.
 */
void rivet_qp_report_trouble(struct rivet_qp *qp, bool ending)
{
	u32 number = qp->req.slots.retired + 1;
	struct rivet_history *history = qp->history;
	struct rivet_qp_report report = {};
	struct rivet_finding finding;

	if (qp->state < IB_QPS_RTR || rivet_qp_is_special(&qp->ibqp) || history->exiting)
		return;
	report.sq_fill = rivet_ring_fill(&qp->req.ring);
	report_wait(qp, &report);
	if (!report.waiting_for && !report.refusal.why.reason)
		return;

	rivet_qp_begin_finding(qp, report.waiting_for ? RIVET_FINDING_STALLED :
							RIVET_FINDING_LOSING, &finding);
	finding.incident = report.refusal;
	finding.waiting_for = report.waiting_for;
	finding.endless = report.endless;
	if (report.waiting_for) {
		if (ending)
			rivet_journal_add(&qp->port->journal, &finding);
		if (!report.refusal.why.reason)
			finding.incident.opcode = RIVET_NO_OPCODE;
		if (report.sq_fill)
			rivet_qp_blame_oldest(qp, &finding);
	}
	if (history->told_stall != number)
		rivet_tell_watch(history->watch, qp->port, &finding);
	history->told_stall = number;
}

static void report_exit(struct rivet_qp *qp, const void *context)
{
	/* An XRC target has no PD, and can outlive its creator. */
	if (qp->context != context || !qp->pd)
		return;

	rivet_qp_lock(qp);
	rivet_qp_report_trouble(qp, true);
	qp->history->exiting = true;
	rivet_qp_unlock(qp);
}

/**
 * rivet_qps_report_exit() - make the last reports on the QPs of a program that is exiting
 * @port: the port of @context's device
 * @context: the RDMA core is destroying its objects
 *
 * The core starts with the newest object, so a QP can outlive a region that its requests use.
 * Those requests then fail through no fault of the program. So this function reports what each QP
 * is waiting for, and keeps later failures from being blamed on the program. It may sleep.
 */
void rivet_qps_report_exit(struct rivet_port *port, const struct ib_ucontext *context)
{
	rivet_qps_visit(port, report_exit, context);
}

/* Returns the max_dest_rd_atomic of the QP that is connected to @qp in this kernel, or -1. */
int rivet_qp_peer_read_depth(struct rivet_qp *qp)
{
	struct rivet_identity own, other;
	struct rivet_port *port;
	struct rivet_qp *peer;
	int depth;

	spin_lock(&qp->resp.lock);
	rivet_qp_identify(qp, &own);
	port = own.connected ? qp->port->ops->peer_port(qp->port, &qp->attrs.av) : NULL;
	spin_unlock(&qp->resp.lock);
	put_pid(own.owner.pid);
	peer = port ? rivet_qp_find(port, own.peer_qpn) : NULL;
	if (!peer)
		return -1;

	spin_lock(&peer->resp.lock);
	rivet_qp_identify(peer, &other);
	depth = peer->attrs.max_dest_rd_atomic;
	spin_unlock(&peer->resp.lock);
	put_pid(other.owner.pid);
	return other.connected && other.peer_qpn == own.qpn &&
	       !memcmp(&other.dgid, &own.sgid, sizeof(own.sgid)) ? depth : -1;
}
