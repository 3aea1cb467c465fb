/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Quantities with units: parsing them from the command line, and printing them in that form. */
#ifndef RIVET_UNITS_H
#define RIVET_UNITS_H

#include <stdbool.h>
#include <stdint.h>

/* A unit and its size in the quantity's base unit. An array of these ends with a NULL name. */
struct unit {
	const char *name;
	uint64_t size;
};

struct quantity {
	const struct unit *units;	/* the units for printing, which are also parsed */
	const struct unit *other_units;	/* further units to parse; rates have their own parser */
	const char *examples;
	uint64_t least, most;
	bool takes_zero;		/* 0 is valid, but not a value that only rounds to 0 */
};

extern const struct quantity time_quantity;		/* in nanoseconds */
extern const struct quantity long_time_quantity;	/* the same, up to a year */
extern const struct quantity rate_quantity;		/* in bits a second */
extern const struct quantity probability_quantity;	/* in parts of RIVET_FAULT_CERTAIN */

uint64_t parse_quantity(const char *what, const char *text, const struct quantity *kind);
char *quantity_text(uint64_t quantity, const struct quantity *kind);
void parse_gid(const char *text, void *gid);

#endif
