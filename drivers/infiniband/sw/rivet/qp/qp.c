// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Creating, finding and destroying a QP. */
#include "qp/endpoint.h"
#include "qp/history.h"
#include "qp/state.h"

static int choose_service(struct rivet_qp *qp, enum ib_qp_type type)
{
	switch (type) {
	case IB_QPT_RC:
		qp->service = RIVET_RC;
		return 0;
	case IB_QPT_XRC_INI:
	case IB_QPT_XRC_TGT:
		qp->service = RIVET_XRC;
		return 0;
	case IB_QPT_UC:
		qp->service = RIVET_UC;
		return 0;
	case IB_QPT_UD:
	case IB_QPT_SMI:
	case IB_QPT_GSI:
		qp->service = RIVET_UD;
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

static bool caps_fit(const struct ib_qp_cap *cap, bool has_rq)
{
	return cap->max_send_wr <= RIVET_MAX_WR &&
	       cap->max_send_sge <= RIVET_MAX_SGE &&
	       cap->max_inline_data <= RIVET_MAX_INLINE &&
	       (!has_rq || (cap->max_recv_wr <= RIVET_MAX_WR &&
			    cap->max_recv_sge <= RIVET_MAX_SGE));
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

/* One mapping holds the control block and both rings. */
static int alloc_rings(struct rivet_qp *qp, const struct ib_qp_cap *cap,
		       const struct rivet_shm_source *source, struct rivet_create_qp_resp *resp)
{
	u32 room = max_t(u32, cap->max_inline_data,
			 cap->max_send_sge * sizeof(struct rvt_wqe_sge));
	size_t size;

	room = ALIGN(room, RIVET_RING_ALIGN);
	qp->max_sge = cap->max_send_sge;
	qp->max_inline = cap->max_inline_data;

	size = rivet_ring_plan(&resp->sq, sizeof(*qp->ctl),
			       sizeof(struct rivet_swq), cap->max_send_wr,
			       sizeof(struct rivet_swqe) + room);
	if (!qp->ibqp.srq)
		size = rivet_rq_plan(&resp->rq, size, cap->max_recv_wr,
				     cap->max_recv_sge);

	qp->shm = rivet_shm_alloc(source, size);
	if (IS_ERR(qp->shm))
		return PTR_ERR(qp->shm);
	resp->map = rivet_shm_info(qp->shm);

	qp->ctl = qp->shm->base;
	qp->ctl->need_doorbell = true;
	qp->req.need_doorbell = true;
	rivet_ring_init(&qp->req.ring, qp->shm->base, &resp->sq,
			sizeof(struct rivet_swq));
	if (!qp->ibqp.srq)
		rivet_rq_init(&qp->resp.rq, qp->shm->base, &resp->rq,
			      cap->max_recv_sge);
	return 0;
}

/*
 * Each end gets an accessor, and room for the private copy of one request. That
 * is written for every message, so it shares no cache line with another end's.
 */
static int alloc_ends(struct rivet_qp *qp)
{
	const struct rivet_srq *srq = qp->resp.landing.srq;
	u32 recv_sge = (srq ? &srq->rq : &qp->resp.rq)->max_sge;
	struct rivet_accessor *req, *resp;
	struct rivet_swqe *wqe;
	size_t req_size, resp_size;

	if (qp->ibqp.qp_type == IB_QPT_XRC_TGT)
		recv_sge = RIVET_MAX_SGE;
	req_size = L1_CACHE_ALIGN(sizeof(*req) + struct_size(wqe, sg_list, qp->max_sge));
	resp_size = L1_CACHE_ALIGN(sizeof(*resp) + recv_sge * sizeof(*qp->resp.recv.sge));
	req = kzalloc(req_size + resp_size, RIVET_GFP);
	if (!req)
		return -ENOMEM;
	resp = (void *)req + req_size;

	*req = (struct rivet_accessor){ .role = RIVET_REQUESTER, .task = &qp->task };
	*resp = (struct rivet_accessor){ .role = RIVET_RESPONDER };
	qp->req.accessor = req;
	wqe = (void *)(req + 1);
	qp->req.cursor.request.wqe = wqe;
	qp->resp.accessor = resp;
	qp->resp.recv.sge = (void *)(resp + 1);
	return 0;
}

/* An XRC QP has only one half. The rings of the other are there, but hold nothing. */
static int join_xrc(struct rivet_qp *qp, struct ib_qp_init_attr *init)
{
	if (init->qp_type == IB_QPT_XRC_TGT) {
		if (!init->xrcd || init->srq)
			return -EINVAL;
		qp->ibqp.xrcd = init->xrcd;
		init->cap = (struct ib_qp_cap){};
		return 0;
	}

	if (!init->send_cq || init->srq)
		return -EINVAL;
	qp->pd = to_rivet_pd(qp->ibqp.pd);
	qp->send_cq = to_rivet_cq(init->send_cq);
	init->cap.max_recv_wr = 0;
	init->cap.max_recv_sge = 0;
	return 0;
}

static int join(struct rivet_qp *qp, struct ib_qp_init_attr *init)
{
	if (qp->service == RIVET_XRC)
		return join_xrc(qp, init);
	if (!init->send_cq || !init->recv_cq || (init->srq && init->srq->srq_type != IB_SRQT_BASIC))
		return -EINVAL;

	qp->pd = to_rivet_pd(qp->ibqp.pd);
	qp->send_cq = to_rivet_cq(init->send_cq);
	qp->resp.landing = (struct rivet_landing){
		.pd = qp->pd,
		.recv_pd = init->srq ? to_rivet_pd(init->srq->pd) : qp->pd,
		.srq = init->srq ? to_rivet_srq(init->srq) : NULL,
		.cq = to_rivet_cq(init->recv_cq),
	};
	return 0;
}

/**
 * rivet_qp_init() - set a new QP up, and give it a number
 * @qp: zeroed, but for what the core sets and for port, context, workers, poller and tags
 * @init: the request; its capabilities are updated
 * @nets: whose addresses it may use
 * @source: of its rings' memory
 * @resp: zeroed; receives what a provider needs
 *
 * Return: 0 or an errno.
 */
int rivet_qp_init(struct rivet_qp *qp, struct ib_qp_init_attr *init, struct rivet_nets nets,
		  const struct rivet_shm_source *source, struct rivet_create_qp_resp *resp)
{
	int err;

	err = choose_service(qp, init->qp_type);
	if (err)
		return err;
	if (init->create_flags)
		return -EOPNOTSUPP;
	err = join(qp, init);
	if (err)
		return err;
	if (!caps_fit(&init->cap, !init->srq))
		return -EINVAL;

	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	qp->counters = qp->port->counters.own;
	spin_lock_init(&qp->req.lock);
	spin_lock_init(&qp->req.post_lock);
	spin_lock_init(&qp->resp.lock);
	rivet_task_init(&qp->task, qp->task.workers, rivet_requester_run);

	err = alloc_rings(qp, &init->cap, source, resp);
	if (err)
		return err;
	err = alloc_ends(qp);
	if (err)
		goto free_rings;
	err = rivet_history_init(qp);
	if (err)
		goto free_ends;
	qp->history->nets = nets;
	err = rivet_qp_events_init(qp);
	if (err)
		goto free_history;
	err = rivet_qp_publish(qp, init->qp_type);
	if (err)
		goto free_events;

	init->cap = rivet_qp_caps(qp);
	resp->opcodes = rivet_opcode_mask(qp->service, false);
	resp->inline_opcodes = rivet_opcode_mask(qp->service, true);
	return 0;

free_events:
	rivet_qp_events_cleanup(qp);
free_history:
	rivet_history_cleanup(qp);
free_ends:
	kfree(qp->req.accessor);
free_rings:
	rivet_shm_free(qp->shm);
	return err;
}

void rivet_qp_cleanup(struct rivet_qp *qp)
{
	const struct ib_qp_attr reset = { .qp_state = IB_QPS_RESET };

	/* If its device is going, the program still posts. It would take RESET for its mistake. */
	spin_lock_bh(&qp->resp.lock);
	qp->ending = true;
	WRITE_ONCE(qp->ctl->state, RIVET_QP_STATE_GONE);
	spin_unlock_bh(&qp->resp.lock);

	/* In RESET it starts no work, and sets no timer. */
	rivet_qp_modify(qp, &reset, IB_QP_STATE);

	/* The completion that led here can come before its post has returned. */
	spin_lock_irq(&qp->req.post_lock);
	spin_unlock_irq(&qp->req.post_lock);

	rivet_qp_unpublish(qp);
	if (qp->poller)
		rivet_poller_forget(qp->poller, &qp->task);
	if (qp->endpoint)
		qp->endpoint->ops->free(qp->endpoint);
	rivet_task_stop(&qp->task);
	rivet_qp_events_cleanup(qp);
	rivet_history_cleanup(qp);
	kfree(qp->req.accessor);
	rivet_shm_free(qp->shm);
}
