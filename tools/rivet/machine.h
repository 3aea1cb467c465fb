/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What a reader of a benchmark needs to know about the machine. */
#ifndef RIVET_MACHINE_H
#define RIVET_MACHINE_H

#include "rows.h"

void describe_machine(struct json_object *row);

#endif
