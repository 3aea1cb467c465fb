// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Taking a receive from its queue, filling it and completing it. */
#include "base/trace.h"
#include "qp/responder/responder.h"

/* The part of a receive that this CPU's section is filling. */
static DEFINE_PER_CPU(struct rivet_span[RIVET_MAX_SGE], recv_spans);

static noinline __cold enum rivet_verdict
fail_malformed(struct rivet_qp *qp, struct rivet_segment *seg)
{
	return rivet_resp_fail(qp, seg, RIVET_CAUSE_RECV_MALFORMED,
			       rivet_in_recv(RIVET_MALFORMED, 0));
}

static noinline __cold enum rivet_verdict inject_rnr(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_decision hit = rivet_resp_ask_rules(qp, seg, RIVET_RECV_OPCODE,
							 RIVET_FAULT_RNR);

	seg->rnr_timer = qp->attrs.min_rnr_timer;
	return hit.rule ? rivet_resp_drop(qp, seg, RIVET_INJECTED_RNR, hit.rule) : RIVET_DONE;
}

static noinline __cold enum rivet_verdict
inject_error(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_decision hit = rivet_resp_ask_rules(qp, seg, RIVET_RECV_OPCODE,
							 RIVET_FAULT_ERROR);

	if (!hit.rule)
		return RIVET_DONE;
	if (hit.status == IB_WC_LOC_LEN_ERR)
		return rivet_resp_overflow(qp, seg, rivet_in_recv(RIVET_INJECTED, hit.rule));
	return rivet_resp_fail(qp, seg, hit.status == IB_WC_LOC_PROT_ERR ?
			       RIVET_CAUSE_RECV_PROTECTION : RIVET_CAUSE_RECV_MALFORMED,
			       rivet_in_recv(RIVET_INJECTED, hit.rule));
}

/*
 * Makes sure that qp->resp.recv holds a receive. One that is already there is kept: it
 * belongs to the message in progress, or was taken for a message that was then dropped or
 * that has left its run.
 */
enum rivet_verdict rivet_resp_take_recv(struct rivet_qp *qp, struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;
	u32 least = 0;
	int err;

	if (qp->service == RIVET_UD)
		least = sizeof(struct ib_grh) + seg->length;
	if (resp->has_recv) {
		if (unlikely(resp->recv.length == RIVET_RECV_MALFORMED))
			return fail_malformed(qp, seg);
		return resp->recv.length < least ? rivet_resp_drop_long(qp, seg) : RIVET_DONE;
	}
	if (rivet_fault_enabled() && inject_rnr(qp, seg))
		return RIVET_NOT_READY;

	err = rivet_resp_next_recv(resp, least);
	if (err == -EAGAIN)
		return rivet_resp_lacks_recv(qp, seg);
	if (unlikely(err == -EMSGSIZE))
		return rivet_resp_drop_long(qp, seg);
	if (unlikely(err == -EIO))
		return rivet_resp_break(qp, seg, RIVET_RING_CORRUPT);
	if (unlikely(err))
		return fail_malformed(qp, seg);

	trace_rivet_post(&qp->ibqp, "recv", resp->recv.wr_id, resp->recv.length);
	return rivet_fault_enabled() ? inject_error(qp, seg) : RIVET_DONE;
}

enum rivet_verdict rivet_resp_fill_recv(struct rivet_qp *qp, struct rivet_segment *seg,
					u32 offset, const struct rivet_span *data, u32 length)
{
	struct rivet_span *spans = this_cpu_ptr(&recv_spans[0]);
	struct rivet_why why;

	why = rivet_sgl_resolve(qp->resp.accessor, qp->resp.objects.recv_pd, qp->resp.recv.sge,
				IB_ACCESS_LOCAL_WRITE | RIVET_CHECK_USED_ONLY, offset, length,
				spans);
	if (unlikely(why.reason)) {
		why.place = RIVET_IN_RECV;
		return why.reason == RIVET_PAGE_ABSENT ? rivet_resp_await_page(qp, seg, why) :
		       rivet_resp_fail(qp, seg, RIVET_CAUSE_RECV_PROTECTION, why);
	}

	if (!rivet_fault_enabled() ||
	    !rivet_relaxed_place(qp, seg, qp->resp.recv.sge, offset, data))
		rivet_resp_place(qp, spans, data, length);
	return RIVET_DONE;
}

/* Completes the receive. The caller has set the opcode, the length and any UD fields of @wc. */
enum rivet_verdict rivet_resp_complete_recv(struct rivet_qp *qp, struct rivet_segment *seg,
					    struct ib_wc *wc)
{
	rivet_resp_describe_recv(qp, wc, seg->op, seg->src_qpn, seg->imm_data);
	if (rivet_fault_enabled() && rivet_relaxed_complete(qp, wc, seg->solicited))
		return RIVET_DONE;
	if (unlikely(!rivet_qp_push_recv(qp, wc, seg->solicited)))
		return rivet_resp_break(qp, seg, RIVET_CQ_OVERRUN);
	return RIVET_DONE;
}

static enum rivet_verdict
refuse_immediate(struct rivet_qp *qp, struct rivet_segment *seg, struct rivet_why why)
{
	rivet_count(qp->counters, RIVET_C_resp_remote_access_errors);
	return rivet_resp_fail(qp, seg, RIVET_CAUSE_IMMEDIATE_REFUSED, why);
}

/*
 * Refuses a segment whose R_Key, rights or bounds are wrong. A write with immediate data also
 * fails a receive, but only if the refused packet carries the immediate data. Only the last
 * packet does, so hardware cannot tell an earlier one from that of a plain write.
 */
enum rivet_verdict
rivet_resp_refuse_target(struct rivet_qp *qp, struct rivet_segment *seg, struct rivet_why why)
{
	if (!seg->op->immediate || !seg->last || rivet_segment_packets(seg) > 1 ||
	    !rivet_is_reliable(qp->service))
		return rivet_resp_refuse(qp, seg, why);

	return rivet_resp_take_recv(qp, seg) ?: refuse_immediate(qp, seg, why);
}
