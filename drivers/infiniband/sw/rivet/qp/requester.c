// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The send queue: takes requests, cuts them into segments and completes them. */
#include "base/trace.h"
#include "qp/report.h"
#include "qp/state.h"

/* A Q_Key with this bit in a request stands for the QP's own. */
#define RIVET_QKEY_OWN BIT(31)

/*
 * The segment that this CPU's section is sending. On the stack, hardened
 * kernels would clear it for each message.
 */
struct outgoing {
	struct rivet_segment seg;
	struct rivet_span spans[RIVET_MAX_SGE];
};

static DEFINE_PER_CPU(struct outgoing, outgoing);

/* What observers are told of the oldest request. */
static struct rivet_incident incident_of(const struct rivet_qp *qp,
					 struct rivet_why why)
{
	return (struct rivet_incident){
		.why = why,
		.length = qp->req.op ? qp->req.length : 0,
		.psn = qp->req.psn,
		.opcode = rivet_opcode_number(qp->req.op),
		.role = RIVET_REQUESTER,
	};
}

static noinline void enter_error(struct rivet_qp *qp, enum rivet_cause cause,
				 enum ib_wc_status status, struct rivet_why why)
{
	struct rivet_incident incident = incident_of(qp, why);

	incident.status = status;
	spin_lock(&qp->resp.lock);
	/* An unreliable QP goes on receiving after a send has failed. */
	if (cause == RIVET_CAUSE_SEND_FAILED && qp->service != RIVET_RC &&
	    qp->state != IB_QPS_ERR) {
		rivet_qp_record_failure(qp, &incident);
		rivet_qp_set_state(qp, IB_QPS_SQE);
	} else {
		rivet_qp_error(qp, cause, &incident);
	}
	spin_unlock(&qp->resp.lock);
}

static struct rivet_why own_fault(enum rivet_reason reason, u32 detail)
{
	return rivet_why_in(RIVET_IN_REQUEST, rivet_why(reason, detail));
}

static noinline void report_send(struct rivet_qp *qp,
				 const struct rivet_opcode *op,
				 enum ib_wc_status status)
{
	struct ib_wc wc = {
		.wr_id = qp->req.wqe->wr_id,
		.status = status,
		.opcode = op ? op->completion : IB_WC_SEND,
		.byte_len = status ? 0 : qp->req.length,
		.qp = &qp->ibqp,
		.port_num = RIVET_PORT_NUM,
	};

	if (unlikely(!rivet_cq_push(qp->send_cq, &wc, false)))
		enter_error(qp, RIVET_CAUSE_CQ_OVERRUN, IB_WC_SUCCESS,
			    own_fault(RIVET_CQ_OVERRUN, 0));
}

static noinline void stop_clock(struct rivet_qp *qp)
{
	rivet_count_many(qp->counters, RIVET_C_request_time_ns,
			 ktime_sub(ktime_get(), qp->req.started));
	qp->req.started = 0;
}

/* The slot is free by the time that the completion can be seen. */
static __always_inline void complete_send(struct rivet_qp *qp,
					  enum ib_wc_status status)
{
	struct rivet_requester *req = &qp->req;
	const struct rivet_opcode *op = req->op;

	req->op = NULL;
	req->waiting = false;
	rivet_ring_pop(&req->ring);
	if (unlikely(req->started))
		stop_clock(qp);

	if (status || qp->signal_all || (req->wqe->flags & RIVET_SEND_SIGNALED))
		report_send(qp, op, status);
}

static noinline void fail_send(struct rivet_qp *qp, enum ib_wc_status status,
			       struct rivet_why why)
{
	qp->req.counts.errors++;
	rivet_qp_count_error(qp, RIVET_REQUESTER, status);
	enter_error(qp, RIVET_CAUSE_SEND_FAILED, status, why);
	complete_send(qp, status);
}

