// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Device memory. */
#include <string.h>

#include "rivet.h"

/*
 * Hardware copies device memory only in aligned 4-byte words. rivet refuses other copies
 * too, so that a program that works on rivet also works on hardware.
 */
#define DM_WORD 4

struct rivet_dm {
	struct verbs_dm verbs;
	struct rivet_mapping map;
	uint64_t length;
};

static struct rivet_dm *to_dm(struct ibv_dm *dm)
{
	return (struct rivet_dm *)dm;
}

static int check_copy(const struct rivet_dm *dm, uint64_t offset, size_t length)
{
	if (offset > dm->length || length > dm->length - offset)
		return EFAULT;
	return (offset | length) % DM_WORD ? EINVAL : 0;
}

static int copy_to(struct ibv_dm *dm, uint64_t offset, const void *from, size_t length)
{
	int err = check_copy(to_dm(dm), offset, length);

	if (!err)
		memcpy((char *)to_dm(dm)->map.base + offset, from, length);
	return err;
}

static int copy_from(void *to, struct ibv_dm *dm, uint64_t offset, size_t length)
{
	int err = check_copy(to_dm(dm), offset, length);

	if (!err)
		memcpy(to, (char *)to_dm(dm)->map.base + offset, length);
	return err;
}

static int attach(struct rivet_dm *dm, struct ibv_context *context, uint32_t handle)
{
	struct rivet_query_dm_resp resp;
	struct ib_uverbs_attr attrs[] = {
		rivet_attr(RIVET_ATTR_HANDLE, handle, 0),
		rivet_attr(RIVET_ATTR_RESP, (uintptr_t)&resp, sizeof(resp)),
	};
	int err;

	err = rivet_call(context, UVERBS_OBJECT_DM, RIVET_METHOD_DM_QUERY, attrs,
			 ARRAY_SIZE(attrs));
	if (err)
		return err;

	dm->length = resp.length;
	dm->verbs.handle = handle;
	dm->verbs.dm = (struct ibv_dm){
		.context = context,
		.memcpy_to_dm = copy_to,
		.memcpy_from_dm = copy_from,
		.comp_mask = IBV_DM_MASK_HANDLE,
		.handle = handle,
	};
	return rivet_map(context, &resp.map, &dm->map);
}

struct ibv_dm *rivet_alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	struct rivet_dm *dm = calloc(1, sizeof(*dm));
	int err;

	if (!dm)
		return NULL;

	err = attr->comp_mask ? EINVAL : ibv_cmd_alloc_dm(context, attr, &dm->verbs, NULL);
	if (err)
		return rivet_fail(dm, err);
	err = attach(dm, context, dm->verbs.handle);
	if (err) {
		ibv_cmd_free_dm(&dm->verbs);
		return rivet_fail(dm, err);
	}
	return &dm->verbs.dm;
}

struct ibv_dm *rivet_import_dm(struct ibv_context *context, uint32_t handle)
{
	struct rivet_dm *dm = calloc(1, sizeof(*dm));
	int err;

	if (!dm)
		return NULL;

	err = attach(dm, context, handle);
	return err ? rivet_fail(dm, err) : &dm->verbs.dm;
}

void rivet_unimport_dm(struct ibv_dm *ibdm)
{
	rivet_unmap(NULL, &to_dm(ibdm)->map);
	free(ibdm);
}

int rivet_free_dm(struct ibv_dm *ibdm)
{
	int err = ibv_cmd_free_dm(&to_dm(ibdm)->verbs);

	if (!err)
		rivet_unimport_dm(ibdm);
	return err;
}

struct ibv_mr *rivet_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *ibdm, uint64_t offset,
			       size_t length, unsigned int access)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err;

	if (!mr)
		return NULL;

	err = ibv_cmd_reg_dm_mr(pd, &to_dm(ibdm)->verbs, offset, length, access, mr, NULL);
	return err ? rivet_fail(mr, err) : &mr->ibv_mr;
}
