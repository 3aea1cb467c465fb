// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A device's parent in sysfs, where programs look for its netdev and its NUMA node. Each
 * device has a parent of its own: if it shared the netdev's parent, programs would mistake
 * rivet for that NIC.
 */
#include <linux/device.h>
#include <linux/idr.h>
#include <linux/rtnetlink.h>

#include "manage/device.h"

static DEFINE_IDA(parent_ids);

static ssize_t numa_node_show(struct device *dev, struct device_attribute *attr,
			      char *buf)
{
	return sysfs_emit(buf, "%d\n", dev_to_node(dev));
}
static DEVICE_ATTR_RO(numa_node);

int rivet_parent_add(struct rivet_parent *parent)
{
	char name[24];
	int err;

	parent->id = ida_alloc(&parent_ids, GFP_KERNEL);
	if (parent->id < 0)
		return parent->id;

	snprintf(name, sizeof(name), "rivet.%d", parent->id);
	parent->dev = root_device_register(name);
	if (IS_ERR(parent->dev)) {
		err = PTR_ERR(parent->dev);
		goto free_id;
	}

	err = device_create_file(parent->dev, &dev_attr_numa_node);
	if (err)
		goto unregister;
	return 0;

unregister:
	root_device_unregister(parent->dev);
free_id:
	ida_free(&parent_ids, parent->id);
	return err;
}

void rivet_parent_remove(struct rivet_parent *parent)
{
	kobject_del(parent->net_dir);
	kobject_put(parent->net_dir);
	root_device_unregister(parent->dev);
	ida_free(&parent_ids, parent->id);
}

/* Makes the link net/NAME under the parent point at @ndev, and follows a change of its name. */
int rivet_parent_link(struct rivet_parent *parent, struct net_device *ndev)
{
	int err;

	ASSERT_RTNL();

	if (!strcmp(parent->link_name, ndev->name))
		return 0;
	if (!parent->net_dir)
		parent->net_dir = kobject_create_and_add("net", &parent->dev->kobj);
	if (!parent->net_dir)
		return -ENOMEM;

	err = sysfs_create_link(parent->net_dir, &ndev->dev.kobj, ndev->name);
	if (parent->link_name[0])
		sysfs_remove_link(parent->net_dir, parent->link_name);
	strscpy(parent->link_name, err ? "" : ndev->name, IFNAMSIZ);
	return err;
}