/* Copies the oldest request's header, if there is a request. */
static __always_inline const struct rivet_swqe *fetch(struct rivet_qp *qp)
{
	struct rivet_requester *req = &qp->req;
	const struct rivet_swqe *entry = rivet_ring_peek(&req->ring);

	if (IS_ERR_OR_NULL(entry)) {
		if (entry)
			enter_error(qp, RIVET_CAUSE_RING_CORRUPT, IB_WC_SUCCESS,
				    own_fault(RIVET_RING_CORRUPT, 0));
		return NULL;
	}

	*req->wqe = *entry;
	/* Or the compiler could read the ring again in place of the copy. */
	barrier();
	req->op = rivet_opcode_find(req->wqe->opcode, qp->service);
	return entry;
}

static u32 max_length(const struct rivet_qp *qp)
{
	if (qp->service == RIVET_UD)
		return rivet_mtu_bytes(READ_ONCE(qp->port->mtu));
	return RIVET_MAX_MESSAGE;
}

static bool header_ok(const struct rivet_qp *qp, const struct rivet_swqe *wqe,
		      const struct rivet_opcode *op)
{
	if (!op || wqe->reserved || wqe->flags >= RIVET_SEND_INLINE << 1)
		return false;
	if (qp->service == RIVET_UD ?
	    wqe->ud.av.reserved || wqe->ud.av.pd_id != qp->pd->id :
	    wqe->rdma.reserved)
		return false;
	if (wqe->flags & RIVET_SEND_INLINE)
		return !op->local_access && wqe->count <= qp->max_inline;
	return wqe->count <= qp->max_sge;
}

static noinline void fail_length(struct rivet_qp *qp, u64 length)
{
	qp->req.length = length <= U32_MAX ? length : 0;
	fail_send(qp, IB_WC_LOC_LEN_ERR,
		  rivet_opcode_is_atomic(qp->req.op) ?
		  own_fault(RIVET_ATOMIC_LENGTH, 0) :
		  own_fault(RIVET_TOO_LONG, max_length(qp)));
}

/* Checks the fetched header and copies the rest, or fails the request. */
static bool start(struct rivet_qp *qp, const struct rivet_swqe *entry)
{
	struct rivet_requester *req = &qp->req;
	struct rivet_swqe *wqe = req->wqe;
	u64 length = wqe->count;

	if (unlikely(!header_ok(qp, wqe, req->op))) {
		req->length = 0;
		fail_send(qp, IB_WC_LOC_QP_OP_ERR, own_fault(RIVET_MALFORMED, 0));
		return false;
	}

	if (!(wqe->flags & RIVET_SEND_INLINE))
		length = rivet_sgl_fetch(wqe->sg_list, entry->sg_list, wqe->count);
	trace_rivet_post(&qp->ibqp, req->op->name, wqe->wr_id, length);

	if (unlikely(length > max_length(qp) ||
		     (rivet_opcode_is_atomic(req->op) &&
		      length != RIVET_ATOMIC_SIZE))) {
		fail_length(qp, length);
		return false;
	}

	req->length = length;
	req->offset = 0;
	req->retries = (struct rivet_retries){};
	if (unlikely(rivet_counter_is_on(&qp->port->counters, RIVET_C_request_time_ns)))
		req->started = ktime_get();
	return true;
}

static void cut_segment(const struct rivet_qp *qp, struct rivet_segment *seg)
{
	const struct rivet_requester *req = &qp->req;
	const struct rivet_swqe *wqe = req->wqe;
	u32 left = req->length - req->offset;

	seg->op = req->op;
	seg->service = qp->service;
	seg->length = min(left, qp->port->transport->max_segment);
	seg->first = !req->offset;
	seg->last = seg->length == left;
	seg->solicited = wqe->flags & RIVET_SEND_SOLICITED;
	seg->src_qpn = qp->ibqp.qp_num;
	seg->psn = req->psn;
	seg->pkey = qp->attrs.pkey;
	seg->imm_data = wqe->imm_data;

	if (qp->service == RIVET_UD) {
		seg->mtu = IB_MTU_4096;
		seg->av = &wqe->ud.av;
		seg->dest_qpn = wqe->ud.qpn & RIVET_QPN_MASK;
		seg->qkey = wqe->ud.qkey & RIVET_QKEY_OWN ? qp->attrs.qkey :
							    wqe->ud.qkey;
		return;
	}

	seg->mtu = qp->attrs.mtu;
	seg->av = &qp->attrs.av;
	seg->dest_qpn = qp->attrs.dest_qpn;
	seg->remote.addr = wqe->rdma.addr;
	seg->remote.length = req->length;
	seg->remote.lkey = wqe->rdma.rkey;
	seg->read_offset = req->offset;
	seg->compare_add = wqe->rdma.compare_add;
	seg->swap = wqe->rdma.swap;
}

