// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/module.h>
#include <linux/random.h>
#include <linux/rhashtable.h>

#include "base/compat.h"
#include "front/device.h"
#include "front/fabric/fabrics.h"
#include "front/verbs/udata.h"
#include "objects/memory/region.h"

#define RIVET_RELIABLE_ODP \
	(IB_ODP_SUPPORT_SEND | IB_ODP_SUPPORT_RECV | IB_ODP_SUPPORT_SRQ_RECV | \
	 IB_ODP_SUPPORT_WRITE | IB_ODP_SUPPORT_READ | IB_ODP_SUPPORT_ATOMIC | \
	 IB_ODP_SUPPORT_FLUSH | IB_ODP_SUPPORT_ATOMIC_WRITE)

/* By the core's index, from their registration until they are freed. */
static DEFINE_XARRAY(devices);

static const int resource_limits[RIVET_RESOURCES] = {
	[RIVET_RES_PD] = RIVET_MAX_PD,
	[RIVET_RES_MR] = RIVET_MAX_MR,
	[RIVET_RES_AH] = RIVET_MAX_AH,
	[RIVET_RES_CQ] = RIVET_MAX_CQ,
	[RIVET_RES_SRQ] = RIVET_MAX_SRQ,
	[RIVET_RES_QP] = RIVET_MAX_QP,
	[RIVET_RES_MW] = RIVET_MAX_MW,
	[RIVET_RES_XRCD] = RIVET_MAX_PD,
};

int rivet_resource_get(struct ib_device *ibdev, enum rivet_resource resource)
{
	atomic_t *in_use = &to_rivet_device(ibdev)->in_use[resource];

	return atomic_add_unless(in_use, 1, resource_limits[resource]) ? 0 :
									 -ENOMEM;
}

void rivet_resource_put(struct ib_device *ibdev, enum rivet_resource resource)
{
	atomic_dec(&to_rivet_device(ibdev)->in_use[resource]);
}

static int rivet_query_device(struct ib_device *ibdev,
			      struct ib_device_attr *attr,
			      struct ib_udata *udata)
{
	*attr = (struct ib_device_attr){
		.sys_image_guid = ibdev->node_guid,
		.vendor_id = RIVET_VENDOR_ID,
		.vendor_part_id = RIVET_PART_ID,
		.device_cap_flags = IB_DEVICE_BAD_PKEY_CNTR |
				    IB_DEVICE_BAD_QKEY_CNTR |
				    IB_DEVICE_CURR_QP_STATE_MOD |
				    IB_DEVICE_PORT_ACTIVE_EVENT |
				    IB_DEVICE_SYS_IMAGE_GUID |
				    IB_DEVICE_RC_RNR_NAK_GEN |
				    IB_DEVICE_SRQ_RESIZE |
				    IB_DEVICE_MEM_MGT_EXTENSIONS |
				    IB_DEVICE_MEM_WINDOW |
				    IB_DEVICE_MEM_WINDOW_TYPE_2B |
				    IB_DEVICE_XRC |
				    RIVET_FLUSH_CAPS,
		.kernel_cap_flags = IBK_ALLOW_USER_UNREG | IBK_ON_DEMAND_PAGING,
		.odp_caps = {
			.general_caps = IB_ODP_SUPPORT | IB_ODP_SUPPORT_IMPLICIT,
			.per_transport_caps = {
				.rc_odp_caps = RIVET_RELIABLE_ODP,
				.xrc_odp_caps = RIVET_RELIABLE_ODP & ~IB_ODP_SUPPORT_RECV,
				/* An unreliable message that meets an absent page is lost. */
				.uc_odp_caps = IB_ODP_SUPPORT_SEND,
				.ud_odp_caps = IB_ODP_SUPPORT_SEND,
			},
		},
		.timestamp_mask = U64_MAX,
		.hca_core_clock = NSEC_PER_MSEC,	/* in kHz */
		.max_dm_size = RIVET_MAX_DM_SIZE,
		.max_fast_reg_page_list_len = RIVET_MAX_FAST_PAGES,
		.max_mw = RIVET_MAX_MW,
		.max_mr_size = U64_MAX,
		.page_size_cap = PAGE_MASK,
		.max_pd = RIVET_MAX_PD,
		.max_mr = RIVET_MAX_MR,
		.max_ah = RIVET_MAX_AH,
		.max_cq = RIVET_MAX_CQ,
		.max_cqe = RIVET_MAX_CQE,
		.max_srq = RIVET_MAX_SRQ,
		.max_srq_wr = RIVET_MAX_WR,
		.max_srq_sge = RIVET_MAX_SGE,
		.max_qp = RIVET_MAX_QP,
		.max_qp_wr = RIVET_MAX_WR,
		.max_send_sge = RIVET_MAX_SGE,
		.max_recv_sge = RIVET_MAX_SGE,
		.max_sge_rd = RIVET_MAX_SGE,
		.max_qp_rd_atom = RIVET_MAX_RD_ATOMIC,
		.max_qp_init_rd_atom = RIVET_MAX_RD_ATOMIC,
		.max_res_rd_atom = RIVET_MAX_QP * RIVET_MAX_RD_ATOMIC,
		.atomic_cap = IB_ATOMIC_GLOB,
		.max_pkeys = rivet_port_pkeys(to_rivet_port(ibdev)),
		.local_ca_ack_delay = READ_ONCE(to_rivet_port(ibdev)->limits.ack_delay),
		.max_mcast_grp = RIVET_MAX_MEMBERS,
		.max_mcast_qp_attach = RIVET_MAX_GROUP_QPS,
		.max_total_mcast_qp_attach = RIVET_MAX_MEMBERS,
	};
	return rivet_udata_none(udata);
}

