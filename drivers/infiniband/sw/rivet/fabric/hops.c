// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What happens to a packet that gets no further on its way through the switch. */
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
