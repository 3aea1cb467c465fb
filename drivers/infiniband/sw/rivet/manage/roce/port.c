// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A RoCE port's attributes, and its GID and P_Key tables. */
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#include "manage/agents/agents.h"
#include "manage/device.h"
#include "objects/port/gids.h"
#include "transport/choice.h"
#include "transport/wire/wire.h"

/* The data path indexes port->gids with sgid_index unchecked, so every value must be valid. */
static_assert(RIVET_MAX_GIDS ==
	      1 << BITS_PER_TYPE(((struct rivet_av *)0)->sgid_index));

/* PortInfo's violation counters have 16 bits, and saturate. */
static u32 violations(struct rivet_port *port, enum rivet_counter counter)
{
	return min_t(u64, rivet_event_total(&port->counters, counter), U16_MAX);
}

/*
 * Unless namespaces are exclusive, the RDMA core makes three files in sysfs for each entry of
 * each device, in each namespace. In a cluster that grows with the square of the hosts.
 */
static int gid_table_length(struct ib_device *ibdev)
{
	return to_rivet_port(ibdev)->host.cluster ? RIVET_CLUSTER_GIDS : RIVET_MAX_GIDS;
}

static int rivet_modify_port(struct ib_device *ibdev, u32 port_num, int mask,
			     struct ib_port_modify *change)
{
	return rivet_change_agent_caps(to_rivet_device(ibdev), mask, change,
				       IB_PORT_CM_SUP | IB_PORT_DEVICE_MGMT_SUP);
}

static int rivet_query_port(struct ib_device *ibdev, u32 port_num,
			    struct ib_port_attr *attr)
{
	struct rivet_port *port = to_rivet_port(ibdev);

	*attr = (struct ib_port_attr){
		.state = IB_PORT_DOWN,
		.phys_state = IB_PORT_PHYS_STATE_DISABLED,
		.max_mtu = IB_MTU_4096,
		.active_mtu = READ_ONCE(port->mtu),
		.gid_tbl_len = gid_table_length(ibdev),
		.ip_gids = true,
		.pkey_tbl_len = 1,
		.port_cap_flags = IB_PORT_CM_SUP | rivet_agent_caps(to_rivet_device(ibdev)),
		.max_msg_sz = READ_ONCE(port->limits.max_msg_sz),
		.bad_pkey_cntr = violations(port, RIVET_C_drop_bad_pkey),
		.qkey_viol_cntr = violations(port, RIVET_C_drop_bad_qkey),
		.max_vl_num = 1,
		/* Always 100 Gb/s: the netdev's speed does not limit the direct path. */
		.active_width = IB_WIDTH_4X,
		.active_speed = IB_SPEED_EDR,
	};

	if (READ_ONCE(port->active)) {
		attr->state = IB_PORT_ACTIVE;
		attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	} else if (READ_ONCE(port->enabled)) {
		attr->phys_state = IB_PORT_PHYS_STATE_POLLING;
	}
	return 0;
}

