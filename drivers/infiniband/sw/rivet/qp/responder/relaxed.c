// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Places the bytes of sends and writes out of order in regions with relaxed ordering, for the
 * strict rules of the responder's port.
 *
 * The last word of a message is placed at once, and a copy of the rest is held back. So a
 * program that polls that word, or a flag that a later write sets, sees old bytes.
 *
 * ibv_reg_mr(3) promises that a completion makes all earlier data visible, and that no atomic
 * is bypassed. So all held bytes are placed before a receive completes, before any other kind
 * of request runs, and before a segment is placed in order. The sender's completion waits
 * too: on the wire the ACK is delayed, and on the other transports the requester gets a
 * reference to wait on.
 */
#include "objects/memory/region.h"
#include "qp/responder/relaxed.h"
#include "qp/responder/responder.h"

#define RIVET_WORD		sizeof(u64)
#define RIVET_PIECE_SIZE	SZ_2K

/*
 * The most memory that held bytes may take, since one section must place all of them. Bytes
 * beyond this limit are placed at once.
 */
#define RIVET_MAX_UNLANDED	RIVET_SLICE

/* The longest delay of an ACK, if the responder's QP has no timeout to derive one from. */
#define RIVET_ACK_DELAY_NS	(32 * NSEC_PER_MSEC)

/* The bytes of a segment, on their way into a scatter list. */
struct placement {
	struct rivet_qp *qp;
	bool of_recv;
	const struct rvt_wqe_sge *sge;
	u32 offset;			/* from the start of @sge */
	u32 left;			/* bytes of the segment that remain */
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

/*
 * Returns whether all of the destination has relaxed ordering, in regions that hold their own
 * memory. A window or an on-demand region could lose the memory before the bytes are due.
 */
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

/*
 * Returns where to hold back the segment's bytes, or NULL to place them in order. The rules
 * are consulted only for the first segment of a message.
 */
static struct rivet_held_bytes *choose(struct rivet_qp *qp, const struct rivet_segment *seg)
{
	struct rivet_held_bytes *held = qp->history->held_bytes;
	struct rivet_decision hit;

	if (!seg->first)
		return held;

	hit = rivet_resp_ask_rules(qp, seg, rivet_opcode_number(seg->op), RIVET_FAULT_STRICT);
	return hit.rule ? held ?: rivet_held_bytes_begin(qp, hit) : NULL;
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

static void hold_back(const struct placement *at, struct rivet_held_bytes *held,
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
 * Splits the last range of a message. Its last eight bytes are placed now, and so is the
 * start of the aligned word in which they begin, because hardware never tears such a word.
 * The bytes before that are held back.
 */
static void split_last(const struct placement *at, struct rivet_held_bytes *held,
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
 * Sets when the held bytes will be placed. The time is fixed once the first message has
 * ended, so that a stream of messages cannot postpone it forever. A plain write waits twice
 * the rule's time, because a later write that sets its flag may itself be delayed by that
 * time.
 */
static void set_due(struct rivet_qp *qp, const struct rivet_segment *seg,
		    struct rivet_held_bytes *held)
{
	const struct rivet_retry_limits *limits = &qp->attrs.retry;
	u64 wait = seg->last && rivet_opcode_takes_recv(seg->op) ? held->lag_ns : 2 * held->lag_ns;

	if (held->whole)
		return;

	/*
	 * The requester's ACK timer runs while the ACK is delayed. Its timeout is unknown
	 * here but usually equals this QP's, so wait at most half of that.
	 */
	if (seg->path == RIVET_PATH_WIRE && rivet_is_reliable(qp->service))
		wait = min_t(u64, wait, limits->timeout ? rivet_timeout_ns(limits) / 2 :
							  RIVET_ACK_DELAY_NS);
	held->whole = seg->last;
	rivet_held_bytes_set_due(held, ktime_add_ns(ktime_get(), wait));
}

/**
 * rivet_relaxed_place() - place the payload of a send or a write out of order, if a rule says so
 * @qp: the responder
 * @seg: the segment
 * @sge: the receive's scatter list, or the write's target; it has been checked
 * @offset: where the payload goes in @sge
 * @data: the payload
 *
 * Return: true if the payload has been placed or held back. Otherwise all bytes that were
 * held earlier have been placed, and the caller is to place the payload.
 */
bool rivet_relaxed_place(struct rivet_qp *qp, struct rivet_segment *seg,
			 const struct rvt_wqe_sge *sge, u32 offset, const struct rivet_span *data)
{
	struct placement at = { qp, seg->op->action == RIVET_SEND, sge, offset, seg->length };
	struct rivet_cursor src = { .span = data };
	struct rivet_held_bytes *held = NULL;
	struct rvt_wqe_sge range;

	if (qp->service != RIVET_UD && at.left &&
	    (seg->path == RIVET_PATH_WIRE || seg->held_bytes) &&
	    is_relaxed(at))
		held = choose(qp, seg);
	if (!held) {
		rivet_held_bytes_place(qp);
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
		rivet_held_bytes_place(qp);
		return true;
	}
	set_due(qp, seg, held);
	if (seg->held_bytes)
		*seg->held_bytes = rivet_held_bytes_get(held);
	return true;
}

/*
 * Called before the responder looks at a segment. Places the held bytes unless @seg may
 * overtake them. Only a send or a write may, and not if that would complete receives out of
 * order or change the XRC SRQ. A reliable segment that is out of sequence is not executed, so
 * it changes nothing.
 */
void rivet_relaxed_arrive(struct rivet_qp *qp, const struct rivet_segment *seg)
{
	const struct rivet_held_bytes *held = qp->history->held_bytes;

	if (!held || (rivet_is_reliable(qp->service) && seg->psn != qp->resp.psn))
		return;
	if (seg->op->action > RIVET_WRITE || (held->has_wc && rivet_opcode_takes_recv(seg->op)) ||
	    (qp->service == RIVET_XRC && seg->srqn != held->srqn))
		rivet_held_bytes_place(qp);
}

/* Returns true if the receive's completion has been saved, to follow the bytes held back. */
bool rivet_relaxed_complete(struct rivet_qp *qp, const struct ib_wc *wc, bool solicited)
{
	struct rivet_held_bytes *held = qp->history->held_bytes;

	if (!held)
		return false;

	held->wc = *wc;
	held->solicited = solicited;
	held->has_wc = true;
	qp->resp.has_recv = false;
	return true;
}

/* Returns whether an ACK must wait for held bytes. If so, @task is kicked when it may be sent. */
bool rivet_relaxed_delays_ack(struct rivet_qp *qp, enum rivet_verdict verdict,
			      struct rivet_task *task)
{
	struct rivet_held_bytes *held = qp->history->held_bytes;

	if (!held || !held->whole)
		return false;
	if (verdict == RIVET_DONE)
		return rivet_held_bytes_await(held, task);

	/* A NAK is not delayed, and it acknowledges all earlier requests, so place their bytes. */
	rivet_held_bytes_place(qp);
	return false;
}
