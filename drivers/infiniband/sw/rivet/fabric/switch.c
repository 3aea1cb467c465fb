// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The switch's worker, which does the job of a switch's firmware: it forwards directed
 * route SMPs (IBA volume 1, 14.2.2), and runs the switch's agents. It also sends the traps
 * of every node in the subnet.
 */
#include "fabric/deliver.h"
#include "fabric/fabrics.h"
#include "fabric/sma.h"
#include "manage/agents/agents.h"

static void discard(struct rivet_subnet *subnet, const struct rivet_switch_mad *packet)
{
	rivet_end_count(&subnet->sw_ports[packet->sw_port].end, RIVET_VL15_DROPPED);
}

static void send_on_port(struct rivet_subnet *subnet, struct rivet_switch_mad *packet, u8 sw_port)
{
	if (!sw_port || sw_port >= RIVET_SW_PORTS || !rivet_subnet_node(subnet, sw_port)) {
		discard(subnet, packet);
		return;
	}
	packet->sw_port = sw_port;
	packet->av.dlid = RIVET_PERMISSIVE_LID;
	rivet_fabric_post(&subnet->own, packet);
}

static void send_to_lid(struct rivet_subnet *subnet, struct rivet_switch_mad *packet, __be16 lid)
{
	if (lid == IB_LID_PERMISSIVE) {
		discard(subnet, packet);
		return;
	}
	packet->av.dlid = be16_to_cpu(lid);
	rivet_fabric_post(&subnet->own, packet);
}

/* Runs the agent for @packet, and replaces the MAD with the response. False if there is none. */
static bool make_response(struct rivet_subnet *subnet, struct rivet_switch_mad *packet)
{
	const struct rivet_pma pma = rivet_node_pma(&subnet->own);
	const struct ib_mad request = packet->mad;
	struct rivet_smp_origin origin = { .port = packet->sw_port, .lid = packet->av.dlid };

	return IB_MAD_RESULT_REPLY &
	       (packet->src_qpn == RIVET_SMI_QPN ?
		rivet_sma_respond(&subnet->own, &origin, (const void *)&request, &packet->smp) :
		rivet_switch_agents_respond(&pma, &request, &packet->mad));
}

/*
 * Moves a returning directed route SMP one hop back (IBA volume 1, C14-13). No subnet
 * manager runs on the switch, so a response whose directed part ends here must go on by
 * LID.
 */
static void route_response(struct rivet_subnet *subnet, struct rivet_switch_mad *packet)
{
	struct ib_smp *smp = &packet->smp;

	if (smp->hop_ptr > 1) {
		send_on_port(subnet, packet, smp->return_path[--smp->hop_ptr]);
	} else if (smp->hop_ptr) {
		smp->hop_ptr = 0;
		send_to_lid(subnet, packet, smp->dr_slid);
	} else {
		discard(subnet, packet);
	}
}

/*
 * Moves an outgoing directed route SMP one hop on, or responds if it is for the switch (IBA
 * volume 1, C14-9). hop_ptr is 0 if the SMP was routed here by LID, and its directed part
 * begins at the switch.
 */
static void route_request(struct rivet_subnet *subnet, struct rivet_switch_mad *packet)
{
	struct ib_smp *smp = &packet->smp;

	if (smp->hop_ptr <= smp->hop_cnt) {
		if (smp->hop_ptr)
			smp->return_path[smp->hop_ptr] = packet->sw_port;
		smp->hop_ptr++;
	}

	if (smp->hop_ptr <= smp->hop_cnt)
		send_on_port(subnet, packet, smp->initial_path[smp->hop_ptr]);
	else if (smp->dr_dlid != IB_LID_PERMISSIVE &&
		 !rivet_node_has_lid(&subnet->own, be16_to_cpu(smp->dr_dlid)))
		send_to_lid(subnet, packet, smp->dr_dlid);
	else if (make_response(subnet, packet))
		route_response(subnet, packet);
}

static void handle(struct rivet_subnet *subnet, struct rivet_switch_mad *packet)
{
	const struct ib_smp *smp = &packet->smp;

	if (packet->src_qpn != RIVET_SMI_QPN ||
	    smp->mgmt_class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE) {
		if (make_response(subnet, packet))
			send_to_lid(subnet, packet, cpu_to_be16(packet->av.dlid));
	} else if (smp->hop_cnt >= IB_SMP_MAX_PATH_HOPS || smp->hop_ptr > smp->hop_cnt + 1) {
		discard(subnet, packet);
	} else if (smp->status & IB_SMP_DIRECTION) {
		route_response(subnet, packet);
	} else {
		route_request(subnet, packet);
	}
}

static void send_traps(struct rivet_node *node, struct rivet_switch_mad *packet)
{
	int kind;

	for (kind = 0; kind < RIVET_TRAP_KINDS; kind++) {
		if (!rivet_trap_take(node, kind, &packet->smp))
			continue;
		packet->av = (struct rivet_av){ .dlid = node->sm_lid, .sl = node->sm_sl };
		packet->src_qpn = RIVET_SMI_QPN;
		rivet_fabric_post(node, packet);
	}
}

static bool next_mad(struct rivet_subnet *subnet, struct rivet_switch_mad *packet)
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
void rivet_switch_work(struct work_struct *work)
{
	struct rivet_subnet *subnet = container_of(work, struct rivet_subnet, work.work);
	struct rivet_switch_mad packet = {};
	struct rivet_node *node;
	int i;

	mutex_lock(&subnet->lock);
	for (i = 0; i < RIVET_INBOX_MADS && next_mad(subnet, &packet); i++)
		handle(subnet, &packet);
	for (i = 0; i < RIVET_SW_PORTS; i++) {
		node = rivet_subnet_node(subnet, i);
		if (node)
			send_traps(node, &packet);
	}
	mutex_unlock(&subnet->lock);
}
