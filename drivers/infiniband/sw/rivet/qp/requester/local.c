// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Local requests, which send nothing: binding a window, fast registration and invalidation. */
#include "objects/memory/mw_frmr.h"
#include "qp/requester/request.h"

/* Carries out @request. If it returns a reason, the request has failed and changed nothing. */
struct rivet_why rivet_request_run_local(struct rivet_qp *qp, const struct rivet_request *request)
{
	const struct rivet_swqe *wqe = request->wqe;
	u32 qpn = qp->ibqp.qp_num;
	struct rivet_why why;

	switch (request->op->action) {
	case RIVET_INVALIDATE:
		why = rivet_key_invalidate(qp->pd, qpn, wqe->invalidate_rkey, RIVET_REQUESTER);
		break;
	case RIVET_BIND:
		why = rivet_mw_bind(qp->pd, qpn, &wqe->bind);
		break;
	default:
		/* A program can forge this opcode, but its PD has no fast-registered regions. */
		why = rivet_frmr_register(qp->pd, &wqe->bind);
	}
	return rivet_why_in(RIVET_IN_REQUEST, why);
}

/* Carries out @request, which is the oldest in the ring, and completes it. */
void rivet_request_finish_local(struct rivet_qp *qp, const struct rivet_request *request)
{
	struct rivet_why why = rivet_request_run_local(qp, request);

	if (why.reason)
		rivet_request_fail(qp, request, IB_WC_MW_BIND_ERR, why);
	else
		rivet_request_complete(qp, request, IB_WC_SUCCESS);
}
