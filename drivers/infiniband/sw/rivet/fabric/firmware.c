// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The subnet's worker, which does the job of firmware for every node that has no device. It
 * forwards directed route SMPs (IBA volume 1, 14.2.2), and runs those nodes' agents. It also
 * sends the traps of all nodes.
 */
#include "fabric/cable.h"
#include "fabric/deliver.h"
#include "fabric/fabrics.h"
#include "fabric/sma.h"
#include "manage/agents/agents.h"

static void discard(const struct rivet_firmware_mad *packet)
{
	rivet_end_count(packet->at, RIVET_VL15_DROPPED);
}

static void send_on_port(struct rivet_firmware_mad *packet, u8 number)
{
	struct rivet_link_end *out = rivet_node_port(packet->at->node, number);

	if (!out || rivet_cable_state(out) == RIVET_LINK_UNPLUGGED) {
		discard(packet);
		return;
	}
	packet->av.dlid = RIVET_PERMISSIVE_LID;
	rivet_fabric_post(out->node, out, packet);
}

static void send_to_lid(struct rivet_firmware_mad *packet, __be16 lid)
{
	if (lid == IB_LID_PERMISSIVE) {
		discard(packet);
		return;
	}
	packet->av.dlid = be16_to_cpu(lid);
	rivet_fabric_post(packet->at->node, NULL, packet);
}

/* Runs the agent for @packet, and replaces the MAD with the response. False if there is none. */
static bool make_response(struct rivet_firmware_mad *packet)
{
	struct rivet_node *node = packet->at->node;
	const struct rivet_pma pma = rivet_node_pma(node);
	const struct ib_mad request = packet->mad;
	struct rivet_smp_origin origin = { .port = packet->at->number, .lid = packet->av.dlid };

	return IB_MAD_RESULT_REPLY &
	       (packet->src_qpn == RIVET_SMI_QPN ?
		rivet_sma_respond(node, &origin, (const void *)&request, &packet->smp) :
		rivet_firmware_agents_respond(&pma, &request, &packet->mad));
}

/*
 * Moves a returning directed route SMP one hop back (IBA volume 1, C14-13). No subnet manager
 * runs on the node, so a response whose directed part ends here must go on by LID.
 */
static void route_response(struct rivet_firmware_mad *packet)
{
	struct ib_smp *smp = &packet->smp;

	if (smp->hop_ptr > 1) {
		send_on_port(packet, smp->return_path[--smp->hop_ptr]);
	} else if (smp->hop_ptr) {
		smp->hop_ptr = 0;
		send_to_lid(packet, smp->dr_slid);
	} else {
		discard(packet);
	}
}

/*
 * Moves an outgoing directed route SMP one hop on, or responds if it is for this node (IBA
 * volume 1, C14-9). hop_ptr is 0 if the SMP was routed here by LID, and its directed part
 * begins here. Only a switch forwards.
 */
static void route_request(struct rivet_firmware_mad *packet)
{
	struct rivet_node *node = packet->at->node;
	struct ib_smp *smp = &packet->smp;
	bool ends_by_lid = smp->hop_ptr > smp->hop_cnt;

	if (!ends_by_lid) {
		if (smp->hop_ptr)
			smp->return_path[smp->hop_ptr] = packet->at->number;
		smp->hop_ptr++;
	}

	if (smp->hop_ptr > smp->hop_cnt && (smp->dr_dlid == IB_LID_PERMISSIVE ||
					    rivet_node_has_lid(node, be16_to_cpu(smp->dr_dlid)))) {
		if (!make_response(packet))
			return;
		/* Then the response goes by LID to the switch at which the directed part ended. */
		if (ends_by_lid)
			send_to_lid(packet, cpu_to_be16(packet->av.dlid));
		else
			route_response(packet);
	} else if (!node->sw) {
		discard(packet);
	} else if (smp->hop_ptr <= smp->hop_cnt) {
		send_on_port(packet, smp->initial_path[smp->hop_ptr]);
	} else {
		send_to_lid(packet, smp->dr_dlid);
	}
}

static void handle(struct rivet_firmware_mad *packet)
{
	const struct rivet_node *node = packet->at->node;
	const struct ib_smp *smp = &packet->smp;

	/* A device has taken the node's place while the MAD waited. */
	if (node->port)
		return;

	if (packet->src_qpn != RIVET_SMI_QPN ||
	    smp->mgmt_class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE) {
		if (make_response(packet))
			send_to_lid(packet, cpu_to_be16(packet->av.dlid));
	} else if (smp->hop_cnt >= IB_SMP_MAX_PATH_HOPS || smp->hop_ptr > smp->hop_cnt + 1) {
		discard(packet);
	} else if (!(smp->status & IB_SMP_DIRECTION)) {
		route_request(packet);
	} else if (node->sw) {
		route_response(packet);
	} else {
		discard(packet);
	}
}

static void send_traps(struct rivet_node *node, struct rivet_firmware_mad *packet)
{
	int kind;

	for (kind = 0; kind < RIVET_TRAP_KINDS; kind++) {
		if (!rivet_trap_take(node, kind, &packet->smp))
			continue;
		packet->av = (struct rivet_av){ .dlid = node->sm_lid, .sl = node->sm_sl };
		packet->src_qpn = RIVET_SMI_QPN;
		rivet_fabric_post(node, NULL, packet);
	}
}

static bool next_mad(struct rivet_subnet *subnet, struct rivet_firmware_mad *packet)
{
	bool found;

	spin_lock_bh(&subnet->mad_lock);
	found = kfifo_out(&subnet->inbox, packet, 1);
	spin_unlock_bh(&subnet->mad_lock);
	return found;
}

/*
 * Handles at most RIVET_INBOX_MADS MADs in one run, so that a flood cannot keep the
 * subnet's lock held. None is left behind, because each MAD that arrives queues the work
 * again.
 */
void rivet_firmware_work(struct work_struct *work)
{
	struct rivet_subnet *subnet = container_of(work, struct rivet_subnet, work.work);
	struct rivet_firmware_mad packet = {};
	u32 i;

	mutex_lock(&subnet->lock);
	for (i = 0; i < RIVET_INBOX_MADS && next_mad(subnet, &packet); i++)
		handle(&packet);
	for_each_set_bit(i, subnet->trapping, subnet->count)
		if (test_and_clear_bit(i, subnet->trapping))
			send_traps(subnet->nodes[i], &packet);
	mutex_unlock(&subnet->lock);
}
