// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The netlink client that manages fault rules, and raises asynchronous events on demand. */
#include <linux/pid.h>
#include <linux/random.h>
#include <linux/sched/signal.h>

#include "fault/rules.h"
#include "manage/device.h"
#include "manage/netlink/clients.h"
#include "qp/requester/gate.h"

/* The default time of a `strict` rule, and the longest time of any rule. */
#define RIVET_STRICT_NS		(10 * NSEC_PER_MSEC)
#define RIVET_LONGEST_NS	(3600 * NSEC_PER_SEC)

#define A(name)		BIT(RIVET_FAULT_A_##name)
#define WHEN_TO_HIT	(A(AFTER) | A(TIMES) | A(PROBABILITY) | A(SEED) | A(DURATION_NS))
#define ANY_RULE	(A(ACTION) | A(QPN) | A(PID) | A(PROCESS) | A(CM_PORT) | A(WATCHED) | \
			 WHEN_TO_HIT)
#define TRAFFIC		(ANY_RULE | A(OPCODE) | A(PEER))

/* The completion statuses that a rule can inject into a receive, and into a request. */
#define S(name)		BIT(IB_WC_##name##_ERR)
#define RECV_STATUSES	(S(LOC_LEN) | S(LOC_QP_OP) | S(LOC_PROT))
#define SEND_STATUSES \
	(RECV_STATUSES | S(WR_FLUSH) | S(MW_BIND) | S(BAD_RESP) | S(REM_INV_REQ) | S(REM_ACCESS) | \
	 S(REM_OP) | S(RETRY_EXC) | S(RNR_RETRY_EXC) | S(FATAL) | S(RESP_TIMEOUT) | S(GENERAL))

/* For each action, the netlink attributes that a rule may have, and those that it must have. */
static const struct {
	u32 takes, needs;
} actions[] = {
	[RIVET_FAULT_FAIL]	= { ANY_RULE | A(VERB) | A(ERRNO), A(VERB) },
	[RIVET_FAULT_ERROR]	= { TRAFFIC | A(STATUS), A(STATUS) },
	[RIVET_FAULT_DROP]	= { TRAFFIC },
	[RIVET_FAULT_DELAY]	= { TRAFFIC | A(TIME_NS), A(TIME_NS) },
	[RIVET_FAULT_RNR]	= { TRAFFIC },
	[RIVET_FAULT_CORRUPT]	= { TRAFFIC },
	[RIVET_FAULT_RATE]	= { TRAFFIC | A(LIMIT), A(LIMIT) },
	[RIVET_FAULT_STRICT]	= { TRAFFIC | A(TIME_NS) },
};

static const struct nla_policy rule_policy[RIVET_FAULT_A_WATCHED + 1] = {
	[RIVET_FAULT_A_ACTION] = NLA_POLICY_RANGE(NLA_U32, RIVET_FAULT_FAIL, RIVET_FAULT_STRICT),
	[RIVET_FAULT_A_VERB] = { .type = NLA_NUL_STRING },
	[RIVET_FAULT_A_ERRNO] = NLA_POLICY_RANGE(NLA_U32, 1, EHWPOISON),
	[RIVET_FAULT_A_STATUS] = NLA_POLICY_MAX(NLA_U32, IB_WC_GENERAL_ERR),
	[RIVET_FAULT_A_TIME_NS] = NLA_POLICY_MIN(NLA_U64, 1),
	[RIVET_FAULT_A_LIMIT] = NLA_POLICY_MIN(NLA_U64, BITS_PER_BYTE),
	[RIVET_FAULT_A_QPN] = NLA_POLICY_MIN(NLA_U32, 1),
	[RIVET_FAULT_A_PID] = { .type = NLA_U32 },
	[RIVET_FAULT_A_OPCODE] = { .type = NLA_NUL_STRING },
	[RIVET_FAULT_A_PEER] = NLA_POLICY_EXACT_LEN(sizeof(union ib_gid)),
	[RIVET_FAULT_A_AFTER] = { .type = NLA_U64 },
	[RIVET_FAULT_A_TIMES] = NLA_POLICY_MIN(NLA_U64, 1),
	[RIVET_FAULT_A_PROBABILITY] = { .type = NLA_U32 },
	[RIVET_FAULT_A_SEED] = { .type = NLA_U64 },
	[RIVET_FAULT_A_DURATION_NS] = NLA_POLICY_MIN(NLA_U64, 1),
	[RIVET_FAULT_A_PROCESS] = { .type = NLA_NUL_STRING, .len = TASK_COMM_LEN - 1 },
	[RIVET_FAULT_A_CM_PORT] = { .type = NLA_U32 },
	[RIVET_FAULT_A_WATCHED] = { .type = NLA_FLAG },
};

