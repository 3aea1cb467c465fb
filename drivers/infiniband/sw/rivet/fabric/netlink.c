// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The netlink client that lists and adds InfiniBand adapters. */
#include "fabric/cable.h"
#include "fabric/fabrics.h"
#include "manage/device.h"
#include "manage/netlink/clients.h"

static const struct nla_policy add_policy[RIVET_FABRIC_A_NODES + 1] = {
	[RIVET_FABRIC_A_NAME] = { .type = NLA_NUL_STRING, .len = RIVET_MAX_FABRIC_NAME },
	[RIVET_FABRIC_A_MODEL] = NLA_POLICY_NESTED(rivet_nl_model_policy),
	[RIVET_FABRIC_A_HOST] = NLA_POLICY_NESTED(rivet_nl_host_policy),
	[RIVET_FABRIC_A_NODE] = { .type = NLA_U32 },
	[RIVET_FABRIC_A_NODES] = { .type = NLA_NESTED },
};

static const struct nla_policy extend_policy[RIVET_FABRIC_A_CABLES + 1] = {
	[RIVET_FABRIC_A_NODES] = { .type = NLA_NESTED },
	[RIVET_FABRIC_A_CABLES] = { .type = NLA_NESTED },
};

/* Whether a subnet manager runs on any adapter whose link is up. */
static bool is_managed(struct rivet_subnet *subnet)
{
	const struct rivet_node *node;
	u32 i;

	for (i = 0; i < subnet->count; i++) {
		node = subnet->nodes[i];
		if ((node->capabilities & IB_PORT_SM) && node->end.state != IB_PORT_DOWN)
			return true;
	}
	return false;
}

/* Adds the switch that a port is cabled to, if it is cabled to one. */
static bool put_switch(struct sk_buff *skb, const struct rivet_link_end *peer)
{
	return peer && peer->sw &&
	       (rivet_nl_put_u64(skb, RIVET_FABRIC_A_SWITCH_GUID,
				 be64_to_cpu(peer->node->spec.guid)) ||
		rivet_nl_put_nonzero(skb, RIVET_FABRIC_A_SWITCH_LID, peer->node->lid) ||
		nla_put_u32(skb, RIVET_FABRIC_A_SWITCH_PORT, peer->number));
}

static int put_record(struct sk_buff *skb, struct rivet_node *node)
{
	struct rivet_subnet *subnet = node->subnet;

	if (nla_put_string(skb, RIVET_FABRIC_A_NAME, subnet->name) ||
	    put_switch(skb, rivet_end_peer(&node->end)) ||
	    rivet_nl_put_u64(skb, RIVET_FABRIC_A_GUID, be64_to_cpu(node->spec.port_guid)) ||
	    rivet_nl_put_nonzero(skb, RIVET_FABRIC_A_LID, node->lid) ||
	    rivet_nl_put_nonzero(skb, RIVET_FABRIC_A_SM_LID, node->sm_lid) ||
	    nla_put_u32(skb, RIVET_FABRIC_A_STATE, node->end.state) ||
	    nla_put_u32(skb, RIVET_FABRIC_A_LINK, rivet_cable_state(&node->end)) ||
	    (is_managed(subnet) && nla_put_flag(skb, RIVET_FABRIC_A_MANAGED)))
		return -EMSGSIZE;
	return 0;
}

static int dump_adapter(struct rivet_nl_dump *dump)
{
	struct rivet_node *node = to_rivet_port(dump->ibdev)->node;
	int err;

	if (!node)
		return 0;

	mutex_lock(&node->subnet->lock);
	err = rivet_nl_end_record(dump, rivet_nl_begin_record(dump) ?: put_record(dump->skb, node));
	mutex_unlock(&node->subnet->lock);
	return err;
}

/* The list of a new adapter has just the node whose place that adapter takes. */
static int read_first_node(const struct nlattr *list, struct rivet_node_spec *first,
			   struct netlink_ext_ack *extack)
{
	const struct nlattr *entry = nla_data(list);

	if (!nla_ok(entry, nla_len(list)) || nla_total_size(nla_len(entry)) < nla_len(list))
		return rivet_nl_refuse(extack, list, "A new adapter brings exactly one node");
	return rivet_nl_read_node(entry, first, extack);
}

static int add_adapter(const char *name, struct net *net, struct nlattr **data,
		       struct netlink_ext_ack *extack)
{
	const struct nlattr *given = data[RIVET_FABRIC_A_NAME], *list = data[RIVET_FABRIC_A_NODES];
	struct rivet_model model;
	struct rivet_node_spec first;
	struct rivet_device_spec spec = { .name = name, .net = net, .model = &model };
	const struct rivet_placement place = {
		.fabric = given ? nla_data(given) : RIVET_DEFAULT_FABRIC,
		.first = list ? &first : NULL,
		.node = rivet_nl_number_or(data[RIVET_FABRIC_A_NODE], RIVET_ANY_NODE),
	};

	return rivet_nl_check_name(name, extack) ?: rivet_nl_check_name(place.fabric, extack) ?:
	       rivet_nl_read_model(data[RIVET_FABRIC_A_MODEL], &model, extack) ?:
	       rivet_nl_read_host(data[RIVET_FABRIC_A_HOST], &spec, extack) ?:
	       (list ? read_first_node(list, &first, extack) : 0) ?:
	       rivet_adapter_add(&spec, &place, extack);
}

static const struct rivet_nl_op ops[] = {
	[RIVET_FABRIC_OP_LIST] = { .dump = dump_adapter },
	[RIVET_FABRIC_OP_ADD] = {
		.create = add_adapter,
		.policy = add_policy,
		.max_attr = RIVET_FABRIC_A_NODES,
	},
	[RIVET_FABRIC_OP_NODES] = {
		.dump = rivet_nl_dump_nodes,
		.max_record = RIVET_NODE_RECORD_BYTES,
	},
	[RIVET_FABRIC_OP_EXTEND] = {
		.change = rivet_nl_extend_fabric,
		.policy = extend_policy,
		.max_attr = RIVET_FABRIC_A_CABLES,
	},
	[RIVET_FABRIC_OP_PLUG] = {
		.change = rivet_nl_plug_cable,
		.policy = rivet_nl_cable_policy,
		.max_attr = RIVET_CABLE_A_LINK,
	},
};

int rivet_nl_add_fabrics(void)
{
	return rivet_nl_add_client(RIVET_NL_FABRICS, ops, ARRAY_SIZE(ops));
}
