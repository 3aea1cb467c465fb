// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * ibv_post_send(), ibv_post_recv(), ibv_post_srq_recv() and ibv_bind_mw(). A request is
 * checked before it claims a slot of the ring, because a claim cannot be undone.
 */
#include <string.h>

#include "send.h"

/* A bit for each opcode from IBV_WR_RDMA_WRITE (0) to IBV_WR_SEND_WITH_INV. */
#define BASIC_OPCODES	((2U << IBV_WR_SEND_WITH_INV) - 1)

/* check_send() returns this for a request that must be posted and then complete in error. */
#define FAILS_LATER	-1

/*
 * Local invalidations and window bindings carry no payload. Programs leave sg_list and
 * num_sge uninitialized for them, so those fields must not be read.
 */
static bool is_local(const struct ibv_send_wr *wr)
{
	return wr->opcode == IBV_WR_LOCAL_INV || wr->opcode == IBV_WR_BIND_MW;
}

/*
 * Decides how a request fails whose opcode the QP does not support. On UC and UD, a basic
 * opcode that the QP type lacks is posted and completes in error, as on hardware. RC and
 * XRC lack a basic opcode only if the device's model (the adapter that it imitates) does,
 * and then the post itself fails.
 */
static int check_missing(const struct rivet_qp *qp, uint32_t opcode)
{
	enum ibv_qp_type type = qp->verbs.qp.qp_type;

	return (type == IBV_QPT_UC || type == IBV_QPT_UD) &&
	       rivet_has_opcode(BASIC_OPCODES, opcode) ? FAILS_LATER : EINVAL;
}

