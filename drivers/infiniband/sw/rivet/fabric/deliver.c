// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The fabric transport. It finds the peer by LID in the switch's tables, and then works
 * like the direct path: the sender's CPU calls the peer's responder.
 */
#include "fabric/hops.h"

/*
 * Whether a response from @to could reach @from at @slid. The responder's verdict is the
 * return value of a call, which cannot be lost on its way back. So a reliable request whose
 * response could not return is dropped before it is carried out.
 */
static bool has_return_path(const struct rivet_node *from,
			    const struct rivet_node *to, u16 slid)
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
		index = seg->pkey_index % RIVET_MAX_PKEYS;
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
	else if (unlikely(!has_return_path(from, to, seg->slid)) && rivet_is_reliable(seg->service))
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

/* See struct rivet_port_ops. */
const struct rivet_transport *rivet_choose_fabric(const struct rivet_port *port,
						  const struct rivet_av *av, u64 *peer_net)
{
	return &fabric;
}
