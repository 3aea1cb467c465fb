// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Posting work requests. A request is checked before it claims a slot, since a
 * claim cannot be taken back.
 */
#include <string.h>
#include <sys/ioctl.h>

#include "rivet.h"

#define SEND_FLAGS \
	(IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE)

static uint32_t qp_state(const struct rivet_qp *qp)
{
	return atomic_load(SHARED32(qp->ctl->state));
}

/* @first is the earliest state that takes the post. All later ones do too. */
static int check_state(const struct rivet_qp *qp, enum ibv_qp_state first)
{
	uint32_t state = qp_state(qp);

	if (unlikely(state > IBV_QPS_ERR))
		return EIO;
	return state < first ? EINVAL : 0;
}

/*
 * It fails only if the device is gone. The requests are posted by then, and the
 * program learns of it from its CQ and from IBV_EVENT_DEVICE_FATAL.
 */
static void ring_doorbell(const struct ibv_qp *ibqp)
{
	ioctl(to_context(ibqp->context)->doorbell_fd, RIVET_IOCTL_DOORBELL,
	      (unsigned long)ibqp->qp_num);
}

static void write_sges(struct rvt_wqe_sge *to, const struct ibv_sge *from,
		       int count)
{
	for (; count--; to++, from++) {
		to->addr = from->addr;
		to->length = from->length;
		to->lkey = from->lkey;
	}
}

static bool has_opcode(uint32_t opcodes, uint32_t opcode)
{
	return opcode < 32 && (opcodes >> opcode & 1);
}

static bool send_ok(const struct rivet_qp *qp, const struct ibv_send_wr *wr)
{
	uint64_t length = 0;
	int i;

	if (!has_opcode(qp->opcodes, wr->opcode) ||
	    (uint32_t)wr->num_sge > qp->cap.max_send_sge ||
	    (wr->send_flags & ~SEND_FLAGS) ||
	    (qp->verbs.qp.qp_type == IBV_QPT_UD && !wr->wr.ud.ah))
		return false;
	if (!(wr->send_flags & IBV_SEND_INLINE))
		return true;

	for (i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	return has_opcode(qp->inline_opcodes, wr->opcode) &&
	       length <= qp->cap.max_inline_data;
}

static uint16_t write_inline(char *to, const struct ibv_send_wr *wr)
{
	uint16_t length = 0;
	int i;

	for (i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		if (sge->length)
			memcpy(to + length, (void *)(uintptr_t)sge->addr,
			       sge->length);
		length += sge->length;
	}
	return length;
}

static void write_send(const struct rivet_qp *qp, struct rivet_swqe *wqe,
		       const struct ibv_send_wr *wr)
{
	wqe->wr_id = wr->wr_id;
	wqe->opcode = wr->opcode;
	wqe->flags = wr->send_flags;
	wqe->imm_data = wr->imm_data;
	wqe->reserved = 0;

	if (qp->verbs.qp.qp_type == IBV_QPT_UD) {
		wqe->ud.qpn = wr->wr.ud.remote_qpn;
		wqe->ud.qkey = wr->wr.ud.remote_qkey;
		wqe->ud.av = ((struct rivet_ah *)wr->wr.ud.ah)->av;
	} else if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
		   wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wqe->rdma.addr = wr->wr.atomic.remote_addr;
		wqe->rdma.rkey = wr->wr.atomic.rkey;
		wqe->rdma.reserved = 0;
		wqe->rdma.compare_add = wr->wr.atomic.compare_add;
		wqe->rdma.swap = wr->wr.atomic.swap;
	} else {
		wqe->rdma.addr = wr->wr.rdma.remote_addr;
		wqe->rdma.rkey = wr->wr.rdma.rkey;
		wqe->rdma.reserved = 0;
	}

	if (wr->send_flags & IBV_SEND_INLINE) {
		wqe->count = write_inline((char *)(wqe + 1), wr);
	} else {
		wqe->count = wr->num_sge;
		write_sges(wqe->sg_list, wr->sg_list, wr->num_sge);
	}
}

/* Only an SRQ's ring is ever sealed. Any other has been overwritten. */
static int post_errno(int err)
{
	return err == ESHUTDOWN ? EIO : err;
}

static int post_one_send(struct rivet_qp *qp, const struct ibv_send_wr *wr)
{
	struct rivet_claim claim;
	int err;

	if (unlikely(!send_ok(qp, wr)))
		return EINVAL;

	do {
		err = rivet_ring_claim(&qp->sq, &claim);
		if (unlikely(err))
			return post_errno(err);
		write_send(qp, claim.entry, wr);
	} while (unlikely(!rivet_ring_commit(&claim)));
	return 0;
}

__hot
int rivet_post_send(struct ibv_qp *ibqp, struct ibv_send_wr *wr,
		    struct ibv_send_wr **bad_wr)
{
	struct rivet_qp *qp = (struct rivet_qp *)ibqp;
	int err = check_state(qp, IBV_QPS_RTS);
	struct ibv_send_wr *first = wr;

	while (wr && !err) {
		err = post_one_send(qp, wr);
		if (!err)
			wr = wr->next;
	}
	if (err)
		*bad_wr = wr;

	/* The commit was the barrier: the ring first, then the flag. */
	if (wr != first && atomic_load(SHARED32(qp->ctl->need_doorbell)))
		ring_doorbell(ibqp);
	return err;
}

static int post_one_recv(struct rivet_ring *ring, uint32_t max_sge,
			 const struct ibv_recv_wr *wr)
{
	struct rivet_claim claim;
	struct rvt_rwqe *wqe;
	int err;

	if ((uint32_t)wr->num_sge > max_sge)
		return EINVAL;

	do {
		err = rivet_ring_claim(ring, &claim);
		if (err)
			return err;
		wqe = claim.entry;
		wqe->wr_id = wr->wr_id;
		wqe->num_sge = wr->num_sge;
		write_sges(wqe->sg_list, wr->sg_list, wr->num_sge);
	} while (!rivet_ring_commit(&claim));
	return 0;
}

__hot
int rivet_post_recv(struct ibv_qp *ibqp, struct ibv_recv_wr *wr,
		    struct ibv_recv_wr **bad_wr)
{
	struct rivet_qp *qp = (struct rivet_qp *)ibqp;
	int err = ibqp->srq ? EINVAL : check_state(qp, IBV_QPS_INIT);
	struct ibv_recv_wr *first = wr;

	while (wr && !err) {
		err = post_errno(post_one_recv(&qp->rq, qp->cap.max_recv_sge, wr));
		if (!err)
			wr = wr->next;
	}
	if (err)
		*bad_wr = wr;

	/*
	 * No message will come to take these, so the kernel must flush them. The
	 * commit was the barrier: the ring first, then the state.
	 */
	if (wr != first && qp_state(qp) == IBV_QPS_ERR)
		ring_doorbell(ibqp);
	return err;
}

__hot
int rivet_post_srq_recv(struct ibv_srq *ibsrq, struct ibv_recv_wr *wr,
			struct ibv_recv_wr **bad_wr)
{
	struct rivet_srq *srq = (struct rivet_srq *)ibsrq;
	struct rivet_srq_ring *ring = srq->ring;
	int err;

	while (wr) {
		err = post_one_recv(&ring->ring, srq->max_sge, wr);
		if (!err) {
			wr = wr->next;
			continue;
		}
		ring = err == ESHUTDOWN ? ring->next : NULL;
		if (!ring) {
			*bad_wr = wr;
			return post_errno(err);
		}
	}
	return 0;
}
