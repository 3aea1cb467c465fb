// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The responder checks a segment, moves its data and returns the verdict. Every transport
 * ends here. It runs in a section, so it never sleeps and never waits for a page fault.
 */
#include "objects/memory/mw_frmr.h"
#include "qp/responder/responder.h"

static noinline enum rivet_verdict
complete_message(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct ib_wc wc = {
		.opcode = rivet_opcode_recv_completion(seg->op),
		.byte_len = qp->resp.offset + seg->length,
	};

	return rivet_resp_complete_recv(qp, seg, &wc);
}

/* Advances the message after a segment of a send or a write has been placed. */
static __always_inline enum rivet_verdict
advance(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;

	rivet_resp_count(qp, seg);
	resp->action = seg->op->action;
	resp->in_message = !seg->last;

	if (seg->last && rivet_opcode_takes_recv(seg->op))
		return complete_message(qp, seg);
	resp->offset += seg->length;
	return RIVET_DONE;
}

static noinline enum rivet_verdict invalidate(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_why why = rivet_key_invalidate(qp->resp.objects.pd, qp->ibqp.qp_num,
						    seg->invalidate_rkey, RIVET_RESPONDER);

	if (!why.reason)
		return RIVET_DONE;

	rivet_count(qp->counters, RIVET_C_resp_remote_access_errors);
	return rivet_resp_fail(qp, seg, RIVET_CAUSE_INVALIDATION_REFUSED,
			       rivet_why_in(RIVET_IN_TARGET, why));
}

static enum rivet_verdict do_send(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;
	u64 end = (u64)resp->offset + seg->length;
	enum rivet_verdict verdict;

	verdict = rivet_resp_take_recv(qp, seg);
	if (verdict)
		return verdict;
	if (unlikely(end > resp->recv.length || end > RIVET_MAX_MESSAGE))
		return rivet_resp_overflow(qp, seg, rivet_resp_too_short(qp));

	verdict = rivet_resp_fill_recv(qp, seg, resp->offset, seg->data, seg->length);
	if (!verdict && seg->op->invalidates && seg->last)
		verdict = invalidate(qp, seg);
	return verdict ?: advance(qp, seg);
}

