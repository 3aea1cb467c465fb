// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The fabric transport. It finds the peer by LID in the switches' tables, and then works
 * like the direct path: the sender's CPU calls the peer's responder.
 */
#include "fabric/hops.h"

/*
 * Follows the path of a response from @to to @slid, and returns whether it ends at @from. With
 * @load it also counts the response on each cable.
 */
static __always_inline bool follow_response(const struct rivet_node *from,
					    const struct rivet_node *to, u16 slid,
					    const struct rivet_load *load)
{
	const struct rivet_link_end *out = &to->end, *in;
	int hops;
	u8 number;

	if (to == from)
		return true;
	for (hops = 0; hops <= RIVET_MAX_HOPS; hops++) {
		in = rcu_dereference(out->peer);
		if (unlikely(!in || !rivet_end_sends(out, false)))
			return false;
		if (load)
			rivet_hop_count(in, *load);
		if (!in->sw)
			return in == &from->end;

		number = rivet_switch_out_port(in->sw, slid);
		if (unlikely(number == RIVET_NO_SW_PORT || number == in->number))
			return false;
		out = &in->sw->ports[number];
	}
	return false;
}

static noinline void count_result(const struct rivet_node *from, const struct rivet_node *to,
				  const struct rivet_segment *seg)
{
	const struct rivet_load load = { rivet_segment_packets(seg), seg->length };

	follow_response(from, to, seg->slid, &load);
}

static enum rivet_verdict fabric_transmit(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_node *from = qp->port->node, *to;
	u32 index = qp->attrs.pkey_index;
	const struct rivet_gid *dest;
	enum rivet_verdict verdict;
	struct rivet_link_end *at;
	struct rivet_why why;

	rivet_assert_in_section();

	if (unlikely(qp->ibqp.qp_type == IB_QPT_GSI))
		index = seg->pkey_index % RIVET_MAX_PKEYS;
	seg->pkey = READ_ONCE(from->end.pkeys[index]);
	if (seg->service == RIVET_UD)
		return rivet_fabric_transmit_datagram(qp, seg);

	if (unlikely(!rivet_hop_set_source(from, seg)))
		return rivet_hop_drop(qp, seg, rivet_why(RIVET_PORT_DOWN, 0));
	why = rivet_hop_route(from, seg, false, rivet_load_of(qp, seg), &at);
	if (unlikely(why.reason))
		return rivet_hop_drop(qp, seg, why);

	to = at->node;
	dest = rivet_hop_gid(to, seg);
	if (unlikely(!dest))
		return rivet_hop_drop(qp, seg, rivet_why(RIVET_MISADDRESSED, seg->av->dlid));
	if (unlikely(!to->port))
		return rivet_hop_drop(qp, seg, rivet_why(RIVET_NO_QP, seg->dest_qpn));

	if (rivet_is_reliable(seg->service) &&
	    unlikely(!follow_response(from, to, seg->slid, NULL)))
		why = rivet_why(RIVET_NO_WAY_BACK, seg->slid);
	verdict = rivet_hop_deliver(qp, to, dest, seg, why);
	if (seg->op->local_access && verdict == RIVET_DONE)
		count_result(from, to, seg);
	return verdict;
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
