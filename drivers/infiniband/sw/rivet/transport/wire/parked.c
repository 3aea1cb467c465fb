// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * RC requests that wait for a page. Hardware would answer with an RNR NAK, which
 * spends a retry. Here they stay until the fault is over, unless it takes so long
 * that the requester would give up. All under the responder's lock.
 */
#include "qp/rc/window.h"
#include "transport/wire/link.h"

/* Parked packets are charged to nobody, so a port has a limit. */
#define RIVET_PORT_PARKED	4096

/* For a QP that has no timeout of its own. */
#define RIVET_PATIENCE_NS	(32 * NSEC_PER_MSEC)

/* The two ends of a connection usually have the same timeout. */
bool rivet_parked_too_long(const struct rivet_qp *qp)
{
	const struct rivet_retry_limits *limits = &qp->attrs.retry;

	return rivet_page_fault_age(qp->resp.accessor) >
	       (limits->timeout ? rivet_timeout_ns(limits) / 2 : RIVET_PATIENCE_NS);
}

/* A packet for which there is no room is lost like any other. */
void rivet_parked_add(struct rivet_link *link, const struct rivet_arrival *in)
{
	const struct rivet_packet *pkt = &in->pkt;
	struct rivet_qp *qp = link->qp;
	struct sk_buff *skb = NULL;

	if (skb_queue_len(&link->parked) < RIVET_WINDOW_MOST &&
	    atomic_read(&qp->port->parked) < RIVET_PORT_PARKED)
		skb = skb_clone(in->skb, GFP_ATOMIC | __GFP_NOWARN);
	if (!skb) {
		rivet_count(qp->counters, RIVET_C_drop_page_absent);
		return;
	}

	/* It must not keep a route, a connection or a netdev. */
	skb_dst_drop(skb);
	nf_reset_ct(skb);
	skb_ext_reset(skb);
	skb->dev = NULL;

	atomic_inc(&qp->port->parked);
	__skb_queue_tail(&link->parked, skb);
	link->parked_end = (pkt->psn + (pkt->op->action == RIVET_READ ?
					rivet_packets(pkt->remote.length, qp->attrs.mtu) : 1)) &
			   RIVET_PSN_MASK;
}

void rivet_parked_clear(struct rivet_link *link)
{
	atomic_sub(skb_queue_len(&link->parked), &link->qp->port->parked);
	__skb_queue_purge(&link->parked);
}

/* While packets are parked. Returns false if the responder is to judge this one now. */
bool rivet_parked_take(struct rivet_link *link, const struct rivet_arrival *in)
{
	struct rivet_qp *qp = link->qp;
	u32 psn = in->pkt.psn;

	if (rivet_psn_is_before(psn, qp->resp.psn) ||
	    rivet_check_sender(qp, in->dest, &in->sgid, in->pkt.pkey))
		return false;

	if (psn == qp->resp.psn && psn != link->parked_end && rivet_parked_too_long(qp)) {
		rivet_parked_clear(link);
		return false;
	}

	if (psn == link->parked_end)
		rivet_parked_add(link, in);
	else
		rivet_count(qp->counters, rivet_psn_is_before(psn, link->parked_end) ?
			    RIVET_C_duplicate_request : RIVET_C_out_of_sequence);
	return true;
}

enum rivet_progress rivet_parked_resume(struct rivet_link *link, int budget)
{
	const struct rivet_qp *qp = link->qp;
	struct sk_buff *skb;
	u32 psn;

	while ((skb = skb_peek(&link->parked))) {
		if (budget <= 0)
			return RIVET_MORE;
		psn = qp->resp.psn;
		if (!rivet_wire_receive_again(link, skb))
			break;

		/* Each packet also sends responses: its own, or a slice of those that are left. */
		budget -= RIVET_STEP_COST + skb->len;
		if (((qp->resp.psn - psn) & RIVET_PSN_MASK) > 1 || !list_empty(&link->replies))
			budget = 0;
		__skb_unlink(skb, &link->parked);
		atomic_dec(&link->qp->port->parked);
		consume_skb(skb);
	}
	return RIVET_WORKED;
}
