// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Sends a congestion notification packet (CNP) for an ECN mark, and slows a QP that gets one. */
#include <net/inet_ecn.h>

#include "transport/wire/wire_qp.h"

/* The least time between two notifications of one QP. */
#define RIVET_NOTIFY_GAP_NS (200 * NSEC_PER_USEC)

/* ConnectX's defaults. They keep a notification out of the queue that is congested. */
#define RIVET_CNP_DSCP		48
#define RIVET_CNP_PRIORITY	6

/* See @send_cnp in struct rivet_endpoint_ops. */
void rivet_congestion_notify(struct rivet_endpoint *ep, const struct rivet_origin *from,
			     u32 src_qpn)
{
	struct rivet_packet pkt = { .type = RIVET_CONGESTION, .pkey = from->pkey };
	struct rivet_av av = { .hop_limit = IPV6_DEFAULT_HOPLIMIT };
	struct rivet_wire_qp *wire = to_rivet_wire_qp(ep);
	struct rivet_qp *qp = ep->qp;
	ktime_t now = ktime_get();
	struct rivet_burst burst;

	if (ktime_sub(now, wire->last_cnp) < RIVET_NOTIFY_GAP_NS)
		return;
	wire->last_cnp = now;

	if (qp->service == RIVET_UD) {
		pkt.dest_qpn = src_qpn;
		memcpy(av.dgid, &from->sgid, sizeof(av.dgid));
	} else {
		pkt.dest_qpn = qp->attrs.dest_qpn;
		av = qp->attrs.av;
	}
	av.traffic_class = RIVET_CNP_DSCP << 2 | INET_ECN_ECT_0;
	av.sl = RIVET_CNP_PRIORITY;

	rivet_burst_begin(&burst, &wire->responses, from->dest, &av,
			  rdma_get_udp_sport(av.flow_label, qp->ibqp.qp_num, pkt.dest_qpn), false);
	if (rivet_capture_enabled())
		burst.taps = rivet_qp_taps(qp);
	rivet_burst_add(&burst, &pkt, NULL, false);
	rivet_burst_end(&burst);
	rivet_count(qp->counters, burst.why.reason ? rivet_reasons[burst.why.reason].drops :
						     RIVET_C_np_cnp_sent);
}

/* A CNP does not say whether a request or a response was marked, so both streams slow down. */
void rivet_congestion_obey(struct rivet_endpoint *ep)
{
	rivet_txq_slow_down(&to_rivet_wire_qp(ep)->requests);
	rivet_txq_slow_down(&to_rivet_wire_qp(ep)->responses);
}
