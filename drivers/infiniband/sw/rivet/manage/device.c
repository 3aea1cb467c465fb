// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Allocating and freeing a device of either link layer, and the list of all devices. */
#include <linux/module.h>
#include <linux/random.h>

#include "fault/rules.h"
#include "manage/device.h"
#include "qp/cm.h"

/* All rivet devices by ibdev->index, from their registration until they are freed. */
static DEFINE_XARRAY(devices);

/*
 * The common part of modify_port, with which agents such as the CM set and clear their bits
 * in the port's CapabilityMask. Only the bits in @allowed may change.
 */
int rivet_change_agent_caps(struct rivet_device *dev, int mask,
			    const struct ib_port_modify *change, u32 allowed)
{
	if (mask || ((change->set_port_cap_mask | change->clr_port_cap_mask) & ~allowed))
		return -EOPNOTSUPP;

	atomic_or(change->set_port_cap_mask, &dev->port_caps);
	atomic_andnot(change->clr_port_cap_mask, &dev->port_caps);
	return 0;
}

/*
 * Returns the registered device with the lowest index from @index on, or NULL. The caller
 * releases it with ib_device_put().
 */
struct ib_device *rivet_device_get_from(unsigned long index)
{
	struct ib_device *ibdev;

	xa_lock(&devices);
	xa_for_each_start(&devices, index, ibdev, index)
		if (ib_device_try_get(ibdev))
			break;
	xa_unlock(&devices);
	return ibdev;
}

static bool is_in_cluster(const struct net *net)
{
	struct ib_device *ibdev;
	unsigned long index;

	xa_lock(&devices);
	xa_for_each(&devices, index, ibdev)
		if (to_rivet_port(ibdev)->host.cluster &&
		    to_rivet_port(ibdev)->host.net_cookie == net->net_cookie)
			break;
	xa_unlock(&devices);
	return ibdev;
}

/*
 * Whether rivet's netlink shows the device in @net. A cluster's host sees only its own devices,
 * and of the other namespaces only the initial one sees those.
 */
bool rivet_device_is_visible(struct ib_device *ibdev, const struct net *net)
{
	const struct rivet_host *host = &to_rivet_port(ibdev)->host;

	if (!rdma_dev_access_netns(ibdev, net))
		return false;
	if (net_eq(net, &init_net) || host->net_cookie == net->net_cookie)
		return true;
	return !host->cluster && !is_in_cluster(net);
}

/* An adapter has no netdev with which it would go, and nobody could reach it once its host has. */
static void __net_exit remove_hosts_adapters(struct net *net)
{
	const struct rivet_port *port;
	struct ib_device *ibdev;
	unsigned long index;

	for (index = 0; (ibdev = rivet_device_get_from(index)); index++) {
		index = ibdev->index;
		port = to_rivet_port(ibdev);
		if (!port->ndev && port->host.cluster && port->host.net_cookie == net->net_cookie)
			ib_unregister_device_queued(ibdev);
		ib_device_put(ibdev);
	}
}

static struct pernet_operations namespace_ops = {
	.exit = remove_hosts_adapters,
};

int __init rivet_devices_init(void)
{
	return register_pernet_subsys(&namespace_ops);
}

void rivet_devices_exit(void)
{
	unregister_pernet_subsys(&namespace_ops);
}

/* The RDMA core calls this at registration, and again after each move to another namespace. */
static int rivet_enable_driver(struct ib_device *ibdev)
{
	return xa_err(xa_store(&devices, ibdev->index, ibdev, GFP_KERNEL));
}

static void rivet_dealloc_driver(struct ib_device *ibdev)
{
	struct rivet_device *dev = to_rivet_device(ibdev);

	/* The device may never have been registered, or another may have its index by now. */
	xa_cmpxchg(&devices, ibdev->index, ibdev, NULL, 0);
	rivet_unit_close(&dev->unit);
	if (dev->port.ops->release)
		dev->port.ops->release(&dev->port);
	if (IS_ENABLED(CONFIG_RDMA_RIVET_FAULT))
		rivet_rules_remove(&dev->port.rules, 0, 0);
	rivet_watch_leave_port(&dev->port);
	rivet_connections_cleanup(&dev->port);
	rivet_parent_remove(&dev->parent);
	rivet_keys_cleanup(&dev->keys);
	WARN_ON(!xa_empty(&dev->port.qps));
	xa_destroy(&dev->port.qps);
	xa_destroy(&dev->port.srqs);
	rivet_failure_log_cleanup(&dev->port.failures);
	rivet_journal_cleanup(&dev->port.journal);
	rivet_counters_cleanup(&dev->port.counters);
}

