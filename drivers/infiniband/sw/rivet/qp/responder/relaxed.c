// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Has sends and writes land out of order in regions with relaxed ordering, for the
 * strict rules of the responder's port.
 *
 * The last word of a message lands at once, and a copy of the rest is held back. So
 * a program that polls that word, or a flag that a later write sets, sees old bytes.
 *
 * ibv_reg_mr(3) promises that a completion makes all earlier data visible, and that
 * no atomic is bypassed. So everything lands before a receive completes, before any
 * other kind of request runs, and before a byte lands in order. The sender's
 * completion waits too: on the wire the ACK is held back, and elsewhere the
 * requester is given a reference to wait on.
 */
#include "objects/memory/region.h"
#include "qp/responder/relaxed.h"
#include "qp/responder/responder.h"

#define RIVET_WORD		sizeof(u64)
#define RIVET_PIECE_SIZE	SZ_2K

/* It all lands within one section. What comes beyond this overtakes it. */
#define RIVET_MAX_UNLANDED	RIVET_SLICE

/* How long an ACK may wait at a QP that has no timeout of its own. */
#define RIVET_ACK_DELAY_NS	(32 * NSEC_PER_MSEC)

/* The bytes of a segment, on their way into a scatter list. */
struct placement {
	struct rivet_qp *qp;
	bool of_recv;
	const struct rvt_wqe_sge *sge;
	u32 offset;			/* in that list */
	u32 left;
};

/* Takes the next bytes that lie in one scatter entry. The responder has checked the list. */
static struct rvt_wqe_sge next_range(struct placement *at)
{
	struct rvt_wqe_sge range;

	while (at->offset >= at->sge->length)
		at->offset -= at->sge++->length;

	range.addr = at->sge->addr + at->offset;
	range.length = min(at->left, at->sge->length - at->offset);
	range.lkey = at->sge->lkey;
	at->offset += range.length;
	at->left -= range.length;
	return range;
}

/* A window or an on-demand region may not have the memory any more when the bytes are due. */
static bool is_relaxed(struct placement at)
{
	const struct rivet_pd *pd = rivet_piece_pd(at.qp, at.of_recv);
	struct rivet_region *region;

	while (at.left)
		if (rivet_region_find(pd, next_range(&at).lkey, &region).reason ||
		    region->kind >= RIVET_REGION_DMA ||
		    !(region->access & IB_ACCESS_RELAXED_ORDERING))
			return false;
	return true;
}

/* The rules are asked once for a message. NULL if the segment is to land in order. */
static struct rivet_unlanded *choose(struct rivet_qp *qp, const struct rivet_segment *seg)
{
	struct rivet_unlanded *held = qp->history->unlanded;
	struct rivet_decision hit;

	if (!seg->first)
		return held;

	hit = rivet_resp_ask_rules(qp, seg, rivet_opcode_number(seg->op), RIVET_FAULT_STRICT);
	return hit.rule ? held ?: rivet_unlanded_begin(qp, hit) : NULL;
}

static void store_now(const struct placement *at, struct rvt_wqe_sge range,
		      struct rivet_cursor *src)
{
	u32 left = range.length;
	const void *bytes;

	for (; left; left -= range.length, range.addr += range.length) {
		range.length = left;
		bytes = rivet_cursor_peek(src, &range.length);
		rivet_piece_store(at->qp, &range, at->of_recv, bytes);
		src->offset += range.length;
	}
}

static void hold_back(const struct placement *at, struct rivet_unlanded *held,
		      struct rvt_wqe_sge range, struct rivet_cursor *src)
{
	struct rivet_piece *piece;
	u32 left = range.length;
	size_t size;

	for (; left; left -= range.length, range.addr += range.length) {
		range.length = min_t(u32, left, RIVET_PIECE_SIZE - range.addr % RIVET_PIECE_SIZE);
		size = struct_size(piece, bytes, range.length);
		piece = held->size + size > RIVET_MAX_UNLANDED ? NULL :
			kmalloc(size, GFP_ATOMIC | __GFP_NOWARN);
		if (!piece) {
			store_now(at, range, src);
			continue;
		}

		piece->range = range;
		piece->of_recv = at->of_recv;
		rivet_gather(piece->bytes, src, range.length);
		list_add_tail(&piece->node, &held->pieces);
		held->size += size;
	}
}

/*
 * For the last range of a message. Its last eight bytes land now, along with the
 * start of the aligned word that they begin in: hardware never tears such a word.
 */
static void split_last(const struct placement *at, struct rivet_unlanded *held,
		       struct rvt_wqe_sge range, struct rivet_cursor *src)
{
	struct rvt_wqe_sge tail = range;
	u8 bytes[2 * RIVET_WORD];

