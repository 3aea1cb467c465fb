// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Runs a send queue. If a segment's verdict is known at once, or the QP is unreliable,
 * requests go one at a time: in a run (run.c) while they are plain, and else through the
 * cursor in this file. A reliable QP on the wire uses qp/rc/pipeline.h instead.
 */
#include "objects/port/av.h"
#include "qp/requester/cursor.h"
#include "qp/requester/requester.h"

/*
 * Chooses the transport for a datagram, or fails the request and returns false. The address
 * vector comes from the ring, so the program could name a GID of another network namespace.
 */
static bool address_datagram(struct rivet_qp *qp)
{
	const struct rivet_av *av = &qp->req.cursor.request.wqe->ud.av;

	if (unlikely(!rivet_av_is_within(av, qp->port, &qp->history->nets))) {
		rivet_request_cursor_fail(qp, IB_WC_LOC_QP_OP_ERR,
					  rivet_in_request(RIVET_FOREIGN_GID, 0));
		return false;
	}
	qp->transport = qp->port->ops->choose_transport(qp->port, av, &qp->peer_net);
	return true;
}

/* Copies, checks and starts the oldest request. Returns false if it has already ended. */
static bool start(struct rivet_qp *qp, const struct rivet_swqe *entry)
{
	struct rivet_request *request = &qp->req.cursor.request;
	enum rivet_reason reason = rivet_request_copy(qp, request, entry);

	if (unlikely(reason)) {
		rivet_request_reject(qp, request, reason);
		return false;
	}

	rivet_request_cursor_start(qp);
	if (unlikely(rivet_opcode_is_local(request->op))) {
		rivet_request_finish_local(qp, rivet_request_cursor_stop(qp));
		return false;
	}
	return qp->service != RIVET_UD || address_datagram(qp);
}

/* Returns whether the segment counts as sent, which an unreliable one always does. */
static noinline __cold bool
take_verdict(struct rivet_qp *qp, enum rivet_verdict verdict, const struct rivet_segment *seg)
{
	struct rivet_request_cursor *cursor = &qp->req.cursor;

	if (rivet_is_reliable(qp->service))
		return rivet_rc_take_verdict(qp, verdict, seg);

	/* Record only a message's first lost segment, which causes the loss of the rest. */
	if (verdict != RIVET_DONE && !cursor->retries.lost) {
		cursor->retries.lost = 1;
		qp->req.counts.lost++;
		rivet_request_note_refusal(qp, &cursor->request, seg);
	}
	return true;
}

/*
 * Fails a request whose local buffer did not pass its checks. Hardware checks the buffer of a
 * read or an atomic only when the response arrives. So such a request is still sent, with its
 * result discarded: a remote error takes precedence, and an atomic takes effect.
 */
static noinline __cold int fail_locally(struct rivet_qp *qp, struct rivet_outgoing *out,
					struct rivet_why why)
{
	struct rivet_segment *seg = &out->seg;
	enum rivet_verdict verdict;
	u64 discarded;

	if (seg->op->local_access) {
		out->spans[0] = rivet_linear_span(&discarded, sizeof(discarded));
		seg->data = seg->op->action == RIVET_READ ? NULL : out->spans;
		verdict = rivet_request_transmit(qp, &qp->req.cursor.request, seg);
		if (verdict == RIVET_BLOCKED)
			return RIVET_STEP_PARKED;
		if (!take_verdict(qp, verdict, seg))
			return RIVET_STEP_COST;
	}
	rivet_request_cursor_fail(qp, IB_WC_LOC_PROT_ERR, why);
	return RIVET_STEP_COST;
}

