// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Delivers datagrams on a fabric: to a QP, or to the agents of a node that has no device. */
#include "fabric/hops.h"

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
 * Copies a MAD into the subnet's inbox. The sender may have changed its buffer since
 * is_valid_mad() read it, so the subnet's worker checks the copy's hop fields again.
 */
static struct rivet_why queue_for_firmware(struct rivet_link_end *at,
					   const struct rivet_segment *seg, u16 pkey)
{
	struct rivet_subnet *subnet = at->node->subnet;
	struct rivet_cursor payload = { .span = seg->data };
	struct rivet_firmware_mad packet = {
		.at = at,
		.av = {
			.dlid = seg->slid,
			.sl = seg->av->sl,
			.path = seg->av->path & RIVET_AV_GLOBAL,
		},
		.src_qpn = seg->src_qpn,
		.pkey = pkey,
	};
	bool taken;

	memcpy(packet.av.dgid, seg->sgid, sizeof(packet.av.dgid));
	rivet_gather(&packet.mad, &payload, sizeof(packet.mad));

	spin_lock(&subnet->mad_lock);
	taken = kfifo_in(&subnet->inbox, &packet, 1);
	spin_unlock(&subnet->mad_lock);
	rivet_subnet_kick(subnet);
	return taken ? RIVET_ONWARD : rivet_hop_discard(at, RIVET_VL15_DROPPED, RIVET_NOT_SENT, 0);
}

/* A node without a device has no responder. Check the QP number, P_Key and Q_Key here. */
static enum rivet_verdict to_firmware(struct rivet_qp *qp, struct rivet_link_end *at,
				      struct rivet_segment *seg)
{
	struct rivet_node *to = at->node;
	int index = rivet_end_find_pkey(&to->end, seg->pkey);
	struct rivet_why why;

	if (seg->dest_qpn > RIVET_GSI_QPN)
		why = rivet_why(RIVET_NO_QP, seg->dest_qpn);
	else if (seg->dest_qpn == RIVET_GSI_QPN && index < 0)
		why = rivet_why(RIVET_BAD_PKEY, 0);
	else if (seg->dest_qpn == RIVET_GSI_QPN && seg->qkey != IB_QP1_QKEY)
		why = rivet_why(RIVET_BAD_QKEY, 0);
	else
		why = queue_for_firmware(at, seg, READ_ONCE(to->end.pkeys[max(index, 0)]));
	if (!why.reason)
		return RIVET_DONE;

	seg->why = why;
	rivet_hop_violation(to, seg);
	return rivet_hop_drop(qp, seg, why);
}

static enum rivet_verdict arrive(struct rivet_qp *qp, struct rivet_link_end *at,
				 struct rivet_segment *seg)
{
	struct rivet_node *to = at->node;
	const struct rivet_gid *dest = rivet_hop_gid(to, seg);

	if (!dest)
		return rivet_hop_drop(qp, seg, rivet_why(RIVET_MISADDRESSED, seg->av->dlid));
	if ((seg->src_qpn == RIVET_SMI_QPN || seg->dest_qpn <= RIVET_GSI_QPN) &&
	    !is_valid_mad(seg)) {
		rivet_end_count(at, RIVET_RCV_ERRORS);
		if (to->port)
			return rivet_segment_drop(seg, to->port->counters.own, RIVET_BAD_MAD, 0);
		return rivet_hop_drop(qp, seg, rivet_why(RIVET_BAD_MAD, 0));
	}
	if (!to->port)
		return to_firmware(qp, at, seg);
	return rivet_hop_deliver(qp, to, dest, seg, RIVET_ONWARD);
}

/* An SMP for the permissive LID leaves through @out, and is for the other end of that cable. */
static enum rivet_verdict transmit(struct rivet_node *from, struct rivet_link_end *out,
				   struct rivet_qp *qp, struct rivet_segment *seg)
{
	const struct rivet_load load = rivet_load_of(qp, seg);
	bool smp = seg->src_qpn == RIVET_SMI_QPN;
	struct rivet_link_end *at;
	struct rivet_why why;

	if (!rivet_hop_set_source(from, seg))
		return rivet_hop_drop(qp, seg, rivet_why(RIVET_PORT_DOWN, 0));
	if (!smp && seg->av->dlid >= RIVET_FIRST_MULTICAST_LID)
		return rivet_fabric_multicast(from, qp, seg);

	if (!smp || seg->av->dlid != RIVET_PERMISSIVE_LID) {
		why = rivet_hop_route(from, seg, smp, load, &at);
	} else if (rivet_end_sends(&from->end, true)) {
		seg->slid = RIVET_PERMISSIVE_LID;
		why = rivet_hop_cross(out, 0, seg, true, load, &at);
	} else {
		return rivet_hop_drop(qp, seg, rivet_why(RIVET_PORT_DOWN, 0));
	}
	return why.reason ? rivet_hop_drop(qp, seg, why) : arrive(qp, at, seg);
}

/* Sends a datagram from one of an adapter's QPs. The caller has set seg->pkey. */
enum rivet_verdict rivet_fabric_transmit_datagram(struct rivet_qp *qp, struct rivet_segment *seg)
{
	return transmit(qp->port->node, &qp->port->node->end, qp, seg);
}

/**
 * rivet_fabric_post() - send a MAD for an agent that has no QP
 * @from: the agent's node; the caller holds the subnet's lock
 * @out: the port through which an SMP for the permissive LID leaves
 * @packet: the MAD, which goes along @packet->av to the QP @packet->src_qpn
 */
void rivet_fabric_post(struct rivet_node *from, struct rivet_link_end *out,
		       const struct rivet_firmware_mad *packet)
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
	transmit(from, out, NULL, &seg);
	rivet_section_exit();
}
