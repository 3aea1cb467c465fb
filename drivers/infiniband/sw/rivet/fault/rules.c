// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Adds and removes a port's rules, and decides whether a rule matches and hits. */
#include <linux/pid.h>
#include <linux/sched/signal.h>
#include <linux/siphash.h>

#include "fault/rules.h"

/* The names are part of the user interface. */
const char *const rivet_verb_names[RIVET_VERBS] = {
	[RIVET_VERB_OPEN_DEVICE]  = "open_device",
	[RIVET_VERB_ALLOC_PD]	  = "alloc_pd",
	[RIVET_VERB_REG_MR]	  = "reg_mr",
	[RIVET_VERB_REREG_MR]	  = "rereg_mr",
	[RIVET_VERB_ADVISE_MR]	  = "advise_mr",
	[RIVET_VERB_ALLOC_MW]	  = "alloc_mw",
	[RIVET_VERB_ALLOC_DM]	  = "alloc_dm",
	[RIVET_VERB_CREATE_AH]	  = "create_ah",
	[RIVET_VERB_CREATE_CQ]	  = "create_cq",
	[RIVET_VERB_RESIZE_CQ]	  = "resize_cq",
	[RIVET_VERB_CREATE_SRQ]	  = "create_srq",
	[RIVET_VERB_MODIFY_SRQ]	  = "modify_srq",
	[RIVET_VERB_QUERY_SRQ]	  = "query_srq",
	[RIVET_VERB_OPEN_XRCD]	  = "open_xrcd",
	[RIVET_VERB_CREATE_QP]	  = "create_qp",
	[RIVET_VERB_POST_SRQ_RECV] = "post_srq_recv",
	[RIVET_VERB_MODIFY_QP]	  = "modify_qp",
	[RIVET_VERB_QUERY_QP]	  = "query_qp",
	[RIVET_VERB_ATTACH_MCAST] = "attach_mcast",
	[RIVET_VERB_POST_SEND]	  = "post_send",
	[RIVET_VERB_POST_RECV]	  = "post_recv",
	[RIVET_VERB_CONNECT]	  = "connect",
};

DEFINE_STATIC_KEY_FALSE(rivet_rules_key);

/*
 * Providers post without the kernel, so they must be told when to ask about a post. They map
 * this page, whose first word counts the rules that make posts fail.
 */
static struct page *post_page;

/*
 * rivet_rules_key is on while @key_users is not 0. Each rule is a user, and so is each QP
 * that is still under a rule's effect. Switching the key sleeps, so it can lag behind the
 * count. @key_lock serialises the switching.
 */
static atomic_t key_users;
static DEFINE_MUTEX(key_lock);

static void update_key(struct work_struct *work)
{
	mutex_lock(&key_lock);
	if (atomic_read(&key_users))
		static_branch_enable(&rivet_rules_key);
	else
		static_branch_disable(&rivet_rules_key);
	mutex_unlock(&key_lock);
}

static DECLARE_WORK(key_work, update_key);

/*
 * Keeps rivet_fault_enabled() true until rivet_fault_put(). This cannot turn the key on, so
 * the key must have another user, such as a rule that the caller's section has found.
 */
void rivet_fault_get(void)
{
	atomic_inc(&key_users);
}

void rivet_fault_put(void)
{
	if (atomic_dec_and_test(&key_users))
		schedule_work(&key_work);
}

int __init rivet_faults_init(void)
{
	post_page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	return post_page ? 0 : -ENOMEM;
}

void rivet_faults_exit(void)
{
	flush_work(&key_work);
	put_page(post_page);
}

struct page *rivet_fault_post_page(void)
{
	return post_page;
}

static void count_post_rule(const struct rivet_rule *rule, int change)
{
	if (rule->verb == RIVET_VERB_POST_SEND || rule->verb == RIVET_VERB_POST_RECV ||
	    rule->verb == RIVET_VERB_POST_SRQ_RECV)
		atomic_add(change, (atomic_t *)page_address(post_page));
}

void rivet_rules_init(struct rivet_rules *rules)
{
	mutex_init(&rules->lock);
	INIT_LIST_HEAD(&rules->list);
}

void rivet_rule_free(struct rivet_rule *rule)
{
	put_pid(rule->selector.pid);
	kfree(rule);
}

/*
 * Returns 0 and takes ownership of @rule, or returns -ENOSPC. A rule's number is never
 * reused, so the list is sorted by number.
 */
