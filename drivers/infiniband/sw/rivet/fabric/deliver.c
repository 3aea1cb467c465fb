// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Finds the peer by LID, through the switch's tables. From there on it is the
 * direct path: the sender's CPU calls the peer's responder.
 */
#include "fabric/hops.h"

struct rivet_why rivet_hop_discard(struct rivet_link_end *end, enum rivet_pma_counter counter,
				   enum rivet_reason reason, u32 detail)
{
	rivet_end_count(end, counter);
	return rivet_why(reason, detail);
}

/* For a segment that has reached no responder. An agent's own have no @counters. */
enum rivet_verdict rivet_hop_drop(struct rivet_counter_set __percpu *counters,
				  struct rivet_segment *seg, struct rivet_why why)
{
	return counters ? rivet_segment_drop(seg, counters, why.reason, why.detail) : RIVET_DROPPED;
}

/* Tells the subnet manager, if @to has dropped the segment for its P_Key or Q_Key. */
void rivet_hop_violation(struct rivet_node *to, const struct rivet_segment *seg)
{
	bool pkey = seg->why.reason == RIVET_BAD_PKEY;
	struct ib_mad_notice_attr notice = {
		.details.ntc_257_258 = {
			.lid1 = cpu_to_be16(seg->slid),
			.lid2 = cpu_to_be16(seg->av->dlid),
			.key = cpu_to_be32(pkey ? seg->pkey : seg->qkey),
			.sl_qp1 = cpu_to_be32((u32)seg->av->sl << 28 | seg->src_qpn),
			.qp2 = cpu_to_be32(seg->dest_qpn),
		},
	};

	if (pkey || seg->why.reason == RIVET_BAD_QKEY)
		rivet_trap_violation(to, pkey ? RIVET_PKEY : RIVET_QKEY, &notice);
}

/* A limited member's port lets no packet in that claims full membership. */
bool rivet_hop_may_enter(const struct rivet_link_end *end, u16 pkey)
{
	u16 entry;
	int i;

	for (i = 0; i < RIVET_MAX_PKEYS; i++) {
		entry = READ_ONCE(end->pkeys[i]);
		if ((entry == pkey || entry == (pkey | RIVET_PKEY_FULL)) &&
		    (pkey & ~RIVET_PKEY_FULL))
			return true;
	}
	return false;
}

/* A verdict comes at once or never, so a request whose answer would be lost is lost itself. */
static __always_inline bool can_answer(const struct rivet_node *from, const struct rivet_node *to,
				       u16 slid)
{
	const struct rivet_subnet *subnet = from->subnet;

	return to == from || (rivet_subnet_out_port(subnet, slid) == from->sw_port &&
			      rivet_end_sends(&to->end, false) &&
			      rivet_end_sends(&subnet->sw_ports[from->sw_port].end, false));
}

static enum rivet_verdict fabric_transmit(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_node *from = qp->port->node, *to;
	u32 index = qp->attrs.pkey_index;
	const struct rivet_gid *dest;
	struct rivet_why why;

	rivet_assert_in_section();

	if (unlikely(qp->ibqp.qp_type == IB_QPT_GSI))
		index = qp->req.wqe->pkey_index % RIVET_MAX_PKEYS;
	seg->pkey = READ_ONCE(from->end.pkeys[index]);
	if (seg->service == RIVET_UD)
		return rivet_fabric_transmit_datagram(from, qp->counters, seg);

	why = likely(rivet_hop_set_source(from, seg)) ? rivet_hop_route(from, seg, false, &to) :
						  rivet_why(RIVET_PORT_DOWN, 0);
	if (unlikely(why.reason))
		return rivet_hop_drop(qp->counters, seg, why);

	dest = rivet_hop_gid(to, seg);
	if (unlikely(!dest))
		why = rivet_why(RIVET_MISADDRESSED, seg->av->dlid);
	else if (unlikely(!to->port))
		why = rivet_why(RIVET_NO_QP, seg->dest_qpn);
	else if (unlikely(!can_answer(from, to, seg->slid)) && rivet_is_reliable(seg->service))
		why = rivet_why(RIVET_NO_WAY_BACK, seg->slid);
	else
		return rivet_hop_deliver(to, dest, seg);
	return rivet_hop_drop(qp->counters, seg, why);
}

static const struct rivet_transport fabric = {
	.name = "fabric",
	.transmit = fabric_transmit,
	.max_segment = RIVET_MAX_PART,
	.path = RIVET_PATH_DIRECT,
};

/* See struct rivet_port. */
const struct rivet_transport *rivet_choose_fabric(const struct rivet_port *port,
						  const struct rivet_av *av, u64 *peer_net)
{
	return &fabric;
}
