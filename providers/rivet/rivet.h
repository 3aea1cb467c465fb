/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The provider's objects, and the functions that its files share.
 *
 * In this provider, "solo" marks a queue that the program has promised to use from one
 * thread at a time, through a thread domain or IBV_CREATE_CQ_ATTR_SINGLE_THREADED. Such a
 * queue needs no compare-and-swap and no mutex to post or poll.
 */
#ifndef RIVET_H
#define RIVET_H

#include <pthread.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <rdma/rivet-watch.h>
#include <stdlib.h>

#include "ibverbs.h"
#include "ring.h"
#include "slots.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))

static inline size_t align_up(size_t size, size_t unit)
{
	return (size + unit - 1) / unit * unit;
}

/* rivet-abi.h declares shared words as plain integers. These casts make accesses atomic. */
#define SHARED32(word) ((atomic_uint *)&(word))
#define SHARED64(word) ((atomic_ullong *)&(word))

/* The low half of the resource_type that a parent domain's allocator is given. */
enum rivet_resource {
	RIVET_RESOURCE_QP = 1,
	RIVET_RESOURCE_SRQ,
	RIVET_RESOURCE_CQ,
};

/*
 * Memory that the provider shares with the kernel. Normally the kernel allocates it and
 * the provider maps it. If @given is not 0, it came from a parent domain's allocator
 * instead, which was asked for that kind of resource and must get the memory back.
 */
struct rivet_mapping {
	void *base;
	size_t length;
	enum rivet_resource given;
};

struct rivet_context {
	int doorbell_fd;
	struct rivet_alloc_context_resp limits;
	struct rivet_slots_table slots;
	const atomic_uint *post_rules;	/* nonzero while a fault rule may make a post fail */
	struct rivet_check *check;	/* NULL unless `rivet run` watches the program */
	struct verbs_context verbs;	/* its last member is the program's ibv_context */
};

struct rivet_td {
	struct ibv_td ibv;
	atomic_uint users;
};

/* A protection domain. If @base is set, this is a parent domain that wraps the PD @base. */
struct rivet_pd {
	struct ibv_pd ibv;
	atomic_uint users;	/* parent domains on this PD, or queues in this parent domain */
	struct rivet_pd *base;
	struct ibv_parent_domain_init_attr parent;
};

struct rivet_ah {
	struct ibv_ah ibv;
	struct rivet_av av;
};

/*
 * Each resize of a CQ or an SRQ makes a new ring, called a generation, and links it
 * behind the old one. Posters and pollers take no lock, so a stalled thread may still
 * access an old ring. The addresses of all generations therefore stay reserved until the
 * queue is destroyed.
 */
struct rivet_generation {
	void *_Atomic next;	/* the newer rivet_cq_ring or rivet_srq_ring, or NULL */
	struct rivet_mapping map;
};

struct rivet_cq_ring {
	struct rivet_generation gen;
	struct rvt_cq_wc *queue;
	const __u64 *stamps;	/* a timestamp for each slot, or NULL */
	const struct rivet_release *releases;
	uint32_t mask;
	uint32_t generation;
};

struct rivet_cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
	struct rivet_cq_ctl *ctl;
	struct rivet_cq_ring *_Atomic ring;	/* changes under @resize_lock */
	bool solo;				/* one thread uses it at a time */
	bool stamped;
	uint8_t filler;				/* for the undefined fields of @current */
	struct rivet_cq_ring first;
	struct rivet_pd *pd;			/* its parent domain, or NULL */
	pthread_mutex_t resize_lock;

	/*
	 * The state of an extended poll, from ibv_start_poll() to ibv_end_poll(). @poll_lock
	 * guards it, unless the CQ is solo.
	 */
	pthread_mutex_t poll_lock;
	_Atomic pthread_t poller;		/* the thread that holds @poll_lock, or 0 */
	struct ibv_wc current;
	__u64 stamp;
};

struct rivet_srq_ring {
	struct rivet_generation gen;
	struct rivet_ring ring;
};

struct rivet_srq {
	struct verbs_srq verbs;
	uint32_t max_sge;
	struct rivet_slots *slots;
	struct rivet_srq_ring *_Atomic ring;	/* changes under @resize_lock */
	struct rivet_srq_ring first;
	struct rivet_pd *pd;
	pthread_mutex_t resize_lock;
	struct checked_queue *checked;		/* see check/requests.h */
};

/*
 * The requests that a program builds between ibv_wr_start() and ibv_wr_complete(). They
 * stay out of the send ring until then, because ibv_wr_abort() can still drop them. @lock
 * guards the batch, unless the QP is solo.
 */
