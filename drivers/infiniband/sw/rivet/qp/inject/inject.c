// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "objects/port/gids.h"
#include "qp/inject/notice.h"
#include "qp/inject/relaxed.h"
#include "qp/requester/pipeline.h"
#include "qp/requester/request.h"

#define RIVET_NO_MEMORY_WAIT_NS NSEC_PER_MSEC
#define RIVET_DELAYED_MADS	8

/*
 * A send completes this many times a strict rule's time after it has arrived. The
 * reply may start that time late and land that time late, which leaves its sender one.
 */
#define RIVET_LATE_LAGS		3

static struct rivet_subject subject_of(const struct rivet_qp *qp, u8 opcode, const void *peer)
{
	return (struct rivet_subject){
		.qpn = qp->ibqp.qp_num,
		.opcode = opcode,
		.pid = qp->history->owner.pid,
		.peer = peer,
	};
}

static bool is_covered(const struct rivet_qp *qp)
{
	const void *peer = qp->service == RIVET_UD ? NULL :
			   qp->port->ops->peer_gid(qp->port, &qp->attrs.av);
	struct rivet_subject subject = subject_of(qp, RIVET_NO_OPCODE, peer);
	const struct rivet_rule *rule;

	rivet_for_each_rule(rule, qp->port)
		if (rule->action != RIVET_FAULT_FAIL && rule->whom.opcode != RIVET_RECV_OPCODE &&
		    rivet_rule_covers(rule, &subject))
			return true;
	return false;
}

static bool plays_unready(const struct rivet_qp *receiver, const void *sender)
{
	struct rivet_subject subject = subject_of(receiver, RIVET_RECV_OPCODE, sender);
	const struct rivet_rule *rule;

	rivet_for_each_rule(rule, receiver->port)
		if (rule->action == RIVET_FAULT_RNR && rule->whom.opcode == RIVET_RECV_OPCODE &&
		    rivet_rule_covers(rule, &subject))
			return true;
	return false;
}

/*
 * Whether a rule has this QP's peer, on this host, play a receiver that is not
 * ready. Such a rule counts the sender's tries, and cannot tell a probe from one.
 */
bool rivet_inject_counts_tries(const struct rivet_qp *qp)
{
	const struct rivet_gid *src = rivet_port_source(qp->port, &qp->attrs.av), *dest = NULL;
	const struct rivet_qp *peer;

	while (src && (dest = rivet_gid_next_with(dest, qp->attrs.av.dgid))) {
		peer = rivet_qp_find(dest->port, qp->attrs.dest_qpn);
		if (peer && READ_ONCE(peer->attrs.dest_qpn) == qp->ibqp.qp_num &&
		    plays_unready(peer, &src->addr))
			return true;
	}
	return false;
}

/* NULL unless the rules have been asked about the request in progress. */
static struct rivet_fate *fate_of(const struct rivet_qp *qp)
{
	struct rivet_injection *inj = qp->history->injection;

	return inj && inj->fate.pos == qp->req.ring.take_pos && !inj->overtaking.replaying ?
	       &inj->fate : NULL;
}

static u32 next_psn(const struct rivet_qp *qp)
{
	const struct rivet_pipeline *pipe = qp->req.pipeline;

	return pipe && pipe->count ? pipe->next & RIVET_PSN_MASK : qp->req.psn;
}

static void hold(struct rivet_qp *qp, struct rivet_injection *inj, ktime_t until,
		 struct rivet_why why)
{
	if (!ktime_after(until, inj->until))
		return;

	inj->until = until;
	inj->hold = rivet_request_incident(qp, why);
	inj->hold.psn = next_psn(qp);
	inj->hold.time = inj->fate.since;
}

