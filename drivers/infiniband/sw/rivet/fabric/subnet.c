// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A subnet's initial state, before a subnet manager configures it, and lookups in its tables. */
#include "fabric/subnet.h"

#define RIVET_DEFAULT_PREFIX cpu_to_be64(0xfe80000000000000ULL)

static void init_end(struct rivet_link_end *end, enum ib_port_state state)
{
	memset(end, 0, sizeof(*end));
	end->state = state;
	end->mtu = IB_MTU_4096;
	end->data_vls = RIVET_DATA_VLS;
	end->pkeys[0] = IB_DEFAULT_PKEY_FULL;
	end->down_default = IB_PORT_PHYS_STATE_POLLING;
}

/* @node must be zeroed, except that an adapter's node->port must be set. */
void rivet_node_init(struct rivet_node *node, __be64 guid)
{
	int i;

	init_end(&node->end, IB_PORT_DOWN);
	for (i = 0; i < RIVET_MAX_GUIDS; i++) {
		node->gids[i].addr.global.subnet_prefix = RIVET_DEFAULT_PREFIX;
		node->gids[i].port = node->port;
	}
	node->gids[0].addr.global.interface_id = guid;
}

/* Resets a switch port. No node may be cabled to it, so that no section is using it. */
void rivet_switch_port_init(struct rivet_switch_port *sw_port)
{
	init_end(&sw_port->end, IB_PORT_DOWN);
	memset(sw_port->sl_to_vl, 0, sizeof(sw_port->sl_to_vl));
}

/* @subnet must be zeroed. The caller sets subnet->name and initialises subnet->work. */
void rivet_subnet_init(struct rivet_subnet *subnet, __be64 guid)
{
	struct rivet_node *own = &subnet->own;
	int sw_port;

	mutex_init(&subnet->lock);
	spin_lock_init(&subnet->mad_lock);
	INIT_KFIFO(subnet->inbox);
	memset(subnet->unicast, RIVET_NO_SW_PORT, sizeof(subnet->unicast));

	own->subnet = subnet;
	rivet_node_init(own, guid);
	own->end.state = IB_PORT_ACTIVE;
	own->capabilities = IB_PORT_TRAP_SUP | IB_PORT_SL_MAP_SUP | IB_PORT_SYS_IMAGE_GUID_SUP |
			    IB_PORT_EXTENDED_SPEEDS_SUP;
	init_end(&subnet->sw_ports[0].end, IB_PORT_ACTIVE);
	RCU_INIT_POINTER(subnet->sw_ports[0].node, own);
	for (sw_port = 1; sw_port < RIVET_SW_PORTS; sw_port++)
		rivet_switch_port_init(&subnet->sw_ports[sw_port]);
}

/*
 * Returns the index of a P_Key table entry that matches @pkey, or -1. An entry with full
 * membership is preferred.
 */
int rivet_end_find_pkey(const struct rivet_link_end *end, u16 pkey)
{
	int i, found = -1;
	u16 entry;

	for (i = 0; i < RIVET_MAX_PKEYS; i++) {
		entry = READ_ONCE(end->pkeys[i]);
		if (!rivet_pkeys_match(pkey, entry))
			continue;
		if (entry & RIVET_PKEY_FULL)
			return i;
		found = i;
	}
	return found;
}

/*
 * Returns the node's entry for the GID @addr, or NULL. A port accepts its GUIDs with the
 * default GID prefix, as well as with the prefix that the subnet manager has set.
 */
const struct rivet_gid *rivet_node_find_gid(const struct rivet_node *node, const void *addr)
{
	const struct rivet_gid *gid;
	union ib_gid wanted;

	memcpy(&wanted, addr, sizeof(wanted));
	if (!wanted.global.interface_id)
		return NULL;
	for (gid = node->gids; gid < node->gids + RIVET_MAX_GUIDS; gid++)
		if (wanted.global.interface_id == READ_ONCE(gid->addr.global.interface_id) &&
		    (wanted.global.subnet_prefix == READ_ONCE(gid->addr.global.subnet_prefix) ||
		     wanted.global.subnet_prefix == RIVET_DEFAULT_PREFIX))
			return gid;
	return NULL;
}

/*
 * Returns the GID that @av leads to. Without a GRH, that is the first GID of the node to
 * which the switch forwards the DLID, or zeros if there is none. The caller is in a
 * section.
 */
const void *rivet_fabric_peer_gid(const struct rivet_port *port, const struct rivet_av *av)
{
	const struct rivet_node *peer;

	if (rivet_av_is_global(av))
		return av->dgid;

	peer = rivet_subnet_node_at(port->node->subnet, av->dlid);
	return peer ? peer->gids[0].addr.raw : av->dgid;
}
