/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause) */
/*
 * The values that make up a model. A model describes another adapter, whose limits and
 * features a device reports and enforces in place of rivet's own. Netlink identifies the
 * values by name, so names are only ever added.
 *
 * A file that includes this list must define RIVET_LIMIT(name, own, least, most) and the
 * errno constants. "own" is the value without a model, and "least" and "most" are the
 * range that a model may set. The last row has no comma, so that the list can declare the
 * members of a structure.
 *
 * A name that ibv_devinfo also prints has the same meaning here. A count of 0 means that
 * the adapter has no such object, and a feature is 0 or 1. A name that ends in "_errno"
 * is not a limit, but the errno with which the adapter refuses something.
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

/* atomic_cap is an enum ibv_atomic_cap. */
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

/* The local_ca_ack_delay, an exponent: ConnectX's 16 means 4.096 us * 2^16, or 268 ms. */
RIVET_LIMIT(ack_delay, 16, 0, 31),

/* The errno for creating a QP of a type that the adapter lacks. */
RIVET_LIMIT(qp_type_errno, EOPNOTSUPP, 1, EHWPOISON),
/* The errno for creating more objects than a limit allows. Regions always get ENOMEM. */
RIVET_LIMIT(count_errno, ENOMEM, 1, EHWPOISON),
/* The errno for too high a max_rd_atomic. With 0, the value is silently lowered instead. */
RIVET_LIMIT(rd_atomic_errno, EINVAL, 0, EHWPOISON),
/* The errno for posting a send with too many SGEs or inline bytes. */
RIVET_LIMIT(send_errno, ENOMEM, 1, EHWPOISON),
/* The errno for posting a receive with too many SGEs from userspace. */
RIVET_LIMIT(recv_errno, EINVAL, 1, EHWPOISON)
