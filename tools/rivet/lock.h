/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The lock that keeps runs of the tool from undoing each other's work. */
#ifndef RIVET_LOCK_H
#define RIVET_LOCK_H

#include <stdbool.h>

#define LOCK_FOLDER "/run/rivet"

bool lock_out_other_runs(void);
void let_other_runs_in(void);

#endif
