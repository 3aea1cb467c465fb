/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What each work request opcode does, and which QPs take it. */
#ifndef RIVET_OPCODE_H
#define RIVET_OPCODE_H

#include <rdma/ib_verbs.h>

#include "base/why.h"

enum rivet_service {
	RIVET_RC,
	RIVET_XRC,
	RIVET_UC,
	RIVET_UD,	/* SMI and GSI too */
};

enum rivet_action {
	RIVET_SEND,
	RIVET_WRITE,
	RIVET_READ,

	/* Code compares actions by their order. The next three have exactly 8 bytes of data. */
	RIVET_COMPARE_SWAP,
	RIVET_FETCH_ADD,
	RIVET_ATOMIC_WRITE,

	/* From here on, an action has no data. */
	RIVET_FLUSH,

	/* From here on, an action is local: it sends nothing to the peer. */
	RIVET_INVALIDATE,
	RIVET_BIND,
	RIVET_REGISTER,

	/* No work request has this one. See rivet_unknown_opcode. */
	RIVET_UNKNOWN,
};

#define RIVET_ATOMIC_SIZE sizeof(u64)

/**
 * struct rivet_opcode - one opcode
 * @name: its name in tracepoints and reports
 * @action: what it does
 * @kind: the enum rivet_kind that it is counted as
 * @services: a bit for each enum rivet_service that takes it
 * @local_access: the rights needed on the scatter list. It is nonzero only for reads and
 *	atomics, whose result goes there. Otherwise the list is the source, and may be inline.
 * @remote_access: the rights needed on the peer's region and QP
 * @completion: the opcode in the requester's completion
 * @immediate: whether it carries immediate data
 * @invalidates: whether it carries a key for the responder to invalidate
 * @rd_atomic: whether it has a response of its own, and counts against max_rd_atomic
 */
struct rivet_opcode {
	const char *name;
	enum rivet_action action;
	u8 kind;
	u8 services;
	u8 local_access;
	u8 remote_access;
	u8 completion;
	bool immediate;
	bool invalidates;
	bool rd_atomic;
};

/*
 * The number that stands for IB_WR_REG_MR in a send ring, where it keeps the opcodes dense.
 * Only kernel consumers post it. All lower opcodes are those that programs can post.
 */
#define RIVET_WR_REG_MR	(IB_WR_ATOMIC_WRITE + 1)
#define RIVET_OPCODES	(RIVET_WR_REG_MR + 1)

extern const struct rivet_opcode rivet_opcodes[RIVET_OPCODES];
extern const struct rivet_opcode rivet_unknown_opcode;

static inline bool rivet_is_reliable(enum rivet_service service)
{
	return service <= RIVET_XRC;
}

u32 rivet_opcode_mask(enum rivet_service service, bool is_inline);

/* Whether any service has the opcode. */
static inline bool rivet_opcode_exists(u32 opcode)
{
	return opcode < RIVET_OPCODES && rivet_opcodes[opcode].services;
}

/* NULL if the service has no such opcode. */
static inline const struct rivet_opcode *
rivet_opcode_find(u32 opcode, enum rivet_service service)
{
	if (opcode >= RIVET_OPCODES ||
	    !(rivet_opcodes[opcode].services & BIT(service)))
		return NULL;
	return &rivet_opcodes[opcode];
}

/* Returns the index of @op in rivet_opcodes[], or RIVET_NO_OPCODE if it has none. */
static inline u8 rivet_opcode_number(const struct rivet_opcode *op)
{
	return op && op != &rivet_unknown_opcode ? op - rivet_opcodes : RIVET_NO_OPCODE;
}

static inline bool rivet_opcode_takes_recv(const struct rivet_opcode *op)
{
	return op->action == RIVET_SEND || op->immediate;
}

/* The opcode in the completion of the receive that it takes. */
static inline enum ib_wc_opcode rivet_opcode_recv_completion(const struct rivet_opcode *op)
{
	return op->action == RIVET_SEND ? IB_WC_RECV : IB_WC_RECV_RDMA_WITH_IMM;
}

static inline bool rivet_opcode_is_atomic(const struct rivet_opcode *op)
{
	return op->remote_access & IB_ACCESS_REMOTE_ATOMIC;
}

static inline bool rivet_opcode_is_local(const struct rivet_opcode *op)
{
	return op->action >= RIVET_INVALIDATE;
}

#endif