struct rivet_batch {
	pthread_mutex_t lock;
	_Atomic pthread_t builder;	/* the thread that is building the batch, or 0 */
	char *entries;		/* max_send_wr requests, then a scratch entry for any excess */
	struct rivet_swqe *last;
	uint32_t count;
	uint32_t site;		/* of ibv_wr_start(), under `rivet run` */
	uint32_t opcodes;	/* a bit for each opcode that send_ops_flags enabled */
	uint8_t setters;	/* the kinds of ibv_wr_set_*() call that @last still accepts */
	uint8_t missing;	/* the kinds that @last needs and has not had yet */
	int error;
	const char *mistake;	/* with @error: what is wrong with the request @bad_wr_id */
	uint64_t bad_wr_id;
};

/*
 * The fields are constant once the QP is created; only the rings, the slot counts, the batch
 * and the checks' fields change. An XRC target QP has no rings, slot counts or batch.
 */
struct rivet_qp {
	struct verbs_qp verbs;
	struct rivet_mapping map;
	struct rivet_qp_ctl *ctl;
	struct ibv_qp_cap cap;
	uint32_t opcodes;
	uint32_t inline_opcodes;
	uint32_t plain_opcodes;	/* see is_plain() in post.c */
	uint32_t max_read_sge;	/* at most cap.max_send_sge */
	struct rivet_ring sq;
	struct rivet_ring rq;
	struct rivet_slots *send_slots;
	struct rivet_slots *recv_slots;
	struct rivet_pd *pd;
	struct rivet_batch *batch;
	const atomic_uint *post_rules;	/* the context's */

	/* Only under `rivet run`. @site is that of the ibv_post_send() in progress. */
	struct checked_qp *checked;
	uint32_t site;
};

static inline struct rivet_context *to_context(struct ibv_context *context)
{
	return (void *)((char *)context -
			offsetof(struct rivet_context, verbs.context));
}

static inline struct rivet_slots_table *slots_table(struct ibv_context *context)
{
	return &to_context(context)->slots;
}

/* Tests whether the calling thread is *@owner, which is 0 while nothing is owned. */
static inline bool rivet_is_caller(_Atomic pthread_t *owner)
{
	pthread_t thread = atomic_load_explicit(owner, memory_order_relaxed);

	return unlikely(thread) && pthread_equal(thread, pthread_self());
}

static inline struct rivet_pd *to_pd(struct ibv_pd *pd)
{
	return (struct rivet_pd *)pd;
}

static inline bool rivet_has_opcode(uint32_t opcodes, uint32_t opcode)
{
	return opcode < 32 && (opcodes >> opcode & 1);
}

/* Ends a failed create call: frees @object, sets errno, and returns NULL. */
static inline void *rivet_fail(void *object, int err)
{
	free(object);
	errno = err;
	return NULL;
}

/* context.c */
int rivet_query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
		       struct ibv_device_attr_ex *attr, size_t size);
int rivet_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr);

/* kernel.c */
extern __thread uint32_t rivet_post_rule;

void rivet_map_post_rules(struct rivet_context *context);
void rivet_unmap_post_rules(struct rivet_context *context);
int rivet_ask_about_post(struct ibv_context *context, enum rivet_post_kind kind, uint32_t qpn);
struct ib_uverbs_attr rivet_attr(uint16_t id, uint64_t data, uint16_t length);
int rivet_call(struct ibv_context *context, uint16_t object, uint16_t method,
	       struct ib_uverbs_attr *attrs, size_t count);
int rivet_open_doorbell(struct ibv_context *context, int *fd);
int rivet_stage(struct ibv_context *context, enum rivet_ring_methods method, uint32_t handle,
		uint32_t depth, const struct rivet_mapping *map, void *resp, size_t size);

/* mapping.c */
size_t rivet_ring_size(size_t header, uint32_t depth, size_t stride);
size_t rivet_rq_size(uint32_t depth, uint32_t max_sge);
int rivet_reserve(struct rivet_pd *pd, enum rivet_resource resource, size_t size,
		  struct rivet_mapping *map);
struct rivet_ring_memory rivet_reserved(const struct rivet_mapping *map);
int rivet_map(struct ibv_context *context, const struct rivet_mmap_info *info,
	      struct rivet_mapping *map);
void rivet_unmap(struct rivet_pd *pd, const struct rivet_mapping *map);
void rivet_retire(const struct rivet_mapping *map);
void rivet_unmap_all(struct rivet_pd *pd, struct rivet_generation *first);

/* domains.c */
struct ibv_pd *rivet_alloc_pd(struct ibv_context *context);
struct ibv_pd *rivet_alloc_parent_domain(struct ibv_context *context,
					 struct ibv_parent_domain_init_attr *attr);
