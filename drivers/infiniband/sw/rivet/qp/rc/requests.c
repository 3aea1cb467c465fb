// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Passes an RC request packet to the responder, and decides which response it gets. */
#include "qp/endpoint.h"

static void note_done(struct rivet_endpoint *ep, const struct rivet_segment *seg,
		      struct rivet_reply *reply)
{
	struct rivet_rc_responder *rc = &ep->rc;

	rc->gap_reported = false;
	rc->msn += seg->last;
	/* A NAK that is still unsent is obsolete, now that its PSN has been executed. */
	if (rc->owed_verdict)
		rc->owes = false;

	if (!reply) {
		if (seg->ack_req)
			rivet_replies_owe(ep, RIVET_DONE, ep->qp->resp.psn - 1);
		/*
		 * PSN comparison wraps at 2^23. If rd_atomic_end fell that far behind it would
		 * seem to lie ahead, and rivet_replay_ack() would acknowledge too little.
		 */
		if (((seg->psn - rc->rd_atomic_end) & RIVET_PSN_MASK) > RIVET_PSN_MASK / 4)
			rc->rd_atomic_end = seg->psn;
		return;
	}

	rc->rd_atomic_end = ep->qp->resp.psn;
	reply->msn = rc->msn;
	rivet_replay_remember(rc->history, reply);
	rivet_replies_add(rc, reply);
}

/*
 * Allocates the reply and the replay history before the request is executed, because an atomic
 * cannot be undone if there is no memory for its result. Returns NULL if memory is short.
 */
static struct rivet_reply *new_reply(struct rivet_rc_responder *rc, const struct rivet_segment *seg)
{
	struct rivet_reply *reply;

	if (!rivet_replay_prepare(rc))
		return NULL;
	reply = rivet_task_zalloc(&rc->task, sizeof(*reply));
	if (!reply)
		return NULL;

	*reply = (struct rivet_reply){
		.range = seg->remote,
		.psn = seg->psn,
		.msn = rc->msn,
		.srqn = seg->srqn,
		.read = seg->op->action == RIVET_READ,
		.atomic = rivet_opcode_is_atomic(seg->op),
	};
	if (!seg->op->local_access)
		reply->range.length = 0;
	return reply;
}

/*
 * Executes a read or an atomic. A read is only checked here, and its data is fetched when the
 * reply is sent. An atomic's result goes into @reply.
 */
static enum rivet_verdict respond_into(struct rivet_qp *qp, const struct rivet_gid *dest,
				       struct rivet_segment *seg, struct rivet_reply *reply)
{
	struct rivet_span result = rivet_linear_span(&reply->original, sizeof(reply->original));
	enum rivet_verdict verdict;

	seg->data = reply->atomic ? &result : NULL;
	seg->length = seg->remote.length;
	verdict = rivet_respond_locked(qp, dest, seg);
	seg->data = NULL;
	return verdict;
}

/* Returns false if the request must wait for a page fault, whose end will kick the task. */
static bool execute(struct rivet_endpoint *ep, const struct rivet_gid *dest,
		    struct rivet_segment *seg)
{
	struct rivet_rc_responder *rc = &ep->rc;
	struct rivet_reply *reply = NULL;
	struct rivet_qp *qp = ep->qp;
	bool stopped = qp->state == IB_QPS_ERR;
	enum rivet_verdict verdict;

	if (seg->op->rd_atomic) {
		reply = new_reply(rc, seg);
		if (unlikely(!reply)) {
			rivet_count(qp->counters, RIVET_C_drop_not_sent);
			return true;
		}
		seg->rd_atomic_held = rc->rd_atomic_held;
	}

	qp->resp.accessor->task = &rc->task;
	verdict = seg->op->local_access ? respond_into(qp, dest, seg, reply) :
					  rivet_respond_locked(qp, dest, seg);
	if (unlikely(verdict == RIVET_PAGE_FAULT) && rivet_parked_too_long(qp))
		verdict = RIVET_NOT_READY;

	if (likely(verdict == RIVET_DONE)) {
		note_done(ep, seg, reply);
		reply = NULL;
	} else if (verdict == RIVET_PAGE_FAULT ||
		   (verdict == RIVET_DROPPED && !stopped && qp->state == IB_QPS_ERR)) {
		/*
		 * This request gets no response for now. Earlier ones may have left AckReq
		 * clear and relied on its ACK, so acknowledge them.
		 */
		rivet_replies_owe(ep, RIVET_DONE, qp->resp.psn - 1);
	} else if (seg->why.reason == RIVET_PSN_BEHIND) {
		if (!reply)
			rivet_replay_ack(ep, seg);
		else if (rivet_replay_reply(ep, reply))
			reply = NULL;
	} else if (verdict != RIVET_DROPPED &&
		   !(verdict == RIVET_BAD_SEQUENCE && rc->gap_reported)) {
		/* The packets that follow this one will be out of sequence, but get no NAK. */
		rc->gap_reported = true;
		rivet_replies_owe(ep, verdict, qp->resp.psn);
	}
	kfree(reply);

