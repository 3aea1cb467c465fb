// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/align.h>
#include <linux/string.h>

#include "base/limits.h"
#include "base/ring.h"

/*
 * How many stalled posts in a row the kernel sees past. A sender pays for the
 * look into its peer's ring, so it must be short.
 */
#define RIVET_RING_LOOKAHEAD 256

static_assert(RIVET_MAX_WR <= RIVET_POS_INDEX_MASK);
static_assert(offsetof(struct rvt_rwq, tail) == offsetofend(struct rvt_rwq, head));

/**
 * rivet_ring_plan() - lay a ring out in a mapping
 * @info: receives the layout
 * @offset: the first free byte of the mapping
 * @header: the size of the structure in front of the entries
 * @depth: how many requests it holds, at most RIVET_MAX_WR
 * @stride: the size of an entry
 *
 * Return: the first free byte behind the ring.
 */
size_t rivet_ring_plan(struct rivet_ring_info *info, size_t offset,
		       size_t header, u32 depth, u32 stride)
{
	info->slots = depth + 1;
	info->stride = stride;
	info->ring_offset = ALIGN(offset, RIVET_RING_ALIGN);
	info->state_offset = ALIGN(info->ring_offset + header +
				   info->slots * stride, RIVET_RING_ALIGN);
	return info->state_offset + info->slots * sizeof(u64);
}

void rivet_ring_init(struct rivet_ring *ring, void *base,
		     const struct rivet_ring_info *info, size_t header)
{
	void *start = base + info->ring_offset;
	u32 i;

	*ring = (struct rivet_ring){
		.tail = start + offsetof(struct rvt_rwq, tail),
		.state = base + info->state_offset,
		.entries = start + header,
		.slots = info->slots,
		.stride = info->stride,
		.take_pos = RIVET_POS_FIRST,
		.post_pos = RIVET_POS_FIRST,
	};
	for (i = 0; i < ring->slots; i++)
		atomic64_set(&ring->state[i],
			     rivet_slot_word(i, RIVET_SLOT_READY));
}

static bool slot_is(const struct rivet_ring *ring, u64 pos,
		    enum rivet_slot_tag tag)
{
	return atomic64_read_acquire(rivet_ring_state(ring, pos)) ==
	       rivet_slot_word(pos, tag);
}

/*
 * Passes the slot at @pos if it is still busy. Its poster will post again in
 * @again, maybe at once, so room for that comes first: the tail there goes one
 * past @oldest. If the poster finishes after all, the tail stays ahead until the
 * next pop. That is safe, for the slot behind the tail is the spare one.
 */
static bool pass_slot(struct rivet_ring *ring, u64 pos, struct rivet_ring *again,
		      u64 oldest)
{
	s64 busy = rivet_slot_word(pos, RIVET_SLOT_BUSY);

	if (!slot_is(ring, pos, RIVET_SLOT_BUSY))
		return false;

	rivet_ring_set_tail(again, rivet_ring_next(again, oldest));
	return atomic64_try_cmpxchg(rivet_ring_state(ring, pos), &busy,
				    rivet_slot_word(pos, RIVET_SLOT_PASSED));
}

/*
 * The oldest slot is neither ready nor unclaimed, so a poster should be writing
 * it. A request whose post has returned may wait behind it.
 */
const void *rivet_ring_peek_slow(struct rivet_ring *ring, u64 word)
{
	u64 pos = ring->take_pos;
	u32 left = RIVET_RING_LOOKAHEAD;

	if (word != rivet_slot_word(pos, RIVET_SLOT_BUSY))
		return ERR_PTR(-EIO);

	while (left-- && slot_is(ring, pos, RIVET_SLOT_BUSY))
		pos = rivet_ring_next(ring, pos);
	if (!slot_is(ring, pos, RIVET_SLOT_READY))
		return NULL;

	while (ring->take_pos != pos &&
	       pass_slot(ring, ring->take_pos, ring, ring->take_pos))
		rivet_ring_pop(ring);
	if (!slot_is(ring, ring->take_pos, RIVET_SLOT_READY))
		return ERR_PTR(-EIO);
	return rivet_ring_entry(ring, ring->take_pos);
}

/* The entry of the @i-th oldest slot, if that is ready. It is untrusted. */
const void *rivet_ring_peek_ahead(const struct rivet_ring *ring, u32 i)
{
	u64 pos = rivet_ring_pos(ring, i);

	if (i >= rivet_ring_depth(ring) || !slot_is(ring, pos, RIVET_SLOT_READY))
		return NULL;
	return rivet_ring_entry(ring, pos);
}