/* Returns 0, FAILS_LATER, or the errno with which the imitated adapter refuses @wr. */
static int check_send(const struct rivet_qp *qp, const struct ibv_send_wr *wr)
{
	uint64_t length = 0;
	int i;

	/* A flush needs ibv_wr_flush(), because struct ibv_send_wr has no fields for one. */
	if (!rivet_has_opcode(qp->opcodes & ~(1 << RIVET_WR_FLUSH), wr->opcode))
		return check_missing(qp, wr->opcode);
	if (wr->send_flags & ~SEND_FLAGS)
		return EINVAL;
	if (unlikely(is_local(wr)))
		return wr->opcode == IBV_WR_LOCAL_INV || wr->bind_mw.mw ? 0 : EINVAL;
	if (!rivet_sges_fit(qp, wr->opcode, (uint32_t)wr->num_sge))
		return rivet_send_errno(qp);
	if (qp->verbs.qp.qp_type == IBV_QPT_UD && !wr->wr.ud.ah)
		return EINVAL;
	if (!(wr->send_flags & IBV_SEND_INLINE))
		return 0;

	for (i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	if (!rivet_has_opcode(qp->inline_opcodes, wr->opcode))
		return EINVAL;
	return length <= qp->cap.max_inline_data ? 0 : rivet_send_errno(qp);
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

static void write_header(struct rivet_swqe *wqe, const struct ibv_send_wr *wr, uint32_t srqn,
			 uint32_t site)
{
	wqe->wr_id = wr->wr_id;
	wqe->opcode = wr->opcode;
	wqe->flags = wr->send_flags;
	wqe->imm_data = wr->imm_data;
	wqe->srqn = srqn;
	wqe->site = site;
}

static void write_remote(struct rivet_swqe *wqe, uint64_t addr, uint32_t rkey)
{
	wqe->rdma.addr = addr;
	wqe->rdma.rkey = rkey;
	wqe->rdma.reserved = 0;
}

static void write_send(const struct rivet_qp *qp, struct rivet_swqe *wqe,
		       const struct ibv_send_wr *wr)
{
	write_header(wqe, wr,
		     qp->verbs.qp.qp_type == IBV_QPT_XRC_SEND ? wr->qp_type.xrc.remote_srqn : 0,
		     qp->site);

	if (unlikely(is_local(wr))) {
		wqe->flags &= ~IBV_SEND_INLINE;
		wqe->count = 0;
		wqe->bind = wr->opcode == IBV_WR_LOCAL_INV ? (struct rivet_bind){} :
			    rivet_bind_of(wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
		return;
	}

	if (qp->verbs.qp.qp_type == IBV_QPT_UD) {
		wqe->ud.qpn = wr->wr.ud.remote_qpn;
		wqe->ud.qkey = wr->wr.ud.remote_qkey;
		wqe->ud.av = ((struct rivet_ah *)wr->wr.ud.ah)->av;
	} else if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
		   wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		write_remote(wqe, wr->wr.atomic.remote_addr, wr->wr.atomic.rkey);
		wqe->rdma.compare_add = wr->wr.atomic.compare_add;
		wqe->rdma.swap = wr->wr.atomic.swap;
	} else {
		write_remote(wqe, wr->wr.rdma.remote_addr, wr->wr.rdma.rkey);
	}

	if (wr->send_flags & IBV_SEND_INLINE) {
		wqe->count = write_inline((char *)(wqe + 1), wr);
	} else {
		wqe->count = wr->num_sge;
		rivet_write_sges(wqe->sg_list, wr->sg_list, wr->num_sge);
	}
}

/*
 * Posts a request whose opcode the QP's type lacks, so that it completes with an error as
 * on hardware. Only wr_id and the opcode are copied: the program may have filled the
 * unions for another QP type, so that wr.ud.ah, for example, is no valid pointer.
 */
static __attribute__((cold))
int post_unsupported(struct rivet_qp *qp, const struct ibv_send_wr *wr)
{
	const struct rivet_swqe wqe = {
		.wr_id = wr->wr_id,
		.opcode = wr->opcode,
		.site = qp->site,
	};

	return rivet_take_slots(qp->send_slots, &qp->sq, 1) ?: rivet_post_entries(qp, &wqe, 1);
}

static int post_one_send(struct rivet_qp *qp, const struct ibv_send_wr *wr)
{
	int err = check_send(qp, wr);
	struct rivet_claim claim;

	if (unlikely(err))
		return err == FAILS_LATER ? post_unsupported(qp, wr) : err;
	if (unlikely(rivet_take_slots(qp->send_slots, &qp->sq, 1)))
		return ENOMEM;

	do {
		err = rivet_ring_claim(&qp->sq, &claim);
		if (unlikely(err)) {
			rivet_slots_give_back(qp->send_slots, 1);
			return rivet_post_errno(err);
		}
		write_send(qp, claim.entry, wr);
	} while (unlikely(!rivet_ring_commit(&claim)));
	return 0;
}

/* Returns the errno with which the QP refuses any send from this thread now, or 0. */
static inline int check_caller(const struct rivet_qp *qp)
{
	int err = rivet_check_state(qp, IBV_QPS_RTS);

	/* mlx5 refuses a send before RTS with ENOMEM, as if the queue were full. */
	if (unlikely(err == EINVAL))
		err = ENOMEM;
	/*
	 * Between ibv_wr_start() and ibv_wr_complete(), a post from the same thread would
	 * deadlock on mlx5's send queue lock. rivet reports the mistake instead.
	 */
	if (unlikely(qp->batch) && rivet_is_caller(&qp->batch->builder))
		err = EDEADLK;
	return err;
}

/* Posts the rest of a list, from @wr on, one by one. @first is the start of the list. */
static noinline int post_sends(struct rivet_qp *qp, const struct ibv_send_wr *first,
			       struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	int err = check_caller(qp);

	while (wr && !err) {
		err = post_one_send(qp, wr);
		if (!err)
			wr = wr->next;
	}
	if (err)
		*bad_wr = wr;

	if (wr != first)
		rivet_sends_posted(qp);
	return err;
}

/* Most requests are plain: a send, write or read with one SGE. check_send() accepts those. */
static bool is_plain(const struct rivet_qp *qp, const struct ibv_send_wr *wr)
{
	return rivet_has_opcode(qp->plain_opcodes, wr->opcode) && wr->num_sge == 1 &&
	       !(wr->send_flags & ~(SEND_FLAGS & ~IBV_SEND_INLINE));
}

/*
 * Posts the plain requests at the front of a list, and takes their slots all at once. Returns
 * the first request that it has not posted, for whatever reason.
 */
static struct ibv_send_wr *post_plain(struct rivet_qp *qp, struct ibv_send_wr *wr)
{
	struct rivet_stretch stretch;
	struct rivet_claim claim;
	uint32_t count = 0;

	for (const struct ibv_send_wr *it = wr; it && is_plain(qp, it); it = it->next)
		if (unlikely(++count == qp->sq.slots))
			return wr;
	if (unlikely(!count || rivet_take_slots(qp->send_slots, &qp->sq, count)))
		return wr;

	stretch = rivet_stretch_begin(&qp->sq);
	while (rivet_stretch_claim(&qp->sq, &stretch, &claim)) {
		struct rivet_swqe *wqe = claim.entry;

		write_header(wqe, wr, 0, qp->site);
		write_remote(wqe, wr->wr.rdma.remote_addr, wr->wr.rdma.rkey);
		wqe->count = 1;
		rivet_write_sges(wqe->sg_list, wr->sg_list, 1);
		if (unlikely(!rivet_ring_commit(&claim)))
			break;
		wr = wr->next;
		if (!--count)
			break;
	}
	rivet_stretch_end(&qp->sq, stretch);
	if (unlikely(count))
		rivet_slots_give_back(qp->send_slots, count);
	return wr;
}

__hot
int rivet_post_send(struct ibv_qp *ibqp, struct ibv_send_wr *wr,
		    struct ibv_send_wr **bad_wr)
{
	struct rivet_qp *qp = (struct rivet_qp *)ibqp;
	int err = rivet_injected_error(qp, RIVET_POST_SEND);
	struct ibv_send_wr *rest = wr;

	if (unlikely(err)) {
		*bad_wr = wr;
		return err;
	}
	if (likely(wr && !check_caller(qp)))
		rest = post_plain(qp, wr);
	if (unlikely(rest || !wr))
		return post_sends(qp, wr, rest, bad_wr);
	rivet_sends_posted(qp);
	return 0;
}

/*
 * Refuses the bindings that mlx5 refuses in ibv_bind_mw() itself, rather than with a
 * completion: a zero-based type 1 window, and a null, imported or zero-based region.
 */
static int check_bind(const struct ibv_mw_bind_info *info)
{
	const struct verbs_mr *mr = (const struct verbs_mr *)info->mr;

	if (info->mw_access_flags & IBV_ACCESS_ZERO_BASED)
		return EINVAL;
	if (mr && (mr->mr_type == VERBS_MR_NULL || mr->mr_type == VERBS_MR_IMPORTED))
		return ENOTSUP;
	return mr && (mr->access & IBV_ACCESS_ZERO_BASED) ? EINVAL : 0;
}

int rivet_bind_mw(struct ibv_qp *ibqp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr *bad_wr, wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw.mw = mw,
		.bind_mw.rkey = ibv_inc_rkey(mw->rkey),
		.bind_mw.bind_info = bind->bind_info,
	};
	int err = check_bind(&bind->bind_info) ?: rivet_post_send(ibqp, &wr, &bad_wr);

	if (!err)
		mw->rkey = wr.bind_mw.rkey;
	return err;
}

static __always_inline int post_one_recv(struct ibv_context *context, struct rivet_ring *ring,
					 struct rivet_slots *slots, uint32_t max_sge,
					 const struct ibv_recv_wr *wr)
{
	struct rivet_claim claim;
	struct rvt_rwqe *wqe;
	int err;

	if ((uint32_t)wr->num_sge > max_sge)
		return to_context(context)->limits.recv_errno;
	if (rivet_take_slots(slots, ring, 1))
		return ENOMEM;

	do {
		err = rivet_ring_claim(ring, &claim);
		if (err) {
			rivet_slots_give_back(slots, 1);
			return err;
		}
		wqe = claim.entry;
		wqe->wr_id = wr->wr_id;
		wqe->num_sge = wr->num_sge;
		rivet_write_sges(wqe->sg_list, wr->sg_list, wr->num_sge);
	} while (!rivet_ring_commit(&claim));
	return 0;
}

__hot
int rivet_post_recv(struct ibv_qp *ibqp, struct ibv_recv_wr *wr,
		    struct ibv_recv_wr **bad_wr)
{
	struct rivet_qp *qp = (struct rivet_qp *)ibqp;
	int err = rivet_injected_error(qp, RIVET_POST_RECV) ?:
		  !qp->rq.slots ? ENOMEM : rivet_check_state(qp, IBV_QPS_INIT);
	struct ibv_recv_wr *first = wr;

	while (wr && !err) {
		err = rivet_post_errno(post_one_recv(ibqp->context, &qp->rq, qp->recv_slots,
						     qp->cap.max_recv_sge, wr));
		if (!err)
			wr = wr->next;
	}
	if (err)
		*bad_wr = wr;

	/*
	 * No message consumes a receive on a QP in the error state, so the doorbell asks the
	 * kernel to flush the new receives. If the QP is only now entering that state, the
	 * barrier ensures that this thread sees the state or the kernel sees the receives.
	 */
	rivet_ring_settle(&qp->rq);
	if (wr != first && rivet_qp_state(qp) == IBV_QPS_ERR)
		rivet_ring_doorbell(qp);
	return err;
}

__hot
int rivet_post_srq_recv(struct ibv_srq *ibsrq, struct ibv_recv_wr *wr,
			struct ibv_recv_wr **bad_wr)
{
	struct rivet_srq *srq = (struct rivet_srq *)ibsrq;
	struct rivet_srq_ring *ring = srq->ring;
	int err = 0;

	if (unlikely(*to_context(ibsrq->context)->post_rules))
		err = rivet_ask_about_post(ibsrq->context, RIVET_POST_SRQ_RECV, 0);
	if (unlikely(err)) {
		*bad_wr = wr;
		return err;
	}

	while (wr) {
		err = post_one_recv(ibsrq->context, &ring->ring, srq->slots, srq->max_sge, wr);
		if (!err) {
			wr = wr->next;
			continue;
		}
		ring = err == ESHUTDOWN ? ring->gen.next : NULL;
		if (!ring) {
			*bad_wr = wr;
			return rivet_post_errno(err);
		}
	}
	return 0;
}
