// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The opcodes, capability flags and maxima that follow from a model's limits. */
#include "verbs/device.h"

/* Returns a mask of enum ib_wr_opcode bits, in which those that the model lacks are clear. */
u32 rivet_limit_opcodes(const struct rivet_limits *limits)
{
	u32 lacking = 0;

	if (!limits->atomic_cap)
		lacking |= BIT(IB_WR_ATOMIC_CMP_AND_SWP) | BIT(IB_WR_ATOMIC_FETCH_AND_ADD);
	/* An atomic write carries its 8-byte value as inline data. */
	if (!limits->atomic_write || limits->max_inline_data < sizeof(u64))
		lacking |= BIT(IB_WR_ATOMIC_WRITE);
	if (!limits->flush)
		lacking |= BIT(IB_WR_FLUSH);
	return ~lacking;
}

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
