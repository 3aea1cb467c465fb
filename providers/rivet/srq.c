// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Shared receive queues. */
#include "rivet.h"

static int map_ring(struct ibv_context *context, struct rivet_srq_ring *ring,
		    const struct rivet_create_srq_resp *resp)
{
	int err = rivet_map(context, &resp->map, &ring->map);

	if (!err)
		rivet_ring_init(&ring->ring, ring->map.base, &resp->ring,
				sizeof(struct rvt_rwq));
	return err;
}

struct ibv_srq *rivet_create_srq(struct ibv_pd *pd,
				 struct ibv_srq_init_attr *attr)
{
	struct rivet_srq *srq = calloc(1, sizeof(*srq));
	struct {
		struct ib_uverbs_create_srq_resp core;
		struct rivet_create_srq_resp driver;
	} resp = {};
	uint64_t cmd[IBV_CMD_WORDS(create_srq)];
	int err;

	if (!srq)
		return NULL;

	err = ibv_cmd_create_srq(pd, &srq->verbs.srq, attr, cmd, sizeof(cmd),
				 &resp.core, sizeof(resp));
	if (err)
		return rivet_fail(srq, err);

	err = map_ring(pd->context, &srq->first, &resp.driver);
	if (err) {
		ibv_cmd_destroy_srq(&srq->verbs.srq);
		return rivet_fail(srq, err);
	}

	srq->max_sge = attr->attr.max_sge;
	atomic_init(&srq->ring, &srq->first);
	pthread_mutex_init(&srq->resize_lock, NULL);
	return &srq->verbs.srq;
}

static int modify(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr, int mask)
{
	uint64_t cmd[IBV_CMD_WORDS(modify_srq)];

	return ibv_cmd_modify_srq(ibsrq, attr, mask, cmd, sizeof(cmd));
}

/* Posters can reach @ring before the kernel seals the old one. */
static int move_to(struct rivet_srq *srq, struct rivet_srq_ring *ring,
		   struct ibv_srq_attr *attr, int mask)
{
	struct ibv_srq *ibsrq = &srq->verbs.srq;
	struct rivet_srq_ring *old = srq->ring;
	struct rivet_create_srq_resp staged;
	int err;

	err = rivet_stage(ibsrq->context, RIVET_METHOD_STAGE_SRQ, ibsrq->handle,
			  attr->max_wr, &staged, sizeof(staged));
	if (!err)
		err = map_ring(ibsrq->context, ring, &staged);
	if (err)
		return err;

	old->next = ring;
	err = modify(ibsrq, attr, mask);
	if (err) {
		old->next = NULL;
		rivet_unmap(&ring->map);
		return err;
	}

	srq->ring = ring;
	rivet_retire(&old->map);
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
	if (err)
		free(ring);
	return err;
}

int rivet_query_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr)
{
	uint64_t cmd[IBV_CMD_WORDS(query_srq)];

	return ibv_cmd_query_srq(ibsrq, attr, cmd, sizeof(cmd));
}

int rivet_destroy_srq(struct ibv_srq *ibsrq)
{
	struct rivet_srq *srq = (struct rivet_srq *)ibsrq;
	struct rivet_srq_ring *ring, *next;
	int err = ibv_cmd_destroy_srq(ibsrq);

	if (err)
		return err;

	for (ring = srq->first.next; ring; ring = next) {
		next = ring->next;
		rivet_unmap(&ring->map);
		free(ring);
	}
	rivet_unmap(&srq->first.map);
	pthread_mutex_destroy(&srq->resize_lock);
	free(srq);
	return 0;
}
