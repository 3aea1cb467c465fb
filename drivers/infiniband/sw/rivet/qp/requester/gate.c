// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The gate of a send queue consults the fault rules before each segment, and acts on them. */
#include "qp/error_notice.h"
#include "qp/history.h"
#include "qp/requester/cursor.h"
#include "qp/requester/requester.h"

/*
 * Under a strict rule with time T, a send completes 3 T after it has arrived, so that the
 * peer's reply can complete first. The reply may itself start T late and be placed T late,
 * which leaves the peer T to post it.
 */
#define RIVET_LATE_LAGS		3

static bool is_covered(const struct rivet_qp *qp)
{
	const void *peer = qp->service == RIVET_UD ? NULL :
			   qp->port->ops->peer_gid(qp->port, &qp->attrs.av);
	const struct rivet_subject subject = rivet_qp_subject(qp, RIVET_NO_OPCODE, peer);

	return rivet_fault_covers(qp->port, &subject);
}

/* Whether the queue waits to retry a segment that its real peer has refused. */
static bool awaits_retry(const struct rivet_qp *qp)
{
	return qp->req.pipeline ? qp->req.pipeline->rnr_waiting : qp->req.cursor.waiting;
}

static u32 next_psn(const struct rivet_qp *qp)
{
	const struct rivet_pipeline *pipe = qp->req.pipeline;

	return pipe && pipe->count ? pipe->next & RIVET_PSN_MASK : qp->req.psn;
}

/* Pauses the queue until @until, unless it is already paused for longer. */
static void hold(struct rivet_qp *qp, const struct rivet_request *request,
		 struct rivet_send_gate *gate, ktime_t until,
		 struct rivet_why why)
{
	if (!ktime_after(until, gate->until))
		return;

	gate->until = until;
	gate->hold = rivet_request_incident(qp, request, why);
	gate->hold.psn = next_psn(qp);
	gate->hold.time = gate->plan.since;
}

/*
 * Returns whether the queue is still paused, and if so arms the timer. Deleting the rule ends
 * the pause at once, and cancels any refusal that the rule had injected.
 */
static bool is_held(struct rivet_qp *qp, struct rivet_send_gate *gate)
{
	struct rivet_request_plan *plan = &gate->plan;

	if (!gate->until)
		return false;

	if (!rivet_fault_rule_exists(qp->port, gate->hold.why.detail)) {
		if (plan->refusal.detail == gate->hold.why.detail) {
			plan->refusal = rivet_why(RIVET_NO_REASON, 0);
			plan->status = IB_WC_SUCCESS;
		}
	} else if (ktime_before(ktime_get(), gate->until)) {
		if (gate->until != KTIME_MAX)
			rivet_task_kick_by(&qp->task, gate->until);
		return true;
	}
	gate->until = 0;
	return false;
}

/*
 * A strict rule delays the start of a request. One delay serves all requests that are in the
 * ring when it begins. Otherwise a list of N requests would take N times as long.
 */
static void do_strict(struct rivet_qp *qp, const struct rivet_request *request,
		      struct rivet_send_gate *gate, const struct rivet_decision *hit)
{
	const struct rivet_ring *ring = &qp->req.ring;

	gate->plan.strict = true;
	if (rivet_opcode_takes_recv(request->op))
		gate->plan.delay = (struct rivet_delay){ RIVET_LATE_LAGS * hit->lag_ns, hit->rule };
	gate->lag_ns = hit->lag_ns;
	gate->strict_rule = hit->rule;
	if (ring->take_pos < gate->waited_pos)
		return;

	gate->waited_pos = rivet_ring_pos(ring, rivet_ring_fill(ring));
	hold(qp, request, gate, ktime_add_ns(ktime_get(), hit->lag_ns),
	     rivet_why(RIVET_INJECTED_DELAY, hit->rule));
}

/* Nothing else would ever tell of a corrupted message. */
static noinline void report_corruption(struct rivet_qp *qp, const struct rivet_request *request,
				       u32 rule)
{
	struct rivet_finding finding;

	rivet_qp_begin_finding(qp, RIVET_FINDING_INJECTED, &finding);
	finding.rule = rule;
	finding.incident = rivet_request_incident(qp, request, rivet_why(RIVET_INJECTED, rule));
	finding.incident.time = ktime_get_boottime();
	rivet_journal_add(&qp->port->journal, &finding);
	rivet_qp_blame_oldest(qp, &finding);
	rivet_tell_watch(qp->history->watch, qp->port, &finding);
}

static void apply_decision(struct rivet_qp *qp, const struct rivet_request *request,
			   struct rivet_send_gate *gate, const struct rivet_decision *hit)
{
	struct rivet_request_plan *plan = &gate->plan;

