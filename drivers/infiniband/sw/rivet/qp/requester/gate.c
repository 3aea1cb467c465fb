// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The gate of a send queue: it asks the fault rules before each segment, and obeys them. */
#include "qp/error_notice.h"
#include "qp/requester/cursor.h"
#include "qp/requester/requester.h"

/*
 * A send completes this many times a strict rule's time after it has arrived. The
 * reply may start that time late and land that time late, which leaves its sender one.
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
	return qp->req.pipeline ? qp->req.pipeline->resting : qp->req.cursor.waiting;
}

static u32 next_psn(const struct rivet_qp *qp)
{
	const struct rivet_pipeline *pipe = qp->req.pipeline;

	return pipe && pipe->count ? pipe->next & RIVET_PSN_MASK : qp->req.psn;
}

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

/* A rule that is deleted lets go at once, and its refusals are forgotten. */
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

/* One wait serves all that has been posted when it begins. */
static void be_strict(struct rivet_qp *qp, const struct rivet_request *request,
		      struct rivet_send_gate *gate, const struct rivet_decision *hit)
{
	const struct rivet_ring *ring = &qp->req.ring;

	gate->plan.strict = true;
	if (rivet_opcode_takes_recv(request->op))
		gate->plan.delay = (struct rivet_delay){ RIVET_LATE_LAGS * hit->lag_ns, hit->rule };
	gate->lag_ns = hit->lag_ns;
	gate->strict_rule = hit->rule;
	if (ring->take_pos < gate->ripe_pos)
		return;

	gate->ripe_pos = rivet_ring_pos(ring, rivet_ring_fill(ring));
	hold(qp, request, gate, ktime_add_ns(ktime_get(), hit->lag_ns),
	     rivet_why(RIVET_INJECTED_DELAY, hit->rule));
}

static void obey(struct rivet_qp *qp, const struct rivet_request *request,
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
		break;
	default:
		be_strict(qp, request, gate, hit);
	}
}

static struct rivet_send_occasion describe(const struct rivet_qp *qp,
					   const struct rivet_request *request, bool known)
{
	const struct rivet_av *av = qp->service == RIVET_UD ? &request->wqe->ud.av : &qp->attrs.av;

	return (struct rivet_send_occasion){
		.subject = rivet_qp_subject(qp, rivet_opcode_number(request->op),
					    qp->port->ops->peer_gid(qp->port, av)),
		.length = request->length,
		.offset = request->offset,
		.mads_queued = rivet_qp_is_special(&qp->ibqp) ? rivet_ring_fill(&qp->req.ring) : 0,
		.is_new = !known && !request->offset,
		.is_local = rivet_opcode_is_local(request->op),
		.is_reliable = rivet_is_reliable(qp->service),
		.takes_recv = rivet_opcode_takes_recv(request->op),
		.has_result = request->op->local_access,
	};
}

/*
 * Asks the rules until one refuses the segment. If one holds the queue, the rest are asked
 * after that wait, so that deleting a rule ends only its own wait.
 */
static void ask_rules(struct rivet_qp *qp, const struct rivet_request *request,
		      struct rivet_send_gate *gate)
{
	const struct rivet_send_occasion send = describe(qp, request, gate->plan.known);
	struct rivet_request_plan *plan = &gate->plan;
	struct rivet_decision hit;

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
		obey(qp, request, gate, &hit);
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

/* The peer's RNR timer does not travel without a NAK, so the QP's own stands in. */
static void spend_try(struct rivet_qp *qp, const struct rivet_request *request,
		      struct rivet_send_gate *gate)
{
	struct rivet_request_plan *plan = &gate->plan;
	bool lost = plan->refusal.reason == RIVET_INJECTED_DROP;
	struct rivet_outcome outcome;

	outcome = rivet_judge(lost ? RIVET_DROPPED : RIVET_NOT_READY, qp->attrs.min_rnr_timer,
			      &qp->attrs.retry, &plan->retries);
	plan->status = outcome.status;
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
		spend_try(qp, request, gate);
		return RIVET_STEP_COST;
	}
	if (!started && !plan->counted) {
		bool strict = plan->strict && rivet_fault_rule_exists(qp->port, gate->strict_rule);

		plan->counted = true;
		plan->unanswered = rivet_read_depth_enter(qp, request, &gate->depth, strict);
	}
	return started || rivet_reorder_admit(qp, request, &gate->reorder, plan) ? RIVET_STEP_ON :
									     RIVET_STEP_COST;
}

/* Starts the second run of a withheld read. It was checked when it was admitted. */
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

/* The wait lets the peer act on what has overtaken the reads. */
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

/* Looks at the oldest request as the engine will, but leaves it to the engine to start it. */
static int gate_request(struct rivet_qp *qp, struct rivet_send_gate *gate, u8 allowed)
{
	bool may_start = allowed & RIVET_MAY_START_SEND;
	const struct rivet_swqe *entry = may_start ? rivet_request_peek(qp) : NULL;
	struct rivet_request request = rivet_request_blank(qp);
	bool good = entry && !rivet_request_copy(qp, &request, entry);

	if (gate && gate->reorder.count &&
	    (!good || rivet_reorder_must_settle(qp, &request, &gate->reorder)))
		return settle(qp, gate);

	/* If the ring is empty, the engine must not look again: a new post would slip past. */
	if (!good)
		return entry || !may_start ? RIVET_STEP_ON : RIVET_STEP_IDLE;

	gate = gate ?: rivet_gate_create(qp);
	return gate ? examine(qp, &request, gate, false) : RIVET_STEP_PARKED;
}

static int gate_started(struct rivet_qp *qp, struct rivet_send_gate *gate)
{
	struct rivet_request request = qp->req.cursor.request;
	const struct rivet_pipeline *pipe = qp->req.pipeline;

	/* The pipeline fails a request that its program has overwritten. */
	if (pipe && !rivet_pipeline_load(qp, &request, 0, pipe->next))
		return RIVET_STEP_ON;

	gate = gate ?: rivet_gate_create(qp);
	return gate ? examine(qp, &request, gate, true) : RIVET_STEP_PARKED;
}

/* Whether what goes next is new, and begins one of the segments that rules count. */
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
 * A request that waits for a retry needs the QP's timer for itself, and its program may be
 * waiting for earlier completions. A queue that is told to drain does so at once.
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
 * rivet_gate_step() - come before a step of the engine
 * @qp: a QP that is not being flushed
 * @allowed: those of its state
 *
 * Return: RIVET_STEP_ON to have the engine take its step, or what to return in its place.
 */
int rivet_gate_step(struct rivet_qp *qp, u8 allowed)
{
	struct rivet_send_gate *gate = qp->history->gate;
	struct rivet_pipeline *pipe = qp->req.pipeline;

	lockdep_assert_held(&qp->req.lock);

	if (gate)
		release_completions(qp, gate, allowed);
	/* One of those completions may have overrun the CQ. */
	if (rivet_qp_permissions(qp) != allowed)
		return RIVET_STEP_COST;
	if (!rivet_gate_plan(qp) && !rivet_gate_is_busy(qp) && !is_covered(qp)) {
		rivet_gate_remove(qp);
		return RIVET_STEP_ON;
	}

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