static const struct nla_policy id_policy[RIVET_FAULT_A_ID + 1] = {
	[RIVET_FAULT_A_ID] = NLA_POLICY_MIN(NLA_U32, 1),
};

static const struct nla_policy event_policy[RIVET_EVENT_A_QPN + 1] = {
	[RIVET_EVENT_A_EVENT] = NLA_POLICY_RANGE(NLA_U32, RIVET_EVENT_PORT_DOWN,
						 RIVET_EVENT_QP_ERROR),
	[RIVET_EVENT_A_QPN] = { .type = NLA_U32 },
};

static const char *opcode_name(u8 opcode)
{
	return opcode == RIVET_RECV_OPCODE ? "recv" : rivet_opcodes[opcode].name;
}

static int put_rule(struct sk_buff *skb, const struct rivet_rule *rule)
{
	const struct rivet_subject *selector = &rule->selector;

	if (nla_put_u32(skb, RIVET_FAULT_A_ID, rule->id) ||
	    nla_put_u32(skb, RIVET_FAULT_A_ACTION, rule->action) ||
	    (rule->err && (nla_put_string(skb, RIVET_FAULT_A_VERB, rivet_verb_names[rule->verb]) ||
			   nla_put_u32(skb, RIVET_FAULT_A_ERRNO, rule->err))) ||
	    (rule->status && nla_put_u32(skb, RIVET_FAULT_A_STATUS, rule->status)) ||
	    rivet_nl_put_nonzero_u64(skb, RIVET_FAULT_A_TIME_NS, rule->time_ns) ||
	    rivet_nl_put_nonzero_u64(skb, RIVET_FAULT_A_LIMIT, rule->bits_per_second))
		return -EMSGSIZE;
	if ((selector->qpn && nla_put_u32(skb, RIVET_FAULT_A_QPN, selector->qpn)) ||
	    (selector->pid && nla_put_u32(skb, RIVET_FAULT_A_PID, pid_vnr(selector->pid))) ||
	    (selector->opcode != RIVET_NO_OPCODE &&
	     nla_put_string(skb, RIVET_FAULT_A_OPCODE, opcode_name(selector->opcode))) ||
	    (selector->peer &&
	     nla_put(skb, RIVET_FAULT_A_PEER, sizeof(rule->peer), selector->peer)))
		return -EMSGSIZE;
	if ((selector->process && nla_put_string(skb, RIVET_FAULT_A_PROCESS, selector->process)) ||
	    rivet_nl_put_nonzero(skb, RIVET_FAULT_A_CM_PORT, selector->cm_port) ||
	    (selector->watch && nla_put_flag(skb, RIVET_FAULT_A_WATCHED)))
		return -EMSGSIZE;
	if (rivet_nl_put_nonzero_u64(skb, RIVET_FAULT_A_DURATION_NS, rule->duration_ns) ||
	    rivet_nl_put_nonzero_u64(skb, RIVET_FAULT_A_AFTER, rule->after) ||
	    rivet_nl_put_nonzero_u64(skb, RIVET_FAULT_A_TIMES, rule->times) ||
	    nla_put_u32(skb, RIVET_FAULT_A_PROBABILITY, rule->probability) ||
	    rivet_nl_put_u64(skb, RIVET_FAULT_A_SEED, rule->seed) ||
	    rivet_nl_put_u64(skb, RIVET_FAULT_A_MATCHES, atomic64_read(&rule->matches)) ||
	    rivet_nl_put_u64(skb, RIVET_FAULT_A_HITS, atomic64_read(&rule->hits)))
		return -EMSGSIZE;
	return 0;
}

static int dump_rules(struct rivet_nl_dump *dump)
{
	const struct rivet_rule *rule;
	int err = 0;

	rcu_read_lock();
	rivet_for_each_rule(rule, &to_rivet_device(dump->ibdev)->port) {
		if (rule->id <= dump->cursor)
			continue;
		err = rivet_nl_end_record(dump, rivet_nl_begin_record(dump) ?:
					  put_rule(dump->skb, rule));
		if (err)
			break;
		dump->cursor = rule->id;
	}
	rcu_read_unlock();
	return err;
}

#define REFUSE(attr, text) rivet_nl_refuse(extack, attr, text)

