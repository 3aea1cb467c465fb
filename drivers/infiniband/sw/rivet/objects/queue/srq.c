// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Shared receive queues: taking and posting receives, the limit event, and resizing. */
#include "base/limits.h"
#include "objects/queue/srq.h"

static int srq_ring_alloc(struct rivet_srq_ring *new, const struct rivet_shm_source *source,
			  u32 depth, u32 max_sge, struct rivet_create_srq_resp *resp)
{
	if (!depth || depth > RIVET_MAX_WR || max_sge > RIVET_MAX_SGE)
		return -EINVAL;

	new->shm = rivet_shm_alloc(source, rivet_rq_plan(&resp->ring, 0, depth, max_sge));
	if (IS_ERR(new->shm))
		return PTR_ERR(new->shm);
	rivet_ring_init(&new->ring, new->shm->base, &resp->ring,
			sizeof(struct rvt_rwq));
	resp->map = rivet_shm_info(new->shm);
	return 0;
}

int rivet_srq_init(struct rivet_srq *srq, const struct rivet_shm_source *source,
		   const struct ib_srq_attr *attr,
		   struct rivet_create_srq_resp *resp)
{
	struct rivet_srq_ring first;
	int err;

	err = srq_ring_alloc(&first, source, attr->max_wr, attr->max_sge, resp);
	if (err)
		return err;

	spin_lock_init(&srq->lock);
	spin_lock_init(&srq->post_lock);
	srq->rq.ring = first.ring;
	srq->rq.max_sge = attr->max_sge;
	srq->shm = first.shm;
	return 0;
}

void rivet_srq_cleanup(struct rivet_srq *srq)
{
	spin_lock_bh(&srq->lock);
	srq->destroyed = true;
	spin_unlock_bh(&srq->lock);

	rivet_shm_free(srq->staged.shm);
	rivet_shm_free(srq->shm);
}

static void srq_event(struct rivet_srq *srq, enum ib_event_type type)
{
	struct ib_event event = {
		.device = srq->ibsrq.device,
		.element.srq = &srq->ibsrq,
		.event = type,
	};

	if (srq->ibsrq.event_handler)
		srq->ibsrq.event_handler(&event, srq->ibsrq.srq_context);
}

/* Takes a receive, with the results of rivet_rq_take(). Bottom halves must be off. */
int rivet_srq_take(struct rivet_srq *srq, struct rivet_recv *recv, u32 least)
{
	int err;

	spin_lock(&srq->lock);
	err = srq->failed ? -EIO : rivet_rq_take(&srq->rq, recv, least);
	if (unlikely(err == -EIO)) {
		if (!srq->failed)
			srq_event(srq, IB_EVENT_SRQ_ERR);
		srq->failed = true;
	} else if (srq->limit && err != -EAGAIN && err != -EMSGSIZE &&
		   !rivet_ring_holds(&srq->rq.ring, srq->limit)) {
		srq->limit = 0;
		srq_event(srq, IB_EVENT_SRQ_LIMIT_REACHED);
	}
	spin_unlock(&srq->lock);
	return err;
}

int rivet_srq_post(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
		   const struct ib_recv_wr **bad_wr)
{
	struct rivet_srq *srq = to_rivet_srq(ibsrq);
	unsigned long flags;
	int err;

	spin_lock_irqsave(&srq->post_lock, flags);
	err = rivet_rq_post(&srq->rq, wr, bad_wr);
	spin_unlock_irqrestore(&srq->post_lock, flags);
	return err;
}

/* Allocates the ring that the next resize moves to. */
int rivet_srq_stage(struct rivet_srq *srq, const struct rivet_shm_source *source,
		    u32 depth, struct rivet_create_srq_resp *resp)
{
	struct rivet_srq_ring new;
	int err;

	err = srq_ring_alloc(&new, source, depth, srq->rq.max_sge, resp);
	if (err)
		return err;

	spin_lock_bh(&srq->lock);
	swap(srq->staged, new);
	spin_unlock_bh(&srq->lock);

	rivet_shm_free(new.shm);
	return 0;
}

