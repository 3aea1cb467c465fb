// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Work rings. The tests act as the posters, and each request is just a positive number. */
#include <linux/prandom.h>

#include "fixture.h"

#define NONE 0

/* The ring's memory has exactly the planned size, so that KASAN sees any access beyond it. */
static struct rivet_ring *new_ring(struct kunit *test, u32 depth)
{
	struct rivet_ring *ring = rivet_test_alloc(test, sizeof(*ring));
	struct rivet_ring_info info;
	size_t size;

	size = rivet_ring_plan(&info, 0, sizeof(struct rvt_rwq), depth, sizeof(s64));
	rivet_ring_init(ring, rivet_test_alloc(test, size), &info,
			sizeof(struct rvt_rwq));
	return ring;
}

static void mark(struct rivet_ring *ring, u64 pos, enum rivet_slot_tag tag)
{
	atomic64_set(&ring->state[pos & 0xffff], pos << 2 | tag);
}

static s64 word(struct rivet_ring *ring, u32 index)
{
	return atomic64_read(&ring->state[index]);
}

static void user_post(struct rivet_ring *ring, u64 pos, s64 id)
{
	((s64 *)ring->entries)[pos & 0xffff] = id;
	mark(ring, pos, RIVET_SLOT_READY);
}

static bool kernel_post(struct rivet_ring *ring, s64 id)
{
	s64 *entry = rivet_ring_reserve(ring);

	if (!entry)
		return false;
	*entry = id;
	rivet_ring_commit(ring);
	return true;
}

/* Takes the oldest request and returns it, or returns NONE or an errno. */
static s64 take(struct rivet_ring *ring)
{
	const s64 *entry = rivet_ring_peek(ring);
	s64 id;

	if (IS_ERR_OR_NULL(entry))
		return PTR_ERR_OR_ZERO(entry);
	id = *entry;
	rivet_ring_pop(ring);
	return id;
}

static void fill(struct kunit *test, struct rivet_ring *ring, s64 count)
{
	s64 id;

	for (id = 1; id <= count; id++)
		KUNIT_ASSERT_TRUE(test, kernel_post(ring, id));
}

static void expect_exactly(struct kunit *test, struct rivet_ring *ring, s64 count)
{
	s64 id;

	for (id = 1; id <= count; id++)
		KUNIT_EXPECT_EQ(test, take(ring), id);
	KUNIT_EXPECT_EQ(test, take(ring), NONE);
}

/* A ring of depth 3 whose next request is in its last slot. */
static struct rivet_ring *about_to_wrap(struct kunit *test)
{
	struct rivet_ring *ring = new_ring(test, 3);

	fill(test, ring, 3);
	expect_exactly(test, ring, 3);
	return ring;
}

static void layout_starts_each_part_on_a_cache_line(struct kunit *test)
{
	struct rivet_ring_info info;

	KUNIT_EXPECT_EQ(test, rivet_ring_plan(&info, 65, 8, 4, 32), 360);
	KUNIT_EXPECT_EQ(test, info.ring_offset, 128);
	KUNIT_EXPECT_EQ(test, info.state_offset, 320);
	KUNIT_EXPECT_EQ(test, info.slots, 5);
	KUNIT_EXPECT_EQ(test, info.stride, 32);
}

static void indexes_wrap_and_positions_do_not(struct kunit *test)
{
	struct rivet_ring *ring = about_to_wrap(test);

	KUNIT_EXPECT_EQ(test, *ring->tail, 3);
	fill(test, ring, 2);
	KUNIT_EXPECT_EQ(test, *rivet_ring_head(ring), 1);
	KUNIT_EXPECT_EQ(test, word(ring, 3), 0x4000f);
	KUNIT_EXPECT_EQ(test, word(ring, 0), 0x80003);
	expect_exactly(test, ring, 2);
	KUNIT_EXPECT_EQ(test, *ring->tail, 1);
	KUNIT_EXPECT_EQ(test, ring->take_pos, 0x20001);
}

static void a_ring_is_full_at_its_depth_on_every_lap(struct kunit *test)
{
	struct rivet_ring *ring;
	u32 depth, lap;

	for (depth = 0; depth <= 5; depth++) {
		ring = new_ring(test, depth);
		for (lap = 0; lap < 8; lap++) {
			fill(test, ring, depth);
			KUNIT_EXPECT_FALSE(test, kernel_post(ring, 99));
			expect_exactly(test, ring, depth);
		}
	}
}

static void the_deepest_ring_wraps(struct kunit *test)
{
	struct rivet_ring ring = { .slots = 32769 };

	KUNIT_EXPECT_EQ(test, rivet_ring_next(&ring, 0x17fff), 0x18000);
	KUNIT_EXPECT_EQ(test, rivet_ring_next(&ring, 0x18000), 0x20000);
	KUNIT_EXPECT_EQ(test, rivet_ring_next(&ring, 0xffff8000), 0x100000000);
}

