/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Records who created a QP and why it failed, for diagnostics. */
#ifndef RIVET_HISTORY_H
#define RIVET_HISTORY_H

#include "qp/qp.h"

int rivet_history_init(struct rivet_qp *qp);
void rivet_history_cleanup(struct rivet_qp *qp);
void rivet_qp_record_failure(struct rivet_qp *qp,
			     const struct rivet_incident *incident);
void rivet_qp_identify(const struct rivet_qp *qp, struct rivet_identity *id);
void rivet_qp_begin_finding(const struct rivet_qp *qp, enum rivet_finding_kind kind,
			    struct rivet_finding *finding);
void rivet_qp_blame_oldest(const struct rivet_qp *qp, struct rivet_finding *finding);

#endif