static int check_attrs(struct nlattr **data, enum rivet_fault_action action,
		       struct netlink_ext_ack *extack)
{
	int type;

	if (!action)
		return REFUSE(NULL, "A rule needs an action");
	for (type = 0; type < ARRAY_SIZE(rule_policy); type++) {
		if (data[type] && !(actions[action].takes & BIT(type)))
			return REFUSE(data[type], "The action does not take that option");
		if (!data[type] && (actions[action].needs & BIT(type)))
			return REFUSE(NULL, "The action lacks its verb, status, time or limit");
	}
	return 0;
}

static int read_verb(struct rivet_rule *rule, struct nlattr **data, struct netlink_ext_ack *extack)
{
	const struct nlattr *name = data[RIVET_FAULT_A_VERB];
	int verb = match_string(rivet_verb_names, RIVET_VERBS, nla_data(name));

	if (verb < 0)
		return REFUSE(name, "That is no verb that can be made to fail");
	rule->verb = verb;
	rule->err = rivet_nl_number_or(data[RIVET_FAULT_A_ERRNO],
				       verb == RIVET_VERB_CONNECT ? ECONNREFUSED : ENOMEM);

	if (verb == RIVET_VERB_CONNECT && rule->err != ECONNREFUSED && rule->err != ETIMEDOUT)
		return REFUSE(data[RIVET_FAULT_A_ERRNO],
			      "A connect fails with ECONNREFUSED or ETIMEDOUT");
	if (verb != RIVET_VERB_CONNECT && rule->selector.cm_port)
		return REFUSE(data[RIVET_FAULT_A_CM_PORT], "Of the verbs, only connect has a port");

	/*
	 * The RDMA core warns if a driver returns EPROTONOSUPPORT, and libibverbs takes
	 * either errno to mean that the kernel lacks the ioctl interface.
	 */
	if (rule->err == EPROTONOSUPPORT || rule->err == ENOTTY)
		return REFUSE(data[RIVET_FAULT_A_ERRNO], "No driver may return that errno");
	/* In enum rivet_verb, the verbs that act on an existing QP come last. */
	if (rule->selector.qpn && verb < RIVET_VERB_MODIFY_QP)
		return REFUSE(data[RIVET_FAULT_A_QPN], "That verb is not about a QP");
	return 0;
}

static int read_opcode(struct rivet_rule *rule, const struct nlattr *name,
		       struct netlink_ext_ack *extack)
{
	u8 opcode;

	if (!strcmp(nla_data(name), opcode_name(RIVET_RECV_OPCODE))) {
		rule->selector.opcode = RIVET_RECV_OPCODE;
		if (rule->action != RIVET_FAULT_RNR && !(BIT(rule->status) & RECV_STATUSES))
			return REFUSE(name,
				      "A receive takes rnr, loc_len_err, loc_qp_op_err or loc_prot_err");
		return 0;
	}

	for (opcode = 0; opcode < RIVET_OPCODES; opcode++) {
		if (opcode_name(opcode) && !strcmp(nla_data(name), opcode_name(opcode))) {
			rule->selector.opcode = opcode;
			return 0;
		}
	}
	return REFUSE(name, "There is no such opcode");
}

/* Rules match whole processes, so a thread's ID selects the process that it belongs to. */
static int read_pid(struct rivet_rule *rule, const struct nlattr *number,
		    struct netlink_ext_ack *extack)
{
	struct task_struct *task;

	rcu_read_lock();
	task = pid_task(find_vpid(nla_get_u32(number)), PIDTYPE_PID);
	rule->selector.pid = task ? get_task_pid(task, PIDTYPE_TGID) : NULL;
	rcu_read_unlock();
	if (rule->selector.pid)
		return 0;

	NL_SET_ERR_MSG_ATTR(extack, number, "There is no such process");
	return -ESRCH;
}

static int read_scope(struct rivet_rule *rule, struct nlattr **data, struct netlink_ext_ack *extack)
{
	u64 cm_port = rivet_nl_number_or(data[RIVET_FAULT_A_CM_PORT], 0);

	if (data[RIVET_FAULT_A_CM_PORT] && (!cm_port || cm_port > U16_MAX))
		return REFUSE(data[RIVET_FAULT_A_CM_PORT], "A port is from 1 to 65535");
	rule->selector.cm_port = cm_port;

	if (data[RIVET_FAULT_A_PROCESS]) {
		nla_strscpy(rule->process, data[RIVET_FAULT_A_PROCESS], sizeof(rule->process));
		rule->selector.process = rule->process;
	}
	if (data[RIVET_FAULT_A_WATCHED]) {
		rule->selector.watch = rivet_watch_own_id();
		if (!rule->selector.watch)
			return REFUSE(data[RIVET_FAULT_A_WATCHED], "The sender watches nothing");
	}
	return 0;
}

