/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Shares a link of a given rate among senders, without a lock. */
#ifndef RIVET_RATE_H
#define RIVET_RATE_H

#include <linux/atomic.h>
#include <linux/ktime.h>
#include <linux/math64.h>

/* Bytes may be scheduled this far in the past, so that late timers do not lower the rate. */
#define RIVET_CATCH_UP_NS (5 * NSEC_PER_MSEC)

/*
 * Schedules @bytes after those that keep the link busy until *@busy_until, and returns the time
 * at which they will have been sent. More than 2 GiB could overflow the arithmetic.
 */
static inline ktime_t rivet_rate_book(atomic64_t *busy_until, u64 bits_per_second, u32 bytes,
				      ktime_t now)
{
	u64 takes = div64_u64((u64)bytes * BITS_PER_BYTE * NSEC_PER_SEC, bits_per_second);
	s64 busy = atomic64_read(busy_until);
	ktime_t end;

	do {
		end = max_t(ktime_t, busy, now - RIVET_CATCH_UP_NS);
		end += min_t(u64, takes, KTIME_MAX - max_t(ktime_t, end, 0));
	} while (!atomic64_try_cmpxchg(busy_until, &busy, end));
	return end;
}

#endif
