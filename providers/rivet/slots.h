/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * How many of a work queue's slots are taken. rivet-abi.h has the protocol.
 *
 * A thread can stall after it has polled a completion, and free that one's slots
 * only when their queue has long been destroyed. So the counts live in a table
 * that lasts as long as the context. A tag names a place in the table and also
 * the place's present use, and every change compares the tag.
 */
#ifndef RIVET_SLOTS_H
#define RIVET_SLOTS_H

#include <pthread.h>
#include <rdma/rivet-abi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "compiler.h"

/* A tag has the place in its chunk, then the chunk, then the count of the place's uses. */
#define SLOTS_CHUNK	1024
#define SLOTS_CHUNKS	1024

/* No queue has this tag. */
#define SLOTS_NO_TAG	0

struct rivet_slots {
	atomic_ullong freed;	/* the tag in the upper half; the slots freed so far in the lower */
	atomic_uint posted;	/* the slots taken so far */
	atomic_uint srq_tag;	/* for a QP's receives from an SRQ, whose slots they are */
	struct rivet_slots *next_unused;
	char apart[40];		/* from another thread's queue, in the cache */
};

struct rivet_slots_table {
	struct rivet_slots *_Atomic chunks[SLOTS_CHUNKS];
	pthread_mutex_t lock;	/* adding chunks, and the fields below */
	struct rivet_slots *unused;
	uint32_t count;		/* of the places that have ever been used */
};

void rivet_slots_table_init(struct rivet_slots_table *table);
void rivet_slots_table_cleanup(struct rivet_slots_table *table);
struct rivet_slots *rivet_slots_get(struct rivet_slots_table *table, uint32_t srq_tag);
void rivet_slots_put(struct rivet_slots_table *table, struct rivet_slots *slots);
void rivet_slots_add(struct rivet_slots_table *table, uint32_t tag, int32_t count);
void rivet_slots_free_srq(struct rivet_slots_table *table, struct rivet_slots *slots,
			  struct rivet_release release);

static inline uint32_t rivet_slots_tag(const struct rivet_slots *slots)
{
	return slots ? atomic_load(&slots->freed) >> 32 : SLOTS_NO_TAG;
}

static inline int32_t rivet_slots_taken(const struct rivet_slots *slots, uint32_t posted)
{
	return posted - (uint32_t)atomic_load(&slots->freed);
}

/* Takes @count slots of a queue of @depth, or none. With @solo no other thread is posting. */
static inline bool rivet_slots_take(struct rivet_slots *slots, uint32_t count, int32_t depth,
				    bool solo)
{
	uint32_t posted = atomic_load_explicit(&slots->posted, memory_order_relaxed);

	do {
		if (unlikely(rivet_slots_taken(slots, posted + count) > depth))
			return false;
		if (unlikely(solo)) {
			atomic_store_explicit(&slots->posted, posted + count, memory_order_relaxed);
			break;
		}
	} while (unlikely(!atomic_compare_exchange_weak(&slots->posted, &posted, posted + count)));
	return true;
}

/* For slots whose requests have not reached the ring after all. */
static inline void rivet_slots_give_back(struct rivet_slots *slots, uint32_t count)
{
	atomic_fetch_sub(&slots->posted, count);
}

/* Any number is safe to look up. The place may have another tag by now. */
static inline struct rivet_slots *rivet_slots_find(struct rivet_slots_table *table, uint32_t tag)
{
	struct rivet_slots *chunk = table->chunks[tag / SLOTS_CHUNK % SLOTS_CHUNKS];

	return chunk ? &chunk[tag % SLOTS_CHUNK] : NULL;
}

/* How many slots @release frees beyond those in @freed. 0 or less if it is stale. */
static inline int32_t rivet_slots_news(__u64 freed, struct rivet_release release)
{
	return freed >> 32 == release.tag ? release.number - (uint32_t)freed : 0;
}

/*
 * Frees a queue's slots up to a request, unless they are free already. With
 * @solo no other thread is polling that queue's CQ.
 */
static __always_inline void rivet_slots_free(struct rivet_slots_table *table,
					     struct rivet_release release, bool solo)
{
	struct rivet_slots *slots = rivet_slots_find(table, release.tag);
	__u64 old, new = (__u64)release.tag << 32 | release.number;

	if (unlikely(!slots))
		return;
	/* If the tag is still the place's below, this was the value for that tag. */
	if (unlikely(atomic_load(&slots->srq_tag))) {
		rivet_slots_free_srq(table, slots, release);
		return;
	}

	old = atomic_load(&slots->freed);
	while (rivet_slots_news(old, release) > 0) {
		if (unlikely(solo)) {
			atomic_store_explicit(&slots->freed, new, memory_order_release);
			return;
		}
		if (likely(atomic_compare_exchange_strong(&slots->freed, &old, new)))
			return;
	}
}

#endif