/* A rule that is deleted lets go at once, and its refusals are forgotten. */
static bool is_held(struct rivet_qp *qp, struct rivet_injection *inj)
{
	struct rivet_fate *fate = &inj->fate;

	if (!inj->until)
		return false;

	if (!rivet_rules_have(qp->port, inj->hold.why.detail)) {
		if (fate->refusal.detail == inj->hold.why.detail) {
			fate->refusal = rivet_why(RIVET_NO_REASON, 0);
			fate->status = IB_WC_SUCCESS;
		}
	} else if (ktime_before(ktime_get(), inj->until)) {
		if (inj->until != KTIME_MAX)
			rivet_task_kick_by(&qp->task, inj->until);
		return true;
	}
	inj->until = 0;
	return false;
}

static bool needs_reliable_peer(enum ib_wc_status status)
{
	return (status >= IB_WC_BAD_RESP_ERR && status <= IB_WC_RNR_RETRY_EXC_ERR) ||
	       status == IB_WC_RESP_TIMEOUT_ERR;
}

static bool applies(const struct rivet_rule *rule, const struct rivet_qp *qp, bool fresh)
{
	const struct rivet_requester *req = &qp->req;
	bool leaves = !rivet_opcode_is_local(req->op);

	switch (rule->action) {
	case RIVET_FAULT_ERROR:
		return fresh && (!needs_reliable_peer(rule->status) ||
				 (leaves && rivet_is_reliable(qp->service)));
	case RIVET_FAULT_CORRUPT:
		return fresh && req->length;
	case RIVET_FAULT_STRICT:
		return fresh;
	case RIVET_FAULT_RNR:
		return !req->offset && rivet_opcode_takes_recv(req->op);
	case RIVET_FAULT_DELAY:
		/* Peers decide how many MADs are due, and a device's removal waits for them. */
		return leaves && (!rivet_qp_is_special(&qp->ibqp) ||
				  rivet_ring_fill(&req->ring) <= RIVET_DELAYED_MADS);
	case RIVET_FAULT_FAIL:
		return false;
	default:
		return leaves;
	}
}

/* One wait serves all that has been posted when it begins. */
static void be_strict(struct rivet_qp *qp, struct rivet_injection *inj,
		      const struct rivet_rule *rule)
{
	const struct rivet_ring *ring = &qp->req.ring;

	inj->fate.strict = true;
	if (rivet_opcode_takes_recv(qp->req.op))
		inj->fate.delay = (struct rivet_delay){ RIVET_LATE_LAGS * rule->time_ns, rule->id };
	inj->lag_ns = rule->time_ns;
	inj->strict_rule = rule->id;
	if (ring->take_pos < inj->ripe_pos)
		return;

	inj->ripe_pos = rivet_ring_pos(ring, rivet_ring_fill(ring));
	hold(qp, inj, ktime_add_ns(ktime_get(), rule->time_ns),
	     rivet_why(RIVET_INJECTED_DELAY, rule->id));
}

/* A read too is booked in parts, so that it shares the link, and frees it if it is flushed. */
static void book_part(struct rivet_qp *qp, struct rivet_injection *inj, struct rivet_rule *rule)
{
	u32 bytes = min_t(u32, inj->fate.unbooked, RIVET_MAX_PART);

	inj->fate.unbooked = qp->req.op->local_access ? inj->fate.unbooked - bytes : 0;
	hold(qp, inj, rivet_rule_book(rule, bytes, ktime_get()),
	     rivet_why(RIVET_INJECTED_DELAY, rule->id));
}

static void act(struct rivet_qp *qp, struct rivet_injection *inj, struct rivet_rule *rule, u32 draw)
{
	const struct rivet_requester *req = &qp->req;
	struct rivet_fate *fate = &inj->fate;

	switch (rule->action) {
	case RIVET_FAULT_ERROR:
		fate->refusal = rivet_why(RIVET_INJECTED, rule->id);
		fate->status = rule->status;
		break;
	case RIVET_FAULT_DROP:
		fate->refusal = rivet_why(RIVET_INJECTED_DROP, rule->id);
		break;
	case RIVET_FAULT_RNR:
		fate->refusal = rivet_why(RIVET_INJECTED_RNR, rule->id);
		break;
	case RIVET_FAULT_DELAY:
		hold(qp, inj, ktime_add_ns(ktime_get(), rule->time_ns),
		     rivet_why(RIVET_INJECTED_DELAY, rule->id));
		break;
	case RIVET_FAULT_RATE:
		fate->unbooked = req->length - req->offset;
		book_part(qp, inj, rule);
		break;
	case RIVET_FAULT_CORRUPT:
		fate->spoil.at = reciprocal_scale(draw, req->length);
		fate->spoil.mask = draw % U8_MAX + 1;
		break;
	default:
		be_strict(qp, inj, rule);
	}
}

