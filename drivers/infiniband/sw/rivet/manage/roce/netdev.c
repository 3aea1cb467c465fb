// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* RoCE devices: creating one on a netdev, and following that netdev's changes. */
#include <linux/if_vlan.h>
#include <linux/rtnetlink.h>
#include <rdma/ib_addr.h>
#include <rdma/rdma_netlink.h>

#include "manage/device.h"
#include "objects/port/groups.h"
#include "transport/wire/wire.h"

/* Serialises the creation of devices, so that no netdev gets two of them. */
static DEFINE_MUTEX(newlink_lock);

/* Updates the port's MTU and state from @ndev. Returns whether the port went up or down. */
static bool read_netdev(struct rivet_port *port, const struct net_device *ndev)
{
	bool active = netif_running(ndev) && netif_carrier_ok(ndev) && !port->unplugged;
	bool changed = active != port->active;

	ASSERT_RTNL();

	WRITE_ONCE(port->mtu, iboe_get_mtu(ndev->mtu) ?: IB_MTU_256);
	WRITE_ONCE(port->enabled, netif_running(ndev));
	WRITE_ONCE(port->active, active);
	WRITE_ONCE(port->times_down, port->times_down + (changed && !active));
	return changed;
}

static void follow_link(struct rivet_device *dev, const struct net_device *ndev)
{
	struct ib_event event = {
		.device = &dev->ibdev,
		.element.port_num = RIVET_PORT_NUM,
	};

	if (read_netdev(&dev->port, ndev)) {
		event.event = dev->port.active ? IB_EVENT_PORT_ACTIVE :
						 IB_EVENT_PORT_ERR;
		ib_dispatch_event(&event);
	}
}

/* With @out the port behaves as if its netdev had lost carrier. The netdev is not affected. */
void rivet_netdev_unplug(struct rivet_port *port, bool out)
{
	rtnl_lock();
	WRITE_ONCE(port->unplugged, out);
	follow_link(container_of(port, struct rivet_device, port), port->ndev);
	rtnl_unlock();
}

static void follow(struct rivet_device *dev, struct net_device *ndev)
{
	follow_link(dev, ndev);

	/* A netdev that only moves to another namespace stays registered. */
	if (ndev->reg_state != NETREG_REGISTERED)
		ib_unregister_device_queued(&dev->ibdev);
	else if (rivet_parent_link(&dev->parent, ndev))
		ibdev_warn(&dev->ibdev, "no link to %s in sysfs\n", ndev->name);
}

static void refresh(struct net_device *ndev)
{
	struct ib_device *ibdev = ib_device_get_by_netdev(ndev, RIVET_DRIVER);

	if (ibdev) {
		follow(to_rivet_device(ibdev), ndev);
		ib_device_put(ibdev);
	}
}

/*
 * When a master netdev is put on top of a port's netdev, the RDMA core adds the master's
 * addresses as GIDs only if it is a bond. A rescan finds those of any other master.
 */
static void find_new_uppers(struct work_struct *work)
{
	struct ib_device *ibdev;
	unsigned long index;

	for (index = 0; (ibdev = rivet_device_get_from(index)); index++) {
		index = ibdev->index;
		if (to_rivet_port(ibdev)->ndev)
			rdma_roce_rescan_device(ibdev);
		ib_device_put(ibdev);
	}
}

static DECLARE_WORK(uppers_work, find_new_uppers);

static int has_device(struct net_device *ndev, struct netdev_nested_priv *unused)
{
	struct ib_device *ibdev = ib_device_get_by_netdev(ndev, RIVET_DRIVER);

	if (ibdev)
		ib_device_put(ibdev);
	return !!ibdev;
}

static void follow_upper(struct net_device *ndev, struct netdev_notifier_changeupper_info *info)
{
	if (!info->linking)
		return;

	if (netif_is_l3_master(info->upper_dev))
		rivet_sockets_follow_vrf(info->upper_dev, true);
	if (info->master &&
	    (has_device(ndev, NULL) || netdev_walk_all_lower_dev(ndev, has_device, NULL)))
		queue_work(rivet_event_wq, &uppers_work);
}

