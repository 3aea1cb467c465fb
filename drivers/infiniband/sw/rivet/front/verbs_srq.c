// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "front/device.h"
#include "front/udata.h"
#include "objects/srq.h"

static int rivet_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init,
			    struct ib_udata *udata)
{
	struct rivet_srq *srq = to_rivet_srq(ibsrq);
	struct rivet_create_srq_resp resp;
	int err;

	if (init->srq_type != IB_SRQT_BASIC)
		return -EOPNOTSUPP;
	err = rivet_udata_no_request(udata) ?:
	      rivet_resource_get(ibsrq->device, RIVET_RES_SRQ);
	if (err)
		return err;

	err = rivet_srq_init(srq, rivet_udata_context(udata), &init->attr, &resp);
	if (err)
		goto put;
	err = rivet_udata_write(udata, &resp, sizeof(resp));
	if (err)
		goto cleanup;
	return 0;

cleanup:
	rivet_srq_cleanup(srq);
put:
	rivet_resource_put(ibsrq->device, RIVET_RES_SRQ);
	return err;
}

static int rivet_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr,
			    enum ib_srq_attr_mask mask, struct ib_udata *udata)
{
	struct rivet_srq *srq = to_rivet_srq(ibsrq);
	struct rivet_create_srq_resp unused;
	int err;

	if (mask & ~(IB_SRQ_MAX_WR | IB_SRQ_LIMIT))
		return -EINVAL;

	/* A provider has staged the new ring already, to map it. */
	err = rivet_udata_none(udata);
	if (!err && (mask & IB_SRQ_MAX_WR) && !ibsrq->uobject)
		err = rivet_srq_stage(srq, NULL, attr->max_wr, &unused);
	return err ?: rivet_srq_modify(srq, attr, mask);
}

static int rivet_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	rivet_srq_query(to_rivet_srq(ibsrq), attr);
	return 0;
}

static int rivet_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	rivet_srq_cleanup(to_rivet_srq(ibsrq));
	rivet_resource_put(ibsrq->device, RIVET_RES_SRQ);
	return 0;
}

const struct ib_device_ops rivet_srq_ops = {
	.create_srq = rivet_create_srq,
	.destroy_srq = rivet_destroy_srq,
	.modify_srq = rivet_modify_srq,
	.post_srq_recv = rivet_srq_post,
	.query_srq = rivet_query_srq,

	INIT_RDMA_OBJ_SIZE(ib_srq, rivet_srq, ibsrq),
};
