/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The kernel's side of a work ring, which is the ring of a send queue, a receive queue or
 * an SRQ. <rdma/rivet-abi.h> describes the protocol, with its positions and state words.
 *
 * A ring has no lock of its own. Its owner holds one lock to consume requests, and another
 * to post for a kernel consumer.
 */
#ifndef RIVET_RING_H
#define RIVET_RING_H

#include <linux/atomic.h>
#include <linux/bits.h>
#include <linux/err.h>
#include <rdma/rivet-abi.h>

struct rivet_ring {
	/* These point at memory that userspace can write. */
	u32 *tail;		/* the head is the u32 before it */
	atomic64_t *state;
	void *entries;

	u32 slots;	/* constant: the depth, and one spare slot */
	u32 stride;	/* constant: the size of an entry */
	u64 take_pos;	/* the oldest request; under the lock for consuming */
	u64 post_pos;	/* the next free slot; under the lock for posting */
};

size_t rivet_ring_plan(struct rivet_ring_info *info, size_t offset,
		       size_t header, u32 depth, u32 stride);
void rivet_ring_init(struct rivet_ring *ring, void *base,
		     const struct rivet_ring_info *info, size_t header);

const void *rivet_ring_peek_slow(struct rivet_ring *ring, u64 word);
const void *rivet_ring_peek_ahead(const struct rivet_ring *ring, u32 i);
bool rivet_ring_holds(const struct rivet_ring *ring, u32 count);
u32 rivet_ring_fill(const struct rivet_ring *ring);
u32 rivet_ring_discard(struct rivet_ring *ring);
int rivet_ring_move(struct rivet_ring *to, struct rivet_ring *from);

void *rivet_ring_reserve(struct rivet_ring *ring);
void rivet_ring_commit(struct rivet_ring *ring);

static inline u32 rivet_pos_index(u64 pos)
{
	return pos & RIVET_POS_INDEX_MASK;
}

static inline u64 rivet_slot_word(u64 pos, enum rivet_slot_tag tag)
{
	return pos << RIVET_SLOT_POS_SHIFT | tag;
}

static inline u64 rivet_ring_next(const struct rivet_ring *ring, u64 pos)
{
	if (rivet_pos_index(pos) + 1 == ring->slots)
		pos |= RIVET_POS_INDEX_MASK;
	return pos + 1;
}

/* The position of the @i-th oldest slot. */
static inline u64 rivet_ring_pos(const struct rivet_ring *ring, u32 i)
{
	u64 pos = ring->take_pos;

	if (rivet_pos_index(pos) + i >= ring->slots)
		pos += BIT_ULL(RIVET_POS_LAP_SHIFT) - ring->slots;
	return pos + i;
}

static inline atomic64_t *rivet_ring_state(const struct rivet_ring *ring,
					   u64 pos)
{
	return &ring->state[rivet_pos_index(pos)];
}

static inline void *rivet_ring_entry(const struct rivet_ring *ring, u64 pos)
{
	return ring->entries + rivet_pos_index(pos) * ring->stride;
}

static inline u32 *rivet_ring_head(const struct rivet_ring *ring)
{
	return ring->tail - 1;
}

/* How many requests the kernel's posters have added so far. The count wraps. */
static inline u32 rivet_ring_posted(const struct rivet_ring *ring)
{
	u32 laps = (ring->post_pos - RIVET_POS_FIRST) >> RIVET_POS_LAP_SHIFT;

	return laps * ring->slots + rivet_pos_index(ring->post_pos);
}

static inline u32 rivet_ring_depth(const struct rivet_ring *ring)
{
	return ring->slots - 1;
}

/* Returns the untrusted entry at @pos, or NULL if its slot is not READY. */
static inline const void *rivet_ring_ready(const struct rivet_ring *ring, u64 pos)
{
	u64 word = atomic64_read_acquire(rivet_ring_state(ring, pos));

	return word == rivet_slot_word(pos, RIVET_SLOT_READY) ? rivet_ring_entry(ring, pos) : NULL;
}

/**
 * rivet_ring_peek() - find the oldest request
 * @ring: the ring
 *
 * Return: its entry, which is untrusted; NULL if there is none; or
 * ERR_PTR(-EIO) if the slot's state breaks the protocol.
 */
static inline const void *rivet_ring_peek(struct rivet_ring *ring)
{
	u64 pos = ring->take_pos;
	u64 word = atomic64_read_acquire(rivet_ring_state(ring, pos));

	if (word == rivet_slot_word(pos, RIVET_SLOT_READY))
		return rivet_ring_entry(ring, pos);
	if (word >> RIVET_SLOT_POS_SHIFT < pos && word != RIVET_SLOT_SEALED)
		return NULL;
	return rivet_ring_peek_slow(ring, word);
}

/*
 * Returns false if the ring is empty. It needs no lock, so the answer can be stale, and
 * suits only a caller that will check again.
 */
static inline bool rivet_ring_may_hold(const struct rivet_ring *ring)
{
	u64 pos = READ_ONCE(ring->take_pos);

	return (u64)atomic64_read(rivet_ring_state(ring, pos)) >> RIVET_SLOT_POS_SHIFT >= pos;
}

static inline void rivet_ring_set_tail(struct rivet_ring *ring, u64 pos)
{
	/*
	 * Pairs with the load-acquire of the tail in a poster's check for room, so that no
	 * entry is overwritten before the kernel has read it.
	 */
	smp_store_release(ring->tail, rivet_pos_index(pos));
}

/* Gives all slots before @pos back to the posters. */
static inline void rivet_ring_pop_to(struct rivet_ring *ring, u64 pos)
{
	WRITE_ONCE(ring->take_pos, pos);
	rivet_ring_set_tail(ring, pos);
}

static inline void rivet_ring_pop(struct rivet_ring *ring)
{
	rivet_ring_pop_to(ring, rivet_ring_next(ring, ring->take_pos));
}

#endif