/*
 * In the order of their numbers, up to the first that refuses the segment. One that
 * holds it has the rest asked afterwards, so that each hold ends with its own rule.
 */
static void ask_rules(struct rivet_qp *qp, struct rivet_injection *inj)
{
	const struct rivet_av *av = qp->service == RIVET_UD ? &qp->req.wqe->ud.av : &qp->attrs.av;
	struct rivet_subject subject = subject_of(qp, rivet_opcode_number(qp->req.op),
						  qp->port->ops->peer_gid(qp->port, av));
	struct rivet_fate *fate = &inj->fate;
	bool fresh = !fate->known && !qp->req.offset;
	struct rivet_rule *rule;
	u32 draw;

	if (fate->refusal.reason) {
		rivet_request_count_retry(qp, next_psn(qp), fate->refusal);
		if (fate->refusal.reason == RIVET_INJECTED_DROP)
			rivet_count(qp->counters, RIVET_C_local_ack_timeout_err);
		fate->refusal = rivet_why(RIVET_NO_REASON, 0);
	}

	rivet_for_each_rule(rule, qp->port) {
		if (rule->id == fate->last_rule && fate->unbooked) {
			book_part(qp, inj, rule);
		} else if (rule->id > fate->last_rule) {
			fate->last_rule = rule->id;
			fate->unbooked = 0;
			if (applies(rule, qp, fresh) &&
			    rivet_rule_hits(rule, &subject, qp->counters, &draw))
				act(qp, inj, rule, draw);
		}
		if (inj->until)
			return;
		if (fate->refusal.reason)
			break;
	}
	fate->known = true;
	fate->asked = true;
	fate->last_rule = 0;
}

static enum rivet_verdict send_notice(struct rivet_qp *qp, enum ib_wc_status status)
{
	struct rivet_outgoing *out = this_cpu_ptr(&rivet_outgoing);
	const struct rivet_notice notice = rivet_notice_of(status);
	struct rivet_segment *seg = &out->seg;

	rivet_request_cut(qp, seg, 0);
	rivet_notice_put(seg, out->spans, &notice);
	seg->psn = next_psn(qp);
	return qp->transport->transmit(qp, seg);
}

static int fail(struct rivet_qp *qp, const struct rivet_fate *fate, bool started)
{
	if (fate->status >= IB_WC_REM_INV_REQ_ERR && fate->status <= IB_WC_REM_OP_ERR &&
	    send_notice(qp, fate->status) == RIVET_BLOCKED)
		return RIVET_STEP_PARKED;

	if (!started)
		qp->req.started = rivet_request_begin(qp);
	if (started && qp->req.pipeline)
		rivet_pipeline_fail(qp, fate->status, fate->refusal);
	else
		rivet_request_fail(qp, fate->status, fate->refusal);
	return RIVET_STEP_COST;
}

/* The peer's RNR timer does not travel without a NAK, so the QP's own stands in. */
static void spend_try(struct rivet_qp *qp, struct rivet_injection *inj)
{
	struct rivet_fate *fate = &inj->fate;
	bool lost = fate->refusal.reason == RIVET_INJECTED_DROP;
	struct rivet_outcome outcome;

	outcome = rivet_judge(lost ? RIVET_DROPPED : RIVET_NOT_READY, qp->attrs.min_rnr_timer,
			      &qp->attrs.retry, &fate->retries);
	fate->status = outcome.status;
	fate->asked = outcome.status;
	qp->req.counts.lost += lost;
	if (!outcome.wait_ns)
		return;

	if (!lost)
		rivet_count(qp->counters, RIVET_C_rnr_nak_retry_err);
	hold(qp, inj, outcome.wait_ns == RIVET_WAIT_FOREVER ? KTIME_MAX :
		      ktime_add_ns(ktime_get(), outcome.wait_ns), fate->refusal);
	rivet_overtake_give_up(qp, &inj->overtaking);
}

