// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The netlink operations on a fabric's nodes and cables. */
#include "fabric/cable.h"
#include "fabric/fabrics.h"
#include "fabric/topology.h"
#include "manage/device.h"
#include "manage/netlink/clients.h"

#define RIVET_VENDOR_ID_MASK GENMASK(23, 0)

static const struct nla_policy node_policy[RIVET_NODE_A_MTU + 1] = {
	[RIVET_NODE_A_TYPE] = NLA_POLICY_RANGE(NLA_U32, RDMA_NODE_IB_CA, RDMA_NODE_IB_ROUTER),
	[RIVET_NODE_A_PORTS] = NLA_POLICY_RANGE(NLA_U32, 1, RIVET_MAX_NODE_PORTS),
	[RIVET_NODE_A_PORT] = NLA_POLICY_RANGE(NLA_U32, 1, RIVET_MAX_NODE_PORTS),
	[RIVET_NODE_A_GUID] = { .type = NLA_U64 },
	[RIVET_NODE_A_PORT_GUID] = { .type = NLA_U64 },
	[RIVET_NODE_A_SYSTEM_GUID] = { .type = NLA_U64 },
	[RIVET_NODE_A_DESCRIPTION] = { .type = NLA_BINARY, .len = IB_DEVICE_NODE_DESC_MAX },
	[RIVET_NODE_A_LID] = { .type = NLA_U32 },
	[RIVET_NODE_A_VENDOR_ID] = { .type = NLA_U32 },
	[RIVET_NODE_A_DEVICE_ID] = { .type = NLA_U32 },
	[RIVET_NODE_A_MTU] = NLA_POLICY_RANGE(NLA_U32, IB_MTU_256, IB_MTU_4096),
};

const struct nla_policy rivet_nl_cable_policy[RIVET_CABLE_A_LINK + 1] = {
	[RIVET_CABLE_A_NODE] = { .type = NLA_U32 },
	[RIVET_CABLE_A_PORT] = { .type = NLA_U32 },
	[RIVET_CABLE_A_PEER_NODE] = { .type = NLA_U32 },
	[RIVET_CABLE_A_PEER_PORT] = { .type = NLA_U32 },
	[RIVET_CABLE_A_LINK] = NLA_POLICY_MAX(NLA_U32, RIVET_LINK_UNPLUGGED),
};

static int read_ids(struct nlattr **data, struct rivet_node_spec *spec,
		    struct netlink_ext_ack *extack)
{
	u64 guid = rivet_nl_number_or(data[RIVET_NODE_A_GUID], 0);
	u32 lid = rivet_nl_number_or(data[RIVET_NODE_A_LID], 0);
	u32 vendor = rivet_nl_number_or(data[RIVET_NODE_A_VENDOR_ID], RIVET_VENDOR_ID);
	u32 device = rivet_nl_number_or(data[RIVET_NODE_A_DEVICE_ID],
					spec->port ? RIVET_PART_ID : RIVET_SWITCH_PART_ID);

	spec->guid = cpu_to_be64(guid);
	spec->port_guid = cpu_to_be64(rivet_nl_number_or(data[RIVET_NODE_A_PORT_GUID], guid));
	spec->system_guid = cpu_to_be64(rivet_nl_number_or(data[RIVET_NODE_A_SYSTEM_GUID], guid));
	if (!spec->guid || !spec->port_guid)
		return rivet_nl_refuse(extack, NULL, "A node and its port need GUIDs other than 0");
	if (lid >= RIVET_FIRST_MULTICAST_LID)
		return rivet_nl_refuse(extack, data[RIVET_NODE_A_LID], "That is no unicast LID");
	if (vendor > RIVET_VENDOR_ID_MASK || device > U16_MAX)
		return rivet_nl_refuse(extack, NULL, "A vendor ID has 24 bits, and a device ID 16");

	spec->lid = lid;
	spec->vendor_id = vendor;
	spec->device_id = device;
	return 0;
}

int rivet_nl_read_node(const struct nlattr *entry, struct rivet_node_spec *spec,
		       struct netlink_ext_ack *extack)
{
	struct nlattr *data[ARRAY_SIZE(node_policy)];
	int err = nla_parse_nested(data, RIVET_NODE_A_MTU, entry, node_policy, extack);

	if (err)
		return err;

