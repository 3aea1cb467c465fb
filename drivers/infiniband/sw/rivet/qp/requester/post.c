// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Posting for kernel consumers. They post from any context, their completion
 * handlers included, so this only fills the rings and leaves the work to the
 * engine.
 */
#include "objects/port/av.h"
#include "qp/state.h"

#define RIVET_SEND_FLAGS \
	(IB_SEND_FENCE | IB_SEND_SIGNALED | IB_SEND_SOLICITED | IB_SEND_INLINE)

static_assert(RIVET_SEND_FLAGS == (RIVET_SEND_FENCE | RIVET_SEND_SIGNALED |
				   RIVET_SEND_SOLICITED | RIVET_SEND_INLINE));

static int fill_destination(struct rivet_qp *qp, struct rivet_swqe *wqe,
			    const struct ib_send_wr *wr,
			    const struct rivet_opcode *op)
{
	if (qp->service == RIVET_UD) {
		if (!ud_wr(wr)->ah)
			return -EINVAL;
		/* A port that has only one P_Key ignores the index. */
		if (qp->ibqp.qp_type == IB_QPT_GSI && qp->port->ops->pkeys > 1) {
			if (ud_wr(wr)->pkey_index >= qp->port->ops->pkeys)
				return -EINVAL;
			wqe->pkey_index = ud_wr(wr)->pkey_index;
		}
		wqe->ud.qpn = ud_wr(wr)->remote_qpn;
		wqe->ud.qkey = ud_wr(wr)->remote_qkey;
		wqe->ud.av = to_rivet_ah(ud_wr(wr)->ah)->av;
	} else if (op->action == RIVET_REGISTER) {
		wqe->bind.addr = reg_wr(wr)->mr->iova;
		wqe->bind.length = reg_wr(wr)->mr->length;
		wqe->bind.rkey = reg_wr(wr)->key;
		wqe->bind.access = reg_wr(wr)->access;
	} else if (rivet_opcode_is_atomic(op)) {
		if (!qp->port->limits.atomic_cap)
			return -EINVAL;
		wqe->rdma.addr = atomic_wr(wr)->remote_addr;
		wqe->rdma.rkey = atomic_wr(wr)->rkey;
		wqe->rdma.compare_add = atomic_wr(wr)->compare_add;
		wqe->rdma.swap = atomic_wr(wr)->swap;
	} else if (op->remote_access) {
		wqe->rdma.addr = rdma_wr(wr)->remote_addr;
		wqe->rdma.rkey = rdma_wr(wr)->rkey;
	}
	return 0;
}

static int fill_inline(struct rivet_qp *qp, struct rivet_swqe *wqe,
		       const struct ib_send_wr *wr)
{
	const struct ib_sge *sge = wr->sg_list;
	void *data = wqe + 1;
	int i;

	for (i = 0; i < wr->num_sge; i++, sge++) {
		if (sge->length > qp->max_inline - wqe->count)
			return -qp->port->limits.send_errno;
		memcpy(data + wqe->count, ib_virt_dma_to_ptr(sge->addr),
		       sge->length);
		wqe->count += sge->length;
	}
	return 0;
}

/*
 * Returns the opcode to write into the ring. A flush and a bind are refused, because the
 * kernel's work requests have no fields for their arguments.
 */
static u8 ring_opcode(enum ib_wr_opcode opcode)
{
	if (opcode == IB_WR_REG_MR)
		return RIVET_WR_REG_MR;
	if (opcode >= RIVET_WR_REG_MR || opcode == IB_WR_FLUSH || opcode == IB_WR_BIND_MW)
		return RIVET_NO_OPCODE;
	return opcode;
}

