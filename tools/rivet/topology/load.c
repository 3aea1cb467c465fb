// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Makes InfiniBand adapters, and gives the fabric of the first one its topology. */
#include <string.h>

#include "topology/topology.h"

/* No node or cable needs more of a request. */
#define ENTRY_BYTES 256

/* A series of requests, which each add a list of nodes or of cables. */
struct batch {
	const char *device;
	uint16_t type;
	struct nlmsghdr *request;	/* NULL while it is empty */
	struct nlattr *data, *list;
};

static void put_node(struct nlmsghdr *request, const struct node *node, unsigned int port,
		     unsigned int mtu)
{
	struct nlattr *entry = mnl_attr_nest_start(request, RIVET_LIST_A_ENTRY);

	mnl_attr_put_u32(request, RIVET_NODE_A_TYPE, node->type);
	mnl_attr_put_u32(request, RIVET_NODE_A_PORTS, node->count);
	if (port)
		mnl_attr_put_u32(request, RIVET_NODE_A_PORT, port);
	mnl_attr_put_u64(request, RIVET_NODE_A_GUID, node->guid);
	mnl_attr_put_u64(request, RIVET_NODE_A_PORT_GUID, node->ports[port].guid);
	mnl_attr_put_u64(request, RIVET_NODE_A_SYSTEM_GUID, node->system_guid ?: node->guid);
	mnl_attr_put(request, RIVET_NODE_A_DESCRIPTION, strlen(node->description),
		     node->description);
	mnl_attr_put_u32(request, RIVET_NODE_A_LID, node->ports[port].lid);
	if (node->has_ids) {
		mnl_attr_put_u32(request, RIVET_NODE_A_VENDOR_ID, node->vendor_id);
		mnl_attr_put_u32(request, RIVET_NODE_A_DEVICE_ID, node->device_id);
	}
	if (mtu)
		mnl_attr_put_u32(request, RIVET_NODE_A_MTU, mtu);
	mnl_attr_nest_end(request, entry);
}

/* With @first, the adapter starts a new fabric, in the place of that node. */
static void make_adapter(const struct adapter_order *order, const struct node *first)
{
	static const struct name advice[] = {
		{ EEXIST, "Choose another name" }, { ENOSPC, "Start another with --fabric" }, {}
	};
	struct nlmsghdr *request = family_request(RIVET_NL_CMD_CHANGE, RIVET_NL_FABRICS,
						  RIVET_FABRIC_OP_ADD, order->name);
	struct nlattr *data = mnl_attr_nest_start(request, RIVET_NL_A_DATA), *list;

	if (order->fabric)
		mnl_attr_put_strz(request, RIVET_FABRIC_A_NAME, order->fabric);
	put_model(request, RIVET_FABRIC_A_MODEL, order->model);
	put_host(request, RIVET_FABRIC_A_HOST, order->cluster, order->host);
	if (order->node)
		mnl_attr_put_u32(request, RIVET_FABRIC_A_NODE, *order->node);
	if (first) {
		list = mnl_attr_nest_start(request, RIVET_FABRIC_A_NODES);
		put_node(request, first, 1, order->mtu);
		mnl_attr_nest_end(request, list);
	}
	mnl_attr_nest_end(request, data);
	family_change(request, NULL, advice);
}

void add_adapter(const struct adapter_order *order)
{
	make_adapter(order, NULL);
}

/* If the kernel refuses, the adapter is removed, and with it the unfinished fabric. */
static void send_batch(struct batch *batch)
{
	struct refusal refusal;

	if (!batch->request)
		return;
	mnl_attr_nest_end(batch->request, batch->list);
	mnl_attr_nest_end(batch->request, batch->data);
	if (!netlink_exchange(NETLINK_GENERIC, batch->request, NULL, NULL, &refusal)) {
		nldev_delete_named(batch->device);
		fail("cannot load the topology: %s.", refusal.reason);
	}
	batch->request = NULL;
}

/* Returns a request that has room for another entry. */
static struct nlmsghdr *room_in(struct batch *batch)
{
	if (batch->request && batch->request->nlmsg_len + ENTRY_BYTES > NETLINK_BUFFER)
		send_batch(batch);
	if (!batch->request) {
		batch->request = family_request(RIVET_NL_CMD_CHANGE, RIVET_NL_FABRICS,
						RIVET_FABRIC_OP_EXTEND, batch->device);
		batch->data = mnl_attr_nest_start(batch->request, RIVET_NL_A_DATA);
		batch->list = mnl_attr_nest_start(batch->request, batch->type);
	}
	return batch->request;
}

static uint32_t number_of(const struct node *node, unsigned int port)
{
	return node->ports[node->type == IBV_NODE_SWITCH ? 0 : port].number;
}

/* Of a cable's two ends, the one that comes first adds it. */
static void put_cable(struct batch *batch, const struct node *node, unsigned int number)
{
	const struct port *port = &node->ports[number];
	struct nlmsghdr *request;
	struct nlattr *entry;

	if (!port->peer || (port->peer == node ? port->peer_port < number :
						 port->peer->guid < node->guid))
		return;
	request = room_in(batch);
	entry = mnl_attr_nest_start(request, RIVET_LIST_A_ENTRY);
	mnl_attr_put_u32(request, RIVET_CABLE_A_NODE, number_of(node, number));
	mnl_attr_put_u32(request, RIVET_CABLE_A_PORT, number);
	mnl_attr_put_u32(request, RIVET_CABLE_A_PEER_NODE, number_of(port->peer, port->peer_port));
	mnl_attr_put_u32(request, RIVET_CABLE_A_PEER_PORT, port->peer_port);
	mnl_attr_nest_end(request, entry);
}

/* Makes the fabric, with the adapter @first in the first of the topology's places. */
void load_topology(struct topology *topology, const struct adapter_order *first)
{
	struct batch batch = { .device = first->name, .type = RIVET_FABRIC_A_NODES };
	uint32_t number = 0;

	make_adapter(first, topology->places[0]);
	for (size_t i = 0; i < topology->count; i++) {
		struct node *node = topology->nodes[i];

		for (unsigned int j = first_lid_port(node); j <= last_lid_port(node); j++) {
			if (node == topology->places[0] && j == 1)
				continue;
			node->ports[j].number = ++number;
			put_node(room_in(&batch), node, j, first->mtu);
		}
	}
	send_batch(&batch);

	batch.type = RIVET_FABRIC_A_CABLES;
	for (size_t i = 0; i < topology->count; i++)
		for (unsigned int port = 1; port <= topology->nodes[i]->count; port++)
			put_cable(&batch, topology->nodes[i], port);
	send_batch(&batch);
}
