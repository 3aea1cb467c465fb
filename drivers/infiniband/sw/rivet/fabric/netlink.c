// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The netlink client that lists and adds InfiniBand adapters. */
#include "fabric/cable.h"
#include "fabric/fabrics.h"
#include "manage/device.h"
#include "manage/netlink/clients.h"

static const struct nla_policy add_policy[RIVET_FABRIC_A_MODEL + 1] = {
	[RIVET_FABRIC_A_NAME] = { .type = NLA_NUL_STRING, .len = RIVET_MAX_FABRIC_NAME },
	[RIVET_FABRIC_A_MODEL] = NLA_POLICY_NESTED(rivet_nl_model_policy),
};

/* Whether a subnet manager runs on any adapter whose link is up. */
static bool is_managed(struct rivet_subnet *subnet)
{
	const struct rivet_node *node;
	int sw_port;

	for (sw_port = 1; sw_port < RIVET_SW_PORTS; sw_port++) {
		node = rivet_subnet_node(subnet, sw_port);
		if (node && (node->capabilities & IB_PORT_SM) && node->end.state != IB_PORT_DOWN)
			return true;
	}
	return false;
}

static int put_record(struct sk_buff *skb, struct rivet_node *node)
{
	struct rivet_subnet *subnet = node->subnet;

	if (nla_put_string(skb, RIVET_FABRIC_A_NAME, subnet->name) ||
	    rivet_nl_put_u64(skb, RIVET_FABRIC_A_SWITCH_GUID,
			     be64_to_cpu(rivet_node_guid(&subnet->own))) ||
	    rivet_nl_put_nonzero(skb, RIVET_FABRIC_A_SWITCH_LID, subnet->own.lid) ||
	    nla_put_u32(skb, RIVET_FABRIC_A_SWITCH_PORT, node->sw_port) ||
	    rivet_nl_put_u64(skb, RIVET_FABRIC_A_GUID, be64_to_cpu(rivet_node_guid(node))) ||
	    rivet_nl_put_nonzero(skb, RIVET_FABRIC_A_LID, node->lid) ||
	    rivet_nl_put_nonzero(skb, RIVET_FABRIC_A_SM_LID, node->sm_lid) ||
	    nla_put_u32(skb, RIVET_FABRIC_A_STATE, node->end.state) ||
	    nla_put_u32(skb, RIVET_FABRIC_A_LINK, rivet_cable_state(node)) ||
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

static int add_adapter(const char *name, struct net *net, struct nlattr **data,
		       struct netlink_ext_ack *extack)
{
	const struct nlattr *given = data[RIVET_FABRIC_A_NAME];
	const char *fabric = given ? nla_data(given) : RIVET_DEFAULT_FABRIC;
	struct rivet_model model;

	return rivet_nl_check_name(name, extack) ?: rivet_nl_check_name(fabric, extack) ?:
	       rivet_nl_read_model(data[RIVET_FABRIC_A_MODEL], &model, extack) ?:
	       rivet_adapter_add(name, fabric, net, &model, extack);
}

static const struct rivet_nl_op ops[] = {
	[RIVET_FABRIC_OP_LIST] = { .dump = dump_adapter },
	[RIVET_FABRIC_OP_ADD] = {
		.create = add_adapter,
		.policy = add_policy,
		.max_attr = RIVET_FABRIC_A_MODEL,
	},
};

int rivet_nl_add_fabrics(void)
{
	return rivet_nl_add_client(RIVET_NL_FABRICS, ops, ARRAY_SIZE(ops));
}
