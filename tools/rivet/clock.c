// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads, writes and parses times of day. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "clock.h"
#include "text.h"
#include "units.h"

#define DATE_LENGTH	strlen("2000-01-01T")
#define CLOCK_LENGTH	strlen("12:00:00.000")

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

uint64_t clock_now(void)
{
	return read_clock(CLOCK_REALTIME);
}

uint64_t clock_steady(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

/* Sets @key to the time in the form of RFC 3339, with milliseconds. */
void set_time(struct json_object *row, const char *key, uint64_t time)
{
	time_t seconds = time / NS_PER_SECOND;
	char start[32], zone[8];
	struct tm local;

	localtime_r(&seconds, &local);
	strftime(start, sizeof(start), "%FT%T", &local);
	strftime(zone, sizeof(zone), "%z", &local);
	set_textf(row, key, "%s.%03d%.3s:%s", start, (int)(time % NS_PER_SECOND / 1000000), zone,
		  zone + 3);
}

/* The clock's part of a text from set_time(). It is valid until the next call. */
const char *time_of_day(const char *full)
{
	static char text[sizeof("12:00:00.000")];

	memcpy(text, full + DATE_LENGTH, CLOCK_LENGTH);
	return text;
}

/* Parses a time of day, which is today's unless it has a date. Returns 0 if it is none. */
static uint64_t parse_clock(const char *text, uint64_t now)
{
	time_t seconds = now / NS_PER_SECOND;
	const char *rest, *after;
	double fraction = 0;
	struct tm time, date;
	bool has_date;
	long offset;

	localtime_r(&seconds, &time);
	date = time;
	rest = strptime(text, "%F", &date);
	has_date = rest;
	if (has_date)
		time = date;
	time.tm_hour = 0;
	time.tm_min = 0;
	time.tm_sec = 0;
	time.tm_isdst = -1;
	if (!has_date || *rest)
		rest = strptime(has_date ? rest + (*rest == 'T') : text, " %R", &time);
	if (rest && *rest == ':')
		rest = strptime(rest, ":%S", &time);
	if (rest && *rest == '.') {
		fraction = strtod(rest, NULL);
		rest += 1 + strspn(rest + 1, "0123456789");
	}
	after = rest && *rest ? strptime(rest, " %z", &time) : rest;
	if (!after || *after)
		return 0;

	offset = time.tm_gmtoff;
	seconds = *rest ? timegm(&time) - offset : mktime(&time);
	/* Shortly after midnight, 23:50 means yesterday's. */
	if (!has_date && seconds * NS_PER_SECOND > now)
		seconds -= 24 * 60 * 60;
	return seconds > 0 ? seconds * NS_PER_SECOND + (uint64_t)(fraction * NS_PER_SECOND) : 1;
}

/* Parses a time of day, or how long ago something was. */
uint64_t parse_past_time(const char *what, const char *text)
{
	uint64_t now = clock_now(), time, ago;

	if (!strpbrk(text, ":-")) {
		ago = parse_quantity(what, text, &long_time_quantity);
		return ago < now ? now - ago : 1;
	}
	time = parse_clock(text, now);
	if (!time)
		fail_usage("%s must be like 10min, 14:30 or 2030-01-31 14:30:00, not '%s'", what,
			   text);
	return time;
}
