/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What the responder's files share. All of it needs the responder's lock. */
#ifndef RIVET_RESPONDER_H
#define RIVET_RESPONDER_H

#include "objects/memory/resolve.h"
#include "objects/port/gids.h"
#include "qp/responder/relaxed.h"
#include "qp/state.h"

/* refusals.c. Each records its reason in the segment, and returns the verdict. */
__cold enum rivet_verdict rivet_resp_fail(struct rivet_qp *qp, struct rivet_segment *seg,
					  enum rivet_cause cause, struct rivet_why why);
__cold enum rivet_verdict rivet_resp_refuse(struct rivet_qp *qp, struct rivet_segment *seg,
					    struct rivet_why why);
__cold enum rivet_verdict rivet_resp_lacks_recv(struct rivet_qp *qp, struct rivet_segment *seg);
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

static __always_inline struct rivet_why
rivet_resp_check_rights(const struct rivet_qp *qp,
			const struct rivet_opcode *op)
{
	if (op->remote_access & ~qp->attrs.access)
		return rivet_why(RIVET_QP_RIGHTS, 0);
	if (op->rd_atomic && !qp->attrs.max_dest_rd_atomic)
		return rivet_why(RIVET_NO_READ_DEPTH, 0);
	return rivet_why(RIVET_NO_REASON, 0);
}

/*
 * Returns whether a segment from @sgid to @dest belongs to this connection: @sgid must be the
 * QP's peer, and @dest the QP's source address, in the same network namespace and VRF.
 */
static __always_inline bool
rivet_resp_is_peer(const struct rivet_qp *qp, const struct rivet_gid *dest,
		   const union ib_gid *sgid)
{
	const struct rivet_av *av = &qp->attrs.av;
	const struct rivet_gid *own;

	own = rcu_dereference(qp->port->gids[av->sgid_index]);
	return rivet_addr_equal(sgid, av->dgid) &&
	       (own == dest || (own && own->net_cookie == dest->net_cookie &&
				rivet_addr_equal(&own->addr, &dest->addr) &&
				rivet_gid_vrf(own) == rivet_gid_vrf(dest)));
}

static inline enum rivet_reason
rivet_resp_check_sender(const struct rivet_qp *qp, const struct rivet_gid *dest,
			const union ib_gid *sgid, u16 pkey)
{
	if (unlikely(!rivet_pkeys_match(pkey, IB_DEFAULT_PKEY_FULL)))
		return RIVET_BAD_PKEY;
	if (qp->service != RIVET_UD && unlikely(!rivet_resp_is_peer(qp, dest, sgid)))
		return RIVET_OTHER_PEER;
	return RIVET_NO_REASON;
}

/* Moves the next receive into @resp->recv, with the results of rivet_rq_take(). */
static inline int rivet_resp_next_recv(struct rivet_responder *resp, u32 least)
{
	int err = resp->objects.srq ? rivet_srq_take(resp->objects.srq, &resp->recv, least) :
				      rivet_rq_take(&resp->rq, &resp->recv, least);

	resp->has_recv = !err || err == -EINVAL;
	return err;
}

/* Fills in what every good completion of qp->resp.recv has. @imm_data can be a key instead. */
static inline void rivet_resp_describe_recv(struct rivet_qp *qp, struct ib_wc *wc,
					    const struct rivet_opcode *op, u32 src_qpn,
					    __be32 imm_data)
{
	wc->wr_id = qp->resp.recv.wr_id;
	wc->qp = &qp->ibqp;
	wc->src_qp = src_qpn;
	wc->port_num = RIVET_PORT_NUM;
	if (op->immediate || op->invalidates) {
		wc->wc_flags |= op->immediate ? IB_WC_WITH_IMM : IB_WC_WITH_INVALIDATE;
		wc->ex.imm_data = imm_data;
	}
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
