// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What ibv_query_device() and sysfs report of the device itself. */
#include "verbs/device.h"
#include "verbs/udata.h"

static int rivet_query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			      struct ib_udata *udata)
{
	struct rivet_model model;

	*attr = (struct ib_device_attr){
		.sys_image_guid = ibdev->node_guid,
		.vendor_id = RIVET_VENDOR_ID,
		.vendor_part_id = RIVET_PART_ID,
		.cq_caps = {
			.max_cq_moderation_count = U16_MAX,
			.max_cq_moderation_period = RIVET_MAX_CQ_PERIOD_US,
		},
		.timestamp_mask = U64_MAX,
		.hca_core_clock = NSEC_PER_MSEC,	/* in kHz */
		.max_mr_size = U64_MAX,
		.page_size_cap = RIVET_PAGE_SIZES,
		.max_pkeys = to_rivet_port(ibdev)->ops->pkeys,
	};
	rivet_model_get(to_rivet_device(ibdev), &model);
	rivet_describe_limits(&model.limits, attr);
	return rivet_udata_none(udata);
}

/* rivet has no firmware, so it reports its ABI version instead, as the provider does. */
static void rivet_get_fw_str(struct ib_device *ibdev, char *text)
{
	snprintf(text, IB_FW_VERSION_NAME_MAX, "%u.0.0", RIVET_ABI_VERSION);
}

/* Monitoring programs refuse a device that lacks hca_type and board_id in sysfs. */
static ssize_t hca_type_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "rivet\n");
}
static DEVICE_ATTR_RO(hca_type);

static ssize_t board_id_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "rivet\n");
}
static DEVICE_ATTR_RO(board_id);

/* The inode of the network namespace of the device's host, or 0 if it is in no cluster. */
static ssize_t host_netns_show(struct device *dev, struct device_attribute *attr, char *text)
{
	const struct rivet_host *host = &to_rivet_port(rdma_device_to_ibdev(dev))->host;

	return sysfs_emit(text, "%u\n", host->cluster ? host->net_inum : 0);
}
static DEVICE_ATTR_RO(host_netns);

static struct attribute *identity_attrs[] = {
	&dev_attr_host_netns.attr,
	&dev_attr_hca_type.attr,
	&dev_attr_board_id.attr,
	NULL
};

static const struct attribute_group identity_group = { .attrs = identity_attrs };

const struct ib_device_ops rivet_attribute_ops = {
	.device_group = &identity_group,
	.get_dev_fw_str = rivet_get_fw_str,
	.query_device = rivet_query_device,
};