	*spec = (struct rivet_node_spec){
		.type = rivet_nl_number_or(data[RIVET_NODE_A_TYPE], 0),
		.ports = rivet_nl_number_or(data[RIVET_NODE_A_PORTS], 0),
		.port = rivet_nl_number_or(data[RIVET_NODE_A_PORT], 0),
		.mtu_cap = rivet_nl_number_or(data[RIVET_NODE_A_MTU], IB_MTU_4096),
	};
	if (!spec->type || !spec->ports)
		return rivet_nl_refuse(extack, entry, "A node needs a type and a count of ports");
	if (spec->type == RDMA_NODE_IB_SWITCH ? spec->port :
						!spec->port || spec->port > spec->ports)
		return rivet_nl_refuse(extack, entry,
				       "A node must name one of its ports, unless it is a switch");
	if (data[RIVET_NODE_A_DESCRIPTION])
		nla_memcpy(spec->description, data[RIVET_NODE_A_DESCRIPTION],
			   sizeof(spec->description));
	return read_ids(data, spec, extack);
}

static int add_node(struct rivet_subnet *subnet, const struct nlattr *entry,
		    struct netlink_ext_ack *extack)
{
	struct rivet_node_spec spec;
	int err = rivet_nl_read_node(entry, &spec, extack) ?:
		  PTR_ERR_OR_ZERO(rivet_subnet_add_node(subnet, &spec));

	if (err == -ENOSPC)
		NL_SET_ERR_MSG_ATTR(extack, entry, "The fabric has no room for that node");
	return err;
}

/* Returns the port that two attributes name, or NULL. */
static struct rivet_link_end *named_port(struct rivet_subnet *subnet, const struct nlattr *node,
					 const struct nlattr *port)
{
	if (!node || !port || nla_get_u32(node) >= subnet->count)
		return NULL;
	return rivet_node_port(subnet->nodes[nla_get_u32(node)], nla_get_u32(port));
}

static int add_cable(struct rivet_subnet *subnet, const struct nlattr *entry,
		     struct netlink_ext_ack *extack)
{
	struct nlattr *data[RIVET_CABLE_A_PEER_PORT + 1];
	struct rivet_link_end *a, *b;
	int err;

	err = nla_parse_nested(data, RIVET_CABLE_A_PEER_PORT, entry, rivet_nl_cable_policy, extack);
	if (err)
		return err;
	a = named_port(subnet, data[RIVET_CABLE_A_NODE], data[RIVET_CABLE_A_PORT]);
	b = named_port(subnet, data[RIVET_CABLE_A_PEER_NODE], data[RIVET_CABLE_A_PEER_PORT]);
	if (!a || !b || a == b)
		return rivet_nl_refuse(extack, entry, "A cable needs two ports of the fabric");
	if (rivet_end_peer(a) || rivet_end_peer(b))
		return rivet_nl_refuse(extack, entry, "One of the ports has a cable already");

	err = rivet_subnet_add_cable(a, b);
	if (err)
		return err;
	/* A device that is still being registered keeps its port unplugged. */
	if (a->unplugged || b->unplugged)
		rivet_cable_pull(a->unplugged ? b : a, true);
	rivet_cable_train(a);
	return 0;
}

static int add_each(struct rivet_subnet *subnet, const struct nlattr *list,
		    int (*add)(struct rivet_subnet *, const struct nlattr *,
			       struct netlink_ext_ack *),
		    struct netlink_ext_ack *extack)
{
	const struct nlattr *entry;
	int left, err;

	if (!list)
		return 0;
	nla_for_each_nested(entry, list, left) {
		if (nla_type(entry) != RIVET_LIST_A_ENTRY)
			return rivet_nl_refuse(extack, entry, "A list holds only entries");
		err = add(subnet, entry, extack);
		if (err)
			return err;
		cond_resched();
	}
	return left ? rivet_nl_refuse(extack, list, "The list ends within an entry") : 0;
}

static struct rivet_subnet *subnet_of(struct ib_device *ibdev, struct netlink_ext_ack *extack)
{
	const struct rivet_node *node = to_rivet_port(ibdev)->node;

	if (!node)
		NL_SET_ERR_MSG(extack, "A RoCE device is on no fabric");
	return node ? node->subnet : NULL;
}

int rivet_nl_extend_fabric(struct ib_device *ibdev, struct nlattr **data,
			   struct netlink_ext_ack *extack)
{
	struct rivet_subnet *subnet = subnet_of(ibdev, extack);
	int err;

	if (!subnet)
		return -EOPNOTSUPP;
	if (subnet->plain)
		return rivet_nl_refuse(extack, NULL, "The fabric was made without a topology");

	mutex_lock(&subnet->lock);
	err = add_each(subnet, data[RIVET_FABRIC_A_NODES], add_node, extack) ?:
	      add_each(subnet, data[RIVET_FABRIC_A_CABLES], add_cable, extack);
	mutex_unlock(&subnet->lock);
	return err;
}

/* In a plain fabric, a node that a device has left is only kept for the next one. */
static bool exists(const struct rivet_node *node)
{
	return node->sw || node->port || !node->subnet->plain;
}

