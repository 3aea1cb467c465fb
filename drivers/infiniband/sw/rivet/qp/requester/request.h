/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * One request of a send queue: copying and checking it, cutting it into segments
 * and completing it. All of this runs under the requester's lock.
 */
#ifndef RIVET_REQUEST_H
#define RIVET_REQUEST_H

#include "base/trace.h"
#include "objects/memory/resolve.h"
#include "qp/requester/gate.h"
#include "qp/state.h"

/* If a request's Q_Key has this bit set, the QP's own Q_Key is sent instead. */
#define RIVET_QKEY_OWN BIT(31)

/* A step of the send queue returns its cost, which is positive, or one of these. */
#define RIVET_STEP_IDLE		0	/* there is nothing to do until a post */
#define RIVET_STEP_PARKED	-1	/* a post would change nothing; a kick will come */
#define RIVET_STEP_ON		-2	/* only from rivet_gate_step(): take the normal step */

/*
 * The segment that this CPU's section is sending. It is per CPU because a kernel that zeroes
 * stack variables would clear the whole structure for each message.
 */
struct rivet_outgoing {
	struct rivet_segment seg;
	struct rivet_span spans[RIVET_MAX_SGE];
};

DECLARE_PER_CPU(struct rivet_outgoing, rivet_outgoing);

/* completion.c */
struct rivet_incident rivet_request_incident(const struct rivet_qp *qp,
					     const struct rivet_request *request,
					     struct rivet_why why);
__cold void rivet_request_ring_corrupt(struct rivet_qp *qp);
void rivet_request_push(struct rivet_qp *qp, u64 wr_id, const struct rivet_opcode *op,
			u32 length, enum ib_wc_status status, u32 number);
__cold void rivet_request_enter_error(struct rivet_qp *qp, const struct rivet_request *request,
				      enum rivet_cause cause, enum ib_wc_status status,
				      struct rivet_why why);

/* request.c */
void rivet_request_stop_clock(struct rivet_qp *qp, const struct rivet_request *request);
__cold void rivet_request_fail(struct rivet_qp *qp, const struct rivet_request *request,
			       enum ib_wc_status status,
			       struct rivet_why why);
__cold void rivet_request_reject(struct rivet_qp *qp, struct rivet_request *request,
				 enum rivet_reason reason);
__cold enum rivet_verdict rivet_request_drop_long(struct rivet_qp *qp, struct rivet_segment *seg);
void rivet_request_count_retry(struct rivet_qp *qp, u32 psn, struct rivet_why why);
void rivet_request_note_refusal(struct rivet_qp *qp, const struct rivet_request *request,
				const struct rivet_segment *seg);
void rivet_request_all_drained(struct rivet_qp *qp);
enum rivet_reason rivet_request_check_length(const struct rivet_request *request, u64 length);

/* observed.c */
enum rivet_verdict rivet_observed_transmit(struct rivet_qp *qp, const struct rivet_request *request,
					   struct rivet_segment *seg);

/* local.c */
struct rivet_why rivet_request_run_local(struct rivet_qp *qp, const struct rivet_request *request);
void rivet_request_finish_local(struct rivet_qp *qp, const struct rivet_request *request);

static inline struct rivet_why rivet_in_request(enum rivet_reason reason, u32 detail)
{
	return rivet_why_in(RIVET_IN_REQUEST, rivet_why(reason, detail));
}

/*
 * Returns an empty request to copy into. It shares the buffer of the cursor's request, so
 * nothing may be copied into it while the cursor is active.
 */
static inline struct rivet_request rivet_request_blank(const struct rivet_qp *qp)
{
	return (struct rivet_request){ .wqe = qp->req.cursor.request.wqe };
}

/* Returns the oldest entry, or NULL if there is none. A corrupt ring moves the QP to ERR. */
static inline const struct rivet_swqe *rivet_request_peek(struct rivet_qp *qp)
{
	const struct rivet_swqe *entry = rivet_ring_peek(&qp->req.ring);

	if (!IS_ERR(entry))
		return entry;
	rivet_request_ring_corrupt(qp);
	return NULL;
}

static inline u32 rivet_request_max_length(const struct rivet_qp *qp)
{
	if (qp->service == RIVET_UD)
		return rivet_mtu_bytes(READ_ONCE(qp->port->mtu));
	return READ_ONCE(qp->port->limits.max_msg_sz);
}

