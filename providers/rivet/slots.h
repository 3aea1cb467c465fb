/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Counting the taken slots of each work queue. As on hardware, a request counts against
 * its queue's depth until the program has polled its completion or a later one.
 * rivet-abi.h describes the protocol under "Taken slots".
 *
 * A thread can stall between polling a completion and freeing its slots, and the queue
 * may be destroyed meanwhile. The counts therefore live in a table that lasts as long as
 * the context, and a completion names its queue by a tag. The tag identifies a table
 * entry and changes whenever that entry is reused. Freeing compares the tag, so a late
 * poller cannot free the slots of another queue.
 */
#ifndef RIVET_SLOTS_H
#define RIVET_SLOTS_H

#include <pthread.h>
#include <rdma/rivet-abi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "compiler.h"

/*
 * The table is allocated in chunks. From its low bits up, a tag holds the entry's index
 * in its chunk, the index of the chunk, and how often the entry has been used.
 */
#define SLOTS_CHUNK	1024
#define SLOTS_CHUNKS	1024

/* No queue has this tag. */
#define SLOTS_NO_TAG	0

struct rivet_slots {
	atomic_ullong freed;	/* the tag in the upper half; the slots freed so far in the lower */
	atomic_uint posted;	/* the slots taken so far */
	atomic_uint srq_tag;	/* the tag of the SRQ that these receives come from, or 0 */
	struct rivet_slots *next_unused;
	char padding[40];	/* keeps other queues' counts off this cache line */
};

struct rivet_slots_table {
	struct rivet_slots *_Atomic chunks[SLOTS_CHUNKS];
	pthread_mutex_t lock;	/* guards adding chunks, and the fields below */
	struct rivet_slots *unused;
	uint32_t count;		/* how many entries have ever been used */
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

/* Undoes rivet_slots_take() for requests that could not be put into the ring. */
static inline void rivet_slots_give_back(struct rivet_slots *slots, uint32_t count)
{
	atomic_fetch_sub(&slots->posted, count);
}

/*
 * Returns the table entry for @tag, or NULL. Any tag is safe to look up, even one from an
 * overwritten CQ. The entry may belong to another queue by now, so callers compare its
 * tag.
 */
static inline struct rivet_slots *rivet_slots_find(struct rivet_slots_table *table, uint32_t tag)
{
	struct rivet_slots *chunk = table->chunks[tag / SLOTS_CHUNK % SLOTS_CHUNKS];

	return chunk ? &chunk[tag % SLOTS_CHUNK] : NULL;
}

/*
 * Returns how many slots @release frees beyond those that the word @freed counts. The
 * result is 0 or less if the tags differ, or if those slots are free already.
 */
static inline int32_t rivet_slots_newly_freed(__u64 freed, struct rivet_release release)
{
	return freed >> 32 == release.tag ? release.number - (uint32_t)freed : 0;
}

/*
 * Frees a queue's slots up to the request that @release names, unless they are free
 * already. @solo means that no other thread is polling that queue's CQ.
 */
static __always_inline void rivet_slots_free(struct rivet_slots_table *table,
					     struct rivet_release release, bool solo)
{
	struct rivet_slots *slots = rivet_slots_find(table, release.tag);
	__u64 old, new = (__u64)release.tag << 32 | release.number;

	if (unlikely(!slots))
		return;
	/*
	 * The table entry may be reused at any time, so srq_tag is read before the tag in
	 * slots->freed. If that tag still matches, srq_tag belonged to the same queue. If it does
	 * not, neither path frees anything.
	 */
	if (unlikely(atomic_load(&slots->srq_tag))) {
		rivet_slots_free_srq(table, slots, release);
		return;
	}

	old = atomic_load(&slots->freed);
	while (rivet_slots_newly_freed(old, release) > 0) {
		if (unlikely(solo)) {
			atomic_store_explicit(&slots->freed, new, memory_order_release);
			return;
		}
		if (likely(atomic_compare_exchange_strong(&slots->freed, &old, new)))
			return;
	}
}

#endif