int rivet_rules_add(struct rivet_rules *rules, struct rivet_rule *rule, u32 *id)
{
	int err = -ENOSPC;

	mutex_lock(&rules->lock);
	if (rules->count < RIVET_MAX_FAULT_RULES && rules->last_id < U32_MAX) {
		atomic_inc(&key_users);
		update_key(NULL);

		count_post_rule(rule, 1);
		if (rule->duration_ns)
			rule->until = ktime_get_ns() + rule->duration_ns;
		rule->id = ++rules->last_id;
		*id = rule->id;
		list_add_tail_rcu(&rule->node, &rules->list);
		WRITE_ONCE(rules->count, rules->count + 1);
		err = 0;
	}
	mutex_unlock(&rules->lock);
	return err;
}

/*
 * Removes the rule @id, or the rules of the watch with the id @watch, or all rules if both are
 * 0. Returns how many it removed. None of them can hit after this has returned.
 */
u32 rivet_rules_remove(struct rivet_rules *rules, u32 id, u64 watch)
{
	struct rivet_rule *gone[RIVET_MAX_FAULT_RULES];
	struct rivet_rule *rule, *next;
	u32 i, count = 0;

	mutex_lock(&rules->lock);
	list_for_each_entry_safe(rule, next, &rules->list, node) {
		if ((id && rule->id != id) || (watch && rule->selector.watch != watch))
			continue;
		list_del_rcu(&rule->node);
		gone[count++] = rule;
	}
	WRITE_ONCE(rules->count, rules->count - count);
	mutex_unlock(&rules->lock);

	if (count)
		synchronize_rcu();
	for (i = 0; i < count; i++) {
		count_post_rule(gone[i], -1);
		rivet_rule_free(gone[i]);
		rivet_fault_put();
	}
	return count;
}

bool rivet_fault_rule_exists(const struct rivet_port *port, u32 id)
{
	const struct rivet_rule *rule;

	rivet_for_each_rule(rule, port)
		if (rule->id == id)
			return true;
	return false;
}

/*
 * Whether @rule has hits and time left, and selects @subject, leaving the opcode aside. A subject
 * without a peer matches any peer.
 *
 * A rule selects QP 1 only if it names that QP, because connections are set up through it.
 * No rule selects QP 0.
 */
bool rivet_rule_covers(const struct rivet_rule *rule, const struct rivet_subject *subject)
{
	const struct rivet_subject *selector = &rule->selector;

	if (selector->qpn ? selector->qpn != subject->qpn : subject->qpn <= RIVET_GSI_QPN)
		return false;
	if (selector->peer && subject->peer &&
	    memcmp(selector->peer, subject->peer, sizeof(rule->peer)))
		return false;
	if (selector->process &&
	    (!subject->process || strncmp(selector->process, subject->process, TASK_COMM_LEN)))
		return false;
	if (rule->until && ktime_get_ns() >= rule->until)
		return false;
	return (!selector->pid || selector->pid == subject->pid) &&
	       (!selector->watch || selector->watch == subject->watch) &&
	       (!selector->cm_port || selector->cm_port == subject->cm_port) &&
	       (!rule->times || atomic64_read(&rule->hits) != rule->times);
}

/* A rule without an opcode selects every send request, but no receive. */
static bool selects(const struct rivet_rule *rule, const struct rivet_subject *subject)
{
	u8 opcode = rule->selector.opcode;

	return rivet_rule_covers(rule, subject) &&
	       (opcode == RIVET_NO_OPCODE ? subject->opcode != RIVET_RECV_OPCODE :
					    opcode == subject->opcode);
}

/**
 * rivet_rule_hits() - count a match of a rule, and decide whether it is a hit
 * @rule: a rule whose action could apply
 * @subject: the operation to match
 * @counters: where a hit is counted; preemption must be off
 * @draw: receives random bits for the action
 *
 * The result depends only on the rule's options, its seed and the number of earlier matches,
 * so a run can be repeated exactly.
 *
 * Return: whether to act.
 */
bool rivet_rule_hits(struct rivet_rule *rule, const struct rivet_subject *subject,
		     struct rivet_counter_set __percpu *counters, u32 *draw)
{
	const siphash_key_t key = { { rule->seed } };
	u64 match, bits;

	if (!selects(rule, subject))
		return false;
	match = atomic64_inc_return(&rule->matches);
	bits = siphash_1u64(match, &key);
	if (match <= rule->after ||
	    reciprocal_scale(bits, RIVET_FAULT_CERTAIN) >= rule->probability ||
	    !atomic64_add_unless(&rule->hits, 1, rule->times ?: U64_MAX))
		return false;

	*draw = upper_32_bits(bits);
	rivet_count(counters, RIVET_C_injected);
	return true;
}