static const struct rivet_link_end *cabled_to(const struct rivet_link_end *end)
{
	const struct rivet_link_end *peer = end ? rivet_end_peer(end) : NULL;

	return peer && exists(end->node) && exists(peer->node) ? peer : NULL;
}

int rivet_nl_plug_cable(struct ib_device *ibdev, struct nlattr **data,
			struct netlink_ext_ack *extack)
{
	struct rivet_subnet *subnet = subnet_of(ibdev, extack);
	const struct nlattr *link = data[RIVET_CABLE_A_LINK];
	struct rivet_link_end *end;
	int err = 0;

	if (!subnet)
		return -EOPNOTSUPP;
	if (!link)
		return rivet_nl_refuse(extack, NULL, "The state of the link is missing");

	mutex_lock(&subnet->lock);
	end = named_port(subnet, data[RIVET_CABLE_A_NODE], data[RIVET_CABLE_A_PORT]);
	if (cabled_to(end))
		rivet_cable_pull(end, nla_get_u32(link) == RIVET_LINK_UNPLUGGED);
	else
		err = rivet_nl_refuse(extack, NULL, "No cable is at that port");
	mutex_unlock(&subnet->lock);
	return err;
}

static int put_cables(struct sk_buff *skb, struct rivet_node *node)
{
	struct nlattr *list = nla_nest_start(skb, RIVET_NODE_A_CABLES), *entry;
	const struct rivet_link_end *end, *peer;
	u32 number;

	if (!list)
		return -EMSGSIZE;
	for (number = 1; number <= node->spec.ports; number++) {
		end = rivet_node_port(node, number);
		peer = cabled_to(end);
		if (!peer)
			continue;
		entry = nla_nest_start(skb, RIVET_LIST_A_ENTRY);
		if (!entry || nla_put_u32(skb, RIVET_CABLE_A_NODE, node->index) ||
		    nla_put_u32(skb, RIVET_CABLE_A_PORT, number) ||
		    nla_put_u32(skb, RIVET_CABLE_A_PEER_NODE, peer->node->index) ||
		    nla_put_u32(skb, RIVET_CABLE_A_PEER_PORT, peer->number) ||
		    nla_put_u32(skb, RIVET_CABLE_A_LINK, rivet_cable_state(end)))
			return -EMSGSIZE;
		nla_nest_end(skb, entry);
	}
	nla_nest_end(skb, list);
	return 0;
}

static int put_node(struct rivet_nl_dump *dump, struct rivet_node *node)
{
	const struct rivet_node_spec *spec = &node->spec;
	char name[IB_DEVICE_NAME_MAX] = "";
	struct sk_buff *skb = dump->skb;

	if (node->ibdev && rivet_device_is_visible(node->ibdev, dump->net))
		strscpy(name, node->ibdev->name, sizeof(name));

	if (nla_put_u32(skb, RIVET_NODE_A_NUMBER, node->index) ||
	    nla_put_u32(skb, RIVET_NODE_A_TYPE, spec->type) ||
	    nla_put_u32(skb, RIVET_NODE_A_PORTS, spec->ports) ||
	    rivet_nl_put_nonzero(skb, RIVET_NODE_A_PORT, spec->port) ||
	    rivet_nl_put_u64(skb, RIVET_NODE_A_GUID, be64_to_cpu(spec->guid)) ||
	    rivet_nl_put_u64(skb, RIVET_NODE_A_PORT_GUID, be64_to_cpu(spec->port_guid)) ||
	    rivet_nl_put_u64(skb, RIVET_NODE_A_SYSTEM_GUID, be64_to_cpu(spec->system_guid)) ||
	    nla_put(skb, RIVET_NODE_A_DESCRIPTION,
		    strnlen(node->description, sizeof(node->description)), node->description) ||
	    rivet_nl_put_nonzero(skb, RIVET_NODE_A_LID, node->lid) ||
	    (*name && nla_put_string(skb, RIVET_NODE_A_DEVICE, name)))
		return -EMSGSIZE;
	return put_cables(skb, node);
}

int rivet_nl_dump_nodes(struct rivet_nl_dump *dump)
{
	struct rivet_subnet *subnet = subnet_of(dump->ibdev, NULL);
	struct rivet_node *node;
	int err = 0;

	if (!subnet)
		return 0;

	mutex_lock(&subnet->lock);
	while (!err && dump->cursor < subnet->count) {
		node = subnet->nodes[dump->cursor];
		if (exists(node))
			err = rivet_nl_end_record(dump, rivet_nl_begin_record(dump) ?:
							put_node(dump, node));
		dump->cursor += !err;
	}
	mutex_unlock(&subnet->lock);
	return err;
}
