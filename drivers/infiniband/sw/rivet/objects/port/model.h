/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The limits that a device reports and enforces: rivet's own, or another adapter's. */
#ifndef RIVET_MODEL_H
#define RIVET_MODEL_H

#include <linux/types.h>

/*
 * A port's limits are written under its device's model_lock. They are constant while the device
 * has a context, or a QP that counts against the limits. Only ack_delay can change at any time.
 * A reader that has neither such an object nor the lock uses READ_ONCE().
 */
struct rivet_limits {
#define RIVET_LIMIT(name, ...) name
	u32
#include <rdma/rivet-limits.h>
	;
#undef RIVET_LIMIT
};

extern const struct rivet_limits rivet_own_limits;

#endif
