/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What verbs promises, for two sides that each have memory, regions and one QP of
 * each type. It knows nothing of packets, segments or rings.
 */
#ifndef MODEL_H
#define MODEL_H

#include "fixture.h"

#define ARENA		(192 * KIB)
#define REGIONS		6
#define DEPTH		8
#define GRH		40

/* A key stays in its slot when its region goes. */
struct region {
	struct ibv_mr *mr;	/* NULL once it is deregistered */
	bool foreign;		/* of another domain than the QPs */
	unsigned int access;
	uint32_t key, start, length;
};

/* Bytes of the arena, named through a region. They need not lie within it. */
struct piece {
	uint32_t key, start, length;
};

struct work {
	uint64_t id;
	enum ibv_wr_opcode opcode;
	unsigned int flags;
	int count;
	struct piece local[MAX_SGE];
	struct piece remote;
	uint64_t compare_add, swap;
	uint32_t imm;
};

struct expected {
	struct ibv_wc wc[4 * DEPTH];
	unsigned int count;
};

struct end {
	struct side *side;
	struct end *peer;
	struct ibv_qp *qp;

	enum ibv_qp_state state;
	unsigned int access;
	struct work recvs[DEPTH];
	unsigned int recv_count;

	/* What the last step must bring. */
	struct expected sends, receives;
	int event;		/* or NO_EVENT */
};

#define NO_EVENT -1

struct side {
	uint8_t *arena;
	uint8_t image[ARENA];
	struct region regions[REGIONS];

	/* Bytes that the last step leaves undefined. */
	struct piece vague[4 * DEPTH];
	unsigned int vague_count;
};

static inline bool work_is_atomic(const struct work *work)
{
	return work->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
	       work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static inline bool work_fetches(const struct work *work)
{
	return work->opcode == IBV_WR_RDMA_READ || work_is_atomic(work);
}

uint32_t work_length(const struct work *work);
bool model_is_certain(const struct end *end, const struct work *work);
void model_send(struct end *end, const struct work *work);
int model_recv(struct end *end, const struct work *work);
void model_stop(struct end *end);

#endif
