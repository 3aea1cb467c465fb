// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* How a reliable responder answers a duplicate request, without executing it again. */
#include "qp/endpoint.h"

/* How many replies to duplicates the queue can hold beyond max_dest_rd_atomic. */
#define RIVET_SPARE_REPLIES 4

/* A read or an atomic that has been carried out. */
struct rivet_rd_atomic {
	u64 value;		/* a read's address, or what an atomic found */
	u32 length;
	u32 rkey;
	u32 psn;
	bool atomic;
};

/*
 * The latest reads and atomics, under the responder's lock. A requester has at most
 * RIVET_MAX_RD_ATOMIC of them outstanding, so it never repeats an older one.
 */
struct rivet_rd_atomic_history {
	u32 count;
	u32 next;
	struct rivet_rd_atomic ring[RIVET_MAX_RD_ATOMIC];
};

/* Makes room to remember a read or an atomic. Returns false if memory is short. */
bool rivet_replay_prepare(struct rivet_rc_responder *rc)
{
	if (!rc->history)
		rc->history = rivet_task_zalloc(&rc->task, sizeof(*rc->history));
	return rc->history;
}

void rivet_replay_remember(struct rivet_rd_atomic_history *history, const struct rivet_reply *reply)
{
	history->ring[history->next] = (struct rivet_rd_atomic){
		.value = reply->atomic ? reply->original : reply->range.addr,
		.length = reply->range.length,
		.rkey = reply->range.lkey,
		.psn = reply->psn,
		.atomic = reply->atomic,
	};
	history->next = (history->next + 1) % RIVET_MAX_RD_ATOMIC;
	history->count += history->count < RIVET_MAX_RD_ATOMIC;
}

/*
 * Whether @reply is for a remembered atomic, whose result it then gets, or for all or part of a
 * remembered read. Other duplicates must be dropped: a refused duplicate does not put the QP
 * into ERR, so a peer could use them to guess keys.
 */
static bool recognise(const struct rivet_rd_atomic_history *history, struct rivet_reply *reply,
		      enum ib_mtu mtu)
{
	const struct rivet_rd_atomic *past;
	u32 age, offset;

	/* PSNs wrap, so two entries can have the same one. Search from the newest. */
	for (age = 1; age <= history->count; age++) {
		past = &history->ring[(history->next - age) % RIVET_MAX_RD_ATOMIC];
		offset = (reply->psn - past->psn) & RIVET_PSN_MASK;
		if (offset >= rivet_packets(past->length, mtu))
			continue;

		offset <<= rivet_mtu_shift(mtu);
		reply->original = past->value;
		return past->atomic == reply->atomic && past->rkey == reply->range.lkey &&
		       (past->atomic || (reply->range.addr == past->value + offset &&
					 reply->range.length <= past->length - offset));
	}
	return false;
}

/*
 * Drops the queued replies that reach @psn or beyond. The requester has gone back to @psn, so
 * it would discard those responses and request them again.
 */
static void rewind(struct rivet_endpoint *ep, u32 psn)
{
	struct rivet_reply *reply, *next;
	u32 packets;

	list_for_each_entry_safe(reply, next, &ep->rc.replies, node) {
		packets = rivet_packets(reply->range.length - reply->offset, ep->qp->attrs.mtu);
		if (rivet_psn_is_before(psn, reply->psn + packets))
			rivet_replies_remove(&ep->rc, reply);
	}
}

/* For a duplicate read or atomic. Returns true if it has queued @reply, and so owns it. */
bool rivet_replay_reply(struct rivet_endpoint *ep, struct rivet_reply *reply)
{
	struct rivet_rc_responder *rc = &ep->rc;
	const struct rivet_qp *qp = ep->qp;

	if (!recognise(rc->history, reply, qp->attrs.mtu))
		return false;

	rewind(ep, reply->psn);
	if (rc->reply_count >= qp->attrs.max_dest_rd_atomic + RIVET_SPARE_REPLIES)
		return false;
	reply->repeat = true;
	rivet_replies_add(rc, reply);

	/*
	 * The first reply has waited long for a page fault. Send an RNR NAK, or the requester
	 * would use up its retries on timeouts.
	 */
	if (unlikely(rivet_parked_too_long(qp)) && !rc->parked_count)
		ep->ops->send_ack(ep, RIVET_NOT_READY,
				  list_first_entry(&rc->replies, struct rivet_reply, node)->psn);
	return true;
}

/*
 * Acknowledges a duplicate send or write again (IBA C9-105). The ACK must not cover a later
 * read or atomic, because the requester would conclude that the response to that one has been
 * lost.
 */
void rivet_replay_ack(struct rivet_endpoint *ep, const struct rivet_segment *seg)
{
	bool before_read = rivet_psn_is_before(seg->psn, ep->rc.rd_atomic_end);

	/* An unknown opcode cannot repeat an executed request, so it is dropped silently. */
	if (seg->op == &rivet_unknown_opcode)
		return;
	if (!(seg->ack_req || seg->last) || (ep->rc.owes && ep->rc.owed_verdict))
		return;
	rivet_replies_owe(ep, RIVET_DONE, before_read ? seg->psn : ep->qp->resp.psn - 1);
}
