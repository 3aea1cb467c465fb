// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The responder for UD. A datagram fills one receive, whose completion identifies the sender. */
#include <rdma/ib_mad.h>

#include "qp/cm.h"
#include "qp/responder/responder.h"

/*
 * Returns whether the datagram is a valid MAD for QP 0 or QP 1. The core's MAD layer would
 * treat a short datagram as a whole MAD, and so could send back bytes that an earlier one
 * left in the buffer. It would drop the other invalid ones itself, but without counting them.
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
	if (unlikely(qp->ibqp.qp_type == IB_QPT_GSI))
		rivet_cm_receives(dest, seg);

	qp->port->ops->describe_datagram(qp, dest, seg, &wc, &grh);
	/* Without a GRH, the first 40 bytes of the receive buffer are left untouched. */
	if (wc.wc_flags & IB_WC_GRH)
		verdict = rivet_resp_fill_recv(qp, seg, 0, &header, sizeof(grh));
	if (!verdict)
		verdict = rivet_resp_fill_recv(qp, seg, sizeof(grh), seg->data, seg->length);
	if (unlikely(verdict))
		return verdict;

	rivet_resp_count(qp, seg);
	return rivet_resp_complete_recv(qp, seg, &wc);
}
