// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Creating and destroying a QP. */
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
 * Allocates an accessor for the requester and one for the responder, each followed by room
 * for the private copy of one work request. Both halves write theirs for every message, often
 * from different CPUs, so they are kept on separate cache lines.
 */
static int alloc_accessors(struct rivet_qp *qp)
{
	const struct rivet_srq *srq = qp->resp.objects.srq;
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

/*
 * An XRC initiator only sends, and an XRC target only receives, through SRQs. The unused
 * rings are still allocated, with a depth of 0.
 */
static int attach_xrc_objects(struct rivet_qp *qp, struct ib_qp_init_attr *init)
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

static int attach_objects(struct rivet_qp *qp, struct ib_qp_init_attr *init)
{
	if (qp->service == RIVET_XRC)
		return attach_xrc_objects(qp, init);
	if (!init->send_cq || !init->recv_cq || (init->srq && init->srq->srq_type != IB_SRQT_BASIC))
		return -EINVAL;

	qp->pd = to_rivet_pd(qp->ibqp.pd);
	qp->send_cq = to_rivet_cq(init->send_cq);
	qp->resp.objects = (struct rivet_responder_objects){
		.pd = qp->pd,
		.recv_pd = init->srq ? to_rivet_pd(init->srq->pd) : qp->pd,
		.srq = init->srq ? to_rivet_srq(init->srq) : NULL,
		.cq = to_rivet_cq(init->recv_cq),
	};
	return 0;
}

/**
 * rivet_qp_init() - set a new QP up, and give it a number
 * @qp: zeroed, except for what the core sets, and its port, context, workers, poller and tags
 * @init: the caller's attributes; init->cap is updated to the actual sizes
 * @nets: the network namespaces whose addresses the QP may use
 * @watch: the watch on its program, or NULL
 * @source: where the memory for its rings comes from
 * @resp: zeroed; receives what a provider needs
 *
 * Return: 0 or an errno.
 */
int rivet_qp_init(struct rivet_qp *qp, struct ib_qp_init_attr *init, struct rivet_nets nets,
		  struct rivet_watch *watch, const struct rivet_shm_source *source,
		  struct rivet_create_qp_resp *resp)
{
	int err;

	err = choose_service(qp, init->qp_type);
	if (err)
		return err;
	if (init->create_flags)
		return -EOPNOTSUPP;
	err = attach_objects(qp, init);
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
	err = alloc_accessors(qp);
	if (err)
		goto free_rings;
	err = rivet_history_init(qp);
	if (err)
		goto free_accessors;
	qp->history->nets = nets;
	qp->history->watch = rivet_watch_get(watch);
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
free_accessors:
	kfree(qp->req.accessor);
free_rings:
	rivet_shm_free(qp->shm);
	return err;
}

void rivet_qp_cleanup(struct rivet_qp *qp)
{
	const struct ib_qp_attr reset = { .qp_state = IB_QPS_RESET };

	/*
	 * When a device is removed, its QPs are destroyed while their programs still post. If
	 * the provider saw the RESET below, it would blame the caller for posting in the
	 * wrong state. Show it RIVET_QP_STATE_GONE from now on instead.
	 */
	spin_lock_bh(&qp->resp.lock);
	qp->ending = true;
	WRITE_ONCE(qp->ctl->state, RIVET_QP_STATE_GONE);
	spin_unlock_bh(&qp->resp.lock);

	/* A QP in RESET starts no work and sets no timer, so its task can be stopped for good. */
	rivet_qp_modify(qp, &reset, IB_QP_STATE);

	/*
	 * A kernel consumer may destroy the QP as soon as it sees the last completion, while
	 * the post of that request is still running on another CPU. Wait for that post to
	 * return.
	 */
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
