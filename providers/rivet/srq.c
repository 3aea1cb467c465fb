// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Shared receive queues. */
#include "rivet.h"

static int reserve_ring(struct rivet_srq *srq, struct ibv_context *context, uint32_t depth,
			struct rivet_srq_ring *ring)
{
	const struct rivet_alloc_context_resp *limits = &to_context(context)->limits;

	if (depth > limits->max_wr || srq->max_sge > limits->max_sge)
		return EINVAL;
	return rivet_reserve(srq->pd, RIVET_RESOURCE_SRQ, rivet_rq_size(depth, srq->max_sge),
			     &ring->gen.map);
}

static int map_ring(struct rivet_srq *srq, struct rivet_srq_ring *ring,
		    const struct rivet_create_srq_resp *resp)
{
	int err = rivet_map(srq->verbs.srq.context, &resp->map, &ring->gen.map);

	if (!err)
		rivet_ring_init(&ring->ring, ring->gen.map.base, &resp->ring,
				sizeof(struct rvt_rwq), srq->pd && srq->pd->parent.td);
	return err;
}

static int create(struct rivet_srq *srq, struct ibv_context *context,
		  struct ibv_srq_init_attr_ex *attr)
{
	struct {
		uint64_t core[IBV_CMD_WORDS(create_xsrq)];
		struct rivet_create_srq_req driver;
	} cmd = {
		.driver.memory = rivet_reserved(&srq->first.gen.map),
		.driver.tag = rivet_slots_tag(srq->slots),
	};
	struct {
		struct ib_uverbs_create_srq_resp core;
		struct rivet_create_srq_resp driver;
	} resp = {};
	int err;

	err = ibv_cmd_create_srq_ex(context, &srq->verbs, attr, &cmd, sizeof(cmd), &resp.core,
				    sizeof(resp));
	if (err)
		return err;
	err = map_ring(srq, &srq->first, &resp.driver);
	if (err)
		ibv_cmd_destroy_srq(&srq->verbs.srq);
	return err;
}

static void release(struct rivet_srq *srq, struct ibv_context *context)
{
	rivet_slots_put(slots_table(context), srq->slots);
	rivet_unmap_all(srq->pd, &srq->first.gen);
	rivet_parent_put(srq->pd);
	pthread_mutex_destroy(&srq->resize_lock);
}

struct ibv_srq *rivet_create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	struct rivet_srq *srq;
	int err;

	if ((attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) && attr->srq_type > IBV_SRQT_XRC)
		return rivet_fail(NULL, attr->srq_type == IBV_SRQT_TM ? EOPNOTSUPP : EINVAL);
	srq = calloc(1, sizeof(*srq));
	if (!srq)
		return NULL;

	srq->pd = rivet_parent_get(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD ? attr->pd : NULL);
	/* As on mlx5, a max_sge of 0 is rounded up to 1. */
	attr->attr.max_sge = attr->attr.max_sge ?: 1;
	srq->max_sge = attr->attr.max_sge;
	atomic_init(&srq->ring, &srq->first);
	pthread_mutex_init(&srq->resize_lock, NULL);

	srq->slots = rivet_slots_get(slots_table(context), SLOTS_NO_TAG);
	err = !srq->slots ? ENOMEM : reserve_ring(srq, context, attr->attr.max_wr, &srq->first) ?:
				     create(srq, context, attr);
	if (err) {
		release(srq, context);
		return rivet_fail(srq, err);
	}
	return &srq->verbs.srq;
}

int rivet_get_srq_num(struct ibv_srq *ibsrq, uint32_t *number)
{
	struct verbs_srq *srq = (struct verbs_srq *)ibsrq;

	if (srq->srq_type != IBV_SRQT_XRC)
		return EOPNOTSUPP;
	*number = srq->srq_num;
	return 0;
}

static int modify(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr, int mask)
{
	uint64_t cmd[IBV_CMD_WORDS(modify_srq)];

	return ibv_cmd_modify_srq(ibsrq, attr, mask, cmd, sizeof(cmd));
}

/*
 * Resizes the SRQ into @ring. The new ring is mapped and linked behind the old one before
 * the modify command, because posters follow that link as soon as the kernel seals the
 * old ring, which is before the command returns.
 */
static int move_to(struct rivet_srq *srq, struct rivet_srq_ring *ring,
		   struct ibv_srq_attr *attr, int mask)
{
	struct ibv_srq *ibsrq = &srq->verbs.srq;
	struct rivet_srq_ring *old = srq->ring;
	struct rivet_create_srq_resp staged;
	int err;

	/*
	 * A receive holds its slot until its completion is polled. Only the provider counts those
	 * slots, so the kernel cannot check that they fit the new size.
	 */
	if (rivet_slots_taken(srq->slots, atomic_load(&srq->slots->posted)) > (int64_t)attr->max_wr)
		return EINVAL;

	err = reserve_ring(srq, ibsrq->context, attr->max_wr, ring) ?:
	      rivet_stage(ibsrq->context, RIVET_METHOD_STAGE_SRQ, ibsrq->handle, attr->max_wr,
			  &ring->gen.map, &staged, sizeof(staged)) ?:
	      map_ring(srq, ring, &staged);
	if (err)
		return err;

	old->gen.next = ring;
	err = modify(ibsrq, attr, mask);
	if (err) {
		old->gen.next = NULL;
		return err;
	}

	rivet_ring_catch_up(&ring->ring);
	srq->ring = ring;
	rivet_retire(&old->gen.map);
	return 0;
}

int rivet_modify_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr, int mask)
{
	struct rivet_srq *srq = (struct rivet_srq *)ibsrq;
	struct rivet_srq_ring *ring;
	int err;

	if (!(mask & IBV_SRQ_MAX_WR))
		return modify(ibsrq, attr, mask);

	ring = calloc(1, sizeof(*ring));
	if (!ring)
		return ENOMEM;

	pthread_mutex_lock(&srq->resize_lock);
	err = move_to(srq, ring, attr, mask);
	pthread_mutex_unlock(&srq->resize_lock);
	if (err) {
		rivet_unmap(srq->pd, &ring->gen.map);
		free(ring);
	}
	return err;
}

int rivet_query_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr)
{
	uint64_t cmd[IBV_CMD_WORDS(query_srq)];

	return ibv_cmd_query_srq(ibsrq, attr, cmd, sizeof(cmd));
}

int rivet_destroy_srq(struct ibv_srq *ibsrq)
{
	int err = ibv_cmd_destroy_srq(ibsrq);

	if (err)
		return err;

	release((struct rivet_srq *)ibsrq, ibsrq->context);
	free(ibsrq);
	return 0;
}
