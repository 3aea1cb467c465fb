// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Device memory. It is kernel memory that a program can map, and can register as a
 * zero-based region.
 */
#include <rdma/uverbs_std_types.h>

#include "base/shm.h"
#include "verbs/device.h"
#include "verbs/mr.h"

#define UVERBS_MODULE_NAME rivet
#include <rdma/uverbs_named_ioctl.h>

/* Constant after its allocation. */
struct rivet_dm {
	struct ib_dm ibdm;
	struct rivet_shm *shm;
};

static struct rivet_dm *to_rivet_dm(struct ib_dm *ibdm)
{
	return container_of(ibdm, struct rivet_dm, ibdm);
}

/* Addresses in device memory start at zero, so any attr->alignment is met. */
static struct ib_dm *rivet_alloc_dm(struct ib_device *ibdev, struct ib_ucontext *context,
				    struct ib_dm_alloc_attr *attr,
				    struct uverbs_attr_bundle *attrs)
{
	struct rivet_shm_source source = { .context = context };
	u32 most = to_rivet_port(ibdev)->limits.max_dm_size;
	int err = rivet_verb_fault(ibdev, RIVET_VERB_ALLOC_DM, 0);
	struct rivet_shm *shm;
	struct rivet_dm *dm;

	if (err)
		return ERR_PTR(err);
	if (!most)
		return ERR_PTR(-EOPNOTSUPP);
	if (!attr->length || attr->length > most)
		return ERR_PTR(-EINVAL);
	shm = rivet_shm_alloc(&source, attr->length);
	if (IS_ERR(shm))
		return ERR_CAST(shm);

	dm = kzalloc(sizeof(*dm), RIVET_GFP);
	if (!dm) {
		rivet_shm_free(shm);
		return ERR_PTR(-ENOMEM);
	}
	dm->shm = shm;
	return &dm->ibdm;
}

static int rivet_dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *attrs)
{
	rivet_shm_free(to_rivet_dm(ibdm)->shm);
	kfree(to_rivet_dm(ibdm));
	return 0;
}

/* The RDMA core has checked that the offset and the length lie within @ibdm. */
static struct ib_mr *rivet_reg_dm_mr(struct ib_pd *ibpd, struct ib_dm *ibdm,
				     struct ib_dm_mr_attr *attr, struct uverbs_attr_bundle *attrs)
{
	struct rivet_mr *mr;

	if (attr->access_flags & (IB_ACCESS_ON_DEMAND | IB_ACCESS_MW_BIND | IB_ACCESS_HUGETLB))
		return ERR_PTR(-EINVAL);
	mr = rivet_mr_alloc(ibpd, 0, attr->length, attr->access_flags);
	if (IS_ERR(mr))
		return ERR_CAST(mr);

	mr->backing.kind = RIVET_REGION_DEVICE;
	mr->backing.origin = (unsigned long)to_rivet_dm(ibdm)->shm->base + attr->offset;
	return rivet_mr_finish(mr, 0);
}

const struct ib_device_ops rivet_dm_ops = {
	.alloc_dm = rivet_alloc_dm,
	.dealloc_dm = rivet_dealloc_dm,
	.reg_dm_mr = rivet_reg_dm_mr,
};

static int UVERBS_HANDLER(RIVET_METHOD_DM_QUERY)(struct uverbs_attr_bundle *attrs)
{
	struct ib_dm *ibdm = uverbs_attr_get_obj(attrs, RIVET_ATTR_HANDLE);
	struct rivet_query_dm_resp resp = {
		.map = rivet_shm_info(to_rivet_dm(ibdm)->shm),
		.length = ibdm->length,
	};

	return uverbs_copy_to_struct_or_zero(attrs, RIVET_ATTR_RESP, &resp, sizeof(resp));
}

DECLARE_UVERBS_NAMED_METHOD(RIVET_METHOD_DM_QUERY,
			    UVERBS_ATTR_IDR(RIVET_ATTR_HANDLE, UVERBS_OBJECT_DM,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(RIVET_ATTR_RESP,
						UVERBS_ATTR_STRUCT(struct rivet_query_dm_resp,
								   length),
						UA_MANDATORY));

ADD_UVERBS_METHODS(rivet_dm_methods, UVERBS_OBJECT_DM, &UVERBS_METHOD(RIVET_METHOD_DM_QUERY));

const struct uapi_definition rivet_dm_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DM, &rivet_dm_methods),
	{}
};
