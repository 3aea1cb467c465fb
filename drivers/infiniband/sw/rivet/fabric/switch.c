// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * What a switch's firmware does: it passes packets along directed routes (IBA
 * volume 1, 14.2.2), and runs its agents. Here it also sends every node's traps.
 */
#include "fabric/deliver.h"
#include "fabric/fabrics.h"
#include "manage/agents/agents.h"

static void discard(struct rivet_subnet *subnet, const struct rivet_letter *letter)
{
	rivet_end_tally(&subnet->jacks[letter->jack].end, RIVET_VL15_DROPPED);
}

static void send_out(struct rivet_subnet *subnet, struct rivet_letter *letter, u8 jack)
{
	if (!jack || jack >= RIVET_JACKS || !rivet_subnet_node(subnet, jack)) {
		discard(subnet, letter);
		return;
	}
	letter->jack = jack;
	letter->back.dlid = RIVET_PERMISSIVE_LID;
	rivet_fabric_post(&subnet->own, letter);
}

static void send_to(struct rivet_subnet *subnet, struct rivet_letter *letter, __be16 lid)
{
	if (lid == IB_LID_PERMISSIVE) {
		discard(subnet, letter);
		return;
	}
	letter->back.dlid = be16_to_cpu(lid);
	rivet_fabric_post(&subnet->own, letter);
}

/* Turns a request into its answer. Returns false if there is none. */
static bool answer(struct rivet_subnet *subnet, struct rivet_letter *letter)
{
	const struct ib_mad request = letter->mad;
	struct rivet_smp_origin origin = { .port = letter->jack, .lid = letter->back.dlid };

	return IB_MAD_RESULT_REPLY &
	       (letter->src_qpn == RIVET_SMI_QPN ?
		rivet_sma_answer(&subnet->own, &origin, (const void *)&request, &letter->smp) :
		rivet_switch_agents_answer(&subnet->own, &request, &letter->mad));
}

/* No manager runs on the switch, so an answer whose route ends here must go on by LID. */
static void pass_back(struct rivet_subnet *subnet, struct rivet_letter *letter)
{
	struct ib_smp *smp = &letter->smp;

	if (smp->hop_ptr > 1) {
		send_out(subnet, letter, smp->return_path[--smp->hop_ptr]);
	} else if (smp->hop_ptr) {
		smp->hop_ptr = 0;
		send_to(subnet, letter, smp->dr_slid);
	} else {
		discard(subnet, letter);
	}
}

/* The pointer is 0 if the packet has come by LID to where its directed part begins. */
static void pass_on(struct rivet_subnet *subnet, struct rivet_letter *letter)
{
	struct ib_smp *smp = &letter->smp;

	if (smp->hop_ptr <= smp->hop_cnt) {
		if (smp->hop_ptr)
			smp->return_path[smp->hop_ptr] = letter->jack;
		smp->hop_ptr++;
	}

	if (smp->hop_ptr <= smp->hop_cnt)
		send_out(subnet, letter, smp->initial_path[smp->hop_ptr]);
	else if (smp->dr_dlid != IB_LID_PERMISSIVE &&
		 !rivet_node_has_lid(&subnet->own, be16_to_cpu(smp->dr_dlid)))
		send_to(subnet, letter, smp->dr_dlid);
	else if (answer(subnet, letter))
		pass_back(subnet, letter);
}

static void handle(struct rivet_subnet *subnet, struct rivet_letter *letter)
{
	const struct ib_smp *smp = &letter->smp;

	if (letter->src_qpn != RIVET_SMI_QPN ||
	    smp->mgmt_class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE) {
		if (answer(subnet, letter))
			send_to(subnet, letter, cpu_to_be16(letter->back.dlid));
	} else if (smp->hop_cnt >= IB_SMP_MAX_PATH_HOPS || smp->hop_ptr > smp->hop_cnt + 1) {
		discard(subnet, letter);
	} else if (smp->status & IB_SMP_DIRECTION) {
		pass_back(subnet, letter);
	} else {
		pass_on(subnet, letter);
	}
}

static void send_traps(struct rivet_node *node, struct rivet_letter *letter)
{
	int kind;

	for (kind = 0; kind < RIVET_TRAP_KINDS; kind++) {
		if (!rivet_trap_take(node, kind, &letter->smp))
			continue;
		letter->back = (struct rivet_av){ .dlid = node->sm_lid, .sl = node->sm_sl };
		letter->src_qpn = RIVET_SMI_QPN;
		rivet_fabric_post(node, letter);
	}
}

static bool next_letter(struct rivet_subnet *subnet, struct rivet_letter *letter)
{
	bool found;

	spin_lock_bh(&subnet->post_lock);
	found = kfifo_out(&subnet->inbox, letter, 1);
	spin_unlock_bh(&subnet->post_lock);
	return found;
}

/* Each letter that comes meanwhile queues it again, so one inbox's worth is enough. */
void rivet_switch_work(struct work_struct *work)
{
	struct rivet_subnet *subnet = container_of(work, struct rivet_subnet, work.work);
	struct rivet_letter letter = {};
	struct rivet_node *node;
	int i;

	mutex_lock(&subnet->lock);
	for (i = 0; i < RIVET_INBOX_MADS && next_letter(subnet, &letter); i++)
		handle(subnet, &letter);
	for (i = 0; i < RIVET_JACKS; i++) {
		node = rivet_subnet_node(subnet, i);
		if (node)
			send_traps(node, &letter);
	}
	mutex_unlock(&subnet->lock);
}
