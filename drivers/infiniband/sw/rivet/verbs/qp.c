// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The verbs that create, modify, query and destroy QPs, and attach them to multicast groups. */
#include <rdma/uverbs_std_types.h>

#include "objects/port/groups.h"
#include "qp/qp.h"
#include "verbs/device.h"
#include "verbs/limits.h"
#include "verbs/udata.h"

#define UVERBS_MODULE_NAME rivet
#include <rdma/uverbs_named_ioctl.h>

/* An XRC target QP belongs to its XRC domain, and the RDMA core passes no context for it. */
static const struct rivet_program *program_of(const struct rivet_qp *qp,
					      const struct ib_qp_init_attr *init)
{
	if (init->qp_type == IB_QPT_XRC_TGT && init->xrcd)
		return &to_rivet_xrcd(init->xrcd)->program;
	return rivet_program_of(qp->context);
}

static int rivet_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init,
			   struct ib_udata *udata)
{
	struct rivet_device *dev = to_rivet_device(ibqp->device);
	struct rivet_qp *qp = to_rivet_qp(ibqp);
	struct rivet_create_qp_resp resp = {};
	const struct rivet_program *program;
	struct rivet_shm_source source;
	struct rivet_create_qp_req req;
	struct rivet_watch *watch;
	int err;

	if (init->qp_type == IB_QPT_SMI && !rdma_cap_ib_smi(ibqp->device, RIVET_PORT_NUM))
		return -EOPNOTSUPP;
	err = rivet_verb_fault(ibqp->device, RIVET_VERB_CREATE_QP, 0) ?:
	      rivet_udata_source(udata, &req, sizeof(req), &source) ?:
	      rivet_resource_get(ibqp->device, RIVET_RES_QP, &ibqp->res);
	if (err)
		return err;

	if (rivet_qp_is_special(ibqp))
		to_rivet_pd(ibqp->pd)->for_mads = true;
	qp->port = &dev->port;
	qp->context = source.context;
	qp->req.slots.tag = req.send_tag;
	qp->resp.rq.slots.tag = req.recv_tag;
	program = program_of(qp, init);
	qp->task.workers = rivet_program_workers(program);
	if (qp->context)
		qp->poller = to_rivet_context(qp->context)->poller;

	/* Several users can share an XRC domain, so a target has its creator's watch. */
	watch = init->qp_type == IB_QPT_XRC_TGT ? rivet_current_watch(ibqp->device) :
						  rivet_watch_get(program->watch);
	err = rivet_limit_qp(ibqp, init) ?:
	      rivet_qp_init(qp, init, rivet_program_nets(program), watch, &source, &resp);
	rivet_watch_put(watch);
	if (err)
		goto uncount;
	resp.opcodes &= rivet_limit_opcodes(rivet_limits_of(ibqp->device, &ibqp->res));
	err = rivet_udata_write(udata, &resp, sizeof(resp));
	if (err)
		goto cleanup;
	return 0;

cleanup:
	rivet_qp_cleanup(qp);
uncount:
	rivet_workers_put(qp->task.workers);
	rivet_resource_put(ibqp->device, RIVET_RES_QP, &ibqp->res);
	return err;
}

/*
 * Fault rules never fail a move to ERR or RESET. Like a destroy it is part of a teardown,
 * and ib_drain_qp() warns if it fails.
 */
static int modify_fault(struct ib_qp *ibqp, const struct ib_qp_attr *attr, int mask)
{
	if ((mask & IB_QP_STATE) &&
	    (attr->qp_state == IB_QPS_ERR || attr->qp_state == IB_QPS_RESET))
		return 0;
	return rivet_verb_fault(ibqp->device, RIVET_VERB_MODIFY_QP, ibqp->qp_num);
}

