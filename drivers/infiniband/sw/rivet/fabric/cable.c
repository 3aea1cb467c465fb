// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Takes links up and down, and reports the changes. */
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

/* Sets the logical state of a port that takes a cable. */
void rivet_end_set_state(struct rivet_link_end *end, enum ib_port_state state)
{
	struct rivet_node *node = end->node;

	lockdep_assert_held(&node->subnet->lock);

	WRITE_ONCE(end->state, state);
	if (!node->port)
		return;
	WRITE_ONCE(node->port->active, state == IB_PORT_ACTIVE);
	if (state == IB_PORT_ACTIVE || state == IB_PORT_DOWN)
		rivet_node_event(node, state == IB_PORT_DOWN ? IB_EVENT_PORT_ERR :
							       IB_EVENT_PORT_ACTIVE);
}

enum rivet_link_state rivet_cable_state(const struct rivet_link_end *end)
{
	const struct rivet_link_end *peer = rivet_end_peer(end);

	if (!peer || end->unplugged)
		return RIVET_LINK_UNPLUGGED;
	return end->disabled || peer->disabled ? RIVET_LINK_DISABLED : RIVET_LINK_UP;
}

static void change_end(struct rivet_link_end *end, enum ib_port_state state)
{
	struct ib_mad_notice_attr notice = { .generic_type = IB_NOTICE_TYPE_URGENT };
	__be16 lid = cpu_to_be16(end->node->lid);

	rivet_end_set_state(end, state);
	if (state == IB_PORT_DOWN)
		rivet_end_count(end, RIVET_LINK_DOWNED);
	if (!end->sw)
		return;

	end->sw->ports_changed = true;
	/* The details of trap 128 are just the switch's LID. */
	memcpy(notice.details.raw_data.details, &lid, sizeof(lid));
	rivet_trap_change(end->node, RIVET_TRAP_STATE, RIVET_LINK_TRAP_NUMBER, &notice);
}

static void change_link(struct rivet_link_end *end, enum ib_port_state state)
{
	change_end(rivet_end_peer(end), state);
	change_end(end, state);
}

/*
 * Retrains a port's link. The link goes down, and comes back at once in Init, unless the cable
 * is unplugged or either port is disabled.
 */
void rivet_cable_train(struct rivet_link_end *end)
{
	if (end->state != IB_PORT_DOWN)
		change_link(end, IB_PORT_DOWN);
	if (rivet_cable_state(end) == RIVET_LINK_UP)
		change_link(end, IB_PORT_INIT);
}

static void mark_unplugged(struct rivet_link_end *end, bool out)
{
	end->unplugged = out;
	if (end->node->port)
		WRITE_ONCE(end->node->port->unplugged, out);
}

/* Unplugs the port's cable if @out, and otherwise plugs it in. */
void rivet_cable_pull(struct rivet_link_end *end, bool out)
{
	struct rivet_link_end *peer = rivet_end_peer(end);

	if (end->unplugged == out)
		return;
	mark_unplugged(end, out);
	if (peer)
		mark_unplugged(peer, out);
	rivet_cable_train(end);
}
