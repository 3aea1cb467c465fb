/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The provider's side of a work ring (send queue, receive queue or SRQ): claiming a slot,
 * and handing it to the kernel. rivet-abi.h describes the protocol.
 *
 * A loop in this file repeats only because another thread or the kernel has made
 * progress. No loop waits for a stalled thread, so posting is lock-free.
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
	/* The first unclaimed position. It may lag behind; posters then advance it. */
	atomic_ullong next;

	/* The remaining fields are constant after rivet_ring_init(). */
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

/*
 * Called after an SRQ resize, in which the kernel has moved the outstanding receives into
 * the first slots of @ring. Posters of a shared ring see from the state words that those
 * slots are in use, and skip them. A solo poster reads no state words and would overwrite
 * the receives, so its position is set from the head that the kernel wrote.
 */
static inline void rivet_ring_catch_up(struct rivet_ring *ring)
{
	if (ring->solo)
		atomic_store(&ring->next, RIVET_POS_FIRST + atomic_load(ring->head) % ring->slots);
}

/*
 * Claims a slot without marking it BUSY. That mark keeps other posters out of the slot
 * and lets the kernel pass it for their requests, and a solo ring has no other posters.
 */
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
 * Return: 0; ENOMEM if the ring is full; ESHUTDOWN if an SRQ resize has sealed
 * it; or EIO if the program has overwritten its state words.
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
			/*
			 * The stalled owner of a PASSED slot may still be writing to
			 * it. The swap above only renewed the slot for that owner,
			 * and this thread must claim a later one.
			 */
			mine = (word & RIVET_SLOT_TAG_MASK) != RIVET_SLOT_PASSED;
		}

		/*
		 * Any poster that finds the slot claimed advances ring->next. If only the owner
		 * did, an owner that stalled here would block all others.
		 */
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

/*
 * A stretch of consecutive slots that one thread claims for a list. It does not move
 * ring->next for each slot, but only at its end. Other posters skip the claimed slots
 * meanwhile, as they do for any poster that has stalled before moving ring->next.
 *
 * A stretch must be no longer than the ring's depth. Otherwise the slot at ring->next could
 * come into its next lap, which rivet_ring_claim() takes for an overwritten ring.
 */
struct rivet_stretch {
	__u64 start;
	__u64 end;
};

/* The ring must not be solo. */
static inline struct rivet_stretch rivet_stretch_begin(const struct rivet_ring *ring)
{
	__u64 pos = atomic_load(&ring->next);

	return (struct rivet_stretch){ pos, pos };
}

/*
 * Claims the slot behind @stretch. Returns false if that slot is anything but free, and the
 * caller then ends the stretch and uses rivet_ring_claim().
 */
static inline bool rivet_stretch_claim(struct rivet_ring *ring, struct rivet_stretch *stretch,
				       struct rivet_claim *claim)
{
	__u64 pos = stretch->end, after = rivet_ring_next(ring, pos), word;

	*claim = (struct rivet_claim){
		.entry = ring->entries + (size_t)rivet_pos_index(pos) * ring->stride,
		.state = &ring->state[rivet_pos_index(pos)],
		.word = pos << RIVET_SLOT_POS_SHIFT | RIVET_SLOT_BUSY,
	};
	word = atomic_load(claim->state);
	if (unlikely((word & RIVET_SLOT_TAG_MASK) != RIVET_SLOT_READY || word > claim->word ||
		     rivet_pos_index(after) == atomic_load(ring->tail) ||
		     !atomic_compare_exchange_strong(claim->state, &word, claim->word)))
		return false;
	stretch->end = after;
	return true;
}

/* If another poster has moved ring->next meanwhile, later claims move it the rest of the way. */
static inline void rivet_stretch_end(struct rivet_ring *ring, struct rivet_stretch stretch)
{
	if (atomic_compare_exchange_strong(&ring->next, &stretch.start, stretch.end))
		atomic_store_explicit(ring->head, rivet_pos_index(stretch.end),
				      memory_order_relaxed);
}

/**
 * rivet_ring_commit() - hand a filled slot to the kernel
 * @claim: the slot
 *
 * Return: false if the kernel passed the slot while this thread was filling it.
 * The caller must then claim another slot and write the request again.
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
 * Provides the full barrier between committing a slot and loading need_doorbell or the
 * QP's state. The kernel stores those words, runs smp_mb(), and then loads the slot's
 * state. Without both barriers each side could miss the other's store, and the request
 * would stay in the ring unnoticed.
 *
 * Call it after the last commit, and make the load sequentially consistent. A shared ring
 * needs no fence, because its commit is a sequentially consistent compare-and-swap.
 */
static inline void rivet_ring_settle(const struct rivet_ring *ring)
{
	if (unlikely(ring->solo))
		atomic_thread_fence(memory_order_seq_cst);
}

#endif
