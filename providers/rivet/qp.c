// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Creating, changing and destroying queue pairs. */
#include "rivet.h"

struct ibv_qp *rivet_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct rivet_qp *qp = calloc(1, sizeof(*qp));
	struct {
		struct ib_uverbs_create_qp_resp core;
		struct rivet_create_qp_resp driver;
	} resp = {};
	uint64_t cmd[IBV_CMD_WORDS(create_qp)];
	int err;

	if (!qp)
		return NULL;

	err = ibv_cmd_create_qp(pd, &qp->verbs.qp, attr, cmd, sizeof(cmd),
				&resp.core, sizeof(resp));
	if (err)
		return rivet_fail(qp, err);

	err = rivet_map(pd->context, &resp.driver.map, &qp->map);
	if (err) {
		ibv_cmd_destroy_qp(&qp->verbs.qp);
		return rivet_fail(qp, err);
	}

	qp->ctl = qp->map.base;
	qp->cap = attr->cap;
	qp->opcodes = resp.driver.opcodes;
	qp->inline_opcodes = resp.driver.inline_opcodes;
	rivet_ring_init(&qp->sq, qp->map.base, &resp.driver.sq,
			sizeof(struct rivet_swq));
	if (!attr->srq)
		rivet_ring_init(&qp->rq, qp->map.base, &resp.driver.rq,
				sizeof(struct rvt_rwq));
	return &qp->verbs.qp;
}

static void purge_completions(struct ibv_qp *ibqp)
{
	rivet_cq_purge(ibqp->send_cq, ibqp->qp_num);
	if (ibqp->recv_cq != ibqp->send_cq)
		rivet_cq_purge(ibqp->recv_cq, ibqp->qp_num);
}

int rivet_modify_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr, int mask)
{
	uint64_t cmd[IBV_CMD_WORDS(modify_qp)] = {};
	int err = ibv_cmd_modify_qp(ibqp, attr, mask, cmd, sizeof(cmd));

	if (!err && (mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RESET)
		purge_completions(ibqp);
	return err;
}

int rivet_query_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr, int mask,
		   struct ibv_qp_init_attr *init)
{
	uint64_t cmd[IBV_CMD_WORDS(query_qp)];

	return ibv_cmd_query_qp(ibqp, attr, mask, init, cmd, sizeof(cmd));
}

int rivet_destroy_qp(struct ibv_qp *ibqp)
{
	struct rivet_qp *qp = (struct rivet_qp *)ibqp;
	int err = ibv_cmd_destroy_qp(ibqp);

	if (err)
		return err;

	purge_completions(ibqp);
	rivet_unmap(&qp->map);
	free(qp);
	return 0;
}
