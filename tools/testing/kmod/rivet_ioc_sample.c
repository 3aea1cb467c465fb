// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A sample: offers an I/O controller on every rivet device. Writing a number to
 * its `disks` parameter changes how many services the controller has.
 */
#include <linux/module.h>
#include <rdma/ib_verbs.h>
#include <rdma/rivet_ioc.h>

#define MAX_DISKS 8

struct shelf {
	struct list_head node;
	struct rivet_ioc *ioc;
};

static DEFINE_MUTEX(lock);	/* the list, the profile and the services */
static LIST_HEAD(shelves);
static struct ib_client client;

static struct rivet_ioc_service services[MAX_DISKS];
static struct rivet_ioc_profile profile = {
	.guid = 0x0272760000005a5aULL,
	.vendor_id = 0x027276,
	.io_class = 0x0100,
	.send_size = 4096,
	.num_services = 1,
	.id = "sample disk shelf",
};

static int add_shelf(struct ib_device *device)
{
	struct shelf *shelf = kzalloc(sizeof(*shelf), GFP_KERNEL);
	int err;

	if (!shelf)
		return -ENOMEM;

	mutex_lock(&lock);
	shelf->ioc = rivet_ioc_register(device, &profile, services);
	err = PTR_ERR_OR_ZERO(shelf->ioc);
	if (!err)
		list_add(&shelf->node, &shelves);
	mutex_unlock(&lock);

	if (err) {
		kfree(shelf);
		return err;
	}
	ib_set_client_data(device, &client, shelf);
	return 0;
}

static void remove_shelf(struct ib_device *device, void *data)
{
	struct shelf *shelf = data;

	mutex_lock(&lock);
	list_del(&shelf->node);
	mutex_unlock(&lock);
	rivet_ioc_unregister(shelf->ioc);
	kfree(shelf);
}

static int set_disks(const char *text, const struct kernel_param *param)
{
	struct shelf *shelf;
	int err;

	mutex_lock(&lock);
	err = param_set_uint_minmax(text, param, 0, MAX_DISKS);
	list_for_each_entry(shelf, &shelves, node)
		err = err ?: rivet_ioc_update(shelf->ioc, &profile, services);
	mutex_unlock(&lock);
	return err;
}

module_param_call(disks, set_disks, param_get_uint, &profile.num_services, 0644);
MODULE_PARM_DESC(disks, "How many services the controller has");

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = add_shelf,
	.remove = remove_shelf,
};

static int __init sample_init(void)
{
	int i;

	for (i = 0; i < MAX_DISKS; i++) {
		snprintf(services[i].name, sizeof(services[i].name), "disk%d", i);
		services[i].id = 0x1000 + i;
	}
	return ib_register_client(&client);
}

static void __exit sample_exit(void)
{
	ib_unregister_client(&client);
}

module_init(sample_init);
module_exit(sample_exit);

MODULE_DESCRIPTION("A sample I/O controller for rivet");
MODULE_LICENSE("Dual BSD/GPL");
