// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The list of fabrics, and the places of devices in them. Each fabric is created with its first
 * adapter, and freed with its last.
 */
#include "base/engine.h"
#include "fabric/cable.h"
#include "fabric/fabrics.h"
#include "fabric/topology.h"
#include "manage/device.h"

static LIST_HEAD(subnets);
static DEFINE_MUTEX(subnets_lock);	/* guards the list; taken before a subnet's lock */

static struct rivet_node_spec own_spec(u8 type, __be64 guid)
{
	bool is_switch = type == RDMA_NODE_IB_SWITCH;

	return (struct rivet_node_spec){
		.type = type,
		.ports = is_switch ? RIVET_PLAIN_PORTS : 1,
		.port = is_switch ? 0 : RIVET_PORT_NUM,
		.mtu_cap = IB_MTU_4096,
		.vendor_id = RIVET_VENDOR_ID,
		.device_id = is_switch ? RIVET_SWITCH_PART_ID : RIVET_PART_ID,
		.guid = guid,
		.port_guid = guid,
		.system_guid = guid,
	};
}

static struct rivet_subnet *find(const char *name)
{
	struct rivet_subnet *subnet;

	list_for_each_entry(subnet, &subnets, entry)
		if (!strcmp(subnet->name, name))
			return subnet;
	return NULL;
}

static struct rivet_subnet *make(const struct rivet_placement *place)
{
	struct rivet_node_spec sw = own_spec(RDMA_NODE_IB_SWITCH, rivet_random_guid());
	struct rivet_subnet *subnet = rivet_subnet_alloc(rivet_firmware_work);
	struct rivet_node *node;

	if (!subnet)
		return NULL;
	strscpy(subnet->name, place->fabric, sizeof(subnet->name));
	subnet->plain = !place->first;
	snprintf(sw.description, sizeof(sw.description), "rivet switch %s", subnet->name);

	mutex_lock(&subnet->lock);
	node = rivet_subnet_add_node(subnet, place->first ?: &sw);
	mutex_unlock(&subnet->lock);
	if (IS_ERR(node)) {
		rivet_subnet_free(subnet);
		return NULL;
	}
	list_add(&subnet->entry, &subnets);
	return subnet;
}

static void free_if_unused(struct rivet_subnet *subnet)
{
	if (subnet->adapters)
		return;
	list_del(&subnet->entry);
	rivet_subnet_free(subnet);
}

static bool is_vacant(const struct rivet_node *node)
{
	return node->spec.type == RDMA_NODE_IB_CA && node->end.number == RIVET_PORT_NUM &&
	       !node->port;
}

/*
 * In a plain fabric node N is at port N of the switch, and stays there for the next device. It
 * is unplugged while it has none.
 */
static struct rivet_node *plain_place(struct rivet_subnet *subnet, struct ib_device *ibdev,
				      struct netlink_ext_ack *extack)
{
	struct rivet_node_spec spec = own_spec(RDMA_NODE_IB_CA, ibdev->node_guid);
	struct rivet_link_end *sw_port;
	struct rivet_node *node;
	u32 i = 1;

	while (i < subnet->count && subnet->nodes[i]->port)
		i++;
	sw_port = rivet_node_port(subnet->nodes[0], i);
	if (!sw_port) {
		NL_SET_ERR_MSG(extack, "The fabric is full: its switch has "
			       __stringify(RIVET_PLAIN_PORTS) " ports");
		return ERR_PTR(-ENOSPC);
	}

	memcpy(spec.description, ibdev->node_desc, sizeof(spec.description));
	node = i < subnet->count ? subnet->nodes[i] : rivet_subnet_add_node(subnet, &spec);
	if (IS_ERR(node))
		return node;
	if (!rivet_end_peer(sw_port) && rivet_subnet_add_cable(&node->end, sw_port))
		return ERR_PTR(-ENOMEM);
	node->spec = spec;
	return node;
}

static struct rivet_node *given_place(struct rivet_subnet *subnet, u32 wanted,
				      struct netlink_ext_ack *extack)
{
	struct rivet_node *node;
	u32 i;