	tail.length = min_t(u32, range.length,
			    RIVET_WORD + (range.addr + range.length) % RIVET_WORD);
	range.length -= tail.length;
	tail.addr += range.length;

	hold_back(at, held, range, src);
	rivet_gather(bytes, src, tail.length);
	rivet_piece_store(at->qp, &tail, at->of_recv, bytes);
}

/*
 * The time counts from the end of the first message, so that a stream cannot put
 * the landing off for good. A write waits twice the rule's time, because the write
 * of its flag may itself start that time late.
 */
static void set_due(struct rivet_qp *qp, const struct rivet_segment *seg,
		    struct rivet_unlanded *held)
{
	const struct rivet_retry_limits *limits = &qp->attrs.retry;
	u64 wait = seg->last && rivet_opcode_takes_recv(seg->op) ? held->lag_ns : 2 * held->lag_ns;

	if (held->whole)
		return;

	/* The requester's timer runs while the ACK waits. Its timeout is usually the same. */
	if (seg->path == RIVET_PATH_WIRE && rivet_is_reliable(qp->service))
		wait = min_t(u64, wait, limits->timeout ? rivet_timeout_ns(limits) / 2 :
							  RIVET_ACK_DELAY_NS);
	held->whole = seg->last;
	rivet_unlanded_set_due(held, ktime_add_ns(ktime_get(), wait));
}

/**
 * rivet_relaxed_place() - come before the payload of a send or a write lands
 * @qp: the responder
 * @seg: the segment
 * @sge: the receive's scatter list, or the write's target; it has been checked
 * @offset: where the payload goes in that
 * @data: the payload
 *
 * Return: false if the caller is to place it. Nothing is held back then.
 */
bool rivet_relaxed_place(struct rivet_qp *qp, struct rivet_segment *seg,
			 const struct rvt_wqe_sge *sge, u32 offset, const struct rivet_span *data)
{
	struct placement at = { qp, seg->op->action == RIVET_SEND, sge, offset, seg->length };
	struct rivet_cursor src = { .span = data };
	struct rivet_unlanded *held = NULL;
	struct rvt_wqe_sge range;

	if (qp->service != RIVET_UD && at.left && (seg->path == RIVET_PATH_WIRE || seg->unlanded) &&
	    is_relaxed(at))
		held = choose(qp, seg);
	if (!held) {
		rivet_unlanded_land(qp);
		return false;
	}

	rivet_spans_count(data, at.left);
	while (at.left) {
		range = next_range(&at);
		if (at.left || !seg->last)
			hold_back(&at, held, range, &src);
		else
			split_last(&at, held, range, &src);
	}

	if (list_empty(&held->pieces)) {
		rivet_unlanded_land(qp);
		return true;
	}
	set_due(qp, seg, held);
	if (seg->unlanded)
		*seg->unlanded = rivet_unlanded_get(held);
	return true;
}

/*
 * Comes before the responder looks at a segment. Only sends and writes overtake what is
 * held back, and receives complete in order. A duplicate executes nothing, so it can pass.
 */
void rivet_relaxed_arrive(struct rivet_qp *qp, const struct rivet_segment *seg)
{
	const struct rivet_unlanded *held = qp->history->unlanded;

	if (!held || (rivet_is_reliable(qp->service) && seg->psn != qp->resp.psn))
		return;
	if (seg->op->action > RIVET_WRITE || (held->has_wc && rivet_opcode_takes_recv(seg->op)) ||
	    (qp->service == RIVET_XRC && seg->srqn != held->srqn))
		rivet_unlanded_land(qp);
}

/* For a receive that has been filled. Returns true if it completes when its bytes land. */
bool rivet_relaxed_complete(struct rivet_qp *qp, const struct ib_wc *wc, bool solicited)
{
	struct rivet_unlanded *held = qp->history->unlanded;

	if (!held)
		return false;

	held->wc = *wc;
	held->solicited = solicited;
	held->has_wc = true;
	qp->resp.has_recv = false;
	return true;
}

/* Whether the wire must keep a verdict back. @task is then kicked when it may go. */
bool rivet_relaxed_delays_ack(struct rivet_qp *qp, enum rivet_verdict verdict,
			      struct rivet_task *task)
{
	struct rivet_unlanded *held = qp->history->unlanded;

	if (!held || !held->whole)
		return false;
	if (verdict == RIVET_DONE)
		return rivet_unlanded_await(held, task);

	/* A NAK cannot wait, and it acknowledges all before it. */
	rivet_unlanded_land(qp);
	return false;
}
