// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The sending half of a pipeline: it chooses the next segment, and sends it if the window
 * allows.
 */
#include "qp/rc/pipeline.h"

/* A run of short messages sets AckReq at least once in this many packets. */
#define RIVET_ACK_REQ_EVERY 16

/* Completions come in order, so a bad request waits until it is the oldest. */
static int fail_in_turn(struct rivet_qp *qp, enum ib_wc_status status,
			struct rivet_why why)
{
	if (qp->req.pipeline->cursor)
		return RIVET_STEP_PARKED;
	rivet_pipeline_fail(qp, status, why);
	return RIVET_STEP_COST;
}

static u32 window_of(const struct rivet_pipeline *pipe)
{
	return pipe->one_packet ? 1 : pipe->window.size;
}

/*
 * Returns how many more packets the window allows. The result can be negative, because a read
 * takes a PSN for each response packet, however small the window is.
 */
static s32 room_of(const struct rivet_pipeline *pipe)
{
	return window_of(pipe) - (pipe->next - pipe->acked);
}

/*
 * Returns how many PSNs the next segment takes, or 0 if it must wait.
 *
 * A read is requested whole, so that the responder checks its whole range before it sends any
 * data. After a loss the rest is requested one window at a time, because the responder gets no
 * ACKs and would overrun the path again.
 */
static u32 next_packets(const struct rivet_qp *qp, const struct rivet_outstanding_wqe *wqe)
{
	const struct rivet_pipeline *pipe = qp->req.pipeline;
	u32 most, shift = rivet_mtu_shift(qp->attrs.mtu);
	u32 packets = wqe->end - pipe->next;

	if (!rivet_wqe_is_rd_atomic(wqe)) {
		most = rivet_gate_segment_limit((pipe->next - wqe->first) << shift,
						qp->transport->max_segment);
		/*
		 * A segment takes at most half of the window. If the first segment is lost, the
		 * second one then draws a NAK, and the requester need not wait for a timer.
		 */
		packets = min3(packets, DIV_ROUND_UP(window_of(pipe), 2), most >> shift);
		return room_of(pipe) >= (s32)packets ? packets : 0;
	}
	if (pipe->next == wqe->first)
		return room_of(pipe) > 0 ? packets : 0;
	return pipe->next == pipe->acked ? min(packets, window_of(pipe)) : 0;
}

/*
 * Whether the ring holds a further request that will send packets. This is only a hint, because
 * that request is unchecked and may have to wait. rivet_pipeline_await() corrects a wrong
 * guess.
 */
static bool more_follows(const struct rivet_qp *qp)
{
	const struct rivet_swqe *next;
	const struct rivet_opcode *op;

	next = rivet_ring_peek_ahead(&qp->req.ring, qp->req.pipeline->cursor + 1);
	op = next ? rivet_opcode_find(READ_ONCE(next->opcode), qp->service) : NULL;
	return op && !rivet_opcode_is_local(op);
}

/*
 * Whether @seg sets AckReq. One ACK covers all earlier packets (IBA 9.7.5.1.2), so most
 * messages in a run of short ones need none of their own.
 */
static bool ack_req(const struct rivet_qp *qp, const struct rivet_segment *seg,
		    u32 packets)
{
	const struct rivet_pipeline *pipe = qp->req.pipeline;

	return !seg->last || seg->op->rd_atomic || pipe->force_ack_req ||
	       pipe->since_ack_req + packets >=
	       min_t(u32, window_of(pipe) / 2, RIVET_ACK_REQ_EVERY) ||
	       !more_follows(qp);
}

static void note_sent(struct rivet_qp *qp, const struct rivet_segment *seg, u32 packets)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	bool repeat = pipe->next != pipe->sent;

	if (repeat && !pipe->awaits_page)
		rivet_request_count_retry(qp, seg->psn, pipe->why);
	if (pipe->acked == pipe->sent) {
		pipe->since = ktime_get();
		pipe->tried = pipe->since;
		pipe->probed = pipe->since;
	} else if (unlikely(pipe->awaits_page)) {
		pipe->tried = ktime_get();
		pipe->probed = pipe->tried;
	}
	if (!pipe->timed_at && seg->ack_req && (!repeat || pipe->old_are_lost)) {
		pipe->timed_psn = pipe->next + (seg->op->local_access ? 0 : packets - 1);
		pipe->timed_at = pipe->acked == pipe->sent ? pipe->since : ktime_get();
	}

	pipe->force_ack_req = false;
	pipe->awaits_page = false;
	pipe->since_ack_req = seg->ack_req ? 0 : pipe->since_ack_req + packets;
	pipe->next += packets;
	pipe->cursor += seg->last;
	while (pipe->cursor < pipe->count &&
	       rivet_wqe_is_local(rivet_outstanding(pipe, pipe->cursor)))
		pipe->cursor++;
	if (rivet_seq_before(pipe->sent, pipe->next))
		pipe->sent = pipe->next;
}

