/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The rivet provider for libibverbs. */
#ifndef RIVET_H
#define RIVET_H

#include <pthread.h>
#include <stdlib.h>

#include "ibverbs.h"
#include "ring.h"

/* Views a word of a mapping as the atomic that it is. */
#define SHARED32(word) ((atomic_uint *)&(word))
#define SHARED64(word) ((atomic_ullong *)&(word))

struct rivet_mapping {
	void *base;
	size_t length;
};

struct rivet_context {
	int doorbell_fd;
	struct rivet_alloc_context_resp limits;
	struct verbs_context verbs;	/* ends with the public context */
};

struct rivet_ah {
	struct ibv_ah ibv;
	struct rivet_av av;
};

/*
 * A resize adds a generation of the ring. A stalled thread may still look at an
 * old one, so their addresses stay reserved until the object is destroyed.
 */
struct rivet_cq_ring {
	struct rivet_mapping map;
	struct rvt_cq_wc *queue;
	uint32_t mask;
	uint32_t generation;
	struct rivet_cq_ring *_Atomic next;
};

struct rivet_cq {
	struct ibv_cq ibv;
	struct rivet_cq_ctl *ctl;
	struct rivet_cq_ring *_Atomic ring;	/* changes under @resize_lock */
	struct rivet_cq_ring first;
	pthread_mutex_t resize_lock;
};

struct rivet_srq_ring {
	struct rivet_mapping map;
	struct rivet_ring ring;
	struct rivet_srq_ring *_Atomic next;
};

struct rivet_srq {
	struct verbs_srq verbs;
	uint32_t max_sge;
	struct rivet_srq_ring *_Atomic ring;	/* changes under @resize_lock */
	struct rivet_srq_ring first;
	pthread_mutex_t resize_lock;
};

/* Constant, but for the rings. */
struct rivet_qp {
	struct verbs_qp verbs;
	struct rivet_mapping map;
	struct rivet_qp_ctl *ctl;
	struct ibv_qp_cap cap;
	uint32_t opcodes;
	uint32_t inline_opcodes;
	struct rivet_ring sq;
	struct rivet_ring rq;
};

static inline struct rivet_context *to_context(struct ibv_context *context)
{
	return (void *)((char *)context -
			offsetof(struct rivet_context, verbs.context));
}

/* How a create call fails. */
static inline void *rivet_fail(void *object, int err)
{
	free(object);
	errno = err;
	return NULL;
}

/* kernel.c */
int rivet_map(struct ibv_context *context, const struct rivet_mmap_info *info,
	      struct rivet_mapping *map);
void rivet_unmap(const struct rivet_mapping *map);
void rivet_retire(const struct rivet_mapping *map);
int rivet_open_doorbell(struct ibv_context *context, int *fd);
int rivet_stage(struct ibv_context *context, enum rivet_ring_methods method,
		uint32_t handle, uint32_t depth, void *resp, size_t size);

/* memory.c */
struct ibv_pd *rivet_alloc_pd(struct ibv_context *context);
int rivet_dealloc_pd(struct ibv_pd *pd);
struct ibv_mr *rivet_reg_mr(struct ibv_pd *pd, void *addr, size_t length,
			    uint64_t iova, int access);
int rivet_dereg_mr(struct verbs_mr *mr);

/* ah.c */
struct ibv_ah *rivet_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr);
int rivet_destroy_ah(struct ibv_ah *ah);

/* cq.c */
struct ibv_cq *rivet_create_cq(struct ibv_context *context, int cqe,
			       struct ibv_comp_channel *channel, int vector);
int rivet_resize_cq(struct ibv_cq *ibcq, int cqe);
int rivet_destroy_cq(struct ibv_cq *ibcq);
int rivet_poll_cq(struct ibv_cq *ibcq, int count, struct ibv_wc *wc);
void rivet_cq_purge(struct ibv_cq *ibcq, __u32 qpn);
int rivet_req_notify_cq(struct ibv_cq *ibcq, int solicited_only);

/* srq.c */
struct ibv_srq *rivet_create_srq(struct ibv_pd *pd,
				 struct ibv_srq_init_attr *attr);
int rivet_modify_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr, int mask);
int rivet_query_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr);
int rivet_destroy_srq(struct ibv_srq *ibsrq);

/* qp.c */
struct ibv_qp *rivet_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
int rivet_modify_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr, int mask);
int rivet_query_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr, int mask,
		   struct ibv_qp_init_attr *init);
int rivet_destroy_qp(struct ibv_qp *ibqp);

/* post.c */
int rivet_post_send(struct ibv_qp *ibqp, struct ibv_send_wr *wr,
		    struct ibv_send_wr **bad_wr);
int rivet_post_recv(struct ibv_qp *ibqp, struct ibv_recv_wr *wr,
		    struct ibv_recv_wr **bad_wr);
int rivet_post_srq_recv(struct ibv_srq *ibsrq, struct ibv_recv_wr *wr,
			struct ibv_recv_wr **bad_wr);

#endif
