// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Carries the verdicts of a reliable responder back, in the order of their PSNs, and
 * answers requests that come a second time. All under the responder's lock.
 */
#include "qp/responder/relaxed.h"
#include "qp/state.h"
#include "transport/wire/link.h"

/* Room in the queue for repeats, besides the QP's read depth. */
#define RIVET_SPARE_REPLIES 4

/*
 * The response to a read or an atomic. A read's memory is fetched as it goes out.
 * That to a flush or an atomic write is an empty read's.
 */
struct rivet_reply {
	struct list_head node;
	struct rvt_wqe_sge range;
	u64 original;
	u32 psn;		/* of its next packet */
	u32 offset;
	u32 msn;
	u32 srqn;
	bool read;
	bool atomic;
	bool repeat;
};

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

static struct rivet_packet packet_for(const struct rivet_link *link,
				      enum rivet_packet_type type, u32 psn, u32 msn)
{
	return (struct rivet_packet){
		.type = type,
		.service = link->qp->service,
		.pkey = IB_DEFAULT_PKEY_FULL,
		.dest_qpn = link->qp->attrs.dest_qpn,
		.psn = psn,
		.msn = msn,
	};
}

static void finish_burst(struct rivet_link *link, struct rivet_burst *burst)
{
	rivet_burst_end(burst);
	if (unlikely(burst->why.reason))
		rivet_count(link->qp->counters, rivet_reasons[burst->why.reason].drops);
}

static void send_alone(struct rivet_link *link, const struct rivet_packet *pkt, bool data)
{
	struct rivet_burst burst;

	rivet_link_respond(link, &burst, data);
	rivet_burst_add(&burst, pkt, NULL, false);
	finish_burst(link, &burst);
}

static void send_verdict(struct rivet_link *link, enum rivet_verdict verdict, u32 psn)
{
	struct rivet_packet pkt = packet_for(link, RIVET_ACKNOWLEDGE, psn, link->msn);

	pkt.verdict = verdict;
	pkt.rnr_timer = link->qp->attrs.min_rnr_timer;
	send_alone(link, &pkt, false);
}

static void owe(struct rivet_link *link, enum rivet_verdict verdict, u32 psn)
{
	link->owes = true;
	link->owes_last = link->qp->state == IB_QPS_ERR;
	link->owed_verdict = verdict;
	link->owed_psn = psn;
}

static void enqueue(struct rivet_link *link, struct rivet_reply *reply)
{
	list_add_tail(&reply->node, &link->replies);
	link->reply_count++;
	link->unanswered += !reply->repeat;
}

static void dequeue(struct rivet_link *link, struct rivet_reply *reply)
{
	list_del(&reply->node);
	link->reply_count--;
	link->unanswered -= !reply->repeat;
	kfree(reply);
}

static void drop_replies(struct rivet_link *link)
{
	struct rivet_reply *reply, *next;

	list_for_each_entry_safe(reply, next, &link->replies, node)
		dequeue(link, reply);
}

/* A repeat may be older than the region's end, and so must not stop the QP. */
static void refuse_read(struct rivet_link *link, struct rivet_reply *reply,
			struct rivet_why why)
{
	if (reply->repeat) {
		send_verdict(link, RIVET_NAK_ACCESS, reply->psn);
		dequeue(link, reply);
		return;
	}
	owe(link, rivet_respond_abort_read(link->qp, &reply->range, reply->psn, why), reply->psn);
	drop_replies(link);
}

/* Returns the bytes that it sent, or -EAGAIN if it waits for a page. */
static int send_read(struct rivet_link *link, struct rivet_reply *reply)
{
	struct rivet_packet pkt = packet_for(link, RIVET_READ_RESPONSE, reply->psn, reply->msn);
	u32 length = min_t(u32, reply->range.length - reply->offset, RIVET_BURST_BYTES);
	struct rivet_span span;
	struct rivet_cursor payload = { .span = &span };
	struct rivet_burst burst;
	struct rivet_why why = {};
	u32 left = length;

	if (reply->read)
		why = rivet_respond_fetch(link->qp, reply->srqn, &reply->range, reply->offset,
					  length, &span);
	if (unlikely(why.reason == RIVET_PAGE_ABSENT))
		return -EAGAIN;
	if (unlikely(why.reason)) {
		refuse_read(link, reply, why);
		return 0;
	}

	rivet_link_respond(link, &burst, true);
	do {
		pkt.length = min(left, rivet_mtu_bytes(link->qp->attrs.mtu));
		pkt.first = !reply->offset;
		reply->offset += pkt.length;
		pkt.last = reply->offset == reply->range.length;
		left -= pkt.length;
		rivet_burst_add(&burst, &pkt, &payload, left);
		pkt.psn++;
	} while (left);
	rivet_accessor_let_go(link->qp->resp.accessor);
	finish_burst(link, &burst);

	reply->psn = pkt.psn & RIVET_PSN_MASK;
	if (pkt.last)
		dequeue(link, reply);
	return length;
}