	if (wanted != RIVET_ANY_NODE) {
		if (wanted < subnet->count && is_vacant(subnet->nodes[wanted]))
			return subnet->nodes[wanted];
		NL_SET_ERR_MSG(extack, "That node is not the vacant first port of an adapter");
		return ERR_PTR(-EBUSY);
	}
	for (i = 0; i < subnet->count; i++) {
		node = subnet->nodes[i];
		if (is_vacant(node) && rivet_end_peer(&node->end))
			return node;
	}
	NL_SET_ERR_MSG(extack, "The fabric is full: no adapter of its topology is vacant");
	return ERR_PTR(-ENOSPC);
}

/* Gives the node to a device, or with NULL to the firmware. Its cable is left unplugged. */
static void hand_over(struct rivet_node *node, struct ib_device *ibdev)
{
	rivet_cable_pull(&node->end, true);
	/* A section that passed the link while it was up may still be delivering. */
	rivet_wait_sections();
	node->ibdev = ibdev;
	WRITE_ONCE(node->port, ibdev ? to_rivet_port(ibdev) : NULL);
	/* One that follows the tables alone may have found the previous device. */
	rivet_wait_sections();
	rivet_node_reset(node);
}

static int take_place(struct rivet_subnet *subnet, struct ib_device *ibdev, u32 wanted,
		      struct netlink_ext_ack *extack)
{
	struct rivet_port *port = to_rivet_port(ibdev);
	struct rivet_node *node;

	if (subnet->plain && wanted != RIVET_ANY_NODE) {
		NL_SET_ERR_MSG(extack, "The fabric has no topology to choose a node from");
		return -EINVAL;
	}
	node = subnet->plain ? plain_place(subnet, ibdev, extack) :
			       given_place(subnet, wanted, extack);
	if (IS_ERR(node))
		return PTR_ERR(node);

	ibdev->node_guid = node->spec.guid;
	memcpy(ibdev->node_desc, node->spec.description, sizeof(ibdev->node_desc));
	port->node = node;
	port->mtu = node->end.mtu_cap;
	port->unplugged = true;
	hand_over(node, ibdev);
	subnet->adapters++;
	return 0;
}

/**
 * rivet_fabric_join() - give a device its node
 * @ibdev: the device, which is not registered yet. It gets the node's GUID and description.
 * @place: the fabric, which is created if it does not exist, and the node
 * @extack: gets the reason for a refusal
 *
 * The node's cable is left unplugged.
 *
 * Return: 0, or a negative errno.
 */
int rivet_fabric_join(struct ib_device *ibdev, const struct rivet_placement *place,
		      struct netlink_ext_ack *extack)
{
	struct rivet_subnet *subnet;
	int err = -ENOMEM;

	mutex_lock(&subnets_lock);
	subnet = find(place->fabric);
	if (subnet && place->first) {
		NL_SET_ERR_MSG(extack, "The fabric exists, so it cannot take another topology");
		err = -EEXIST;
		goto unlock;
	}
	subnet = subnet ?: make(place);
	if (!subnet)
		goto unlock;

	mutex_lock(&subnet->lock);
	err = take_place(subnet, ibdev, place->first ? 0 : place->node, extack);
	mutex_unlock(&subnet->lock);
	free_if_unused(subnet);
unlock:
	mutex_unlock(&subnets_lock);
	return err;
}

/* Takes a device, which must have no QPs left, from its node. A topology keeps the node's link. */
void rivet_fabric_leave(struct rivet_node *node)
{
	struct rivet_subnet *subnet = node->subnet;

	mutex_lock(&subnets_lock);
	mutex_lock(&subnet->lock);
	hand_over(node, NULL);
	if (!subnet->plain)
		rivet_cable_pull(&node->end, false);
	mutex_unlock(&subnet->lock);

	subnet->adapters--;
	free_if_unused(subnet);
	mutex_unlock(&subnets_lock);
}
