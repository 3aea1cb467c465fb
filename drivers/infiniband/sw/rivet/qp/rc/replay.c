// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* How a reliable responder answers a duplicate request, without executing it again. */
#include "qp/endpoint.h"

/* Room in the queue for repeats, besides the QP's read depth. */
#define RIVET_SPARE_REPLIES 4

/* A read or an atomic that has been carried out. */
struct rivet_rd_atomic {
	u64 value;		/* a read's address, or what an atomic found */
	u32 length;
	u32 rkey;
	u32 psn;
	bool atomic;
};

/* A requester can repeat only what is within its read depth. */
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
 * Whether @reply repeats a request, or a part of a read; an atomic then gets its
 * result. Anything else would let a peer try keys without stopping the QP.
 */
static bool recognise(const struct rivet_rd_atomic_history *history, struct rivet_reply *reply,
		      enum ib_mtu mtu)
{
	const struct rivet_rd_atomic *past;
	u32 age, offset;

	/* The newest comes first, for PSNs go round. */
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
 * The requester has gone back to @psn, and will ask again for all that follows.
 * Until then it would throw those responses away.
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
	 * The first reply has waited long for a page. Without an RNR NAK the requester
	 * would spend all its retries meanwhile.
	 */
	if (unlikely(rivet_parked_too_long(qp)) && !rc->parked_count)
		ep->ops->send_ack(ep, RIVET_NOT_READY,
				  list_first_entry(&rc->replies, struct rivet_reply, node)->psn);
	return true;
}

/*
 * For a duplicate send or write. The ACK must not reach past a later read or atomic,
 * because the requester would conclude that the response to that one has been lost.
 */
void rivet_replay_ack(struct rivet_endpoint *ep, const struct rivet_segment *seg)
{
	bool before_read = rivet_psn_is_before(seg->psn, ep->rc.rd_atomic_end);

	/* No such request has been executed, and an invalid duplicate is dropped silently. */
	if (seg->op == &rivet_unknown_opcode)
		return;
	if (!(seg->ack_req || seg->last) || (ep->rc.owes && ep->rc.owed_verdict))
		return;
	rivet_replies_owe(ep, RIVET_DONE, before_read ? seg->psn : ep->qp->resp.psn - 1);
}
