// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Laying out a receive queue, and posting a kernel consumer's receives to it. */
#include "objects/queue/rq.h"

static_assert(sizeof(struct ib_sge) == sizeof(struct rvt_wqe_sge));

size_t rivet_rq_plan(struct rivet_ring_info *info, size_t offset, u32 depth,
		     u32 max_sge)
{
	return rivet_ring_plan(info, offset, sizeof(struct rvt_rwq), depth,
			       sizeof(struct rvt_rwqe) +
			       max_sge * sizeof(struct rvt_wqe_sge));
}

void rivet_rq_init(struct rivet_rq *rq, void *base,
		   const struct rivet_ring_info *info, u32 max_sge)
{
	rivet_ring_init(&rq->ring, base, info, sizeof(struct rvt_rwq));
	rq->max_sge = max_sge;
}

static int post_one(struct rivet_rq *rq, const struct ib_recv_wr *wr)
{
	struct rvt_rwqe *wqe;

	if (wr->num_sge < 0 || wr->num_sge > rq->max_sge)
		return -EINVAL;
	wqe = rivet_slots_room(&rq->slots, &rq->ring) > 0 ? rivet_ring_reserve(&rq->ring) : NULL;
	if (!wqe)
		return -ENOMEM;

	wqe->wr_id = wr->wr_id;
	wqe->num_sge = wr->num_sge;
	memcpy(wqe->sg_list, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
	rivet_ring_commit(&rq->ring);
	return 0;
}

/* Posts a kernel consumer's receives. The caller holds the lock that serialises posts. */
int rivet_rq_post(struct rivet_rq *rq, const struct ib_recv_wr *wr,
		  const struct ib_recv_wr **bad_wr)
{
	int err;

	for (; wr; wr = wr->next) {
		err = post_one(rq, wr);
		if (err) {
			*bad_wr = wr;
			return err;
		}
	}
	return 0;
}
