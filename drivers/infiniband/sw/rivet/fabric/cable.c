// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Takes the link between an adapter and the switch up and down, and reports the changes. */
#include "fabric/cable.h"

#define RIVET_LINK_TRAP_NUMBER 128

/*
 * Dispatches a port event, if @node is a registered adapter. During unregistration an event
 * would make the RDMA core fill the caches that it is tearing down.
 */
void rivet_node_event(struct rivet_node *node, enum ib_event_type type)
{
	struct ib_event event = {
		.device = node->ibdev,
		.element.port_num = RIVET_PORT_NUM,
		.event = type,
	};

	if (!node->ibdev || !ib_device_try_get(node->ibdev))
		return;
	ib_dispatch_event(&event);
	ib_device_put(node->ibdev);
}

/* Sets the logical state of an adapter's port. @node must not be the switch. */
void rivet_node_set_state(struct rivet_node *node, enum ib_port_state state)
{
	lockdep_assert_held(&node->subnet->lock);

	WRITE_ONCE(node->end.state, state);
	WRITE_ONCE(node->port->active, state == IB_PORT_ACTIVE);
	if (state == IB_PORT_ACTIVE || state == IB_PORT_DOWN)
		rivet_node_event(node, state == IB_PORT_DOWN ? IB_EVENT_PORT_ERR :
							       IB_EVENT_PORT_ACTIVE);
}

enum rivet_link_state rivet_cable_state(struct rivet_node *node)
{
	if (node->port->unplugged)
		return RIVET_LINK_UNPLUGGED;
	if (node->end.disabled || node->subnet->sw_ports[node->sw_port].end.disabled)
		return RIVET_LINK_DISABLED;
	return RIVET_LINK_UP;
}

static void set_link(struct rivet_node *node, enum ib_port_state state)
{
	struct ib_mad_notice_attr notice = { .generic_type = IB_NOTICE_TYPE_URGENT };
	struct rivet_subnet *subnet = node->subnet;
	__be16 lid = cpu_to_be16(subnet->own.lid);

	WRITE_ONCE(subnet->sw_ports[node->sw_port].end.state, state);
	rivet_node_set_state(node, state);

	subnet->ports_changed = true;
	/* The details of trap 128 are just the switch's LID. */
	memcpy(notice.details.raw_data.details, &lid, sizeof(lid));
	rivet_trap_change(&subnet->own, RIVET_TRAP_STATE, RIVET_LINK_TRAP_NUMBER, &notice);
}

/*
 * Retrains an adapter's link. The link goes down, and comes back at once in Init, unless
 * the cable is unplugged or either port is disabled.
 */
void rivet_cable_train(struct rivet_node *node)
{
	if (node->end.state != IB_PORT_DOWN) {
		rivet_end_count(&node->end, RIVET_LINK_DOWNED);
		rivet_end_count(&node->subnet->sw_ports[node->sw_port].end, RIVET_LINK_DOWNED);
		set_link(node, IB_PORT_DOWN);
	}
	if (rivet_cable_state(node) == RIVET_LINK_UP)
		set_link(node, IB_PORT_INIT);
}

void rivet_cable_pull(struct rivet_node *node, bool out)
{
	mutex_lock(&node->subnet->lock);
	if (node->port->unplugged != out) {
		WRITE_ONCE(node->port->unplugged, out);
		rivet_cable_train(node);
	}
	mutex_unlock(&node->subnet->lock);
}