static void the_mapped_indexes_do_not_steer_the_consumer(struct kunit *test)
{
	struct rivet_ring *ring = new_ring(test, 3);

	user_post(ring, 0x10000, 1);
	*rivet_ring_head(ring) = 3;
	*ring->tail = U32_MAX;
	expect_exactly(test, ring, 1);
	KUNIT_EXPECT_EQ(test, *ring->tail, 1);
}

static void busy_slots_alone_are_left_to_their_posters(struct kunit *test)
{
	struct rivet_ring *ring = new_ring(test, 3);

	mark(ring, 0x10000, RIVET_SLOT_BUSY);
	KUNIT_EXPECT_EQ(test, take(ring), NONE);
	mark(ring, 0x10001, RIVET_SLOT_BUSY);
	KUNIT_EXPECT_EQ(test, take(ring), NONE);
	KUNIT_EXPECT_EQ(test, word(ring, 0), 0x40001);
	KUNIT_EXPECT_EQ(test, word(ring, 1), 0x40005);

	user_post(ring, 0x10000, 1);
	expect_exactly(test, ring, 1);
}

static void busy_slots_before_a_ready_one_are_passed(struct kunit *test)
{
	struct rivet_ring *ring = about_to_wrap(test);

	mark(ring, 0x10003, RIVET_SLOT_BUSY);
	mark(ring, 0x20000, RIVET_SLOT_BUSY);
	user_post(ring, 0x20001, 1);

	expect_exactly(test, ring, 1);
	KUNIT_EXPECT_EQ(test, word(ring, 3), 0x4000e);
	KUNIT_EXPECT_EQ(test, word(ring, 0), 0x80002);
	KUNIT_EXPECT_EQ(test, *ring->tail, 2);
}

static void a_renewed_slot_is_passed_on_every_lap(struct kunit *test)
{
	struct rivet_ring *ring = new_ring(test, 2);
	u64 pos;

	for (pos = 0x10000; pos <= 0x30000; pos += 0x10000) {
		mark(ring, pos, RIVET_SLOT_BUSY);
		user_post(ring, pos + 1, 7);
		KUNIT_EXPECT_EQ(test, take(ring), 7);
		user_post(ring, pos + 2, 1);
		expect_exactly(test, ring, 1);
	}
	KUNIT_EXPECT_EQ(test, word(ring, 0), 0xc0002);

	/* The stalled poster marks its passed slot READY to free it. That is not a request. */
	user_post(ring, 0x30000, 99);
	KUNIT_EXPECT_EQ(test, take(ring), NONE);
	user_post(ring, 0x40000, 1);
	expect_exactly(test, ring, 1);
}

static void a_ring_of_busy_slots_ends_the_search(struct kunit *test)
{
	struct rivet_ring *ring = new_ring(test, 3);
	u64 pos;

	for (pos = 0x10000; pos <= 0x10003; pos++)
		mark(ring, pos, RIVET_SLOT_BUSY);
	KUNIT_EXPECT_EQ(test, take(ring), NONE);
	KUNIT_EXPECT_EQ(test, ring->take_pos, 0x10000);
}

static void a_word_outside_the_protocol_is_an_error(struct kunit *test)
{
	static const s64 words[] = {
		0,		/* sealed */
		0x40000,	/* no tag */
		0x40002,	/* passed, but not by the kernel */
		0x40007,	/* the next slot's position */
		0x80001,	/* a later lap */
		0x80003,
		-1,
	};
	struct rivet_ring *ring = new_ring(test, 3);
	int i;

	for (i = 0; i < ARRAY_SIZE(words); i++) {
		atomic64_set(&ring->state[0], words[i]);
		KUNIT_EXPECT_EQ_MSG(test, take(ring), -EIO, "word %#llx", words[i]);
		KUNIT_EXPECT_EQ(test, ring->take_pos, 0x10000);
	}
}

static void holds_counts_claimed_slots(struct kunit *test)
{
	struct rivet_ring *ring = about_to_wrap(test);

	KUNIT_EXPECT_FALSE(test, rivet_ring_holds(ring, 1));
	user_post(ring, 0x10003, 1);
	KUNIT_EXPECT_TRUE(test, rivet_ring_holds(ring, 1));
	KUNIT_EXPECT_FALSE(test, rivet_ring_holds(ring, 2));
	mark(ring, 0x20000, RIVET_SLOT_BUSY);
	KUNIT_EXPECT_TRUE(test, rivet_ring_holds(ring, 2));
	KUNIT_EXPECT_FALSE(test, rivet_ring_holds(ring, 3));
	user_post(ring, 0x20001, 2);
	KUNIT_EXPECT_TRUE(test, rivet_ring_holds(ring, 3));
}

