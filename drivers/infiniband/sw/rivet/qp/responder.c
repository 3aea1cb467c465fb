// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The responder: checks a segment, moves its data and gives the verdict. Every
 * transport ends here. It never sleeps and never takes a fault.
 */
#include <net/ipv6.h>

#include "qp/state.h"

#define RIVET_PKEY_FULL BIT(15)

/* The part of a receive that this CPU's section is filling. */
static DEFINE_PER_CPU(struct rivet_span[RIVET_MAX_SGE], recv_spans);

/* An unreliable responder tells nobody, and waits for the next message. */
static enum rivet_verdict refuse(struct rivet_qp *qp, enum rivet_cause cause)
{
	return qp->service == RIVET_RC ? rivet_qp_error(qp, cause) :
					 RIVET_DROPPED;
}

/* A receive that a dropped message has taken serves the next one. */
static enum rivet_verdict take_recv(struct rivet_qp *qp,
				    struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;
	int err;

	if (resp->has_recv)
		return RIVET_DONE;

	err = qp->srq ? rivet_srq_take(qp->srq, &resp->recv) :
			rivet_rq_take(&resp->rq, &resp->recv);
	if (err == -EAGAIN) {
		seg->rnr_timer = qp->attrs.min_rnr_timer;
		return RIVET_NOT_READY;
	}
	if (unlikely(err == -EIO))
		return rivet_qp_error(qp, RIVET_CAUSE_RING_CORRUPT);

	resp->has_recv = true;
	return err ? rivet_qp_error(qp, RIVET_CAUSE_RECV_MALFORMED) : RIVET_DONE;
}

static enum rivet_verdict fill_recv(struct rivet_qp *qp, u32 offset,
				    const struct rivet_span *data, u32 length)
{
	struct rivet_span *spans = this_cpu_ptr(&recv_spans[0]);

	if (rivet_sgl_resolve(qp->recv_pd, qp->resp.recv.sge,
			      IB_ACCESS_LOCAL_WRITE, offset, length, spans))
		return rivet_qp_error(qp, RIVET_CAUSE_RECV_PROTECTION);

	rivet_copy(spans, data, length);
	return RIVET_DONE;
}

/* @wc has the opcode, the length and what only a datagram has. */
static enum rivet_verdict complete_recv(struct rivet_qp *qp,
					const struct rivet_segment *seg,
					struct ib_wc *wc)
{
	wc->wr_id = qp->resp.recv.wr_id;
	wc->qp = &qp->ibqp;
	wc->src_qp = seg->src_qpn;
	wc->port_num = RIVET_PORT_NUM;
	if (seg->op->immediate) {
		wc->wc_flags |= IB_WC_WITH_IMM;
		wc->ex.imm_data = seg->imm_data;
	}

	qp->resp.has_recv = false;
	if (unlikely(!rivet_cq_push(qp->recv_cq, wc, seg->solicited)))
		return rivet_qp_error(qp, RIVET_CAUSE_CQ_OVERRUN);
	return RIVET_DONE;
}

static noinline enum rivet_verdict
complete_message(struct rivet_qp *qp, const struct rivet_segment *seg)
{
	struct ib_wc wc = {
		.opcode = seg->op->action == RIVET_SEND ? IB_WC_RECV :
							  IB_WC_RECV_RDMA_WITH_IMM,
		.byte_len = qp->resp.offset,
	};

	return complete_recv(qp, seg, &wc);
}

/* Accounts for a segment of a send or a write that has landed. */
static __always_inline enum rivet_verdict
advance(struct rivet_qp *qp, const struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;

	resp->offset += seg->length;
	resp->action = seg->op->action;
	resp->in_message = !seg->last;

	if (seg->last && (resp->action == RIVET_SEND || seg->op->immediate))
		return complete_message(qp, seg);
	return RIVET_DONE;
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
		return rivet_qp_error(qp, RIVET_CAUSE_RECV_TOO_SHORT);

	return fill_recv(qp, resp->offset, seg->data, seg->length) ?:
	       advance(qp, seg);
}

/* The key of an empty range is not checked. */
static bool reach(struct rivet_qp *qp, const struct rivet_segment *seg,
		  const struct rvt_wqe_sge *range, u32 offset,
		  struct rivet_span *span)
{
	return !range->length ||
	       !rivet_mr_resolve(qp->pd, range, seg->op->remote_access, offset,
				 seg->length, span);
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
		return refuse(qp, RIVET_CAUSE_INVALID_REQUEST);
	if (unlikely(!reach(qp, seg, &resp->target, resp->offset, &span)))
		return refuse(qp, RIVET_CAUSE_ACCESS_REFUSED);

