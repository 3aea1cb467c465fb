// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Keeps each node's pending traps, and repeats them until the subnet manager represses them. */
#include "fabric/subnet.h"

#define RIVET_TRAP_TRIES	8
#define RIVET_TRAP_PAUSE_MS	1000

static void schedule_next_try(struct rivet_node *node)
{
	struct rivet_subnet *subnet = node->subnet;

	set_bit(node->index, subnet->trapping);
	queue_delayed_work(system_long_wq, &subnet->work, msecs_to_jiffies(RIVET_TRAP_PAUSE_MS));
}

/*
 * Makes @notice the node's pending trap of this kind. Returns false, and records nothing,
 * if the node has no subnet manager yet. A new manager reads the node's whole state anyway.
 *
 * A violation inherits the due time of the previous one, which limits their rate.
 */
static bool record_trap(struct rivet_node *node, enum rivet_trap_kind kind, u16 number,
			struct ib_mad_notice_attr *notice)
{
	struct rivet_subnet *subnet = node->subnet;

	if (!READ_ONCE(node->sm_lid))
		return false;

	/* Producers have the same numbers as the types of nodes. */
	notice->prod_type_lsb = cpu_to_be16(node->spec.type);
	notice->trap_num = cpu_to_be16(number);
	notice->issuer_lid = cpu_to_be16(READ_ONCE(node->lid));

	spin_lock_bh(&subnet->mad_lock);
	node->traps[kind] = (struct rivet_trap){
		.notice = *notice,
		.due = kind < RIVET_TRAP_VIOLATION ? 0 : node->traps[kind].due,
		.id = ++subnet->last_trap_id,
		.tries = RIVET_TRAP_TRIES,
	};
	spin_unlock_bh(&subnet->mad_lock);
	return true;
}

/* Reports a change at once. The caller has set the type and the details in @notice. */
void rivet_trap_change(struct rivet_node *node, enum rivet_trap_kind kind, u16 number,
		       struct ib_mad_notice_attr *notice)
{
	if (!record_trap(node, kind, number, notice))
		return;
	set_bit(node->index, node->subnet->trapping);
	rivet_subnet_kick(node->subnet);
}

/*
 * Counts a key violation, and reports it. Any sender can cause violations, so a node sends
 * at most one trap for each kind of key in RIVET_TRAP_PAUSE_MS.
 */
void rivet_trap_violation(struct rivet_node *node, enum rivet_key key,
			  struct ib_mad_notice_attr *notice)
{
	atomic_add_unless(&node->violations[key], 1, U16_MAX);
	notice->generic_type = IB_NOTICE_TYPE_SECURITY;
	if (record_trap(node, RIVET_TRAP_VIOLATION + key,
			be16_to_cpu(IB_NOTICE_TRAP_BAD_MKEY) + key, notice))
		schedule_next_try(node);
}

/*
 * If the node's trap of this kind is due, builds it in @smp and returns true. While a trap
 * is pending, this also schedules the subnet's worker for the next try.
 */
bool rivet_trap_take(struct rivet_node *node, enum rivet_trap_kind kind, struct ib_smp *smp)
{
	struct rivet_trap *trap = &node->traps[kind];
	struct rivet_subnet *subnet = node->subnet;
	bool due;

	lockdep_assert_held(&subnet->lock);

	if (!READ_ONCE(trap->tries))
		return false;

	spin_lock_bh(&subnet->mad_lock);
	due = ktime_after(ktime_get(), trap->due);
	if (due) {
		*smp = (struct ib_smp){
			.base_version = IB_MGMT_BASE_VERSION,
			.mgmt_class = IB_MGMT_CLASS_SUBN_LID_ROUTED,
			.class_version = 1,
			.method = IB_MGMT_METHOD_TRAP,
			.tid = cpu_to_be64(trap->id),
			.attr_id = IB_SMP_ATTR_NOTICE,
		};
		memcpy(smp->data, &trap->notice, sizeof(trap->notice));
		trap->due = ktime_add_ms(ktime_get(), RIVET_TRAP_PAUSE_MS);
		trap->tries--;
	}
	spin_unlock_bh(&subnet->mad_lock);
	schedule_next_try(node);
	return due;
}

/*
 * Stops repeating the trap that a TrapRepress names. Only the lower half of @tid is
 * compared, because the MAD layer on the manager's host uses the upper half for itself.
 */
void rivet_trap_repress(struct rivet_node *node, __be64 tid)
{
	int kind;

	spin_lock_bh(&node->subnet->mad_lock);
	for (kind = 0; kind < RIVET_TRAP_KINDS; kind++)
		if (node->traps[kind].id == lower_32_bits(be64_to_cpu(tid)))
			node->traps[kind].tries = 0;
	spin_unlock_bh(&node->subnet->mad_lock);
}
