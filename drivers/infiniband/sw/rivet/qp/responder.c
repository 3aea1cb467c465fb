// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The responder: checks a segment, moves its data and gives the verdict. Every
 * transport ends here. It never sleeps and never takes a fault.
 */
#include "base/trace.h"
#include "objects/gids.h"
#include "objects/grant.h"
#include "objects/subnet.h"
#include "qp/inject.h"
#include "qp/notice.h"
#include "qp/state.h"

/* The part of a receive that this CPU's section is filling. */
static DEFINE_PER_CPU(struct rivet_span[RIVET_MAX_SGE], recv_spans);

/* A send's length shows only in its last segment. */
static u32 message_length(const struct rivet_qp *qp, const struct rivet_segment *seg)
{
	if (seg->op->action == RIVET_WRITE && !seg->first)
		return qp->resp.target.length;
	if (seg->op->action != RIVET_SEND)
		return seg->remote.length;
	return seg->last ? (seg->first ? 0 : qp->resp.offset) + seg->length : 0;
}

static noinline __cold enum rivet_verdict
fail(struct rivet_qp *qp, struct rivet_segment *seg, enum rivet_cause cause, struct rivet_why why)
{
	bool known = why.reason != RIVET_INJECTED_BY_PEER;
	const struct rivet_incident incident = {
		.why = why,
		.length = known ? message_length(qp, seg) : 0,
		.psn = seg->psn,
		.opcode = rivet_opcode_number(known ? seg->op : NULL),
		.role = RIVET_RESPONDER,
	};

	seg->why = why;
	qp->resp.counts.errors++;
	return rivet_qp_error(qp, cause, &incident);
}

static struct rivet_why recv_fault(enum rivet_reason reason, u32 detail)
{
	return rivet_why_in(RIVET_IN_RECV, rivet_why(reason, detail));
}

static enum rivet_verdict obey_notice(struct rivet_qp *qp, struct rivet_segment *seg,
				      enum ib_wc_status status)
{
	enum rivet_cause cause = RIVET_CAUSE_FATAL;

	if (status == IB_WC_REM_ACCESS_ERR) {
		rivet_count(qp->counters, RIVET_C_resp_remote_access_errors);
		cause = RIVET_CAUSE_ACCESS_REFUSED;
	} else if (status == IB_WC_REM_INV_REQ_ERR) {
		rivet_count(qp->counters, RIVET_C_resp_invalid_request);
		cause = RIVET_CAUSE_INVALID_REQUEST;
	}
	return fail(qp, seg, cause, rivet_why(RIVET_INJECTED_BY_PEER, 0));
}

/* An unreliable responder tells nobody, and waits for the next message. */
static noinline __cold enum rivet_verdict
refuse(struct rivet_qp *qp, struct rivet_segment *seg, struct rivet_why why)
{
	bool access = why.place == RIVET_IN_TARGET;

	if (why.reason == RIVET_BAD_FRAMING && rivet_is_reliable(qp->service) &&
	    rivet_notice_get(seg))
		return obey_notice(qp, seg, rivet_notice_get(seg));

	rivet_count(qp->counters, access ? RIVET_C_resp_remote_access_errors :
					   RIVET_C_resp_invalid_request);
	if (rivet_is_reliable(qp->service))
		return fail(qp, seg, access ? RIVET_CAUSE_ACCESS_REFUSED :
					      RIVET_CAUSE_INVALID_REQUEST, why);

	seg->why = why;
	qp->resp.counts.errors++;
	return RIVET_DROPPED;
}

static noinline __cold enum rivet_verdict
drop(struct rivet_qp *qp, struct rivet_segment *seg, enum rivet_reason reason, u32 detail)
{
	return rivet_segment_drop(seg, qp->counters, reason, detail);
}

/* A reliable segment comes again. Nobody would repeat any other. */
static noinline __cold enum rivet_verdict
await_page(struct rivet_qp *qp, struct rivet_segment *seg, struct rivet_why why)
{
	if (!rivet_is_reliable(qp->service))
		return drop(qp, seg, RIVET_PAGE_ABSENT, 0);
	seg->why = why;
	return RIVET_FAULTING;
}

static __always_inline void place(const struct rivet_qp *qp, const struct rivet_span *to,
				  const struct rivet_span *from, u32 length)
{
	if (unlikely(qp->resp.in_order))
		rivet_copy_in_order(to, from, length);
	else
		rivet_copy(to, from, length);
}

