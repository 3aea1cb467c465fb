// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Applies a cluster's partitions and link settings to a segment that is delivered without
 * packets. The segment crosses the sender's link and then the receiver's.
 */
#include <linux/random.h>

#include "base/rate.h"
#include "qp/requester/transit.h"

/* A held segment looks this often whether the settings have changed. */
#define RIVET_LINK_POLL_NS (100 * NSEC_PER_MSEC)

/* If no segment has looked for so long, the QPs that have booked the link are gone. */
#define RIVET_LINK_ABANDONED_NS (5 * RIVET_LINK_POLL_NS)

static bool are_two_hosts(const struct rivet_port *a, const struct rivet_port *b)
{
	return a->host.number && b->host.number && a->host.number != b->host.number &&
	       a->host.cluster == b->host.cluster;
}

/* The subnet manager may share a host's adapter, and must go on serving all sides. */
static bool is_subnet_management(const struct rivet_qp *qp, const struct rivet_segment *seg)
{
	struct rivet_cursor payload = { .span = seg->data };
	struct ib_mad_hdr hdr;

	if (!rivet_qp_is_special(&qp->ibqp) || seg->length < sizeof(hdr))
		return false;
	rivet_gather(&hdr, &payload, sizeof(hdr));
	return rivet_is_smp_class(hdr.mgmt_class) || hdr.mgmt_class == IB_MGMT_CLASS_SUBN_ADM;
}

static bool is_cut(const struct rivet_port *from, const struct rivet_port *to)
{
	return READ_ONCE(to->link.cut_from) & BIT_ULL(from->host.number - 1);
}

static bool draws_loss(const struct rivet_port *port)
{
	u32 loss = READ_ONCE(port->link.loss);

	return loss && reciprocal_scale(get_random_u32(), RIVET_FAULT_CERTAIN) < loss;
}

/* Decides whether one transmission from @from to @to is lost, and returns why. */
struct rivet_why rivet_hosts_lose(const struct rivet_port *from, const struct rivet_port *to)
{
	if (!are_two_hosts(from, to))
		return rivet_why(RIVET_NO_REASON, 0);
	if (is_cut(from, to))
		return rivet_why(RIVET_PARTITIONED, to->host.number);
	if (draws_loss(from))
		return rivet_why(RIVET_LINK_LOSS, from->host.number);
	if (draws_loss(to))
		return rivet_why(RIVET_LINK_LOSS, to->host.number);
	return rivet_why(RIVET_NO_REASON, 0);
}

static void await_link(struct rivet_host_link *link, ktime_t now)
{
	if (!READ_ONCE(link->bits_per_second) ||
	    now - atomic64_xchg(&link->last_awaited, now) < RIVET_LINK_ABANDONED_NS)
		return;
	atomic64_set(&link->sending_until, 0);
	atomic64_set(&link->receiving_until, 0);
}

static ktime_t book(struct rivet_host_link *link, bool sends, u32 bytes, ktime_t now)
{
	u64 rate = READ_ONCE(link->bits_per_second);

	if (!rate)
		return 0;
	return rivet_rate_book(sends ? &link->sending_until : &link->receiving_until, rate, bytes,
			       now);
}

/*
 * The delay counts from when the requester first saw the request in its ring. So requests that
 * were posted together travel together, as they do on a long cable.
 */
static ktime_t arrival_of(struct rivet_qp *qp, struct rivet_port *to,
			  const struct rivet_segment *seg, ktime_t now)
{
	u64 delay = READ_ONCE(qp->port->link.delay_ns) + READ_ONCE(to->link.delay_ns);
	struct rivet_link_wait *wait = &qp->history->link_wait;
	const struct rivet_ring *ring = &qp->req.ring;
	bool inbound = seg->op->local_access;
	ktime_t due;

	if (ring->take_pos >= wait->horizon) {
		wait->horizon = rivet_ring_pos(ring, rivet_ring_fill(ring));
		wait->since = now;
	}
	/* The result of a read or an atomic is there only after a round trip. */
	due = ktime_add_ns(wait->since, inbound ? 2 * delay : delay);

	/* Removing a device waits for its MADs, so they must not queue behind a slow stream. */
	if (rivet_qp_is_special(&qp->ibqp))
		return due;
	due = max(due, book(&qp->port->link, !inbound, seg->length, now));
	return is_cut(qp->port, to) ? due : max(due, book(&to->link, inbound, seg->length, now));
}

/* Returns whether the segment is still on its way, and if so arms the QP's timer. */
static bool is_held(struct rivet_qp *qp, struct rivet_port *to, const struct rivet_segment *seg)
{
	u32 changes = READ_ONCE(qp->port->link.changes) + READ_ONCE(to->link.changes);
	struct rivet_link_wait *wait = &qp->history->link_wait;
	ktime_t now = ktime_get();

	await_link(&qp->port->link, now);
	await_link(&to->link, now);
	if (!(qp->req.in_transit & RIVET_HELD_BY_LINK) || wait->changes != changes) {
		wait->changes = changes;
		wait->due = arrival_of(qp, to, seg, now);
	}
	if (!ktime_before(now, wait->due))
		return false;

	qp->req.in_transit |= RIVET_HELD_BY_LINK;
	rivet_task_kick_by(&qp->task, min(wait->due, now + (ktime_t)RIVET_LINK_POLL_NS));
	return true;
}

/* Like rivet_deliver_once(), but the links of the two hosts have their say first. */
enum rivet_verdict rivet_deliver_impaired(struct rivet_qp *qp, const struct rivet_gid *dest,
					  struct rivet_segment *seg, struct rivet_why no_answer)
{
	struct rivet_port *to = dest->port;
	bool applies = are_two_hosts(qp->port, to) && !is_subnet_management(qp, seg);
	struct rivet_why why;

	if (applies && is_held(qp, to, seg))
		return RIVET_BLOCKED;
	qp->req.in_transit &= ~RIVET_HELD_BY_LINK;
	if (!applies)
		return rivet_deliver_once(qp, dest, seg, no_answer);

	why = rivet_hosts_lose(qp->port, to);
	if (why.reason)
		return rivet_segment_drop(seg, qp->counters, why.reason, why.detail);

	if (!no_answer.reason)
		no_answer = rivet_hosts_lose(to, qp->port);
	if (no_answer.reason == RIVET_PARTITIONED)
		no_answer = rivet_why(RIVET_ANSWER_PARTITIONED, to->host.number);
	return rivet_deliver_once(qp, dest, seg, no_answer);
}
