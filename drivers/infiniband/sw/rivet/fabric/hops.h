/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The steps of a segment's path through the switch, as the subnet manager's tables decide
 * it. A step returns RIVET_ONWARD if the segment passes. Otherwise it returns why the
 * segment is lost, and increments the PMA counter for that, if there is one.
 *
 * @smp says that the segment is a subnet management packet (SMP). SMPs use VL 15, are
 * exempt from partitions, and can cross a link from the Init state on.
 */
#ifndef RIVET_HOPS_H
#define RIVET_HOPS_H

#include "fabric/deliver.h"
#include "qp/qp.h"

#define RIVET_ONWARD rivet_why(RIVET_NO_REASON, 0)

/* hops.c */
__cold struct rivet_why rivet_hop_discard(struct rivet_link_end *end,
					  enum rivet_pma_counter counter,
					  enum rivet_reason reason, u32 detail);
__cold enum rivet_verdict rivet_hop_drop(struct rivet_counter_set __percpu *counters,
					 struct rivet_segment *seg, struct rivet_why why);
__cold void rivet_hop_violation(struct rivet_node *to, const struct rivet_segment *seg);
bool rivet_hop_may_enter(const struct rivet_link_end *end, u16 pkey);

/* datagrams.c */
enum rivet_verdict rivet_fabric_transmit_datagram(struct rivet_node *from,
						  struct rivet_counter_set __percpu *counters,
						  struct rivet_segment *seg);

static inline bool rivet_end_sends(const struct rivet_link_end *end, bool smp)
{
	return READ_ONCE(end->state) >= (smp ? IB_PORT_INIT : IB_PORT_ACTIVE);
}

static inline bool rivet_end_receives(const struct rivet_link_end *end, bool smp)
{
	return READ_ONCE(end->state) >= (smp ? IB_PORT_INIT : IB_PORT_ARMED);
}

/*
 * Checks that the port @end can transmit @seg: its SL must map to an operational VL, and
 * its packets must fit the link's MTU. The caller has checked the port's state.
 */
static inline struct rivet_why
rivet_hop_transmit(struct rivet_link_end *end, const u64 *sl_to_vl, const struct rivet_segment *seg)
{
	u8 level = seg->av->sl & RIVET_MAX_SL, mtu = READ_ONCE(end->mtu);

	if (unlikely(READ_ONCE(*sl_to_vl) << 4 * level >> 60 >= READ_ONCE(end->data_vls)))
		return rivet_hop_discard(end, RIVET_XMIT_DISCARDS, RIVET_NO_VL, level);
	if (unlikely(seg->mtu > mtu && seg->length > rivet_mtu_bytes(mtu)))
		return rivet_hop_discard(end, RIVET_XMIT_DISCARDS, RIVET_LINK_MTU,
					 rivet_mtu_bytes(mtu));
	return RIVET_ONWARD;
}

/*
 * The fast path of partition enforcement. Nearly always the packet has the default P_Key,
 * and that is the first entry of the port's table.
 */
static inline bool rivet_hop_is_first(const struct rivet_link_end *end, u16 pkey)
{
	return pkey == IB_DEFAULT_PKEY_FULL && READ_ONCE(end->pkeys[0]) == pkey;
}

/* The hop from @from into the switch. The caller has checked that @from's port can send. */
static inline struct rivet_why
rivet_hop_enter(struct rivet_node *from, const struct rivet_segment *seg, bool smp)
{
	struct rivet_link_end *in = &from->subnet->sw_ports[from->sw_port].end;
	struct rivet_why why;

	if (unlikely(!rivet_end_receives(in, smp)))
		return rivet_why(RIVET_LINK_DOWN, from->sw_port);
	if (smp)
		return RIVET_ONWARD;

	why = rivet_hop_transmit(&from->end, &from->sl_to_vl, seg);
	if (unlikely(why.reason))
		return why;
	if (unlikely(!rivet_hop_is_first(in, seg->pkey)) && READ_ONCE(in->filters_in) &&
	    !rivet_hop_may_enter(in, seg->pkey))
		return rivet_hop_discard(in, RIVET_RCV_FILTERED, RIVET_FILTERED, from->sw_port);
	return RIVET_ONWARD;
}

