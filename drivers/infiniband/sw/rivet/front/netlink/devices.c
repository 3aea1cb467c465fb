// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The devices client: each device, and its settings. */
#include "front/device.h"
#include "front/netlink/clients.h"
#include "objects/port/gids.h"
#include "objects/port/subnet.h"

static const struct nla_policy settings_policy[RIVET_DEVICE_A_ACK_DELAY + 1] = {
	[RIVET_DEVICE_A_DIRECT] = NLA_POLICY_MAX(NLA_U32, RIVET_DIRECT_CROSS_NETNS),
	[RIVET_DEVICE_A_ACK_DELAY] = NLA_POLICY_MAX(NLA_U32, RIVET_MAX_ACK_DELAY),
};

/* The netdev through which the reader's namespace has the port, or "". */
static void find_netdev(const struct rivet_port *port, const struct net *net, char *name)
{
	const struct rivet_gid *gid;

	rivet_section_enter();
	gid = rivet_port_gid_in(port, net->net_cookie, 0);
	strscpy(name, gid ? gid->ndev->name : "", IFNAMSIZ);
	rivet_section_exit();
}

static enum ib_port_state state_of(const struct rivet_port *port)
{
	if (port->node)
		return READ_ONCE(port->node->end.state);
	return READ_ONCE(port->active) ? IB_PORT_ACTIVE : IB_PORT_DOWN;
}

static int put_record(struct rivet_nl_dump *dump)
{
	const struct rivet_port *port = &to_rivet_device(dump->ibdev)->port;
	struct sk_buff *skb = dump->skb;
	char name[IFNAMSIZ];

	find_netdev(port, dump->net, name);
	if (nla_put_u32(skb, RIVET_DEVICE_A_DIRECT, READ_ONCE(port->direct)) ||
	    nla_put_u32(skb, RIVET_DEVICE_A_STATE, state_of(port)) ||
	    nla_put_u32(skb, RIVET_DEVICE_A_MTU, ib_mtu_enum_to_int(READ_ONCE(port->mtu))) ||
	    nla_put_u32(skb, RIVET_DEVICE_A_FAULTS, READ_ONCE(port->rules.count)) ||
	    nla_put_u32(skb, RIVET_DEVICE_A_ACK_DELAY, READ_ONCE(port->limits.ack_delay)) ||
	    (READ_ONCE(port->unplugged) && nla_put_flag(skb, RIVET_DEVICE_A_UNPLUGGED)) ||
	    (*name && nla_put_string(skb, RIVET_DEVICE_A_IFNAME, name)))
		return -EMSGSIZE;
	return 0;
}

static int dump_device(struct rivet_nl_dump *dump)
{
	return rivet_nl_end_record(dump, rivet_nl_begin_record(dump) ?: put_record(dump));
}

static int set_device(struct ib_device *ibdev, struct nlattr **data,
		      struct netlink_ext_ack *extack)
{
	const struct nlattr *direct = data[RIVET_DEVICE_A_DIRECT];
	const struct nlattr *ack_delay = data[RIVET_DEVICE_A_ACK_DELAY];
	struct rivet_port *port = to_rivet_port(ibdev);

	if (!direct && !ack_delay) {
		NL_SET_ERR_MSG(extack, "A change must name a setting");
		return -EINVAL;
	}
	if (direct && port->node) {
		NL_SET_ERR_MSG(extack, "An InfiniBand adapter has only the direct path");
		return -EOPNOTSUPP;
	}
	if (direct)
		WRITE_ONCE(port->direct, nla_get_u32(direct));
	if (ack_delay) {
		WRITE_ONCE(port->limits.ack_delay, nla_get_u32(ack_delay));
		/* Kernel consumers read the copy that the core made at registration. */
		WRITE_ONCE(ibdev->attrs.local_ca_ack_delay, nla_get_u32(ack_delay));
	}
	return 0;
}

static const struct rivet_nl_op ops[] = {
	[RIVET_DEVICE_OP_LIST] = { .dump = dump_device },
	[RIVET_DEVICE_OP_SET] = {
		.change = set_device,
		.policy = settings_policy,
		.max_attr = RIVET_DEVICE_A_ACK_DELAY,
	},
};

int rivet_nl_add_devices(void)
{
	return rivet_nl_add_client(RIVET_NL_DEVICES, ops, ARRAY_SIZE(ops));
}
