// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Records who created a QP and why it failed, for diagnostics. */
#include <linux/nsproxy.h>
#include <linux/pid.h>

#include "qp/history.h"

/* Must be called by the thread that creates the QP, since current is recorded as the owner. */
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

/*
 * The RDMA core of older kernels can still query a QP that it has destroyed. Such callers
 * find qp->history NULL under the QP's locks.
 */
void rivet_history_cleanup(struct rivet_qp *qp)
{
	struct rivet_history *history = qp->history;

	rivet_qp_lock(qp);
	qp->history = NULL;
	rivet_qp_unlock(qp);

	put_pid(history->owner.pid);
	kfree(history);
}

/* Describes the QP and its peer. The caller must put the reference to id->owner.pid. */
void rivet_qp_identify(const struct rivet_qp *qp, struct rivet_identity *id)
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
		rivet_qp_identify(qp, &failure.qp);
		failure.incident.serial =
			rivet_failure_log_add(&qp->port->failures, &failure);
	} else if (qp->state == IB_QPS_SQE) {
		/* Keep the record of the failed send, which explains more than this modify does. */
		return;
	}
	qp->history->failure = failure.incident;
}
