// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Protection domains and memory regions. */
#include "rivet.h"

struct ibv_pd *rivet_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = calloc(1, sizeof(*pd));
	struct ib_uverbs_alloc_pd_resp resp;
	uint64_t cmd[IBV_CMD_WORDS(alloc_pd)];
	int err;

	if (!pd)
		return NULL;

	err = ibv_cmd_alloc_pd(context, pd, cmd, sizeof(cmd), &resp,
			       sizeof(resp));
	return err ? rivet_fail(pd, err) : pd;
}

int rivet_dealloc_pd(struct ibv_pd *pd)
{
	int err = ibv_cmd_dealloc_pd(pd);

	if (!err)
		free(pd);
	return err;
}

struct ibv_mr *rivet_reg_mr(struct ibv_pd *pd, void *addr, size_t length,
			    uint64_t iova, int access)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	struct ib_uverbs_reg_mr_resp resp;
	uint64_t cmd[IBV_CMD_WORDS(reg_mr)];
	int err;

	if (!mr)
		return NULL;

	err = ibv_cmd_reg_mr(pd, addr, length, iova, access, mr, cmd,
			     sizeof(cmd), &resp, sizeof(resp));
	return err ? rivet_fail(mr, err) : &mr->ibv_mr;
}

int rivet_dereg_mr(struct verbs_mr *mr)
{
	int err = ibv_cmd_dereg_mr(mr);

	if (!err)
		free(mr);
	return err;
}