	if (seg->last && seg->op->immediate) {
		verdict = take_recv(qp, seg);
		if (verdict)
			return verdict;
	}

	rivet_copy(&span, seg->data, seg->length);
	return advance(qp, seg);
}

static enum rivet_verdict do_read(struct rivet_qp *qp,
				  const struct rivet_segment *seg)
{
	struct rivet_span span;

	if (unlikely((u64)seg->read_offset + seg->length > seg->remote.length))
		return refuse(qp, RIVET_CAUSE_INVALID_REQUEST);
	if (unlikely(!reach(qp, seg, &seg->remote, seg->read_offset, &span)))
		return refuse(qp, RIVET_CAUSE_ACCESS_REFUSED);

	rivet_copy(seg->data, &span, seg->length);
	return RIVET_DONE;
}

/* The CPU's own atomics make these atomic against programs too. */
static enum rivet_verdict do_atomic(struct rivet_qp *qp,
				    const struct rivet_segment *seg)
{
	struct rivet_span span;
	atomic64_t *word;
	u64 old;

	if (unlikely(seg->length != RIVET_ATOMIC_SIZE ||
		     seg->remote.length != RIVET_ATOMIC_SIZE ||
		     !IS_ALIGNED(seg->remote.addr, RIVET_ATOMIC_SIZE)))
		return refuse(qp, RIVET_CAUSE_INVALID_REQUEST);
	if (unlikely(!reach(qp, seg, &seg->remote, 0, &span)))
		return refuse(qp, RIVET_CAUSE_ACCESS_REFUSED);

	/* A region's memory need not be aligned as its iova is. */
	word = rivet_span_addr(&span, 0);
	if (unlikely(!IS_ALIGNED((unsigned long)word, RIVET_ATOMIC_SIZE)))
		return refuse(qp, RIVET_CAUSE_INVALID_REQUEST);

	if (seg->op->action == RIVET_FETCH_ADD)
		old = atomic64_fetch_add(seg->compare_add, word);
	else
		old = atomic64_cmpxchg(word, seg->compare_add, seg->swap);

	span = rivet_linear_span(&old, sizeof(old));
	rivet_copy(seg->data, &span, sizeof(old));
	return RIVET_DONE;
}

static bool gid_equal(const void *a, const void *b)
{
	return ipv6_addr_equal(a, b);
}

/* Whether the answer would find its way back to the sender. */
static bool is_peer(const struct rivet_qp *qp, const struct rivet_gid *dest,
		    const struct rivet_segment *seg)
{
	const struct rivet_av *av = &qp->attrs.av;
	const struct rivet_gid *own;

	own = rcu_dereference(qp->port->gids[av->sgid_index]);
	return seg->src_qpn == qp->attrs.dest_qpn &&
	       gid_equal(seg->sgid, av->dgid) &&
	       (own == dest || (own && own->net_cookie == dest->net_cookie &&
				gid_equal(&own->addr, &dest->addr)));
}

static bool continues_message(const struct rivet_responder *resp,
			      const struct rivet_segment *seg)
{
	return resp->in_message && resp->action == seg->op->action;
}

static bool request_ok(const struct rivet_qp *qp, const struct rivet_segment *seg)
{
	const struct rivet_opcode *op = seg->op;
	const struct rivet_qp_attrs *attrs = &qp->attrs;

	/* Every packet but the last is as long as the MTU, and none is longer. */
	if (seg->mtu != attrs->mtu &&
	    (!seg->last ||
	     seg->length > rivet_mtu_bytes(min(seg->mtu, attrs->mtu))))
		return false;
	if (op->remote_access & ~attrs->access)
		return false;
	if (op->local_access)
		return attrs->max_dest_rd_atomic && !qp->resp.in_message;
	return seg->first ? !qp->resp.in_message :
			    continues_message(&qp->resp, seg);
}

static enum rivet_verdict execute(struct rivet_qp *qp, struct rivet_segment *seg)
{
	if (unlikely(!request_ok(qp, seg)))
		return refuse(qp, RIVET_CAUSE_INVALID_REQUEST);
	if (seg->first)
		qp->resp.offset = 0;

