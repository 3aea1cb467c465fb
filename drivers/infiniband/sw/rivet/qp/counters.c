// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Binding a QP to one of the counters of `rdma statistic`. */
#include "qp/qp.h"

/**
 * rivet_qp_count_in() - move a QP to another set of counters
 * @qp: the QP
 * @from: the set that it must be in now
 * @to: the new set
 *
 * Return: 0, after which the QP adds nothing more to @from; -EBUSY if it is in
 * another set; or -ENOENT if it has been destroyed.
 */
int rivet_qp_count_in(struct rivet_qp *qp, struct rivet_counter_set __percpu *from,
		      struct rivet_counter_set __percpu *to)
{
	int err = 0;

	rivet_qp_lock(qp);
	if (!qp->history)
		err = -ENOENT;
	else if (qp->counters != from)
		err = -EBUSY;
	else
		WRITE_ONCE(qp->counters, to);
	rivet_qp_unlock(qp);

	/* The doorbell uses qp->counters without the QP's locks, so wait for its section to end. */
	rivet_wait_sections();
	return err;
}
