// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* An XRC target has no receive queue or CQ. It uses those of the SRQ that each request names. */
#include "qp/state.h"

/*
 * Points qp->resp.objects at the SRQ @srqn, until the section ends. Returns false if the QP's
 * XRC domain has no such SRQ.
 */
bool rivet_qp_select_xrc_srq(struct rivet_qp *qp, u32 srqn)
{
	struct rivet_srq *srq = xa_load(&qp->port->srqs, srqn);

	rivet_assert_in_section();
	lockdep_assert_held(&qp->resp.lock);

	if (!srq || srq->ibsrq.ext.xrc.xrcd != qp->ibqp.xrcd)
		return false;

	qp->resp.objects = (struct rivet_responder_objects){
		.pd = to_rivet_pd(srq->ibsrq.pd),
		.recv_pd = to_rivet_pd(srq->ibsrq.pd),
		.srq = srq,
		.cq = to_rivet_cq(srq->ibsrq.ext.cq),
	};
	return true;
}

/*
 * Completes an XRC target's receive. Several targets can share an SRQ, so its slots are
 * counted in the SRQ and not in the QP. The SRQ's lock makes the completions enter the CQ in
 * the order of their numbers.
 */
bool rivet_qp_push_xrc(struct rivet_qp *qp, const struct ib_wc *wc, bool solicited)
{
	struct rivet_srq *srq = qp->resp.objects.srq;
	struct rivet_slots *slots = &srq->rq.slots;
	bool pushed;

	spin_lock(&srq->lock);
	pushed = rivet_cq_push(qp->resp.objects.cq, wc, solicited, slots, ++slots->retired);
	spin_unlock(&srq->lock);
	return pushed;
}
