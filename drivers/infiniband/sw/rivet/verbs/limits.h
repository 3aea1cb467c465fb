/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Checks of a verb's arguments against the device's model. Each returns 0 or an errno. */
#ifndef RIVET_VERBS_LIMITS_H
#define RIVET_VERBS_LIMITS_H

#include "objects/port/port.h"

int rivet_limit_qp(struct ib_qp *ibqp, const struct ib_qp_init_attr *init);
int rivet_limit_qp_change(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask);
int rivet_limit_cq(struct ib_cq *ibcq, u32 cqe);
int rivet_limit_srq(struct ib_srq *ibsrq, const struct ib_srq_attr *attr);
int rivet_limit_srq_change(struct ib_srq *ibsrq, const struct ib_srq_attr *attr, int mask);

#endif
