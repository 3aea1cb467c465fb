// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Changing and reading a QP's state and attributes. */
#include "objects/port/av.h"
#include "qp/endpoint.h"
#include "qp/report.h"
#include "qp/requester/requester.h"
#include "qp/state.h"

/* What a new address vector needs. It is prepared before the QP is locked, since that can sleep. */
struct new_path {
	struct rivet_av av;
	const struct rivet_transport *transport;
	u64 peer_net;
	struct rivet_pipeline *pipeline;
};

static bool values_ok(const struct rivet_port *port, const struct ib_qp_attr *attr, int mask)
{
	const struct {
		int bit;
		u32 value, least, most;
	} ranges[] = {
		{ IB_QP_STATE, attr->qp_state, IB_QPS_RESET, IB_QPS_ERR },
		{ IB_QP_PORT, attr->port_num, RIVET_PORT_NUM, RIVET_PORT_NUM },
		{ IB_QP_PKEY_INDEX, attr->pkey_index, 0, port->ops->pkeys - 1 },
		{ IB_QP_PATH_MTU, attr->path_mtu, IB_MTU_256, IB_MTU_4096 },
		{ IB_QP_DEST_QPN, attr->dest_qp_num, 0, RIVET_QPN_MASK },
		{ IB_QP_TIMEOUT, attr->timeout, 0, RIVET_MAX_TIMER },
		{ IB_QP_MIN_RNR_TIMER, attr->min_rnr_timer, 0, RIVET_MAX_TIMER },
		{ IB_QP_RETRY_CNT, attr->retry_cnt, 0, RIVET_MAX_RETRY },
		{ IB_QP_RNR_RETRY, attr->rnr_retry, 0, RIVET_MAX_RETRY },
		{ IB_QP_MAX_QP_RD_ATOMIC, attr->max_rd_atomic, 0,
		  RIVET_MAX_RD_ATOMIC },
		{ IB_QP_MAX_DEST_RD_ATOMIC, attr->max_dest_rd_atomic, 0,
		  RIVET_MAX_RD_ATOMIC },
		/* Alternate paths are not supported, so migration cannot be armed. */
		{ IB_QP_PATH_MIG_STATE, attr->path_mig_state, IB_MIG_MIGRATED,
		  IB_MIG_MIGRATED },
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(ranges); i++)
		if ((mask & ranges[i].bit) &&
		    (ranges[i].value < ranges[i].least ||
		     ranges[i].value > ranges[i].most))
			return false;
	return !(mask & IB_QP_ALT_PATH);
}

static int resolve_path(struct rivet_qp *qp, const struct rdma_ah_attr *attr, struct new_path *path)
{
	int err = rivet_av_from_attr(&path->av, qp->port, attr, qp->pd ? qp->pd->id : 0);

	if (err)
		return err;
	if (!rivet_av_is_within(&path->av, qp->port, &qp->history->nets))
		return -EADDRNOTAVAIL;

	rivet_section_enter();
	path->transport = qp->port->ops->choose_transport(qp->port, &path->av, &path->peer_net);
	rivet_section_exit();
	if (!rivet_is_reliable(qp->service) || !qp->send_cq || !path->transport->has_packets)
		return 0;

	path->pipeline = rivet_pipeline_alloc(rivet_ring_depth(&qp->req.ring));
	return path->pipeline ? 0 : -ENOMEM;
}

static void apply_path(struct rivet_qp *qp, struct new_path *path)
{
	qp->attrs.av = path->av;
	qp->transport = path->transport;
	qp->peer_net = path->peer_net;
	swap(qp->req.pipeline, path->pipeline);
}

static void apply(struct rivet_qp *qp, const struct ib_qp_attr *attr, int mask,
		  struct new_path *path)
{
	struct rivet_qp_attrs *attrs = &qp->attrs;

