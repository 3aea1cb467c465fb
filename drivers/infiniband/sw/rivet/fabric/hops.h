/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A segment's path from cable to cable, as the subnet manager's tables decide it. A step returns
 * RIVET_ONWARD if the segment passes. Otherwise it returns why the segment is lost, and
 * increments the PMA counter for that, if there is one.
 *
 * @smp says that the segment is a subnet management packet (SMP). SMPs use VL 15, are
 * exempt from partitions, and can cross a link from the Init state on.
 */
#ifndef RIVET_HOPS_H
#define RIVET_HOPS_H

#include "fabric/deliver.h"
#include "qp/requester/transit.h"

#define RIVET_ONWARD rivet_why(RIVET_NO_REASON, 0)

/* What a segment adds to the counters of each cable that it crosses. */
struct rivet_load {
	u32 packets;
	u32 bytes;
};

/* hops.c */
__cold struct rivet_why rivet_hop_discard(struct rivet_link_end *end,
					  enum rivet_pma_counter counter,
					  enum rivet_reason reason, u32 detail);
__cold struct rivet_why rivet_hop_link_down(struct rivet_link_end *out);
__cold enum rivet_verdict rivet_hop_drop(struct rivet_qp *qp, struct rivet_segment *seg,
					 struct rivet_why why);
__cold void rivet_hop_violation(struct rivet_node *to, const struct rivet_segment *seg);
bool rivet_hop_may_enter(const struct rivet_link_end *end, u16 pkey);

/* datagrams.c */
enum rivet_verdict rivet_fabric_transmit_datagram(struct rivet_qp *qp, struct rivet_segment *seg);

/* multicast.c */
enum rivet_verdict rivet_fabric_multicast(struct rivet_node *from, struct rivet_qp *qp,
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

/* A segment that a host's link has held back was counted when it first set out. */
static inline struct rivet_load rivet_load_of(const struct rivet_qp *qp,
					      const struct rivet_segment *seg)
{
	if (qp && unlikely(qp->req.in_transit & RIVET_HELD_BY_LINK))
		return (struct rivet_load){};
	if (seg->op->local_access)
		return (struct rivet_load){ .packets = 1 };
	return (struct rivet_load){ rivet_segment_packets(seg), seg->length };
}

static inline void rivet_hop_count(const struct rivet_link_end *in, struct rivet_load load)
{
	struct rivet_traffic *traffic = this_cpu_ptr(in->received);

	local64_add(load.packets, &traffic->packets);
	local64_add(load.bytes, &traffic->bytes);
}

/*
 * The hop out of the port @out, for a segment that entered the same switch at @in_port, or 0.
 * If the segment passes, *@in is the other end of the cable.
 */
static __always_inline struct rivet_why
rivet_hop_cross(struct rivet_link_end *out, u8 in_port, const struct rivet_segment *seg, bool smp,
		struct rivet_load load, struct rivet_link_end **in)
{
	struct rivet_link_end *peer = rcu_dereference(out->peer);
	struct rivet_why why;

	*in = peer;
	if (unlikely(!peer || !rivet_end_sends(out, smp) || !rivet_end_receives(peer, smp)))
		return rivet_hop_link_down(out);

	if (!smp) {
		if (unlikely(!rivet_hop_is_first(out, seg->pkey)) && READ_ONCE(out->filters_out) &&
		    rivet_end_find_pkey(out, seg->pkey) < 0)
			return rivet_hop_discard(out, RIVET_XMIT_FILTERED, RIVET_FILTERED,
						 out->number);
		why = rivet_hop_transmit(out, &out->sl_to_vl[in_port], seg);
		if (unlikely(why.reason))
			return why;
		if (unlikely(!rivet_hop_is_first(peer, seg->pkey)) &&
		    READ_ONCE(peer->filters_in) && !rivet_hop_may_enter(peer, seg->pkey))
			return rivet_hop_discard(peer, RIVET_RCV_FILTERED, RIVET_FILTERED,
						 peer->number);
	}
	rivet_hop_count(peer, load);
	return RIVET_ONWARD;
}

/*
 * Follows the whole path to the node that has the segment's DLID, and sets *@at to the port at
 * which it arrives there. A segment for one of the sender's own LIDs loops back without a cable.
 */
static __always_inline struct rivet_why
rivet_hop_route(struct rivet_node *from, const struct rivet_segment *seg, bool smp,
		struct rivet_load load, struct rivet_link_end **at)
{
	struct rivet_link_end *out = &from->end, *in;
	u16 lid = seg->av->dlid;
	u8 in_port = 0, number;
	struct rivet_why why;
	int hops;

	*at = out;
	if (unlikely(!rivet_end_sends(out, smp)))
		return rivet_hop_discard(out, RIVET_XMIT_DISCARDS, RIVET_PORT_DOWN, 0);
	if (rivet_node_has_lid(from, lid))
		return RIVET_ONWARD;

	for (hops = 0;; hops++) {
		why = rivet_hop_cross(out, in_port, seg, smp, load, &in);
		if (unlikely(why.reason))
			return why;
		number = in->sw ? rivet_switch_out_port(in->sw, lid) : 0;
		if (!number)
			break;

		in_port = in->number;
		if (unlikely(number == RIVET_NO_SW_PORT || number == in_port))
			return rivet_hop_discard(in, RIVET_RELAY_ERRORS, RIVET_NOT_FORWARDED, lid);
		out = &in->sw->ports[number];
		if (unlikely(hops == RIVET_MAX_HOPS))
			return rivet_hop_discard(out, RIVET_XMIT_DISCARDS, RIVET_FORWARDING_LOOP,
						 lid);
	}

	*at = in;
	if (unlikely(!rivet_node_has_lid(in->node, lid)))
		return rivet_hop_discard(in, RIVET_RCV_ERRORS, RIVET_MISADDRESSED, lid);
	return RIVET_ONWARD;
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

/*
 * Delivers a unicast segment to a node that has a device. @qp is NULL for a MAD from
 * rivet_fabric_post(). @no_answer is as for rivet_deliver_once().
 */
static inline enum rivet_verdict
rivet_hop_deliver(struct rivet_qp *qp, struct rivet_node *to, const struct rivet_gid *dest,
		  struct rivet_segment *seg, struct rivet_why no_answer)
{
	enum rivet_verdict verdict;

	if (qp && (rivet_transit_is_impaired(qp, to->port) || unlikely(no_answer.reason)))
		verdict = rivet_deliver_impaired(qp, dest, seg, no_answer);
	else
		verdict = rivet_respond(dest, seg);
	if (unlikely(verdict == RIVET_DROPPED))
		rivet_hop_violation(to, seg);
	return verdict;
}

#endif
