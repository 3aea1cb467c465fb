// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The hooks: which rules apply to a verb, a send or a receive, and what each kind decides. */
#include <linux/sched/signal.h>

#include "base/rate.h"
#include "fault/rules.h"
#include "objects/watch.h"

/* A delay rule delays a MAD only while its send queue holds at most this many. */
#define RIVET_DELAYED_MADS 8

/*
 * Whether any rule can still hit a send request of @subject. If the subject's opcode is
 * RIVET_RECV_OPCODE: whether any rule can make it refuse a message with an RNR NAK.
 */
bool rivet_fault_covers(const struct rivet_port *port, const struct rivet_subject *subject)
{
	bool recv = subject->opcode == RIVET_RECV_OPCODE;
	const struct rivet_rule *rule;

	rivet_for_each_rule(rule, port) {
		bool for_recv = rule->selector.opcode == RIVET_RECV_OPCODE;

		if (for_recv == recv &&
		    (recv ? rule->action == RIVET_FAULT_RNR : rule->action != RIVET_FAULT_FAIL) &&
		    rivet_rule_covers(rule, subject))
			return true;
	}
	return false;
}

/* Returns the negative errno of the first fail rule that hits, and sets *@id; or returns 0. */
static int ask_fail_rules(struct rivet_port *port, enum rivet_verb verb,
			  const struct rivet_subject *subject, u32 *id)
{
	struct rivet_rule *rule;
	int err = 0;
	u32 unused;

	preempt_disable();
	rivet_for_each_rule(rule, port) {
		if (rule->action == RIVET_FAULT_FAIL && rule->verb == verb &&
		    rivet_rule_hits(rule, subject, port->counters.own, &unused)) {
			err = -rule->err;
			*id = rule->id;
			break;
		}
	}
	preempt_enable();
	return err;
}

static noinline void report_hit(struct rivet_port *port, enum rivet_verb verb, u32 qpn, u32 rule,
				int err, struct rivet_watch *watch)
{
	struct rivet_finding finding = {
		.kind = RIVET_FINDING_INJECTED,
		.qp.qpn = qpn,
		.rule = rule,
		.err = -err,
	};

	strscpy(finding.call, rivet_verb_names[verb], sizeof(finding.call));
	if (in_task())
		rivet_owner_of_current(&finding.qp.owner);
	rivet_journal_add(&port->journal, &finding);
	/* The provider tells the watch of any other verb, with its place in the program. */
	if (verb == RIVET_VERB_OPEN_DEVICE)
		rivet_tell_watch(watch, port, &finding);
}

/*
 * Returns 0, or the negative errno that the verb is to fail with. It then sets *@rule, unless
 * that is NULL. Any context may call it.
 */
int rivet_fault_at_verb(struct rivet_port *port, enum rivet_verb verb, u32 qpn, u32 *rule)
{
	struct rivet_subject subject = {
		/* Not 0, because rivet_rule_covers() would take that for QP 0 and spare it. */
		.qpn = verb >= RIVET_VERB_MODIFY_QP ? qpn : U32_MAX,
		.opcode = RIVET_NO_OPCODE,
	};
	struct rivet_watch *watch = NULL;
	u32 id;
	int err;

	/*
	 * Spare the verbs with which the RDMA core creates QP 1. It does so anew when a
	 * device changes its network namespace, and does not try again after a failure.
	 */
	if (!xa_load(&port->qps, RIVET_GSI_QPN))
		return 0;

	rcu_read_lock();
	if (in_task()) {
		watch = rivet_watch_above();
		watch = watch && rivet_watch_may_see(watch) ? watch : NULL;
		subject.pid = task_tgid(current);
		subject.process = current->group_leader->comm;
		subject.watch = watch ? watch->id : 0;
	}
	err = ask_fail_rules(port, verb, &subject, &id);
	if (err)
		report_hit(port, verb, qpn, id, err, watch);
	rcu_read_unlock();
	if (err && rule)
		*rule = id;
	return err;
}

/* Like rivet_fault_at_verb(), for the first REQ of a connection. The caller reports a hit. */
int rivet_fault_at_connect(struct rivet_port *port, const struct rivet_subject *subject, u32 *rule)
{
	return ask_fail_rules(port, RIVET_VERB_CONNECT, subject, rule);
}

static bool needs_reliable_peer(enum ib_wc_status status)
{
	return (status >= IB_WC_BAD_RESP_ERR && status <= IB_WC_RNR_RETRY_EXC_ERR) ||
	       status == IB_WC_RESP_TIMEOUT_ERR;
}