/* Checks a request's flags, and its count of SGEs or inline bytes. */
static inline bool rivet_request_data_ok(const struct rivet_qp *qp, u8 flags, u16 count,
					 bool has_result)
{
	if (flags >= RIVET_SEND_INLINE << 1)
		return false;
	if (flags & RIVET_SEND_INLINE)
		return !has_result && count <= qp->max_inline;
	return count <= qp->max_sge;
}

static inline bool rivet_request_header_ok(const struct rivet_qp *qp,
					   const struct rivet_request *request)
{
	const struct rivet_swqe *wqe = request->wqe;

	if (!request->op ||
	    !rivet_request_data_ok(qp, wqe->flags, wqe->count, request->op->local_access))
		return false;
	if (qp->service == RIVET_UD)
		return !wqe->ud.av.reserved && wqe->ud.av.pd_id == qp->pd->id;
	return !wqe->rdma.reserved;
}

/* Copies @entry into @request and checks the copy. Returns what is wrong, or RIVET_NO_REASON. */
static inline enum rivet_reason
rivet_request_copy(struct rivet_qp *qp, struct rivet_request *request,
		   const struct rivet_swqe *entry)
{
	struct rivet_swqe *wqe = request->wqe;
	u64 length;

	*wqe = *entry;
	/* Stop the compiler from rereading the ring, which the program can change after a check. */
	barrier();
	request->op = rivet_opcode_find(wqe->opcode, qp->service);
	if (unlikely(!rivet_request_header_ok(qp, request))) {
		request->length = 0;
		return RIVET_MALFORMED;
	}

	length = wqe->count;
	if (!(wqe->flags & RIVET_SEND_INLINE))
		length = rivet_sgl_fetch(wqe->sg_list, entry->sg_list, wqe->count);
	request->length = length <= U32_MAX ? length : 0;

	if (unlikely(request->op->action > RIVET_READ))
		return rivet_request_check_length(request, length);
	return length > rivet_request_max_length(qp) ? RIVET_TOO_LONG : RIVET_NO_REASON;
}

/* Traces the start of a valid request. Returns the time if requests are being timed, else 0. */
static inline ktime_t rivet_request_begin(struct rivet_qp *qp,
					  const struct rivet_request *request)
{
	trace_rivet_post(&qp->ibqp, request->op->name, request->wqe->wr_id, request->length);
	if (unlikely(rivet_counter_is_on(&qp->port->counters, RIVET_C_request_time_ns)))
		return ktime_get();
	return 0;
}

/* Fills in @seg for up to @most bytes at the request's offset. The caller sets its PSN and data. */
static inline void rivet_request_cut(const struct rivet_qp *qp,
				     const struct rivet_request *request,
				     struct rivet_segment *seg, u32 most)
{
	const struct rivet_swqe *wqe = request->wqe;
	u32 left = request->length - request->offset;

	seg->op = request->op;
	seg->service = qp->service;
	seg->length = min(left, most);
	seg->first = !request->offset;
	seg->last = seg->length == left;
	seg->solicited = wqe->flags & RIVET_SEND_SOLICITED;
	seg->src_qpn = qp->ibqp.qp_num;
	seg->pkey = IB_DEFAULT_PKEY_FULL;
	seg->imm_data = wqe->imm_data;

	if (qp->service == RIVET_UD) {
		seg->mtu = IB_MTU_4096;
		seg->members = 0;
		seg->pkey_index = wqe->pkey_index;
		seg->av = &wqe->ud.av;
		seg->dest_qpn = wqe->ud.qpn & RIVET_QPN_MASK;
		seg->qkey = wqe->ud.qkey & RIVET_QKEY_OWN ? qp->attrs.qkey :
							    wqe->ud.qkey;
		return;
	}

	seg->mtu = qp->attrs.mtu;
	seg->av = &qp->attrs.av;
	seg->dest_qpn = qp->attrs.dest_qpn;
	seg->srqn = wqe->srqn & RIVET_QPN_MASK;
	seg->remote.addr = wqe->rdma.addr;
	seg->remote.length = request->length;
	seg->remote.lkey = wqe->rdma.rkey;
	seg->read_offset = request->offset;
	seg->compare_add = wqe->rdma.compare_add;
	seg->swap = wqe->rdma.swap;
}

/*
 * Resolves @length bytes at the request's offset into @spans. The L_Keys are checked on every
 * call, since a region can be deregistered between two segments. @pos is the request's
 * position in the ring.
 */
