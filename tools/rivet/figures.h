/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The samples of `rivet bench`, and the report that is made of them. */
#ifndef RIVET_FIGURES_H
#define RIVET_FIGURES_H

#include "perftest.h"
#include "rows.h"

#define MAX_ROUNDS 100

/* What is measured: rivet on each of its two paths, and rxe. */
enum subject { DIRECT, WIRE, RXE, SUBJECTS };

extern const char *const subject_names[SUBJECTS];

/* The samples of one measure of one subject. It has neither samples nor an error if left out. */
struct series {
	double samples[MAX_ROUNDS];
	unsigned int count;
	char *error;			/* if not NULL, the samples give no figure */
};

void add_figures(struct json_object *rows, const struct measure *measure,
		 const struct series series[SUBJECTS]);
void print_figures(struct json_object *report);

#endif
