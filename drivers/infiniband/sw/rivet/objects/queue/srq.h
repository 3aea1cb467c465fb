/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Shared receive queues. */
#ifndef RIVET_SRQ_H
#define RIVET_SRQ_H

#include "base/shm.h"
#include "objects/queue/rq.h"

/* One generation of an SRQ's ring. */
struct rivet_srq_ring {
	struct rivet_shm *shm;
	struct rivet_ring ring;
};

struct rivet_srq {
	struct ib_srq ibsrq;

	spinlock_t post_lock;		/* kernel posters, in any context */
	spinlock_t lock;		/* consumers, and the fields below */
	struct rivet_rq rq;		/* resized under @post_lock too */
	struct rivet_shm *shm;
	struct rivet_srq_ring staged;
	u32 limit;			/* 0 when not armed */
	bool failed;
	bool destroyed;			/* older cores can still ask about it */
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

/* For a kernel consumer's SRQ. Its receives complete in any order, so they are only counted. */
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