static void fill_is_exact_on_every_lap(struct kunit *test)
{
	struct rivet_ring *ring = new_ring(test, 6);
	u32 round, count;

	for (round = 0; round < 20; round++) {
		fill(test, ring, round % 7);
		for (count = round % 7; count; count--) {
			KUNIT_EXPECT_EQ(test, rivet_ring_fill(ring), count);
			take(ring);
		}
		KUNIT_EXPECT_EQ(test, rivet_ring_fill(ring), 0);
	}
}

static void discard_empties_a_full_ring(struct kunit *test)
{
	struct rivet_ring *ring = about_to_wrap(test);

	fill(test, ring, 3);
	rivet_ring_discard(ring);
	KUNIT_EXPECT_EQ(test, take(ring), NONE);
	fill(test, ring, 3);
	expect_exactly(test, ring, 3);
}

static void discard_leaves_only_the_last_unfinished_post(struct kunit *test)
{
	struct rivet_ring *ring = new_ring(test, 3);

	mark(ring, 0x10000, RIVET_SLOT_BUSY);
	user_post(ring, 0x10001, 99);
	mark(ring, 0x10002, RIVET_SLOT_BUSY);
	rivet_ring_discard(ring);
	KUNIT_EXPECT_EQ(test, word(ring, 0), 0x40002);
	user_post(ring, 0x10002, 1);
	expect_exactly(test, ring, 1);
}

static void a_move_keeps_the_order_and_seals_the_old_ring(struct kunit *test)
{
	struct rivet_ring *from = about_to_wrap(test), *to = new_ring(test, 5);

	fill(test, from, 3);
	KUNIT_ASSERT_EQ(test, rivet_ring_move(to, from), 0);
	KUNIT_EXPECT_EQ(test, word(from, 2), 0);
	KUNIT_EXPECT_EQ(test, *rivet_ring_head(to), 3);
	KUNIT_EXPECT_EQ(test, *to->tail, 0);

	KUNIT_EXPECT_TRUE(test, kernel_post(to, 4));
	KUNIT_EXPECT_TRUE(test, kernel_post(to, 5));
	KUNIT_EXPECT_FALSE(test, kernel_post(to, 6));
	expect_exactly(test, to, 5);
}

static void a_move_of_an_empty_ring_seals_it(struct kunit *test)
{
	struct rivet_ring *from = new_ring(test, 3), *to = new_ring(test, 1);

	KUNIT_ASSERT_EQ(test, rivet_ring_move(to, from), 0);
	KUNIT_EXPECT_EQ(test, word(from, 0), 0);
	fill(test, to, 1);
	expect_exactly(test, to, 1);
}

static void a_move_passes_unfinished_posts(struct kunit *test)
{
	struct rivet_ring *from = new_ring(test, 4), *to = new_ring(test, 8);

	user_post(from, 0x10000, 1);
	mark(from, 0x10001, RIVET_SLOT_BUSY);
	user_post(from, 0x10002, 2);
	mark(from, 0x10003, RIVET_SLOT_BUSY);

	KUNIT_ASSERT_EQ(test, rivet_ring_move(to, from), 0);
	KUNIT_EXPECT_EQ(test, word(from, 1), 0x40006);
	KUNIT_EXPECT_EQ(test, word(from, 3), 0x4000e);
	KUNIT_EXPECT_EQ(test, word(from, 4), 0);
	KUNIT_EXPECT_EQ(test, *to->tail, 2);
	user_post(to, 0x10004, 3);
	expect_exactly(test, to, 3);
}

static void a_move_needs_room_for_every_request(struct kunit *test)
{
	struct rivet_ring *from = new_ring(test, 5), *exact = new_ring(test, 4);

	fill(test, from, 3);
	KUNIT_EXPECT_EQ(test, rivet_ring_move(new_ring(test, 2), from), -EINVAL);
	KUNIT_EXPECT_EQ(test, word(from, 3), 0xf);

	KUNIT_EXPECT_TRUE(test, kernel_post(from, 4));
	KUNIT_ASSERT_EQ(test, rivet_ring_move(exact, from), 0);
	expect_exactly(test, exact, 4);
}

/* Returns how many slots come before @pos over all laps, in a ring of 8 slots. */
static u64 ordinal(u64 pos)
{
	return (pos >> 16) * 8 + (pos & 0xffff);
}

/*
 * Overwrites the ring's shared words as a broken program might. Most state words are nearly
 * valid, because purely random ones would all fail the first check.
 */
