/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The state of the link between an adapter and the switch. */
#ifndef RIVET_CABLE_H
#define RIVET_CABLE_H

#include "fabric/subnet.h"

/* These need the subnet's lock. */
void rivet_node_event(struct rivet_node *node, enum ib_event_type type);
void rivet_node_set_state(struct rivet_node *node, enum ib_port_state state);
enum rivet_link_state rivet_cable_state(struct rivet_node *node);
void rivet_cable_train(struct rivet_node *node);

/* Unplugs the cable if @out, and otherwise plugs it in. It takes the subnet's lock itself. */
void rivet_cable_pull(struct rivet_node *node, bool out);

static inline enum ib_port_phys_state rivet_end_phys_state(const struct rivet_link_end *end)
{
	if (end->state != IB_PORT_DOWN)
		return IB_PORT_PHYS_STATE_LINK_UP;
	return end->disabled ? IB_PORT_PHYS_STATE_DISABLED : IB_PORT_PHYS_STATE_POLLING;
}

#endif
