/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
#ifndef CLOCK_H
#define CLOCK_H

#include <time.h>

/* In seconds. */
static inline double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

#endif
