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
	bool solo;	/* one thread posts at a time */
};

/* A slot that one thread has claimed. */
struct rivet_claim {
	void *entry;
	atomic_ullong *state;
	__u64 word;
	bool solo;
};

static inline void rivet_ring_init(struct rivet_ring *ring, char *base,
				   const struct rivet_ring_info *info,
				   size_t header, bool solo)
{
	char *start = base + info->ring_offset;

	atomic_init(&ring->next, RIVET_POS_FIRST);
	ring->head = (void *)(start + offsetof(struct rvt_rwq, head));
	ring->tail = (void *)(start + offsetof(struct rvt_rwq, tail));
	ring->state = (void *)(base + info->state_offset);
	ring->entries = start + header;
	ring->slots = info->slots;
	ring->stride = info->stride;
	ring->solo = solo;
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

/* The kernel has moved requests to a new ring. Posters that share one find that out. */
static inline void rivet_ring_catch_up(struct rivet_ring *ring)
{
	if (ring->solo)
		atomic_store(&ring->next, RIVET_POS_FIRST + atomic_load(ring->head) % ring->slots);
}

/* With nobody to get ahead of it, the slot need not be marked until it is ready. */
static inline int rivet_ring_claim_solo(struct rivet_ring *ring, struct rivet_claim *claim)
{
	__u64 pos = atomic_load_explicit(&ring->next, memory_order_relaxed);
	__u64 after = rivet_ring_next(ring, pos);

	if (unlikely(rivet_pos_index(after) == atomic_load(ring->tail)))
		return ENOMEM;

	claim->entry = ring->entries + (size_t)rivet_pos_index(pos) * ring->stride;
	claim->state = &ring->state[rivet_pos_index(pos)];
	claim->word = pos << RIVET_SLOT_POS_SHIFT;
	atomic_store_explicit(&ring->next, after, memory_order_relaxed);
	atomic_store_explicit(ring->head, rivet_pos_index(after), memory_order_relaxed);
	return 0;
}

/**
 * rivet_ring_claim() - take the next slot
 * @ring: the ring
 * @claim: receives the slot
 *
 * Return: 0; ENOMEM if the ring is full; ESHUTDOWN if it is sealed; or EIO if
 * it has been overwritten.
 */
static __always_inline int rivet_ring_claim(struct rivet_ring *ring, struct rivet_claim *claim)
{
	claim->solo = ring->solo;
	if (unlikely(claim->solo))
		return rivet_ring_claim_solo(ring, claim);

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
 * Return: false if the kernel had passed the slot. The request must then be
 * posted again.
 */
static inline bool rivet_ring_commit(const struct rivet_claim *claim)
{
	__u64 word = claim->word;

	if (unlikely(claim->solo)) {
		atomic_store_explicit(claim->state, word | RIVET_SLOT_READY, memory_order_release);
		return true;
	}

	while (unlikely(!atomic_compare_exchange_strong(claim->state, &word,
							word | RIVET_SLOT_READY)))
		if (word == RIVET_SLOT_SEALED)
			return false;
	return (word & RIVET_SLOT_TAG_MASK) == RIVET_SLOT_BUSY;
}

/*
 * After the last commit, and before a sequentially consistent load of what the
 * kernel has stored: the ring first, then the flag. A shared ring's commit is
 * that barrier already.
 */
static inline void rivet_ring_settle(const struct rivet_ring *ring)
{
	if (unlikely(ring->solo))
		atomic_thread_fence(memory_order_seq_cst);
}

#endif