static int read_numbers(struct rivet_rule *rule, struct nlattr **data,
			struct netlink_ext_ack *extack)
{
	u64 default_ns = rule->action == RIVET_FAULT_STRICT ? RIVET_STRICT_NS : 0;

	rule->status = rivet_nl_number_or(data[RIVET_FAULT_A_STATUS], IB_WC_SUCCESS);
	rule->time_ns = rivet_nl_number_or(data[RIVET_FAULT_A_TIME_NS], default_ns);
	rule->bits_per_second = rivet_nl_number_or(data[RIVET_FAULT_A_LIMIT], 0);
	rule->selector.qpn = rivet_nl_number_or(data[RIVET_FAULT_A_QPN], 0);
	rule->duration_ns = rivet_nl_number_or(data[RIVET_FAULT_A_DURATION_NS], 0);
	rule->after = rivet_nl_number_or(data[RIVET_FAULT_A_AFTER], 0);
	rule->times = rivet_nl_number_or(data[RIVET_FAULT_A_TIMES], 0);
	rule->probability = rivet_nl_number_or(data[RIVET_FAULT_A_PROBABILITY],
					       RIVET_FAULT_CERTAIN);
	rule->seed = rivet_nl_number_or(data[RIVET_FAULT_A_SEED], get_random_u32());

	if (rule->action == RIVET_FAULT_ERROR && !(BIT(rule->status) & SEND_STATUSES))
		return REFUSE(data[RIVET_FAULT_A_STATUS], "No request can fail with that status");
	if (rule->time_ns > RIVET_LONGEST_NS)
		return REFUSE(data[RIVET_FAULT_A_TIME_NS], "The longest time is an hour");
	if (rule->duration_ns > RIVET_LONGEST_NS)
		return REFUSE(data[RIVET_FAULT_A_DURATION_NS], "The longest duration is an hour");
	if (rule->selector.qpn > RIVET_QPN_MASK)
		return REFUSE(data[RIVET_FAULT_A_QPN], "A QP's number has 24 bits");
	if (rule->probability > RIVET_FAULT_CERTAIN)
		return REFUSE(data[RIVET_FAULT_A_PROBABILITY], "A probability is at most 1");
	return 0;
}

/*
 * Whether @rule would stop QP 1 for good. The MAD layer recovers that QP from SQE with a
 * modify_qp, which therefore must not fail, and never recovers it from ERR.
 */
static bool would_end_gsi(const struct rivet_rule *rule)
{
	if (rule->selector.qpn != RIVET_GSI_QPN)
		return false;
	if (rule->action == RIVET_FAULT_FAIL)
		return rule->verb == RIVET_VERB_MODIFY_QP || rule->verb >= RIVET_VERB_POST_SEND;
	return rule->action == RIVET_FAULT_ERROR &&
	       (rule->selector.opcode == RIVET_RECV_OPCODE || rule->status == IB_WC_WR_FLUSH_ERR);
}

/*
 * Whether @rule could hold up QP 1 for long. Such rules are refused, because removing a
 * device waits for every MAD that has been posted.
 */
static bool would_hold_gsi(const struct rivet_rule *rule)
{
	return rule->selector.qpn == RIVET_GSI_QPN &&
	       (rule->time_ns > NSEC_PER_SEC || rule->action == RIVET_FAULT_RATE ||
		rule->action == RIVET_FAULT_STRICT);
}

static int read_rule(struct rivet_rule *rule, struct nlattr **data, struct netlink_ext_ack *extack)
{
	int err;

	rule->action = rivet_nl_number_or(data[RIVET_FAULT_A_ACTION], 0);
	rule->selector.opcode = RIVET_NO_OPCODE;
	if (data[RIVET_FAULT_A_PEER]) {
		nla_memcpy(&rule->peer, data[RIVET_FAULT_A_PEER], sizeof(rule->peer));
		rule->selector.peer = &rule->peer;
	}

	err = check_attrs(data, rule->action, extack) ?: read_numbers(rule, data, extack) ?:
	      read_scope(rule, data, extack);
	if (!err && data[RIVET_FAULT_A_VERB])
		err = read_verb(rule, data, extack);
	if (!err && data[RIVET_FAULT_A_OPCODE])
		err = read_opcode(rule, data[RIVET_FAULT_A_OPCODE], extack);
	if (!err && would_end_gsi(rule))
		err = REFUSE(data[RIVET_FAULT_A_QPN], "QP 1 would never recover from that");
	if (!err && would_hold_gsi(rule))
		err = REFUSE(data[RIVET_FAULT_A_QPN], "Only a delay of up to 1 s can slow QP 1");
	if (!err && data[RIVET_FAULT_A_PID])
		err = read_pid(rule, data[RIVET_FAULT_A_PID], extack);
	return err;
}

