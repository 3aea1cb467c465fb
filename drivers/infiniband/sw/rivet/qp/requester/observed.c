// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Transmits a segment that someone looks at: a MAD of QP 1, or any while there is a capture. */
#include "qp/cm.h"
#include "qp/requester/request.h"

static bool has_left_port(enum rivet_verdict verdict, const struct rivet_segment *seg)
{
	enum rivet_reason reason = seg->why.reason;

	/* Only a transport sets the source GID, and a fault rule may stop a segment before that. */
	if (!seg->sgid || verdict == RIVET_BLOCKED)
		return false;
	return verdict != RIVET_DROPPED || (reason != RIVET_PORT_DOWN && reason != RIVET_NO_ROUTE);
}

enum rivet_verdict rivet_observed_transmit(struct rivet_qp *qp, const struct rivet_request *request,
					   struct rivet_segment *seg)
{
	struct rivet_taps taps = rivet_qp_taps(qp);
	enum rivet_verdict verdict;
	struct rivet_cm_mad mad;

	if (qp->ibqp.qp_type == IB_QPT_GSI && !rivet_cm_sends(qp, seg, &mad, &taps)) {
		seg->path = qp->transport->path;
		return RIVET_DONE;
	}

	/* @seg is a per-CPU buffer, and the path without captures never sets this field. */
	seg->taps = &taps;
	seg->sgid = NULL;
	verdict = rivet_request_pass_on(qp, request, seg);
	seg->taps = NULL;

	/* On a fabric it may have ended at the switch, before it reached any responder. */
	if (!taps.served && !qp->transport->has_packets && has_left_port(verdict, seg))
		rivet_capture_segment(&taps, seg, NULL);
	return verdict;
}
