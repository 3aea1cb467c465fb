// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Runs a send queue. Where a segment's verdict comes at once, or none is needed,
 * requests go one at a time. The other case is in pipeline.c.
 */
#include "objects/port/av.h"
#include "qp/requester/pipeline.h"
#include "qp/requester/request.h"

/* The vector comes from the ring, so its program can name any GID there. */
static bool address_datagram(struct rivet_qp *qp)
{
	const struct rivet_av *av = &qp->req.wqe->ud.av;

	if (unlikely(!rivet_av_is_within(av, qp->port, &qp->history->nets))) {
		rivet_request_fail(qp, IB_WC_LOC_QP_OP_ERR,
				   rivet_why_in(RIVET_IN_REQUEST, rivet_why(RIVET_FOREIGN_GID, 0)));
		return false;
	}
	qp->transport = qp->port->ops->choose_transport(qp->port, av, &qp->peer_net);
	return true;
}

/* Copies and checks the oldest request. Returns false if that is the end of it. */
static __always_inline bool start(struct rivet_qp *qp, const struct rivet_swqe *entry)
{
	enum rivet_reason reason = rivet_request_copy(qp, entry);
	struct rivet_requester *req = &qp->req;

	if (unlikely(reason)) {
		rivet_request_reject(qp, reason);
		return false;
	}

	req->offset = 0;
	req->retries = (struct rivet_retries){};
	req->started = rivet_request_begin(qp);
	if (unlikely(rivet_opcode_is_local(req->op))) {
		rivet_request_finish_local(qp);
		return false;
	}
	return qp->service != RIVET_UD || address_datagram(qp);
}

static void note_refusal(struct rivet_qp *qp, enum rivet_verdict verdict,
			 const struct rivet_segment *seg)
{
	struct rivet_incident *last = &qp->history->refusal;
	ktime_t since = last->time;

	/* The rest of an unreliable message is lost only because this part was. */
	if (!rivet_is_reliable(qp->service)) {
		if (qp->req.retries.lost)
			return;
		qp->req.retries.lost = 1;
	}

	/* A stall dates from the first time that its segment was refused. */
	if (!last->why.reason || last->psn != seg->psn)
		since = ktime_get_boottime();
	*last = rivet_request_incident(qp, seg->why);
	last->time = since;

	if (!rivet_is_reliable(qp->service) || verdict == RIVET_DROPPED)
		qp->req.counts.lost++;
	else if (verdict == RIVET_BAD_SEQUENCE)
		rivet_count(qp->counters, RIVET_C_packet_seq_err);
}

/* Returns whether the segment counts as sent. */
static noinline __cold bool
act_on(struct rivet_qp *qp, enum rivet_verdict verdict, const struct rivet_segment *seg)
{
	struct rivet_requester *req = &qp->req;
	struct rivet_outcome outcome;

	if (verdict != RIVET_DONE)
		note_refusal(qp, verdict, seg);
	if (!rivet_is_reliable(qp->service))
		return true;

	if (verdict == RIVET_DROPPED || verdict == RIVET_BAD_SEQUENCE)
		outcome = rivet_judge_with_probes(&qp->attrs.retry, &req->retries);
	else
		outcome = rivet_judge(verdict, seg->rnr_timer, &qp->attrs.retry, &req->retries);
	if (!outcome.wait_ns) {
		if (outcome.status)
			rivet_request_fail(qp, outcome.status, seg->why);
		return !outcome.status;
	}

	if (verdict == RIVET_NOT_READY)
		rivet_count(qp->counters, RIVET_C_rnr_nak_retry_err);
	req->waiting = true;
	req->after_wait = outcome.status;
	req->probing = outcome.probe;
	req->deadline = KTIME_MAX;
	if (outcome.wait_ns != RIVET_WAIT_FOREVER) {
		req->deadline = ktime_add_ns(ktime_get(), outcome.wait_ns);
		rivet_task_kick_at(&qp->task, req->deadline);
	}
	return false;
}