static __always_inline void count(struct rivet_qp *qp, const struct rivet_segment *seg)
{
	rivet_segment_count(seg, qp->counters, RIVET_RESPONDER);
	qp->resp.counts.requests += seg->last;
	qp->resp.counts.bytes += seg->length;
}

static __always_inline struct rivet_why check_rights(const struct rivet_qp *qp,
						     const struct rivet_opcode *op)
{
	if (op->remote_access & ~qp->attrs.access)
		return rivet_why(RIVET_QP_RIGHTS, 0);
	if (op->fetches && !qp->attrs.max_dest_rd_atomic)
		return rivet_why(RIVET_NO_READ_DEPTH, 0);
	return rivet_why(RIVET_NO_REASON, 0);
}

/* Anyone can send a datagram, so a long one must not stop the QP. */
static noinline __cold enum rivet_verdict
overflow_recv(struct rivet_qp *qp, struct rivet_segment *seg, struct rivet_why why)
{
	if (qp->service != RIVET_UD)
		return fail(qp, seg, RIVET_CAUSE_RECV_TOO_SHORT, why);

	seg->why = why;
	if (!rivet_qp_fail_recv(qp, IB_WC_LOC_LEN_ERR))
		return fail(qp, seg, RIVET_CAUSE_FATAL, recv_fault(RIVET_CQ_OVERRUN, 0));
	qp->resp.counts.errors++;
	return RIVET_DROPPED;
}

static noinline __cold enum rivet_verdict inject_rnr(struct rivet_qp *qp, struct rivet_segment *seg)
{
	const struct rivet_rule *rule = rivet_inject_at_recv(qp, seg, RIVET_FAULT_RNR);

	seg->rnr_timer = qp->attrs.min_rnr_timer;
	return rule ? drop(qp, seg, RIVET_INJECTED_RNR, rule->id) : RIVET_DONE;
}

static noinline __cold enum rivet_verdict
inject_error(struct rivet_qp *qp, struct rivet_segment *seg)
{
	const struct rivet_rule *rule = rivet_inject_at_recv(qp, seg, RIVET_FAULT_ERROR);

	if (!rule)
		return RIVET_DONE;
	if (rule->status == IB_WC_LOC_LEN_ERR)
		return overflow_recv(qp, seg, recv_fault(RIVET_INJECTED, rule->id));
	return fail(qp, seg, rule->status == IB_WC_LOC_PROT_ERR ? RIVET_CAUSE_RECV_PROTECTION :
								  RIVET_CAUSE_RECV_MALFORMED,
		    recv_fault(RIVET_INJECTED, rule->id));
}

/* A receive that a dropped message has taken serves the next one. */
static enum rivet_verdict take_recv(struct rivet_qp *qp,
				    struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;
	int err;

	if (resp->has_recv)
		return RIVET_DONE;
	if (rivet_injecting() && inject_rnr(qp, seg))
		return RIVET_NOT_READY;

	err = resp->landing.srq ? rivet_srq_take(resp->landing.srq, &resp->recv) :
				  rivet_rq_take(&resp->rq, &resp->recv);
	if (err == -EAGAIN) {
		seg->rnr_timer = qp->attrs.min_rnr_timer;
		return drop(qp, seg, RIVET_NO_RECV, 0);
	}
	if (unlikely(err == -EIO))
		return fail(qp, seg, RIVET_CAUSE_FATAL, recv_fault(RIVET_RING_CORRUPT, 0));

	resp->has_recv = true;
	if (unlikely(err))
		return fail(qp, seg, RIVET_CAUSE_RECV_MALFORMED,
			    recv_fault(RIVET_MALFORMED, 0));
	trace_rivet_post(&qp->ibqp, "recv", resp->recv.wr_id, resp->recv.length);
	return rivet_injecting() ? inject_error(qp, seg) : RIVET_DONE;
}

static enum rivet_verdict fill_recv(struct rivet_qp *qp, struct rivet_segment *seg,
				    u32 offset, const struct rivet_span *data,
				    u32 length)
{
	struct rivet_span *spans = this_cpu_ptr(&recv_spans[0]);
	struct rivet_why why;

	why = rivet_sgl_resolve(qp->resp.accessor, qp->resp.landing.recv_pd, qp->resp.recv.sge,
				IB_ACCESS_LOCAL_WRITE, offset, length, spans);
	if (unlikely(why.reason)) {
		why.place = RIVET_IN_RECV;
		return why.reason == RIVET_PAGE_ABSENT ? await_page(qp, seg, why) :
		       fail(qp, seg, RIVET_CAUSE_RECV_PROTECTION, why);
	}

	place(qp, spans, data, length);
	return RIVET_DONE;
}

