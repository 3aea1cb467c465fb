/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What the checks of `rivet doctor` share. */
#ifndef RIVET_DOCTOR_H
#define RIVET_DOCTOR_H

#include "provider.h"
#include "rows.h"

struct visit {
	struct json_object *checks;
	const char *device;		/* the device being checked, or NULL */
	struct verbs_library library;	/* the one that is to open the devices, if any */
	struct provider provider;
	bool for_program;		/* the library is a named program's */
	bool has_uverbs;
};

/* doctor.c */
__printf(5, 6) struct json_object *note(struct visit *v, const char *check, const char *status,
					const char *fix, const char *format, ...);
void note_finding(struct visit *v, const char *check, const char *status, struct finding finding);

/* libraries.c */
void check_own_library(struct visit *v);
void check_program(struct visit *v, const char *path);

#endif