/* On success @new->shm is the old ring's memory, which the caller frees. */
static int srq_move(struct rivet_srq *srq, struct rivet_srq_ring *new)
{
	int err = rivet_ring_move(&new->ring, &srq->rq.ring);

	if (!err) {
		srq->rq.ring = new->ring;
		swap(srq->shm, new->shm);
	}
	return err;
}

/* Receives whose completions have not been polled keep their slots in the new ring. */
static int srq_move_with_slots(struct rivet_srq *srq, struct rivet_srq_ring *new)
{
	struct rivet_rq *rq = &srq->rq;
	u32 posted = rivet_ring_posted(&rq->ring);
	int err;

	lockdep_assert_held(&srq->post_lock);

	if (posted - atomic_read(&rq->slots.freed) > rivet_ring_depth(&new->ring))
		return -EINVAL;

	/*
	 * rivet_ring_posted() starts again in the new ring. Shift slots.freed by the same
	 * amount, so that their difference, which is the number of taken slots, stays the same.
	 */
	err = srq_move(srq, new);
	atomic_add(rivet_ring_posted(&rq->ring) - posted, &rq->slots.freed);
	return err;
}

static int srq_resize(struct rivet_srq *srq, struct rivet_srq_ring *new)
{
	unsigned long flags;
	int err;

	lockdep_assert_held(&srq->lock);

	/*
	 * rivet_ring_move() copes with a program's posts. A kernel consumer's must be locked
	 * out.
	 */
	if (srq->ibsrq.uobject)
		return srq_move(srq, new);

	spin_lock_irqsave(&srq->post_lock, flags);
	err = srq_move_with_slots(srq, new);
	spin_unlock_irqrestore(&srq->post_lock, flags);
	return err;
}

/*
 * To resize, first stage a ring of depth @attr->max_wr. A failure leaves the SRQ's ring and
 * limit as they were.
 */
int rivet_srq_modify(struct rivet_srq *srq, const struct ib_srq_attr *attr,
		     enum ib_srq_attr_mask mask)
{
	struct rivet_srq_ring new = {};
	u32 depth, limit;
	int err = 0;

	spin_lock_bh(&srq->lock);
	limit = mask & IB_SRQ_LIMIT ? attr->srq_limit : srq->limit;
	depth = rivet_ring_depth(&srq->rq.ring);
	if (mask & IB_SRQ_MAX_WR) {
		swap(srq->staged, new);
		depth = attr->max_wr;
		if (!new.shm || rivet_ring_depth(&new.ring) != depth)
			err = -EINVAL;
	}

	if (limit > depth)
		err = -EINVAL;
	if (!err && new.shm)
		err = srq_resize(srq, &new);
	if (!err)
		srq->limit = limit;
	spin_unlock_bh(&srq->lock);

	rivet_shm_free(new.shm);
	return err;
}

void rivet_srq_query(struct rivet_srq *srq, struct ib_srq_attr *attr)
{
	spin_lock_bh(&srq->lock);
	attr->max_wr = rivet_ring_depth(&srq->rq.ring);
	attr->max_sge = srq->rq.max_sge;
	attr->srq_limit = srq->limit;
	spin_unlock_bh(&srq->lock);
}

/* Returns false if the SRQ has been destroyed. */
bool rivet_srq_report(struct rivet_srq *srq, struct rivet_srq_report *report)
{
	bool exists;

	spin_lock_bh(&srq->lock);
	exists = !srq->destroyed;
	if (exists)
		*report = (struct rivet_srq_report){
			.fill = rivet_ring_fill(&srq->rq.ring),
			.depth = rivet_ring_depth(&srq->rq.ring),
			.limit = srq->limit,
			.failed = srq->failed,
		};
	spin_unlock_bh(&srq->lock);
	return exists;
}
