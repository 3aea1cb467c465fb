// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Parses and formats times, rates and probabilities with their units, and parses GIDs. */
#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"
#include "units.h"

#define DIGITS	"0123456789."
#define SECOND	1000000000ULL

static const struct unit time_units[] = {
	{ "ns", 1 }, { "us", 1000 }, { "ms", 1000000 }, { "s", SECOND }, {}
};

/* Other spellings that are accepted: those of tc(8), and "us" with a micro sign or Greek mu. */
static const struct unit other_time_units[] = {
	{ "nsec", 1 }, { "nsecs", 1 }, { "usec", 1000 }, { "usecs", 1000 }, { "\u00b5s", 1000 },
	{ "\u03bcs", 1000 }, { "msec", 1000000 }, { "msecs", 1000000 }, { "sec", SECOND },
	{ "secs", SECOND }, { "second", SECOND }, { "seconds", SECOND }, { "min", 60 * SECOND },
	{ "h", 3600 * SECOND }, {}
};

static const struct unit rate_units[] = {
	{ "bit", 1 }, { "B/s", 8 }, { "kB/s", 8000 }, { "MB/s", 8000000 }, { "GB/s", 8000000000 },
	{ "kbit", 1000 }, { "mbit", 1000000 }, { "gbit", 1000000000 },
	{ "KiB/s", 8ULL << 10 }, { "MiB/s", 8ULL << 20 }, { "GiB/s", 8ULL << 30 }, {}
};

/* The first match wins, so "Ki" must come before "k", and the empty prefix last. */
static const struct unit prefixes[] = {
	{ "Ki", 1ULL << 10 }, { "Mi", 1ULL << 20 }, { "Gi", 1ULL << 30 }, { "Ti", 1ULL << 40 },
	{ "k", 1000 }, { "M", 1000000 }, { "G", 1000000000 }, { "T", 1000000000000 }, { "", 1 }
};

static const struct unit spelt_out_rates[] = {
	{ "bit", 1 }, { "bits", 1 }, { "bit/s", 1 }, { "bits/s", 1 }, { "bit/sec", 1 },
	{ "bits/sec", 1 }, { "byte/s", 8 }, { "bytes/s", 8 }, { "byte/sec", 8 },
	{ "bytes/sec", 8 }, {}
};

static const struct unit probability_units[] = {
	{ "%", RIVET_FAULT_CERTAIN / 100 }, { "", RIVET_FAULT_CERTAIN }, {}
};

/* Returns the size of the unit @name, ignoring case, or 0 if it is not among @units. */
static uint64_t size_among(const struct unit *units, const char *name)
{
	while (units->name && strcasecmp(units->name, name))
		units++;
	return units->size;
}

/*
 * Returns the bits per second that @unit stands for, or 0 if it is no unit of rate. "B"
 * is a byte and "b" a bit. Ambiguous units are refused: the lower-case "m" of "mb/s"
 * suggests that its writer ignored case, and "Mbps" means bits to most people but bytes
 * to tc(8).
 */
static uint64_t size_of_rate(const char *unit, const char *what, const char *text)
{
	const struct unit *prefix = prefixes;
	int digits = strspn(text, DIGITS);
	bool per_second, as_in_tc;
	const char *rest;

	while (strncasecmp(unit, prefix->name, strlen(prefix->name)))
		prefix++;
	rest = unit + strlen(prefix->name);
	if (size_among(spelt_out_rates, rest))
		return prefix->size * size_among(spelt_out_rates, rest);

	per_second = !strcasecmp(rest, "b/s") || !strcasecmp(rest, "b/sec");
	as_in_tc = !strcasecmp(rest, "bps");
	if (*rest == 'B' && (per_second || as_in_tc))
		return prefix->size * CHAR_BIT;
	if (per_second && (*unit == *prefix->name || isupper((unsigned char)*unit) || unit == rest))
		return prefix->size;
	if (per_second || as_in_tc || !*rest)
		fail_usage("%s '%s' could mean bits or bytes. Write %.*s%sbit/s or %.*s%sB/s.",
			   what, text, digits, text, prefix->name, digits, text, prefix->name);
	return 0;
}

const struct quantity time_quantity = {
	time_units, other_time_units, "200us, 10ms or 1.5s", 1, 3600 * SECOND
};

const struct quantity long_time_quantity = {
	time_units, other_time_units, "500ms, 30s or 10min", 1, 366 * 24 * 3600 * SECOND
};

const struct quantity rate_quantity = {
	rate_units, NULL, "100mbit, 1Gb/s, 10MB/s or 10MiB/s", CHAR_BIT, 1000000 * SECOND
};

const struct quantity probability_quantity = {
	probability_units, probability_units, "0.05 or 5%", 1, RIVET_FAULT_CERTAIN, true
};

/* Parses a decimal number and its unit, with or without a space between them. */
uint64_t parse_quantity(const char *what, const char *text, const struct quantity *kind)
{
	const char *digits_end = text + strspn(text, DIGITS), *unit;
	uint64_t size = 0;
	char *end;
	long double value, rounded;

	value = strtold(text, &end);
	unit = end + strspn(end, " ");
	if (end != text && end == digits_end)
		size = kind == &rate_quantity ? size_of_rate(unit, what, text) :
		       size_among(kind->units, unit) ?: size_among(kind->other_units, unit);
	if (!size)
		fail_usage("%s must be like %s, not '%s'", what, kind->examples, text);

	rounded = value * size + 0.5;
	if ((rounded < kind->least && (value || !kind->takes_zero)) || rounded >= kind->most + 1.0L)
		fail_usage("%s must be from %s to %s, not '%s'", what,
			   quantity_text(kind->least, kind), quantity_text(kind->most, kind), text);
	return rounded;
}

/*
 * Formats @quantity in the last of the kind's units that divides it evenly, or else as a
 * decimal fraction of the first unit. The caller frees the result.
 */
char *quantity_text(uint64_t quantity, const struct quantity *kind)
{
	const struct unit *best = NULL, *first = kind->units;
	char *digits, *text;
	size_t length;

	for (const struct unit *unit = first; unit->name; unit++)
		if (quantity % unit->size == 0)
			best = unit;
	if (best)
		return textf("%" PRIu64 "%s", quantity / best->size, best->name);

	/* %g could print an exponent, which parse_quantity() would not accept back. */
	digits = textf("%.9f", (double)quantity / first->size);
	for (length = strlen(digits); digits[length - 1] == '0';)
		length--;
	text = textf("%.*s%s", (int)length, digits, first->name);
	free(digits);
	return text;
}

/* Parses a GID, which may be written as an IPv6 or an IPv4 address. */
void parse_gid(const char *text, void *gid)
{
	struct in6_addr address = { .s6_addr = { [10] = 0xff, [11] = 0xff } };

	if (inet_pton(AF_INET, text, &address.s6_addr[12]) < 1 &&
	    inet_pton(AF_INET6, text, &address) < 1)
		fail_usage("'%s' is neither a GID nor an IP address", text);
	memcpy(gid, &address, sizeof(address));
}
