/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What a QP does in each state, and how it gets into the error states. */
#ifndef RIVET_STATE_H
#define RIVET_STATE_H

#include "qp/qp.h"

enum rivet_state_permission {
	RIVET_MAY_POST_RECV	= BIT(0),
	RIVET_MAY_POST_SEND	= BIT(1),
	RIVET_MAY_RESPOND	= BIT(2),
	RIVET_MAY_START_SEND	= BIT(3),
	RIVET_FLUSH_SEND	= BIT(4),
	RIVET_FLUSH_RECV	= BIT(5),
};

/* Why a QP goes into error. */
enum rivet_cause {
	RIVET_CAUSE_MODIFY,
	RIVET_CAUSE_SEND_FAILED,
	RIVET_CAUSE_RECV_TOO_SHORT,
	RIVET_CAUSE_RECV_PROTECTION,
	RIVET_CAUSE_RECV_MALFORMED,
	RIVET_CAUSE_IMMEDIATE_REFUSED,
	RIVET_CAUSE_INVALIDATION_REFUSED,
	RIVET_CAUSE_INVALID_REQUEST,
	RIVET_CAUSE_ACCESS_REFUSED,
	RIVET_CAUSE_FATAL,
};

extern const u8 rivet_state_permissions[IB_QPS_ERR + 1];

/* The enum rivet_state_permission bits that hold now. */
static inline u8 rivet_qp_permissions(const struct rivet_qp *qp)
{
	return rivet_state_permissions[READ_ONCE(qp->state)];
}

void rivet_qp_set_state(struct rivet_qp *qp, enum ib_qp_state state);
enum rivet_verdict rivet_qp_error(struct rivet_qp *qp, enum rivet_cause cause,
				  const struct rivet_incident *incident);
void rivet_qp_count_error(struct rivet_qp *qp, enum rivet_role role,
			  enum ib_wc_status status);
bool rivet_qp_push_xrc(struct rivet_qp *qp, const struct ib_wc *wc, bool solicited);
bool rivet_qp_fail_recv(struct rivet_qp *qp, enum ib_wc_status status, enum rivet_reason reason);

/* Completes qp->resp.recv, under the responder's lock. Returns false if its CQ has overrun. */
static inline bool rivet_qp_push_recv(struct rivet_qp *qp, const struct ib_wc *wc, bool solicited)
{
	struct rivet_slots *slots = &qp->resp.rq.slots;

	qp->resp.has_recv = false;
	if (unlikely(qp->service == RIVET_XRC))
		return rivet_qp_push_xrc(qp, wc, solicited);
	return rivet_cq_push(qp->resp.objects.cq, wc, solicited, slots, ++slots->retired);
}

#endif
