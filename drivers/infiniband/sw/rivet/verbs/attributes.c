// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What ibv_query_device() and sysfs report of the device itself. */
#include "verbs/device.h"
#include "verbs/limits.h"
#include "verbs/udata.h"

static u64 capabilities(const struct rivet_limits *limits)
{
	u64 flags = IB_DEVICE_BAD_PKEY_CNTR | IB_DEVICE_BAD_QKEY_CNTR |
		    IB_DEVICE_CURR_QP_STATE_MOD | IB_DEVICE_PORT_ACTIVE_EVENT |
		    IB_DEVICE_SYS_IMAGE_GUID | IB_DEVICE_RC_RNR_NAK_GEN |
		    IB_DEVICE_MEM_MGT_EXTENSIONS;

	if (limits->max_srq && limits->srq_resize)
		flags |= IB_DEVICE_SRQ_RESIZE;
	if (limits->max_mw)
		flags |= IB_DEVICE_MEM_WINDOW;
	if (limits->max_mw && limits->mw_type2)
		flags |= IB_DEVICE_MEM_WINDOW_TYPE_2B;
	if (limits->xrc)
		flags |= IB_DEVICE_XRC;
	if (rivet_limit_opcodes(limits) & BIT(IB_WR_FLUSH))
		flags |= IB_DEVICE_FLUSH_GLOBAL;
	if (rivet_limit_opcodes(limits) & BIT(IB_WR_ATOMIC_WRITE))
		flags |= IB_DEVICE_ATOMIC_WRITE;
	return flags;
}

static struct ib_odp_caps odp_capabilities(const struct rivet_limits *limits)
{
	u32 opcodes = rivet_limit_opcodes(limits);
	u32 reliable = IB_ODP_SUPPORT_SEND | IB_ODP_SUPPORT_RECV | IB_ODP_SUPPORT_WRITE |
		       IB_ODP_SUPPORT_READ;

	if (!limits->odp)
		return (struct ib_odp_caps){};
	if (limits->max_srq)
		reliable |= IB_ODP_SUPPORT_SRQ_RECV;
	if (limits->atomic_cap)
		reliable |= IB_ODP_SUPPORT_ATOMIC;
	if (opcodes & BIT(IB_WR_FLUSH))
		reliable |= IB_ODP_SUPPORT_FLUSH;
	if (opcodes & BIT(IB_WR_ATOMIC_WRITE))
		reliable |= IB_ODP_SUPPORT_ATOMIC_WRITE;

	return (struct ib_odp_caps){
		.general_caps = IB_ODP_SUPPORT |
				(limits->odp_implicit ? IB_ODP_SUPPORT_IMPLICIT : 0),
		.per_transport_caps = {
			.rc_odp_caps = reliable,
			.xrc_odp_caps = limits->xrc ? reliable & ~IB_ODP_SUPPORT_RECV : 0,
			/*
			 * UC and UD cannot retry, so a message that arrives for an absent
			 * page is lost. Only their send side is advertised.
			 */
			.uc_odp_caps = limits->uc ? IB_ODP_SUPPORT_SEND : 0,
			.ud_odp_caps = limits->ud ? IB_ODP_SUPPORT_SEND : 0,
		},
	};
}

/*
 * Sets the fields of @attr that depend on the model, and leaves the others alone. Each
 * field is written only once, because @attr may be ibdev.attrs, which others read without a
 * lock.
 */
void rivet_describe_limits(const struct rivet_limits *limits, struct ib_device_attr *attr)
{
	u32 attachments = limits->max_mcast_grp * limits->max_mcast_qp_attach;

	attr->device_cap_flags = capabilities(limits);
	attr->kernel_cap_flags = IBK_ALLOW_USER_UNREG | (limits->odp ? IBK_ON_DEMAND_PAGING : 0);
	attr->odp_caps = odp_capabilities(limits);
	attr->atomic_cap = limits->atomic_cap;
	attr->local_ca_ack_delay = limits->ack_delay;

	attr->max_qp = limits->max_qp;
	attr->max_qp_wr = limits->max_qp_wr;
	attr->max_send_sge = limits->max_sge;
	attr->max_recv_sge = limits->max_sge;
	attr->max_sge_rd = min(limits->max_sge_rd, limits->max_sge);
	attr->max_qp_rd_atom = limits->max_qp_rd_atom;
	attr->max_qp_init_rd_atom = limits->max_qp_init_rd_atom;
	attr->max_res_rd_atom = limits->max_qp * limits->max_qp_rd_atom;
	attr->max_cq = limits->max_cq;
	attr->max_cqe = limits->max_cqe;
	attr->max_srq = limits->max_srq;
	attr->max_srq_wr = limits->max_srq ? limits->max_srq_wr : 0;
	attr->max_srq_sge = limits->max_srq ? limits->max_srq_sge : 0;

	attr->max_pd = limits->max_pd;
	attr->max_mr = limits->max_mr;
	attr->max_mw = limits->max_mw;
	attr->max_ah = limits->max_ah;
	attr->max_fast_reg_page_list_len = limits->max_fast_reg_pages;
	attr->max_dm_size = limits->max_dm_size;

	attr->max_mcast_grp = limits->max_mcast_grp;
	attr->max_mcast_qp_attach = limits->max_mcast_qp_attach;
	attr->max_total_mcast_qp_attach = min_t(u32, attachments, RIVET_MAX_MCAST_ATTACH);
}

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

static struct attribute *identity_attrs[] = {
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