	switch (hit->action) {
	case RIVET_FAULT_ERROR:
		plan->refusal = rivet_why(RIVET_INJECTED, hit->rule);
		plan->status = hit->status;
		break;
	case RIVET_FAULT_DROP:
		plan->refusal = rivet_why(RIVET_INJECTED_DROP, hit->rule);
		break;
	case RIVET_FAULT_RNR:
		plan->refusal = rivet_why(RIVET_INJECTED_RNR, hit->rule);
		break;
	case RIVET_FAULT_DELAY:
	case RIVET_FAULT_RATE:
		hold(qp, request, gate, hit->until, rivet_why(RIVET_INJECTED_DELAY, hit->rule));
		break;
	case RIVET_FAULT_CORRUPT:
		plan->corruption = hit->corruption;
		report_corruption(qp, request, hit->rule);
		break;
	default:
		do_strict(qp, request, gate, hit);
	}
}

static struct rivet_send_info describe(const struct rivet_qp *qp,
				       const struct rivet_request *request, bool known)
{
	const struct rivet_av *av = qp->service == RIVET_UD ? &request->wqe->ud.av : &qp->attrs.av;

	return (struct rivet_send_info){
		.subject = rivet_qp_subject(qp, rivet_opcode_number(request->op),
					    qp->port->ops->peer_gid(qp->port, av)),
		.length = request->length,
		.offset = request->offset,
		.mads_queued = rivet_qp_is_special(&qp->ibqp) ? rivet_ring_fill(&qp->req.ring) : 0,
		.is_new = !known && !request->offset,
		.is_local = rivet_opcode_is_local(request->op),
		.is_reliable = rivet_is_reliable(qp->service),
		.takes_recv = rivet_opcode_takes_recv(request->op),
		.is_rd_atomic = request->op->local_access,
	};
}

/*
 * Consults the rules in order, until one refuses the segment. If a rule pauses the queue, the
 * remaining ones are consulted after that pause, so that deleting a rule ends only its own.
 */
static void ask_rules(struct rivet_qp *qp, const struct rivet_request *request,
		      struct rivet_send_gate *gate)
{
	const struct rivet_send_info send = describe(qp, request, gate->plan.known);
	struct rivet_request_plan *plan = &gate->plan;
	struct rivet_decision hit;

	/* A refusal that is left from the previous attempt makes this attempt a retry. */
	if (plan->refusal.reason) {
		rivet_request_count_retry(qp, next_psn(qp), plan->refusal);
		if (plan->refusal.reason == RIVET_INJECTED_DROP)
			rivet_count(qp->counters, RIVET_C_local_ack_timeout_err);
		plan->refusal = rivet_why(RIVET_NO_REASON, 0);
	}

	while (!plan->refusal.reason) {
		hit = rivet_fault_before_send(qp->port, qp->counters, &send, &plan->position);
		if (!hit.rule)
			break;
		apply_decision(qp, request, gate, &hit);
		if (gate->until)
			return;
	}
	plan->known = true;
	plan->asked = true;
	plan->position = (struct rivet_rule_position){};
}

static enum rivet_verdict send_notice(struct rivet_qp *qp, const struct rivet_request *request,
				      enum ib_wc_status status)
{
	struct rivet_outgoing *out = this_cpu_ptr(&rivet_outgoing);
	const struct rivet_notice notice = rivet_notice_of(status);
	struct rivet_segment *seg = &out->seg;

	rivet_request_cut(qp, request, seg, 0);
	rivet_notice_put(seg, out->spans, &notice);
	seg->psn = next_psn(qp);
	return qp->transport->transmit(qp, seg);
}

/* Fails the request with the planned status. For a remote error the peer is stopped first. */
static int fail(struct rivet_qp *qp, const struct rivet_request *request,
		const struct rivet_request_plan *plan, bool started)
{
	struct rivet_request failed = *request;

	if (plan->status >= IB_WC_REM_INV_REQ_ERR && plan->status <= IB_WC_REM_OP_ERR &&
	    send_notice(qp, request, plan->status) == RIVET_BLOCKED)
		return RIVET_STEP_PARKED;

	if (!started) {
		failed.started = rivet_request_begin(qp, request);
		rivet_request_fail(qp, &failed, plan->status, plan->refusal);
	} else if (qp->req.pipeline) {
		rivet_pipeline_fail(qp, plan->status, plan->refusal);
	} else {
		rivet_request_cursor_fail(qp, plan->status, plan->refusal);
	}
	return RIVET_STEP_COST;
}

/*
 * Acts as if the segment had been lost or had met an RNR NAK: uses up a retry and pauses the
 * queue. No real NAK brings the peer's RNR timer, so the QP's own min_rnr_timer is used.
 */
static void spend_retry(struct rivet_qp *qp, const struct rivet_request *request,
			struct rivet_send_gate *gate)
{
	struct rivet_request_plan *plan = &gate->plan;
	bool lost = plan->refusal.reason == RIVET_INJECTED_DROP;
	struct rivet_outcome outcome;

