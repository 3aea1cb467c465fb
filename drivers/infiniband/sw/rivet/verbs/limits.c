// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Checks the arguments of verbs against the limits of the device's model. */
#include "verbs/device.h"
#include "verbs/limits.h"

/* Whether the model allows @type. rivet_qp_init() refuses the types that rivet itself lacks. */
static bool has_type(const struct rivet_limits *limits, enum ib_qp_type type)
{
	switch (type) {
	case IB_QPT_UC:
		return limits->uc;
	case IB_QPT_UD:
		return limits->ud;
	case IB_QPT_XRC_INI:
	case IB_QPT_XRC_TGT:
		return limits->xrc;
	default:
		return true;
	}
}

/*
 * The caller must have counted the QP with rivet_resource_get(), which keeps the model from
 * changing while its limits are read here.
 */
int rivet_limit_qp(struct ib_qp *ibqp, const struct ib_qp_init_attr *init)
{
	const struct rivet_limits *limits = rivet_limits_of(ibqp->device, &ibqp->res);
	const struct ib_qp_cap *cap = &init->cap;

	if (!has_type(limits, init->qp_type))
		return -limits->qp_type_errno;

	/* The sizes of a queue that the QP does not have are ignored. */
	if (init->qp_type == IB_QPT_XRC_TGT)
		return 0;
	if (cap->max_send_wr > limits->max_qp_wr || cap->max_send_sge > limits->max_sge ||
	    cap->max_inline_data > limits->max_inline_data)
		return -EINVAL;
	if (init->srq || init->qp_type == IB_QPT_XRC_INI)
		return 0;
	if (cap->max_recv_wr > limits->max_qp_wr || cap->max_recv_sge > limits->max_sge)
		return -EINVAL;
	return 0;
}

/* May lower values in @attr, where the modelled adapter does so instead of failing. */
int rivet_limit_qp_change(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask)
{
	const struct rivet_limits *limits = rivet_limits_of(ibqp->device, &ibqp->res);

	if ((mask & IB_QP_MAX_DEST_RD_ATOMIC) && attr->max_dest_rd_atomic > limits->max_qp_rd_atom)
		return -EINVAL;
	if ((mask & IB_QP_MAX_QP_RD_ATOMIC) && attr->max_rd_atomic > limits->max_qp_init_rd_atom) {
		if (limits->rd_atomic_errno)
			return -limits->rd_atomic_errno;
		attr->max_rd_atomic = limits->max_qp_init_rd_atom;
	}

	/*
	 * Programs ask for IB_ACCESS_REMOTE_ATOMIC out of habit, and an adapter without
	 * atomics ignores it. With the flag cleared, the responder refuses a peer's
	 * atomics.
	 */
	if ((mask & IB_QP_ACCESS_FLAGS) && !limits->atomic_cap)
		attr->qp_access_flags &= ~IB_ACCESS_REMOTE_ATOMIC;
	return 0;
}

int rivet_limit_cq(struct ib_cq *ibcq, u32 cqe)
{
	return cqe > READ_ONCE(rivet_limits_of(ibcq->device, &ibcq->res)->max_cqe) ? -EINVAL : 0;
}

int rivet_limit_srq(struct ib_srq *ibsrq, const struct ib_srq_attr *attr)
{
	const struct rivet_limits *limits = rivet_limits_of(ibsrq->device, &ibsrq->res);

	/*
	 * If the model has no SRQs, refuse even IPoIB, which is otherwise exempt from the
	 * model. It would size its buffers by the reported max_srq_sge, which is 0.
	 */
	if (!READ_ONCE(to_rivet_port(ibsrq->device)->limits.max_srq))
		return -EOPNOTSUPP;
	if (attr->max_wr > READ_ONCE(limits->max_srq_wr) ||
	    attr->max_sge > READ_ONCE(limits->max_srq_sge))
		return -EINVAL;
	return 0;
}

int rivet_limit_srq_change(struct ib_srq *ibsrq, const struct ib_srq_attr *attr, int mask)
{
	const struct rivet_limits *limits = rivet_limits_of(ibsrq->device, &ibsrq->res);

	if ((mask & IB_SRQ_MAX_WR) &&
	    (!READ_ONCE(limits->srq_resize) || attr->max_wr > READ_ONCE(limits->max_srq_wr)))
		return -EINVAL;
	return 0;
}
