// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The other half of a pipeline: what follows from an answer, or from silence. */
#include "qp/requester/pipeline.h"
#include "qp/requester/request.h"

/* Observers hear of a wait that has lasted this long. */
#define RIVET_STALL_NS (100 * NSEC_PER_MSEC)

static void restart_timers(struct rivet_pipeline *pipe, ktime_t now)
{
	pipe->tried = now;
	pipe->probed = now;
}

static void complete_oldest(struct rivet_qp *qp)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	const struct rivet_outstanding_wqe *wqe = rivet_outstanding(pipe, 0);
	struct rivet_segment *whole = &this_cpu_ptr(&rivet_outgoing)->seg;

	whole->op = &rivet_opcodes[wqe->opcode];
	whole->path = qp->transport->path;
	whole->mtu = qp->attrs.mtu;
	whole->length = wqe->length;
	whole->last = true;
	if (!rivet_wqe_is_local(wqe))
		rivet_request_count(qp, whole);

	rivet_pipeline_recall(qp);
	pipe->rd_atomic -= rivet_wqe_is_rd_atomic(wqe);
	pipe->oldest++;
	pipe->count--;
	pipe->cursor -= !!pipe->cursor;
	rivet_request_complete(qp, IB_WC_SUCCESS);
}

/* The packets up to @psn, all of the oldest request, are done. */
static void advance(struct rivet_qp *qp, u32 psn)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;

	pipe->passed_up -= min(pipe->passed_up, psn - pipe->acked);
	pipe->acked = psn;
	while (pipe->count && psn == rivet_outstanding(pipe, 0)->end)
		complete_oldest(qp);
}

/* Only its own response can finish a read or an atomic. False if that is missing. */
static bool acknowledge(struct rivet_qp *qp, u32 psn)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	const struct rivet_outstanding_wqe *wqe;

	while (pipe->acked != psn) {
		wqe = rivet_outstanding(pipe, 0);
		if (rivet_wqe_is_rd_atomic(wqe))
			return false;
		advance(qp, rivet_seq_before(psn, wqe->end) ? psn : wqe->end);
	}
	return true;
}

static void note_progress(struct rivet_qp *qp, u32 from)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	ktime_t now = ktime_get();

	rivet_judge(RIVET_DONE, 0, &qp->attrs.retry, &qp->req.retries);
	qp->req.waiting = false;
	pipe->went_back = false;
	pipe->cautious = false;
	pipe->timed_out = false;
	pipe->held_up = false;
	pipe->why = rivet_why(RIVET_NO_REASON, 0);
	pipe->since = now;
	restart_timers(pipe, now);

	rivet_window_grow(&pipe->window, pipe->acked - from, pipe->sent - from);
	if (pipe->timed_at && rivet_seq_before(pipe->timed_psn, pipe->acked)) {
		rivet_window_measure(&pipe->window, ktime_sub(now, pipe->timed_at));
		pipe->timed_at = 0;
	}
	/* A first try has got further than the repeat. */
	if (rivet_seq_before(pipe->next, pipe->acked))
		rivet_pipeline_seek(pipe, pipe->acked);
}

static void go_back(struct rivet_pipeline *pipe, bool old_are_lost)
{
	pipe->went_back = true;
	pipe->old_are_lost = old_are_lost;
	pipe->timed_at = 0;
	rivet_pipeline_seek(pipe, pipe->acked);
}

/* One loss cuts the window once, however many tries it takes. */
static void note_loss(struct rivet_pipeline *pipe, bool certain)
{
	if (!pipe->went_back)
		rivet_window_cut(&pipe->window);
	if (!pipe->why.reason || pipe->why.reason == RIVET_NO_RECV)
		pipe->why = rivet_why(RIVET_NO_ANSWER, 0);
	pipe->cautious = !certain;
	go_back(pipe, certain);
}

/* Returns false if there was none left, and the request has failed. */
static bool spend_retry(struct rivet_qp *qp, enum rivet_verdict verdict)
{
	enum ib_wc_status status;

	qp->req.counts.lost++;
	status = rivet_judge(verdict, 0, &qp->attrs.retry, &qp->req.retries).status;
	if (status)
		rivet_pipeline_fail(qp, status, qp->req.pipeline->why);
	return !status;
}

/* The peer has seen, or sent, packets beyond one that is missing. */
static void take_gap(struct rivet_qp *qp, enum rivet_counter counter)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;

	if (pipe->went_back)
		return;

	rivet_count(qp->counters, counter);
	note_loss(pipe, true);
	restart_timers(pipe, ktime_get());
	spend_retry(qp, RIVET_BAD_SEQUENCE);
}