static int send_segment(struct rivet_qp *qp)
{
	struct rivet_outgoing *out = this_cpu_ptr(&rivet_outgoing);
	struct rivet_request *request = &qp->req.cursor.request;
	struct rivet_segment *seg = &out->seg;
	enum rivet_verdict verdict;
	struct rivet_why why;

	rivet_request_cut(qp, request, seg,
			  rivet_gate_segment_limit(request->offset, qp->transport->max_segment));
	seg->psn = qp->req.psn;
	seg->data = out->spans;
	why = rivet_request_data(qp, request, qp->req.ring.take_pos, seg->length, out->spans);
	if (unlikely(why.reason))
		return why.reason == RIVET_PAGE_ABSENT ? RIVET_STEP_PARKED :
							 fail_locally(qp, out, why);

	verdict = rivet_request_transmit(qp, request, seg);
	if (unlikely(!rivet_is_plain_success(verdict, &qp->req.cursor.retries))) {
		if (verdict == RIVET_BLOCKED)
			return RIVET_STEP_PARKED;
		if (!take_verdict(qp, verdict, seg))
			return RIVET_STEP_COST;
	}

	rivet_request_count(qp, seg);
	qp->req.psn = rivet_psn_after(seg);
	request->offset += seg->length;
	if (seg->last)
		rivet_request_complete(qp, rivet_request_cursor_stop(qp), IB_WC_SUCCESS);
	/* A multicast datagram is copied once for each member, and costs that much more. */
	if (qp->service == RIVET_UD)
		return (RIVET_STEP_COST + seg->length) * (min_t(u32, seg->members, U16_MAX) + 1);
	return RIVET_STEP_COST + seg->length;
}

/* Starts the request in @entry, or without one goes on with the cursor's. Returns as step(). */
static noinline int step_cursor(struct rivet_qp *qp, const struct rivet_swqe *entry)
{
	const struct rivet_request_cursor *cursor = &qp->req.cursor;

	if (entry) {
		if (unlikely(!start(qp, entry)))
			return RIVET_STEP_COST;
	} else if (cursor->waiting) {
		if (ktime_before(ktime_get(), cursor->deadline))
			return RIVET_STEP_PARKED;
		if (!rivet_rc_end_wait(qp))
			return RIVET_STEP_COST;
	}
	return send_segment(qp);
}

/*
 * Takes one step, such as one segment, or a run of up to @budget. Returns its cost,
 * RIVET_STEP_IDLE or RIVET_STEP_PARKED.
 */
static int step(struct rivet_qp *qp, int budget)
{
	u8 allowed = rivet_qp_permissions(qp);
	const struct rivet_swqe *entry;
	int cost;

	if (unlikely(allowed & RIVET_FLUSH_SEND))
		return rivet_requester_flush(qp) ? RIVET_STEP_COST : RIVET_STEP_IDLE;
	if (rivet_fault_enabled()) {
		cost = rivet_gate_step(qp, allowed);
		if (cost != RIVET_STEP_ON)
			return cost;
	}
	if (qp->req.pipeline)
		return rivet_pipeline_step(qp, allowed);

	if (!qp->req.cursor.active) {
		if (unlikely(!(allowed & RIVET_MAY_START_SEND))) {
			rivet_request_all_drained(qp);
			return RIVET_STEP_IDLE;
		}
		entry = rivet_request_peek(qp);
		if (!entry)
			return RIVET_STEP_IDLE;
		return rivet_send_run(qp, entry, budget) ?: step_cursor(qp, entry);
	}
	return step_cursor(qp, NULL);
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
		cost = step(qp, budget);
		if (cost > 0) {
			/*
			 * While the queue runs, posters need not ring the doorbell. A single
			 * short request ends too soon for that to help, so it leaves the flag
			 * alone, which saves the barrier and the second look at the ring
			 * below.
			 */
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
		/*
		 * Pairs with the provider's barrier between committing a request and reading
		 * need_doorbell. The loop now looks at the ring once more, so either it finds
		 * the new request, or the poster sees the flag and rings.
		 */
		smp_mb();
	}
	if (unlikely(began) && progress != RIVET_IDLE)
		rivet_count_many(qp->counters, RIVET_C_busy_time_ns,
				 ktime_sub(ktime_get(), began));
	spin_unlock(&req->lock);
	return progress;
}

/*
 * See rivet_poll_fn. An idle queue is checked without the requester's lock. Otherwise the
 * polling thread would hold that lock most of the time, and a doorbell would have to wait
 * whenever a hypervisor preempted the thread's virtual CPU.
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