/*
 * Resolves the local buffer for the next @length bytes. A read can be longer than one call can
 * resolve, so then the keys and bounds of all its SGEs are checked first. Resolving the first
 * part starts any page fault before the response arrives.
 */
static struct rivet_why find_data(struct rivet_qp *qp, const struct rivet_request *request,
				  u32 length, struct rivet_span *spans)
{
	struct rivet_requester *req = &qp->req;
	const struct rvt_wqe_sge *sge = request->wqe->sg_list;
	struct rivet_why why = {};
	int i;

	for (i = 0; length > RIVET_MAX_PART && i < request->wqe->count && !why.reason; i++, sge++)
		if (sge->length)
			why = rivet_resolve(req->accessor, qp->pd, sge, request->op->local_access,
					    0, 0, spans);
	if (why.reason)
		return rivet_why_in(RIVET_IN_REQUEST, why);
	return rivet_request_data(qp, request, rivet_ring_pos(&req->ring, req->pipeline->cursor),
				  min_t(u32, length, RIVET_MAX_PART), spans);
}

/* With @copied, @request already holds a good copy of the request at the cursor. */
static int send_segment(struct rivet_qp *qp, struct rivet_request *request, bool copied)
{
	struct rivet_outgoing *out = this_cpu_ptr(&rivet_outgoing);
	struct rivet_pipeline *pipe = qp->req.pipeline;
	struct rivet_outstanding_wqe *wqe = rivet_outstanding(pipe, pipe->cursor);
	u32 packets = next_packets(qp, wqe);
	struct rivet_segment *seg = &out->seg;
	enum rivet_verdict verdict;
	struct rivet_why why;

	if (!packets)
		return RIVET_STEP_PARKED;
	if (!copied && unlikely(!rivet_pipeline_load(qp, request, pipe->cursor, pipe->next)))
		return fail_in_turn(qp, IB_WC_LOC_QP_OP_ERR,
				    rivet_in_request(RIVET_MALFORMED, 0));

	rivet_request_cut(qp, request, seg, packets << rivet_mtu_shift(qp->attrs.mtu));
	seg->psn = pipe->next & RIVET_PSN_MASK;
	seg->data = out->spans;
	seg->ack_req = ack_req(qp, seg, packets);
	seg->may_overtake = pipe->acked == pipe->sent || pipe->one_packet;
	seg->far_ahead = pipe->next - pipe->acked >= RIVET_WINDOW_NEAR;
	why = wqe->bad_buffer.reason ? wqe->bad_buffer :
				       find_data(qp, request, seg->length, out->spans);
	if (unlikely(why.reason == RIVET_PAGE_ABSENT)) {
		pipe->awaits_page = pipe->next == pipe->acked;
		return RIVET_STEP_PARKED;
	}
	if (unlikely(why.reason)) {
		if (!seg->op->local_access)
			return fail_in_turn(qp, IB_WC_LOC_PROT_ERR, why);
		/* As on hardware, a read or an atomic is still sent, and fails on its response. */
		wqe->bad_buffer = why;
	}

	verdict = rivet_request_transmit(qp, request, seg);
	if (verdict == RIVET_BLOCKED) {
		pipe->force_ack_req |= pipe->since_ack_req;
		pipe->since_ack_req = 0;
		return RIVET_STEP_PARKED;
	}

	/* A segment that the transport dropped counts as sent, and is recovered like any loss. */
	if (unlikely(verdict == RIVET_DROPPED))
		pipe->why = seg->why;
	note_sent(qp, seg, packets);
	return RIVET_STEP_COST + (seg->op->local_access ? 0 : seg->length);
}