/* The timer has run out. Returns whether to send the segment again. */
static noinline __cold bool end_wait(struct rivet_qp *qp)
{
	struct rivet_why why = qp->history->refusal.why;
	struct rivet_requester *req = &qp->req;

	req->waiting = false;
	if (req->after_wait) {
		rivet_request_fail(qp, req->after_wait, why);
		return false;
	}

	if (why.reason == RIVET_PAGE_ABSENT)
		return true;
	rivet_request_count_retry(qp, req->psn, why);
	if (!rivet_reason_is_rnr(why.reason))
		rivet_count(qp->counters, req->probing ? RIVET_C_roce_adp_retrans :
							 RIVET_C_local_ack_timeout_err);
	return true;
}

/*
 * The segment's local memory has been refused. Hardware looks at a read's or an
 * atomic's only when the response comes, so the peer's verdict comes first, and an
 * atomic takes effect.
 */
static noinline __cold int fail_locally(struct rivet_qp *qp, struct rivet_outgoing *out,
					struct rivet_why why)
{
	struct rivet_segment *seg = &out->seg;
	enum rivet_verdict verdict;
	u64 unwanted;

	if (seg->op->local_access) {
		out->spans[0] = rivet_linear_span(&unwanted, sizeof(unwanted));
		seg->data = seg->op->action == RIVET_READ ? NULL : out->spans;
		verdict = rivet_request_transmit(qp, seg);
		if (verdict == RIVET_BLOCKED)
			return RIVET_STEP_PARKED;
		if (!act_on(qp, verdict, seg))
			return RIVET_STEP_COST;
	}
	rivet_request_fail(qp, IB_WC_LOC_PROT_ERR, why);
	return RIVET_STEP_COST;
}

static __always_inline int send_segment(struct rivet_qp *qp)
{
	struct rivet_outgoing *out = this_cpu_ptr(&rivet_outgoing);
	struct rivet_requester *req = &qp->req;
	struct rivet_segment *seg = &out->seg;
	enum rivet_verdict verdict;
	struct rivet_why why;

	rivet_request_cut(qp, seg, rivet_inject_limit(req->offset, qp->transport->max_segment));
	seg->psn = req->psn;
	seg->data = out->spans;
	why = rivet_request_data(qp, req->ring.take_pos, seg->length, out->spans);
	if (unlikely(why.reason))
		return why.reason == RIVET_PAGE_ABSENT ? RIVET_STEP_PARKED :
							 fail_locally(qp, out, why);

	verdict = rivet_request_transmit(qp, seg);
	if (unlikely(!rivet_is_plain_success(verdict, &req->retries))) {
		if (verdict == RIVET_BLOCKED)
			return RIVET_STEP_PARKED;
		if (!act_on(qp, verdict, seg))
			return RIVET_STEP_COST;
	}

	rivet_request_count(qp, seg);
	req->psn = rivet_psn_after(seg);
	req->offset += seg->length;
	if (seg->last)
		rivet_request_complete(qp, IB_WC_SUCCESS);
	if (qp->service == RIVET_UD)
		return (RIVET_STEP_COST + seg->length) * (min_t(u32, seg->members, U16_MAX) + 1);
	return RIVET_STEP_COST + seg->length;
}

static noinline __cold bool flush_send(struct rivet_qp *qp)
{
	const struct rivet_swqe *entry;

	if (rivet_injecting())
		rivet_inject_flush(qp);
	if (qp->req.pipeline)
		rivet_pipeline_clear(qp->req.pipeline);
	if (!qp->req.op) {
		entry = rivet_request_peek(qp);
		if (!entry)
			return false;
		rivet_request_copy(qp, entry);
	}
	rivet_qp_count_error(qp, RIVET_REQUESTER, IB_WC_WR_FLUSH_ERR);
	rivet_request_complete(qp, IB_WC_WR_FLUSH_ERR);
	return true;
}

/* An SRQ's receives stay for its other QPs. An event says that this one is done. */
static noinline __cold bool flush_recv(struct rivet_qp *qp)
{
	bool found = false;
	int err;

	if (!(rivet_qp_permissions(qp) & RIVET_FLUSH_RECV))
		return false;

	spin_lock(&qp->resp.lock);
	if (!qp->ibqp.srq) {
		err = rivet_rq_take(&qp->resp.rq, &qp->resp.recv, 0);
		found = !err || err == -EINVAL;
	} else if (!qp->req.told_last_wqe) {
		qp->req.told_last_wqe = true;
		rivet_qp_event(qp, IB_EVENT_QP_LAST_WQE_REACHED);
	}
	if (found)
		rivet_qp_fail_recv(qp, IB_WC_WR_FLUSH_ERR, qp->history->failure.why.reason);
	spin_unlock(&qp->resp.lock);
	return found;
}

