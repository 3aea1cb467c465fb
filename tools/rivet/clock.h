/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Times of day, in nanoseconds of CLOCK_REALTIME. Their text is in the local time zone. */
#ifndef RIVET_CLOCK_H
#define RIVET_CLOCK_H

#include "rows.h"

#define NS_PER_SECOND 1000000000ULL

uint64_t clock_now(void);
/* For deadlines: CLOCK_MONOTONIC, which nobody sets. */
uint64_t clock_steady(void);
void set_time(struct json_object *row, const char *key, uint64_t time);
const char *time_of_day(const char *full);
uint64_t parse_past_time(const char *what, const char *text);

#endif
