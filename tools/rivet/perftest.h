/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The measures of `rivet bench`, and taking one sample of a measure with stock perftest. */
#ifndef RIVET_PERFTEST_H
#define RIVET_PERFTEST_H

#include "testbed.h"

#define MEASURES 4

struct measure {
	const char *name;
	const char *title;
	const char *unit;
	const char *program;
	const char *size;		/* of a message, in bytes */
	const char *option;		/* one more argument for the program, or NULL */
	int field;			/* the figure's place in the line of results, from 0 */
	bool latency;			/* it runs for a count, and less is better */
};

extern const struct measure measures[MEASURES];

struct timing {
	unsigned int seconds;		/* how long a sample is meant to take */
	unsigned int timeout;		/* the seconds after which perftest is killed */
};

/* If perftest ran but could not tell the time, @figure is 0 and @error is NULL. */
struct sample {
	double figure;
	char *error;			/* for the caller to free */
};

void require_perftest(const struct measure *measure);
struct sample take_sample(const struct measure *measure, const struct testbed *bed,
			  const struct timing *timing);

#endif