/* @wc has the opcode, the length and what only a datagram has. */
static enum rivet_verdict complete_recv(struct rivet_qp *qp,
					struct rivet_segment *seg,
					struct ib_wc *wc)
{
	wc->wr_id = qp->resp.recv.wr_id;
	wc->qp = &qp->ibqp;
	wc->src_qp = seg->src_qpn;
	wc->port_num = RIVET_PORT_NUM;
	if (seg->op->immediate) {
		wc->wc_flags |= IB_WC_WITH_IMM;
		wc->ex.imm_data = seg->imm_data;
	} else if (seg->op->invalidates) {
		wc->wc_flags |= IB_WC_WITH_INVALIDATE;
		wc->ex.invalidate_rkey = seg->invalidate_rkey;
	}

	qp->resp.has_recv = false;
	if (unlikely(!rivet_cq_push(qp->resp.landing.cq, wc, seg->solicited)))
		return fail(qp, seg, RIVET_CAUSE_FATAL, recv_fault(RIVET_CQ_OVERRUN, 0));
	return RIVET_DONE;
}

static noinline enum rivet_verdict
complete_message(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct ib_wc wc = {
		.opcode = seg->op->action == RIVET_SEND ? IB_WC_RECV :
							  IB_WC_RECV_RDMA_WITH_IMM,
		.byte_len = qp->resp.offset + seg->length,
	};

	return complete_recv(qp, seg, &wc);
}

/* Accounts for a segment of a send or a write that has landed. */
static __always_inline enum rivet_verdict
advance(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;

	count(qp, seg);
	resp->action = seg->op->action;
	resp->in_message = !seg->last;

	if (seg->last && rivet_opcode_takes_recv(seg->op))
		return complete_message(qp, seg);
	resp->offset += seg->length;
	return RIVET_DONE;
}

static struct rivet_why too_short(const struct rivet_qp *qp)
{
	return recv_fault(RIVET_RECV_TOO_SHORT,
			  min_t(u64, qp->resp.recv.length, RIVET_MAX_MESSAGE));
}

static noinline enum rivet_verdict invalidate(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_why why = rivet_grant_invalidate(qp->resp.landing.pd, qp->ibqp.qp_num,
						      seg->invalidate_rkey, RIVET_RESPONDER);

	return why.reason ? refuse(qp, seg, rivet_why_in(RIVET_IN_TARGET, why)) : RIVET_DONE;
}

static enum rivet_verdict do_send(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;
	u64 end = (u64)resp->offset + seg->length;
	enum rivet_verdict verdict;

	verdict = take_recv(qp, seg);
	if (verdict)
		return verdict;
	if (unlikely(end > resp->recv.length || end > RIVET_MAX_MESSAGE))
		return overflow_recv(qp, seg, too_short(qp));

	verdict = fill_recv(qp, seg, resp->offset, seg->data, seg->length);
	if (!verdict && seg->op->invalidates && seg->last)
		verdict = invalidate(qp, seg);
	return verdict ?: advance(qp, seg);
}

/* The key of an empty range is not checked. */
static __always_inline struct rivet_why
resolve_target(struct rivet_qp *qp, const struct rvt_wqe_sge *range, u32 access,
	       u32 offset, u32 length, struct rivet_span *span)
{
	if (!range->length)
		return rivet_why(RIVET_NO_REASON, 0);
	return rivet_why_in(RIVET_IN_TARGET,
			    rivet_resolve(qp->resp.accessor, qp->resp.landing.pd, range, access,
					  offset, length, span));
}

static __always_inline enum rivet_verdict
find_target(struct rivet_qp *qp, struct rivet_segment *seg,
	    const struct rvt_wqe_sge *range, u32 offset, struct rivet_span *span)
{
	struct rivet_why why = resolve_target(qp, range, seg->op->remote_access, offset,
					      seg->data ? seg->length : 0, span);

	if (likely(!why.reason))
		return RIVET_DONE;
	return why.reason == RIVET_PAGE_ABSENT ? await_page(qp, seg, why) : refuse(qp, seg, why);
}