static int rivet_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			   struct ib_udata *udata)
{
	/*
	 * The context may have no worker thread: a signal may have interrupted its
	 * creation, or it may have belonged to a process that has exited.
	 */
	if (udata && to_rivet_qp(ibqp)->task.workers)
		rivet_workers_ensure_thread(to_rivet_qp(ibqp)->task.workers);

	return modify_fault(ibqp, attr, mask) ?: rivet_udata_none(udata) ?:
	       rivet_limit_qp_change(ibqp, attr, mask) ?:
	       rivet_qp_modify(to_rivet_qp(ibqp), attr, mask);
}

static int rivet_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			  struct ib_qp_init_attr *init)
{
	struct rivet_qp *qp = to_rivet_qp(ibqp);

	rivet_qp_query(qp, attr);
	*init = (struct ib_qp_init_attr){
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.xrcd = ibqp->xrcd,
		.cap = attr->cap,
		.sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR :
						IB_SIGNAL_REQ_WR,
		.qp_type = ibqp->qp_type,
		.port_num = RIVET_PORT_NUM,
	};
	/*
	 * `rdma resource` queries with an empty mask. It is not the program under test, so
	 * fault rules do not apply to it.
	 */
	return mask ? rivet_verb_fault(ibqp->device, RIVET_VERB_QUERY_QP, ibqp->qp_num) : 0;
}

/* The core has checked that this is a UD QP and a multicast address. */
static int rivet_attach_mcast(struct ib_qp *ibqp, union ib_gid *group, u16 lid)
{
	struct rivet_qp *qp = to_rivet_qp(ibqp);

	return rivet_verb_fault(ibqp->device, RIVET_VERB_ATTACH_MCAST, ibqp->qp_num) ?:
	       rivet_group_attach(qp->port, ibqp->qp_num, group, qp->history->nets,
				  rivet_limits_of(ibqp->device, &ibqp->res));
}

static int rivet_detach_mcast(struct ib_qp *ibqp, union ib_gid *group, u16 lid)
{
	return rivet_group_detach(to_rivet_qp(ibqp)->port, ibqp->qp_num, group);
}

static int rivet_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	rivet_qp_cleanup(to_rivet_qp(ibqp));
	rivet_workers_put(to_rivet_qp(ibqp)->task.workers);
	rivet_resource_put(ibqp->device, RIVET_RES_QP, &ibqp->res);
	return 0;
}

const struct ib_device_ops rivet_qp_ops = {
	.attach_mcast = rivet_attach_mcast,
	.create_qp = rivet_create_qp,
	.destroy_qp = rivet_destroy_qp,
	.detach_mcast = rivet_detach_mcast,
	.modify_qp = rivet_modify_qp,
	.post_recv = rivet_post_recv,
	.post_send = rivet_post_send,
	.query_qp = rivet_query_qp,

	INIT_RDMA_OBJ_SIZE(ib_qp, rivet_qp, ibqp),
};

/*
 * The provider calls this before ibv_query_qp_data_in_order() says yes. From then on the
 * responder writes each message's bytes in order.
 */
static int UVERBS_HANDLER(RIVET_METHOD_QP_KEEP_ORDER)(struct uverbs_attr_bundle *attrs)
{
	struct ib_qp *ibqp = uverbs_attr_get_obj(attrs, RIVET_ATTR_HANDLE);
	struct rivet_qp *qp = to_rivet_qp(ibqp->real_qp);

	rivet_qp_lock(qp);
	qp->resp.in_order = true;
	rivet_qp_unlock(qp);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(RIVET_METHOD_QP_KEEP_ORDER,
			    UVERBS_ATTR_IDR(RIVET_ATTR_HANDLE, UVERBS_OBJECT_QP,
					    UVERBS_ACCESS_READ, UA_MANDATORY));

ADD_UVERBS_METHODS(rivet_qp_methods, UVERBS_OBJECT_QP,
		   &UVERBS_METHOD(RIVET_METHOD_QP_KEEP_ORDER));

const struct uapi_definition rivet_qp_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_QP, &rivet_qp_methods),
	{}
};
