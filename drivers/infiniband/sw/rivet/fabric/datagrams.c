// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Delivers datagrams on a fabric: to one QP, to a multicast group, or to the switch's agents. */
#include "fabric/hops.h"
#include "objects/port/groups.h"

/*
 * Checks a datagram that is for QP0 or QP1, or from QP0. The MAD layer would drop most
 * invalid MADs without counting them, and would treat a short one as if it were complete.
 */
static bool is_valid_mad(const struct rivet_segment *seg)
{
	struct rivet_cursor payload = { .span = seg->data };
	bool from_smi = seg->src_qpn == RIVET_SMI_QPN, smp = seg->dest_qpn == RIVET_SMI_QPN;
	struct ib_mad_hdr hdr;
	u8 hop, hops;

	if (seg->length != sizeof(struct ib_mad) || smp != from_smi)
		return false;
	rivet_gather(&hdr, &payload, sizeof(hdr));
	if (hdr.base_version != IB_MGMT_BASE_VERSION || smp != rivet_is_smp_class(hdr.mgmt_class))
		return false;
	if (hdr.mgmt_class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		return true;

	hop = be16_to_cpu(hdr.class_specific) >> 8;
	hops = be16_to_cpu(hdr.class_specific);
	return hops < IB_SMP_MAX_PATH_HOPS && hop <= hops + 1;
}

/*
 * Copies a MAD into the switch's inbox. The sender may have changed its buffer since
 * is_valid_mad() read it, so the switch's worker checks the copy's hop fields again.
 */
static struct rivet_why queue_for_switch(struct rivet_node *from, const struct rivet_segment *seg,
					 u16 pkey)
{
	struct rivet_subnet *subnet = from->subnet;
	struct rivet_cursor payload = { .span = seg->data };
	struct rivet_switch_mad packet = {
		.av = {
			.dlid = seg->slid,
			.sl = seg->av->sl,
			.path = seg->av->path & RIVET_AV_GLOBAL,
		},
		.src_qpn = seg->src_qpn,
		.pkey = pkey,
		.sw_port = from->sw_port,
	};
	bool taken;

	memcpy(packet.av.dgid, seg->sgid, sizeof(packet.av.dgid));
	rivet_gather(&packet.mad, &payload, sizeof(packet.mad));

	spin_lock(&subnet->mad_lock);
	taken = kfifo_in(&subnet->inbox, &packet, 1);
	spin_unlock(&subnet->mad_lock);
	rivet_subnet_kick(subnet);
	return taken ? RIVET_ONWARD : rivet_hop_discard(&subnet->sw_ports[from->sw_port].end,
							RIVET_VL15_DROPPED, RIVET_NOT_SENT, 0);
}

/* The switch has no QPs and so no responder. Check the QP number, P_Key and Q_Key here. */
static enum rivet_verdict to_switch(struct rivet_node *from,
				    struct rivet_counter_set __percpu *counters,
				    struct rivet_segment *seg)
{
	struct rivet_node *own = &from->subnet->own;
	int index = rivet_end_find_pkey(&own->end, seg->pkey);
	struct rivet_why why;

	if (seg->dest_qpn > RIVET_GSI_QPN)
		why = rivet_why(RIVET_NO_QP, seg->dest_qpn);
	else if (seg->dest_qpn == RIVET_GSI_QPN && index < 0)
		why = rivet_why(RIVET_BAD_PKEY, 0);
	else if (seg->dest_qpn == RIVET_GSI_QPN && seg->qkey != IB_QP1_QKEY)
		why = rivet_why(RIVET_BAD_QKEY, 0);
	else
		why = queue_for_switch(from, seg, READ_ONCE(own->end.pkeys[max(index, 0)]));
	if (!why.reason)
		return RIVET_DONE;

	seg->why = why;
	rivet_hop_violation(own, seg);
	return rivet_hop_drop(counters, seg, why);
}

static enum rivet_verdict arrive(struct rivet_node *from,
				 struct rivet_counter_set __percpu *counters,
				 struct rivet_node *to, struct rivet_segment *seg)
{
	const struct rivet_gid *dest = rivet_hop_gid(to, seg);

	if (!dest)
		return rivet_hop_drop(counters, seg, rivet_why(RIVET_MISADDRESSED, seg->av->dlid));
	if ((seg->src_qpn == RIVET_SMI_QPN || seg->dest_qpn <= RIVET_GSI_QPN) &&
	    !is_valid_mad(seg)) {
		rivet_end_count(to->port ? &to->end : &to->subnet->sw_ports[from->sw_port].end,
				RIVET_RCV_ERRORS);
		return rivet_hop_drop(to->port ? to->port->counters.own : counters, seg,
				      rivet_why(RIVET_BAD_MAD, 0));
	}
	return to->port ? rivet_hop_deliver(to, dest, seg) : to_switch(from, counters, seg);
}

/*
 * Which switch ports a multicast packet has been checked against, and which of them passed
 * it. Each port checks and counts the packet once, however many member QPs are behind it.
 */
struct flood {
	DECLARE_BITMAP(decided, RIVET_SW_PORTS);
	DECLARE_BITMAP(passed, RIVET_SW_PORTS);
};

static bool is_reached(struct rivet_node *from, struct rivet_node *to,
		       const struct rivet_segment *seg, struct flood *flood)
{
	u8 sw_port = to->sw_port;

	if (to->subnet != from->subnet)
		return false;
	if (!__test_and_set_bit(sw_port, flood->decided) &&
	    rivet_subnet_floods(from->subnet, seg->av->dlid, sw_port) &&
	    !rivet_hop_leave(from, sw_port, seg, false, &to).reason)
		__set_bit(sw_port, flood->passed);
	return test_bit(sw_port, flood->passed);
}

/*
 * Delivers a multicast datagram. Members on the sender's own adapter get it by loopback,
 * even if the switch does not accept it.
 */
static enum rivet_verdict to_group(struct rivet_node *from,
				   struct rivet_counter_set __percpu *counters,
				   struct rivet_segment *seg)
{
	const struct rivet_member *member = NULL;
	const struct rivet_av *av = seg->av;
	struct flood flood = {};
	struct rivet_node *to;
	struct rivet_why why;

	if (!rivet_end_sends(&from->end, false))
		return rivet_hop_drop(counters, seg,
				      rivet_hop_discard(&from->end, RIVET_XMIT_DISCARDS,
							RIVET_PORT_DOWN, 0));
	if (!rivet_av_is_global(av) || seg->dest_qpn != RIVET_MULTICAST_QPN)
		return rivet_hop_drop(counters, seg, rivet_why(RIVET_MISADDRESSED, av->dlid));

	rivet_end_count(&from->end, RIVET_XMIT_MULTICAST);
	why = rivet_hop_enter(from, seg, false);
	while ((member = rivet_group_next(member, RIVET_NO_NET, av->dgid))) {
		seg->members++;
		to = member->port->node;
		if (to != from && (why.reason || !is_reached(from, to, seg, &flood)))
			continue;
		seg->dest_qpn = member->qpn;
		if (rivet_hop_deliver(to, to->gids, seg) == RIVET_DONE)
			rivet_end_count(&to->end, RIVET_RCV_MULTICAST);
	}
	seg->dest_qpn = RIVET_MULTICAST_QPN;
	return why.reason ? rivet_hop_drop(counters, seg, why) : RIVET_DONE;
}

/*
 * Delivers an SMP for the permissive LID, which addresses the other end of the cable. That
 * is the node behind the switch's port @sw_port, which is 0 if an adapter sends to the
 * switch.
 */
static enum rivet_verdict to_neighbour(struct rivet_node *from,
				       struct rivet_counter_set __percpu *counters,
				       struct rivet_segment *seg, u8 sw_port)
{
	struct rivet_node *to;
	struct rivet_why why;

	if (!rivet_end_sends(&from->end, true))
		return rivet_hop_drop(counters, seg, rivet_why(RIVET_PORT_DOWN, 0));

	seg->slid = RIVET_PERMISSIVE_LID;
	why = rivet_hop_leave(from, sw_port, seg, true, &to);
	return why.reason ? rivet_hop_drop(counters, seg, why) : arrive(from, counters, to, seg);
}

/* @sw_port is used only for an SMP to the permissive LID. See to_neighbour(). */
static enum rivet_verdict transmit(struct rivet_node *from,
				   struct rivet_counter_set __percpu *counters,
				   struct rivet_segment *seg, u8 sw_port)
{
	bool smp = seg->src_qpn == RIVET_SMI_QPN;
	struct rivet_node *to;
	struct rivet_why why;

	if (!rivet_hop_set_source(from, seg))
		return rivet_hop_drop(counters, seg, rivet_why(RIVET_PORT_DOWN, 0));
	if (smp && seg->av->dlid == RIVET_PERMISSIVE_LID)
		return to_neighbour(from, counters, seg, sw_port);
	if (!smp && seg->av->dlid >= RIVET_FIRST_MULTICAST_LID)
		return to_group(from, counters, seg);

	why = rivet_hop_route(from, seg, smp, &to);
	return why.reason ? rivet_hop_drop(counters, seg, why) : arrive(from, counters, to, seg);
}

/* Sends a datagram from one of an adapter's QPs. The caller has set seg->pkey. */
enum rivet_verdict rivet_fabric_transmit_datagram(struct rivet_node *from,
						  struct rivet_counter_set __percpu *counters,
						  struct rivet_segment *seg)
{
	return transmit(from, counters, seg, 0);
}

/**
 * rivet_fabric_post() - send a MAD for an agent that has no QP
 * @from: the agent's node; the caller holds the subnet's lock, so that it cannot leave
 * @packet: The MAD, which goes along @packet->av to the QP @packet->src_qpn. If the
 *	switch sends it to the permissive LID, it leaves through @packet->sw_port.
 */
void rivet_fabric_post(struct rivet_node *from, const struct rivet_switch_mad *packet)
{
	struct rivet_span payload = rivet_linear_span(&packet->mad, sizeof(packet->mad));
	bool smp = packet->src_qpn == RIVET_SMI_QPN;
	struct rivet_segment seg = {
		.op = &rivet_opcodes[IB_WR_SEND],
		.service = RIVET_UD,
		.first = true,
		.last = true,
		.mtu = IB_MTU_256,
		.av = &packet->av,
		.pkey = packet->pkey,
		.src_qpn = smp ? RIVET_SMI_QPN : RIVET_GSI_QPN,
		.dest_qpn = packet->src_qpn,
		.qkey = smp ? 0 : IB_QP1_QKEY,
		.data = &payload,
		.length = sizeof(packet->mad),
	};

	rivet_section_enter();
	transmit(from, NULL, &seg, from->port ? 0 : packet->sw_port);
	rivet_section_exit();
}
