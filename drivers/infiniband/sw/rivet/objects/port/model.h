/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The limits that a device reports and enforces: rivet's own, or another adapter's. */
#ifndef RIVET_MODEL_H
#define RIVET_MODEL_H

#include <linux/types.h>

struct rivet_limits {
	/*
	 * The local_ca_ack_delay, in the encoding of a QP's timeout. It can
	 * change at any time, so read it with READ_ONCE().
	 */
	u32 ack_delay;
};

#endif
