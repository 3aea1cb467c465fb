/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Builds a subnet out of nodes and cables, and frees it. */
#ifndef RIVET_TOPOLOGY_H
#define RIVET_TOPOLOGY_H

#include "fabric/subnet.h"

struct rivet_subnet *rivet_subnet_alloc(work_func_t worker);
void rivet_subnet_free(struct rivet_subnet *subnet);

/* These need the subnet's lock. */
struct rivet_node *rivet_subnet_add_node(struct rivet_subnet *subnet,
					 const struct rivet_node_spec *spec);
int rivet_subnet_add_cable(struct rivet_link_end *a, struct rivet_link_end *b);

#endif
