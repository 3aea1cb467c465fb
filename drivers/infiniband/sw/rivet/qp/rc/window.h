/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* How much a reliable requester keeps under way, and how long an answer may take. */
#ifndef RIVET_WINDOW_H
#define RIVET_WINDOW_H

#include <linux/ktime.h>

/* In packets. The least still leaves a loss some packets to show it. */
#define RIVET_WINDOW_LEAST	4
#define RIVET_WINDOW_FIRST	32
#define RIVET_WINDOW_MOST	256

#define RIVET_PROBE_FIRST_NS	(32 * NSEC_PER_MSEC)
#define RIVET_PROBE_SLACK_NS	(2 * NSEC_PER_MSEC)

struct rivet_window {
	u16 size;
	u16 threshold;		/* up to here it doubles in each round trip */
	u16 credit;		/* packets answered since it last grew */
	u8 backoff;		/* probes since the last measured round trip */
	u32 round_trip;		/* in ns, smoothed; 0 until one is measured */
	u32 deviation;
};

void rivet_window_init(struct rivet_window *window);
void rivet_window_grow(struct rivet_window *window, u32 answered, u32 under_way);
void rivet_window_cut(struct rivet_window *window);
void rivet_window_measure(struct rivet_window *window, u64 round_trip);
void rivet_window_back_off(struct rivet_window *window);
u64 rivet_window_patience(const struct rivet_window *window);

#endif
