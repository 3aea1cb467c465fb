// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The netlink client that lists devices, changes their settings, and adds RoCE devices. */
#include "manage/device.h"
#include "manage/netlink/clients.h"
#include "objects/port/gids.h"

static const struct nla_policy settings_policy[RIVET_DEVICE_A_HOST + 1] = {
	[RIVET_DEVICE_A_DIRECT] = NLA_POLICY_MAX(NLA_U32, RIVET_DIRECT_CROSS_NETNS),
	[RIVET_DEVICE_A_ACK_DELAY] = NLA_POLICY_MAX(NLA_U32, RIVET_MAX_ACK_DELAY),
	[RIVET_DEVICE_A_MODEL] = NLA_POLICY_NESTED(rivet_nl_model_policy),
	[RIVET_DEVICE_A_HOST] = { .type = NLA_NESTED },
};

static const struct nla_policy add_policy[RIVET_DEVICE_A_HOST + 1] = {
	[RIVET_DEVICE_A_IFNAME] = { .type = NLA_NUL_STRING, .len = IFNAMSIZ - 1 },
	[RIVET_DEVICE_A_MODEL] = NLA_POLICY_NESTED(rivet_nl_model_policy),
	[RIVET_DEVICE_A_HOST] = NLA_POLICY_NESTED(rivet_nl_host_policy),
};

/* Sets @name to that of a netdev in @net on which @port has a GID, or to "" if there is none. */
static void find_netdev(const struct rivet_port *port, const struct net *net, char *name)
{
	const struct rivet_gid *gid;

	rivet_section_enter();
	gid = rivet_port_gid_in(port, net->net_cookie, RIVET_ANY_VRF, 0);
	strscpy(name, gid ? gid->ndev->name : "", IFNAMSIZ);
	rivet_section_exit();
}

static int put_record(struct rivet_nl_dump *dump)
{
	const struct rivet_port *port = &to_rivet_device(dump->ibdev)->port;
	struct sk_buff *skb = dump->skb;
	struct rivet_model model;
	char name[IFNAMSIZ];

	rivet_model_get(to_rivet_device(dump->ibdev), &model);
	find_netdev(port, dump->net, name);
	if (nla_put_u32(skb, RIVET_DEVICE_A_DIRECT, READ_ONCE(port->direct)) ||
	    nla_put_u32(skb, RIVET_DEVICE_A_STATE, port->ops->state(port)) ||
	    nla_put_u32(skb, RIVET_DEVICE_A_MTU, ib_mtu_enum_to_int(READ_ONCE(port->mtu))) ||
	    nla_put_u32(skb, RIVET_DEVICE_A_FAULTS, READ_ONCE(port->rules.count)) ||
	    nla_put_u32(skb, RIVET_DEVICE_A_ACK_DELAY, model.limits.ack_delay) ||
	    rivet_nl_put_model(skb, RIVET_DEVICE_A_MODEL, &model) ||
	    rivet_nl_put_host(skb, RIVET_DEVICE_A_HOST, port) ||
	    (READ_ONCE(port->unplugged) && nla_put_flag(skb, RIVET_DEVICE_A_UNPLUGGED)) ||
	    (to_rivet_device(dump->ibdev)->added && nla_put_flag(skb, RIVET_DEVICE_A_ADDED)) ||
	    (*name && nla_put_string(skb, RIVET_DEVICE_A_IFNAME, name)))
		return -EMSGSIZE;
	return 0;
}

static int dump_device(struct rivet_nl_dump *dump)
{
	return rivet_nl_end_record(dump, rivet_nl_begin_record(dump) ?: put_record(dump));
}

static int set_model(struct rivet_device *dev, const struct nlattr *nest,
		     struct netlink_ext_ack *extack)
{
	struct rivet_model model;
	int err = rivet_nl_read_model(nest, &model, extack) ?: rivet_model_set(dev, &model);

	if (err == -EBUSY)
		NL_SET_ERR_MSG(extack, "The device is in use, so its model cannot change");
	return err;
}

/* The model is set first because only that step can fail. So a failure changes no setting. */
static int set_device(struct ib_device *ibdev, struct nlattr **data,
		      struct netlink_ext_ack *extack)
{
	const struct nlattr *direct = data[RIVET_DEVICE_A_DIRECT];
	const struct nlattr *ack_delay = data[RIVET_DEVICE_A_ACK_DELAY];
	const struct nlattr *model = data[RIVET_DEVICE_A_MODEL];
	const struct nlattr *host = data[RIVET_DEVICE_A_HOST];
	struct rivet_device *dev = to_rivet_device(ibdev);
	struct rivet_host_link link;
	int err;

	if (!direct && !ack_delay && !model && !host) {
		NL_SET_ERR_MSG(extack, "A change must name a setting");
		return -EINVAL;
	}
	if (direct && !dev->port.ndev) {
		NL_SET_ERR_MSG(extack, "An InfiniBand adapter has only the direct path");
		return -EOPNOTSUPP;
	}
	err = host ? rivet_nl_read_link(host, &dev->port, &link, extack) : 0;
	if (!err && model)
		err = set_model(dev, model, extack);
	if (err)
		return err;
	if (host)
		rivet_nl_set_link(&dev->port, &link);
	if (direct)
		WRITE_ONCE(dev->port.direct, nla_get_u32(direct));
	if (ack_delay)
		rivet_model_set_ack_delay(dev, nla_get_u32(ack_delay));
	return 0;
}

/*
 * Does what `rdma link add` does, but gives the device its model from the start. Programs
 * and modules that wait for new devices could otherwise start to use it, and then its model
 * could no longer change.
 */
static int add_device(const char *name, struct net *net, struct nlattr **data,
		      struct netlink_ext_ack *extack)
{
	const struct nlattr *ifname = data[RIVET_DEVICE_A_IFNAME];
	struct rivet_model model;
	struct rivet_device_spec spec = { .name = name, .net = net, .model = &model };
	struct net_device *ndev;
	int err;

	err = rivet_nl_check_name(name, extack) ?:
	      rivet_nl_read_model(data[RIVET_DEVICE_A_MODEL], &model, extack) ?:
	      rivet_nl_read_host(data[RIVET_DEVICE_A_HOST], &spec, extack);
	if (err)
		return err;
	ndev = ifname ? dev_get_by_name(net, nla_data(ifname)) : NULL;
	if (!ndev) {
		NL_SET_ERR_MSG(extack, "A new device must name a netdev that exists");
		return -ENODEV;
	}

	err = rivet_netdev_add(&spec, ndev);
	dev_put(ndev);
	if (err == -EEXIST)
		NL_SET_ERR_MSG(extack, "The netdev has a rivet device already");
	else if (err == -ENFILE)
		NL_SET_ERR_MSG(extack, "An RDMA device has that name");
	else if (err == -EADDRINUSE)
		NL_SET_ERR_MSG(extack, "UDP port 4791 is taken");
	return err;
}

static const struct rivet_nl_op ops[] = {
	[RIVET_DEVICE_OP_LIST] = { .dump = dump_device },
	[RIVET_DEVICE_OP_SET] = {
		.change = set_device,
		.policy = settings_policy,
		.max_attr = RIVET_DEVICE_A_HOST,
	},
	[RIVET_DEVICE_OP_ADD] = {
		.create = add_device,
		.policy = add_policy,
		.max_attr = RIVET_DEVICE_A_HOST,
	},
};

int rivet_nl_add_devices(void)
{
	return rivet_nl_add_client(RIVET_NL_DEVICES, ops, ARRAY_SIZE(ops));
}
