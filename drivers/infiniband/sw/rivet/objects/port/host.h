/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The host of a cluster that a port belongs to, and the settings of that host's link. */
#ifndef RIVET_HOST_H
#define RIVET_HOST_H

#include <linux/atomic.h>
#include <linux/types.h>

/* Constant. See enum rivet_host_attr. */
struct rivet_host {
	u64 cluster;			/* 0 for a port that is in no cluster */
	u8 number;			/* 0 for one that is no host's */
	u64 net_cookie;			/* the namespace in which the device was made */
	u32 net_inum;			/* the same, as userspace can tell it */
};

/* The settings change under a lock of the netlink client, and are read with READ_ONCE(). */
struct rivet_host_link {
	bool impaired;			/* one of the next four is not 0 */
	u64 cut_from;
	u64 delay_ns;
	u64 bits_per_second;
	u32 loss;
	u32 changes;			/* how often the delay or the rate has been changed */

	atomic64_t sending_until;	/* see rivet_rate_book() */
	atomic64_t receiving_until;
	atomic64_t last_awaited;	/* when a segment last booked the link, or waited for it */
};

#endif
