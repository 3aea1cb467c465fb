/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * struct ib_device_ops as the newest kernel has it. On an older kernel the driver fills
 * this structure instead, and device_ops.c translates it into the kernel's own.
 */
#ifndef RIVET_COMPAT_DEVICE_OPS_H
#define RIVET_COMPAT_DEVICE_OPS_H

#if !defined(RIVET_HAVE_CREATE_CQ_BUNDLE) || !defined(RIVET_HAVE_RESIZE_CQ_UNSIGNED) || \
	!defined(RIVET_HAVE_REG_MR_DMAH) || !defined(RIVET_HAVE_COUNTER_BIND_PORT) || \
	!defined(RIVET_HAVE_COUNTER_INIT) || !defined(RIVET_HAVE_COUNTER_SIZE) || \
	!defined(RIVET_HAVE_FILL_SRQ) || !defined(RIVET_HAVE_REPORT_PORT_EVENT)
#define RIVET_OWN_DEVICE_OPS

#include <rdma/uverbs_ioctl.h>

/* The members that the driver uses, and that are the same on every kernel. */
#define RIVET_UNCHANGED_OPS(X) \
	X(add_gid) X(advise_mr) X(alloc_dm) X(alloc_hw_port_stats) X(alloc_mr) X(alloc_mw) \
	X(alloc_pd) X(alloc_ucontext) X(alloc_xrcd) X(attach_mcast) X(counter_alloc_stats) \
	X(counter_dealloc) X(counter_update_stats) X(create_ah) X(create_qp) X(create_srq) \
	X(create_user_ah) X(dealloc_dm) X(dealloc_driver) X(dealloc_mw) X(dealloc_pd) \
	X(dealloc_ucontext) X(dealloc_xrcd) X(del_gid) X(dereg_mr) X(destroy_ah) X(destroy_cq) \
	X(destroy_qp) X(destroy_srq) X(detach_mcast) X(device_group) X(disassociate_ucontext) \
	X(driver_id) X(enable_driver) X(fill_res_cm_id_entry) X(fill_res_cq_entry) \
	X(fill_res_mr_entry) X(fill_res_qp_entry) X(fill_stat_mr_entry) X(get_dev_fw_str) \
	X(get_dma_mr) X(get_hw_stats) X(get_link_layer) X(get_port_immutable) X(map_mr_sg) \
	X(mmap) X(mmap_free) X(modify_cq) X(modify_device) X(modify_hw_stat) X(modify_port) \
	X(modify_qp) X(modify_srq) X(owner) X(poll_cq) X(post_recv) X(post_send) \
	X(post_srq_recv) X(process_mad) X(query_ah) X(query_device) X(query_gid) X(query_pkey) \
	X(query_port) X(query_qp) X(query_srq) X(query_ucontext) X(reg_dm_mr) X(req_notify_cq) \
	X(rereg_user_mr) X(uverbs_abi_ver) X(size_ib_ah) X(size_ib_cq) X(size_ib_mw) \
	X(size_ib_pd) X(size_ib_qp) X(size_ib_srq) X(size_ib_ucontext) X(size_ib_xrcd)

struct ib_dmah;

struct rivet_compat_ops {
#define RIVET_SAME_TYPE(name) typeof_member(struct ib_device_ops, name) name;
	RIVET_UNCHANGED_OPS(RIVET_SAME_TYPE)

	int (*create_cq)(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
			 struct uverbs_attr_bundle *attrs);
	int (*resize_user_cq)(struct ib_cq *cq, unsigned int cqe, struct ib_udata *udata);
	struct ib_mr *(*reg_user_mr)(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
				     struct ib_dmah *dmah, struct ib_udata *udata);
	struct ib_mr *(*reg_user_mr_dmabuf)(struct ib_pd *pd, u64 offset, u64 length, u64 iova,
					    int fd, int access, struct ib_dmah *dmah,
					    struct uverbs_attr_bundle *attrs);
	int (*counter_bind_qp)(struct rdma_counter *counter, struct ib_qp *qp, u32 port);
	int (*counter_unbind_qp)(struct ib_qp *qp, u32 port);
	void (*counter_init)(struct rdma_counter *counter);
	size_t size_rdma_counter;
	int (*fill_res_srq_entry)(struct sk_buff *msg, struct ib_srq *srq);
	void (*report_port_event)(struct ib_device *ibdev, struct net_device *ndev,
				  unsigned long event);
};

void rivet_compat_set_ops(struct ib_device *ibdev, const struct rivet_compat_ops *ops);

#ifndef RIVET_COMPAT_SOURCE
#define ib_device_ops rivet_compat_ops
#define ib_set_device_ops rivet_compat_set_ops
#endif

#endif

#endif
