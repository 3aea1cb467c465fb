/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The rules by which an administrator has a port fail on demand. */
#ifndef RIVET_RULES_H
#define RIVET_RULES_H

#include <linux/jump_label.h>
#include <linux/mutex.h>
#include <linux/rculist.h>
#include <rdma/rivet-netlink.h>

#include "base/why.h"

struct rivet_port;

enum rivet_verb {
	RIVET_VERB_OPEN_DEVICE,
	RIVET_VERB_ALLOC_PD,
	RIVET_VERB_REG_MR,
	RIVET_VERB_REREG_MR,
	RIVET_VERB_ADVISE_MR,
	RIVET_VERB_ALLOC_MW,
	RIVET_VERB_ALLOC_DM,
	RIVET_VERB_CREATE_AH,
	RIVET_VERB_CREATE_CQ,
	RIVET_VERB_RESIZE_CQ,
	RIVET_VERB_CREATE_SRQ,
	RIVET_VERB_MODIFY_SRQ,
	RIVET_VERB_QUERY_SRQ,
	RIVET_VERB_OPEN_XRCD,
	RIVET_VERB_CREATE_QP,

	/* These are about a QP. */
	RIVET_VERB_MODIFY_QP,
	RIVET_VERB_QUERY_QP,
	RIVET_VERB_ATTACH_MCAST,
	RIVET_VERBS,
};

/* In place of an opcode. */
#define RIVET_RECV_OPCODE (RIVET_NO_OPCODE - 1)

/* Who does what. In a rule, a field that is 0, NULL or RIVET_NO_OPCODE takes any. */
struct rivet_subject {
	u32 qpn;
	u8 opcode;
	struct pid *pid;		/* a rule holds a reference */
	const void *peer;		/* a GID */
};

/* Found under RCU, and constant but for the atomics. */
struct rivet_rule {
	struct list_head node;
	u32 id;

	enum rivet_fault_action action;
	enum rivet_verb verb;
	int err;
	enum ib_wc_status status;
	u64 time_ns;
	u64 bits_per_second;

	struct rivet_subject whom;
	union ib_gid peer;
	u64 after;
	u64 times;			/* 0 for no limit */
	u32 probability;		/* of RIVET_FAULT_CERTAIN */
	u64 seed;

	atomic64_t matches;
	atomic64_t hits;
	atomic64_t busy_until;		/* a slow link's */
};

struct rivet_rules {
	struct mutex lock;		/* changes, and the fields below */
	struct list_head list;		/* by id */
	u32 count;
	u32 last_id;
};

DECLARE_STATIC_KEY_FALSE(rivet_rules_key);

/* Whether any port has a rule, or any QP is still under the effect of one. */
static __always_inline bool rivet_injecting(void)
{
	return static_branch_unlikely(&rivet_rules_key);
}

#define rivet_for_each_rule(rule, port) list_for_each_entry_rcu(rule, &(port)->rules.list, node)

void rivet_injecting_get(void);
void rivet_injecting_put(void);
void rivet_rules_exit(void);

void rivet_rules_init(struct rivet_rules *rules);
int rivet_rules_add(struct rivet_rules *rules, struct rivet_rule *rule, u32 *id);
u32 rivet_rules_remove(struct rivet_rules *rules, u32 id);
bool rivet_rules_have(const struct rivet_port *port, u32 id);
void rivet_rule_free(struct rivet_rule *rule);

bool rivet_rule_covers(const struct rivet_rule *rule, const struct rivet_subject *subject);
bool rivet_rule_hits(struct rivet_rule *rule, const struct rivet_subject *subject,
		     struct rivet_counter_set __percpu *counters, u32 *draw);
ktime_t rivet_rule_book(struct rivet_rule *rule, u32 bytes, ktime_t now);
int rivet_rules_judge_verb(struct rivet_port *port, enum rivet_verb verb, u32 qpn);

#endif
