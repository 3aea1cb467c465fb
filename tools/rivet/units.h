/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Quantities on the command line, and back in a form that it takes. */
#ifndef RIVET_UNITS_H
#define RIVET_UNITS_H

#include <stdbool.h>
#include <stdint.h>

/* A list of them ends with a NULL name. */
struct unit {
	const char *name;
	uint64_t size;
};

struct quantity {
	const struct unit *units;	/* in which it is shown */
	const struct unit *other_units;	/* that are taken too; a rate has its own grammar */
	const char *examples;
	uint64_t least, most;
	bool takes_zero;		/* if it is written so, and not only rounds to it */
};

extern const struct quantity time_quantity;		/* in nanoseconds */
extern const struct quantity rate_quantity;		/* in bits a second */
extern const struct quantity probability_quantity;	/* in parts of RIVET_FAULT_CERTAIN */

uint64_t parse_quantity(const char *what, const char *text, const struct quantity *kind);
char *quantity_text(uint64_t quantity, const struct quantity *kind);
void parse_gid(const char *text, void *gid);

#endif
