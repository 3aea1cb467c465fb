// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/nsproxy.h>
#include <linux/pid.h>

#include "qp/report.h"
#include "qp/requester/pipeline.h"
#include "qp/state.h"

/* Called by the task that creates the QP. */
int rivet_history_init(struct rivet_qp *qp)
{
	struct rivet_owner *owner;

	qp->history = kzalloc(sizeof(*qp->history), RIVET_GFP);
	if (!qp->history)
		return -ENOMEM;

	owner = &qp->history->owner;
	if (rivet_qp_is_users(qp)) {
		owner->pid = get_task_pid(current, PIDTYPE_TGID);
		owner->net_cookie = current->nsproxy->net_ns->net_cookie;
		get_task_comm(owner->name, current->group_leader);
	} else {
		strscpy(owner->name, qp->ibqp.res.kern_name ?: "",
			sizeof(owner->name));
	}
	return 0;
}

/* Older cores can still ask about a QP that they have destroyed. */
void rivet_history_cleanup(struct rivet_qp *qp)
{
	struct rivet_history *history = qp->history;

	rivet_qp_lock(qp);
	qp->history = NULL;
	rivet_qp_unlock(qp);

	put_pid(history->owner.pid);
	kfree(history);
}

/* The caller gets a reference to the owner. */
static void identify(const struct rivet_qp *qp, struct rivet_identity *id)
{
	const struct rivet_qp_attrs *attrs = &qp->attrs;

	rivet_assert_in_section();
	lockdep_assert_held(&qp->resp.lock);

	*id = (struct rivet_identity){
		.owner = qp->history->owner,
		.qpn = qp->ibqp.qp_num,
		.type = qp->ibqp.qp_type,
		.connected = attrs->mtu,
		.dlid = attrs->av.dlid,
		.peer_qpn = attrs->dest_qpn,
	};
	get_pid(id->owner.pid);
	memcpy(id->dgid.raw, qp->port->ops->peer_gid(qp->port, &attrs->av), sizeof(id->dgid));
	qp->port->ops->identify(qp->port, &attrs->av, id);
}

/* Called just before the state becomes SQE or ERR. */
void rivet_qp_record_failure(struct rivet_qp *qp,
			     const struct rivet_incident *incident)
{
	struct rivet_failure failure = { .incident = *incident };

	lockdep_assert_held(&qp->resp.lock);

	failure.incident.time = ktime_get_boottime();
	if (incident->why.reason != RIVET_MODIFIED) {
		rivet_count(qp->counters, RIVET_C_qp_failures);
		identify(qp, &failure.qp);
		failure.incident.serial =
			rivet_failure_log_add(&qp->port->failures, &failure);
	} else if (qp->state == IB_QPS_SQE) {
		/* The send that failed says more. */
		return;
	}
	qp->history->failure = failure.incident;
}

static bool is_stalled(const struct rivet_qp *qp, struct rivet_incident *refusal)
{
	u64 age = rivet_page_fault_age(qp->req.accessor);

	if (age) {
		*refusal = (struct rivet_incident){
			.time = ktime_sub_ns(ktime_get_boottime(), age),
			.why = rivet_why_in(RIVET_IN_REQUEST, rivet_why(RIVET_PAGE_ABSENT, 0)),
			.opcode = rivet_opcode_number(qp->req.op),
		};
		return true;
	}
	if (rivet_inject_is_holding(qp, refusal))
		return true;
	if (qp->req.pipeline)
		return rivet_pipeline_is_stalled(qp, refusal);
	if (qp->req.waiting)
		*refusal = qp->history->refusal;
	return qp->req.waiting;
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
		const struct rivet_history *past = qp->history;

		report->refusal = ktime_after(past->dropped.time, past->refusal.time) ?
				  past->dropped : past->refusal;
	}
}

/**
 * rivet_qp_report() - look at a QP
 * @qp: the QP
 * @report: receives what it is doing
 * @identity: unless NULL, receives whose it is, with a reference to the owner.
 *	For that the caller must be in a section.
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
		identify(qp, identity);
	rivet_qp_unlock(qp);
	return true;
}

/**
 * rivet_qp_count_in() - move a QP to another set of counters
 * @qp: the QP
 * @from: the set that it must be in now
 * @to: the new set
 *
 * Return: 0, and then the QP adds nothing more to @from; -EBUSY if it is in
 * another set; or -ENOENT if it has been destroyed.
 */
int rivet_qp_count_in(struct rivet_qp *qp, struct rivet_counter_set __percpu *from,
		      struct rivet_counter_set __percpu *to)
{
	int err = 0;

	rivet_qp_lock(qp);
	if (!qp->history)
		err = -ENOENT;
	else if (qp->counters != from)
		err = -EBUSY;
	else
		WRITE_ONCE(qp->counters, to);
	rivet_qp_unlock(qp);

	/* A doorbell counts with neither lock. */
	rivet_wait_sections();
	return err;
}
