// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What a pipeline does with an ACK, a NAK, or the response to a read or an atomic. */
#include "qp/rc/pipeline.h"

static void complete_oldest(struct rivet_qp *qp)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	const struct rivet_outstanding_wqe *wqe = rivet_outstanding(pipe, 0);
	const struct rivet_request request = rivet_pipeline_oldest(qp);
	struct rivet_segment *whole = &this_cpu_ptr(&rivet_outgoing)->seg;

	whole->op = request.op;
	whole->path = qp->transport->path;
	whole->mtu = qp->attrs.mtu;
	whole->length = wqe->length;
	whole->last = true;
	if (!rivet_wqe_is_local(wqe))
		rivet_request_count(qp, whole);

	pipe->rd_atomic -= rivet_wqe_is_rd_atomic(wqe);
	pipe->oldest++;
	pipe->count--;
	pipe->cursor -= !!pipe->cursor;
	rivet_request_complete(qp, &request, IB_WC_SUCCESS);
}

/*
 * Marks the packets before @psn as done, and completes the requests that end there. @psn must
 * not lie beyond the end of the oldest request.
 */
static void advance(struct rivet_qp *qp, u32 psn)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;

	pipe->discarded -= min(pipe->discarded, psn - pipe->acked);
	pipe->acked = psn;
	while (pipe->count && psn == rivet_outstanding(pipe, 0)->end)
		complete_oldest(qp);
}

/*
 * Marks the packets before @psn as acknowledged. Returns false if it stops early at a read or
 * an atomic, which only its own response can complete.
 */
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

	rivet_judge(RIVET_DONE, 0, &qp->attrs.retry, &pipe->retries);
	pipe->rnr_waiting = false;
	pipe->went_back = false;
	pipe->one_packet = false;
	pipe->timed_out = false;
	pipe->awaits_page = false;
	pipe->why = rivet_why(RIVET_NO_REASON, 0);
	pipe->since = now;
	rivet_pipeline_restart_timers(pipe, now);

	rivet_window_grow(&pipe->window, pipe->acked - from, pipe->sent - from);
	if (pipe->timed_at && rivet_seq_before(pipe->timed_psn, pipe->acked)) {
		rivet_window_measure(&pipe->window, ktime_sub(now, pipe->timed_at));
		pipe->timed_at = 0;
	}
	/* Packets that were about to be sent again have been acknowledged, so skip them. */
	if (rivet_seq_before(pipe->next, pipe->acked))
		rivet_pipeline_seek(pipe, pipe->acked);
}

static void take_refusal(struct rivet_qp *qp, const struct rivet_response *rsp)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	struct rivet_outcome outcome;

	if (pipe->rnr_waiting && rsp->verdict == RIVET_NOT_READY)
		return;

	pipe->why = rivet_why(rsp->verdict == RIVET_NOT_READY ? RIVET_NO_RECV :
								   RIVET_PEER_REFUSED, 0);
	outcome = rivet_judge(rsp->verdict, rsp->rnr_timer, &qp->attrs.retry,
			      &pipe->retries);
	if (outcome.status) {
		rivet_pipeline_fail(qp, outcome.status, pipe->why);
		return;
	}

	rivet_count(qp->counters, RIVET_C_rnr_nak_retry_err);
	pipe->rnr_waiting = true;
	pipe->rnr_until = ktime_add_ns(ktime_get(), outcome.wait_ns);
	pipe->one_packet = true;
	pipe->timed_out = false;
	pipe->window.backoff = 0;
	rivet_pipeline_go_back(pipe, true);
}

/* The response to a flush or an atomic write is a read response without payload. */
static bool response_fits(const struct rivet_qp *qp, const struct rivet_request *request,
			  const struct rivet_response *rsp)
{
	u32 left = request->op->local_access ? request->length - request->offset : 0;

	return request->op->rd_atomic &&
	       rivet_opcode_is_atomic(request->op) == (rsp->kind == RIVET_KIND_ATOMIC) &&
	       rsp->length == min(left, rsp->packets * rivet_mtu_bytes(qp->attrs.mtu));
}

/*
 * Places the data of the response whose PSN is pipe->acked. Returns 0, -EIO if the request has
 * failed, or -EAGAIN if a local page is absent and the response must be requested again.
 */
static int take_data(struct rivet_qp *qp, const struct rivet_response *rsp)
{
	struct rivet_span *spans = this_cpu_ptr(&rivet_outgoing)->spans;
	struct rivet_pipeline *pipe = qp->req.pipeline;
	struct rivet_request request = rivet_request_blank(qp);
	struct rivet_why why;

	if (unlikely(!rivet_pipeline_load(qp, &request, 0, pipe->acked))) {
		rivet_pipeline_fail(qp, IB_WC_LOC_QP_OP_ERR,
				    rivet_in_request(RIVET_MALFORMED, 0));
		return -EIO;
	}
	if (unlikely(!response_fits(qp, &request, rsp))) {
		rivet_pipeline_fail(qp, IB_WC_BAD_RESP_ERR, rivet_why(RIVET_BAD_RESPONSE, 0));
		return -EIO;
	}
	why = rivet_outstanding(pipe, 0)->bad_buffer;
	if (likely(!why.reason))
		why = rivet_request_data(qp, &request, qp->req.ring.take_pos, rsp->length, spans);
	if (unlikely(why.reason)) {
		if (why.reason == RIVET_PAGE_ABSENT)
			return -EAGAIN;
		rivet_pipeline_fail(qp, IB_WC_LOC_PROT_ERR, why);
		return -EIO;
	}

	rivet_copy(spans, rsp->data, rsp->length);
	advance(qp, pipe->acked + rsp->packets);
	return 0;
}