/* Does the next thing. Returns its cost, RIVET_STEP_IDLE or RIVET_STEP_PARKED. */
static int step(struct rivet_qp *qp)
{
	struct rivet_requester *req = &qp->req;
	u8 allowed = rivet_qp_permissions(qp);
	const struct rivet_swqe *entry;
	int cost;

	if (unlikely(allowed & RIVET_FLUSH_SEND))
		return flush_send(qp) || flush_recv(qp) ? RIVET_STEP_COST : RIVET_STEP_IDLE;
	if (rivet_injecting()) {
		cost = rivet_inject_gate(qp, allowed);
		if (cost != RIVET_STEP_ON)
			return cost;
	}
	if (qp->req.pipeline)
		return rivet_pipeline_step(qp, allowed);

	if (!req->op) {
		if (unlikely(!(allowed & RIVET_MAY_START_SEND))) {
			rivet_request_all_drained(qp);
			return RIVET_STEP_IDLE;
		}
		entry = rivet_request_peek(qp);
		if (!entry)
			return RIVET_STEP_IDLE;
		if (unlikely(!start(qp, entry)))
			return RIVET_STEP_COST;
	} else if (req->waiting) {
		if (ktime_before(ktime_get(), req->deadline))
			return RIVET_STEP_PARKED;
		if (!end_wait(qp))
			return RIVET_STEP_COST;
	}
	return send_segment(qp);
}

static void set_need_doorbell(struct rivet_qp *qp, bool need)
{
	if (qp->req.need_doorbell == need)
		return;

	WRITE_ONCE(qp->req.need_doorbell, need);
	WRITE_ONCE(qp->ctl->need_doorbell, need);
}

/* See struct rivet_task. */
enum rivet_progress rivet_requester_run(struct rivet_task *task, int budget,
					bool watched)
{
	struct rivet_qp *qp = container_of(task, struct rivet_qp, task);
	enum rivet_progress progress = RIVET_IDLE;
	struct rivet_requester *req = &qp->req;
	ktime_t began = 0;
	int cost;

	rivet_assert_in_section();

	spin_lock(&req->lock);
	if (unlikely(rivet_counter_is_on(&qp->port->counters, RIVET_C_busy_time_ns)))
		began = ktime_get();
	for (;;) {
		cost = step(qp);
		if (cost > 0) {
			/* A lone short request is over before the flag could spare a doorbell. */
			if (progress != RIVET_IDLE || cost > 2 * RIVET_STEP_COST)
				set_need_doorbell(qp, false);
			budget -= cost;
			progress = budget > 0 ? RIVET_WORKED : RIVET_MORE;
			if (progress == RIVET_MORE)
				break;
			continue;
		}

		if (watched || cost == RIVET_STEP_PARKED) {
			set_need_doorbell(qp, false);
			break;
		}
		if (req->need_doorbell)
			break;
		set_need_doorbell(qp, true);
		/* Pairs with posting a send: the flag first, then the ring. */
		smp_mb();
	}
	if (unlikely(began) && progress != RIVET_IDLE)
		rivet_count_many(qp->counters, RIVET_C_busy_time_ns,
				 ktime_sub(ktime_get(), began));
	spin_unlock(&req->lock);
	return progress;
}

/*
 * See rivet_poll_fn. An idle queue is looked at without its lock, so that a
 * doorbell need not wait for a thread whose virtual CPU stands still.
 */
enum rivet_progress rivet_requester_poll(struct rivet_task *task, u32 pulse)
{
	struct rivet_qp *qp = container_of(task, struct rivet_qp, task);
	enum rivet_progress progress = RIVET_IDLE;

	if (!pulse || READ_ONCE(qp->req.need_doorbell) || rivet_ring_may_hold(&qp->req.ring)) {
		WRITE_ONCE(qp->ctl->pulse, 0);
		rivet_task_refill_credit(task);
		progress = rivet_requester_run(task, pulse ? RIVET_SLICE : RIVET_STEP_COST, pulse);
	}
	if (progress != RIVET_MORE)
		WRITE_ONCE(qp->ctl->pulse, pulse);
	return progress;
}
