/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The examples play both ends: a thread accepts connections, and lends its memory. */
#ifndef PEER_H
#define PEER_H

#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <string.h>

/* These exit with 2 if they fail. */
void start_server(const char *address);
struct ibv_mr *share(void *memory, size_t length);
struct ibv_mr *share_with(void *memory, size_t length, unsigned int more_access);
struct rdma_cm_id *peer_of(struct rdma_cm_id *dialled);
void post(struct rdma_cm_id *id, enum ibv_wr_opcode opcode, unsigned int flags,
	  const struct ibv_mr *local, const struct ibv_mr *remote, size_t offset, size_t length);
enum ibv_wc_status next_status(struct rdma_cm_id *id);

/* NULL if the connection cannot be made now. */
struct rdma_cm_id *dial(const char *address);

#endif
