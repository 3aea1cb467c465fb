/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* An RC requester's congestion window, and its estimate of the round-trip time. */
#ifndef RIVET_WINDOW_H
#define RIVET_WINDOW_H

#include <linux/ktime.h>

/*
 * Window sizes, in packets. Even the smallest window lets some packets follow a lost one, so
 * that the responder sees the gap and sends a NAK.
 */
#define RIVET_WINDOW_LEAST	4
#define RIVET_WINDOW_FIRST	32
#define RIVET_WINDOW_MOST	16384

/*
 * The largest window for each RIVET_NEAR_NS of a path's round trip. On a short path a larger one
 * would only fill queues, and each loss costs a whole window of packets.
 */
#define RIVET_WINDOW_NEAR	256
#define RIVET_NEAR_NS		(2 * NSEC_PER_MSEC)

/* The wait before a probe while no round trip is known, and the margin added to a known one. */
#define RIVET_PROBE_FIRST_NS	(32 * NSEC_PER_MSEC)
#define RIVET_PROBE_SLACK_NS	(2 * NSEC_PER_MSEC)

/* The requester's lock guards every field. */
struct rivet_window {
	u16 size;
	u16 threshold;		/* below this, @size doubles in each round trip */
	u16 credit;		/* packets acknowledged since @size last grew */
	u8 backoff;		/* probes since the last measured round trip */
	u32 shortest;		/* of all round trips, in ns; 0 until one is measured */
	u32 round_trip;		/* in ns, smoothed; 0 until one is measured */
	u32 deviation;		/* the mean deviation of @round_trip, in ns */
};

void rivet_window_init(struct rivet_window *window);
void rivet_window_grow(struct rivet_window *window, u32 acked, u32 outstanding);
void rivet_window_cut(struct rivet_window *window);
void rivet_window_measure(struct rivet_window *window, u64 round_trip);
void rivet_window_back_off(struct rivet_window *window);
u64 rivet_window_probe_ns(const struct rivet_window *window);

#endif