/*
 * Handles a response whose PSN is not outstanding. Usually it is a late duplicate. But the two
 * ends may disagree about the PSN, so record that as the reason to report if the QP times out.
 */
static void take_stray(struct rivet_pipeline *pipe, const struct rivet_response *rsp)
{
	if (rsp->verdict == RIVET_BAD_SEQUENCE)
		pipe->why = rivet_why(RIVET_PSN_AHEAD, rsp->psn);
	else if (!rsp->verdict && !rivet_psn_is_before(rsp->psn, pipe->acked))
		pipe->why = rivet_why(RIVET_PSN_BEHIND, (rsp->psn + 1) & RIVET_PSN_MASK);
}

static void take_in_window(struct rivet_qp *qp, const struct rivet_response *rsp, u32 psn)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	u32 from = pipe->acked;
	bool in_order;
	int err = 0;

	in_order = acknowledge(qp, psn + (!rsp->verdict && !rsp->data));
	if (in_order && rsp->data)
		err = take_data(qp, rsp);
	if (unlikely(err == -EIO))
		return;
	if (pipe->acked != from)
		note_progress(qp, from);
	if (unlikely(err)) {
		rivet_pipeline_go_back(pipe, false);
		pipe->awaits_page = true;
		pipe->discarded = pipe->sent - pipe->acked;
		return;
	}

	/*
	 * The responder can abort a read at any of its PSNs. Such a NAK fails the read even if
	 * earlier response packets are missing.
	 */
	if (rivet_verdict_is_fatal(rsp->verdict) &&
	    rivet_seq_before(psn, rivet_outstanding(pipe, 0)->end))
		in_order = true;

	if (!in_order) {
		/*
		 * The peer is still sending earlier responses, and our retransmission waits
		 * behind them. It is alive, so do not time out.
		 */
		if (rsp->data)
			rivet_pipeline_restart_timers(pipe, ktime_get());
		/* A gap left by a response that we discarded is no loss, and uses up no retry. */
		if (psn - pipe->acked >= pipe->discarded)
			rivet_pipeline_take_gap(qp, RIVET_C_implied_nak_seq_err);
		else if (!pipe->went_back)
			rivet_pipeline_go_back(pipe, false);
	} else if (rsp->verdict == RIVET_BAD_SEQUENCE) {
		rivet_pipeline_take_gap(qp, RIVET_C_packet_seq_err);
	} else if (rsp->verdict) {
		take_refusal(qp, rsp);
	}
}

static void take_response(struct rivet_qp *qp, const struct rivet_response *rsp)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	u32 ahead = (rsp->psn - pipe->acked) & RIVET_PSN_MASK;

	if (pipe->acked == pipe->sent || (rivet_qp_permissions(qp) & RIVET_FLUSH_SEND))
		return;

	trace_rivet_verdict(&qp->ibqp, qp->attrs.dest_qpn, rsp->psn, rsp->length,
			    rivet_verdict_names[rsp->verdict],
			    rivet_reasons[RIVET_NO_REASON].name);
	if (ahead < pipe->sent - pipe->acked)
		take_in_window(qp, rsp, pipe->acked + ahead);
	else
		take_stray(pipe, rsp);
}

/* Whether joined packets are the next ones of the oldest request's response. */
static bool expects_response(const struct rivet_qp *qp, const struct rivet_response *rsp)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;

	return pipe->count && rsp->psn == (pipe->acked & RIVET_PSN_MASK) &&
	       rsp->data->length == rivet_mtu_bytes(qp->attrs.mtu) &&
	       rsp->packets < rivet_outstanding(pipe, 0)->end - pipe->acked;
}

static noinline void take_each_response(struct rivet_qp *qp, const struct rivet_response *rsp)
{
	struct rivet_response one = *rsp;

	one.packets = 1;
	one.length = rsp->data->length;
	for (; one.data < rsp->data + rsp->packets; one.data++) {
		take_response(qp, &one);
		one.psn = (one.psn + 1) & RIVET_PSN_MASK;
	}
}

/**
 * rivet_pipeline_take_response() - act on an ACK, a NAK, or a response with data
 * @qp: a pipelined QP, whose requester's lock is held
 * @rsp: from the QP's peer, and untrusted
 *
 * The caller then runs the send queue.
 */
void rivet_pipeline_take_response(struct rivet_qp *qp, const struct rivet_response *rsp)
{
	lockdep_assert_held(&qp->req.lock);

	if (rsp->packets == 1 || (expects_response(qp, rsp) && !trace_rivet_verdict_enabled()))
		take_response(qp, rsp);
	else
		take_each_response(qp, rsp);
}
