// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Staging, the first step in resizing a CQ or an SRQ. It allocates the new ring, so that
 * the provider can map it before the resize verb switches to it.
 */
#include <rdma/uverbs_std_types.h>

#include "objects/queue/cq.h"
#include "objects/queue/srq.h"
#include "verbs/device.h"

#define UVERBS_MODULE_NAME rivet
#include <rdma/uverbs_named_ioctl.h>

static int read_request(struct uverbs_attr_bundle *attrs, u32 *depth,
			struct rivet_shm_source *source)
{
	*source = (struct rivet_shm_source){ .context = attrs->context };
	if (uverbs_attr_is_valid(attrs, RIVET_ATTR_STAGE_MEMORY) &&
	    uverbs_copy_from(&source->given, attrs, RIVET_ATTR_STAGE_MEMORY))
		return -EFAULT;
	return uverbs_copy_from(depth, attrs, RIVET_ATTR_STAGE_DEPTH);
}

static int UVERBS_HANDLER(RIVET_METHOD_STAGE_CQ)(struct uverbs_attr_bundle *attrs)
{
	struct ib_cq *cq = uverbs_attr_get_obj(attrs, RIVET_ATTR_STAGE_HANDLE);
	struct rivet_create_cq_resp resp;
	struct rivet_shm_source source;
	u32 depth;

	return read_request(attrs, &depth, &source) ?:
	       rivet_cq_stage(to_rivet_cq(cq), &source, depth, &resp) ?:
	       uverbs_copy_to_struct_or_zero(attrs, RIVET_ATTR_STAGE_RESP, &resp,
					     sizeof(resp));
}

static int UVERBS_HANDLER(RIVET_METHOD_STAGE_SRQ)(struct uverbs_attr_bundle *attrs)
{
	struct ib_srq *srq = uverbs_attr_get_obj(attrs, RIVET_ATTR_STAGE_HANDLE);
	struct rivet_create_srq_resp resp;
	struct rivet_shm_source source;
	u32 depth;

	return read_request(attrs, &depth, &source) ?:
	       rivet_srq_stage(to_rivet_srq(srq), &source, depth, &resp) ?:
	       uverbs_copy_to_struct_or_zero(attrs, RIVET_ATTR_STAGE_RESP, &resp,
					     sizeof(resp));
}

DECLARE_UVERBS_NAMED_METHOD(RIVET_METHOD_STAGE_CQ,
			    UVERBS_ATTR_IDR(RIVET_ATTR_STAGE_HANDLE,
					    UVERBS_OBJECT_CQ,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_IN(RIVET_ATTR_STAGE_DEPTH,
					       UVERBS_ATTR_TYPE(u32),
					       UA_MANDATORY),
			    UVERBS_ATTR_PTR_IN(RIVET_ATTR_STAGE_MEMORY,
					       UVERBS_ATTR_TYPE(struct rivet_ring_memory),
					       UA_OPTIONAL),
			    UVERBS_ATTR_PTR_OUT(RIVET_ATTR_STAGE_RESP,
						UVERBS_ATTR_STRUCT(struct rivet_create_cq_resp,
								   reserved),
						UA_MANDATORY));

DECLARE_UVERBS_NAMED_METHOD(RIVET_METHOD_STAGE_SRQ,
			    UVERBS_ATTR_IDR(RIVET_ATTR_STAGE_HANDLE,
					    UVERBS_OBJECT_SRQ,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_IN(RIVET_ATTR_STAGE_DEPTH,
					       UVERBS_ATTR_TYPE(u32),
					       UA_MANDATORY),
			    UVERBS_ATTR_PTR_IN(RIVET_ATTR_STAGE_MEMORY,
					       UVERBS_ATTR_TYPE(struct rivet_ring_memory),
					       UA_OPTIONAL),
			    UVERBS_ATTR_PTR_OUT(RIVET_ATTR_STAGE_RESP,
						UVERBS_ATTR_STRUCT(struct rivet_create_srq_resp,
								   ring),
						UA_MANDATORY));

DECLARE_UVERBS_GLOBAL_METHODS(RIVET_OBJECT_RING,
			      &UVERBS_METHOD(RIVET_METHOD_STAGE_CQ),
			      &UVERBS_METHOD(RIVET_METHOD_STAGE_SRQ));

const struct uapi_definition rivet_stage_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(RIVET_OBJECT_RING),
	{}
};
