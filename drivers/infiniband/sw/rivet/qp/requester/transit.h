/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What can happen to a segment on a transport that has no packets: the link of a cluster's host
 * can delay or lose it, and its answer can be lost. The requester's lock is held.
 */
#ifndef RIVET_TRANSIT_H
#define RIVET_TRANSIT_H

#include "qp/qp.h"

/* between_hosts.c */
struct rivet_why rivet_hosts_lose(const struct rivet_port *from, const struct rivet_port *to);
enum rivet_verdict rivet_deliver_impaired(struct rivet_qp *qp, const struct rivet_gid *dest,
					  struct rivet_segment *seg, struct rivet_why no_answer);

/* unanswered.c */
enum rivet_verdict rivet_deliver_once(struct rivet_qp *qp, const struct rivet_gid *dest,
				      struct rivet_segment *seg, struct rivet_why no_answer);

/* Whether the QP's segment for @to needs rivet_deliver_impaired() in place of rivet_respond(). */
static inline bool rivet_transit_is_impaired(const struct rivet_qp *qp, const struct rivet_port *to)
{
	return rivet_ports_are_impaired(qp->port, to) || unlikely(qp->req.in_transit);
}

#endif
