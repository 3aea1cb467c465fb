/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The posters' side of a work ring. rivet-abi.h has the protocol.
 *
 * Every loop here repeats only because another thread, or the kernel, has made
 * progress. None waits for one that has not.
 */
#ifndef RIVET_RING_H
#define RIVET_RING_H

#include <errno.h>
#include <rdma/rivet-abi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "compiler.h"

struct rivet_ring {
	/* The first unclaimed position, or one that is behind it. */
	atomic_ullong next;

	/* Constant. */
	atomic_uint *head;
	atomic_uint *tail;
	atomic_ullong *state;
	char *entries;
	uint32_t slots;
	uint32_t stride;
};

/* A slot that one thread has claimed. */
struct rivet_claim {
	void *entry;
	atomic_ullong *state;
	__u64 word;
};

static inline void rivet_ring_init(struct rivet_ring *ring, char *base,
				   const struct rivet_ring_info *info,
				   size_t header)
{
	char *start = base + info->ring_offset;

	atomic_init(&ring->next, RIVET_POS_FIRST);
	ring->head = (void *)(start + offsetof(struct rvt_rwq, head));
	ring->tail = (void *)(start + offsetof(struct rvt_rwq, tail));
	ring->state = (void *)(base + info->state_offset);
	ring->entries = start + header;
	ring->slots = info->slots;
	ring->stride = info->stride;
}

static inline uint32_t rivet_pos_index(__u64 pos)
{
	return pos & RIVET_POS_INDEX_MASK;
}

static inline __u64 rivet_ring_next(const struct rivet_ring *ring,
				    __u64 pos)
{
	if (rivet_pos_index(pos) + 1 == ring->slots)
		pos |= RIVET_POS_INDEX_MASK;
	return pos + 1;
}

/**
 * rivet_ring_claim() - take the next slot
 * @ring: the ring
 * @claim: receives the slot
 *
 * Return: 0; ENOMEM if the ring is full; ESHUTDOWN if it is sealed; or EIO if
 * it has been overwritten.
 */
static inline int rivet_ring_claim(struct rivet_ring *ring,
				   struct rivet_claim *claim)
{
	for (;;) {
		__u64 pos = atomic_load(&ring->next);
		__u64 after = rivet_ring_next(ring, pos);
		__u64 busy = pos << RIVET_SLOT_POS_SHIFT | RIVET_SLOT_BUSY;
		atomic_ullong *state = &ring->state[rivet_pos_index(pos)];
		__u64 word = atomic_load(state);
		bool mine = false;

		if (unlikely(word == RIVET_SLOT_SEALED))
			return ESHUTDOWN;

		if (unlikely(word >> RIVET_SLOT_POS_SHIFT > pos)) {
			if (atomic_load(&ring->next) == pos)
				return EIO;
			continue;
		}

		if (likely(word >> RIVET_SLOT_POS_SHIFT < pos)) {
			if (unlikely(rivet_pos_index(after) == atomic_load(ring->tail))) {
				if (atomic_load(state) == word)
					return ENOMEM;
				continue;
			}
			if (unlikely(!atomic_compare_exchange_strong(state, &word, busy)))
				continue;
			/* A passed slot is renewed for its stalled owner. */
			mine = (word & RIVET_SLOT_TAG_MASK) != RIVET_SLOT_PASSED;
		}

		/* Whoever claimed the slot may have stalled before this step. */
		claim->entry = ring->entries +
			       (size_t)rivet_pos_index(pos) * ring->stride;
		if (atomic_compare_exchange_strong(&ring->next, &pos, after))
			atomic_store_explicit(ring->head, rivet_pos_index(after),
					      memory_order_relaxed);
		if (likely(mine)) {
			claim->state = state;
			claim->word = busy;
			return 0;
		}
	}
}

/**
 * rivet_ring_commit() - hand a filled slot over
 * @claim: the slot
 *
 * It is a full barrier for a sequentially consistent load that follows.
 *
 * Return: false if the kernel had passed the slot. The request must then be
 * posted again.
 */
static inline bool rivet_ring_commit(const struct rivet_claim *claim)
{
	__u64 word = claim->word;

	while (unlikely(!atomic_compare_exchange_strong(claim->state, &word,
							word | RIVET_SLOT_READY)))
		if (word == RIVET_SLOT_SEALED)
			return false;
	return (word & RIVET_SLOT_TAG_MASK) == RIVET_SLOT_BUSY;
}

#endif