/* Keys are looked up anew for each segment. */
static struct rivet_why find_data(const struct rivet_qp *qp,
				  struct rivet_segment *seg,
				  struct rivet_span *spans)
{
	const struct rivet_requester *req = &qp->req;
	const struct rivet_swqe *entry;

	seg->data = spans;
	if (!(req->wqe->flags & RIVET_SEND_INLINE))
		return rivet_sgl_resolve(qp->pd, req->wqe->sg_list,
					 req->op->local_access, req->offset,
					 seg->length, spans);

	/* Inline bytes are only payload, so they can stay in the ring. */
	entry = rivet_ring_entry(&req->ring, req->ring.take_pos);
	*spans = rivet_linear_span((void *)(entry + 1) + req->offset, seg->length);
	return rivet_why(RIVET_NO_REASON, 0);
}

static void note_refusal(struct rivet_qp *qp, enum rivet_verdict verdict,
			 const struct rivet_segment *seg)
{
	struct rivet_incident *last = &qp->history->refusal;
	ktime_t since = last->time;

	if (seg->why.reason == RIVET_PORT_DOWN || seg->why.reason == RIVET_NO_ROUTE)
		rivet_count(qp->counters, rivet_reasons[seg->why.reason].drops);

	/* The rest of an unreliable message is lost only because this part was. */
	if (qp->service != RIVET_RC) {
		if (qp->req.retries.lost)
			return;
		qp->req.retries.lost = 1;
	}

	/* A stall dates from the first time that its segment was refused. */
	if (!last->why.reason || last->psn != seg->psn)
		since = ktime_get_boottime();
	*last = incident_of(qp, seg->why);
	last->time = since;

	if (qp->service != RIVET_RC || verdict == RIVET_DROPPED)
		qp->req.counts.lost++;
	else if (verdict == RIVET_BAD_SEQUENCE)
		rivet_count(qp->counters, RIVET_C_packet_seq_err);
}

/* Returns whether the segment counts as sent. */
static noinline bool act_on(struct rivet_qp *qp, enum rivet_verdict verdict,
			    const struct rivet_segment *seg)
{
	struct rivet_requester *req = &qp->req;
	struct rivet_outcome outcome;

	if (verdict != RIVET_DONE)
		note_refusal(qp, verdict, seg);
	if (qp->service != RIVET_RC)
		return true;

	outcome = rivet_judge(verdict, seg->rnr_timer, &qp->attrs.retry,
			      &req->retries);
	if (!outcome.wait_ns) {
		if (outcome.status)
			fail_send(qp, outcome.status, seg->why);
		return !outcome.status;
	}

	if (verdict == RIVET_NOT_READY)
		rivet_count(qp->counters, RIVET_C_rnr_nak_retry_err);
	req->waiting = true;
	req->after_wait = outcome.status;
	req->deadline = KTIME_MAX;
	if (outcome.wait_ns != RIVET_WAIT_FOREVER) {
		req->deadline = ktime_add_ns(ktime_get(), outcome.wait_ns);
		rivet_task_kick_at(&qp->task, req->deadline);
	}
	return false;
}

/* The timer has run out. Returns whether to send the segment again. */
static noinline bool end_wait(struct rivet_qp *qp)
{
	struct rivet_why why = qp->history->refusal.why;
	struct rivet_requester *req = &qp->req;

	req->waiting = false;
	if (req->after_wait) {
		fail_send(qp, req->after_wait, why);
		return false;
	}

	trace_rivet_retry(&qp->ibqp, req->psn, rivet_reasons[why.reason].name);
	req->counts.retries++;
	rivet_count(qp->counters, RIVET_C_req_retries);
	if (why.reason != RIVET_NO_RECV)
		rivet_count(qp->counters, RIVET_C_local_ack_timeout_err);
	return true;
}

