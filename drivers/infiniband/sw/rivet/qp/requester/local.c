// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The requests of a send queue that send nothing: they grant memory, or end a grant. */
#include "objects/memory/mw_frmr.h"
#include "qp/requester/request.h"

/* Carries out the private copy. Returns why it cannot be, and then nothing has changed. */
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
		/* Only a kernel consumer's domain has regions for this. */
		why = rivet_frmr_register(qp->pd, &wqe->bind);
	}
	return rivet_why_in(RIVET_IN_REQUEST, why);
}

/* Likewise for the oldest request, which it completes. */
void rivet_request_finish_local(struct rivet_qp *qp, const struct rivet_request *request)
{
	struct rivet_why why = rivet_request_run_local(qp, request);

	if (why.reason)
		rivet_request_fail(qp, request, IB_WC_MW_BIND_ERR, why);
	else
		rivet_request_complete(qp, request, IB_WC_SUCCESS);
}
