/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The state of the link that a cable makes. */
#ifndef RIVET_CABLE_H
#define RIVET_CABLE_H

#include "fabric/subnet.h"

/* These need the subnet's lock. */
void rivet_node_event(struct rivet_node *node, enum ib_event_type type);
void rivet_end_set_state(struct rivet_link_end *end, enum ib_port_state state);
enum rivet_link_state rivet_cable_state(const struct rivet_link_end *end);
void rivet_cable_train(struct rivet_link_end *end);
void rivet_cable_pull(struct rivet_link_end *end, bool out);

static inline enum ib_port_phys_state rivet_end_phys_state(const struct rivet_link_end *end)
{
	if (end->state != IB_PORT_DOWN)
		return IB_PORT_PHYS_STATE_LINK_UP;
	return end->disabled ? IB_PORT_PHYS_STATE_DISABLED : IB_PORT_PHYS_STATE_POLLING;
}

#endif