static void turn_to_segment(const struct rivet_requester *req, struct rivet_fate *fate)
{
	if (fate->pos != req->ring.take_pos)
		*fate = (struct rivet_fate){ .pos = req->ring.take_pos };
	else if (fate->offset == req->offset)
		return;

	fate->offset = req->offset;
	fate->asked = false;
	fate->last_rule = 0;
	fate->since = ktime_get_boottime();
	fate->retries = (struct rivet_retries){};
	fate->refusal = rivet_why(RIVET_NO_REASON, 0);
}

/* For the segment at the private copy's offset. */
static int examine(struct rivet_qp *qp, struct rivet_injection *inj, bool started)
{
	struct rivet_fate *fate = &inj->fate;

	turn_to_segment(&qp->req, fate);
	if (is_held(qp, inj))
		return RIVET_STEP_PARKED;
	if (!fate->asked) {
		ask_rules(qp, inj);
		if (is_held(qp, inj))
			return RIVET_STEP_PARKED;
		if (!fate->asked)
			return RIVET_STEP_COST;
	}

	if (fate->status)
		return fail(qp, fate, started);
	if (fate->refusal.reason && rivet_is_reliable(qp->service)) {
		spend_try(qp, inj);
		return RIVET_STEP_COST;
	}
	if (!started && !fate->counted) {
		fate->counted = true;
		fate->unanswered = rivet_depth_enter(qp, &inj->depth, fate->strict &&
						     rivet_rules_have(qp->port, inj->strict_rule));
	}
	return started || rivet_overtake_admit(qp, &inj->overtaking, fate) ? RIVET_STEP_ON :
									     RIVET_STEP_COST;
}

/* The wait lets the peer act on what has overtaken the reads. */
static int settle(struct rivet_qp *qp, struct rivet_injection *inj)
{
	struct rivet_overtaking *ov = &inj->overtaking;

	qp->req.op = NULL;
	if (!ov->settling && ov->overtaken)
		hold(qp, inj, ktime_add_ns(ktime_get(), inj->lag_ns),
		     rivet_why(RIVET_INJECTED_DELAY, inj->strict_rule));
	ov->settling = true;
	if (is_held(qp, inj))
		return RIVET_STEP_PARKED;

	rivet_overtake_settle(qp, ov);
	return RIVET_STEP_COST;
}

static struct rivet_injection *begin_injection(struct rivet_qp *qp)
{
	struct rivet_injection *inj = kzalloc(sizeof(*inj), GFP_ATOMIC | __GFP_NOWARN);

	if (!inj) {
		rivet_task_kick_by(&qp->task, ktime_add_ns(ktime_get(), RIVET_NO_MEMORY_WAIT_NS));
		return NULL;
	}
	INIT_LIST_HEAD(&inj->overtaking.withheld);
	INIT_LIST_HEAD(&inj->late.completions);
	rivet_injecting_get();
	WRITE_ONCE(qp->history->injection, inj);
	return inj;
}

/* Drops all that the rules have decided, and what they have withheld. */
void rivet_inject_forget(struct rivet_qp *qp)
{
	struct rivet_injection *inj = qp->history->injection;

	if (!inj)
		return;

	WRITE_ONCE(qp->history->injection, NULL);
	rivet_overtake_clear(&inj->overtaking);
	rivet_late_clear(&inj->late);
	kfree(inj);
	rivet_injecting_put();
}

