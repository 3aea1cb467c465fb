// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Creates an InfiniBand adapter, and presents its port to the RDMA core. */
#include "fabric/cable.h"
#include "fabric/deliver.h"
#include "fabric/fabrics.h"
#include "fabric/sma.h"
#include "manage/agents/agents.h"
#include "manage/device.h"

/* The CapabilityMask bits that are always set, and those that agents may set with modify_port. */
#define RIVET_OWN_CAPS \
	(IB_PORT_TRAP_SUP | IB_PORT_SL_MAP_SUP | IB_PORT_SYS_IMAGE_GUID_SUP | \
	 IB_PORT_EXTENDED_SPEEDS_SUP | IB_PORT_CAP_MASK_NOTICE_SUP | IB_PORT_CLIENT_REG_SUP | \
	 IB_PORT_OTHER_LOCAL_CHANGES_SUP)
#define RIVET_AGENT_CAPS \
	(IB_PORT_SM | IB_PORT_SM_DISABLED | IB_PORT_CM_SUP | IB_PORT_SNMP_TUNNEL_SUP | \
	 IB_PORT_DEVICE_MGMT_SUP | IB_PORT_VENDOR_CLASS_SUP | IB_PORT_BOOT_MGMT_SUP)

static struct rivet_node *to_rivet_node(struct ib_device *ibdev)
{
	return to_rivet_port(ibdev)->node;
}

/*
 * Raises trap 144. @changes has IB_NOTICE_TRAP_*_CHG flags, or is 0 if the CapabilityMask
 * has changed. The caller holds the subnet's lock.
 */
static void report_local_change(struct rivet_node *node, u8 changes)
{
	struct ib_mad_notice_attr notice = {
		.generic_type = IB_NOTICE_TYPE_INFO,
		.details.ntc_144 = {
			.lid = cpu_to_be16(node->lid),
			.local_changes = !!changes,
			.new_cap_mask = cpu_to_be32(node->capabilities),
			.change_flags = changes,
		},
	};

	rivet_trap_change(node, changes ? RIVET_TRAP_DESCRIPTION : RIVET_TRAP_STATE,
			  be16_to_cpu(IB_NOTICE_TRAP_CAP_MASK_CHG), &notice);
}

/* Updates the port's CapabilityMask after an agent has come or gone. */
static void follow_agents(struct rivet_device *dev)
{
	struct rivet_node *node = dev->port.node;
	u32 capabilities;

	mutex_lock(&node->subnet->lock);
	capabilities = RIVET_OWN_CAPS | rivet_agent_caps(dev);
	if (capabilities != node->capabilities) {
		node->capabilities = capabilities;
		report_local_change(node, 0);
	}
	mutex_unlock(&node->subnet->lock);
}

static void follow_unit(struct rivet_unit *unit)
{
	follow_agents(container_of(unit, struct rivet_device, unit));
}

static int rivet_modify_port(struct ib_device *ibdev, u32 port_num, int mask,
			     struct ib_port_modify *change)
{
	struct rivet_device *dev = to_rivet_device(ibdev);
	int err = rivet_change_agent_caps(dev, mask, change, RIVET_AGENT_CAPS);

	if (!err)
		follow_agents(dev);
	return err;
}

/* A node description need not be NUL-terminated, so it is copied whole. */
static int rivet_modify_device(struct ib_device *ibdev, int mask, struct ib_device_modify *change)
{
	struct rivet_node *node = to_rivet_node(ibdev);

	if (mask != IB_DEVICE_MODIFY_NODE_DESC)
		return -EOPNOTSUPP;

	mutex_lock(&node->subnet->lock);
	memcpy(ibdev->node_desc, change->node_desc, sizeof(ibdev->node_desc));
	memcpy(node->description, change->node_desc, sizeof(node->description));
	report_local_change(node, IB_NOTICE_TRAP_NODE_DESC_CHG);
	mutex_unlock(&node->subnet->lock);
	return 0;
}

static int rivet_query_port(struct ib_device *ibdev, u32 port_num, struct ib_port_attr *attr)
{
	struct rivet_node *node = to_rivet_node(ibdev);

	mutex_lock(&node->subnet->lock);
	*attr = (struct ib_port_attr){
		.state = node->end.state,
		.phys_state = rivet_end_phys_state(&node->end),
		.max_mtu = node->end.mtu_cap,
		.active_mtu = node->end.mtu,
		.gid_tbl_len = RIVET_MAX_GUIDS,
		.pkey_tbl_len = RIVET_MAX_PKEYS,
		.port_cap_flags = node->capabilities,
		.max_msg_sz = READ_ONCE(node->port->limits.max_msg_sz),
		.bad_pkey_cntr = rivet_node_violations(node, RIVET_PKEY),
		.qkey_viol_cntr = rivet_node_violations(node, RIVET_QKEY),
		.lid = node->lid,
		.lmc = node->lmc,
		.sm_lid = node->sm_lid,
		.sm_sl = node->sm_sl,
		.subnet_timeout = node->subnet_timeout,
		.max_vl_num = fls(RIVET_DATA_VLS),
		.active_width = IB_WIDTH_4X,
		.active_speed = IB_SPEED_EDR,
	};
	mutex_unlock(&node->subnet->lock);
	return 0;
}

/*
 * Unused entries carry the GID prefix too, because the RDMA core takes the port's subnet
 * prefix from the last entry that it reads.
 */