static int rivet_port_immutable(struct ib_device *ibdev, u32 port_num,
				struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
	immutable->gid_tbl_len = gid_table_length(ibdev);
	immutable->pkey_tbl_len = 1;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static enum rdma_link_layer rivet_link_layer(struct ib_device *ibdev,
					     u32 port_num)
{
	return IB_LINK_LAYER_ETHERNET;
}

static int rivet_query_pkey(struct ib_device *ibdev, u32 port_num, u16 index,
			    u16 *pkey)
{
	if (index)
		return -EINVAL;

	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

static int rivet_add_gid(const struct ib_gid_attr *attr, void **context)
{
	/* The core holds the netdev from before this call until after del_gid. */
	struct net_device *ndev = rcu_dereference_protected(attr->ndev, true);
	struct rivet_port *port = to_rivet_port(attr->device);
	struct rivet_gid *gid;
	int err;

	gid = kzalloc(sizeof(*gid), GFP_KERNEL);
	if (!gid)
		return -ENOMEM;

	gid->addr = attr->gid;
	gid->port = port;
	gid->ndev = ndev;
	gid->attr = attr;
	gid->on_upper = ndev != port->ndev;
	err = rivet_wire_add_gid(gid);
	if (err) {
		kfree(gid);
		return err;
	}

	*context = gid;
	rcu_assign_pointer(port->gids[attr->index], gid);
	rivet_gid_publish(gid);
	return 0;
}

static int rivet_del_gid(const struct ib_gid_attr *attr, void **context)
{
	struct rivet_gid *gid = *context;

	rivet_gid_withdraw(gid);
	RCU_INIT_POINTER(gid->port->gids[attr->index], NULL);
	rivet_wire_remove_gid(gid);
	rivet_wait_sections();
	kfree(gid);
	return 0;
}

/*
 * Whether the RDMA core will find the source GID for a response to this MAD. A GID whose IP
 * address has been removed still receives packets while a QP uses it. But the core's lookup
 * no longer finds it, and the core then discards the MAD without counting it.
 */
static bool has_gid_for_response(struct ib_device *ibdev, const struct ib_wc *wc,
				 const struct ib_grh *grh)
{
	const struct ib_gid_attr *attr;
	union ib_gid sgid, dgid;

	if (ib_get_gids_from_rdma_hdr((const void *)grh, wc->network_hdr_type, &sgid, &dgid))
		return false;
	attr = rdma_find_gid_by_port(ibdev, &dgid, IB_GID_TYPE_ROCE_UDP_ENCAP, RIVET_PORT_NUM,
				     NULL);
	if (!IS_ERR(attr))
		rdma_put_gid_attr(attr);
	return !IS_ERR(attr);
}

static int rivet_process_mad(struct ib_device *ibdev, int flags, u32 port_num,
			     const struct ib_wc *wc, const struct ib_grh *grh,
			     const struct ib_mad *request, struct ib_mad *reply,
			     size_t *reply_size, u16 *reply_pkey_index)
{
	struct rivet_device *dev = to_rivet_device(ibdev);
	const struct rivet_pma pma = rivet_roce_pma(&dev->port);

	if (wc && !has_gid_for_response(ibdev, wc, grh)) {
		local_bh_disable();
		rivet_count(dev->port.counters.own, RIVET_C_drop_misaddressed);
		local_bh_enable();
	}
	return rivet_agents_respond(&pma, &dev->unit, request, reply);
}

/*
 * Without this operation the core would raise port events itself, but not for a bond.
 * netdev.c raises them for every kind of netdev.
 */
static void rivet_report_port_event(struct ib_device *ibdev, struct net_device *ndev,
				    unsigned long event)
{
}

const struct ib_device_ops rivet_roce_device_ops = {
	.add_gid = rivet_add_gid,
	.del_gid = rivet_del_gid,
	.get_link_layer = rivet_link_layer,
	.get_port_immutable = rivet_port_immutable,
	.modify_port = rivet_modify_port,
	.process_mad = rivet_process_mad,
	.query_pkey = rivet_query_pkey,
	.query_port = rivet_query_port,
	.report_port_event = rivet_report_port_event,
};

static const void *peer_gid(const struct rivet_port *port, const struct rivet_av *av)
{
	return av->dgid;
}

/* A QP that has no path yet has an sgid_index of 0, which selects the port's default GID. */
static void identify(const struct rivet_port *port, const struct rivet_av *av,
		     struct rivet_identity *id)
{
	const struct rivet_gid *gid = rcu_dereference(port->gids[av->sgid_index]);

	if (!gid)
		return;
	if (id->connected)
		id->sgid = gid->addr;
	id->net_cookie = gid->net_cookie;
	id->ifindex = READ_ONCE(gid->ndev->ifindex);
	strscpy(id->ifname, gid->ndev->name, sizeof(id->ifname));
}

static enum ib_port_state state(const struct rivet_port *port)
{
	return READ_ONCE(port->active) ? IB_PORT_ACTIVE : IB_PORT_DOWN;
}

const struct rivet_port_ops rivet_roce_port_ops = {
	.ah_type = RDMA_AH_ATTR_TYPE_ROCE,
	.pkeys = 1,
	.choose_transport = rivet_choose_roce,
	.describe_datagram = rivet_describe_roce_datagram,
	.peer_gid = peer_gid,
	.peer_port = rivet_roce_peer_port,
	.identify = identify,
	.state = state,
	.unplug = rivet_netdev_unplug,
};
