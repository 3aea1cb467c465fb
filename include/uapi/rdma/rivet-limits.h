/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause) */
/*
 * The values of a model: what a device reports and enforces in place of rivet's
 * own limits. Netlink carries them by name, and names are only ever added.
 *
 * This is a list for a file that defines RIVET_LIMIT(name, own, least, most) and has
 * the errnos. "own" is the value without a model. The last row has no comma, so that
 * the list can declare the members of a structure.
 *
 * A name that ibv_devinfo prints too has the same meaning here. A count of 0 means
 * that the adapter has no such object, and a feature is 0 or 1. A name that ends in
 * "_errno" is no limit, but says how the adapter refuses.
 */

RIVET_LIMIT(max_qp_wr, 32768, 1, 32768),
RIVET_LIMIT(max_sge, 32, 1, 32),
RIVET_LIMIT(max_sge_rd, 32, 1, 32),
RIVET_LIMIT(max_inline_data, 1024, 0, 1024),
/* A program's QP gets this many inline bytes without asking. */
RIVET_LIMIT(min_inline_data, 60, 0, 60),
RIVET_LIMIT(max_msg_sz, 0x80000000, 1, 0x80000000),
RIVET_LIMIT(max_qp_rd_atom, 128, 0, 128),
RIVET_LIMIT(max_qp_init_rd_atom, 128, 0, 128),
RIVET_LIMIT(max_cqe, 4194303, 1, 4194303),
RIVET_LIMIT(max_srq_wr, 32768, 1, 32768),
RIVET_LIMIT(max_srq_sge, 32, 1, 32),
RIVET_LIMIT(max_fast_reg_pages, 2048, 1, 2048),
RIVET_LIMIT(max_dm_size, 0x1000000, 0, 0x1000000),

RIVET_LIMIT(max_qp, 262144, 1, 262144),
RIVET_LIMIT(max_cq, 524288, 1, 524288),
RIVET_LIMIT(max_pd, 1048576, 1, 1048576),
RIVET_LIMIT(max_mr, 1048576, 1, 1048576),
RIVET_LIMIT(max_ah, 1048576, 0, 1048576),
RIVET_LIMIT(max_mw, 1048576, 0, 1048576),
RIVET_LIMIT(max_srq, 262144, 0, 262144),
RIVET_LIMIT(max_mcast_grp, 8192, 0, 8192),
RIVET_LIMIT(max_mcast_qp_attach, 64, 0, 64),

/* This is an enum ibv_atomic_cap. */
RIVET_LIMIT(atomic_cap, 2, 0, 2),
RIVET_LIMIT(atomic_write, 1, 0, 1),
RIVET_LIMIT(flush, 1, 0, 1),
RIVET_LIMIT(uc, 1, 0, 1),
RIVET_LIMIT(ud, 1, 0, 1),
RIVET_LIMIT(xrc, 1, 0, 1),
RIVET_LIMIT(srq_resize, 1, 0, 1),
RIVET_LIMIT(mw_type2, 1, 0, 1),
RIVET_LIMIT(odp, 1, 0, 1),
RIVET_LIMIT(odp_implicit, 1, 0, 1),

/* This is local_ca_ack_delay. ConnectX's 16 stands for 268 ms. */
RIVET_LIMIT(ack_delay, 16, 0, 31),

/* A QP of a type that the adapter lacks gets this. */
RIVET_LIMIT(qp_type_errno, EOPNOTSUPP, 1, EHWPOISON),
/* One object too many gets this, unless it is a region. */
RIVET_LIMIT(count_errno, ENOMEM, 1, EHWPOISON),
/* Too high a max_rd_atomic gets this, or with 0 is lowered. */
RIVET_LIMIT(rd_atomic_errno, EINVAL, 0, EHWPOISON),
/* A send with too many entries or inline bytes gets this. */
RIVET_LIMIT(send_errno, ENOMEM, 1, EHWPOISON),
/* A program's receive with too many entries gets this. */
RIVET_LIMIT(recv_errno, EINVAL, 1, EHWPOISON)