/* The hop out of the switch's port @sw_port. Sets *@to to the node that is cabled to it. */
static inline struct rivet_why
rivet_hop_leave(struct rivet_node *from, u8 sw_port, const struct rivet_segment *seg, bool smp,
		struct rivet_node **to)
{
	struct rivet_switch_port *out = &from->subnet->sw_ports[sw_port];

	*to = rcu_dereference(out->node);
	if (unlikely(!*to))
		return rivet_why(RIVET_LINK_DOWN, sw_port);
	if (unlikely(!rivet_end_sends(&out->end, smp) || !rivet_end_receives(&(*to)->end, smp)))
		return rivet_hop_discard(&out->end, RIVET_XMIT_DISCARDS, RIVET_LINK_DOWN, sw_port);
	if (smp)
		return RIVET_ONWARD;

	if (unlikely(!rivet_hop_is_first(&out->end, seg->pkey)) &&
	    READ_ONCE(out->end.filters_out) && rivet_end_find_pkey(&out->end, seg->pkey) < 0)
		return rivet_hop_discard(&out->end, RIVET_XMIT_FILTERED, RIVET_FILTERED, sw_port);
	return rivet_hop_transmit(&out->end, &out->sl_to_vl[from->sw_port], seg);
}

/*
 * Follows the whole path to the node that has the segment's DLID, and sets *@to to it. A
 * segment for one of the sender's own LIDs loops back without entering the switch.
 */
static inline struct rivet_why
rivet_hop_route(struct rivet_node *from, const struct rivet_segment *seg, bool smp,
		struct rivet_node **to)
{
	u16 lid = seg->av->dlid;
	struct rivet_why why;
	u8 sw_port;

	*to = from;
	if (unlikely(!rivet_end_sends(&from->end, smp)))
		return rivet_hop_discard(&from->end, RIVET_XMIT_DISCARDS, RIVET_PORT_DOWN, 0);
	if (rivet_node_has_lid(from, lid))
		return RIVET_ONWARD;

	why = rivet_hop_enter(from, seg, smp);
	if (unlikely(why.reason))
		return why;
	sw_port = rivet_subnet_out_port(from->subnet, lid);
	if (unlikely(sw_port == RIVET_NO_SW_PORT || sw_port == from->sw_port))
		return rivet_hop_discard(&from->subnet->sw_ports[from->sw_port].end,
					 RIVET_RELAY_ERRORS,
					 RIVET_NOT_FORWARDED, lid);
	why = rivet_hop_leave(from, sw_port, seg, smp, to);
	if (likely(!why.reason) && unlikely(!rivet_node_has_lid(*to, lid)))
		return rivet_hop_discard(&(*to)->end, RIVET_RCV_ERRORS, RIVET_MISADDRESSED, lid);
	return why;
}

/* Sets the segment's SLID and SGID. Returns false if the port has no GID at the SGID index. */
static inline bool rivet_hop_set_source(const struct rivet_node *from,
					struct rivet_segment *seg)
{
	const struct rivet_av *av = seg->av;

	seg->path = RIVET_PATH_DIRECT;
	seg->slid = READ_ONCE(from->lid) | rivet_node_path_bits(from, av->path);
	seg->sgid = &from->gids[av->sgid_index % RIVET_MAX_GUIDS].addr;
	return likely(!av->sgid_index) || (av->sgid_index < RIVET_MAX_GUIDS &&
					   READ_ONCE(seg->sgid->global.interface_id));
}

/* Returns the GID of @to that the segment's GRH names, or NULL. Without a GRH, the first one. */
static inline const struct rivet_gid *rivet_hop_gid(const struct rivet_node *to,
						    const struct rivet_segment *seg)
{
	return rivet_av_is_global(seg->av) ? rivet_node_find_gid(to, seg->av->dgid) : to->gids;
}

static inline enum rivet_verdict
rivet_hop_deliver(struct rivet_node *to, const struct rivet_gid *dest, struct rivet_segment *seg)
{
	enum rivet_verdict verdict = rivet_respond(dest, seg);

	if (unlikely(verdict == RIVET_DROPPED))
		rivet_hop_violation(to, seg);
	return verdict;
}

#endif
