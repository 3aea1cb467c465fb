// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The netlink client that dumps a device's QPs, its recent failures and its journal. */
#include <linux/pid_namespace.h>

#include "manage/device.h"
#include "manage/netlink/clients.h"
#include "qp/cm.h"
#include "qp/report.h"

/*
 * As with nldev, a reader sees the QPs of the processes in its pid namespace, and those of
 * kernel consumers only from the initial one. A reader outside the initial network
 * namespace sees only QPs that were created in its namespace, or whose source address is
 * there.
 */
static bool may_see(const struct rivet_nl_dump *dump, const struct rivet_identity *qp)
{
	u64 cookie = dump->net->net_cookie;

	if (qp->owner.pid ? !pid_vnr(qp->owner.pid) :
			    task_active_pid_ns(current) != &init_pid_ns)
		return false;
	return net_eq(dump->net, &init_net) || qp->owner.net_cookie == cookie ||
	       qp->net_cookie == cookie;
}

static bool put_gid(struct sk_buff *skb, int type, const union ib_gid *gid)
{
	return memchr_inv(gid, 0, sizeof(*gid)) && nla_put(skb, type, sizeof(*gid), gid);
}

static int put_qp(struct sk_buff *skb, const struct rivet_identity *qp)
{
	return nla_put_u32(skb, RIVET_CONN_A_QPN, qp->qpn) ?:
	       nla_put_u32(skb, RIVET_CONN_A_TYPE, qp->type);
}

/* Adds all but the QP's number and type. @net is the reader's namespace. */
static int put_identity(struct sk_buff *skb, const struct net *net, const struct rivet_identity *qp)
{
	if (nla_put_u32(skb, RIVET_CONN_A_PORT, RIVET_PORT_NUM) ||
	    nla_put_string(skb, RIVET_CONN_A_OWNER, qp->owner.name))
		return -EMSGSIZE;
	if (qp->owner.pid && nla_put_u32(skb, RIVET_CONN_A_PID, pid_vnr(qp->owner.pid)))
		return -EMSGSIZE;
	if (qp->ifindex && qp->net_cookie == net->net_cookie &&
	    (nla_put_u32(skb, RIVET_CONN_A_IFINDEX, qp->ifindex) ||
	     nla_put_string(skb, RIVET_CONN_A_IFNAME, qp->ifname)))
		return -EMSGSIZE;
	if (qp->connected &&
	    (put_gid(skb, RIVET_CONN_A_SRC_GID, &qp->sgid) ||
	     put_gid(skb, RIVET_CONN_A_DST_GID, &qp->dgid) ||
	     rivet_nl_put_nonzero(skb, RIVET_CONN_A_DST_LID, qp->dlid) ||
	     nla_put_u32(skb, RIVET_CONN_A_PEER_QPN, qp->peer_qpn)))
		return -EMSGSIZE;
	return 0;
}

/*
 * Adds the age of @boottime and its time of day. Only the latter can put two records in order,
 * because each age is counted up to the moment at which its record is made.
 */
static int put_time(struct sk_buff *skb, int age_type, int time_type, ktime_t boottime)
{
	ktime_t monotonic = ktime_sub(boottime, ktime_mono_to_any(0, TK_OFFS_BOOT));

	return rivet_nl_put_u64(skb, age_type, ktime_sub(ktime_get_boottime(), boottime)) ?:
	       rivet_nl_put_u64(skb, time_type, ktime_mono_to_real(monotonic));
}