static enum rivet_verdict do_write(struct rivet_qp *qp,
				   struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;
	enum rivet_verdict verdict;
	struct rivet_span span;
	u32 left;

	if (seg->first)
		resp->target = seg->remote;
	left = resp->target.length - resp->offset;
	if (unlikely(seg->last ? seg->length != left : seg->length >= left))
		return refuse(qp, seg, rivet_why(RIVET_BAD_FRAMING, 0));

	verdict = find_target(qp, seg, &resp->target, resp->offset, &span);
	if (!verdict && seg->last && seg->op->immediate)
		verdict = take_recv(qp, seg);
	if (unlikely(verdict))
		return verdict;

	place(qp, &span, seg->data, seg->length);
	return advance(qp, seg);
}

static enum rivet_verdict do_read(struct rivet_qp *qp, struct rivet_segment *seg)
{
	enum rivet_verdict verdict;
	struct rivet_span span;

	if (unlikely((u64)seg->read_offset + seg->length > seg->remote.length))
		return refuse(qp, seg, rivet_why(RIVET_BAD_FRAMING, 0));
	if (unlikely(seg->remote.length > RIVET_MAX_MESSAGE))
		return refuse(qp, seg, rivet_why(RIVET_TOO_LONG, RIVET_MAX_MESSAGE));
	verdict = find_target(qp, seg, &seg->remote, seg->read_offset, &span);
	if (unlikely(verdict))
		return verdict;

	if (seg->data)
		rivet_copy(seg->data, &span, seg->length);
	count(qp, seg);
	return RIVET_DONE;
}

/**
 * rivet_respond_fetch() - find a part of a read whose data goes out later
 * @qp: its responder's lock is held
 * @srqn: for XRC, the SRQ that the read has named
 * @range: the whole read
 * @offset: where the part starts in it
 * @length: the part's
 * @span: receives the part, which counts as read
 *
 * The rights and the key are checked anew: the read may be a repeat, and its
 * region may be gone. The caller must call rivet_accessor_let_go().
 *
 * Return: as rivet_resolve().
 */
struct rivet_why rivet_respond_fetch(struct rivet_qp *qp, u32 srqn,
				     const struct rvt_wqe_sge *range, u32 offset,
				     u32 length, struct rivet_span *span)
{
	struct rivet_why why = check_rights(qp, &rivet_opcodes[IB_WR_RDMA_READ]);

	if (qp->service == RIVET_XRC && !rivet_qp_aim(qp, srqn))
		return rivet_why(RIVET_NO_SRQ, srqn);
	if (!why.reason)
		why = resolve_target(qp, range, IB_ACCESS_REMOTE_READ, offset, length, span);
	if (!why.reason)
		rivet_spans_count(span, length);
	return why;
}

/* Stops the QP for what rivet_respond_fetch() has found. Returns the verdict. */
enum rivet_verdict rivet_respond_abort_read(struct rivet_qp *qp,
					    const struct rvt_wqe_sge *range, u32 psn,
					    struct rivet_why why)
{
	struct rivet_segment seg = {
		.op = &rivet_opcodes[IB_WR_RDMA_READ],
		.psn = psn,
		.remote = *range,
	};

	return refuse(qp, &seg, why);
}

/* The CPU's own atomics make these atomic against programs too. */
static enum rivet_verdict do_atomic(struct rivet_qp *qp, struct rivet_segment *seg)
{
	enum rivet_verdict verdict;
	struct rivet_span span;
	atomic64_t *word;
	u64 value;

	if (unlikely(seg->length != RIVET_ATOMIC_SIZE ||
		     seg->remote.length != RIVET_ATOMIC_SIZE))
		return refuse(qp, seg, rivet_why(RIVET_ATOMIC_LENGTH, 0));
	if (unlikely(!IS_ALIGNED(seg->remote.addr, RIVET_ATOMIC_SIZE)))
		return refuse(qp, seg, rivet_why(RIVET_MISALIGNED, 0));
	verdict = find_target(qp, seg, &seg->remote, 0, &span);
	if (unlikely(verdict))
		return verdict;

	/* A region's memory need not be aligned as its iova is. */
	word = rivet_span_addr(&span, 0);
	if (unlikely(!IS_ALIGNED((unsigned long)word, RIVET_ATOMIC_SIZE)))
		return refuse(qp, seg, rivet_why(RIVET_MISALIGNED, 0));

