// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The entry points through which a transport hands a received packet to its QP. */
#include "qp/endpoint.h"
#include "qp/requester/requester.h"

/*
 * A packet of a connected QP carries neither the source QPN nor the path MTU, so both are
 * taken from the QP's attributes. If the payload's length is impossible at that MTU,
 * RIVET_OTHER_MTU_CODE makes the responder refuse the packet.
 */
static void infer_qpn_and_mtu(const struct rivet_qp *qp, struct rivet_segment *seg, u32 packets)
{
	u32 mtu = rivet_mtu_bytes(qp->attrs.mtu);

	seg->src_qpn = qp->attrs.dest_qpn;
	seg->mtu = (seg->last ? seg->length <= mtu : seg->length == packets * mtu) ?
		   qp->attrs.mtu : RIVET_OTHER_MTU_CODE;
}

/*
 * For a reliable QP the transport has already tried to allocate the endpoint. If that failed, no
 * ACK could be sent, so the packet is dropped.
 */
static void take_request(struct rivet_qp *qp, const struct rivet_gid *dest,
			 struct rivet_segment *seg, u32 packets)
{
	struct rivet_endpoint *ep = READ_ONCE(qp->endpoint);

	if (qp->service != RIVET_UD)
		infer_qpn_and_mtu(qp, seg, packets);
	/* In a state that takes no requests, the responder only counts the drop. */
	if (!rivet_is_reliable(qp->service) || !(rivet_qp_permissions(qp) & RIVET_MAY_RESPOND))
		rivet_respond_locked(qp, dest, seg);
	else if (likely(ep))
		rivet_rc_take_request(ep, dest, seg, packets);
	else
		rivet_count(qp->counters, RIVET_C_drop_not_sent);
}

/*
 * Whether joined packets are just what the responder expects next. Any others are taken one by
 * one, so that duplicates, gaps, drop counters and fault rules work on single packets.
 */
static bool expects_request(const struct rivet_qp *qp, const struct rivet_gid *dest,
			    const struct rivet_segment *seg)
{
	const struct rivet_endpoint *ep = READ_ONCE(qp->endpoint);

	return ep && !ep->rc.parked_count && !rivet_fault_enabled() && seg->psn == qp->resp.psn &&
	       seg->data->length == rivet_mtu_bytes(qp->attrs.mtu) &&
	       qp->attrs.mtu <= READ_ONCE(qp->port->mtu) &&
	       !rivet_check_sender(qp, dest, seg->sgid, seg->pkey) && rivet_respond_fits(qp, seg);
}

static noinline void take_each_request(struct rivet_qp *qp, const struct rivet_gid *dest,
				       const struct rivet_segment *seg, u32 packets)
{
	struct rivet_segment one;
	u32 i;

	for (i = 0; i < packets; i++) {
		one = rivet_joined_packet(seg, i, packets);
		take_request(qp, dest, &one, 1);
	}
}

/* Handles a request packet, or that many joined @packets; see rivet_joined_packet(). */
void rivet_qp_take_request(struct rivet_qp *qp, const struct rivet_gid *dest,
			   struct rivet_segment *seg, u32 packets)
{
	spin_lock(&qp->resp.lock);
	if (packets == 1 || expects_request(qp, dest, seg))
		take_request(qp, dest, seg, packets);
	else
		take_each_request(qp, dest, seg, packets);
	spin_unlock(&qp->resp.lock);
}

/*
 * Handles an ACK, a NAK, or the response to a read or an atomic. It then runs the send queue,
 * which may have been waiting for that response.
 */
void rivet_qp_take_response(struct rivet_qp *qp, const struct rivet_origin *from,
			    const struct rivet_response *rsp)
{
	enum rivet_reason reason;
	bool idle;

	spin_lock(&qp->req.lock);
	reason = rivet_check_sender(qp, from->dest, &from->sgid, from->pkey);
	if (likely(!reason) && unlikely(!qp->req.pipeline))
		reason = RIVET_OTHER_PEER;
	if (likely(!reason))
		rivet_pipeline_take_response(qp, rsp);
	else
		rivet_count_many(qp->counters, rivet_reasons[reason].drops, rsp->packets);
	idle = rivet_requester_is_idle(qp);
	spin_unlock(&qp->req.lock);

	if (!reason && !idle)
		rivet_task_run_for_packet(&qp->task);
}

/* Sends a CNP for @packets that a router has marked with ECN. Only UD uses @src_qpn. */
void rivet_qp_take_ecn_mark(struct rivet_qp *qp, const struct rivet_origin *from, u32 src_qpn,
			    u32 packets)
{
	struct rivet_endpoint *ep = READ_ONCE(qp->endpoint);

	spin_lock(&qp->resp.lock);
	if (!rivet_check_sender(qp, from->dest, &from->sgid, from->pkey)) {
		rivet_count_many(qp->counters, RIVET_C_np_ecn_marked_roce_packets, packets);
		if (ep)
			ep->ops->send_cnp(ep, from, src_qpn);
	}
	spin_unlock(&qp->resp.lock);
}

/*
 * Handles a congestion notification packet (CNP). A QP without an endpoint has sent no packet
 * yet, so it has no rate to lower.
 */
void rivet_qp_take_cnp(struct rivet_qp *qp, const struct rivet_origin *from)
{
	struct rivet_endpoint *ep = READ_ONCE(qp->endpoint);
	enum rivet_reason reason;

	rivet_qp_lock(qp);
	reason = rivet_check_sender(qp, from->dest, &from->sgid, from->pkey);
	rivet_count(qp->counters, reason ? rivet_reasons[reason].drops : RIVET_C_rp_cnp_handled);
	if (!reason && ep)
		ep->ops->slow_down(ep);
	rivet_qp_unlock(qp);
}