static int add_rule(struct ib_device *ibdev, struct nlattr **data, struct netlink_ext_ack *extack)
{
	struct rivet_rule *rule = kzalloc(sizeof(*rule), GFP_KERNEL);
	int err;
	u32 id;

	if (!rule)
		return -ENOMEM;
	err = read_rule(rule, data, extack);
	if (err)
		goto free_rule;
	err = rivet_rules_add(&to_rivet_device(ibdev)->port.rules, rule, &id);
	if (err) {
		NL_SET_ERR_MSG(extack, "A device has at most " __stringify(RIVET_MAX_FAULT_RULES)
			       " rules");
		goto free_rule;
	}
	nl_set_extack_cookie_u64(extack, id);
	return 0;

free_rule:
	rivet_rule_free(rule);
	return err;
}

/* @id and @watch are as for rivet_rules_remove(). */
u32 rivet_nl_remove_rules(struct ib_device *ibdev, u32 id, u64 watch)
{
	struct rivet_port *port = &to_rivet_device(ibdev)->port;
	u32 count = rivet_rules_remove(&port->rules, id, watch);

	if (count)
		rivet_qps_visit(port, rivet_gate_rule_removed, NULL);
	return count;
}

static int delete_rule(struct ib_device *ibdev, struct nlattr **data,
		       struct netlink_ext_ack *extack)
{
	if (!data[RIVET_FAULT_A_ID])
		return REFUSE(NULL, "The rule's number is missing");
	if (rivet_nl_remove_rules(ibdev, nla_get_u32(data[RIVET_FAULT_A_ID]), 0))
		return 0;

	NL_SET_ERR_MSG(extack, "The device has no rule with that number");
	return -ENOENT;
}

static int clear_rules(struct ib_device *ibdev, struct nlattr **data,
		       struct netlink_ext_ack *extack)
{
	rivet_nl_remove_rules(ibdev, 0, 0);
	return 0;
}

static int raise_event(struct ib_device *ibdev, struct nlattr **data,
		       struct netlink_ext_ack *extack)
{
	enum rivet_event event = rivet_nl_number_or(data[RIVET_EVENT_A_EVENT], 0);
	struct rivet_device *dev = to_rivet_device(ibdev);
	const struct nlattr *qpn = data[RIVET_EVENT_A_QPN];

	if (!event)
		return REFUSE(NULL, "The event is missing");
	if (event == RIVET_EVENT_QP_ERROR ? !qpn : !!qpn)
		return REFUSE(qpn, "A QP's error needs its number, and no other event takes one");

	if (event == RIVET_EVENT_QP_ERROR)
		return rivet_raise_qp_error(dev, nla_get_u32(qpn), extack);
	if (event == RIVET_EVENT_FATAL)
		rivet_raise_fatal(dev);
	else
		dev->port.ops->unplug(&dev->port, event == RIVET_EVENT_PORT_DOWN);
	return 0;
}

static const struct rivet_nl_op ops[] = {
	[RIVET_FAULT_OP_LIST] = {
		.dump = dump_rules,
		.privileged = true,
	},
	[RIVET_FAULT_OP_ADD] = {
		.change = add_rule,
		.policy = rule_policy,
		.max_attr = ARRAY_SIZE(rule_policy) - 1,
	},
	[RIVET_FAULT_OP_DELETE] = {
		.change = delete_rule,
		.policy = id_policy,
		.max_attr = ARRAY_SIZE(id_policy) - 1,
	},
	[RIVET_FAULT_OP_CLEAR] = {
		.change = clear_rules,
		.policy = id_policy,
	},
	[RIVET_FAULT_OP_EVENT] = {
		.change = raise_event,
		.policy = event_policy,
		.max_attr = ARRAY_SIZE(event_policy) - 1,
	},
};

int rivet_nl_add_faults(void)
{
	return rivet_nl_add_client(RIVET_NL_FAULTS, ops, ARRAY_SIZE(ops));
}