int rivet_dealloc_pd(struct ibv_pd *ibpd);
struct ibv_pd *rivet_import_pd(struct ibv_context *context, uint32_t handle);
void rivet_unimport_pd(struct ibv_pd *ibpd);
struct rivet_pd *rivet_parent_get(struct ibv_pd *ibpd);
void rivet_parent_put(struct rivet_pd *pd);
struct ibv_td *rivet_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr);
int rivet_dealloc_td(struct ibv_td *ibtd);
struct ibv_xrcd *rivet_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr);
int rivet_close_xrcd(struct ibv_xrcd *xrcd);

/* memory.c */
struct ibv_mr *rivet_reg_mr(struct ibv_pd *pd, void *addr, size_t length,
			    uint64_t iova, int access);
struct ibv_mr *rivet_alloc_null_mr(struct ibv_pd *pd);
struct ibv_mr *rivet_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				   uint64_t iova, int fd, int access);
int rivet_rereg_mr(struct verbs_mr *mr, int flags, struct ibv_pd *pd, void *addr,
		   size_t length, int access);
int rivet_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		    struct ibv_sge *list, uint32_t count);
int rivet_dereg_mr(struct verbs_mr *mr);
struct ibv_mr *rivet_import_mr(struct ibv_pd *pd, uint32_t handle);
void rivet_unimport_mr(struct ibv_mr *mr);
struct ibv_mw *rivet_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int rivet_dealloc_mw(struct ibv_mw *mw);

/* dm.c */
struct ibv_dm *rivet_alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr);
int rivet_free_dm(struct ibv_dm *ibdm);
struct ibv_dm *rivet_import_dm(struct ibv_context *context, uint32_t handle);
void rivet_unimport_dm(struct ibv_dm *ibdm);
struct ibv_mr *rivet_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *ibdm, uint64_t offset,
			       size_t length, unsigned int access);

/* ah.c */
struct ibv_ah *rivet_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr);
int rivet_destroy_ah(struct ibv_ah *ah);

/* cq.c */
struct ibv_cq_ex *rivet_create_cq_ex(struct ibv_context *context,
				     struct ibv_cq_init_attr_ex *attr);
int rivet_resize_cq(struct ibv_cq *ibcq, int cqe);
int rivet_modify_cq(struct ibv_cq *ibcq, struct ibv_modify_cq_attr *attr);
int rivet_destroy_cq(struct ibv_cq *ibcq);

/* poll.c */
int rivet_poll_cq(struct ibv_cq *ibcq, int count, struct ibv_wc *wc);
int rivet_poll_current(struct rivet_cq *cq);
void rivet_cq_purge(struct ibv_cq *ibcq, __u32 qpn);
int rivet_req_notify_cq(struct ibv_cq *ibcq, int solicited_only);

/* poll_ex.c */
void rivet_cq_extend(struct rivet_cq *cq, uint64_t wc_flags);
int rivet_query_rt_values(struct ibv_context *context, struct ibv_values_ex *values);

/* srq.c */
struct ibv_srq *rivet_create_srq_ex(struct ibv_context *context,
				    struct ibv_srq_init_attr_ex *attr);
int rivet_get_srq_num(struct ibv_srq *ibsrq, uint32_t *number);
int rivet_modify_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr, int mask);
int rivet_query_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr);
int rivet_destroy_srq(struct ibv_srq *ibsrq);

/* qp.c */
struct ibv_qp *rivet_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
struct ibv_qp *rivet_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr);
int rivet_modify_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr, int mask);
int rivet_query_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr, int mask,
		   struct ibv_qp_init_attr *init);
int rivet_query_qp_data_in_order(struct ibv_qp *ibqp, enum ibv_wr_opcode op, uint32_t flags);
int rivet_destroy_qp(struct ibv_qp *ibqp);

/* post.c */
int rivet_post_send(struct ibv_qp *ibqp, struct ibv_send_wr *wr,
		    struct ibv_send_wr **bad_wr);
int rivet_bind_mw(struct ibv_qp *ibqp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int rivet_post_recv(struct ibv_qp *ibqp, struct ibv_recv_wr *wr,
		    struct ibv_recv_wr **bad_wr);
int rivet_post_srq_recv(struct ibv_srq *ibsrq, struct ibv_recv_wr *wr,
			struct ibv_recv_wr **bad_wr);

/* check/context.c */
int rivet_check_init(struct rivet_context *context);
void rivet_check_cleanup(struct rivet_context *context);

/* batch.c */
int rivet_batch_init(struct rivet_qp *qp, uint64_t send_ops);
int rivet_batch_post(struct rivet_qp *qp);
void rivet_batch_cleanup(struct rivet_qp *qp);

#endif
