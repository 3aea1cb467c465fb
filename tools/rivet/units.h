/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Quantities on the command line, and back in a form that it takes. */
#ifndef RIVET_UNITS_H
#define RIVET_UNITS_H

#include <stdint.h>

/* A list of them ends with a NULL name. */
struct unit {
	const char *name;
	uint64_t size;
};

extern const struct unit time_units[];		/* in nanoseconds */
extern const struct unit rate_units[];		/* in bits a second */
extern const struct unit probability_units[];	/* in parts of RIVET_FAULT_CERTAIN */

uint64_t parse_quantity(const char *what, const char *text, const struct unit *units,
			const char *examples);
char *quantity_text(uint64_t quantity, const struct unit *units);
void parse_gid(const char *text, void *gid);

#endif
