// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <arpa/inet.h>
#include <inttypes.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"
#include "units.h"

const struct unit time_units[] = {
	{ "ns", 1 }, { "us", 1000 }, { "ms", 1000000 }, { "s", 1000000000 }, {}
};

const struct unit rate_units[] = {
	{ "bit", 1 }, { "B/s", 8 }, { "kB/s", 8000 }, { "MB/s", 8000000 }, { "GB/s", 8000000000 },
	{ "kbit", 1000 }, { "mbit", 1000000 }, { "gbit", 1000000000 },
	{ "KiB/s", 8ULL << 10 }, { "MiB/s", 8ULL << 20 }, { "GiB/s", 8ULL << 30 }, {}
};

const struct unit probability_units[] = {
	{ "%", RIVET_FAULT_CERTAIN / 100 }, { "", RIVET_FAULT_CERTAIN }, {}
};

/* A decimal number, and one of @units in any case. */
uint64_t parse_quantity(const char *what, const char *text, const struct unit *units,
			const char *examples)
{
	long double value;
	const char *suffix = text + strspn(text, "0123456789.");
	char *end;

	value = strtold(text, &end);
	while (units->name && strcasecmp(units->name, suffix))
		units++;
	value = value * units->size + 0.5;
	if (end == text || end != suffix || !units->name || value >= INT64_MAX)
		fail_usage("%s must be like %s, not '%s'", what, examples, text);
	return value;
}

/* In the last unit that divides it, or else as a fraction of the first. */
char *quantity_text(uint64_t quantity, const struct unit *units)
{
	const struct unit *best = NULL;

	for (const struct unit *unit = units; unit->name; unit++)
		if (quantity % unit->size == 0)
			best = unit;
	if (!best)
		return textf("%.9g%s", (double)quantity / units->size, units->name);
	return textf("%" PRIu64 "%s", quantity / best->size, best->name);
}

/* It may be written as an IP address. */
void parse_gid(const char *text, void *gid)
{
	struct in6_addr address = { .s6_addr = { [10] = 0xff, [11] = 0xff } };

	if (inet_pton(AF_INET, text, &address.s6_addr[12]) < 1 &&
	    inet_pton(AF_INET6, text, &address) < 1)
		fail_usage("'%s' is neither a GID nor an IP address", text);
	memcpy(gid, &address, sizeof(address));
}
