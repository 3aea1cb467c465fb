// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A QP's endpoint on the wire: it turns what the responder sends back into packets. */
#include "transport/wire/wire_qp.h"

/* @data is true for responses to reads and atomics, and false for an ACK or a NAK. */
static void begin_burst(struct rivet_endpoint *ep, struct rivet_burst *burst, bool data)
{
	const struct rivet_qp *qp = ep->qp;
	const struct rivet_av *av = &qp->attrs.av;

	rivet_burst_begin(burst, &to_rivet_wire_qp(ep)->responses, rivet_port_source(qp->port, av),
			  av,
			  rdma_get_udp_sport(av->flow_label, qp->ibqp.qp_num, qp->attrs.dest_qpn),
			  data);
	if (data)
		rivet_burst_allow_marks(burst);
	if (rivet_capture_enabled())
		burst->taps = rivet_qp_taps(qp);
}

static void end_burst(struct rivet_endpoint *ep, struct rivet_burst *burst)
{
	rivet_burst_end(burst);
	if (unlikely(burst->why.reason))
		rivet_count(ep->qp->counters, rivet_reasons[burst->why.reason].drops);
}

static struct rivet_packet packet_for(const struct rivet_endpoint *ep, enum rivet_packet_type type,
				      u32 psn, u32 msn)
{
	return (struct rivet_packet){
		.type = type,
		.service = ep->qp->service,
		.pkey = IB_DEFAULT_PKEY_FULL,
		.dest_qpn = ep->qp->attrs.dest_qpn,
		.psn = psn,
		.msn = msn,
	};
}

static void send_alone(struct rivet_endpoint *ep, const struct rivet_packet *pkt, bool data)
{
	struct rivet_burst burst;

	begin_burst(ep, &burst, data);
	rivet_burst_add(&burst, pkt, NULL, false);
	end_burst(ep, &burst);
}

static bool may_respond(struct rivet_endpoint *ep, bool data)
{
	struct rivet_txq *txq = &to_rivet_wire_qp(ep)->responses;

	return rivet_backlog_keeps_order(&txq->backlog, &ep->qp->attrs.retry) &&
	       (!data || rivet_txq_has_room(txq));
}

static void send_ack(struct rivet_endpoint *ep, enum rivet_verdict verdict, u32 psn)
{
	struct rivet_packet pkt = packet_for(ep, RIVET_ACKNOWLEDGE, psn, ep->rc.msn);

	pkt.verdict = verdict;
	pkt.rnr_timer = ep->qp->attrs.min_rnr_timer;
	send_alone(ep, &pkt, false);
}

static void send_atomic(struct rivet_endpoint *ep, const struct rivet_reply *reply)
{
	struct rivet_packet pkt = packet_for(ep, RIVET_ATOMIC_RESPONSE, reply->psn, reply->msn);

	pkt.original = reply->original;
	send_alone(ep, &pkt, true);
}

static u32 may_send_read(struct rivet_endpoint *ep, const struct rivet_reply *reply)
{
	return rivet_read_pace_allow(&to_rivet_wire_qp(ep)->read_pace, reply, ep->qp->attrs.mtu,
				     &ep->rc.task);
}

static void send_read(struct rivet_endpoint *ep, const struct rivet_reply *reply,
		      const struct rivet_span *data, u32 length)
{
	struct rivet_packet pkt = packet_for(ep, RIVET_READ_RESPONSE, reply->psn, reply->msn);
	struct rivet_cursor payload = { .span = data };
	u32 offset = reply->offset;
	struct rivet_burst burst;

	begin_burst(ep, &burst, true);
	do {
		pkt.length = min(length, rivet_mtu_bytes(ep->qp->attrs.mtu));
		pkt.first = !offset;
		offset += pkt.length;
		pkt.last = offset == reply->range.length;
		length -= pkt.length;
		rivet_burst_add(&burst, &pkt, &payload, length);
		pkt.psn++;
	} while (length);
	end_burst(ep, &burst);
}

static void free_endpoint(struct rivet_endpoint *ep)
{
	struct rivet_wire_qp *wire = to_rivet_wire_qp(ep);

	rivet_txq_close(&wire->requests);
	rivet_txq_close(&wire->responses);
	rivet_task_stop(&ep->rc.task);
	kfree(wire);
}

static const struct rivet_endpoint_ops endpoint_ops = {
	.may_respond = may_respond,
	.send_ack = send_ack,
	.send_atomic = send_atomic,
	.send_read = send_read,
	.may_send_read = may_send_read,
	.send_cnp = rivet_congestion_notify,
	.slow_down = rivet_congestion_obey,
	.free = free_endpoint,
};

/* See rivet_wire_qp_get(). */
struct rivet_wire_qp *rivet_wire_qp_create(struct rivet_qp *qp)
{
	struct rivet_wire_qp *wire = rivet_task_zalloc(&qp->task, sizeof(*wire));
	struct rivet_endpoint *other;

	if (!wire)
		return NULL;
	wire->ep.ops = &endpoint_ops;
	wire->ep.qp = qp;
	rivet_rc_responder_init(&wire->ep);
	rivet_txq_init(&wire->requests, &qp->task);
	rivet_txq_init(&wire->responses, &wire->ep.rc.task);

	/* A section on another CPU may have made one meanwhile. */
	other = cmpxchg(&qp->endpoint, NULL, &wire->ep);
	if (!other)
		return wire;
	kfree(wire);
	return to_rivet_wire_qp(other);
}