/* Returns the bytes that it moved. */
static __always_inline u32 send_segment(struct rivet_qp *qp)
{
	struct outgoing *out = this_cpu_ptr(&outgoing);
	struct rivet_requester *req = &qp->req;
	struct rivet_segment *seg = &out->seg;
	enum rivet_verdict verdict;
	struct rivet_why why;

	cut_segment(qp, seg);
	why = find_data(qp, seg, out->spans);
	if (unlikely(why.reason)) {
		fail_send(qp, IB_WC_LOC_PROT_ERR, rivet_why_in(RIVET_IN_REQUEST, why));
		return 0;
	}

	verdict = qp->port->transport->carry(qp->port, seg);
	trace_rivet_verdict(&qp->ibqp, seg->dest_qpn, seg->psn, seg->length,
			    rivet_verdict_names[verdict],
			    rivet_reasons[verdict ? seg->why.reason : 0].name);
	if (unlikely(!rivet_is_plain_success(verdict, &req->retries)) &&
	    !act_on(qp, verdict, seg))
		return 0;

	rivet_segment_count(seg, qp->counters, RIVET_REQUESTER);
	req->counts.requests += seg->last;
	req->counts.bytes += seg->length;
	req->psn = rivet_psn_after(seg);
	req->offset += seg->length;
	if (seg->last)
		complete_send(qp, IB_WC_SUCCESS);
	return seg->length;
}

static noinline bool flush_send(struct rivet_qp *qp)
{
	if (!qp->req.op && !fetch(qp))
		return false;
	rivet_qp_count_error(qp, RIVET_REQUESTER, IB_WC_WR_FLUSH_ERR);
	complete_send(qp, IB_WC_WR_FLUSH_ERR);
	return true;
}

/* An SRQ's receives stay for its other QPs. An event says that this one is done. */
static noinline bool flush_recv(struct rivet_qp *qp)
{
	bool found = false;
	int err;

	if (!(rivet_qp_rules(qp) & RIVET_FLUSH_RECV))
		return false;

	spin_lock(&qp->resp.lock);
	if (!qp->srq) {
		err = rivet_rq_take(&qp->resp.rq, &qp->resp.recv);
		found = !err || err == -EINVAL;
	} else if (!qp->req.told_last_wqe) {
		qp->req.told_last_wqe = true;
		rivet_qp_event(qp, IB_EVENT_QP_LAST_WQE_REACHED);
	}
	if (found)
		rivet_qp_fail_recv(qp, IB_WC_WR_FLUSH_ERR);
	spin_unlock(&qp->resp.lock);
	return found;
}

/*
 * Does the next thing, and returns its cost: 0 if there is nothing to do now.
 * Requests run one at a time, so every fence holds.
 */
static int step(struct rivet_qp *qp)
{
	struct rivet_requester *req = &qp->req;
	u8 rules = rivet_qp_rules(qp);
	const struct rivet_swqe *entry;

	if (unlikely(rules & RIVET_FLUSH_SEND))
		return flush_send(qp) || flush_recv(qp) ? RIVET_STEP_COST : 0;

	if (!req->op) {
		if (unlikely(!(rules & RIVET_START_SEND))) {
			if (req->notify_drained)
				rivet_qp_event(qp, IB_EVENT_SQ_DRAINED);
			req->notify_drained = false;
			return 0;
		}
		entry = fetch(qp);
		if (!entry)
			return 0;
		if (unlikely(!start(qp, entry)))
			return RIVET_STEP_COST;
	} else if (req->waiting) {
		if (ktime_before(ktime_get(), req->deadline))
			return 0;
		if (!end_wait(qp))
			return RIVET_STEP_COST;
	}
	return RIVET_STEP_COST + send_segment(qp);
}

static void set_need_doorbell(struct rivet_qp *qp, bool need)
{
	if (qp->req.need_doorbell == need)
		return;

	qp->req.need_doorbell = need;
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
	set_need_doorbell(qp, false);
	for (;;) {
		cost = step(qp);
		if (cost) {
			set_need_doorbell(qp, false);
			budget -= cost;
			progress = budget > 0 ? RIVET_WORKED : RIVET_MORE;
			if (progress == RIVET_MORE)
				break;
			continue;
		}

		/* While a request waits, a new one changes nothing. */
		if (watched || req->waiting || req->need_doorbell)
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
