// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The verbs that create, resize and destroy CQs. */
#include "objects/queue/cq.h"
#include "verbs/device.h"
#include "verbs/limits.h"
#include "verbs/udata.h"

static int read_request(struct ib_udata *udata, struct rivet_create_cq_req *req,
			struct rivet_shm_source *source)
{
	int err = rivet_udata_source(udata, req, sizeof(*req), source);

	return err ?: (req->flags & ~RIVET_CQ_RELEASES) || req->reserved ? -EOPNOTSUPP : 0;
}

static int rivet_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
			   struct uverbs_attr_bundle *attrs)
{
	struct ib_udata *udata = attrs ? &attrs->driver_udata : NULL;
	struct rivet_cq *cq = to_rivet_cq(ibcq);
	u32 flags = IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
	struct rivet_create_cq_resp resp;
	struct rivet_create_cq_req req;
	struct rivet_shm_source source;
	int err;

	/* A kernel consumer has no way to read a timestamp. */
	if (udata)
		flags |= IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;
	if (attr->flags & ~flags)
		return -EOPNOTSUPP;
	err = rivet_verb_fault(ibcq->device, RIVET_VERB_CREATE_CQ, 0) ?:
	      read_request(udata, &req, &source) ?: rivet_limit_cq(ibcq, attr->cqe) ?:
	      rivet_resource_get(ibcq->device, RIVET_RES_CQ, &ibcq->res);
	if (err)
		return err;

	cq->counters = to_rivet_device(ibcq->device)->port.counters.own;
	if (!udata)
		cq->cpu = cpumask_nth(attr->comp_vector % num_online_cpus(), cpu_online_mask);
	cq->stamped = attr->flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;
	cq->ignores_overrun = attr->flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
	cq->has_releases = req.flags & RIVET_CQ_RELEASES;
	err = rivet_cq_init(cq, &source, attr->cqe);
	if (err)
		goto put;
	resp = rivet_cq_describe(&cq->ring);
	err = rivet_udata_write(udata, &resp, sizeof(resp));
	if (err)
		goto cleanup;
	return 0;

cleanup:
	rivet_cq_cleanup(cq);
put:
	rivet_resource_put(ibcq->device, RIVET_RES_CQ, &ibcq->res);
	return err;
}

/* Only programs can resize a CQ, since the RDMA core has dropped that for kernel consumers. */
static int rivet_resize_cq(struct ib_cq *ibcq, unsigned int cqe, struct ib_udata *udata)
{
	if (!udata)
		return -EOPNOTSUPP;
	return rivet_verb_fault(ibcq->device, RIVET_VERB_RESIZE_CQ, 0) ?:
	       rivet_udata_none(udata) ?: rivet_limit_cq(ibcq, cqe) ?:
	       rivet_cq_resize(to_rivet_cq(ibcq), cqe);
}

static int rivet_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	rivet_cq_cleanup(to_rivet_cq(ibcq));
	rivet_resource_put(ibcq->device, RIVET_RES_CQ, &ibcq->res);
	return 0;
}

const struct ib_device_ops rivet_cq_ops = {
	.create_cq = rivet_create_cq,
	.destroy_cq = rivet_destroy_cq,
	.modify_cq = rivet_cq_moderate,
	.poll_cq = rivet_cq_poll,
	.req_notify_cq = rivet_cq_arm,
	.resize_user_cq = rivet_resize_cq,

	INIT_RDMA_OBJ_SIZE(ib_cq, rivet_cq, ibcq),
};