/* Looks at the oldest request as the engine will, but leaves it to that to start it. */
static int gate_request(struct rivet_qp *qp, struct rivet_injection *inj, u8 allowed)
{
	const struct rivet_swqe *entry = allowed & RIVET_MAY_START_SEND ? rivet_request_peek(qp) : NULL;
	bool good = entry && !rivet_request_copy(qp, entry);
	int cost;

	qp->req.offset = 0;
	if (inj && inj->overtaking.count && (!good || rivet_overtake_ends(qp, &inj->overtaking)))
		return settle(qp, inj);

	if (good) {
		inj = inj ?: begin_injection(qp);
		cost = inj ? examine(qp, inj, false) : RIVET_STEP_PARKED;
	} else {
		/* A request that is posted meanwhile must not slip past. */
		cost = entry || !(allowed & RIVET_MAY_START_SEND) ? RIVET_STEP_ON : RIVET_STEP_IDLE;
	}
	qp->req.op = NULL;
	return cost;
}

static int gate_started(struct rivet_qp *qp, struct rivet_injection *inj)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	int cost = RIVET_STEP_ON;

	if (!pipe || rivet_pipeline_load(qp, 0, pipe->next)) {
		inj = inj ?: begin_injection(qp);
		cost = inj ? examine(qp, inj, true) : RIVET_STEP_PARKED;
	}
	if (pipe)
		qp->req.op = NULL;
	return cost;
}

/* Whether what goes next is new, and begins one of the segments that rules count. */
static bool is_at_gate(const struct rivet_qp *qp)
{
	struct rivet_pipeline *pipe = qp->req.pipeline;
	const struct rivet_requester *req = &qp->req;
	u32 packets = 0;

	if (req->waiting)
		return false;
	if (!pipe)
		return !req->op || !req->offset ||
		       (!req->op->local_access && IS_ALIGNED(req->offset, RIVET_MAX_PART));

	if (pipe->cursor < pipe->count)
		packets = pipe->next - rivet_outstanding(pipe, pipe->cursor)->first;
	return pipe->next == pipe->sent &&
	       IS_ALIGNED(packets << rivet_mtu_shift(qp->attrs.mtu), RIVET_MAX_PART);
}

/*
 * A request that waits for a retry needs the QP's timer for itself, and its program may be
 * waiting for earlier completions. A queue that is told to drain does so at once.
 */
static void release_completions(struct rivet_qp *qp, struct rivet_injection *inj, u8 allowed)
{
	const struct rivet_pipeline *pipe = qp->req.pipeline;

	if (qp->req.waiting || (pipe && pipe->timed_out))
		rivet_overtake_give_up(qp, &inj->overtaking);
	if (qp->req.waiting || !(allowed & RIVET_MAY_START_SEND))
		rivet_late_flush(qp, &inj->late);
	else
		rivet_late_run(qp, &inj->late);
}

/**
 * rivet_inject_gate() - come before a step of the engine
 * @qp: a QP that is not being flushed
 * @allowed: those of its state
 *
 * Return: RIVET_STEP_ON to have the engine take its step, or what to return in its place.
 */
int rivet_inject_gate(struct rivet_qp *qp, u8 allowed)
{
	struct rivet_injection *inj = qp->history->injection;
	struct rivet_pipeline *pipe = qp->req.pipeline;

	lockdep_assert_held(&qp->req.lock);

	if (inj)
		release_completions(qp, inj, allowed);
	/* One of those completions may have overrun the CQ. */
	if (rivet_qp_permissions(qp) != allowed)
		return RIVET_STEP_COST;
	if (!fate_of(qp) && !rivet_inject_is_busy(qp) && !is_covered(qp)) {
		rivet_inject_forget(qp);
		return RIVET_STEP_ON;
	}

	if (pipe)
		pipe->force_ack_req = true;
	if (!is_at_gate(qp))
		return RIVET_STEP_ON;
	if (pipe && pipe->acked != pipe->sent)
		return rivet_pipeline_await(qp, RIVET_STEP_PARKED);

	if (inj && inj->overtaking.replaying)
		return RIVET_STEP_ON;
	return qp->req.op || (pipe && pipe->count) ? gate_started(qp, inj) :
						     gate_request(qp, inj, allowed);
}