/* For modify_port, with which agents announce themselves. */
int rivet_change_agent_caps(struct rivet_device *dev, int mask,
			    const struct ib_port_modify *change, u32 allowed)
{
	if (mask || ((change->set_port_cap_mask | change->clr_port_cap_mask) & ~allowed))
		return -EOPNOTSUPP;

	atomic_or(change->set_port_cap_mask, &dev->port_caps);
	atomic_andnot(change->clr_port_cap_mask, &dev->port_caps);
	return 0;
}

/* The registered device with the lowest index from @index on. Put it after use. */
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

/* The core calls it again when the device moves to another namespace. */
static int rivet_enable_driver(struct ib_device *ibdev)
{
	return xa_err(xa_store(&devices, ibdev->index, ibdev, GFP_KERNEL));
}

static void rivet_dealloc_driver(struct ib_device *ibdev)
{
	struct rivet_device *dev = to_rivet_device(ibdev);

	xa_cmpxchg(&devices, ibdev->index, ibdev, NULL, 0);
	rivet_unit_close(&dev->unit);
	if (dev->port.node)
		rivet_fabric_leave(dev->port.node);
	rivet_rules_remove(&dev->port.rules, 0);
	rivet_poller_stop(&dev->poller);
	rivet_parent_remove(&dev->parent);
	rhashtable_destroy(&dev->keys);
	WARN_ON(!xa_empty(&dev->port.qps));
	xa_destroy(&dev->port.qps);
	xa_destroy(&dev->port.srqs);
	rivet_failure_log_cleanup(&dev->port.failures);
	rivet_counters_cleanup(&dev->port.counters);
}

static const struct ib_device_ops rivet_device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RIVET_DRIVER,
	.uverbs_abi_ver = RIVET_ABI_VERSION,

	.dealloc_driver = rivet_dealloc_driver,
	.enable_driver = rivet_enable_driver,
	.query_device = rivet_query_device,
};

static const struct ib_device_ops *const all_ops[] = {
	&rivet_device_ops, &rivet_context_ops, &rivet_domain_ops, &rivet_ah_ops, &rivet_cq_ops,
	&rivet_mr_ops, &rivet_advise_ops, &rivet_grant_ops, &rivet_dm_ops, &rivet_qp_ops,
	&rivet_srq_ops, &rivet_stats_ops, &rivet_restrack_ops, &rivet_agent_ops,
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
 * Not made from the MAC address: netdevs share those, cloned guests do too, and
 * rxe or siw on the same netdev would come to the same GUID.
 */
__be64 rivet_random_guid(void)
{
	const u64 multicast = BIT_ULL(56), local = BIT_ULL(57);

	return cpu_to_be64((get_random_u64() & ~multicast) | local);
}

/* Returns a device that lacks only its link, or an error pointer. @net is its maker's. */
struct rivet_device *rivet_device_alloc(const struct ib_device_ops *port_ops, struct net *net)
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
	err = rivet_parent_add(&dev->parent);
	if (err)
		goto free_counters;

	dev->port.limits.ack_delay = RIVET_ACK_DELAY;
	rivet_failure_log_init(&dev->port.failures);
	rivet_rules_init(&dev->port.rules);
	rivet_unit_init(&dev->unit);
	rivet_poller_init(&dev->poller);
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
	/* In exclusive mode the core would put it where its maker cannot see it. */
	if (!rdma_dev_access_netns(ibdev, net))
		write_pnet(&ibdev->coredev.rdma_net, net);

	/* From here on ib_dealloc_device() undoes all of the above. */
	for (i = 0; i < ARRAY_SIZE(all_ops); i++)
		ib_set_device_ops(ibdev, all_ops[i]);
	ib_set_device_ops(ibdev, port_ops);
	return dev;

free_counters:
	rivet_counters_cleanup(&dev->port.counters);
free_keys:
	rhashtable_destroy(&dev->keys);
free_device:
	ib_dealloc_device(ibdev);
	return ERR_PTR(err);
}
