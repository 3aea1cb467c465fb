/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Shared receive queues. */
#ifndef RIVET_SRQ_H
#define RIVET_SRQ_H

#include "base/shm.h"
#include "objects/queue/rq.h"

/* An SRQ's ring and its memory, which a resize replaces. */
struct rivet_srq_ring {
	struct rivet_shm *shm;
	struct rivet_ring ring;
};

struct rivet_srq {
	struct ib_srq ibsrq;

	spinlock_t post_lock;		/* serialises kernel posts; nests inside @lock */
	spinlock_t lock;		/* guards taking receives, and the fields below */
	struct rivet_rq rq;		/* resized under @post_lock too */
	struct rivet_shm *shm;
	struct rivet_srq_ring staged;	/* the ring that the next resize moves to */
	u32 limit;			/* 0 when not armed */
	bool failed;			/* its ring was found corrupt */
	bool destroyed;			/* older RDMA cores can report on a destroyed SRQ */
};

struct rivet_srq_report {
	u32 fill;
	u32 depth;
	u32 limit;
	bool failed;
};

static inline struct rivet_srq *to_rivet_srq(struct ib_srq *ibsrq)
{
	return container_of(ibsrq, struct rivet_srq, ibsrq);
}

/*
 * Frees @count slots of a kernel consumer's SRQ. Its receives complete on several QPs and in any
 * order, so slots.freed is a plain count here, and not a request's number.
 */
static inline void rivet_srq_free_slots(struct ib_srq *ibsrq, int count)
{
	atomic_add_return_release(count, &to_rivet_srq(ibsrq)->rq.slots.freed);
}

int rivet_srq_init(struct rivet_srq *srq, const struct rivet_shm_source *source,
		   const struct ib_srq_attr *attr,
		   struct rivet_create_srq_resp *resp);
void rivet_srq_cleanup(struct rivet_srq *srq);
int rivet_srq_take(struct rivet_srq *srq, struct rivet_recv *recv, u32 least);
int rivet_srq_post(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
		   const struct ib_recv_wr **bad_wr);
int rivet_srq_stage(struct rivet_srq *srq, const struct rivet_shm_source *source,
		    u32 depth, struct rivet_create_srq_resp *resp);
int rivet_srq_modify(struct rivet_srq *srq, const struct ib_srq_attr *attr,
		     enum ib_srq_attr_mask mask);
void rivet_srq_query(struct rivet_srq *srq, struct ib_srq_attr *attr);
bool rivet_srq_report(struct rivet_srq *srq, struct rivet_srq_report *report);

#endif
