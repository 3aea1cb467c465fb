/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What the listings of local and remote I/O controllers share. */
#ifndef RIVET_IOC_H
#define RIVET_IOC_H

#include "rows.h"

char *services_text(struct json_object *services);

#endif