/* Resolves a part of the remote range. The R_Key of a zero-length access is not checked. */
static struct rivet_why
resolve_target(struct rivet_qp *qp, const struct rvt_wqe_sge *range, u32 access,
	       u32 offset, u32 length, struct rivet_span *span)
{
	if (!range->length)
		return rivet_why(RIVET_NO_REASON, 0);
	return rivet_why_in(RIVET_IN_TARGET,
			    rivet_resolve(qp->resp.accessor, qp->resp.objects.pd, range, access,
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
	if (why.reason == RIVET_PAGE_ABSENT)
		return rivet_resp_await_page(qp, seg, why);
	return rivet_resp_refuse_target(qp, seg, why);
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
		return rivet_resp_refuse(qp, seg, rivet_why(RIVET_BAD_FRAMING, 0));

	verdict = find_target(qp, seg, &resp->target, resp->offset, &span);
	if (!verdict && seg->last && seg->op->immediate)
		verdict = rivet_resp_take_recv(qp, seg);
	if (unlikely(verdict))
		return verdict;

	if (!rivet_fault_enabled() ||
	    !rivet_relaxed_place(qp, seg, &resp->target, resp->offset, seg->data))
		rivet_resp_place(qp, &span, seg->data, seg->length);
	return advance(qp, seg);
}

static enum rivet_verdict do_read(struct rivet_qp *qp, struct rivet_segment *seg)
{
	enum rivet_verdict verdict;
	struct rivet_span span;

	if (unlikely((u64)seg->read_offset + seg->length > seg->remote.length))
		return rivet_resp_refuse(qp, seg, rivet_why(RIVET_BAD_FRAMING, 0));
	if (unlikely(seg->remote.length > RIVET_MAX_MESSAGE))
		return rivet_resp_refuse(qp, seg, rivet_why(RIVET_TOO_LONG, RIVET_MAX_MESSAGE));
	verdict = find_target(qp, seg, &seg->remote, seg->read_offset, &span);
	if (unlikely(verdict))
		return verdict;

	if (seg->data)
		rivet_copy(seg->data, &span, seg->length);
	rivet_resp_count(qp, seg);
	return RIVET_DONE;
}

/**
 * rivet_respond_resolve_read() - find a part of a read whose data goes out later
 * @qp: its responder's lock is held
 * @srqn: for XRC, the SRQ that the read has named
 * @range: the whole read
 * @offset: where the part starts in it
 * @length: the length of the part
 * @span: receives the part, which is added to its region's byte count
 *
 * The rights and the key are checked again: the read may be a duplicate, and its
 * region may be gone. The caller must call rivet_accessor_unlock().
 *
 * Return: as rivet_resolve().
 */
struct rivet_why rivet_respond_resolve_read(struct rivet_qp *qp, u32 srqn,
					    const struct rvt_wqe_sge *range, u32 offset,
					    u32 length, struct rivet_span *span)
{
	struct rivet_why why = rivet_resp_check_rights(qp, &rivet_opcodes[IB_WR_RDMA_READ]);

	if (qp->service == RIVET_XRC && !rivet_qp_select_xrc_srq(qp, srqn))
		return rivet_why(RIVET_NO_SRQ, srqn);
	if (!why.reason)
		why = resolve_target(qp, range, IB_ACCESS_REMOTE_READ, offset, length, span);
	if (!why.reason)
		rivet_spans_count(span, length);
	return why;
}

/* Moves the QP to ERR after rivet_respond_resolve_read() has failed with @why. Returns the NAK. */
enum rivet_verdict rivet_respond_abort_read(struct rivet_qp *qp,
					    const struct rvt_wqe_sge *range, u32 psn,
					    struct rivet_why why)
{
	struct rivet_segment seg = {
		.op = &rivet_opcodes[IB_WR_RDMA_READ],
		.psn = psn,
		.remote = *range,
	};

	return rivet_resp_refuse(qp, &seg, why);
}

/* The CPU's atomic instructions make these atomic with respect to programs' accesses too. */
static enum rivet_verdict do_atomic(struct rivet_qp *qp, struct rivet_segment *seg)
{
	enum rivet_verdict verdict;
	struct rivet_span span;
	atomic64_t *word;
	u64 value;

	if (unlikely(seg->length != RIVET_ATOMIC_SIZE ||
		     seg->remote.length != RIVET_ATOMIC_SIZE))
		return rivet_resp_refuse(qp, seg, rivet_why(RIVET_ATOMIC_LENGTH, 0));
	if (unlikely(!IS_ALIGNED(seg->remote.addr, RIVET_ATOMIC_SIZE)))
		return rivet_resp_refuse(qp, seg, rivet_why(RIVET_MISALIGNED, 0));
	verdict = find_target(qp, seg, &seg->remote, 0, &span);
	if (unlikely(verdict))
		return verdict;

	/* The iova is aligned, but the memory behind it can have a different alignment. */
	word = rivet_span_addr(&span, 0);
	if (unlikely(!IS_ALIGNED((unsigned long)word, RIVET_ATOMIC_SIZE)))
		return rivet_resp_refuse(qp, seg, rivet_why(RIVET_MISALIGNED, 0));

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
	rivet_resp_count(qp, seg);
	return RIVET_DONE;
}

/* No region is persistent, so a flush only checks its range and makes earlier writes visible. */
static noinline enum rivet_verdict do_flush(struct rivet_qp *qp, struct rivet_segment *seg)
{
	u32 access = (seg->swap & RIVET_FLUSH_TYPES) * IB_ACCESS_FLUSH_GLOBAL;
	struct rvt_wqe_sge range = seg->remote;
	const struct rivet_pd *pd = qp->resp.objects.pd;
	struct rivet_region *region;
	struct rivet_span span;
	struct rivet_why why;

	if (!access || (seg->swap & ~(u64)(RIVET_FLUSH_TYPES | RIVET_FLUSH_WHOLE)))
		return rivet_resp_refuse(qp, seg, rivet_why(RIVET_BAD_FRAMING, 0));
	if (access & ~qp->attrs.access)
		return rivet_resp_refuse(qp, seg, rivet_why(RIVET_QP_RIGHTS, 0));

	range.length = seg->compare_add;
	if (seg->swap & RIVET_FLUSH_WHOLE) {
		why = rivet_region_find(pd, range.lkey, &region);
		if (why.reason)
			return rivet_resp_refuse(qp, seg, rivet_why_in(RIVET_IN_TARGET, why));
		range.addr = READ_ONCE(region->iova);
		range.length = 0;
	}
	why = rivet_resolve(qp->resp.accessor, pd, &range, access, 0, 0, &span);
	if (why.reason)
		return rivet_resp_refuse(qp, seg, rivet_why_in(RIVET_IN_TARGET, why));

	/*
	 * Orders earlier writes before the response. It pairs with the barrier of any reader
	 * that has learned of the flush's completion.
	 */
	smp_mb();
	rivet_resp_count(qp, seg);
	return RIVET_DONE;
}

static bool continues_message(const struct rivet_responder *resp,
			      const struct rivet_segment *seg)
{
	return resp->in_message && resp->action == seg->op->action;
}

/* Whether @seg, from the middle of a send or a write, fits into the message in progress. */
bool rivet_respond_fits(const struct rivet_qp *qp, const struct rivet_segment *seg)
{
	const struct rivet_responder *resp = &qp->resp;

	return continues_message(resp, seg) &&
	       (u64)resp->offset + seg->length <
	       (seg->op->action == RIVET_SEND ? resp->recv.length : resp->target.length);
}

static struct rivet_why check_request(const struct rivet_qp *qp,
				      const struct rivet_segment *seg)
{
	const struct rivet_opcode *op = seg->op;
	const struct rivet_qp_attrs *attrs = &qp->attrs;
	struct rivet_why why;

	/*
	 * Every packet but the last must be exactly one path MTU long, and none may be
	 * longer. So if the two QPs' MTUs differ, only a last segment that fits both can
	 * pass.
	 */
	if (seg->mtu != attrs->mtu &&
	    (!seg->last ||
	     seg->length > rivet_mtu_bytes(min(seg->mtu, attrs->mtu))))
		return rivet_why(RIVET_OTHER_MTU, rivet_mtu_bytes(attrs->mtu));
	why = rivet_resp_check_rights(qp, op);
	if (why.reason)
		return why;
	if (op->rd_atomic && seg->rd_atomic_held >= attrs->max_dest_rd_atomic)
		return rivet_why(RIVET_TOO_MANY_READS, attrs->max_dest_rd_atomic);
	if (op->rd_atomic || seg->first ? qp->resp.in_message : !continues_message(&qp->resp, seg))
		return rivet_why(RIVET_BAD_FRAMING, 0);
	return rivet_why(RIVET_NO_REASON, 0);
}

static enum rivet_verdict execute(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_why why = check_request(qp, seg);

	if (unlikely(why.reason))
		return rivet_resp_refuse(qp, seg, why);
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

/*
 * Selects the SRQ that an XRC segment names. The SRQ must not change within a message, nor
 * while the responder holds a receive that it has taken from the previous one.
 */
static noinline enum rivet_verdict choose_srq(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;

	if ((resp->in_message || resp->has_recv) && seg->srqn != resp->srqn)
		return rivet_resp_refuse(qp, seg, rivet_why(RIVET_BAD_FRAMING, 0));
	if (!rivet_qp_select_xrc_srq(qp, seg->srqn))
		return rivet_resp_refuse(qp, seg, rivet_why(RIVET_NO_SRQ, seg->srqn));
	resp->srqn = seg->srqn;
	return RIVET_DONE;
}

static enum rivet_verdict respond_connected(struct rivet_qp *qp,
					    struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;
	enum rivet_verdict verdict;

	if (unlikely(seg->src_qpn != qp->attrs.dest_qpn))
		return rivet_resp_drop(qp, seg, RIVET_OTHER_PEER, qp->attrs.dest_qpn);

	if (unlikely(qp->ibqp.qp_type == IB_QPT_XRC_INI))
		return rivet_resp_drop(qp, seg, RIVET_NO_QP, seg->dest_qpn);

	/* On UC, a first segment is accepted at any PSN, and abandons any unfinished message. */
	if (qp->service == RIVET_UC && seg->first) {
		resp->in_message = false;
		resp->psn = seg->psn;
	}
	if (unlikely(seg->psn != resp->psn))
		return rivet_resp_drop(qp, seg, rivet_psn_is_before(seg->psn, resp->psn) ?
				       RIVET_PSN_BEHIND : RIVET_PSN_AHEAD, resp->psn);

	if (rivet_segment_exceeds(seg, qp->port))
		return rivet_resp_drop(qp, seg, RIVET_OVER_MTU,
				       rivet_mtu_bytes(READ_ONCE(qp->port->mtu)));

	if (unlikely(!resp->established)) {
		resp->established = true;
		if (qp->state == IB_QPS_RTR)
			rivet_qp_event(qp, IB_EVENT_COMM_EST);
	}

	if (unlikely(seg->op == &rivet_unknown_opcode))
		return rivet_resp_refuse(qp, seg, rivet_why(RIVET_UNKNOWN_OPCODE, seg->bth_opcode));

	verdict = unlikely(qp->service == RIVET_XRC) ? choose_srq(qp, seg) : RIVET_DONE;
	if (likely(!verdict))
		verdict = execute(qp, seg);
	rivet_accessor_unlock(resp->accessor);
	if (verdict == RIVET_DONE)
		resp->psn = rivet_psn_after(seg);
	return verdict;
}

/*
 * Returns why a RoCE QP must drop a packet from @sgid to @dest, or RIVET_NO_REASON. The
 * caller holds either of the QP's locks.
 */
enum rivet_reason rivet_check_sender(const struct rivet_qp *qp, const struct rivet_gid *dest,
				     const union ib_gid *sgid, u16 pkey)
{
	if (unlikely(!(rivet_qp_permissions(qp) & RIVET_MAY_RESPOND)))
		return RIVET_QP_STATE;
	return rivet_resp_check_sender(qp, dest, sgid, pkey);
}

/* Like rivet_respond(), for a caller that has found the QP and holds the responder's lock. */
enum rivet_verdict rivet_respond_locked(struct rivet_qp *qp, const struct rivet_gid *dest,
					struct rivet_segment *seg)
{
	enum rivet_reason reason;

	lockdep_assert_held(&qp->resp.lock);

	if (rivet_fault_enabled())
		rivet_relaxed_arrive(qp, seg);
	if (unlikely(!(rivet_qp_permissions(qp) & RIVET_MAY_RESPOND)))
		return rivet_resp_drop(qp, seg, RIVET_QP_STATE, qp->state);
	reason = qp->port->ops->check_sender ? qp->port->ops->check_sender(qp, seg) :
		 rivet_resp_check_sender(qp, dest, seg->sgid, seg->pkey);
	if (unlikely(reason))
		return rivet_resp_drop(qp, seg, reason,
				       reason == RIVET_OTHER_PEER ? qp->attrs.dest_qpn : 0);
	if (qp->service == RIVET_UD)
		return rivet_respond_datagram(qp, dest, seg);
	return respond_connected(qp, seg);
}
