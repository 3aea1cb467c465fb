// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Records who created a QP and why it failed, for diagnostics. */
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
		rivet_owner_of_current(owner);
		get_pid(owner->pid);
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
	rivet_watch_put(history->watch);
	kfree(history);
}

static void identify(const struct rivet_qp *qp, struct rivet_identity *id)
{
	const struct rivet_qp_attrs *attrs = &qp->attrs;

	rivet_assert_in_section();
	lockdep_assert(lockdep_is_held(&qp->resp.lock) || lockdep_is_held(&qp->req.lock));

	*id = (struct rivet_identity){
		.owner = qp->history->owner,
		.qpn = qp->ibqp.qp_num,
		.type = qp->ibqp.qp_type,
		.connected = attrs->mtu,
		.dlid = attrs->av.dlid,
		.peer_qpn = attrs->dest_qpn,
	};
	memcpy(id->dgid.raw, qp->port->ops->peer_gid(qp->port, &attrs->av), sizeof(id->dgid));
	qp->port->ops->identify(qp->port, &attrs->av, id);
}

/* Describes the QP and its peer. The caller must put the reference to id->owner.pid. */
void rivet_qp_identify(const struct rivet_qp *qp, struct rivet_identity *id)
{
	identify(qp, id);
	get_pid(id->owner.pid);
}

/* Starts a finding about the QP. The caller is in a section, and holds either of its locks. */
void rivet_qp_begin_finding(const struct rivet_qp *qp, enum rivet_finding_kind kind,
			    struct rivet_finding *finding)
{
	memset(finding, 0, sizeof(*finding));
	finding->kind = kind;
	finding->cm_port = READ_ONCE(qp->history->cm_port);
	finding->qp_site = READ_ONCE(qp->ctl->site);
	identify(qp, &finding->qp);
}

/*
 * Makes @finding name the oldest request in the send ring, if its incident is about that one.
 * It is about an earlier one only while a strict rule withholds requests.
 */
void rivet_qp_blame_oldest(const struct rivet_qp *qp, struct rivet_finding *finding)
{
	const struct rivet_swqe *entry = rivet_ring_entry(&qp->req.ring, qp->req.ring.take_pos);
	u8 opcode = finding->incident.opcode;

	lockdep_assert_held(&qp->req.lock);

	finding->has_wr_id = opcode == RIVET_NO_OPCODE || opcode == READ_ONCE(entry->opcode);
	if (finding->has_wr_id) {
		finding->wr_id = READ_ONCE(entry->wr_id);
		finding->site = READ_ONCE(entry->site);
	}
}

static noinline void tell_failure(struct rivet_qp *qp, const struct rivet_incident *incident)
{
	struct rivet_finding finding;

	rivet_qp_begin_finding(qp, RIVET_FINDING_FAILED, &finding);
	finding.incident = *incident;
	if (incident->role == RIVET_REQUESTER && incident->status) {
		rivet_qp_blame_oldest(qp, &finding);
	} else if (incident->status && qp->resp.has_recv) {
		finding.has_wr_id = true;
		finding.wr_id = qp->resp.recv.wr_id;
		finding.site = READ_ONCE(qp->ctl->recv_site);
	}
	rivet_tell_watch(qp->history->watch, qp->port, &finding);
}

/* The failure of an exiting program's responder is kept, because it explains the peer's. */
static bool is_news(const struct rivet_qp *qp, const struct rivet_incident *incident)
{
	return incident->why.reason != RIVET_MODIFIED &&
	       !(qp->history->exiting && incident->role == RIVET_REQUESTER);
}

/* Called just before the state becomes SQE or ERR. */
void rivet_qp_record_failure(struct rivet_qp *qp,
			     const struct rivet_incident *incident)
{
	struct rivet_failure failure = { .incident = *incident };

	lockdep_assert_held(&qp->resp.lock);

	failure.incident.time = ktime_get_boottime();
	if (is_news(qp, incident)) {
		rivet_count(qp->counters, RIVET_C_qp_failures);
		rivet_qp_identify(qp, &failure.qp);
		failure.incident.serial =
			rivet_failure_log_add(&qp->port->failures, &failure);
		if (qp->history->watch && !qp->history->exiting)
			tell_failure(qp, &failure.incident);
	} else if (qp->state == IB_QPS_SQE) {
		/* Keep the record of the failed send, which explains more than this one does. */
		return;
	}
	qp->history->failure = failure.incident;
}
