/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* An InfiniBand topology: its nodes and cables, where it comes from, and how it is loaded. */
#ifndef RIVET_TOPOLOGY_H
#define RIVET_TOPOLOGY_H

#include <infiniband/verbs.h>
#include <rdma/rivet-netlink.h>

#include "model.h"

#define DESCRIPTION_BYTES 64

/* On a switch, only port 0 has a GUID, a LID and a number in the kernel. */
struct port {
	struct node *peer;		/* NULL without a cable */
	unsigned int peer_port;
	unsigned int line;		/* of the file, which has given the cable */
	uint64_t guid;
	unsigned int lid;
	uint32_t number;		/* of its node in the kernel, once it is loaded */
};

struct node {
	enum ibv_node_type type;
	unsigned int count;		/* of its ports, without port 0 */
	unsigned int line;
	uint64_t guid, system_guid;
	bool has_ids;			/* else the kernel gives it rivet's own */
	unsigned int vendor_id, device_id;
	char description[DESCRIPTION_BYTES + 1];
	bool reached;			/* see find_places() */
	struct port ports[];		/* by number */
};

struct topology {
	const char *source;		/* for messages */
	bool generated;
	struct node **nodes;
	size_t count;
	unsigned int switches, switch_ports, adapter_ports;

	/* The adapters whose place a device can take, and whose first ports reach each other. */
	struct node **places;
	size_t place_count;
};

/* What an adapter is made of. Only @name and @model are mandatory. */
struct adapter_order {
	const char *name, *fabric;
	const struct model *model;
	uint64_t cluster;
	unsigned int host;
	const uint32_t *node;		/* whose place it takes */
	unsigned int mtu;		/* enum ibv_mtu; only for load_topology() */
};

/* The range of a node's ports that have a LID. */
static inline unsigned int first_lid_port(const struct node *node)
{
	return node->type != IBV_NODE_SWITCH;
}

static inline unsigned int last_lid_port(const struct node *node)
{
	return node->type == IBV_NODE_SWITCH ? 0 : node->count;
}

/* topology.c */
struct node *add_node(struct topology *topology, enum ibv_node_type type, unsigned int ports,
		      unsigned int line);
void add_cable(struct node *a, unsigned int a_port, struct node *b, unsigned int b_port,
	       unsigned int line);
void choose_topology(struct topology *topology, const char *word, unsigned int adapters);
void free_topology(struct topology *topology);

/* file.c */
void read_topology(struct topology *topology, const char *path);

/* load.c */
void add_adapter(const struct adapter_order *order);
void load_topology(struct topology *topology, const struct adapter_order *first);

/* nodes.c */
struct json_object *dump_nodes(const char *device);
struct json_object *find_node_named(struct json_object *nodes, const char *word);
unsigned int plug_cables(const char *device, struct json_object *node, struct json_object *peer,
			 unsigned int port, bool in);
void plug_adapter(const char *device, bool in);
void print_dot(const char *fabric, struct json_object *nodes);

#endif
