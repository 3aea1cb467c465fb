// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Shared receive queues. */
#include "objects/queue/srq.h"
#include "verbs/device.h"
#include "verbs/limits.h"
#include "verbs/udata.h"

/* An XRC SRQ's number has 24 bits in a packet, and programs take 0 to mean no SRQ. */
#define RIVET_SRQN_RANGE XA_LIMIT(1, 0xffffff)

/*
 * Only programs can have XRC SRQs. A kernel consumer's completion would point to the XRC
 * target QP, which can be destroyed while the completion is still in the SRQ's CQ.
 */
static int check_type(const struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	if (init->srq_type == IB_SRQT_XRC && udata)
		return init->ext.xrc.xrcd ? 0 : -EINVAL;
	return init->srq_type == IB_SRQT_BASIC ? 0 : -EOPNOTSUPP;
}

static int read_request(struct ib_udata *udata, struct rivet_create_srq_req *req,
			struct rivet_shm_source *source)
{
	return rivet_udata_source(udata, req, sizeof(*req), source) ?:
	       req->reserved ? -EOPNOTSUPP : 0;
}

/* Gives an XRC SRQ its number, by which responders can find it from then on. */
static int publish(struct ib_srq *ibsrq)
{
	struct rivet_port *port = &to_rivet_device(ibsrq->device)->port;

	if (ibsrq->srq_type != IB_SRQT_XRC)
		return 0;
	return min(xa_alloc_cyclic(&port->srqs, &ibsrq->ext.xrc.srq_num, to_rivet_srq(ibsrq),
				   RIVET_SRQN_RANGE, &port->next_srqn, GFP_KERNEL), 0);
}

static int rivet_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init,
			    struct ib_udata *udata)
{
	struct rivet_srq *srq = to_rivet_srq(ibsrq);
	struct rivet_create_srq_resp resp;
	struct rivet_create_srq_req req;
	struct rivet_shm_source source;
	int err;

	err = rivet_verb_fault(ibsrq->device, RIVET_VERB_CREATE_SRQ, 0) ?:
	      check_type(init, udata) ?: read_request(udata, &req, &source) ?:
	      rivet_limit_srq(ibsrq, &init->attr) ?:
	      rivet_resource_get(ibsrq->device, RIVET_RES_SRQ, &ibsrq->res);
	if (err)
		return err;

	srq->rq.slots.tag = req.tag;
	err = rivet_srq_init(srq, &source, &init->attr, &resp);
	if (err)
		goto put;
	err = rivet_udata_write(udata, &resp, sizeof(resp)) ?: publish(ibsrq);
	if (err)
		goto cleanup;
	return 0;

cleanup:
	rivet_srq_cleanup(srq);
put:
	rivet_resource_put(ibsrq->device, RIVET_RES_SRQ, &ibsrq->res);
	return err;
}

static int rivet_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr,
			    enum ib_srq_attr_mask mask, struct ib_udata *udata)
{
	struct rivet_srq *srq = to_rivet_srq(ibsrq);
	const struct rivet_shm_source kernel = {};
	struct rivet_create_srq_resp unused;
	int err;

	if (mask & ~(IB_SRQ_MAX_WR | IB_SRQ_LIMIT))
		return -EINVAL;

	err = rivet_verb_fault(ibsrq->device, RIVET_VERB_MODIFY_SRQ, 0) ?:
	      rivet_udata_none(udata) ?: rivet_limit_srq_change(ibsrq, attr, mask);
	/*
	 * A resize needs a staged ring. A program's provider has staged one already, in
	 * order to map it (see stage.c). For a kernel consumer, stage it here.
	 */
	if (!err && (mask & IB_SRQ_MAX_WR) && !ibsrq->uobject)
		err = rivet_srq_stage(srq, &kernel, attr->max_wr, &unused);
	return err ?: rivet_srq_modify(srq, attr, mask);
}

static int rivet_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	rivet_srq_query(to_rivet_srq(ibsrq), attr);
	return rivet_verb_fault(ibsrq->device, RIVET_VERB_QUERY_SRQ, 0);
}

static int rivet_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
			       const struct ib_recv_wr **bad_wr)
{
	int err = rivet_verb_fault(ibsrq->device, RIVET_VERB_POST_SRQ_RECV, 0);

	if (!err)
		return rivet_srq_post(ibsrq, wr, bad_wr);
	*bad_wr = wr;
	return err;
}

static int rivet_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	if (ibsrq->srq_type == IB_SRQT_XRC) {
		/* A responder may have found the SRQ by its number, and still be using it. */
		xa_erase(&to_rivet_device(ibsrq->device)->port.srqs, ibsrq->ext.xrc.srq_num);
		rivet_wait_sections();
	}
	rivet_srq_cleanup(to_rivet_srq(ibsrq));
	rivet_resource_put(ibsrq->device, RIVET_RES_SRQ, &ibsrq->res);
	return 0;
}

const struct ib_device_ops rivet_srq_ops = {
	.create_srq = rivet_create_srq,
	.destroy_srq = rivet_destroy_srq,
	.modify_srq = rivet_modify_srq,
	.post_srq_recv = rivet_post_srq_recv,
	.query_srq = rivet_query_srq,

	INIT_RDMA_OBJ_SIZE(ib_srq, rivet_srq, ibsrq),
};