	rivet_span_count(&span, sizeof(value));
	span = rivet_linear_span(&value, sizeof(value));
	if (seg->op->action == RIVET_ATOMIC_WRITE) {
		rivet_copy(&span, seg->data, sizeof(value));
		atomic64_set_release(word, value);
	} else {
		value = seg->op->action == RIVET_FETCH_ADD ?
			atomic64_fetch_add(seg->compare_add, word) :
			atomic64_cmpxchg(word, seg->compare_add, seg->swap);
		rivet_copy(seg->data, &span, sizeof(value));
	}
	count(qp, seg);
	return RIVET_DONE;
}

/* No region is persistent, and a barrier makes all earlier writes visible. */
static noinline enum rivet_verdict do_flush(struct rivet_qp *qp, struct rivet_segment *seg)
{
	u32 access = (seg->swap & RIVET_FLUSH_TYPES) * IB_ACCESS_FLUSH_GLOBAL;
	struct rvt_wqe_sge range = seg->remote;
	const struct rivet_pd *pd = qp->resp.landing.pd;
	struct rivet_region *region;
	struct rivet_span span;
	struct rivet_why why;

	if (!access || (seg->swap & ~(u64)(RIVET_FLUSH_TYPES | RIVET_FLUSH_WHOLE)))
		return refuse(qp, seg, rivet_why(RIVET_BAD_FRAMING, 0));
	if (access & ~qp->attrs.access)
		return refuse(qp, seg, rivet_why(RIVET_QP_RIGHTS, 0));

	range.length = seg->compare_add;
	why = rivet_region_find(pd, range.lkey, &region);
	if (!why.reason && (seg->swap & RIVET_FLUSH_WHOLE)) {
		range.addr = READ_ONCE(region->iova);
		range.length = 0;
	}
	if (!why.reason)
		why = rivet_resolve(qp->resp.accessor, pd, &range, access, 0, 0, &span);
	if (why.reason)
		return refuse(qp, seg, rivet_why_in(RIVET_IN_TARGET, why));

	/* Pairs with any reader's barrier after it has heard of the flush. */
	smp_mb();
	count(qp, seg);
	return RIVET_DONE;
}

static bool continues_message(const struct rivet_responder *resp,
			      const struct rivet_segment *seg)
{
	return resp->in_message && resp->action == seg->op->action;
}

static struct rivet_why check_request(const struct rivet_qp *qp,
				      const struct rivet_segment *seg)
{
	const struct rivet_opcode *op = seg->op;
	const struct rivet_qp_attrs *attrs = &qp->attrs;
	struct rivet_why why;

	/* Every packet but the last is as long as the MTU, and none is longer. */
	if (seg->mtu != attrs->mtu &&
	    (!seg->last ||
	     seg->length > rivet_mtu_bytes(min(seg->mtu, attrs->mtu))))
		return rivet_why(RIVET_OTHER_MTU, rivet_mtu_bytes(attrs->mtu));
	why = check_rights(qp, op);
	if (why.reason)
		return why;
	if (op->fetches && seg->unanswered >= attrs->max_dest_rd_atomic)
		return rivet_why(RIVET_TOO_MANY_READS, attrs->max_dest_rd_atomic);
	if (op->fetches || seg->first ? qp->resp.in_message : !continues_message(&qp->resp, seg))
		return rivet_why(RIVET_BAD_FRAMING, 0);
	return rivet_why(RIVET_NO_REASON, 0);
}

static enum rivet_verdict execute(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_why why = check_request(qp, seg);

	if (unlikely(why.reason))
		return refuse(qp, seg, why);
	if (seg->first)
		qp->resp.offset = 0;

	switch (seg->op->action) {
	case RIVET_SEND:
		return do_send(qp, seg);
	case RIVET_WRITE:
		return do_write(qp, seg);
	case RIVET_READ:
		return do_read(qp, seg);
	case RIVET_FLUSH:
		return do_flush(qp, seg);
	default:
		return do_atomic(qp, seg);
	}
}

/* A message, and the receive that it has taken, stay with one SRQ. */
static noinline enum rivet_verdict choose_srq(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;

	if ((resp->in_message || resp->has_recv) && seg->srqn != resp->srqn)
		return refuse(qp, seg, rivet_why(RIVET_BAD_FRAMING, 0));
	if (!rivet_qp_aim(qp, seg->srqn))
		return refuse(qp, seg, rivet_why(RIVET_NO_SRQ, seg->srqn));
	resp->srqn = seg->srqn;
	return RIVET_DONE;
}

