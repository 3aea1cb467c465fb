/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause) */
/*
 * The values of a model: what a device reports and enforces in place of rivet's
 * own limits. Netlink carries them by name, and names are only ever added.
 *
 * Each row is X(name, least, own, most), where "own" is the value without a
 * model. A name that ibv_devinfo prints too has the same meaning here. A count
 * of 0 means that the adapter has no such object, and a feature is 0 or 1.
 * A name that ends in "_errno" is no limit, but says how the adapter refuses.
 */
#ifndef RIVET_LIMITS_USER_H
#define RIVET_LIMITS_USER_H

#include <linux/errno.h>

#define RIVET_LIMIT_LIST(X)							\
	X(max_qp_wr,		1, 32768, 32768)				\
	X(max_sge,		1, 32, 32)					\
	X(max_sge_rd,		1, 32, 32)					\
	X(max_inline_data,	0, 1024, 1024)					\
	X(max_msg_sz,		1, 0x80000000, 0x80000000)			\
	X(max_qp_rd_atom,	0, 128, 128)					\
	X(max_qp_init_rd_atom,	0, 128, 128)					\
	X(max_cqe,		1, 4194303, 4194303)				\
	X(max_srq_wr,		1, 32768, 32768)				\
	X(max_srq_sge,		1, 32, 32)					\
	X(max_fast_reg_pages,	1, 2048, 2048)					\
	X(max_dm_size,		0, 0x1000000, 0x1000000)			\
	X(max_qp,		1, 262144, 262144)				\
	X(max_cq,		1, 524288, 524288)				\
	X(max_pd,		1, 1048576, 1048576)				\
	X(max_mr,		1, 1048576, 1048576)				\
	X(max_ah,		0, 1048576, 1048576)				\
	X(max_mw,		0, 1048576, 1048576)				\
	X(max_srq,		0, 262144, 262144)				\
	X(max_mcast_grp,	0, 8192, 8192)					\
	X(max_mcast_qp_attach,	0, 64, 64)					\
	/* This is an enum ibv_atomic_cap. */					\
	X(atomic_cap,		0, 2, 2)					\
	X(atomic_write,		0, 1, 1)					\
	X(flush,		0, 1, 1)					\
	X(uc,			0, 1, 1)					\
	X(ud,			0, 1, 1)					\
	X(xrc,			0, 1, 1)					\
	X(srq_resize,		0, 1, 1)					\
	X(mw_type2,		0, 1, 1)					\
	X(odp,			0, 1, 1)					\
	X(odp_implicit,		0, 1, 1)					\
	/* This is local_ca_ack_delay. ConnectX's 16 stands for 268 ms. */	\
	X(ack_delay,		0, 16, 31)					\
	/* A QP of a type that the adapter lacks gets this. */			\
	X(qp_type_errno,	1, EOPNOTSUPP, EHWPOISON)			\
	/* One object too many gets this, unless it is a region. */		\
	X(count_errno,		1, ENOMEM, EHWPOISON)				\
	/* Too high a max_rd_atomic gets this, or with 0 is lowered. */		\
	X(rd_atomic_errno,	0, EINVAL, EHWPOISON)				\
	/* A send with too many entries or inline bytes gets this. */		\
	X(send_errno,		1, EINVAL, EHWPOISON)				\
	/* A program's receive with too many entries gets this. */		\
	X(recv_errno,		1, EINVAL, EHWPOISON)

#endif /* RIVET_LIMITS_USER_H */
