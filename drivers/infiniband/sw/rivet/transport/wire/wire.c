// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The wire's transmit operation, which cuts a segment into packets, and the wire's setup. */
#include "transport/wire/buffers.h"
#include "transport/wire/priority.h"
#include "transport/wire/sockets.h"
#include "transport/wire/wire.h"
#include "transport/wire/wire_qp.h"

static void add_packets(struct rivet_burst *burst, const struct rivet_segment *seg)
{
	struct rivet_cursor payload = { .span = seg->data };
	struct rivet_packet pkt = rivet_packet_of(seg);
	bool solicited = pkt.solicited, ack_req = pkt.ack_req;
	u32 left = pkt.length;

	rivet_spans_count(seg->data, left);
	do {
		pkt.length = min(left, rivet_mtu_bytes(seg->mtu));
		left -= pkt.length;
		pkt.last = !left && seg->last;
		pkt.solicited = !left && solicited;
		pkt.ack_req = !left && ack_req;
		rivet_burst_add(burst, &pkt, &payload, left);
		pkt.first = false;
		pkt.psn++;
	} while (left);
}

/*
 * Gives the multicast group's members in this namespace their copy, as an adapter's loopback
 * does.
 */
static void loop_back(const struct rivet_gid *src, struct rivet_segment *seg)
{
	if (!src || seg->dest_qpn != RIVET_MULTICAST_QPN ||
	    !rivet_addr_is_multicast(seg->av->dgid))
		return;

	seg->sgid = &src->addr;
	seg->path = RIVET_PATH_DIRECT;
	rivet_multicast_deliver(src->net_cookie, rivet_gid_vrf(src), 0, seg->av->dgid, seg);
	seg->path = RIVET_PATH_WIRE;
}

/*
 * Whether @seg can be sent now. If not, the QP's task will be kicked. The RC window of a short
 * path always fits into the receive backlog. But a busy CPU makes any path seem long.
 */
static bool may_send(struct rivet_wire_qp *wire, const struct rivet_segment *seg)
{
	struct rivet_backlog_user *backlog = &wire->requests.backlog;

	if (rivet_is_reliable(seg->service))
		return (seg->may_overtake ||
			rivet_backlog_keeps_order(backlog, &wire->ep.qp->attrs.retry)) &&
		       (!seg->far_ahead || rivet_backlog_has_room(backlog)) &&
		       rivet_txq_has_room(&wire->requests);

	/*
	 * QP 1 ignores pacing and the byte limit. A netdev's queue can stall indefinitely, and
	 * removing a device waits for its MADs to be sent.
	 */
	return rivet_backlog_keeps_order(backlog, NULL) && rivet_backlog_has_room(backlog) &&
	       (rivet_txq_has_room(&wire->requests) || rivet_qp_is_special(&wire->ep.qp->ibqp));
}

static enum rivet_verdict wire_transmit(struct rivet_qp *qp, struct rivet_segment *seg)
{
	const struct rivet_gid *src = rivet_qp_source(qp, seg->av);
	struct rivet_wire_qp *wire = rivet_wire_qp_get(qp);
	bool reliable = rivet_is_reliable(seg->service);
	struct rivet_burst burst;

	rivet_assert_in_section();

	seg->path = RIVET_PATH_WIRE;
	if (unlikely(!wire))
		return rivet_segment_drop(seg, qp->counters, RIVET_NOT_SENT, 0);
	if (!may_send(wire, seg))
		return RIVET_BLOCKED;

	rivet_burst_begin(&burst, &wire->requests, src, seg->av,
			  rdma_get_udp_sport(seg->av->flow_label, seg->src_qpn, seg->dest_qpn),
			  true);
	/*
	 * A UD receiver sees the traffic class in the GRH, so UD leaves the ECN bits as they
	 * are.
	 */
	if (seg->service != RIVET_UD)
		rivet_burst_allow_marks(&burst);
	if (rivet_capture_enabled() && seg->taps) {
		burst.taps = *seg->taps;
		seg->taps->served = true;
	}
	add_packets(&burst, seg);
	rivet_burst_end(&burst);
	if (seg->service == RIVET_UD)
		loop_back(src, seg);

	if (unlikely(burst.why.reason))
		return rivet_segment_drop(seg, qp->counters, burst.why.reason, burst.why.detail);
	seg->why = burst.why;
	return reliable ? RIVET_PENDING : RIVET_DONE;
}

const struct rivet_transport rivet_wire = {
	.name = "wire",
	.transmit = wire_transmit,
	.max_segment = RIVET_BURST_BYTES,
	.path = RIVET_PATH_WIRE,
	.has_packets = true,
};

int __init rivet_wire_init(void)
{
	int err;

	rivet_icrc_init();
	rivet_backlogs_init();
	err = rivet_sockets_init();
	if (err)
		return err;
	err = rivet_priority_init();
	if (err)
		rivet_sockets_exit();
	return err;
}

/* Called after all devices have been removed. */
void rivet_wire_exit(void)
{
	rivet_priority_exit();
	rivet_sockets_exit();
	rivet_byte_limits_wait();
	rivet_backlogs_exit();
	rivet_buffers_exit();
}