static bool applies(const struct rivet_rule *rule, const struct rivet_send_info *send)
{
	switch (rule->action) {
	case RIVET_FAULT_ERROR:
		return send->is_new && (!needs_reliable_peer(rule->status) ||
					(!send->is_local && send->is_reliable));
	case RIVET_FAULT_CORRUPT:
		return send->is_new && send->length;
	case RIVET_FAULT_STRICT:
		return send->is_new;
	case RIVET_FAULT_RNR:
		return !send->offset && send->takes_recv;
	case RIVET_FAULT_DELAY:
		/*
		 * Removing a device waits for its queued MADs, and peers can make that
		 * queue long. So only a short queue is delayed.
		 */
		return !send->is_local && send->mads_queued <= RIVET_DELAYED_MADS;
	case RIVET_FAULT_FAIL:
		return false;
	default:
		return !send->is_local;
	}
}

/*
 * Schedules up to RIVET_MAX_PART bytes under a rate rule. A read is one segment however
 * long it is, but is scheduled in parts too. Other QPs then get their share of the rate,
 * and a read that is flushed leaves no long reservation behind.
 */
static struct rivet_decision book_part(struct rivet_rule *rule,
				       const struct rivet_send_info *send,
				       struct rivet_rule_position *position)
{
	u32 bytes = min_t(u32, position->unbooked, RIVET_MAX_PART);

	position->unbooked = send->is_rd_atomic ? position->unbooked - bytes : 0;
	return (struct rivet_decision){
		.rule = rule->id,
		.action = RIVET_FAULT_RATE,
		.until = rivet_rate_book(&rule->busy_until, rule->bits_per_second, bytes,
					 ktime_get()),
	};
}

/* @length is that of the message, and @draw has random bits. */
static struct rivet_decision decide(const struct rivet_rule *rule, u32 length, u32 draw)
{
	struct rivet_decision decision = { .rule = rule->id, .action = rule->action };

	switch (rule->action) {
	case RIVET_FAULT_ERROR:
		decision.status = rule->status;
		break;
	case RIVET_FAULT_DELAY:
		decision.until = ktime_add_ns(ktime_get(), rule->time_ns);
		break;
	case RIVET_FAULT_CORRUPT:
		decision.corruption.at = reciprocal_scale(draw, length);
		decision.corruption.mask = draw % U8_MAX + 1;
		break;
	case RIVET_FAULT_STRICT:
		decision.lag_ns = rule->time_ns;
		break;
	default:
		break;
	}
	return decision;
}

/**
 * rivet_fault_before_send() - ask the rules about a segment that is about to be sent
 * @port: the sender's port
 * @counters: where a hit is counted
 * @send: the segment
 * @position: where to resume in the list of rules; this function advances it
 *
 * Rules are asked in the order of their numbers. The caller carries each decision out
 * before it calls again, so that the waits of several rules add up.
 *
 * Return: the decision of the next rule that hits. Its number is 0 if there is no more.
 */
struct rivet_decision rivet_fault_before_send(struct rivet_port *port,
					      struct rivet_counter_set __percpu *counters,
					      const struct rivet_send_info *send,
					      struct rivet_rule_position *position)
{
	struct rivet_rule *rule;
	u32 draw;

	rivet_for_each_rule(rule, port) {
		if (rule->id == position->last_rule && position->unbooked)
			return book_part(rule, send, position);
		if (rule->id <= position->last_rule)
			continue;

		*position = (struct rivet_rule_position){ .last_rule = rule->id };
		if (!applies(rule, send) || !rivet_rule_hits(rule, &send->subject, counters, &draw))
			continue;
		if (rule->action != RIVET_FAULT_RATE)
			return decide(rule, send->length, draw);
		position->unbooked = send->length - send->offset;
		return book_part(rule, send, position);
	}
	return (struct rivet_decision){};
}

/* Asks the rules of the kind @action about a message that has arrived. The first hit decides. */
struct rivet_decision rivet_fault_at_receive(struct rivet_port *port,
					     struct rivet_counter_set __percpu *counters,
					     const struct rivet_subject *subject,
					     enum rivet_fault_action action)
{
	struct rivet_rule *rule;
	u32 draw;

	rivet_for_each_rule(rule, port)
		if (rule->action == action && rivet_rule_hits(rule, subject, counters, &draw))
			return decide(rule, 0, draw);
	return (struct rivet_decision){};
}