static void scribble(struct rivet_ring *ring, struct rnd_state *random)
{
	u64 pos = ring->take_pos;
	u32 i, dice;

	for (i = 0; i < ring->slots; i++, pos = rivet_ring_next(ring, pos)) {
		dice = prandom_u32_state(random) % 16;
		if (dice < 12)
			mark(ring, pos, dice < 6 ? RIVET_SLOT_BUSY : RIVET_SLOT_READY);
		else if (dice < 15)
			mark(ring, pos - 0x10000 + (dice - 12) * 0x10000,
			     prandom_u32_state(random) % 4);
		else
			prandom_bytes_state(random, rivet_ring_state(ring, pos), 8);
	}
	*rivet_ring_head(ring) = prandom_u32_state(random);
	*ring->tail = prandom_u32_state(random);
}

static void garbage_stays_bounded(struct kunit *test)
{
	struct rivet_ring *ring = new_ring(test, 7), *to = new_ring(test, 4);
	u32 round, found = 0, errors = 0, moves = 0;
	struct rnd_state random;
	const void *entry;
	u64 before;

	prandom_seed_state(&random, 1);
	for (round = 0; round < 1000; round++) {
		scribble(ring, &random);
		before = ordinal(ring->take_pos);
		entry = rivet_ring_peek(ring);
		errors += IS_ERR(entry);
		if (!IS_ERR_OR_NULL(entry)) {
			found++;
			KUNIT_ASSERT_LT(test, (size_t)(entry - ring->entries), 64);
		}
		KUNIT_ASSERT_LE(test, ordinal(ring->take_pos) - before, 8);

		before = ordinal(ring->take_pos);
		rivet_ring_discard(ring);
		KUNIT_ASSERT_LT(test, ordinal(ring->take_pos) - before, 16);
		KUNIT_ASSERT_LT(test, ring->take_pos & 0xffff, 8);

		scribble(ring, &random);
		to->take_pos = 0x10000;
		to->post_pos = 0x10000;
		moves += !rivet_ring_move(to, ring);
		KUNIT_ASSERT_GE(test, to->take_pos, 0x10000);
		KUNIT_ASSERT_LE(test, to->take_pos, to->post_pos);
		KUNIT_ASSERT_LE(test, to->post_pos, 0x10004);
	}
	KUNIT_EXPECT_GT(test, found, 100);
	KUNIT_EXPECT_GT(test, errors, 50);
	KUNIT_EXPECT_GT(test, moves, 100);
}

static void the_look_past_busy_slots_has_a_bound(struct kunit *test)
{
	struct rivet_ring *ring;
	u32 busy, i;

	for (busy = 256; busy <= 257; busy++) {
		ring = new_ring(test, 1000);
		for (i = 0; i < busy; i++)
			mark(ring, 0x10000 + i, RIVET_SLOT_BUSY);
		user_post(ring, 0x10000 + busy, 7);
		KUNIT_EXPECT_EQ(test, take(ring), busy == 256 ? 7 : NONE);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(the_look_past_busy_slots_has_a_bound),
	KUNIT_CASE(layout_starts_each_part_on_a_cache_line),
	KUNIT_CASE(indexes_wrap_and_positions_do_not),
	KUNIT_CASE(a_ring_is_full_at_its_depth_on_every_lap),
	KUNIT_CASE(the_deepest_ring_wraps),
	KUNIT_CASE(the_mapped_indexes_do_not_steer_the_consumer),
	KUNIT_CASE(busy_slots_alone_are_left_to_their_posters),
	KUNIT_CASE(busy_slots_before_a_ready_one_are_passed),
	KUNIT_CASE(a_renewed_slot_is_passed_on_every_lap),
	KUNIT_CASE(a_ring_of_busy_slots_ends_the_search),
	KUNIT_CASE(a_word_outside_the_protocol_is_an_error),
	KUNIT_CASE(holds_counts_claimed_slots),
	KUNIT_CASE(fill_is_exact_on_every_lap),
	KUNIT_CASE(discard_empties_a_full_ring),
	KUNIT_CASE(discard_leaves_only_the_last_unfinished_post),
	KUNIT_CASE(a_move_keeps_the_order_and_seals_the_old_ring),
	KUNIT_CASE(a_move_of_an_empty_ring_seals_it),
	KUNIT_CASE(a_move_passes_unfinished_posts),
	KUNIT_CASE(a_move_needs_room_for_every_request),
	KUNIT_CASE(garbage_stays_bounded),
	{}
};

static struct kunit_suite ring_suite = {
	.name = "rivet_ring",
	.test_cases = cases,
};

kunit_test_suite(ring_suite);
