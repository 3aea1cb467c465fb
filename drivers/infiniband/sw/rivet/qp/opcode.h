/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What each work request opcode does, and which QPs take it. */
#ifndef RIVET_OPCODE_H
#define RIVET_OPCODE_H

#include <rdma/ib_verbs.h>

#include "base/why.h"

enum rivet_service {
	RIVET_RC,
	RIVET_UC,
	RIVET_UD,	/* GSI too */
};

enum rivet_action {
	RIVET_SEND,
	RIVET_WRITE,
	RIVET_READ,
	RIVET_COMPARE_SWAP,
	RIVET_FETCH_ADD,
};

#define RIVET_ATOMIC_SIZE sizeof(u64)

/**
 * struct rivet_opcode - one opcode
 * @name: for observers
 * @action: what the responder does
 * @kind: the enum rivet_kind that it is counted as
 * @services: a bit for each enum rivet_service that takes it
 * @local_access: the rights needed on the scatter list. None means that the
 *	list is the source, and may be inline.
 * @remote_access: the rights needed on the peer's region and QP
 * @completion: the opcode in the requester's completion
 * @immediate: whether it carries immediate data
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
};

#define RIVET_OPCODES (IB_WR_ATOMIC_FETCH_AND_ADD + 1)

extern const struct rivet_opcode rivet_opcodes[RIVET_OPCODES];

u32 rivet_opcode_mask(enum rivet_service service, bool is_inline);

/* NULL if the service has no such opcode. */
static inline const struct rivet_opcode *
rivet_opcode_find(u32 opcode, enum rivet_service service)
{
	if (opcode >= RIVET_OPCODES ||
	    !(rivet_opcodes[opcode].services & BIT(service)))
		return NULL;
	return &rivet_opcodes[opcode];
}

/* For struct rivet_incident. */
static inline u8 rivet_opcode_number(const struct rivet_opcode *op)
{
	return op ? op - rivet_opcodes : RIVET_NO_OPCODE;
}

static inline bool rivet_opcode_takes_recv(const struct rivet_opcode *op)
{
	return op->action == RIVET_SEND || op->immediate;
}

static inline bool rivet_opcode_is_atomic(const struct rivet_opcode *op)
{
	return op->remote_access & IB_ACCESS_REMOTE_ATOMIC;
}

#endif
