// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Memory regions and windows. */
#include "rivet.h"

static struct verbs_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			       int access, uint32_t flags)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	struct ib_uverbs_reg_mr_resp resp;
	struct {
		uint64_t core[IBV_CMD_WORDS(reg_mr)];
		struct rivet_reg_mr_req driver;
	} cmd = { .driver.flags = flags };
	int err;

	if (!mr)
		return NULL;

	err = ibv_cmd_reg_mr(pd, addr, length, iova, access, mr, &cmd, sizeof(cmd), &resp,
			     sizeof(resp));
	mr->access = access;
	return err ? rivet_fail(mr, err) : mr;
}

struct ibv_mr *rivet_reg_mr(struct ibv_pd *pd, void *addr, size_t length,
			    uint64_t iova, int access)
{
	return (struct ibv_mr *)reg_mr(pd, addr, length, iova, access, 0);
}

struct ibv_mr *rivet_alloc_null_mr(struct ibv_pd *pd)
{
	struct verbs_mr *mr = reg_mr(pd, NULL, 0, 0, IBV_ACCESS_LOCAL_WRITE, RIVET_REG_MR_NULL);

	if (!mr)
		return NULL;

	mr->mr_type = VERBS_MR_NULL;
	mr->ibv_mr.pd = pd;
	mr->ibv_mr.length = SIZE_MAX;
	return &mr->ibv_mr;
}

struct ibv_mr *rivet_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				   uint64_t iova, int fd, int access)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err;

	if (!mr)
		return NULL;

	err = ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, access, mr, NULL);
	return err ? rivet_fail(mr, err) : &mr->ibv_mr;
}

int rivet_rereg_mr(struct verbs_mr *mr, int flags, struct ibv_pd *pd, void *addr,
		   size_t length, int access)
{
	struct ib_uverbs_rereg_mr_resp resp;
	uint64_t cmd[IBV_CMD_WORDS(rereg_mr)];

	return ibv_cmd_rereg_mr(mr, flags, addr, length, (uintptr_t)addr, access, pd, cmd,
				sizeof(cmd), &resp, sizeof(resp));
}

int rivet_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		    struct ibv_sge *list, uint32_t count)
{
	int err = 0;

	if (!(flags & IBV_ADVISE_MR_FLAG_FLUSH) || !count)
		return ibv_cmd_advise_mr(pd, advice, flags, list, count);

	/* The kernel refuses to wait for more than RIVET_MAX_PREFETCH bytes in one call. */
	for (uint32_t i = 0; i < count && !err; i++) {
		struct ibv_sge part = list[i];
		uint32_t left = part.length;

		do {
			part.length = left < RIVET_MAX_PREFETCH ? left : RIVET_MAX_PREFETCH;
			err = ibv_cmd_advise_mr(pd, advice, flags, &part, 1);
			part.addr += part.length;
			left -= part.length;
		} while (left && !err);
	}
	return err;
}

int rivet_dereg_mr(struct verbs_mr *mr)
{
	int err = ibv_cmd_dereg_mr(mr);

	if (!err)
		free(mr);
	return err;
}

/*
 * Replaces ibv_cmd_query_mr(), which fails in 32-bit programs because it gives the kernel
 * only a size_t for the region's 64-bit length.
 */
static int query_mr(struct ibv_mr *mr)
{
	__u64 length = 0;
	struct ib_uverbs_attr attrs[] = {
		rivet_attr(UVERBS_ATTR_QUERY_MR_HANDLE, mr->handle, 0),
		rivet_attr(UVERBS_ATTR_QUERY_MR_RESP_LKEY, (uintptr_t)&mr->lkey, sizeof(mr->lkey)),
		rivet_attr(UVERBS_ATTR_QUERY_MR_RESP_RKEY, (uintptr_t)&mr->rkey, sizeof(mr->rkey)),
		rivet_attr(UVERBS_ATTR_QUERY_MR_RESP_LENGTH, (uintptr_t)&length, sizeof(length)),
	};
	int err = rivet_call(mr->context, UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR, attrs,
			     ARRAY_SIZE(attrs));

	mr->length = length < SIZE_MAX ? length : SIZE_MAX;
	return err;
}

struct ibv_mr *rivet_import_mr(struct ibv_pd *pd, uint32_t handle)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err;

	if (!mr)
		return NULL;

	mr->mr_type = VERBS_MR_IMPORTED;
	mr->ibv_mr = (struct ibv_mr){ .context = pd->context, .pd = pd, .handle = handle };
	err = query_mr(&mr->ibv_mr);
	return err ? rivet_fail(mr, err) : &mr->ibv_mr;
}

void rivet_unimport_mr(struct ibv_mr *mr)
{
	free(mr);
}

struct ibv_mw *rivet_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = calloc(1, sizeof(*mw));
	struct ib_uverbs_alloc_mw_resp resp;
	uint64_t cmd[IBV_CMD_WORDS(alloc_mw)];
	int err;

	if (!mw)
		return NULL;

	err = ibv_cmd_alloc_mw(pd, type, mw, cmd, sizeof(cmd), &resp, sizeof(resp));
	return err ? rivet_fail(mw, err) : mw;
}

int rivet_dealloc_mw(struct ibv_mw *mw)
{
	int err = ibv_cmd_dealloc_mw(mw);

	if (!err)
		free(mw);
	return err;
}
