/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What a node has to tell its subnet manager. */
#ifndef RIVET_TRAPS_H
#define RIVET_TRAPS_H

#include <rdma/ib_mad.h>
#include <rdma/ib_smi.h>

struct rivet_node;

/* In the order of the numbers of their traps. */
enum rivet_key {
	RIVET_MKEY,
	RIVET_PKEY,
	RIVET_QKEY,
	RIVET_KEYS,
};

/* A node keeps the latest trap of each kind. */
enum rivet_trap_kind {
	RIVET_TRAP_STATE,		/* of the switch's links, or an adapter's agents */
	RIVET_TRAP_DESCRIPTION,
	RIVET_TRAP_VIOLATION,		/* plus enum rivet_key */
	RIVET_TRAP_KINDS = RIVET_TRAP_VIOLATION + RIVET_KEYS,
};

struct rivet_trap {
	struct ib_mad_notice_attr notice;
	ktime_t due;
	u32 id;
	u8 tries;			/* that are left; 0 once the manager has answered */
};

/* Sections may call these two. */
void rivet_trap_change(struct rivet_node *node, enum rivet_trap_kind kind, u16 number,
		       struct ib_mad_notice_attr *notice);
void rivet_trap_violation(struct rivet_node *node, enum rivet_key key,
			  struct ib_mad_notice_attr *notice);

bool rivet_trap_take(struct rivet_node *node, enum rivet_trap_kind kind, struct ib_smp *smp);
void rivet_trap_repress(struct rivet_node *node, __be64 tid);

#endif