	if (mask & IB_QP_AV)
		apply_path(qp, path);
	if (mask & IB_QP_DEST_QPN)
		attrs->dest_qpn = attr->dest_qp_num;
	if (mask & IB_QP_QKEY)
		attrs->qkey = attr->qkey;
	if (mask & IB_QP_ACCESS_FLAGS)
		attrs->access = attr->qp_access_flags;
	if (mask & IB_QP_PKEY_INDEX)
		attrs->pkey_index = attr->pkey_index;
	if (mask & IB_QP_PATH_MTU)
		attrs->mtu = attr->path_mtu;
	if (mask & IB_QP_MIN_RNR_TIMER)
		attrs->min_rnr_timer = attr->min_rnr_timer;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		attrs->max_rd_atomic = attr->max_rd_atomic;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		attrs->max_dest_rd_atomic = attr->max_dest_rd_atomic;
	if (mask & IB_QP_TIMEOUT) {
		attrs->retry.timeout = attr->timeout;
		attrs->retry.ack_delay = READ_ONCE(qp->port->limits.ack_delay);
	}
	if (mask & IB_QP_RETRY_CNT)
		attrs->retry.retry_cnt = attr->retry_cnt;
	if (mask & IB_QP_RNR_RETRY)
		attrs->retry.rnr_retry = attr->rnr_retry;
	if (mask & IB_QP_SQ_PSN)
		qp->req.psn = attr->sq_psn & RIVET_PSN_MASK;
	if (mask & IB_QP_RQ_PSN)
		qp->resp.psn = attr->rq_psn & RIVET_PSN_MASK;
}

/*
 * Drops all posted work requests without completions. The rings' positions keep counting up,
 * so a concurrent post needs no synchronization with a reset. The counts in the control block
 * tell the poster which slots are free again.
 */
static void discard_requests(struct rivet_qp *qp)
{
	struct rivet_rq *rq = &qp->resp.rq;

	qp->req.slots.retired += rivet_ring_discard(&qp->req.ring);
	if (!qp->ibqp.srq)
		rq->slots.retired += rivet_ring_discard(&rq->ring);
	WRITE_ONCE(qp->ctl->sends_discarded, qp->req.slots.retired);
	WRITE_ONCE(qp->ctl->recvs_discarded, rq->slots.retired);
}

/*
 * Drops the receive that the responder has taken. An XRC target's receive belongs to an SRQ
 * whose owner may be another program. That owner learns nothing of this QP's reset, so it
 * gets a flush completion.
 */
static void discard_recv_in_use(struct rivet_qp *qp)
{
	if (qp->service == RIVET_XRC)
		rivet_qp_fail_recv(qp, IB_WC_WR_FLUSH_ERR, RIVET_MODIFIED);
	else
		qp->resp.rq.slots.retired++;
	qp->resp.has_recv = false;
}

static void reset(struct rivet_qp *qp)
{
	struct rivet_endpoint *ep = READ_ONCE(qp->endpoint);

	if (ep)
		rivet_rc_responder_reset(ep);
	memset(&qp->attrs, 0, sizeof(qp->attrs));
	qp->transport = NULL;
	rivet_requester_reset(qp);
	rivet_page_fault_forget(qp->resp.accessor);
	qp->resp.psn = 0;
	qp->resp.established = false;
	if (qp->resp.has_recv)
		discard_recv_in_use(qp);
	qp->resp.in_message = false;
	qp->history->refusal = (struct rivet_incident){};
	qp->history->dropped = (struct rivet_incident){};
	discard_requests(qp);
}

static void enter(struct rivet_qp *qp, enum ib_qp_state next, bool notify)
{
	static const struct rivet_incident modified = {
		.why.reason = RIVET_MODIFIED,
		.opcode = RIVET_NO_OPCODE,
	};

	if (next == qp->state)
		return;

	if (next == IB_QPS_ERR || next == IB_QPS_RESET)
		rivet_qp_report_trouble(qp, true);
	qp->req.notify_drained = notify;
	if (next == IB_QPS_ERR) {
		rivet_qp_error(qp, RIVET_CAUSE_MODIFY, &modified);
		return;
	}

	/* A post that raced with the reset must not reach the next peer. */
	if (qp->state == IB_QPS_RESET)
		discard_requests(qp);
	rivet_qp_set_state(qp, next);
	if (next == IB_QPS_RESET)
		reset(qp);
}

/* Validates and applies the transition. Returns the previous state, or a negative errno. */
static int change(struct rivet_qp *qp, const struct ib_qp_attr *attr, int mask,
		  struct new_path *path)
{
	enum ib_qp_state old = qp->state, next = mask & IB_QP_STATE ? attr->qp_state : old;

	if (((mask & IB_QP_CUR_STATE) && attr->cur_qp_state != old) ||
	    ((mask & IB_QP_AV) && rivet_requester_is_busy(qp)) ||
	    !ib_modify_qp_is_ok(old, next, qp->ibqp.qp_type, mask))
		return -EINVAL;

