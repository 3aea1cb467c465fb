// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Grows and cuts the congestion window, and derives the wait before a probe from round trips. */
#include <linux/minmax.h>

#include "qp/rc/window.h"

/*
 * Above its threshold the window grows by one packet for every this many that are acknowledged.
 * A window that is smaller than this grows by one packet in each round trip.
 */
#define RIVET_WINDOW_STRIDE	16
#define RIVET_MOST_BACKOFF	16

void rivet_window_init(struct rivet_window *window)
{
	*window = (struct rivet_window){
		.size = RIVET_WINDOW_FIRST,
		.threshold = RIVET_WINDOW_MOST,
	};
}

/* This goes by the shortest round trip, since the window's own packets lengthen the others. */
static u32 largest(const struct rivet_window *window)
{
	return clamp_t(u32, window->shortest / (RIVET_NEAR_NS / RIVET_WINDOW_NEAR),
		       RIVET_WINDOW_NEAR, RIVET_WINDOW_MOST);
}

/* The peer has acknowledged @acked of the @outstanding packets. */
void rivet_window_grow(struct rivet_window *window, u32 acked, u32 outstanding)
{
	u32 size = window->size, stride = min_t(u32, size, RIVET_WINDOW_STRIDE);

	/* A window that was less than half full does not show that the path can carry more. */
	if (outstanding < size / 2)
		return;

	if (size < window->threshold) {
		size = min_t(u32, size + acked, window->threshold);
	} else {
		acked += window->credit;
		size += acked / stride;
		window->credit = acked % stride;
	}
	window->size = min(size, largest(window));
}

void rivet_window_cut(struct rivet_window *window)
{
	window->size = max(window->size / 2, RIVET_WINDOW_LEAST);
	window->threshold = window->size;
	window->credit = 0;
}

/* The estimator of RFC 6298. */
void rivet_window_measure(struct rivet_window *window, u64 round_trip)
{
	s32 sample = clamp_t(u64, round_trip, 1, NSEC_PER_SEC);
	s32 error = sample - window->round_trip;

	window->backoff = 0;
	window->shortest = min_not_zero(window->shortest, (u32)sample);
	if (!window->round_trip) {
		window->round_trip = sample;
		window->deviation = sample / 2;
		return;
	}
	window->round_trip += error / 8;
	window->deviation += (abs(error) - (s32)window->deviation) / 4;
}

void rivet_window_back_off(struct rivet_window *window)
{
	window->backoff = min(window->backoff + 1, RIVET_MOST_BACKOFF);
}

/* Returns how long to wait for a response before sending a probe, in ns. */
u64 rivet_window_probe_ns(const struct rivet_window *window)
{
	u64 ns = RIVET_PROBE_FIRST_NS;

	if (window->round_trip)
		ns = 2ULL * window->round_trip + 4ULL * window->deviation + RIVET_PROBE_SLACK_NS;
	return ns << window->backoff;
}
