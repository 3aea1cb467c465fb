/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Follows the connection management messages that pass through a port's QP 1. */
#ifndef RIVET_CM_H
#define RIVET_CM_H

#include "qp/capture.h"

/* A private copy of a MAD, and the span that holds it. */
struct rivet_cm_mad {
	struct ib_mad mad;
	struct rivet_span span;
};

int rivet_connections_init(struct rivet_port *port);
void rivet_connections_cleanup(struct rivet_port *port);
void rivet_connections_survey(struct rivet_port *port, const struct rivet_watch *watch);

bool rivet_cm_sends(struct rivet_qp *gsi, struct rivet_segment *seg, struct rivet_cm_mad *copy,
		    struct rivet_taps *taps);
void rivet_cm_receives(const struct rivet_gid *dest, const struct rivet_segment *seg);

#endif
