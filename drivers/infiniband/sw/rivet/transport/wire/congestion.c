// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A router's ECN mark is answered with a notification, which slows the sender. */
#include <net/inet_ecn.h>

#include "qp/state.h"
#include "transport/wire/link.h"

/* The least time between two notifications of one QP. */
#define RIVET_NOTIFY_GAP_NS (200 * NSEC_PER_USEC)

/* ConnectX's defaults. They keep a notification out of the queue that is congested. */
#define RIVET_CNP_DSCP		48
#define RIVET_CNP_PRIORITY	6

/* For a marked packet that the QP has taken to be its own. */
void rivet_congestion_notify(struct rivet_qp *qp, const struct rivet_arrival *in)
{
	struct rivet_packet pkt = { .type = RIVET_CONGESTION, .pkey = in->pkt.pkey };
	struct rivet_av av = { .hop_limit = IPV6_DEFAULT_HOPLIMIT };
	struct rivet_link *link = rivet_link_get(qp);
	ktime_t now = ktime_get();
	struct rivet_burst burst;

	lockdep_assert_held(&qp->resp.lock);

	rivet_count(qp->counters, RIVET_C_np_ecn_marked_roce_packets);
	if (!link || ktime_sub(now, link->notified) < RIVET_NOTIFY_GAP_NS)
		return;
	link->notified = now;

	if (qp->service == RIVET_UD) {
		pkt.dest_qpn = in->pkt.src_qpn;
		memcpy(av.dgid, &in->sgid, sizeof(av.dgid));
	} else {
		pkt.dest_qpn = qp->attrs.dest_qpn;
		av = qp->attrs.av;
	}
	av.traffic_class = RIVET_CNP_DSCP << 2 | INET_ECN_ECT_0;
	av.sl = RIVET_CNP_PRIORITY;

	rivet_burst_begin(&burst, &link->responses, in->dest, &av,
			  rdma_get_udp_sport(av.flow_label, qp->ibqp.qp_num, pkt.dest_qpn), false);
	rivet_burst_add(&burst, &pkt, NULL, false);
	rivet_burst_end(&burst);
	rivet_count(qp->counters, burst.why.reason ? rivet_reasons[burst.why.reason].drops :
						     RIVET_C_np_cnp_sent);
}

/* A notification does not say which of the QP's two streams it means. */
void rivet_congestion_obey(struct rivet_qp *qp, const struct rivet_arrival *in)
{
	enum rivet_reason reason;
	struct rivet_link *link;

	rivet_qp_lock(qp);
	reason = rivet_check_sender(qp, in->dest, &in->sgid, in->pkt.pkey);
	rivet_count(qp->counters, reason ? rivet_reasons[reason].drops : RIVET_C_rp_cnp_handled);
	if (!reason && qp->carrier) {
		link = rivet_link_get(qp);
		rivet_txq_slow_down(&link->requests);
		rivet_txq_slow_down(&link->responses);
	}
	rivet_qp_unlock(qp);
}
