/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The metrics of `rivet stats --prometheus`. */
#ifndef RIVET_PROMETHEUS_H
#define RIVET_PROMETHEUS_H

#include "rows.h"

/* prometheus.c. @ports is from dump_ports(@device). */
void print_prometheus(struct json_object *ports, const char *device);

/* meanings.c */
char *counter_meaning(const char *name);

#endif
