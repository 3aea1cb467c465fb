// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The list of fabrics. Each is created with its first adapter, and freed with its last. */
#include "base/engine.h"
#include "fabric/cable.h"
#include "fabric/fabrics.h"
#include "manage/device.h"

static LIST_HEAD(subnets);
static DEFINE_MUTEX(subnets_lock);	/* guards the list; taken before a subnet's lock */

static struct rivet_subnet *find_or_make(const char *name)
{
	struct rivet_subnet *subnet;

	list_for_each_entry(subnet, &subnets, entry)
		if (!strcmp(subnet->name, name))
			return subnet;

	subnet = kvzalloc(sizeof(*subnet), GFP_KERNEL);
	if (!subnet)
		return NULL;
	rivet_subnet_init(subnet, rivet_random_guid());
	INIT_DELAYED_WORK(&subnet->work, rivet_switch_work);
	strscpy(subnet->name, name, sizeof(subnet->name));
	snprintf(subnet->own.description, sizeof(subnet->own.description), "rivet switch %s", name);
	list_add(&subnet->entry, &subnets);
	return subnet;
}

static void plug_in(struct rivet_subnet *subnet, struct rivet_node *node)
{
	mutex_lock(&subnet->lock);
	while (rivet_subnet_node(subnet, node->sw_port))
		node->sw_port++;
	node->subnet = subnet;
	node->port->node = node;
	rcu_assign_pointer(subnet->sw_ports[node->sw_port].node, node);
	mutex_unlock(&subnet->lock);
	subnet->adapters++;
}

/**
 * rivet_fabric_join() - give a port its node, at the switch's lowest free port
 * @ibdev: the device, which is not registered yet
 * @port: its port, whose cable is left unplugged
 * @name: the name of the fabric, which is created if it does not exist
 *
 * Return: 0, -ENOMEM, or -ENOSPC if the fabric is full.
 */
int rivet_fabric_join(struct ib_device *ibdev, struct rivet_port *port, const char *name)
{
	struct rivet_node *node = kzalloc(sizeof(*node), GFP_KERNEL);
	struct rivet_subnet *subnet;
	int err = 0;

	if (!node)
		return -ENOMEM;
	node->ibdev = ibdev;
	node->port = port;
	rivet_node_init(node, ibdev->node_guid);
	memcpy(node->description, ibdev->node_desc, sizeof(node->description));
	port->mtu = node->end.mtu;
	port->unplugged = true;

	mutex_lock(&subnets_lock);
	subnet = find_or_make(name);
	if (!subnet)
		err = -ENOMEM;
	else if (subnet->adapters == RIVET_MAX_ADAPTERS)
		err = -ENOSPC;
	else
		plug_in(subnet, node);
	mutex_unlock(&subnets_lock);

	if (err)
		kfree(node);
	return err;
}

/* Removes an adapter from its fabric, and frees @node. The adapter must have no QPs left. */
void rivet_fabric_leave(struct rivet_node *node)
{
	struct rivet_subnet *subnet = node->subnet;
	struct rivet_switch_port *sw_port = &subnet->sw_ports[node->sw_port];

	mutex_lock(&subnets_lock);
	mutex_lock(&subnet->lock);
	node->port->unplugged = true;
	rivet_cable_train(node);
	RCU_INIT_POINTER(sw_port->node, NULL);
	/* A sender's section may have found the node through the switch port. */
	rivet_wait_sections();
	rivet_switch_port_init(sw_port);
	mutex_unlock(&subnet->lock);
	kfree(node);

	if (!--subnet->adapters) {
		list_del(&subnet->entry);
		cancel_delayed_work_sync(&subnet->work);
		mutex_destroy(&subnet->lock);
		kvfree(subnet);
	}
	mutex_unlock(&subnets_lock);
}