static void take_refusal(struct rivet_qp *qp, const struct rivet_answer *answer)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	struct rivet_requester *req = &qp->req;
	struct rivet_outcome outcome;

	if (req->waiting && answer->verdict == RIVET_NOT_READY)
		return;

	pipe->why = rivet_why(answer->verdict == RIVET_NOT_READY ? RIVET_NO_RECV :
								   RIVET_PEER_REFUSED, 0);
	outcome = rivet_judge(answer->verdict, answer->rnr_timer, &qp->attrs.retry,
			      &req->retries);
	if (outcome.status) {
		rivet_pipeline_fail(qp, outcome.status, pipe->why);
		return;
	}

	rivet_count(qp->counters, RIVET_C_rnr_nak_retry_err);
	req->waiting = true;
	req->deadline = ktime_add_ns(ktime_get(), outcome.wait_ns);
	pipe->cautious = true;
	pipe->timed_out = false;
	pipe->window.backoff = 0;
	go_back(pipe, true);
}

/* A flush or an atomic write is answered as an empty read is. */
static bool response_fits(const struct rivet_qp *qp, const struct rivet_answer *answer)
{
	const struct rivet_requester *req = &qp->req;
	u32 left = req->op->local_access ? req->length - req->offset : 0;

	return req->op->rd_atomic &&
	       rivet_opcode_is_atomic(req->op) == (answer->kind == RIVET_KIND_ATOMIC) &&
	       answer->length == min(left, rivet_mtu_bytes(qp->attrs.mtu));
}

/*
 * A response for the first packet that lacks one. Returns 0, -EAGAIN if it must
 * come again when its page is there, or -EIO if the request has failed.
 */
static int take_data(struct rivet_qp *qp, const struct rivet_answer *answer)
{
	struct rivet_span *spans = this_cpu_ptr(&rivet_outgoing)->spans;
	struct rivet_pipeline *pipe = qp->req.pipeline;
	struct rivet_requester *req = &qp->req;
	struct rivet_why why;

	if (unlikely(!rivet_pipeline_load(qp, 0, pipe->acked))) {
		rivet_pipeline_fail(qp, IB_WC_LOC_QP_OP_ERR,
				    rivet_why_in(RIVET_IN_REQUEST, rivet_why(RIVET_MALFORMED, 0)));
		return -EIO;
	}
	if (unlikely(!response_fits(qp, answer))) {
		rivet_pipeline_fail(qp, IB_WC_BAD_RESP_ERR, rivet_why(RIVET_BAD_RESPONSE, 0));
		return -EIO;
	}
	why = rivet_outstanding(pipe, 0)->unfit;
	if (likely(!why.reason))
		why = rivet_request_data(qp, req->ring.take_pos, answer->length, spans);
	if (unlikely(why.reason)) {
		if (why.reason == RIVET_PAGE_ABSENT)
			return -EAGAIN;
		rivet_pipeline_fail(qp, IB_WC_LOC_PROT_ERR, why);
		return -EIO;
	}

	rivet_copy(spans, answer->data, answer->length);
	advance(qp, pipe->acked + 1);
	return 0;
}

/* Usually such an answer is merely old. If the QP times out, it says why. */
static void take_stray(struct rivet_pipeline *pipe, const struct rivet_answer *answer)
{
	if (answer->verdict == RIVET_BAD_SEQUENCE)
		pipe->why = rivet_why(RIVET_PSN_AHEAD, answer->psn);
	else if (!answer->verdict && !rivet_psn_is_before(answer->psn, pipe->acked))
		pipe->why = rivet_why(RIVET_PSN_BEHIND, (answer->psn + 1) & RIVET_PSN_MASK);
}

static void take_answer(struct rivet_qp *qp, const struct rivet_answer *answer, u32 psn)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	u32 from = pipe->acked;
	bool in_order;
	int err = 0;

	in_order = acknowledge(qp, psn + (!answer->verdict && !answer->data));
	if (in_order && answer->data)
		err = take_data(qp, answer);
	if (unlikely(err == -EIO))
		return;
	if (pipe->acked != from)
		note_progress(qp, from);
	if (unlikely(err)) {
		go_back(pipe, false);
		pipe->held_up = true;
		pipe->passed_up = pipe->sent - pipe->acked;
		return;
	}

	/* A read can be refused at any of its responses, whichever have arrived. */
	if (rivet_verdict_is_fatal(answer->verdict) &&
	    rivet_seq_before(psn, rivet_outstanding(pipe, 0)->end))
		in_order = true;

	if (!in_order) {
		/* The peer is busy with a long read, and will come to our repeat. */
		if (answer->data)
			restart_timers(pipe, ktime_get());
		/* A gap that our own absent page has made is no loss. */
		if (psn - pipe->acked >= pipe->passed_up)
			take_gap(qp, RIVET_C_implied_nak_seq_err);
		else if (!pipe->went_back)
			go_back(pipe, false);
	} else if (answer->verdict == RIVET_BAD_SEQUENCE) {
		take_gap(qp, RIVET_C_packet_seq_err);
	} else if (answer->verdict) {
		take_refusal(qp, answer);
	}
}