	if ((rc->owes || rc->reply_count) && rivet_replies_send(ep, RIVET_SLICE) == RIVET_MORE)
		rivet_task_kick(&rc->task);
	return verdict != RIVET_PAGE_FAULT;
}

/* Joined packets are parked one by one, since the copy of them all would be a large allocation. */
static noinline void park(struct rivet_endpoint *ep, const struct rivet_segment *seg, u32 packets)
{
	struct rivet_segment one;
	u32 i;

	if (packets == 1) {
		rivet_parked_add(ep, seg);
		return;
	}
	for (i = 0; i < packets; i++) {
		one = rivet_joined_packet(seg, i, packets);
		if (!rivet_parked_add(ep, &one)) {
			/* Those behind a lost packet would be out of sequence. */
			rivet_count_many(ep->qp->counters, RIVET_C_out_of_sequence,
					 packets - i - 1);
			break;
		}
	}
}

/* Several @packets come only while none is parked. */
void rivet_rc_take_request(struct rivet_endpoint *ep, const struct rivet_gid *dest,
			   struct rivet_segment *seg, u32 packets)
{
	if (unlikely(ep->rc.parked_count) && rivet_parked_take(ep, dest, seg))
		return;
	if (unlikely(!execute(ep, dest, seg)))
		park(ep, seg, packets);
}

/*
 * The packet's sender was checked when it arrived, so the addresses can come from the QP's
 * address vector. Returns false if the packet must stay parked.
 */
static bool execute_parked(struct rivet_endpoint *ep, const struct rivet_parked *parked)
{
	struct rivet_span payload = rivet_linear_span(parked->payload, parked->length);
	const struct rivet_av *av = &ep->qp->attrs.av;
	const struct rivet_gid *dest = rivet_port_source(ep->qp->port, av);
	struct rivet_segment seg = parked->seg;

	seg.sgid = (const union ib_gid *)av->dgid;
	seg.data = &payload;
	seg.why = rivet_why(RIVET_NO_REASON, 0);
	return !dest || execute(ep, dest, &seg);
}

static enum rivet_progress resume_parked(struct rivet_endpoint *ep, int budget)
{
	const struct rivet_qp *qp = ep->qp;
	struct rivet_parked *parked;
	u32 psn;

	while ((parked = list_first_entry_or_null(&ep->rc.parked, struct rivet_parked, node))) {
		if (budget <= 0)
			return RIVET_MORE;
		psn = qp->resp.psn;
		if (!execute_parked(ep, parked))
			break;

		/* execute() may have sent a whole slice of read responses, so end the turn. */
		budget -= RIVET_STEP_COST + parked->length;
		if (((qp->resp.psn - psn) & RIVET_PSN_MASK) > 1 || ep->rc.reply_count)
			budget = 0;
		rivet_parked_remove(ep, parked);
	}
	return RIVET_WORKED;
}

/* See struct rivet_task. */
static enum rivet_progress run(struct rivet_task *task, int budget, bool watched)
{
	struct rivet_endpoint *ep = container_of(task, struct rivet_endpoint, rc.task);
	enum rivet_progress progress;

	spin_lock(&ep->qp->resp.lock);
	progress = rivet_replies_send(ep, budget);
	if (unlikely(ep->rc.parked_count))
		progress = max(progress, resume_parked(ep, budget));
	spin_unlock(&ep->qp->resp.lock);
	return progress;
}

/* The caller has zeroed @ep, and has set its QP and its operations. */
void rivet_rc_responder_init(struct rivet_endpoint *ep)
{
	INIT_LIST_HEAD(&ep->rc.replies);
	INIT_LIST_HEAD(&ep->rc.parked);
	rivet_task_init(&ep->rc.task, ep->qp->task.workers, run);
}

/*
 * Called when the QP enters RESET, in a section and under both of the QP's locks. The QP still
 * has its old attributes.
 */
void rivet_rc_responder_reset(struct rivet_endpoint *ep)
{
	struct rivet_rc_responder *rc = &ep->rc;

	/*
	 * The program may have seen a message whose ACK is still unsent. Hardware would have
	 * sent that ACK already, and without it the peer's request would time out.
	 */
	if (rc->owes && !rc->reply_count)
		ep->ops->send_ack(ep, rc->owed_verdict, rc->owed_psn);
	rivet_replies_drop(rc);
	rivet_parked_clear(ep);
	kfree(rc->history);
	rc->history = NULL;
	rc->msn = 0;
	rc->gap_reported = false;
	rc->owes = false;
}
