// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Holds RC request packets that wait for a page fault in an on-demand region. Hardware would
 * send an RNR NAK, which uses up one of the requester's retries. rivet parks the packet and
 * those that follow it until the page fault is over, unless that takes so long that the
 * requester would time out. All of this runs under the responder's lock.
 */
#include "qp/endpoint.h"
#include "qp/rc/window.h"

/* Parked packets come out of the reserves for atomic allocations, so a port has a limit. */
#define RIVET_PORT_PARKED	4096

/* How long packets may stay parked on a QP whose timeout attribute is 0. */
#define RIVET_PARK_LIMIT_NS	(32 * NSEC_PER_MSEC)

/*
 * Whether the responder's page fault has lasted so long that the requester may soon time out.
 * The requester's timeout is unknown here, but the two ends of a connection usually have the
 * same.
 */
bool rivet_parked_too_long(const struct rivet_qp *qp)
{
	const struct rivet_retry_limits *limits = &qp->attrs.retry;

	return rivet_page_fault_age(qp->resp.accessor) >
	       (limits->timeout ? rivet_timeout_ns(limits) / 2 : RIVET_PARK_LIMIT_NS);
}

/* Returns NULL if memory is short. */
static struct rivet_parked *copy_packet(struct rivet_task *task, const struct rivet_segment *seg)
{
	struct rivet_parked *parked = rivet_task_zalloc(task, sizeof(*parked));
	struct rivet_cursor payload = { .span = seg->data };

	if (!parked)
		return NULL;

	parked->seg = *seg;
	parked->seg.ip_header = NULL;
	parked->length = seg->op->local_access ? 0 : seg->length;
	parked->payload = rivet_task_zalloc(task, parked->length);
	if (!parked->payload) {
		kfree(parked);
		return NULL;
	}
	rivet_gather(parked->payload, &payload, parked->length);
	return parked;
}

/* Returns false if there is no room. The packet is then lost like any other. */
bool rivet_parked_add(struct rivet_endpoint *ep, const struct rivet_segment *seg)
{
	struct rivet_rc_responder *rc = &ep->rc;
	struct rivet_parked *parked = NULL;
	struct rivet_qp *qp = ep->qp;
	u32 psns = 1;

	if (rc->parked_count < RIVET_WINDOW_NEAR &&
	    atomic_read(&qp->port->parked) < RIVET_PORT_PARKED)
		parked = copy_packet(&rc->task, seg);
	if (!parked) {
		rivet_count(qp->counters, RIVET_C_drop_page_absent);
		return false;
	}

	atomic_inc(&qp->port->parked);
	list_add_tail(&parked->node, &rc->parked);
	rc->parked_count++;
	if (seg->op->action == RIVET_READ)
		psns = rivet_packets(seg->remote.length, qp->attrs.mtu);
	rc->parked_end = (seg->psn + psns) & RIVET_PSN_MASK;
	return true;
}

/* Also frees @parked. */
void rivet_parked_remove(struct rivet_endpoint *ep, struct rivet_parked *parked)
{
	list_del(&parked->node);
	ep->rc.parked_count--;
	atomic_dec(&ep->qp->port->parked);
	kfree(parked->payload);
	kfree(parked);
}

void rivet_parked_clear(struct rivet_endpoint *ep)
{
	struct rivet_parked *parked, *next;

	list_for_each_entry_safe(parked, next, &ep->rc.parked, node)
		rivet_parked_remove(ep, parked);
}

/*
 * For a packet that arrives while others are parked. Returns true if it has been parked
 * behind them or dropped, and false if the responder is to judge it now.
 */
bool rivet_parked_take(struct rivet_endpoint *ep, const struct rivet_gid *dest,
		       const struct rivet_segment *seg)
{
	u32 psn = seg->psn, end = ep->rc.parked_end;
	struct rivet_qp *qp = ep->qp;

	if (rivet_psn_is_before(psn, qp->resp.psn) ||
	    rivet_check_sender(qp, dest, seg->sgid, seg->pkey))
		return false;

	/*
	 * The requester has sent the first parked packet again, and the page fault is slow.
	 * Drop the parked packets, so that this one gets an RNR NAK and the requester stops
	 * using up its retries on timeouts.
	 */
	if (psn == qp->resp.psn && psn != end && rivet_parked_too_long(qp)) {
		rivet_parked_clear(ep);
		return false;
	}

	if (psn == end)
		rivet_parked_add(ep, seg);
	else
		rivet_count(qp->counters, rivet_psn_is_before(psn, end) ?
			    RIVET_C_duplicate_request : RIVET_C_out_of_sequence);
	return true;
}