static int send_atomic(struct rivet_link *link, struct rivet_reply *reply)
{
	struct rivet_packet pkt = packet_for(link, RIVET_ATOMIC_RESPONSE, reply->psn, reply->msn);

	pkt.original = reply->original;
	send_alone(link, &pkt, true);
	dequeue(link, reply);
	return RIVET_ATOMIC_SIZE;
}

static enum rivet_progress send_owed(struct rivet_link *link, int budget)
{
	struct rivet_reply *reply;
	int sent;

	if (list_empty(&link->replies) && !link->owes)
		return RIVET_IDLE;

	/* A request that has stopped the QP leaves earlier ones their answers, and its own NAK. */
	if (unlikely(!(rivet_qp_permissions(link->qp) & RIVET_MAY_RESPOND)) &&
	    !(link->owes && link->owes_last))
		drop_replies(link);

	if (!rivet_txq_in_order(&link->responses, link->reply_count))
		return RIVET_WORKED;
	while ((reply = list_first_entry_or_null(&link->replies, struct rivet_reply, node))) {
		if (budget <= 0)
			return RIVET_MORE;
		if (!rivet_txq_has_room(&link->responses))
			return RIVET_WORKED;
		sent = reply->atomic ? send_atomic(link, reply) : send_read(link, reply);
		if (unlikely(sent < 0))
			return RIVET_WORKED;
		budget -= RIVET_STEP_COST + sent;
	}

	if (!link->owes || (rivet_fault_enabled() &&
			    rivet_relaxed_delays_ack(link->qp, link->owed_verdict, &link->task)))
		return RIVET_WORKED;
	send_verdict(link, link->owed_verdict, link->owed_psn);
	link->owes = false;
	return RIVET_WORKED;
}

/* See struct rivet_task. */
enum rivet_progress rivet_replies_run(struct rivet_task *task, int budget, bool watched)
{
	struct rivet_link *link = container_of(task, struct rivet_link, task);
	enum rivet_progress progress;

	spin_lock(&link->qp->resp.lock);
	progress = send_owed(link, budget);
	if (unlikely(!skb_queue_empty(&link->parked)))
		progress = max(progress, rivet_parked_resume(link, budget));
	spin_unlock(&link->qp->resp.lock);
	return progress;
}

/* The program may have seen a message whose ACK is being held back. Hardware's would be gone. */
void rivet_replies_reset(struct rivet_link *link)
{
	if (link->owes && list_empty(&link->replies))
		send_verdict(link, link->owed_verdict, link->owed_psn);
	drop_replies(link);
	kfree(link->history);
	link->history = NULL;
	link->msn = 0;
	link->gap_reported = false;
	link->owes = false;
}

static void remember(struct rivet_rd_atomic_history *history, const struct rivet_reply *reply)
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
static void rewind(struct rivet_link *link, u32 psn)
{
	struct rivet_reply *reply, *next;
	u32 packets;

	list_for_each_entry_safe(reply, next, &link->replies, node) {
		packets = rivet_packets(reply->range.length - reply->offset, link->qp->attrs.mtu);
		if (rivet_psn_is_before(psn, reply->psn + packets))
			dequeue(link, reply);
	}
}

/* Returns whether it has taken @reply. */
static bool repeat_reply(struct rivet_link *link, struct rivet_reply *reply)
{
	const struct rivet_qp *qp = link->qp;

	if (!recognise(link->history, reply, qp->attrs.mtu))
		return false;

	rewind(link, reply->psn);
	if (link->reply_count >= qp->attrs.max_dest_rd_atomic + RIVET_SPARE_REPLIES)
		return false;
	reply->repeat = true;
	enqueue(link, reply);

	/* Or the requester would run out of retries while the first of them waits. */
	if (unlikely(rivet_parked_too_long(qp)) && skb_queue_empty(&link->parked))
		send_verdict(link, RIVET_NOT_READY,
			     list_first_entry(&link->replies, struct rivet_reply, node)->psn);
	return true;
}

