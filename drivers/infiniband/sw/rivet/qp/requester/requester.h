/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Operations on a whole send queue, whether it uses the cursor, a pipeline or the gate. */
#ifndef RIVET_REQUESTER_H
#define RIVET_REQUESTER_H

#include "qp/rc/pipeline.h"
#include "qp/requester/gate.h"

/* Whether a request has started and is not complete. */
static inline bool rivet_requester_is_busy(const struct rivet_qp *qp)
{
	return qp->req.cursor.active || (qp->req.pipeline && qp->req.pipeline->count) ||
	       rivet_gate_is_busy(qp);
}

/* Whether running the queue would do nothing: it is empty, and the next post will ring. */
static inline bool rivet_requester_is_idle(const struct rivet_qp *qp)
{
	return qp->req.need_doorbell && !rivet_ring_may_hold(&qp->req.ring) &&
	       READ_ONCE(qp->state) == IB_QPS_RTS && !rivet_fault_enabled();
}

/* run.c */
int rivet_send_run(struct rivet_qp *qp, const struct rivet_swqe *entry, int budget);

/* flush.c */
__cold bool rivet_requester_flush(struct rivet_qp *qp);
void rivet_requester_reset(struct rivet_qp *qp);

#endif
