/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The traps with which a node reports changes and key violations to its subnet manager. */
#ifndef RIVET_TRAPS_H
#define RIVET_TRAPS_H

#include <rdma/ib_mad.h>
#include <rdma/ib_smi.h>

struct rivet_node;

/* The keys that can be violated, in the order of their trap numbers, 256 to 258. */
enum rivet_key {
	RIVET_MKEY,
	RIVET_PKEY,
	RIVET_QKEY,
	RIVET_KEYS,
};

/* A node keeps the latest trap of each kind. */
enum rivet_trap_kind {
	RIVET_TRAP_STATE,		/* a switch's links, or an adapter's CapabilityMask */
	RIVET_TRAP_DESCRIPTION,
	RIVET_TRAP_VIOLATION,		/* the first of one for each enum rivet_key */
	RIVET_TRAP_KINDS = RIVET_TRAP_VIOLATION + RIVET_KEYS,
};

/* Guarded by the subnet's mad_lock. */
struct rivet_trap {
	struct ib_mad_notice_attr notice;
	ktime_t due;			/* the earliest time for the next try */
	u32 id;				/* its transaction ID */
	u8 tries;			/* how many are left; 0 after a TrapRepress */
};

/* These two do not sleep, so a section may call them. */
void rivet_trap_change(struct rivet_node *node, enum rivet_trap_kind kind, u16 number,
		       struct ib_mad_notice_attr *notice);
void rivet_trap_violation(struct rivet_node *node, enum rivet_key key,
			  struct ib_mad_notice_attr *notice);

bool rivet_trap_take(struct rivet_node *node, enum rivet_trap_kind kind, struct ib_smp *smp);
void rivet_trap_repress(struct rivet_node *node, __be64 tid);

#endif