/* The responder's rules can hold bytes back from a requester that no rule covers. */
static void expect_landing(struct rivet_qp *qp, struct rivet_unlanded *unlanded)
{
	struct rivet_injection *inj = qp->history->injection ?: begin_injection(qp);

	if (inj) {
		rivet_late_expect(&inj->late, unlanded);
	} else {
		rivet_unlanded_hasten(unlanded);
		rivet_unlanded_leave(unlanded);
	}
}

/* In place of the transport's own. Only unreliable segments are lost this late. */
enum rivet_verdict rivet_inject_carry(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_fate *fate = fate_of(qp);
	struct rivet_unlanded *unlanded = NULL;
	enum rivet_verdict verdict;

	if (fate && fate->refusal.reason && !rivet_is_reliable(qp->service)) {
		seg->path = qp->transport->path;
		seg->why = fate->refusal;
		fate->refusal = rivet_why(RIVET_NO_REASON, 0);
		return RIVET_DROPPED;
	}
	if (fate && !seg->op->local_access)
		rivet_spoil_source(seg, qp->req.offset, fate->spoil);

	/* The segment is this CPU's, and a requester under no rule sets neither field. */
	seg->unanswered = fate ? fate->unanswered : 0;
	seg->unlanded = &unlanded;
	verdict = qp->transport->transmit(qp, seg);
	seg->unanswered = 0;
	seg->unlanded = NULL;

	if (unlanded)
		expect_landing(qp, unlanded);
	return verdict;
}

/* For a request that has ended. Returns true if nothing is left for the caller to do. */
bool rivet_inject_complete(struct rivet_qp *qp, const struct rivet_opcode *op,
			   enum ib_wc_status status)
{
	struct rivet_injection *inj = qp->history->injection;
	const struct rivet_fate *fate = fate_of(qp);

	if (fate && !status && op->local_access)
		rivet_spoil_result(qp, fate->spoil);
	if (!inj)
		return false;
	if (rivet_overtake_complete(qp, &inj->overtaking, status))
		return true;
	if (!rivet_late_defer(qp, &inj->late, qp->req.wqe, op, qp->req.length,
			      qp->req.slots.retired + 1, status,
			      fate ? fate->delay : (struct rivet_delay){}))
		return false;
	rivet_request_retire(qp);
	return true;
}

/* Before the send queue is flushed. */
void rivet_inject_flush(struct rivet_qp *qp)
{
	struct rivet_injection *inj = qp->history->injection;

	if (!inj)
		return;

	rivet_overtake_flush(qp, &inj->overtaking);
	rivet_late_flush(qp, &inj->late);
	rivet_inject_forget(qp);
}

/* In a section and without a lock, after a rule has gone. */
void rivet_inject_release(struct rivet_qp *qp)
{
	spin_lock(&qp->resp.lock);
	if (qp->history->unlanded && !rivet_rules_have(qp->port, qp->history->unlanded->rule))
		rivet_unlanded_land(qp);
	spin_unlock(&qp->resp.lock);

	if (READ_ONCE(qp->history->injection))
		rivet_task_kick(&qp->task);
}

bool rivet_inject_is_holding(const struct rivet_qp *qp, struct rivet_incident *incident)
{
	const struct rivet_injection *inj = qp->history->injection;

	if (!inj)
		return false;
	if (!ktime_before(ktime_get(), inj->until))
		return rivet_late_is_holding(qp, &inj->late, incident);
	*incident = inj->hold;
	return true;
}

/* Under the responder's lock alone: the rule that hits @seg, taken for @opcode, if any. */
const struct rivet_rule *rivet_inject_at_responder(struct rivet_qp *qp,
						   const struct rivet_segment *seg, u8 opcode,
						   enum rivet_fault_action action)
{
	struct rivet_subject subject = subject_of(qp, opcode, seg->sgid);
	struct rivet_rule *rule;
	u32 unused;

	rivet_for_each_rule(rule, qp->port)
		if (rule->action == action &&
		    rivet_rule_hits(rule, &subject, qp->counters, &unused))
			return rule;
	return NULL;
}
