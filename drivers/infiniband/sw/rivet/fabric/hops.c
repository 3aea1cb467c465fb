// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The slow paths of hops.h: partition enforcement, and counting and reporting dropped segments. */
#include "fabric/hops.h"

struct rivet_why rivet_hop_discard(struct rivet_link_end *end, enum rivet_pma_counter counter,
				   enum rivet_reason reason, u32 detail)
{
	rivet_end_count(end, counter);
	if (end->sw && rivet_reasons[reason].at_switch)
		return rivet_why_at_switch(reason, READ_ONCE(end->node->lid), detail);
	return rivet_why(reason, detail);
}

/* Discards a segment that cannot leave @out. The reason names the switch's end of the cable. */
struct rivet_why rivet_hop_link_down(struct rivet_link_end *out)
{
	struct rivet_link_end *peer = rcu_dereference(out->peer);

	if (out->sw || !peer || !peer->sw)
		return rivet_hop_discard(out, RIVET_XMIT_DISCARDS, RIVET_LINK_DOWN, out->number);
	return rivet_why_at_switch(RIVET_LINK_DOWN, READ_ONCE(peer->node->lid), peer->number);
}

/* Drops a segment that has reached no responder. @qp is as for rivet_hop_deliver(). */
enum rivet_verdict rivet_hop_drop(struct rivet_qp *qp, struct rivet_segment *seg,
				  struct rivet_why why)
{
	return qp ? rivet_segment_drop(seg, qp->counters, why.reason, why.detail) : RIVET_DROPPED;
}

/* If @to has dropped @seg for a bad P_Key or Q_Key, counts the violation and raises a trap. */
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

/*
 * Inbound partition enforcement at a switch port. An entry with full membership admits both
 * forms of its P_Key, but one with limited membership admits only the limited form.
 */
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
