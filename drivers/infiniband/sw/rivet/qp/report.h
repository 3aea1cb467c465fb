/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A snapshot of a QP, for the tool and for `rdma resource`. */
#ifndef RIVET_REPORT_H
#define RIVET_REPORT_H

#include "qp/qp.h"

/* A QP at one instant. */
struct rivet_qp_report {
	enum ib_qp_state state;
	const char *transport;
	bool polling;
	bool has_rq;			/* false with an SRQ or for XRC */
	u32 sq_psn, sq_fill, sq_depth;
	u32 rq_psn, rq_fill, rq_depth;
	struct rivet_requester_counts tx;
	struct rivet_responder_counts rx;

	const char *waiting_for;	/* NULL unless requests are held up */
	bool endless;			/* no timer will end the wait */

	/* The last refused segment, and why the QP stopped. RIVET_NO_REASON means none. */
	struct rivet_incident refusal;
	struct rivet_incident failure;
};

bool rivet_qp_report(struct rivet_qp *qp, struct rivet_qp_report *report,
		     struct rivet_identity *identity);
void rivet_qp_report_trouble(struct rivet_qp *qp, bool ending);
void rivet_qps_report_exit(struct rivet_port *port, const struct ib_ucontext *context);
int rivet_qp_peer_read_depth(struct rivet_qp *qp);

#endif
