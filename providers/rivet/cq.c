// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Creating, resizing and destroying completion queues. */
#include "rivet.h"

#define WC_STAMPS \
	(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)
#define CQ_ATTRS (IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)
#define CQ_FLAGS (IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN)

static int reserve_ring(struct rivet_cq *cq, struct ibv_context *context, uint32_t cqe,
			struct rivet_cq_ring *ring)
{
	size_t slots = 1, entry = sizeof(struct ib_uverbs_wc) + cq->stamped * sizeof(__u64) +
				  sizeof(struct rivet_release);

	if (cqe > to_context(context)->limits.max_cqe)
		return EINVAL;
	while (slots <= cqe)
		slots *= 2;
	return rivet_reserve(cq->pd, RIVET_RESOURCE_CQ,
			     sizeof(struct rivet_cq_ctl) + sizeof(struct rvt_cq_wc) + slots * entry,
			     &ring->gen.map);
}

static int map_ring(struct rivet_cq *cq, struct rivet_cq_ring *ring,
		    const struct rivet_create_cq_resp *resp)
{
	int err = rivet_map(cq->ibv.context, &resp->map, &ring->gen.map);
	const __u64 *behind;

	if (err)
		return err;

	ring->queue = (void *)((struct rivet_cq_ctl *)ring->gen.map.base + 1);
	ring->mask = resp->slots - 1;
	behind = (void *)&ring->queue->uqueue[resp->slots];
	ring->stamps = cq->stamped ? behind : NULL;
	ring->releases = (const void *)(behind + cq->stamped * resp->slots);
	return 0;
}

static int create(struct rivet_cq *cq, struct ibv_context *context,
		  const struct ibv_cq_init_attr_ex *wanted, uint32_t flags)
{
	const struct ibv_cq_init_attr_ex attr = {
		.cqe = wanted->cqe,
		.channel = wanted->channel,
		.comp_vector = wanted->comp_vector,
		.wc_flags = cq->stamped ? IBV_WC_EX_WITH_COMPLETION_TIMESTAMP : 0,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
		.flags = flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN,
	};
	struct {
		uint64_t core[IBV_EX_CMD_WORDS(create_cq)];
		struct rivet_create_cq_req driver;
	} cmd = {
		.driver.memory = rivet_reserved(&cq->first.gen.map),
		.driver.flags = RIVET_CQ_RELEASES,
	};
	struct {
		struct ib_uverbs_ex_create_cq_resp core;
		struct rivet_create_cq_resp driver;
	} resp = {};
	int err;

	err = ibv_cmd_create_cq_ex(context, &attr, &cq->ex, &cmd, sizeof(cmd), &resp.core,
				   sizeof(resp), 0);
	if (err)
		return err;
	err = map_ring(cq, &cq->first, &resp.driver);
	if (err)
		ibv_cmd_destroy_cq(&cq->ibv);
	return err;
}

static void release(struct rivet_cq *cq)
{
	rivet_unmap_all(cq->pd, &cq->first.gen);
	rivet_parent_put(cq->pd);
	pthread_mutex_destroy(&cq->resize_lock);
	pthread_mutex_destroy(&cq->poll_lock);
}

struct ibv_cq_ex *rivet_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
	bool has_parent = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD;
	struct rivet_cq *cq;
	int err;

	if ((attr->comp_mask & ~CQ_ATTRS) || (flags & ~CQ_FLAGS))
		return rivet_fail(NULL, EINVAL);
	if (attr->wc_flags & ~(IBV_WC_STANDARD_FLAGS | WC_STAMPS))
		return rivet_fail(NULL, EOPNOTSUPP);
	if (has_parent && !(attr->parent_domain && to_pd(attr->parent_domain)->base))
		return rivet_fail(NULL, EINVAL);
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return NULL;

	cq->pd = rivet_parent_get(has_parent ? attr->parent_domain : NULL);
	/*
	 * A CQ that ignores overruns is never solo. When it is full, the kernel advances the
	 * consumed count to drop the oldest completion, and so races with the program's poller.
	 */
	cq->solo = (flags || (cq->pd && cq->pd->parent.td)) &&
		   !(flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN);
	cq->stamped = attr->wc_flags & WC_STAMPS;
	pthread_mutex_init(&cq->resize_lock, NULL);
	pthread_mutex_init(&cq->poll_lock, NULL);

	err = reserve_ring(cq, context, attr->cqe, &cq->first) ?: create(cq, context, attr, flags);
	if (err) {
		release(cq);
		return rivet_fail(cq, err);
	}

	cq->ctl = cq->first.gen.map.base;
	atomic_init(&cq->ring, &cq->first);
	rivet_cq_extend(cq, attr->wc_flags);
	return &cq->ex;
}

/*
 * Resizes the CQ into @ring. The new ring is mapped and linked behind the old one before
 * the resize command, because pollers follow that link as soon as the kernel advances the
 * generation, which is before the command returns.
 */
static int move_to(struct rivet_cq *cq, struct rivet_cq_ring *ring, int cqe)
{
	struct rivet_cq_ring *old = cq->ring;
	struct rivet_create_cq_resp staged;
	struct ib_uverbs_resize_cq_resp resp;
	uint64_t cmd[IBV_CMD_WORDS(resize_cq)];
	int err;

	err = reserve_ring(cq, cq->ibv.context, cqe, ring) ?:
	      rivet_stage(cq->ibv.context, RIVET_METHOD_STAGE_CQ, cq->ibv.handle, cqe,
			  &ring->gen.map, &staged, sizeof(staged)) ?:
	      map_ring(cq, ring, &staged);
	if (err)
		return err;

	ring->generation = old->generation + 1;
	old->gen.next = ring;
	err = ibv_cmd_resize_cq(&cq->ibv, cqe, cmd, sizeof(cmd), &resp,
				sizeof(resp));
	if (err) {
		old->gen.next = NULL;
		return err;
	}

	cq->ring = ring;
	if (old != &cq->first)
		rivet_retire(&old->gen.map);
	return 0;
}

int rivet_resize_cq(struct ibv_cq *ibcq, int cqe)
{
	struct rivet_cq_ring *ring = calloc(1, sizeof(*ring));
	struct rivet_cq *cq = (struct rivet_cq *)ibcq;
	int err;

	if (!ring)
		return ENOMEM;

	pthread_mutex_lock(&cq->resize_lock);
	err = move_to(cq, ring, cqe);
	pthread_mutex_unlock(&cq->resize_lock);
	if (err) {
		rivet_unmap(cq->pd, &ring->gen.map);
		free(ring);
	}
	return err;
}

int rivet_modify_cq(struct ibv_cq *ibcq, struct ibv_modify_cq_attr *attr)
{
	uint64_t cmd[IBV_EX_CMD_WORDS(modify_cq)];

	return ibv_cmd_modify_cq(ibcq, attr, cmd, sizeof(cmd));
}

int rivet_destroy_cq(struct ibv_cq *ibcq)
{
	int err = ibv_cmd_destroy_cq(ibcq);

	if (err)
		return err;

	release((struct rivet_cq *)ibcq);
	free(ibcq);
	return 0;
}