static const struct ib_device_ops rivet_device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RIVET_DRIVER,
	.uverbs_abi_ver = RIVET_ABI_VERSION,

	.dealloc_driver = rivet_dealloc_driver,
	.enable_driver = rivet_enable_driver,
};

static const struct ib_device_ops *const all_ops[] = {
	&rivet_device_ops, &rivet_context_ops, &rivet_domain_ops, &rivet_ah_ops, &rivet_cq_ops,
	&rivet_mr_ops, &rivet_advise_ops, &rivet_mw_frmr_ops, &rivet_dm_ops, &rivet_qp_ops,
	&rivet_srq_ops, &rivet_stats_ops, &rivet_restrack_ops, &rivet_attribute_ops,
};

static const struct uapi_definition rivet_defs[] = {
	UAPI_DEF_CHAIN(rivet_doorbell_defs),
	UAPI_DEF_CHAIN(rivet_stage_defs),
	UAPI_DEF_CHAIN(rivet_context_defs),
	UAPI_DEF_CHAIN(rivet_dm_defs),
	UAPI_DEF_CHAIN(rivet_qp_defs),
	{}
};

/*
 * Returns a random, locally administered GUID. One made from the MAC address would not be
 * unique: netdevs can share that address, cloned guests do too, and rxe or siw on the same
 * netdev would derive the same GUID.
 */
__be64 rivet_random_guid(void)
{
	const u64 multicast = BIT_ULL(56), local = BIT_ULL(57);

	return cpu_to_be64((get_random_u64() & ~multicast) | local);
}

/*
 * Returns an unregistered device, or an error pointer. The caller attaches it to a netdev
 * or a fabric, and registers it. @link_ops and @port_ops are those of its link layer.
 */
struct rivet_device *rivet_device_alloc(const struct ib_device_ops *link_ops,
					const struct rivet_port_ops *port_ops,
					const struct rivet_device_spec *spec)
{
	struct rivet_device *dev;
	struct ib_device *ibdev;
	int i, err;

	dev = ib_alloc_device(rivet_device, ibdev);
	if (!dev)
		return ERR_PTR(-ENOMEM);
	ibdev = &dev->ibdev;

	err = rivet_keys_init(&dev->keys);
	if (err)
		goto free_device;
	err = rivet_counters_init(&dev->port.counters);
	if (err)
		goto free_keys;
	err = rivet_connections_init(&dev->port);
	if (err)
		goto free_counters;
	err = rivet_parent_add(&dev->parent);
	if (err)
		goto free_connections;

	rivet_model_init(dev, spec->model);
	rivet_failure_log_init(&dev->port.failures);
	rivet_journal_init(&dev->port.journal);
	if (IS_ENABLED(CONFIG_RDMA_RIVET_FAULT))
		rivet_rules_init(&dev->port.rules);
	rivet_unit_init(&dev->unit);
	dev->port.ops = port_ops;
	dev->port.name = ibdev->name;
	dev->port.host = (struct rivet_host){
		.cluster = spec->cluster,
		.number = spec->host,
		.net_cookie = spec->net->net_cookie,
		.net_inum = spec->net->ns.inum,
	};
	dev->port.qp_group_offset = get_random_u32();
	xa_init_flags(&dev->port.qps, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
	xa_init_flags(&dev->port.srqs, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);

	ibdev->dev.parent = dev->parent.dev;
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->node_guid = rivet_random_guid();
	ibdev->phys_port_cnt = 1;
	ibdev->num_comp_vectors = num_possible_cpus();
	ibdev->driver_def = rivet_defs;
	strscpy(ibdev->node_desc, "rivet", sizeof(ibdev->node_desc));
	ib_mark_name_assigned_by_user(ibdev);
	/*
	 * In exclusive namespace mode the RDMA core would put the device into init_net,
	 * where a creator in another namespace could not see it.
	 */
	if (!rdma_dev_access_netns(ibdev, spec->net))
		write_pnet(&ibdev->coredev.rdma_net, spec->net);

	/* From here on ib_dealloc_device() undoes all of the above. */
	for (i = 0; i < ARRAY_SIZE(all_ops); i++)
		ib_set_device_ops(ibdev, all_ops[i]);
	ib_set_device_ops(ibdev, link_ops);
	return dev;

free_connections:
	rivet_connections_cleanup(&dev->port);
free_counters:
	rivet_counters_cleanup(&dev->port.counters);
free_keys:
	rivet_keys_cleanup(&dev->keys);
free_device:
	ib_dealloc_device(ibdev);
	return ERR_PTR(err);
}
