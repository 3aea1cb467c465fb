/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The receive queue of a QP or an SRQ. */
#ifndef RIVET_RQ_H
#define RIVET_RQ_H

#include "objects/memory/region.h"
#include "objects/queue/slots.h"

/*
 * The QP's responder lock, or the SRQ's lock, serialises taking receives. A separate lock of the
 * QP or SRQ serialises a kernel consumer's posts. @max_sge is constant.
 */
struct rivet_rq {
	struct rivet_ring ring;
	struct rivet_slots slots;
	u32 max_sge;
};

/* The length of a receive that has too many SGEs. Only its wr_id is valid. */
#define RIVET_RECV_MALFORMED U64_MAX

/* A private copy of a receive request. */
struct rivet_recv {
	u64 wr_id;
	u64 length;
	struct rvt_wqe_sge *sge;	/* room for the queue's max_sge */
};

size_t rivet_rq_plan(struct rivet_ring_info *info, size_t offset, u32 depth,
		     u32 max_sge);
void rivet_rq_init(struct rivet_rq *rq, void *base,
		   const struct rivet_ring_info *info, u32 max_sge);
int rivet_rq_post(struct rivet_rq *rq, const struct ib_recv_wr *wr,
		  const struct ib_recv_wr **bad_wr);

/**
 * rivet_rq_take() - take the oldest receive out of the ring
 * @rq: the queue
 * @recv: is filled with a private copy of the receive
 * @least: the smallest buffer length that is acceptable
 *
 * Return: 0; -EAGAIN if there is none; -EINVAL if it is malformed, and then
 * its length is RIVET_RECV_MALFORMED; -EMSGSIZE if it is too short, and then
 * it stays in the ring; or -EIO if the ring is corrupt.
 */
static inline int rivet_rq_take(struct rivet_rq *rq, struct rivet_recv *recv, u32 least)
{
	const struct rvt_rwqe *wqe = rivet_ring_peek(&rq->ring);
	u32 count;

	if (IS_ERR_OR_NULL(wqe))
		return wqe ? PTR_ERR(wqe) : -EAGAIN;

	recv->wr_id = READ_ONCE(wqe->wr_id);
	recv->length = RIVET_RECV_MALFORMED;
	count = READ_ONCE(wqe->num_sge);
	if (count <= rq->max_sge) {
		recv->length = rivet_sgl_fetch(recv->sge, wqe->sg_list, count);
		if (unlikely(recv->length < least))
			return -EMSGSIZE;
	}
	rivet_ring_pop(&rq->ring);
	return count <= rq->max_sge ? 0 : -EINVAL;
}

#endif
