/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Plain verbs for a program that talks to itself on the first device. */
#ifndef LOOPBACK_H
#define LOOPBACK_H

#include <infiniband/verbs.h>

#define DEPTH		8
#define MESSAGE		64
#define FULL_ACCESS	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

#define TO_INIT		(IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define UC_TO_RTR	(IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | \
			 IBV_QP_RQ_PSN)
#define TO_RTR		(UC_TO_RTR | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define UC_TO_RTS	(IBV_QP_STATE | IBV_QP_SQ_PSN)
#define TO_RTS		(UC_TO_RTS | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
			 IBV_QP_MAX_QP_RD_ATOMIC)

extern struct ibv_pd *pd;

/* What move() gives a QP. A caller may change it. */
extern struct ibv_qp_attr settings;

/* These exit with 2 if they fail. */
void open_first_device(void);
const char *ipv4_address(void);
struct ibv_cq *new_cq(int size);
struct ibv_qp *new_qp(enum ibv_qp_type type, struct ibv_cq *cq, unsigned int inline_bytes);
struct ibv_mr *new_region(void);
void connect_to(struct ibv_qp *qp, const struct ibv_qp *peer);
void receive(struct ibv_qp *qp, const struct ibv_mr *buffer);
enum ibv_wc_status await(struct ibv_cq *cq);

/* Returns one of two RC QPs that are connected, and the other one in @peer unless that is NULL. */
struct ibv_qp *new_pair(struct ibv_qp **peer);

/* These return the verb's result. @remote is NULL for a send. */
int move(struct ibv_qp *qp, enum ibv_qp_state state, int mask);
int request(struct ibv_qp *qp, enum ibv_wr_opcode opcode, unsigned int flags,
	    const struct ibv_mr *local, const struct ibv_mr *remote);

#endif