/* Whether @count slots, from 1 to the ring's depth, are claimed. */
bool rivet_ring_holds(const struct rivet_ring *ring, u32 count)
{
	u64 pos = rivet_ring_pos(ring, count - 1);
	u64 word = atomic64_read(rivet_ring_state(ring, pos));

	return word >> RIVET_SLOT_POS_SHIFT == pos;
}

/* How many slots are claimed. They lie in a row, so bisection finds the end. */
u32 rivet_ring_fill(const struct rivet_ring *ring)
{
	u32 least = 0, most = rivet_ring_depth(ring);

	while (least < most) {
		u32 middle = most - (most - least) / 2;

		if (rivet_ring_holds(ring, middle))
			least = middle;
		else
			most = middle - 1;
	}
	return least;
}

/* Drops every request that has been posted, and returns how many those were. */
u32 rivet_ring_discard(struct rivet_ring *ring)
{
	u64 end = rivet_ring_pos(ring, ring->slots);
	u32 count;

	for (count = 0; ring->take_pos < end && !IS_ERR_OR_NULL(rivet_ring_peek(ring)); count++)
		rivet_ring_pop(ring);
	return count;
}

/*
 * Closes @from at its first unclaimed slot. A poster that meets the seal goes
 * on in @to at once, so its first slots are taken beforehand.
 */
static int seal(struct rivet_ring *to, struct rivet_ring *from)
{
	u32 most = min(rivet_ring_depth(to), rivet_ring_depth(from));
	/* A slot changes once when it is given up, once when it is claimed. */
	u32 tries = 3 * from->slots;
	u32 count = 0;

	while (tries--) {
		u64 pos = rivet_ring_pos(from, count);
		atomic64_t *state = rivet_ring_state(from, pos);
		s64 word = atomic64_read(state);

		if ((u64)word >> RIVET_SLOT_POS_SHIFT != pos) {
			if (atomic64_try_cmpxchg(state, &word,
						 RIVET_SLOT_SEALED))
				return count;
			continue;
		}
		if (count == most)
			return -EINVAL;
		atomic64_set(&to->state[count],
			     rivet_slot_word(to->post_pos, RIVET_SLOT_READY));
		to->post_pos++;
		count++;
	}
	return -EIO;
}

/**
 * rivet_ring_move() - move all requests to a new ring while posts go on
 * @to: an unused ring of the same stride; spoilt if the move fails
 * @from: the ring to leave
 *
 * Return: 0, -EINVAL if the requests do not fit, or -EIO if @from is being
 * overwritten. After a failure @from is as it was.
 */
int rivet_ring_move(struct rivet_ring *to, struct rivet_ring *from)
{
	int count = seal(to, from);
	u64 copied = to->post_pos;

	if (count < 0)
		return count;

	/*
	 * An unfinished post is passed and starts again in the new ring. Copy
	 * from the back, so that the slots left over are the oldest ones.
	 */
	while (count--) {
		u64 pos = rivet_ring_pos(from, count);

		if (pass_slot(from, pos, to, to->take_pos) ||
		    !slot_is(from, pos, RIVET_SLOT_READY))
			rivet_ring_pop(to);
		else
			memcpy(rivet_ring_entry(to, --copied),
			       rivet_ring_entry(from, pos), to->stride);
	}
	WRITE_ONCE(*rivet_ring_head(to), rivet_pos_index(to->post_pos));
	return 0;
}

/* For a ring that is not mapped: the entry to fill, or NULL if it is full. */
void *rivet_ring_reserve(struct rivet_ring *ring)
{
	u64 next = rivet_ring_next(ring, ring->post_pos);

	/* Pairs with rivet_ring_set_tail(). */
	if (rivet_pos_index(next) == smp_load_acquire(ring->tail))
		return NULL;
	return rivet_ring_entry(ring, ring->post_pos);
}

void rivet_ring_commit(struct rivet_ring *ring)
{
	u64 pos = ring->post_pos;

	atomic64_set_release(rivet_ring_state(ring, pos),
			     rivet_slot_word(pos, RIVET_SLOT_READY));
	ring->post_pos = rivet_ring_next(ring, pos);
	WRITE_ONCE(*rivet_ring_head(ring), rivet_pos_index(ring->post_pos));
}