static int netdev_event(struct notifier_block *block, unsigned long event,
			void *info)
{
	struct net_device *ndev = netdev_notifier_info_to_dev(info);

	if (event == NETDEV_UNREGISTER) {
		rivet_groups_forget_netdev(ndev);
		if (netif_is_l3_master(ndev))
			rivet_sockets_follow_vrf(ndev, false);
	}

	switch (event) {
	case NETDEV_CHANGEUPPER:
		follow_upper(ndev, info);
		break;
	case NETDEV_UP:
	case NETDEV_DOWN:
	case NETDEV_CHANGE:
	case NETDEV_CHANGEMTU:
	case NETDEV_CHANGENAME:
	case NETDEV_REGISTER:
	case NETDEV_UNREGISTER:
		refresh(ndev);
		break;
	}
	return NOTIFY_DONE;
}

static int add_device(const struct rivet_device_spec *spec, struct net_device *ndev)
{
	struct rivet_device *dev;
	struct ib_device *other;
	int err;

	other = ib_device_get_by_netdev(ndev, RIVET_DRIVER);
	if (other) {
		ib_device_put(other);
		return -EEXIST;
	}

	dev = rivet_device_alloc(&rivet_roce_device_ops, &rivet_roce_port_ops, spec);
	if (IS_ERR(dev))
		return PTR_ERR(dev);
	dev->added = spec->model && !spec->cluster;
	dev->port.ndev = ndev;

	rtnl_lock();
	read_netdev(&dev->port, ndev);
	err = ndev->reg_state == NETREG_REGISTERED ?
	      rivet_parent_link(&dev->parent, ndev) : -ENODEV;
	rtnl_unlock();

	if (!err)
		err = ib_device_set_netdev(&dev->ibdev, ndev, RIVET_PORT_NUM);
	if (!err)
		err = ib_register_device(&dev->ibdev, spec->name, NULL);
	if (err) {
		ib_dealloc_device(&dev->ibdev);
		return err;
	}

	/* netdev_event() ignores unregistered devices, so catch up on what it has missed. */
	rtnl_lock();
	refresh(ndev);
	rtnl_unlock();
	return 0;
}

/*
 * Creates a device on @ndev. For a VLAN it uses the underlying netdev, because the RDMA
 * core adds a VLAN's addresses only to a port on that one.
 */
int rivet_netdev_add(const struct rivet_device_spec *spec, struct net_device *ndev)
{
	struct net_device *real = is_vlan_dev(ndev) ? vlan_dev_real_dev(ndev) : ndev;
	struct rivet_sockets *sockets;
	int err;

	/*
	 * Open the UDP sockets now, so that a failure reaches the user. Each GID takes its
	 * own reference to them, but an error from add_gid is not reported to anyone.
	 */
	sockets = rivet_sockets_get(ndev);
	if (IS_ERR(sockets))
		return PTR_ERR(sockets);

	mutex_lock(&newlink_lock);
	err = add_device(spec, real);
	mutex_unlock(&newlink_lock);
	rivet_sockets_put(sockets);
	return err;
}

static int rivet_newlink(const char *name, struct net_device *ndev)
{
	const struct rivet_device_spec spec = { .name = name, .net = current->nsproxy->net_ns };

	return rivet_netdev_add(&spec, ndev);
}

static struct notifier_block netdev_notifier = {
	.notifier_call = netdev_event,
};

static struct rdma_link_ops link_ops = {
	.type = "rivet",
	.newlink = rivet_newlink,
};

int rivet_netdev_init(void)
{
	int err = register_netdevice_notifier(&netdev_notifier);

	if (!err)
		rdma_link_register(&link_ops);
	return err;
}

void rivet_netdev_exit(void)
{
	rdma_link_unregister(&link_ops);
	ib_unregister_driver(RIVET_DRIVER);
	unregister_netdevice_notifier(&netdev_notifier);
	cancel_work_sync(&uppers_work);
}