/*
 * A fenced request waits for all earlier reads and atomics (IBA 10.8.3.3). A read or an atomic
 * waits while max_rd_atomic of them are outstanding.
 */
static bool waits_for_rd_atomic(const struct rivet_qp *qp, const struct rivet_request *request)
{
	const struct rivet_requester *req = &qp->req;

	return req->pipeline->rd_atomic &&
	       ((request->wqe->flags & RIVET_SEND_FENCE) ||
		(request->op->rd_atomic && req->pipeline->rd_atomic >= qp->attrs.max_rd_atomic));
}

/*
 * A local request takes effect at once, but completes in order. If it is fenced, or if it
 * fails, it stays in the ring and is run again when all earlier requests have completed.
 */
static int run_local(struct rivet_qp *qp, struct rivet_request *request)
{
	struct rivet_requester *req = &qp->req;

	if (!req->pipeline->count) {
		request->started = rivet_request_begin(qp, request);
		rivet_request_finish_local(qp, request);
		return RIVET_STEP_COST;
	}
	if ((request->wqe->flags & RIVET_SEND_FENCE) || rivet_request_run_local(qp, request).reason)
		return RIVET_STEP_PARKED;

	rivet_pipeline_add(qp, request);
	req->pipeline->cursor++;
	return RIVET_STEP_COST;
}

static int start_request(struct rivet_qp *qp, struct rivet_request *request, u8 allowed)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	const struct rivet_swqe *entry;
	enum rivet_reason reason;

	if (unlikely(!(allowed & RIVET_MAY_START_SEND))) {
		if (!pipe->count)
			rivet_request_all_drained(qp);
		return RIVET_STEP_IDLE;
	}
	if (pipe->count == pipe->capacity || room_of(pipe) <= 0)
		return RIVET_STEP_PARKED;

	/*
	 * Only rivet_request_peek() can skip a slot whose poster has stalled, and it looks only
	 * at the oldest slot. So requests behind such a slot wait until the pipeline is empty.
	 */
	entry = pipe->count ? rivet_ring_peek_ahead(&qp->req.ring, pipe->count) :
			      rivet_request_peek(qp);
	if (!entry)
		return RIVET_STEP_IDLE;

	reason = rivet_request_copy(qp, request, entry);
	if (unlikely(reason) && !pipe->count) {
		rivet_request_reject(qp, request, reason);
		return RIVET_STEP_COST;
	}
	if (reason || waits_for_rd_atomic(qp, request))
		return RIVET_STEP_PARKED;

	if (rivet_opcode_is_local(request->op))
		return run_local(qp, request);

	rivet_pipeline_add(qp, request);
	/* Under fault rules, rivet_pipeline_load() may choose a copy that is not in the ring. */
	return send_segment(qp, request, !rivet_fault_enabled());
}

/*
 * Called when no segment can be sent now. Returns a cost if it has arranged a retransmission or
 * failed the request, and otherwise @idle.
 */
int rivet_pipeline_await(struct rivet_qp *qp, int idle)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;

	if (pipe->acked == pipe->sent || pipe->awaits_page)
		return idle;

	/*
	 * No outstanding packet has set AckReq, because ack_req() expected another request to
	 * follow. That one cannot be sent, so no ACK would come. Send the last packet again
	 * with AckReq.
	 */
	if (unlikely(pipe->since_ack_req >= pipe->next - pipe->acked) &&
	    pipe->next != pipe->acked) {
		rivet_pipeline_seek(pipe, pipe->next - 1);
		pipe->force_ack_req = true;
		return RIVET_STEP_COST;
	}
	return rivet_pipeline_expire(qp) ? RIVET_STEP_COST : idle;
}

/* Takes one step of the send queue. Returns its cost, RIVET_STEP_IDLE or RIVET_STEP_PARKED. */
int rivet_pipeline_step(struct rivet_qp *qp, u8 allowed)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	struct rivet_request request = rivet_request_blank(qp);
	int cost;

	if (unlikely(pipe->rnr_waiting) && rivet_pipeline_in_rnr_wait(qp))
		return RIVET_STEP_PARKED;

	cost = pipe->cursor < pipe->count ? send_segment(qp, &request, false) :
					    start_request(qp, &request, allowed);
	return cost > 0 ? cost : rivet_pipeline_await(qp, cost);
}