	outcome = rivet_judge(lost ? RIVET_DROPPED : RIVET_NOT_READY, qp->attrs.min_rnr_timer,
			      &qp->attrs.retry, &plan->retries);
	plan->status = outcome.status;
	/* The rules are consulted again for the next attempt, unless no retry is left. */
	plan->asked = outcome.status;
	qp->req.counts.lost += lost;
	if (!outcome.wait_ns)
		return;

	if (!lost)
		rivet_count(qp->counters, RIVET_C_rnr_nak_retry_err);
	hold(qp, request, gate, outcome.wait_ns == RIVET_WAIT_FOREVER ? KTIME_MAX :
	     ktime_add_ns(ktime_get(), outcome.wait_ns), plan->refusal);
	rivet_reorder_give_up(qp, &gate->reorder);
}

/* Resets @plan if the queue has moved on to another request, or to another segment of it. */
static void turn_to_segment(const struct rivet_requester *req, const struct rivet_request *request,
			    struct rivet_request_plan *plan)
{
	if (plan->pos != req->ring.take_pos)
		*plan = (struct rivet_request_plan){ .pos = req->ring.take_pos };
	else if (plan->offset == request->offset)
		return;

	plan->offset = request->offset;
	plan->asked = false;
	plan->position = (struct rivet_rule_position){};
	plan->since = ktime_get_boottime();
	plan->retries = (struct rivet_retries){};
	plan->refusal = rivet_why(RIVET_NO_REASON, 0);
}

/* Decides on the segment at the offset of @request. Returns as rivet_gate_step() does. */
static int examine(struct rivet_qp *qp, const struct rivet_request *request,
		   struct rivet_send_gate *gate, bool started)
{
	struct rivet_request_plan *plan = &gate->plan;

	turn_to_segment(&qp->req, request, plan);
	if (is_held(qp, gate))
		return RIVET_STEP_PARKED;
	if (!plan->asked) {
		ask_rules(qp, request, gate);
		if (is_held(qp, gate))
			return RIVET_STEP_PARKED;
		if (!plan->asked)
			return RIVET_STEP_COST;
	}

	if (plan->status)
		return fail(qp, request, plan, started);
	if (plan->refusal.reason && rivet_is_reliable(qp->service)) {
		spend_retry(qp, request, gate);
		return RIVET_STEP_COST;
	}
	if (!started && !plan->counted) {
		bool strict = plan->strict && rivet_fault_rule_exists(qp->port, gate->strict_rule);

		plan->counted = true;
		plan->rd_atomic_held = rivet_read_depth_enter(qp, request, &gate->depth, strict);
	}
	return started || rivet_reorder_admit(qp, request, &gate->reorder, plan) ?
	       RIVET_STEP_ON : RIVET_STEP_COST;
}

/*
 * Starts the oldest withheld request: a read that runs again, or a read or an atomic that has
 * not run yet. Its entry is a private copy that was checked when it was admitted.
 */
static void replay(struct rivet_qp *qp)
{
	struct rivet_request request = rivet_request_blank(qp);

	rivet_request_copy(qp, &request, rivet_reorder_replayed(qp));
	if (qp->req.pipeline) {
		rivet_pipeline_add(qp, &request);
	} else {
		qp->req.cursor.request = request;
		rivet_request_cursor_start(qp);
	}
}

/*
 * Takes one step towards completing the withheld requests. If any was overtaken, the queue
 * first pauses, so that the peer's program has time to act on the requests that overtook it.
 */
static int settle(struct rivet_qp *qp, struct rivet_send_gate *gate)
{
	struct rivet_reorder *reorder = &gate->reorder;

	if (!reorder->settling && reorder->overtaken)
		hold(qp, NULL, gate, ktime_add_ns(ktime_get(), gate->lag_ns),
		     rivet_why(RIVET_INJECTED_DELAY, gate->strict_rule));
	reorder->settling = true;
	if (is_held(qp, gate))
		return RIVET_STEP_PARKED;

	if (rivet_reorder_settle(qp, reorder))
		replay(qp);
	return RIVET_STEP_COST;
}

/*
 * The gate for a request that has not started. It examines a copy of the oldest entry, and
 * leaves it to the normal path to start the request, or to reject it if it is malformed.
 */
