// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The table that describes each work request opcode. */
#include "qp/opcode.h"

#define RELIABLE	(BIT(RIVET_RC) | BIT(RIVET_XRC))
#define CONNECTED	(RELIABLE | BIT(RIVET_UC))
#define ANY		(CONNECTED | BIT(RIVET_UD))

/*
 * An optional opcode is supported only if the RDMA core has the capability flag that
 * announces it. On older kernels the flag is 0.
 */
#define RELIABLE_WITH(flag) ((flag) > 0 ? RELIABLE : 0)

const struct rivet_opcode rivet_opcodes[RIVET_OPCODES] = {
	[IB_WR_SEND] = {
		.name = "send",
		.action = RIVET_SEND,
		.kind = RIVET_KIND_SEND,
		.services = ANY,
		.completion = IB_WC_SEND,
	},
	[IB_WR_SEND_WITH_IMM] = {
		.name = "send_imm",
		.action = RIVET_SEND,
		.kind = RIVET_KIND_SEND,
		.services = ANY,
		.completion = IB_WC_SEND,
		.immediate = true,
	},
	[IB_WR_RDMA_WRITE] = {
		.name = "write",
		.action = RIVET_WRITE,
		.kind = RIVET_KIND_WRITE,
		.services = CONNECTED,
		.remote_access = IB_ACCESS_REMOTE_WRITE,
		.completion = IB_WC_RDMA_WRITE,
	},
	[IB_WR_RDMA_WRITE_WITH_IMM] = {
		.name = "write_imm",
		.action = RIVET_WRITE,
		.kind = RIVET_KIND_WRITE,
		.services = CONNECTED,
		.remote_access = IB_ACCESS_REMOTE_WRITE,
		.completion = IB_WC_RDMA_WRITE,
		.immediate = true,
	},
	[IB_WR_RDMA_READ] = {
		.name = "read",
		.action = RIVET_READ,
		.kind = RIVET_KIND_READ,
		.services = RELIABLE,
		.local_access = IB_ACCESS_LOCAL_WRITE,
		.remote_access = IB_ACCESS_REMOTE_READ,
		.completion = IB_WC_RDMA_READ,
		.rd_atomic = true,
	},
	[IB_WR_ATOMIC_CMP_AND_SWP] = {
		.name = "compare_swap",
		.action = RIVET_COMPARE_SWAP,
		.kind = RIVET_KIND_ATOMIC,
		.services = RELIABLE,
		.local_access = IB_ACCESS_LOCAL_WRITE,
		.remote_access = IB_ACCESS_REMOTE_ATOMIC,
		.completion = IB_WC_COMP_SWAP,
		.rd_atomic = true,
	},
	[IB_WR_ATOMIC_FETCH_AND_ADD] = {
		.name = "fetch_add",
		.action = RIVET_FETCH_ADD,
		.kind = RIVET_KIND_ATOMIC,
		.services = RELIABLE,
		.local_access = IB_ACCESS_LOCAL_WRITE,
		.remote_access = IB_ACCESS_REMOTE_ATOMIC,
		.completion = IB_WC_FETCH_ADD,
		.rd_atomic = true,
	},
	[IB_WR_SEND_WITH_INV] = {
		.name = "send_inv",
		.action = RIVET_SEND,
		.kind = RIVET_KIND_SEND,
		.services = RELIABLE,
		.completion = IB_WC_SEND,
		.invalidates = true,
	},
	[IB_WR_ATOMIC_WRITE] = {
		.name = "atomic_write",
		.action = RIVET_ATOMIC_WRITE,
		.kind = RIVET_KIND_WRITE,
		.services = RELIABLE_WITH(IB_DEVICE_ATOMIC_WRITE),
		.remote_access = IB_ACCESS_REMOTE_WRITE,
		.completion = IB_WC_ATOMIC_WRITE,
		.rd_atomic = true,
	},
	[IB_WR_FLUSH] = {
		.name = "flush",
		.action = RIVET_FLUSH,
		.kind = RIVET_KIND_READ,
		.services = RELIABLE_WITH(IB_DEVICE_FLUSH_GLOBAL),
		.completion = IB_WC_FLUSH,
		.rd_atomic = true,
	},
	[IB_WR_LOCAL_INV] = {
		.name = "local_inv",
		.action = RIVET_INVALIDATE,
		.services = CONNECTED,
		.completion = IB_WC_LOCAL_INV,
	},
	[IB_WR_BIND_MW] = {
		.name = "bind_mw",
		.action = RIVET_BIND,
		.services = CONNECTED,
		.completion = IB_WC_BIND_MW,
	},
	[RIVET_WR_REG_MR] = {
		.name = "reg_mr",
		.action = RIVET_REGISTER,
		.services = CONNECTED,
		.completion = IB_WC_REG_MR,
	},
};

/* Stands for any reserved or unsupported opcode in a request packet of a reliable service. */
const struct rivet_opcode rivet_unknown_opcode = {
	.name = "unknown",
	.action = RIVET_UNKNOWN,
};

/* Returns a bit for each opcode that a program can post; with @is_inline, with inline data. */
u32 rivet_opcode_mask(enum rivet_service service, bool is_inline)
{
	const struct rivet_opcode *op;
	u32 opcode, mask = 0;

	for (opcode = 0; opcode < RIVET_WR_REG_MR; opcode++) {
		op = rivet_opcode_find(opcode, service);
		if (op && !(is_inline && (op->local_access || op->action >= RIVET_FLUSH)))
			mask |= BIT(opcode);
	}
	return mask;
}