/* An ACK past a read would tell the requester that the response is lost again. */
static void repeat_ack(struct rivet_link *link, const struct rivet_packet *pkt)
{
	/* No such request has been executed, and an invalid duplicate is dropped silently. */
	if (pkt->op == &rivet_unknown_opcode)
		return;
	if (!(pkt->ack_req || pkt->last) || (link->owes && link->owed_verdict))
		return;
	owe(link, RIVET_DONE, rivet_psn_is_before(pkt->psn, link->rd_atomic_end) ?
			      pkt->psn : link->qp->resp.psn - 1);
}

static void note_done(struct rivet_link *link, const struct rivet_packet *pkt,
		      struct rivet_reply *reply)
{
	link->gap_reported = false;
	link->msn += pkt->last;
	if (link->owed_verdict)
		link->owes = false;

	if (!reply) {
		if (pkt->ack_req)
			owe(link, RIVET_DONE, pkt->psn);
		/* Keep it behind, or half of the PSNs later it would seem ahead. */
		if (((pkt->psn - link->rd_atomic_end) & RIVET_PSN_MASK) > RIVET_PSN_MASK / 4)
			link->rd_atomic_end = pkt->psn;
		return;
	}

	link->rd_atomic_end = link->qp->resp.psn;
	reply->msn = link->msn;
	remember(link->history, reply);
	enqueue(link, reply);
}

/* A request runs only if it can be answered again. NULL if memory is short. */
static struct rivet_reply *new_reply(struct rivet_link *link, const struct rivet_packet *pkt)
{
	struct rivet_reply *reply;

	if (!link->history)
		link->history = rivet_task_zalloc(&link->task, sizeof(*link->history));
	if (!link->history)
		return NULL;

	reply = rivet_task_zalloc(&link->task, sizeof(*reply));
	if (!reply)
		return NULL;

	*reply = (struct rivet_reply){
		.range = pkt->remote,
		.psn = pkt->psn,
		.msn = link->msn,
		.srqn = pkt->srqn,
		.read = pkt->op->action == RIVET_READ,
		.atomic = rivet_opcode_is_atomic(pkt->op),
	};
	if (!pkt->op->local_access)
		reply->range.length = 0;
	return reply;
}

/*
 * Has the responder judge a request, and sends what follows from that. Returns
 * false if it is to be judged again when the link's task is kicked.
 */
bool rivet_replies_take(struct rivet_link *link, struct rivet_arrival *in)
{
	const struct rivet_packet *pkt = &in->pkt;
	struct rivet_segment *seg = &in->seg;
	bool stopped = link->qp->state == IB_QPS_ERR;
	struct rivet_reply *reply = NULL;
	enum rivet_verdict verdict;

	if (pkt->op->rd_atomic) {
		reply = new_reply(link, pkt);
		if (unlikely(!reply)) {
			rivet_count(link->qp->counters, RIVET_C_drop_not_sent);
			return true;
		}
		seg->unanswered = link->unanswered;
	}
	if (pkt->op->local_access) {
		in->spans[0] = rivet_linear_span(&reply->original, sizeof(reply->original));
		seg->data = reply->atomic ? in->spans : NULL;
		seg->length = pkt->remote.length;
	}

	link->qp->resp.accessor->task = &link->task;
	verdict = rivet_respond_locked(link->qp, in->dest, seg);
	if (unlikely(verdict == RIVET_PAGE_FAULT) && rivet_parked_too_long(link->qp))
		verdict = RIVET_NOT_READY;

	if (likely(verdict == RIVET_DONE)) {
		note_done(link, pkt, reply);
		reply = NULL;
	} else if (verdict == RIVET_PAGE_FAULT ||
		   (verdict == RIVET_DROPPED && !stopped && link->qp->state == IB_QPS_ERR)) {
		/* Earlier requests may have left it to this one to ask for their answer. */
		owe(link, RIVET_DONE, link->qp->resp.psn - 1);
	} else if (seg->why.reason == RIVET_PSN_BEHIND) {
		if (!reply)
			repeat_ack(link, pkt);
		else if (repeat_reply(link, reply))
			reply = NULL;
	} else if (verdict != RIVET_DROPPED &&
		   !(verdict == RIVET_BAD_SEQUENCE && link->gap_reported)) {
		/* All that is already under way will be out of sequence too. */
		link->gap_reported = true;
		owe(link, verdict, link->qp->resp.psn);
	}
	kfree(reply);

	if (send_owed(link, RIVET_SLICE) == RIVET_MORE)
		rivet_task_kick(&link->task);
	return verdict != RIVET_PAGE_FAULT;
}
