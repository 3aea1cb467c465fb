/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Which slots of a work queue are taken. As on hardware, a request keeps its
 * slot until a completion at or after it has been polled. rivet-abi.h describes
 * how a provider counts that. For a kernel consumer the module counts it alike.
 */
#ifndef RIVET_SLOTS_H
#define RIVET_SLOTS_H

#include "base/ring.h"

/*
 * A request is retired when it completes or is discarded. Requests are numbered from 1 in that
 * order, and the numbers wrap. @retired is under the lock of the requester or responder that
 * retires them. @tag is constant.
 */
struct rivet_slots {
	u32 retired;		/* the number of the last request that was retired */
	union {
		u32 tag;	/* for a program: the provider's name for the queue */
		atomic_t freed;	/* for a kernel consumer: the last number whose slot is free */
	};
};

/* Returns how many more requests a kernel consumer may post. The caller serialises posts. */
static inline int rivet_slots_room(const struct rivet_slots *slots, const struct rivet_ring *ring)
{
	/*
	 * Pairs with rivet_slots_free(): a poster that sees a free slot also sees the ring's
	 * tail.
	 */
	return rivet_ring_depth(ring) -
	       (rivet_ring_posted(ring) - atomic_read_acquire(&slots->freed));
}

/* Frees a kernel consumer's slots up to request @number. Returns how many were still taken. */
static inline int rivet_slots_free(struct rivet_slots *slots, u32 number)
{
	int old = atomic_read(&slots->freed);

	while ((int)(number - old) > 0)
		if (atomic_try_cmpxchg(&slots->freed, &old, number))
			return number - old;
	return 0;
}

#endif