static int put_incident(struct sk_buff *skb, int type, const struct rivet_incident *what)
{
	const struct rivet_reason_info *reason = &rivet_reasons[what->why.reason];
	struct nlattr *nest;

	if (!what->why.reason)
		return 0;

	nest = nla_nest_start(skb, type);
	if (!nest ||
	    put_time(skb, RIVET_INCIDENT_A_AGE_NS, RIVET_INCIDENT_A_TIME_NS, what->time) ||
	    nla_put_string(skb, RIVET_INCIDENT_A_REASON, reason->name) ||
	    rivet_nl_put_nonzero(skb, RIVET_INCIDENT_A_LENGTH, what->length) ||
	    rivet_nl_put_nonzero(skb, RIVET_INCIDENT_A_STATUS, what->status) ||
	    rivet_nl_put_nonzero(skb, RIVET_INCIDENT_A_SERIAL, what->serial) ||
	    rivet_nl_put_nonzero(skb, RIVET_INCIDENT_A_SWITCH_LID, rivet_why_switch_lid(what->why)))
		return -EMSGSIZE;
	if (reason->has_detail &&
	    nla_put_u32(skb, RIVET_INCIDENT_A_DETAIL, rivet_why_detail(what->why)))
		return -EMSGSIZE;
	if (what->why.place &&
	    nla_put_string(skb, RIVET_INCIDENT_A_PLACE, rivet_place_names[what->why.place]))
		return -EMSGSIZE;
	if (what->role == RIVET_RESPONDER && nla_put_flag(skb, RIVET_INCIDENT_A_INCOMING))
		return -EMSGSIZE;
	if (what->opcode != RIVET_NO_OPCODE &&
	    (nla_put_string(skb, RIVET_INCIDENT_A_OPERATION, rivet_opcodes[what->opcode].name) ||
	     nla_put_u32(skb, RIVET_INCIDENT_A_PSN, what->psn)))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

static int put_counts(struct sk_buff *skb, const struct rivet_qp_report *qp)
{
	struct nlattr *list = nla_nest_start(skb, RIVET_CONN_A_COUNTERS);

	if (!list ||
	    rivet_nl_put_entry(skb, "tx_requests", qp->tx.requests) ||
	    rivet_nl_put_entry(skb, "tx_bytes", qp->tx.bytes) ||
	    rivet_nl_put_entry(skb, "rx_requests", qp->rx.requests) ||
	    rivet_nl_put_entry(skb, "rx_bytes", qp->rx.bytes) ||
	    rivet_nl_put_entry(skb, "retries", qp->tx.retries) ||
	    rivet_nl_put_entry(skb, "lost", qp->tx.lost) ||
	    rivet_nl_put_entry(skb, "errors", qp->tx.errors + qp->rx.errors))
		return -EMSGSIZE;
	nla_nest_end(skb, list);
	return 0;
}

static int put_wait(struct sk_buff *skb, const char *waiting_for, bool endless)
{
	if (!waiting_for)
		return 0;
	return nla_put_string(skb, RIVET_CONN_A_WAITING_FOR, waiting_for) ?:
	       endless ? nla_put_flag(skb, RIVET_CONN_A_ENDLESS) : 0;
}

static int put_report(struct sk_buff *skb, const struct rivet_qp_report *qp)
{
	if (nla_put_u32(skb, RIVET_CONN_A_STATE, qp->state) ||
	    nla_put_string(skb, RIVET_CONN_A_TRANSPORT, qp->transport) ||
	    nla_put_u32(skb, RIVET_CONN_A_SQ_FILL, qp->sq_fill) ||
	    (qp->has_rq && nla_put_u32(skb, RIVET_CONN_A_RQ_FILL, qp->rq_fill)))
		return -EMSGSIZE;
	return put_wait(skb, qp->waiting_for, qp->endless) ?: put_counts(skb, qp) ?:
	       put_incident(skb, RIVET_CONN_A_REFUSAL, &qp->refusal) ?:
	       put_incident(skb, RIVET_CONN_A_FAILURE, &qp->failure);
}

/*
 * Reports on the QP with the lowest number from *@qpn on, and sets *@qpn to that number.
 * Returns false if there is none. Otherwise the caller must put identity->owner.pid.
 */
static bool next_qp(struct rivet_port *port, unsigned long *qpn,
		    struct rivet_qp_report *report, struct rivet_identity *identity)
{
	struct rivet_qp *qp;

	/* rivet_qp_report() fails only for a destroyed QP, which a section cannot find. */
	rivet_section_enter();
	qp = rivet_qp_find_from(port, qpn);
	if (qp)
		rivet_qp_report(qp, report, identity);
	rivet_section_exit();
	return qp;
}

/* The cursor is a QP number, so a QP that exists throughout the dump appears exactly once. */
static int dump_qps(struct rivet_nl_dump *dump)
{
	struct rivet_port *port = &to_rivet_device(dump->ibdev)->port;
	struct rivet_qp_report report;
	struct rivet_identity qp;
	int err = 0;

	for (; next_qp(port, &dump->cursor, &report, &qp); dump->cursor++) {
		if (may_see(dump, &qp))
			err = rivet_nl_end_record(dump, rivet_nl_begin_record(dump) ?:
						  put_qp(dump->skb, &qp) ?:
						  put_identity(dump->skb, dump->net, &qp) ?:
						  put_report(dump->skb, &report));
		put_pid(qp.owner.pid);
		if (err)
			break;
		cond_resched();
	}
	return err;
}

static int put_failure(struct rivet_nl_dump *dump, const struct rivet_failure *failure)
{
	return put_qp(dump->skb, &failure->qp) ?:
	       put_identity(dump->skb, dump->net, &failure->qp) ?:
	       put_incident(dump->skb, RIVET_CONN_A_FAILURE, &failure->incident);
}

static int dump_failures(struct rivet_nl_dump *dump)
{
	struct rivet_port *port = &to_rivet_device(dump->ibdev)->port;
	struct rivet_failure failure;
	int err = 0;

	while (rivet_failure_log_next(&port->failures, dump->cursor, &failure)) {
		if (may_see(dump, &failure.qp))
			err = rivet_nl_end_record(dump, rivet_nl_begin_record(dump) ?:
						  put_failure(dump, &failure));
		put_pid(failure.qp.owner.pid);
		if (err)
			break;
		dump->cursor = failure.incident.serial;
		cond_resched();
	}
	return err;
}

/* Adds what any user may know of @finding. The current task, in @net, is the reader. */
int rivet_nl_put_finding(struct sk_buff *skb, const struct net *net,
			 const struct rivet_finding *finding)
{
	bool failed = finding->kind == RIVET_FINDING_FAILED;

	/* A finding about a verb has no more than the number of its QP. 0 is the type of QP 0. */
	if (rivet_nl_put_nonzero(skb, RIVET_CONN_A_QPN, finding->qp.qpn) ||
	    rivet_nl_put_nonzero(skb, RIVET_CONN_A_TYPE, finding->qp.type) ||
	    nla_put_u32(skb, RIVET_CONN_A_FINDING, finding->kind) ||
	    put_time(skb, RIVET_CONN_A_AGE_NS, RIVET_CONN_A_TIME_NS, finding->time) ||
	    rivet_nl_put_nonzero(skb, RIVET_CONN_A_TIMES, finding->times) ||
	    (*finding->call && nla_put_string(skb, RIVET_CONN_A_CALL, finding->call)) ||
	    (*finding->text && nla_put_string(skb, RIVET_CONN_A_TEXT, finding->text)) ||
	    rivet_nl_put_nonzero(skb, RIVET_CONN_A_ERRNO, finding->err) ||
	    rivet_nl_put_nonzero(skb, RIVET_CONN_A_RULE, finding->rule) ||
	    rivet_nl_put_nonzero(skb, RIVET_CONN_A_CM_PORT, finding->cm_port) ||
	    rivet_nl_put_nonzero(skb, RIVET_CONN_A_REJECT_REASON, finding->reject_reason) ||
	    (finding->waited_ns &&
	     rivet_nl_put_u64(skb, RIVET_CONN_A_WAITED_NS, finding->waited_ns)))
		return -EMSGSIZE;
	return put_identity(skb, net, &finding->qp) ?:
	       put_wait(skb, finding->waiting_for, finding->endless) ?:
	       put_incident(skb, failed ? RIVET_CONN_A_FAILURE : RIVET_CONN_A_REFUSAL,
			    &finding->incident);
}

static int dump_journal(struct rivet_nl_dump *dump)
{
	struct rivet_port *port = &to_rivet_device(dump->ibdev)->port;
	struct rivet_finding finding;
	int err = 0;
	u64 serial;

	if (!dump->cursor)
		rivet_connections_survey(port, NULL);

	while ((serial = rivet_journal_next(&port->journal, dump->cursor, &finding))) {
		if (may_see(dump, &finding.qp))
			err = rivet_nl_end_record(dump, rivet_nl_begin_record(dump) ?:
						  rivet_nl_put_finding(dump->skb, dump->net,
								       &finding));
		put_pid(finding.qp.owner.pid);
		if (err)
			break;
		dump->cursor = serial;
		cond_resched();
	}
	return err;
}

static const struct rivet_nl_op ops[] = {
	[RIVET_CONN_OP_LIST] = { .dump = dump_qps },
	[RIVET_CONN_OP_FAILURES] = { .dump = dump_failures },
	[RIVET_CONN_OP_JOURNAL] = { .dump = dump_journal },
};

int rivet_nl_add_connections(void)
{
	return rivet_nl_add_client(RIVET_NL_CONNECTIONS, ops, ARRAY_SIZE(ops));
}
