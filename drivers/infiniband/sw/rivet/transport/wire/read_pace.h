/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The pace of responses to long reads. A requester asks for a read whole, and sends no ACKs for
 * its responses, so no window holds those back. Without a pace, each long read would overflow the
 * queue in front of a slow or shared link, and most of its packets would be lost.
 */
#ifndef RIVET_READ_PACE_H
#define RIVET_READ_PACE_H

#include "qp/rc/responder.h"

/* Under the responder's lock. It starts zeroed. */
struct rivet_read_pace {
	u32 ns_per_kib;		/* 0 for no limit */
	u16 easing;		/* each burst takes off this fraction; set with @ns_per_kib */
	ktime_t resume;		/* no paced response goes before this time */

	/* The latest read. Its @packets are 0 if it is short. */
	ktime_t began;
	u32 psn;
	u32 packets;
};

u32 rivet_read_pace_allow(struct rivet_read_pace *pace, const struct rivet_reply *reply,
			  enum ib_mtu mtu, struct rivet_task *task);

#endif