/**
 * rivet_pipeline_answer() - act on a verdict that has come later
 * @qp: a pipelined QP, whose requester's lock is held
 * @answer: from the QP's peer, and untrusted
 *
 * The caller then runs the send queue.
 */
void rivet_pipeline_answer(struct rivet_qp *qp, const struct rivet_answer *answer)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	u32 ahead = (answer->psn - pipe->acked) & RIVET_PSN_MASK;

	lockdep_assert_held(&qp->req.lock);

	if (pipe->acked == pipe->sent || (rivet_qp_permissions(qp) & RIVET_FLUSH_SEND))
		return;

	trace_rivet_verdict(&qp->ibqp, qp->attrs.dest_qpn, answer->psn, answer->length,
			    rivet_verdict_names[answer->verdict],
			    rivet_reasons[RIVET_NO_REASON].name);
	if (ahead < pipe->sent - pipe->acked)
		take_answer(qp, answer, pipe->acked + ahead);
	else
		take_stray(pipe, answer);
	qp->req.op = NULL;
}

/* Whether the wait that an RNR NAK has asked for goes on. */
bool rivet_pipeline_is_resting(struct rivet_qp *qp)
{
	ktime_t now = ktime_get();

	qp->req.waiting = ktime_before(now, qp->req.deadline);
	if (qp->req.waiting)
		rivet_task_kick_by(&qp->task, qp->req.deadline);
	else
		restart_timers(qp->req.pipeline, now);
	return qp->req.waiting;
}

/* When the next probe is due, or KTIME_MAX if there is none before the timeout. */
static ktime_t next_probe(const struct rivet_qp *qp, ktime_t *asked_for)
{
	const struct rivet_retry_limits *limits = &qp->attrs.retry;
	const struct rivet_pipeline *pipe = qp->req.pipeline;
	u64 early = rivet_early_try_ns(limits, &qp->req.retries);

	*asked_for = KTIME_MAX;
	if (!limits->retry_cnt || (rivet_injecting() && rivet_inject_counts_tries(qp)))
		return KTIME_MAX;

	if (early)
		*asked_for = ktime_add_ns(pipe->probed, early);
	if (pipe->timed_out)
		return *asked_for;
	return min_t(ktime_t, *asked_for,
		     ktime_add_ns(pipe->probed, rivet_window_patience(&pipe->window)));
}

/*
 * Packets are under way, and nothing more can go. Returns true if a timer has
 * run out; else the task is kicked when one does.
 *
 * Timeouts are set for a dead peer, and are far too long for a lost last packet.
 * So until the first one, probes go out at growing intervals. They spend no
 * retry, and a request fails exactly when it would without them. A QP whose timeout
 * the device has lengthened also probes as rivet_early_try_ns() says.
 */
bool rivet_pipeline_expire(struct rivet_qp *qp)
{
	const struct rivet_retry_limits *limits = &qp->attrs.retry;
	struct rivet_pipeline *pipe = qp->req.pipeline;
	ktime_t now, timeout, probe, asked_for;

	if (!limits->timeout)
		return false;

	now = ktime_get();
	timeout = ktime_add_ns(pipe->tried, rivet_timeout_ns(limits));
	if (!ktime_before(now, timeout)) {
		note_loss(pipe, false);
		pipe->timed_out = true;
		restart_timers(pipe, now);
		if (spend_retry(qp, RIVET_DROPPED))
			rivet_count(qp->counters, RIVET_C_local_ack_timeout_err);
		return true;
	}

	probe = next_probe(qp, &asked_for);
	if (!ktime_before(now, probe)) {
		qp->req.retries.early += probe == asked_for;
		rivet_count(qp->counters, RIVET_C_roce_adp_retrans);
		note_loss(pipe, false);
		rivet_window_back_off(&pipe->window);
		pipe->probed = now;
		return true;
	}

	rivet_task_kick_by(&qp->task, min(timeout, probe));
	return false;
}

/* Whether the oldest request is held up, and then why and since when. */
bool rivet_pipeline_is_stalled(const struct rivet_qp *qp, struct rivet_incident *incident)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	const struct rivet_outstanding_wqe *wqe = rivet_outstanding(pipe, 0);
	ktime_t waited = ktime_sub(ktime_get(), pipe->since);

	if (pipe->acked == pipe->sent ||
	    (pipe->why.reason != RIVET_NO_RECV && waited < RIVET_STALL_NS))
		return false;

	*incident = (struct rivet_incident){
		.time = ktime_sub(ktime_get_boottime(), waited),
		.why = pipe->why.reason ? pipe->why : rivet_why(RIVET_NO_ANSWER, 0),
		.length = wqe->length,
		.psn = pipe->acked & RIVET_PSN_MASK,
		.opcode = wqe->opcode,
		.role = RIVET_REQUESTER,
	};
	return true;
}