static enum rivet_verdict respond_connected(struct rivet_qp *qp,
					    struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;
	enum rivet_verdict verdict;

	if (unlikely(seg->src_qpn != qp->attrs.dest_qpn))
		return drop(qp, seg, RIVET_OTHER_PEER, qp->attrs.dest_qpn);

	if (unlikely(qp->ibqp.qp_type == IB_QPT_XRC_INI))
		return drop(qp, seg, RIVET_NO_QP, seg->dest_qpn);

	/* UC gives up the old message when a new one starts, at any PSN. */
	if (qp->service == RIVET_UC && seg->first) {
		resp->in_message = false;
		resp->psn = seg->psn;
	}
	if (unlikely(seg->psn != resp->psn))
		return drop(qp, seg, rivet_psn_is_before(seg->psn, resp->psn) ?
			    RIVET_PSN_BEHIND : RIVET_PSN_AHEAD, resp->psn);

	if (unlikely(!resp->established)) {
		resp->established = true;
		if (qp->state == IB_QPS_RTR)
			rivet_qp_event(qp, IB_EVENT_COMM_EST);
	}

	verdict = unlikely(qp->service == RIVET_XRC) ? choose_srq(qp, seg) : RIVET_DONE;
	if (likely(!verdict))
		verdict = execute(qp, seg);
	rivet_accessor_let_go(resp->accessor);
	if (verdict == RIVET_DONE)
		resp->psn = rivet_psn_after(seg);
	return verdict;
}

/*
 * RoCE has no service level. To a program, ConnectX adapters report the kind
 * of packet in its place, and UCX finds the destination in the GRH by that.
 */
#define SL_OVER_UDP	BIT(3)
#define SL_IPV6		1
#define SL_IPV4		2

static void describe_roce(const struct rivet_qp *qp, const struct rivet_gid *dest,
			  const struct rivet_segment *seg, struct ib_wc *wc,
			  union rdma_network_hdr *grh)
{
	bool ipv4 = rivet_addr_is_ipv4(seg->sgid);

	wc->wc_flags = IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE | IB_WC_WITH_VLAN;
	wc->network_hdr_type = ipv4 ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6;
	wc->sl = qp->context ? SL_OVER_UDP | (ipv4 ? SL_IPV4 : SL_IPV6) : 0;
	wc->vlan_id = dest->vlan_id;
	rivet_grh_build(grh, seg);
}

static void describe_ib(const struct rivet_qp *qp, const struct rivet_segment *seg,
			struct ib_wc *wc, struct ib_grh *grh)
{
	const struct rivet_node *node = qp->port->node;

	wc->slid = seg->slid;
	wc->sl = seg->av->sl & RIVET_MAX_SL;
	if (seg->av->dlid < RIVET_FIRST_MULTICAST_LID)
		wc->dlid_path_bits = rivet_node_path_bits(node, seg->av->dlid);
	wc->pkey_index = qp->ibqp.qp_type == IB_QPT_GSI ?
			 max(rivet_end_find_pkey(&node->end, seg->pkey), 0) : qp->attrs.pkey_index;
	if (rivet_av_is_global(seg->av)) {
		wc->wc_flags = IB_WC_GRH;
		rivet_grh_build_ib(grh, seg);
	}
}

static enum rivet_verdict respond_datagram(struct rivet_qp *qp,
					   const struct rivet_gid *dest,
					   struct rivet_segment *seg)
{
	union rdma_network_hdr grh;
	struct rivet_span header = rivet_linear_span(&grh, sizeof(grh));
	struct ib_wc wc = { .opcode = IB_WC_RECV, .byte_len = sizeof(grh) + seg->length };
	u32 mtu = rivet_mtu_bytes(READ_ONCE(qp->port->mtu));
	enum rivet_verdict verdict;

	if (unlikely(seg->qkey != qp->attrs.qkey))
		return drop(qp, seg, RIVET_BAD_QKEY, 0);
	if (unlikely(seg->length > mtu))
		return drop(qp, seg, RIVET_OVER_MTU, mtu);

	verdict = take_recv(qp, seg);
	if (verdict)
		return verdict;
	if (unlikely(wc.byte_len > qp->resp.recv.length))
		return overflow_recv(qp, seg, too_short(qp));

