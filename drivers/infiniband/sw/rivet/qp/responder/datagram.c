// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A datagram fills one receive, and its completion says who sent it. */
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#include "fabric/subnet.h"
#include "objects/port/gids.h"
#include "qp/responder/responder.h"

/*
 * RoCE has no service level. To a program, ConnectX adapters report the kind
 * of packet in its place, and UCX finds the destination in the GRH by that.
 */
#define SL_OVER_UDP	BIT(3)
#define SL_IPV6		1
#define SL_IPV4		2

static void describe_roce(const struct rivet_qp *qp, const struct rivet_gid *dest,
			  const struct rivet_segment *seg, struct ib_wc *wc,
			  union rdma_network_hdr *grh)
{
	bool ipv4 = rivet_addr_is_ipv4(seg->sgid);

	wc->wc_flags = IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE | IB_WC_WITH_VLAN;
	wc->network_hdr_type = ipv4 ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6;
	wc->sl = qp->context ? SL_OVER_UDP | (ipv4 ? SL_IPV4 : SL_IPV6) : 0;
	/* The core finds the GID for its answer by this, and a bridge's can change. */
	if (qp->context || rdma_read_gid_l2_fields(dest->attr, &wc->vlan_id, NULL))
		wc->vlan_id = U16_MAX;
	rivet_grh_build(grh, seg);
}

static void describe_ib(const struct rivet_qp *qp, const struct rivet_segment *seg,
			struct ib_wc *wc, struct ib_grh *grh)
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
		rivet_grh_build_ib(grh, seg);
	}
}

/*
 * The MAD layer takes a short datagram for a whole MAD, and answers with what an
 * earlier one left behind. It drops the others without a count.
 */
static bool is_mad_for(const struct rivet_qp *qp, const struct rivet_segment *seg)
{
	struct rivet_cursor payload = { .span = seg->data };
	struct ib_mad_hdr hdr;

	if (seg->length != sizeof(struct ib_mad))
		return false;
	rivet_gather(&hdr, &payload, sizeof(hdr));
	return hdr.base_version == IB_MGMT_BASE_VERSION &&
	       rivet_is_smp_class(hdr.mgmt_class) == (qp->ibqp.qp_type == IB_QPT_SMI) &&
	       (hdr.mgmt_class != IB_MGMT_CLASS_CM || hdr.method == IB_MGMT_METHOD_SEND);
}

enum rivet_verdict rivet_respond_datagram(struct rivet_qp *qp,
					  const struct rivet_gid *dest,
					   struct rivet_segment *seg)
{
	union rdma_network_hdr grh;
	struct rivet_span header = rivet_linear_span(&grh, sizeof(grh));
	struct ib_wc wc = { .opcode = IB_WC_RECV, .byte_len = sizeof(grh) + seg->length };
	u32 mtu = rivet_mtu_bytes(READ_ONCE(qp->port->mtu));
	enum rivet_verdict verdict;

	if (unlikely(!rivet_gid_is_within(dest, qp->history->nets)))
		return rivet_resp_drop(qp, seg, RIVET_NO_QP, qp->ibqp.qp_num);
	if (unlikely(seg->qkey != qp->attrs.qkey))
		return rivet_resp_drop(qp, seg, RIVET_BAD_QKEY, 0);
	if (unlikely(seg->length > mtu))
		return rivet_resp_drop(qp, seg, RIVET_OVER_MTU, mtu);
	if (unlikely(rivet_qp_is_special(&qp->ibqp) && !is_mad_for(qp, seg)))
		return rivet_resp_drop(qp, seg, RIVET_BAD_MAD, 0);

	verdict = rivet_resp_take_recv(qp, seg);
	if (verdict)
		return verdict;

	if (qp->port->node)
		describe_ib(qp, seg, &wc, &grh.ibgrh);
	else
		describe_roce(qp, dest, seg, &wc, &grh);
	/* Without a GRH its room stays as it is. */
	if (wc.wc_flags & IB_WC_GRH)
		verdict = rivet_resp_fill_recv(qp, seg, 0, &header, sizeof(grh));
	if (!verdict)
		verdict = rivet_resp_fill_recv(qp, seg, sizeof(grh), seg->data, seg->length);
	if (unlikely(verdict))
		return verdict;

	rivet_resp_count(qp, seg);
	return rivet_resp_complete_recv(qp, seg, &wc);
}
