// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Loads and unloads the module. */
#include <linux/module.h>
#include <rdma/rdma_netlink.h>

#include "fabric/fabrics.h"
#include "fault/rules.h"
#include "manage/device.h"
#include "manage/netlink/clients.h"
#include "objects/memory/resolve.h"
#include "qp/qp.h"
#include "transport/wire/wire.h"

/* The module's own netlink clients need no removing, because the registry goes with it. */
static int __init add_netlink_clients(void)
{
	int err = rivet_nl_add_connections() ?: rivet_nl_add_counters() ?:
		  rivet_nl_add_units() ?: rivet_nl_add_devices() ?: rivet_nl_add_watches();

	if (!err && IS_ENABLED(CONFIG_RDMA_RIVET_FAULT))
		err = rivet_nl_add_faults();
	if (!err && IS_ENABLED(CONFIG_RDMA_RIVET_FABRIC))
		err = rivet_nl_add_fabrics();
	return err;
}

static int __init rivet_init(void)
{
	int err;

	err = rivet_engine_init();
	if (err)
		return err;
	rivet_null_init();
	err = rivet_region_cache_init();
	if (err)
		goto exit_engine;
	err = rivet_qp_cache_init();
	if (err)
		goto exit_regions;
	err = rivet_page_faults_init();
	if (err)
		goto exit_qps;
	err = rivet_wire_init();
	if (err)
		goto exit_page_faults;
	err = IS_ENABLED(CONFIG_RDMA_RIVET_FAULT) ? rivet_faults_init() : 0;
	if (err)
		goto exit_wire;
	err = rivet_devices_init();
	if (err)
		goto exit_faults;
	err = rivet_netdev_init();
	if (err)
		goto exit_devices;
	rivet_nl_init();
	err = add_netlink_clients() ?: rivet_nl_register();
	if (err)
		goto exit_netdevs;
	return 0;

exit_netdevs:
	rivet_netdev_exit();
exit_devices:
	rivet_devices_exit();
exit_faults:
	if (IS_ENABLED(CONFIG_RDMA_RIVET_FAULT))
		rivet_faults_exit();
exit_wire:
	rivet_wire_exit();
exit_page_faults:
	rivet_page_faults_exit();
exit_qps:
	rivet_qp_cache_exit();
exit_regions:
	rivet_region_cache_exit();
exit_engine:
	rivet_engine_exit();
	return err;
}

static void __exit rivet_exit(void)
{
	/* Netlink goes first, because its requests can create devices. */
	rivet_nl_unregister();
	rivet_netdev_exit();
	rivet_devices_exit();
	if (IS_ENABLED(CONFIG_RDMA_RIVET_FAULT))
		rivet_faults_exit();
	rivet_wire_exit();
	rivet_page_faults_exit();
	rivet_qp_cache_exit();
	rivet_region_cache_exit();
	rivet_engine_exit();
}

module_init(rivet_init);
module_exit(rivet_exit);

MODULE_DESCRIPTION("Software RDMA adapter");
MODULE_LICENSE("Dual BSD/GPL");
MODULE_ALIAS_RDMA_LINK("rivet");