	if (qp->port->node)
		describe_ib(qp, seg, &wc, &grh.ibgrh);
	else
		describe_roce(qp, dest, seg, &wc, &grh);
	/* Without a GRH its room stays as it is. */
	if (wc.wc_flags & IB_WC_GRH)
		verdict = fill_recv(qp, seg, 0, &header, sizeof(grh));
	if (!verdict)
		verdict = fill_recv(qp, seg, sizeof(grh), seg->data, seg->length);
	if (unlikely(verdict))
		return verdict;

	count(qp, seg);
	return complete_recv(qp, seg, &wc);
}

/* Whether the answer would find its way back to the sender. */
static __always_inline bool is_peer(const struct rivet_qp *qp, const struct rivet_gid *dest,
				    const union ib_gid *sgid)
{
	const struct rivet_av *av = &qp->attrs.av;
	const struct rivet_gid *own;

	own = rcu_dereference(qp->port->gids[av->sgid_index]);
	return rivet_addr_equal(sgid, av->dgid) &&
	       (own == dest || (own && own->net_cookie == dest->net_cookie &&
				rivet_addr_equal(&own->addr, &dest->addr)));
}

static __always_inline enum rivet_reason
check_sender(const struct rivet_qp *qp, const struct rivet_gid *dest,
	     const union ib_gid *sgid, u16 pkey)
{
	if (unlikely(!(rivet_qp_rules(qp) & RIVET_RESPOND)))
		return RIVET_QP_STATE;
	if (unlikely(!rivet_pkeys_match(pkey, IB_DEFAULT_PKEY_FULL)))
		return RIVET_BAD_PKEY;
	if (qp->service != RIVET_UD && unlikely(!is_peer(qp, dest, sgid)))
		return RIVET_OTHER_PEER;
	return RIVET_NO_REASON;
}

/* The SMI QP is in no partition, and the GSI QP in all of its port's. */
static __always_inline bool is_in_partition(const struct rivet_qp *qp, u16 pkey)
{
	const struct rivet_end *end = &qp->port->node->end;

	if (unlikely(rivet_qp_is_special(&qp->ibqp)))
		return qp->ibqp.qp_type == IB_QPT_SMI || rivet_end_find_pkey(end, pkey) >= 0;
	return rivet_pkeys_match(pkey, READ_ONCE(end->pkeys[qp->attrs.pkey_index]));
}

static __always_inline enum rivet_reason check_ib_sender(const struct rivet_qp *qp,
							 const struct rivet_segment *seg)
{
	const struct rivet_av *av = &qp->attrs.av;

	if (unlikely(!(rivet_qp_rules(qp) & RIVET_RESPOND)))
		return RIVET_QP_STATE;
	if (unlikely(!is_in_partition(qp, seg->pkey)))
		return RIVET_BAD_PKEY;
	if (qp->service == RIVET_UD)
		return RIVET_NO_REASON;
	/* With a GRH the answer must also name the sender's GUID. */
	if (unlikely(seg->slid != av->dlid ||
		     (rivet_av_is_global(av) && rivet_av_is_global(seg->av) &&
		      memcmp(av->dgid + sizeof(__be64), &seg->sgid->global.interface_id,
			     sizeof(__be64)))))
		return RIVET_OTHER_PEER;
	return RIVET_NO_REASON;
}

/* On RoCE: why the QP takes nothing from @sgid at @dest, if so. Either lock is held. */
enum rivet_reason rivet_check_sender(const struct rivet_qp *qp, const struct rivet_gid *dest,
				     const union ib_gid *sgid, u16 pkey)
{
	return check_sender(qp, dest, sgid, pkey);
}

/* rivet_respond() for a transport that has found the QP, and holds its lock. */
enum rivet_verdict rivet_respond_locked(struct rivet_qp *qp, const struct rivet_gid *dest,
					struct rivet_segment *seg)
{
	enum rivet_reason reason = qp->port->node ? check_ib_sender(qp, seg) :
				   check_sender(qp, dest, seg->sgid, seg->pkey);

	lockdep_assert_held(&qp->resp.lock);

	if (unlikely(reason))
		return drop(qp, seg, reason, reason == RIVET_QP_STATE ? qp->state :
					     reason == RIVET_OTHER_PEER ? qp->attrs.dest_qpn : 0);
	if (qp->service == RIVET_UD)
		return respond_datagram(qp, dest, seg);
	return respond_connected(qp, seg);
}
