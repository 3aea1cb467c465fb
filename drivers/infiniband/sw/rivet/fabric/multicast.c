// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Floods a multicast datagram along the switches' tables, and delivers it to the members. */
#include "fabric/hops.h"
#include "objects/port/groups.h"

/* So many ports of a flood cost the send queue as much as a copy for one member. */
#define RIVET_PORTS_PER_MEMBER 32

/* The next port after @after through which the switch sends what has arrived at @in, or 0. */
static u8 next_port(const struct rivet_link_end *in, u16 lid, u8 after)
{
	const struct rivet_switch *sw = in->sw;
	u32 group = lid - RIVET_FIRST_MULTICAST_LID, number;
	const u16 *masks;

	if (group >= RIVET_MULTICAST_LIDS)
		return 0;
	masks = &sw->multicast[group * rivet_switch_masks(sw)];
	for (number = after + 1; number <= sw->last_port; number++)
		if (number != in->number && (READ_ONCE(masks[number / 16]) & BIT(number % 16)))
			return number;
	return 0;
}

/* An adapter counts the copy of each of its QPs instead, since it gets some without a cable. */
static struct rivet_why cross(struct rivet_link_end *out, u8 in_port,
			      const struct rivet_segment *seg, struct rivet_link_end **in)
{
	struct rivet_why why = rivet_hop_cross(out, in_port, seg, false, rivet_load_of(NULL, seg),
					       in);

	if (why.reason)
		return why;
	if (out->sw)
		rivet_end_count(out, RIVET_XMIT_MULTICAST);
	if (!(*in)->node->port)
		rivet_end_count(*in, RIVET_RCV_MULTICAST);
	return RIVET_ONWARD;
}

/*
 * Sets the bit of each node that the datagram reaches from the switch's port @first, depth
 * first. A switch forwards it only once, so a loop in the tables ends where it closes.
 * Returns how many ports it has looked at.
 */
static noinline u32 flood(struct rivet_link_end *first, const struct rivet_segment *seg,
			  unsigned long *reached)
{
	struct rivet_link_end *entered[RIVET_MAX_HOPS], *in;
	u32 ports = first->sw->last_port;
	int depth = 0;
	u8 number = 0;

	entered[0] = first;
	for (;;) {
		number = next_port(entered[depth], seg->av->dlid, number);
		if (!number) {
			if (!depth)
				return ports;
			number = rcu_dereference(entered[depth--]->peer)->number;
			continue;
		}
		if (cross(&entered[depth]->sw->ports[number], entered[depth]->number, seg,
			  &in).reason)
			continue;

		if (!in->sw) {
			__set_bit(in->node->index, reached);
		} else if (depth + 1 == RIVET_MAX_HOPS ||
			   __test_and_set_bit(in->node->index, reached)) {
			rivet_end_count(in, RIVET_RELAY_ERRORS);
		} else {
			ports += in->sw->last_port;
			entered[++depth] = in;
			number = 0;
		}
	}
}

static bool is_for(const struct rivet_node *from, const struct rivet_node *to,
		   const unsigned long *reached)
{
	/* Members on the sender's own adapter get it by loopback, whatever the switch does. */
	return to == from || (to->subnet == from->subnet && test_bit(to->index, reached) &&
			      !rivet_hosts_lose(from->port, to->port).reason);
}

/* @qp is NULL for a MAD from rivet_fabric_post(), which is then dropped. */
enum rivet_verdict rivet_fabric_multicast(struct rivet_node *from, struct rivet_qp *qp,
					  struct rivet_segment *seg)
{
	DECLARE_BITMAP(reached, RIVET_MAX_NODES) = {};
	const struct rivet_member *member = NULL;
	const struct rivet_av *av = seg->av;
	struct rivet_link_end *in;
	enum rivet_verdict verdict;
	struct rivet_node *to;
	struct rivet_why why;

	if (!rivet_end_sends(&from->end, false))
		return rivet_hop_drop(qp, seg, rivet_hop_discard(&from->end, RIVET_XMIT_DISCARDS,
								 RIVET_PORT_DOWN, 0));
	if (!qp || !rivet_av_is_global(av) || seg->dest_qpn != RIVET_MULTICAST_QPN)
		return rivet_hop_drop(qp, seg, rivet_why(RIVET_MISADDRESSED, av->dlid));

	rivet_end_count(&from->end, RIVET_XMIT_MULTICAST);
	why = cross(&from->end, 0, seg, &in);
	if (!why.reason) {
		__set_bit(in->node->index, reached);
		if (in->sw)
			seg->members += flood(in, seg, reached) / RIVET_PORTS_PER_MEMBER;
	}

	while ((member = rivet_group_next(member, RIVET_NO_NET, av->dgid))) {
		seg->members++;
		to = member->port->node;
		if (!is_for(from, to, reached))
			continue;
		seg->dest_qpn = member->qpn;
		verdict = rivet_respond(to->gids, seg);
		if (verdict == RIVET_DONE)
			rivet_end_count(&to->end, RIVET_RCV_MULTICAST);
		else if (verdict == RIVET_DROPPED)
			rivet_hop_violation(to, seg);
	}
	seg->dest_qpn = RIVET_MULTICAST_QPN;
	return why.reason ? rivet_hop_drop(qp, seg, why) : RIVET_DONE;
}
