/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A CQ's ring, for the files that make up a CQ. */
#ifndef RIVET_CQ_RING_H
#define RIVET_CQ_RING_H

#include "objects/queue/cq.h"

/* A purge or a resize drops the CQ's lock after this many entries, so that producers can run. */
#define RIVET_CQ_BATCH 2048

/* A kernel consumer's completion, and the slots that are free once it has been polled. */
struct rivet_kernel_entry {
	struct ib_wc wc;		/* @wc.qp is NULL once it has been purged */
	struct rivet_slots *slots;
	u32 number;
};

int rivet_cq_ring_alloc(struct rivet_cq_ring *ring, const struct rivet_cq *cq,
			const struct rivet_shm_source *source, u32 cqe);

/* cq_events.c */
void rivet_cq_events_init(struct rivet_cq *cq);
void rivet_cq_notify(struct rivet_cq *cq, bool solicited);
void rivet_cq_events_flush(struct rivet_cq *cq);
void rivet_cq_events_stop(struct rivet_cq *cq);

static inline struct ib_uverbs_wc *rivet_cq_user_entry(const struct rivet_cq_ring *ring, u32 n)
{
	return &ring->queue->uqueue[n & ring->mask];
}

static inline struct rivet_kernel_entry *rivet_cq_kernel_entry(const struct rivet_cq_ring *ring,
							       u32 n)
{
	return (struct rivet_kernel_entry *)(ring->queue + 1) + (n & ring->mask);
}

static inline void rivet_cq_publish(const struct rivet_cq_ring *ring, u32 produced)
{
	/*
	 * Pairs with the poller's acquire of the head, so that it sees the entries and their
	 * data.
	 */
	smp_store_release(&ring->queue->head.val, produced & ring->mask);
}

static inline u32 rivet_cq_consumed(const struct rivet_cq *cq)
{
	return atomic64_read_acquire((atomic64_t *)&cq->ctl->consumed);
}

/*
 * Returns the number of unread entries. A program can write any value to its counter, so the
 * result is limited to the ring's capacity.
 */
static inline u32 rivet_cq_unread(const struct rivet_cq *cq)
{
	lockdep_assert_held(&cq->lock);
	return min(cq->produced - rivet_cq_consumed(cq), cq->ring.mask);
}

#endif
