/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What the responder's files share. All of it needs the responder's lock. */
#ifndef RIVET_RESPONDER_H
#define RIVET_RESPONDER_H

#include "objects/memory/resolve.h"
#include "qp/responder/relaxed.h"
#include "qp/state.h"

/* refusals.c. Each records its reason in the segment, and returns the verdict. */
__cold enum rivet_verdict rivet_resp_fail(struct rivet_qp *qp, struct rivet_segment *seg,
					  enum rivet_cause cause, struct rivet_why why);
__cold enum rivet_verdict rivet_resp_refuse(struct rivet_qp *qp, struct rivet_segment *seg,
					    struct rivet_why why);
__cold enum rivet_verdict rivet_resp_drop_long(struct rivet_qp *qp, struct rivet_segment *seg);
__cold enum rivet_verdict rivet_resp_drop(struct rivet_qp *qp, struct rivet_segment *seg,
					  enum rivet_reason reason, u32 detail);
__cold enum rivet_verdict rivet_resp_break(struct rivet_qp *qp, struct rivet_segment *seg,
					   enum rivet_reason reason);
__cold enum rivet_verdict rivet_resp_await_page(struct rivet_qp *qp, struct rivet_segment *seg,
						struct rivet_why why);
__cold enum rivet_verdict rivet_resp_overflow(struct rivet_qp *qp, struct rivet_segment *seg,
					      struct rivet_why why);

/* receives.c */
enum rivet_verdict rivet_resp_take_recv(struct rivet_qp *qp, struct rivet_segment *seg);
enum rivet_verdict rivet_resp_fill_recv(struct rivet_qp *qp, struct rivet_segment *seg,
					u32 offset, const struct rivet_span *data, u32 length);
enum rivet_verdict rivet_resp_complete_recv(struct rivet_qp *qp, struct rivet_segment *seg,
					    struct ib_wc *wc);
__cold enum rivet_verdict rivet_resp_refuse_target(struct rivet_qp *qp, struct rivet_segment *seg,
						   struct rivet_why why);

/* datagram.c */
enum rivet_verdict rivet_respond_datagram(struct rivet_qp *qp, const struct rivet_gid *dest,
					  struct rivet_segment *seg);

/* Consults the fault rules of the kind @action about @seg, which they match as @opcode. */
static inline struct rivet_decision rivet_resp_ask_rules(struct rivet_qp *qp,
							 const struct rivet_segment *seg, u8 opcode,
							 enum rivet_fault_action action)
{
	const struct rivet_subject subject = rivet_qp_subject(qp, opcode, seg->sgid);

	return rivet_fault_at_receive(qp->port, qp->counters, &subject, action);
}

static inline struct rivet_why rivet_in_recv(enum rivet_reason reason, u32 detail)
{
	return rivet_why_in(RIVET_IN_RECV, rivet_why(reason, detail));
}

static inline struct rivet_why rivet_resp_too_short(const struct rivet_qp *qp)
{
	return rivet_in_recv(RIVET_RECV_TOO_SHORT,
			     min_t(u64, qp->resp.recv.length, RIVET_MAX_MESSAGE));
}

static inline void rivet_resp_place(const struct rivet_qp *qp, const struct rivet_span *to,
				    const struct rivet_span *from, u32 length)
{
	if (unlikely(qp->resp.in_order))
		rivet_copy_in_order(to, from, length);
	else
		rivet_copy(to, from, length);
}

static inline void rivet_resp_count(struct rivet_qp *qp, const struct rivet_segment *seg)
{
	rivet_segment_count(seg, qp->counters, RIVET_RESPONDER);
	qp->resp.counts.requests += seg->last;
	qp->resp.counts.bytes += seg->length;
}

#endif