static inline struct rivet_why
rivet_request_data(struct rivet_qp *qp, const struct rivet_request *request, u64 pos, u32 length,
		   struct rivet_span *spans)
{
	struct rivet_requester *req = &qp->req;
	const struct rivet_swqe *entry;

	if (!(request->wqe->flags & RIVET_SEND_INLINE))
		return rivet_why_in(RIVET_IN_REQUEST,
				    rivet_sgl_resolve(req->accessor, qp->pd, request->wqe->sg_list,
						      request->op->local_access, request->offset,
						      length, spans));

	/*
	 * The kernel never interprets inline data, so it is safe to send it from the shared
	 * ring.
	 */
	entry = rivet_ring_entry(&req->ring, pos);
	*spans = rivet_linear_span((void *)(entry + 1) + request->offset, length);
	return rivet_why(RIVET_NO_REASON, 0);
}

static inline enum rivet_verdict
rivet_request_pass_on(struct rivet_qp *qp, const struct rivet_request *request,
		      struct rivet_segment *seg)
{
	if (rivet_fault_enabled())
		return rivet_gate_transmit(qp, request, seg);
	return qp->transport->transmit(qp, seg);
}

static __always_inline enum rivet_verdict
rivet_request_transmit(struct rivet_qp *qp, const struct rivet_request *request,
		       struct rivet_segment *seg)
{
	enum rivet_verdict verdict;

	if (rivet_segment_exceeds(seg, qp->port))
		verdict = rivet_request_drop_long(qp, seg);
	else if (rivet_capture_enabled() || unlikely(qp->ibqp.qp_type == IB_QPT_GSI))
		verdict = rivet_observed_transmit(qp, request, seg);
	else
		verdict = rivet_request_pass_on(qp, request, seg);

	if (verdict != RIVET_BLOCKED)
		trace_rivet_verdict(&qp->ibqp, seg->dest_qpn, seg->psn, seg->length,
				    rivet_verdict_names[verdict],
				    rivet_reasons[verdict ? seg->why.reason : 0].name);
	return verdict;
}

/* Counts a segment that has been sent, and acknowledged if the QP is reliable. */
static inline void rivet_request_count(struct rivet_qp *qp,
				       const struct rivet_segment *seg)
{
	rivet_segment_count(seg, qp->counters, RIVET_REQUESTER);
	qp->req.counts.requests += seg->last;
	qp->req.counts.bytes += seg->length;
}

static inline bool rivet_request_is_signaled(const struct rivet_qp *qp, u8 flags,
					     enum ib_wc_status status)
{
	return status || qp->signal_all || (flags & RIVET_SEND_SIGNALED);
}

/* A request's completion, without the reason for a failure. @op is NULL if it is unknown. */
static inline struct ib_wc rivet_request_wc(struct rivet_qp *qp, u64 wr_id,
					    const struct rivet_opcode *op, u32 length,
					    enum ib_wc_status status)
{
	return (struct ib_wc){
		.wr_id = wr_id,
		.status = status,
		.opcode = op ? op->completion : 0,
		.byte_len = status ? 0 : length,
		.qp = &qp->ibqp,
		/* ConnectX sets this flag in the sender's completion too. */
		.wc_flags = !status && op->immediate ? IB_WC_WITH_IMM : 0,
		.port_num = RIVET_PORT_NUM,
	};
}

/* Takes the oldest request out of the ring. Returns its number, for its completion. */
static inline u32 rivet_request_retire(struct rivet_qp *qp)
{
	rivet_ring_pop(&qp->req.ring);
	return ++qp->req.slots.retired;
}

/*
 * Completes the oldest request. It is taken out of the ring before its completion is added,
 * so that a program which polls the completion can reuse the slot at once.
 */
static inline void rivet_request_complete(struct rivet_qp *qp,
					  const struct rivet_request *request,
					  enum ib_wc_status status)
{
	const struct rivet_opcode *op = request->op;
	u32 number;

	if (unlikely(request->started))
		rivet_request_stop_clock(qp, request);
	if (rivet_fault_enabled() && rivet_gate_complete(qp, request, status))
		return;

	number = rivet_request_retire(qp);
	if (rivet_request_is_signaled(qp, request->wqe->flags, status))
		rivet_request_push(qp, request->wqe->wr_id, op, request->length, status, number);
}

#endif
