/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A port's fault rules, with which an administrator makes it fail on demand. */
#ifndef RIVET_RULES_H
#define RIVET_RULES_H

#include <linux/rculist.h>

#include "fault/fault.h"

/*
 * Readers find a rule under RCU, and the lock of struct rivet_rules guards changes to the
 * list. Once a rule is listed, only its atomic fields change.
 */
struct rivet_rule {
	struct list_head node;
	u32 id;

	/* What the rule does. The action determines which of these fields are used. */
	enum rivet_fault_action action;
	enum rivet_verb verb;
	int err;
	enum ib_wc_status status;
	u64 time_ns;
	u64 bits_per_second;

	/* What the rule matches, and which of the matches it hits. */
	struct rivet_subject selector;
	union ib_gid peer;		/* what @selector.peer points at, if it is set */
	char process[TASK_COMM_LEN];	/* likewise for @selector.process */
	u64 duration_ns;		/* or 0 for no limit */
	u64 until;			/* when that ends, by ktime_get_ns() */
	u64 after;			/* how many matches to skip first */
	u64 times;			/* the most hits, or 0 for no limit */
	u32 probability;		/* of a hit, out of RIVET_FAULT_CERTAIN */
	u64 seed;

	atomic64_t matches;
	atomic64_t hits;
	atomic64_t busy_until;		/* when a rate rule's scheduled bytes will all be sent */
};

#define rivet_for_each_rule(rule, port) list_for_each_entry_rcu(rule, &(port)->rules.list, node)

extern const char *const rivet_verb_names[RIVET_VERBS];

int rivet_faults_init(void);
void rivet_faults_exit(void);
void rivet_rules_init(struct rivet_rules *rules);
int rivet_rules_add(struct rivet_rules *rules, struct rivet_rule *rule, u32 *id);
u32 rivet_rules_remove(struct rivet_rules *rules, u32 id, u64 watch);
void rivet_rule_free(struct rivet_rule *rule);

bool rivet_rule_covers(const struct rivet_rule *rule, const struct rivet_subject *subject);
bool rivet_rule_hits(struct rivet_rule *rule, const struct rivet_subject *subject,
		     struct rivet_counter_set __percpu *counters, u32 *draw);

#endif
