// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/rtnetlink.h>

#include "front/device.h"
#include "front/udata.h"
#include "objects/groups.h"
#include "qp/qp.h"

/* The port's own GSI QP does not count against max_qp. */
static bool is_counted(const struct ib_qp *ibqp)
{
	return ibqp->qp_type != IB_QPT_GSI;
}

static void uncount(struct ib_qp *ibqp)
{
	if (is_counted(ibqp))
		rivet_resource_put(ibqp->device, RIVET_RES_QP);
}

static int rivet_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init,
			   struct ib_udata *udata)
{
	struct rivet_device *dev = to_rivet_device(ibqp->device);
	struct rivet_qp *qp = to_rivet_qp(ibqp);
	struct rivet_create_qp_resp resp = {};
	int err;

	err = rivet_udata_no_request(udata);
	if (!err && is_counted(ibqp))
		err = rivet_resource_get(ibqp->device, RIVET_RES_QP);
	if (err)
		return err;

	qp->port = &dev->port;
	qp->context = rivet_udata_context(udata);
	if (qp->context && to_rivet_context(qp->context)->polling)
		qp->poller = &dev->poller;

	err = rivet_qp_init(qp, init, &resp);
	if (err)
		goto uncount;
	err = rivet_udata_write(udata, &resp, sizeof(resp));
	if (err)
		goto cleanup;
	return 0;

cleanup:
	rivet_qp_cleanup(qp);
uncount:
	uncount(ibqp);
	return err;
}

static int rivet_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			   struct ib_udata *udata)
{
	return rivet_udata_none(udata) ?:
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
		.cap = attr->cap,
		.sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR :
						IB_SIGNAL_REQ_WR,
		.qp_type = ibqp->qp_type,
		.port_num = RIVET_PORT_NUM,
	};
	return 0;
}

/* The core has checked that this is a UD QP and a multicast address. */
static int rivet_attach_mcast(struct ib_qp *ibqp, union ib_gid *group, u16 lid)
{
	struct rivet_qp *qp = to_rivet_qp(ibqp);
	int err;

	rtnl_lock();
	err = rivet_group_attach(qp->port, ibqp->qp_num, group, qp->history->owner.net_cookie);
	rtnl_unlock();
	return err;
}

static int rivet_detach_mcast(struct ib_qp *ibqp, union ib_gid *group, u16 lid)
{
	int err;

	rtnl_lock();
	err = rivet_group_detach(to_rivet_qp(ibqp)->port, ibqp->qp_num, group);
	rtnl_unlock();
	return err;
}

static int rivet_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	rivet_qp_cleanup(to_rivet_qp(ibqp));
	uncount(ibqp);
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
