/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* RC QPs of one process that are connected to each other. A failure ends the program. */
#ifndef CONNECTION_H
#define CONNECTION_H

#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct ibv_pd *open_domain(const char *device, int gid_index, struct ibv_ah_attr *path);
struct ibv_cq *create_cq(struct ibv_pd *pd, int entries);
struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t depth);
void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer, const struct ibv_ah_attr *path);
void connect_qps(struct ibv_qp *one, struct ibv_qp *other, const struct ibv_ah_attr *path);

#endif