	switch (seg->op->action) {
	case RIVET_SEND:
		return do_send(qp, seg);
	case RIVET_WRITE:
		return do_write(qp, seg);
	case RIVET_READ:
		return do_read(qp, seg);
	default:
		return do_atomic(qp, seg);
	}
}

static enum rivet_verdict respond_connected(struct rivet_qp *qp,
					    const struct rivet_gid *dest,
					    struct rivet_segment *seg)
{
	struct rivet_responder *resp = &qp->resp;
	enum rivet_verdict verdict;

	if (unlikely(!is_peer(qp, dest, seg)))
		return RIVET_DROPPED;

	/* UC gives up the old message when a new one starts, at any PSN. */
	if (qp->service == RIVET_UC && seg->first) {
		resp->in_message = false;
		resp->psn = seg->psn;
	}
	if (unlikely(seg->psn != resp->psn))
		return RIVET_BAD_SEQUENCE;

	if (unlikely(!resp->established)) {
		resp->established = true;
		if (qp->state == IB_QPS_RTR)
			rivet_qp_event(qp, IB_EVENT_COMM_EST);
	}

	verdict = execute(qp, seg);
	if (verdict == RIVET_DONE)
		resp->psn = rivet_psn_after(seg);
	return verdict;
}

static enum rivet_verdict respond_datagram(struct rivet_qp *qp,
					   const struct rivet_gid *dest,
					   struct rivet_segment *seg)
{
	union rdma_network_hdr grh;
	struct rivet_span header = rivet_linear_span(&grh, sizeof(grh));
	struct ib_wc wc = {
		.opcode = IB_WC_RECV,
		.byte_len = sizeof(grh) + seg->length,
		.wc_flags = IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE |
			    IB_WC_WITH_VLAN,
		.network_hdr_type = ipv6_addr_v4mapped((void *)&dest->addr) ?
				    RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6,
		.vlan_id = dest->vlan_id,
	};
	enum rivet_verdict verdict;

	if (unlikely(seg->qkey != qp->attrs.qkey)) {
		atomic_inc(&qp->port->qkey_violations);
		return RIVET_DROPPED;
	}
	if (unlikely(seg->length > rivet_mtu_bytes(READ_ONCE(qp->port->mtu))))
		return RIVET_DROPPED;

	verdict = take_recv(qp, seg);
	if (verdict)
		return verdict;

	/* Anyone can send a datagram, so a long one must not stop the QP. */
	if (unlikely(wc.byte_len > qp->resp.recv.length))
		return rivet_qp_fail_recv(qp, IB_WC_LOC_LEN_ERR) ? RIVET_DROPPED :
		       rivet_qp_error(qp, RIVET_CAUSE_CQ_OVERRUN);

	rivet_grh_build(&grh, seg);
	return fill_recv(qp, 0, &header, sizeof(grh)) ?:
	       fill_recv(qp, sizeof(grh), seg->data, seg->length) ?:
	       complete_recv(qp, seg, &wc);
}

/* The same partition, and at least one full member. */
static bool pkeys_match(u16 a, u16 b)
{
	return !((a ^ b) & ~RIVET_PKEY_FULL) && ((a | b) & RIVET_PKEY_FULL);
}

/**
 * rivet_respond() - deliver a segment
 * @dest: the address that it arrived at
 * @seg: the segment
 *
 * Context: in a section, with no responder's lock held.
 * Return: the verdict. Only a reliable requester may act on it.
 */
enum rivet_verdict rivet_respond(const struct rivet_gid *dest,
				 struct rivet_segment *seg)
{
	struct rivet_qp *qp = rivet_qp_find(dest->port, seg->dest_qpn);
	enum rivet_verdict verdict = RIVET_DROPPED;

	if (unlikely(!qp || qp->service != seg->service))
		return RIVET_DROPPED;

	spin_lock(&qp->resp.lock);
	if (unlikely(!(rivet_qp_rules(qp) & RIVET_RESPOND)))
		goto unlock;

	if (unlikely(!pkeys_match(seg->pkey, qp->attrs.pkey)))
		atomic_inc(&qp->port->pkey_violations);
	else if (qp->service == RIVET_UD)
		verdict = respond_datagram(qp, dest, seg);
	else
		verdict = respond_connected(qp, dest, seg);
unlock:
	spin_unlock(&qp->resp.lock);
	return verdict;
}
