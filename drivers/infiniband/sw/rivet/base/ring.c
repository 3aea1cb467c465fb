// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Work rings: their layout, passing stalled posts, resizing, and posting from the kernel. */
#include <linux/align.h>
#include <linux/string.h>

#include "base/limits.h"
#include "base/ring.h"

/*
 * How many consecutive BUSY slots the kernel looks past for a READY one. A sender's CPU
 * does this search in its peer's receive ring, so the peer must not be able to make it
 * long.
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
 * Return: the offset of the first free byte after the ring.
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
 * Marks the slot at @pos as PASSED if it is still BUSY, and returns whether it did.
 *
 * The slot's poster will post again in the ring @again, perhaps at once, and must not find
 * that ring full. So the tail of @again moves one past @oldest before the slot is marked.
 * If the poster finishes first, the tail stays one ahead until the next pop. No poster can
 * overwrite the unread entry then, because the slot before the tail is the spare one.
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
 * The slow path of rivet_ring_peek(). The oldest slot, whose state is @word, is neither
 * READY nor unclaimed, so it must be BUSY. If a later slot is READY, its post may have
 * returned already, and must not wait for a stalled poster. The BUSY slots before it are
 * then passed.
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

/* Returns the untrusted entry of the @i-th oldest slot, or NULL if that slot is not READY. */
const void *rivet_ring_peek_ahead(const struct rivet_ring *ring, u32 i)
{
	return i < rivet_ring_depth(ring) ? rivet_ring_ready(ring, rivet_ring_pos(ring, i)) : NULL;
}

/* Whether at least @count slots are claimed. @count must be from 1 to the ring's depth. */
bool rivet_ring_holds(const struct rivet_ring *ring, u32 count)
{
	u64 pos = rivet_ring_pos(ring, count - 1);
	u64 word = atomic64_read(rivet_ring_state(ring, pos));

	return word >> RIVET_SLOT_POS_SHIFT == pos;
}

/* Counts the claimed slots. They are consecutive, so a binary search finds the last one. */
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
 * Writes RIVET_SLOT_SEALED into the first unclaimed slot of @from, and returns the number
 * of claimed slots, or an errno. A poster that finds the seal posts in @to at once. So
 * before the seal is written, one slot of @to is reserved for each request that has yet to
 * move.
 */
static int seal(struct rivet_ring *to, struct rivet_ring *from)
{
	u32 most = min(rivet_ring_depth(to), rivet_ring_depth(from));
	/*
	 * Each slot takes one try, and posters can force two more: one by giving up a
	 * passed slot, and one by claiming it. Any more changes mean that the program is
	 * overwriting the ring.
	 */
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
 * @to: an unused ring of the same stride; it cannot be used again if the move fails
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
	 * An unfinished post is passed, and its poster repeats it in the new ring. That
	 * leaves a reserved slot of @to unused. Copying from the newest request down makes
	 * the unused slots the oldest ones, which can simply be popped.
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

/*
 * Starts a kernel consumer's post. Returns the entry to fill, or NULL if the ring is full.
 * rivet_ring_commit() then publishes the entry.
 */
void *rivet_ring_reserve(struct rivet_ring *ring)
{
	u64 next = rivet_ring_next(ring, ring->post_pos);

	/*
	 * Pairs with rivet_ring_set_tail(), so that an entry is not overwritten while it is
	 * read.
	 */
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