static int fill(struct rivet_qp *qp, struct rivet_swqe *wqe,
		const struct ib_send_wr *wr)
{
	const struct rivet_opcode *op;
	int err;

	*wqe = (struct rivet_swqe){
		.wr_id = wr->wr_id,
		.opcode = ring_opcode(wr->opcode),
		.flags = wr->send_flags & RIVET_SEND_FLAGS,
		.imm_data = wr->ex.imm_data,
	};

	/*
	 * In ERR the request will only be flushed, so it needs no checks. ib_drain_sq()
	 * relies on that: it posts an RDMA write whatever the QP's type.
	 */
	if (READ_ONCE(qp->state) == IB_QPS_ERR)
		return 0;

	/* XRC is refused because the kernel's work requests cannot name the remote SRQ. */
	if (!rivet_opcode_exists(wqe->opcode) || qp->service == RIVET_XRC)
		return -EINVAL;
	/* As on hardware, an opcode that the QP's type lacks fails in its completion. */
	op = rivet_opcode_find(wqe->opcode, qp->service);
	if (!op)
		return 0;

	err = fill_destination(qp, wqe, wr, op);
	if (err || rivet_opcode_is_local(op))
		return err;
	if (wr->num_sge < 0 || wr->num_sge > qp->max_sge ||
	    (op->action == RIVET_READ && wr->num_sge > qp->port->limits.max_sge_rd))
		return -EINVAL;

	if (wqe->flags & RIVET_SEND_INLINE)
		return op->local_access ? -EINVAL : fill_inline(qp, wqe, wr);

	wqe->count = wr->num_sge;
	memcpy(wqe->sg_list, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
	return 0;
}

static int post_one(struct rivet_qp *qp, const struct ib_send_wr *wr)
{
	struct rivet_swqe *wqe;
	int err;

	if (!(rivet_qp_permissions(qp) & RIVET_MAY_POST_SEND))
		return -EINVAL;
	wqe = rivet_slots_room(&qp->req.slots, &qp->req.ring) > 0 ?
	      rivet_ring_reserve(&qp->req.ring) : NULL;
	if (!wqe)
		return -ENOMEM;

	err = fill(qp, wqe, wr);
	if (!err)
		rivet_ring_commit(&qp->req.ring);
	return err;
}

/* A QP in ERR is spared, because ib_drain_qp() warns if its posts fail. */
static int injected_error(struct rivet_qp *qp, enum rivet_verb verb)
{
	if (!rivet_fault_enabled() || READ_ONCE(qp->state) == IB_QPS_ERR)
		return 0;
	return rivet_fault_at_verb(qp->port, verb, qp->ibqp.qp_num, NULL);
}

int rivet_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		    const struct ib_send_wr **bad_wr)
{
	struct rivet_qp *qp = to_rivet_qp(ibqp);
	unsigned long flags;
	int err;

	err = injected_error(qp, RIVET_VERB_POST_SEND);
	if (unlikely(err)) {
		*bad_wr = wr;
		return err;
	}

	spin_lock_irqsave(&qp->req.post_lock, flags);
	for (; wr; wr = wr->next) {
		err = post_one(qp, wr);
		if (err) {
			*bad_wr = wr;
			break;
		}
	}
	rivet_task_kick(&qp->task);
	spin_unlock_irqrestore(&qp->req.post_lock, flags);
	return err;
}

int rivet_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		    const struct ib_recv_wr **bad_wr)
{
	struct rivet_qp *qp = to_rivet_qp(ibqp);
	unsigned long flags;
	int err;

	err = injected_error(qp, RIVET_VERB_POST_RECV);
	if (err || qp->ibqp.srq || !(rivet_qp_permissions(qp) & RIVET_MAY_POST_RECV)) {
		*bad_wr = wr;
		return err ?: -EINVAL;
	}

	spin_lock_irqsave(&qp->req.post_lock, flags);
	err = rivet_rq_post(&qp->resp.rq, wr, bad_wr);

	/*
	 * Pairs with rivet_qp_set_state(). Either the flush after a change to ERR finds the
	 * new receive in the ring, or the check below sees ERR and starts another flush.
	 */
	smp_mb();
	if (rivet_qp_permissions(qp) & RIVET_FLUSH_RECV)
		rivet_task_kick(&qp->task);
	spin_unlock_irqrestore(&qp->req.post_lock, flags);
	return err;
}
