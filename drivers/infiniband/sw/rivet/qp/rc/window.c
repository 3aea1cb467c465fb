// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/minmax.h>

#include "qp/rc/window.h"

/* Past its threshold a window grows by a packet for this many, or for its size. */
#define RIVET_WINDOW_STRIDE	16
#define RIVET_MOST_BACKOFF	16

void rivet_window_init(struct rivet_window *window)
{
	*window = (struct rivet_window){
		.size = RIVET_WINDOW_FIRST,
		.threshold = RIVET_WINDOW_MOST,
	};
}

/* @answered of the packets that were @under_way have arrived. */
void rivet_window_grow(struct rivet_window *window, u32 answered, u32 under_way)
{
	u32 size = window->size, stride = min_t(u32, size, RIVET_WINDOW_STRIDE);

	/* A window that is not used says nothing about the path. */
	if (under_way < size / 2)
		return;

	if (size < window->threshold) {
		window->size = min_t(u32, size + answered, window->threshold);
		return;
	}
	answered += window->credit;
	window->size = min_t(u32, size + answered / stride, RIVET_WINDOW_MOST);
	window->credit = answered % stride;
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

/* How long a silence lasts before a probe, in ns. */
u64 rivet_window_patience(const struct rivet_window *window)
{
	u64 ns = RIVET_PROBE_FIRST_NS;

	if (window->round_trip)
		ns = 2ULL * window->round_trip + 4ULL * window->deviation + RIVET_PROBE_SLACK_NS;
	return ns << window->backoff;
}