static int rivet_query_gid(struct ib_device *ibdev, u32 port_num, int index, union ib_gid *gid)
{
	struct rivet_node *node = to_rivet_node(ibdev);

	if (index < 0 || index >= RIVET_MAX_GUIDS)
		return -EINVAL;

	mutex_lock(&node->subnet->lock);
	*gid = node->gids[index].addr;
	mutex_unlock(&node->subnet->lock);
	return 0;
}

static int rivet_query_pkey(struct ib_device *ibdev, u32 port_num, u16 index, u16 *pkey)
{
	if (index >= RIVET_MAX_PKEYS)
		return -EINVAL;

	*pkey = READ_ONCE(to_rivet_node(ibdev)->end.pkeys[index]);
	return 0;
}

static int rivet_port_immutable(struct ib_device *ibdev, u32 port_num,
				struct ib_port_immutable *immutable)
{
	*immutable = (struct ib_port_immutable){
		.core_cap_flags = RDMA_CORE_PORT_IBA_IB,
		.gid_tbl_len = RIVET_MAX_GUIDS,
		.pkey_tbl_len = RIVET_MAX_PKEYS,
		.max_mad_size = IB_MGMT_MAD_SIZE,
	};
	return 0;
}

static int rivet_process_mad(struct ib_device *ibdev, int flags, u32 port_num,
			     const struct ib_wc *wc, const struct ib_grh *grh,
			     const struct ib_mad *request, struct ib_mad *reply,
			     size_t *reply_size, u16 *reply_pkey_index)
{
	struct rivet_device *dev = to_rivet_device(ibdev);
	struct rivet_node *node = dev->port.node;
	const struct rivet_pma pma = rivet_node_pma(node);
	const struct rivet_smp_origin origin = {
		.lid = wc ? wc->slid : 0,
		.port = RIVET_PORT_NUM,
		.trusted = flags & IB_MAD_IGNORE_MKEY,
	};
	int result;

	if (!rivet_is_smp_class(request->mad_hdr.mgmt_class))
		return rivet_agents_respond(&pma, &dev->unit, request, reply);

	mutex_lock(&node->subnet->lock);
	result = rivet_sma_respond(node, &origin, (const void *)request, (void *)reply);
	mutex_unlock(&node->subnet->lock);
	return result;
}

static const struct ib_device_ops device_ops = {
	.get_port_immutable = rivet_port_immutable,
	.modify_device = rivet_modify_device,
	.modify_port = rivet_modify_port,
	.process_mad = rivet_process_mad,
	.query_gid = rivet_query_gid,
	.query_pkey = rivet_query_pkey,
	.query_port = rivet_query_port,
};

static struct rivet_port *peer_port(const struct rivet_port *port, const struct rivet_av *av)
{
	const struct rivet_node *peer = rivet_node_at(port->node, av->dlid);

	return peer ? READ_ONCE(peer->port) : NULL;
}

static void identify(const struct rivet_port *port, const struct rivet_av *av,
		     struct rivet_identity *id)
{
	if (id->connected)
		id->sgid = port->node->gids[av->sgid_index % RIVET_MAX_GUIDS].addr;
}

static enum ib_port_state state(const struct rivet_port *port)
{
	return READ_ONCE(port->node->end.state);
}

static void unplug(struct rivet_port *port, bool out)
{
	mutex_lock(&port->node->subnet->lock);
	rivet_cable_pull(&port->node->end, out);
	mutex_unlock(&port->node->subnet->lock);
}

/* An adapter that has failed to join its fabric has no node. */
static void release(struct rivet_port *port)
{
	if (port->node)
		rivet_fabric_leave(port->node);
}

static const struct rivet_port_ops port_ops = {
	.ah_type = RDMA_AH_ATTR_TYPE_IB,
	.pkeys = RIVET_MAX_PKEYS,
	.choose_transport = rivet_choose_fabric,
	.check_sender = rivet_fabric_check_sender,
	.describe_datagram = rivet_fabric_describe_datagram,
	.peer_gid = rivet_fabric_peer_gid,
	.peer_port = peer_port,
	.identify = identify,
	.state = state,
	.unplug = unplug,
	.release = release,
};

/*
 * Brings the link up only after registration, when the MAD layer is listening on QP0. The
 * subnet manager's first query of the new port would otherwise be lost.
 */
static int register_and_plug_in(struct rivet_device *dev, const char *name)
{
	struct ib_device *ibdev = &dev->ibdev;
	int err;

	/* Once the device is registered it can be deleted at any time, so hold its memory. */
	get_device(&ibdev->dev);
	err = ib_register_device(ibdev, name, NULL);
	if (!err && ib_device_try_get(ibdev)) {
		unplug(&dev->port, false);
		ib_device_put(ibdev);
	}
	put_device(&ibdev->dev);
	return err;
}

int rivet_adapter_add(const struct rivet_device_spec *spec, const struct rivet_placement *place,
		      struct netlink_ext_ack *extack)
{
	struct rivet_device *dev = rivet_device_alloc(&device_ops, &port_ops, spec);
	struct ib_device *ibdev;
	int err;

	if (IS_ERR(dev))
		return PTR_ERR(dev);
	ibdev = &dev->ibdev;
	snprintf(ibdev->node_desc, sizeof(ibdev->node_desc), "rivet %.57s", spec->name);

	err = rivet_fabric_join(ibdev, place, extack);
	if (!err) {
		dev->unit.count_changed = follow_unit;
		follow_agents(dev);
		err = register_and_plug_in(dev, spec->name);
	}
	if (!err)
		return 0;

	ib_dealloc_device(ibdev);
	if (err != -ENFILE)
		return err;
	NL_SET_ERR_MSG(extack, "An RDMA device has that name, perhaps in another namespace");
	return -EEXIST;
}
