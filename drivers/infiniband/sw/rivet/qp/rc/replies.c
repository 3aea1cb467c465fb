// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The queue of a reliable responder's replies, and the ACK or NAK that waits behind them. */
#include "qp/endpoint.h"
#include "qp/responder/relaxed.h"
#include "qp/state.h"

/*
 * Records an ACK or a NAK for rivet_replies_send(). Either one acknowledges all earlier packets
 * (IBA 9.7.5.1.2), so only the latest is kept.
 */
void rivet_replies_owe(struct rivet_endpoint *ep, enum rivet_verdict verdict, u32 psn)
{
	ep->rc.owes = true;
	ep->rc.owes_last = ep->qp->state == IB_QPS_ERR;
	ep->rc.owed_verdict = verdict;
	ep->rc.owed_psn = psn;
}

void rivet_replies_add(struct rivet_rc_responder *rc, struct rivet_reply *reply)
{
	list_add_tail(&reply->node, &rc->replies);
	rc->reply_count++;
	rc->rd_atomic_held += !reply->repeat;
}

/* Also frees @reply. */
void rivet_replies_remove(struct rivet_rc_responder *rc, struct rivet_reply *reply)
{
	list_del(&reply->node);
	rc->reply_count--;
	rc->rd_atomic_held -= !reply->repeat;
	kfree(reply);
}

void rivet_replies_drop(struct rivet_rc_responder *rc)
{
	struct rivet_reply *reply, *next;

	list_for_each_entry_safe(reply, next, &rc->replies, node)
		rivet_replies_remove(rc, reply);
}

/*
 * Handles a read whose memory fails its checks while the response is being sent. The program
 * may rightly have deregistered the region before a duplicate arrives, so a duplicate gets a
 * NAK but does not put the QP into ERR.
 */
static void refuse_read(struct rivet_endpoint *ep, struct rivet_reply *reply, struct rivet_why why)
{
	if (reply->repeat) {
		ep->ops->send_ack(ep, RIVET_NAK_ACCESS, reply->psn);
		rivet_replies_remove(&ep->rc, reply);
		return;
	}
	rivet_replies_owe(ep, rivet_respond_abort_read(ep->qp, &reply->range, reply->psn, why),
			  reply->psn);
	rivet_replies_drop(&ep->rc);
}

/* Returns the bytes that it has sent, or -EAGAIN if it waits for a page or for its pace. */
static int send_read(struct rivet_endpoint *ep, struct rivet_reply *reply)
{
	u32 most = ep->ops->may_send_read(ep, reply);
	u32 length = min(reply->range.length - reply->offset, most);
	struct rivet_qp *qp = ep->qp;
	struct rivet_why why = {};
	struct rivet_span span;

	if (!most)
		return -EAGAIN;
	if (reply->read)
		why = rivet_respond_resolve_read(qp, reply->srqn, &reply->range, reply->offset,
						 length, &span);
	if (unlikely(why.reason == RIVET_PAGE_ABSENT))
		return -EAGAIN;
	if (unlikely(why.reason)) {
		refuse_read(ep, reply, why);
		return 0;
	}

	ep->ops->send_read(ep, reply, &span, length);
	rivet_accessor_unlock(qp->resp.accessor);

	reply->offset += length;
	reply->psn = (reply->psn + rivet_packets(length, qp->attrs.mtu)) & RIVET_PSN_MASK;
	if (reply->offset == reply->range.length)
		rivet_replies_remove(&ep->rc, reply);
	return length;
}

static int send_atomic(struct rivet_endpoint *ep, struct rivet_reply *reply)
{
	ep->ops->send_atomic(ep, reply);
	rivet_replies_remove(&ep->rc, reply);
	return RIVET_ATOMIC_SIZE;
}

/* Sends replies for about @budget of work. Once none is left, it sends the pending ACK or NAK. */
enum rivet_progress rivet_replies_send(struct rivet_endpoint *ep, int budget)
{
	struct rivet_rc_responder *rc = &ep->rc;
	struct rivet_reply *reply;
	int sent;

	if (list_empty(&rc->replies) && !rc->owes)
		return RIVET_IDLE;

	/*
	 * A QP that may not respond drops its replies. But if a request put it into ERR, the
	 * replies to earlier requests are still sent, so that the requester blames the right
	 * one.
	 */
	if (unlikely(!(rivet_qp_permissions(ep->qp) & RIVET_MAY_RESPOND)) &&
	    !(rc->owes && rc->owes_last))
		rivet_replies_drop(rc);

	while ((reply = list_first_entry_or_null(&rc->replies, struct rivet_reply, node))) {
		if (budget <= 0)
			return RIVET_MORE;
		if (!ep->ops->may_respond(ep, true))
			return RIVET_WORKED;
		sent = reply->atomic ? send_atomic(ep, reply) : send_read(ep, reply);
		if (unlikely(sent < 0))
			return RIVET_WORKED;
		budget -= RIVET_STEP_COST + sent;
	}

	if (!rc->owes || !ep->ops->may_respond(ep, false) ||
	    (rivet_fault_enabled() &&
	     rivet_relaxed_delays_ack(ep->qp, rc->owed_verdict, &rc->task)))
		return RIVET_WORKED;
	ep->ops->send_ack(ep, rc->owed_verdict, rc->owed_psn);
	rc->owes = false;
	return RIVET_WORKED;
}
