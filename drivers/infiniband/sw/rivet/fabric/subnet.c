// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A subnet's initial state, before a subnet manager configures it, and lookups in its tables. */
#include "fabric/subnet.h"

#define RIVET_DEFAULT_PREFIX cpu_to_be64(0xfe80000000000000ULL)

/* Puts a port whose link is down into the state in which it is switched on. */
void rivet_end_reset(struct rivet_link_end *end)
{
	int i;

	end->state = IB_PORT_DOWN;
	end->mtu = end->mtu_cap;
	end->data_vls = RIVET_DATA_VLS;
	end->disabled = false;
	end->down_default = IB_PORT_PHYS_STATE_POLLING;
	end->high_limit = 0;
	end->queue_life = 0;
	end->error_limits = 0;
	memset(end->arbiter, 0, sizeof(end->arbiter));
	memset(end->pkeys, 0, sizeof(end->pkeys));
	end->pkeys[0] = IB_DEFAULT_PKEY_FULL;
	for (i = 0; i < RIVET_PMA_COUNTERS; i++) {
		atomic64_set(&end->counters[i], 0);
		end->at_reset[i] = 0;
	}
}

/* Does the same for a node, by its spec and its device. No section may be delivering to it. */
void rivet_node_reset(struct rivet_node *node)
{
	int i;

	rivet_end_reset(&node->end);
	for (i = 0; i < RIVET_MAX_GUIDS; i++) {
		node->gids[i].addr.global.subnet_prefix = RIVET_DEFAULT_PREFIX;
		node->gids[i].addr.global.interface_id = i ? 0 : node->spec.port_guid;
		node->gids[i].port = node->port;
	}
	memcpy(node->description, node->spec.description, sizeof(node->description));
	node->capabilities = IB_PORT_TRAP_SUP | IB_PORT_SL_MAP_SUP | IB_PORT_SYS_IMAGE_GUID_SUP |
			     IB_PORT_EXTENDED_SPEEDS_SUP;
	WRITE_ONCE(node->lid, node->spec.lid);
	WRITE_ONCE(node->lmc, 0);
	node->sl_to_vl = 0;
	node->sm_lid = 0;
	node->sm_sl = 0;
	node->subnet_timeout = 0;
	node->mkey = 0;
	node->mkey_level = 0;
	node->lease_seconds = 0;
	node->lease_end = 0;
	for (i = 0; i < RIVET_KEYS; i++)
		atomic_set(&node->violations[i], 0);

	spin_lock_bh(&node->subnet->mad_lock);
	memset(node->traps, 0, sizeof(node->traps));
	spin_unlock_bh(&node->subnet->mad_lock);
}

/*
 * Returns the node at which the switches' tables would have a packet for @lid end, or NULL. It
 * ignores the states of the links. The caller is in a section.
 */
const struct rivet_node *rivet_node_at(const struct rivet_node *from, u16 lid)
{
	const struct rivet_link_end *in = rcu_dereference(from->end.peer);
	int hops;
	u8 number;

	if (rivet_node_has_lid(from, lid))
		return from;
	for (hops = 0; in && in->sw; hops++) {
		number = rivet_switch_out_port(in->sw, lid);
		if (number == RIVET_NO_SW_PORT || hops == RIVET_MAX_HOPS)
			return NULL;
		in = rcu_dereference(in->sw->ports[number].peer);
	}
	return in ? in->node : NULL;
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
 * which the switches forward the DLID, or zeros if there is none. The caller is in a
 * section.
 */
const void *rivet_fabric_peer_gid(const struct rivet_port *port, const struct rivet_av *av)
{
	const struct rivet_node *peer;

	if (rivet_av_is_global(av))
		return av->dgid;

	peer = rivet_node_at(port->node, av->dlid);
	return peer ? peer->gids[0].addr.raw : av->dgid;
}