static int gate_request(struct rivet_qp *qp, struct rivet_send_gate *gate, u8 allowed)
{
	bool may_start = allowed & RIVET_MAY_START_SEND;
	const struct rivet_swqe *entry = may_start ? rivet_request_peek(qp) : NULL;
	struct rivet_request request = rivet_request_blank(qp);
	bool good = entry && !rivet_request_copy(qp, &request, entry);

	if (gate && gate->reorder.count &&
	    (!good || rivet_reorder_must_settle(qp, &request, &gate->reorder)))
		return settle(qp, gate);

	/*
	 * If the ring was empty, the caller must not look at it again in this step. It could
	 * find a request that was posted meanwhile, and start it without the rules having
	 * seen it.
	 */
	if (!good)
		return entry || !may_start ? RIVET_STEP_ON : RIVET_STEP_IDLE;

	gate = gate ?: rivet_gate_create(qp);
	return gate ? examine(qp, &request, gate, false) : RIVET_STEP_PARKED;
}

/* The gate for the next segment of a request that is in progress. */
static int gate_started(struct rivet_qp *qp, struct rivet_send_gate *gate)
{
	struct rivet_request request = qp->req.cursor.request;
	const struct rivet_pipeline *pipe = qp->req.pipeline;

	/* If the program has overwritten the entry, leave it to the pipeline to fail it. */
	if (pipe && !rivet_pipeline_load(qp, &request, 0, pipe->next))
		return RIVET_STEP_ON;

	gate = gate ?: rivet_gate_create(qp);
	return gate ? examine(qp, &request, gate, true) : RIVET_STEP_PARKED;
}

/*
 * Returns whether the rules must be consulted before the next transmission. That is so if it
 * is no retry, and starts a request or lies at a multiple of RIVET_MAX_PART in a send or a
 * write.
 */
static bool is_at_gate(const struct rivet_qp *qp)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	const struct rivet_request *request = &qp->req.cursor.request;
	u32 packets = 0;

	if (awaits_retry(qp))
		return false;
	if (!pipe)
		return !qp->req.cursor.active || !request->offset ||
		       (!request->op->local_access && IS_ALIGNED(request->offset, RIVET_MAX_PART));

	if (pipe->cursor < pipe->count)
		packets = pipe->next - rivet_outstanding(pipe, pipe->cursor)->first;
	return pipe->next == pipe->sent &&
	       IS_ALIGNED(packets << rivet_mtu_shift(qp->attrs.mtu), RIVET_MAX_PART);
}

/*
 * Delivers the delayed completions that are due. They are released early when a request waits
 * for a retry: that wait needs the QP's only timer, and may not end until the program has
 * seen the earlier completions. Late completions are also released when the QP leaves RTS.
 */
static void release_completions(struct rivet_qp *qp, struct rivet_send_gate *gate, u8 allowed)
{
	const struct rivet_pipeline *pipe = qp->req.pipeline;

	if (awaits_retry(qp) || (pipe && pipe->timed_out))
		rivet_reorder_give_up(qp, &gate->reorder);
	if (awaits_retry(qp) || !(allowed & RIVET_MAY_START_SEND))
		rivet_late_flush(qp, &gate->late);
	else
		rivet_late_run(qp, &gate->late);
}

/**
 * rivet_gate_step() - apply the fault rules before a step of the send queue
 * @qp: a QP that is not being flushed
 * @allowed: the permissions of its state, from rivet_qp_permissions()
 *
 * Return: RIVET_STEP_ON if the caller is to take its normal step. Any other value is
 * the result of the step.
 */
int rivet_gate_step(struct rivet_qp *qp, u8 allowed)
{
	struct rivet_send_gate *gate = qp->history->gate;
	struct rivet_pipeline *pipe = qp->req.pipeline;

	lockdep_assert_held(&qp->req.lock);

	if (gate)
		release_completions(qp, gate, allowed);
	/* A released completion may have overrun the CQ, and so moved the QP to ERR. */
	if (rivet_qp_permissions(qp) != allowed)
		return RIVET_STEP_COST;
	if (!rivet_gate_plan(qp) && !rivet_gate_is_busy(qp) && !is_covered(qp)) {
		rivet_gate_remove(qp);
		return RIVET_STEP_ON;
	}

	/* The gate waits until all earlier packets are acknowledged, so each must set AckReq. */
	if (pipe)
		rivet_pipeline_request_ack(pipe);
	if (!is_at_gate(qp))
		return RIVET_STEP_ON;
	if (pipe && pipe->acked != pipe->sent)
		return rivet_pipeline_await(qp, RIVET_STEP_PARKED);

	if (gate && gate->reorder.replaying)
		return RIVET_STEP_ON;
	if (qp->req.cursor.active || (pipe && pipe->count))
		return gate_started(qp, gate);
	return gate_request(qp, gate, allowed);
}

/* Returns whether a rule is delaying a request or a completion, and if so fills in @incident. */
bool rivet_gate_is_holding(const struct rivet_qp *qp, struct rivet_incident *incident)
{
	const struct rivet_send_gate *gate = qp->history->gate;

	if (!gate)
		return false;
	if (!ktime_before(ktime_get(), gate->until))
		return rivet_late_is_holding(qp, &gate->late, incident);
	*incident = gate->hold;
	return true;
}
