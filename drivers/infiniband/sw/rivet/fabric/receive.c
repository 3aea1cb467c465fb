// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What an InfiniBand port checks in a packet that arrives, and what it reports of its sender. */
#include "fabric/deliver.h"
#include "qp/qp.h"

/* QP0 is exempt from partitions, and QP1 accepts any P_Key that matches its port's table. */
static bool is_in_partition(const struct rivet_qp *qp, u16 pkey)
{
	const struct rivet_link_end *end = &qp->port->node->end;

	if (unlikely(rivet_qp_is_special(&qp->ibqp)))
		return qp->ibqp.qp_type == IB_QPT_SMI || rivet_end_find_pkey(end, pkey) >= 0;
	return rivet_pkeys_match(pkey, READ_ONCE(end->pkeys[qp->attrs.pkey_index]));
}

/* See struct rivet_port_ops. */
enum rivet_reason rivet_fabric_check_sender(const struct rivet_qp *qp,
					    const struct rivet_segment *seg)
{
	const struct rivet_av *av = &qp->attrs.av;

	if (unlikely(!is_in_partition(qp, seg->pkey)))
		return RIVET_BAD_PKEY;
	if (qp->service == RIVET_UD)
		return RIVET_NO_REASON;
	/*
	 * A connected QP accepts packets only from the LID that it sends to. If both
	 * directions use a GRH, the sender's GUID must also be the one in the QP's DGID.
	 */
	if (unlikely(seg->slid != av->dlid ||
		     (rivet_av_is_global(av) && rivet_av_is_global(seg->av) &&
		      memcmp(av->dgid + sizeof(__be64), &seg->sgid->global.interface_id,
			     sizeof(__be64)))))
		return RIVET_OTHER_PEER;
	return RIVET_NO_REASON;
}

/* See struct rivet_port_ops. */
void rivet_fabric_describe_datagram(const struct rivet_qp *qp, const struct rivet_gid *dest,
				    const struct rivet_segment *seg, struct ib_wc *wc,
				    union rdma_network_hdr *grh)
{
	const struct rivet_node *node = qp->port->node;

	wc->slid = seg->slid;
	wc->sl = seg->av->sl & RIVET_MAX_SL;
	if (seg->av->dlid < RIVET_FIRST_MULTICAST_LID)
		wc->dlid_path_bits = rivet_node_path_bits(node, seg->av->dlid);
	wc->pkey_index = qp->ibqp.qp_type == IB_QPT_GSI ?
			 max(rivet_end_find_pkey(&node->end, seg->pkey), 0) : qp->attrs.pkey_index;
	if (rivet_av_is_global(seg->av)) {
		wc->wc_flags = IB_WC_GRH;
		rivet_grh_build_ib(&grh->ibgrh, seg);
	}
}