	apply(qp, attr, mask, path);
	enter(qp, next, (mask & IB_QP_EN_SQD_ASYNC_NOTIFY) && attr->en_sqd_async_notify);
	return old;
}

static void purge_completions(struct rivet_qp *qp)
{
	if (qp->send_cq)
		rivet_cq_purge(qp->send_cq, &qp->ibqp);
	if (qp->service != RIVET_XRC && qp->resp.objects.cq != qp->send_cq)
		rivet_cq_purge(qp->resp.objects.cq, &qp->ibqp);
}

/*
 * Frees the slots of a kernel consumer's discarded requests, as the provider does for a
 * program. Reading qp->ctl is safe here, because a kernel consumer's is not mapped.
 */
static void free_discarded_slots(struct rivet_qp *qp)
{
	int recvs = rivet_slots_free(&qp->resp.rq.slots, READ_ONCE(qp->ctl->recvs_discarded));

	if (qp->ibqp.srq)
		rivet_srq_free_slots(qp->ibqp.srq, recvs);
	rivet_slots_free(&qp->req.slots, READ_ONCE(qp->ctl->sends_discarded));
}

/* If this returns an error, the QP is unchanged. */
int rivet_qp_modify(struct rivet_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	struct new_path path = {};
	int err, old;

	if (mask & ~IB_QP_ATTR_STANDARD_BITS)
		return -EOPNOTSUPP;
	if (!values_ok(qp->port, attr, mask))
		return -EINVAL;
	if (mask & IB_QP_AV) {
		err = resolve_path(qp, &attr->ah_attr, &path);
		if (err)
			return err;
	}

	rivet_section_enter();
	rivet_qp_lock(qp);
	old = change(qp, attr, mask, &path);
	rivet_qp_unlock(qp);
	rivet_section_exit();
	kfree(path.pipeline);
	if (old < 0)
		return old;

	if ((mask & IB_QP_STATE) && attr->qp_state == IB_QPS_RESET && old != IB_QPS_RESET)
		purge_completions(qp);
	if (!qp->context && (mask & IB_QP_STATE) &&
	    (old == IB_QPS_RESET || attr->qp_state == IB_QPS_RESET))
		free_discarded_slots(qp);

	/*
	 * The new state may have requests to start or flush. A kernel consumer's queue is
	 * left to a worker, so that its completion handler is not called from within its own
	 * verb.
	 */
	if (qp->context)
		rivet_task_run(&qp->task);
	else
		rivet_task_kick(&qp->task);
	return 0;
}

struct ib_qp_cap rivet_qp_caps(const struct rivet_qp *qp)
{
	return (struct ib_qp_cap){
		.max_send_wr = rivet_ring_depth(&qp->req.ring),
		.max_send_sge = qp->max_sge,
		.max_inline_data = qp->max_inline,
		.max_recv_wr = qp->ibqp.srq ? 0 : rivet_ring_depth(&qp->resp.rq.ring),
		.max_recv_sge = qp->resp.rq.max_sge,
	};
}

void rivet_qp_query(struct rivet_qp *qp, struct ib_qp_attr *attr)
{
	const struct rivet_qp_attrs *attrs = &qp->attrs;

	rivet_qp_lock(qp);
	*attr = (struct ib_qp_attr){
		.qp_state = qp->state,
		.cur_qp_state = qp->state,
		.sq_draining = qp->state == IB_QPS_SQD && rivet_requester_is_busy(qp),
		.path_mig_state = IB_MIG_MIGRATED,
		.port_num = RIVET_PORT_NUM,
		.cap = rivet_qp_caps(qp),
		.sq_psn = qp->req.psn,
		.rq_psn = qp->resp.psn,
		.dest_qp_num = attrs->dest_qpn,
		.qkey = attrs->qkey,
		.pkey_index = attrs->pkey_index,
		.qp_access_flags = attrs->access,
		.path_mtu = attrs->mtu,
		.min_rnr_timer = attrs->min_rnr_timer,
		.max_rd_atomic = attrs->max_rd_atomic,
		.max_dest_rd_atomic = attrs->max_dest_rd_atomic,
		.timeout = attrs->retry.timeout,
		.retry_cnt = attrs->retry.retry_cnt,
		.rnr_retry = attrs->retry.rnr_retry,
	};
	if (attrs->mtu)
		rivet_av_to_attr(&attrs->av, qp->port, &attr->ah_attr);
	rivet_qp_unlock(qp);
}
