// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The copy routine, against a model that moves one byte at a time. */
#include <linux/prandom.h>

#include "fixture.h"

#define PAGES	3
#define SIZE	(PAGES * PAGE_SIZE)
#define BLANK	0xa5

/* One entry of a scatter list, as a range of the test's pages. An empty piece ends the list. */
struct piece {
	u32 start, length;
};

#define MAX_PIECES 4

struct fixture {
	void *from[PAGES];
	void *to[PAGES];
	u8 source[SIZE];
	u8 expected[SIZE];
};

static struct fixture *new_fixture(struct kunit *test)
{
	struct fixture *f = rivet_test_alloc(test, sizeof(*f));
	int i;

	/* The pattern's period is prime, so a misplaced page shows. No byte of it equals BLANK. */
	for (i = 0; i < SIZE; i++)
		f->source[i] = i % 163;
	for (i = 0; i < PAGES; i++) {
		f->from[i] = rivet_test_alloc(test, PAGE_SIZE);
		f->to[i] = rivet_test_alloc(test, PAGE_SIZE);
		memcpy(f->from[i], f->source + i * PAGE_SIZE, PAGE_SIZE);
	}
	return f;
}

static u32 locate(const struct piece *piece, u32 offset)
{
	for (; offset >= piece->length; piece++)
		offset -= piece->length;
	return piece->start + offset;
}

static void check(struct kunit *test, struct fixture *f, const struct piece *to,
		  const struct piece *from, u32 length)
{
	struct rivet_span dst[MAX_PIECES], src[MAX_PIECES];
	u32 i;

	memset(f->expected, BLANK, SIZE);
	for (i = 0; i < length; i++)
		f->expected[locate(to, i)] = f->source[locate(from, i)];
	for (i = 0; i < MAX_PIECES; i++) {
		dst[i] = (struct rivet_span){ f->to, to[i].start, to[i].length, PAGE_SHIFT };
		src[i] = (struct rivet_span){ f->from, from[i].start, from[i].length, PAGE_SHIFT };
	}
	for (i = 0; i < PAGES; i++)
		memset(f->to[i], BLANK, PAGE_SIZE);

	rivet_copy(dst, src, length);

	for (i = 0; i < PAGES; i++)
		KUNIT_ASSERT_EQ_MSG(test,
				    memcmp(f->to[i], f->expected + i * PAGE_SIZE, PAGE_SIZE),
				    0, "page %u, after %u bytes from %u to %u", i,
				    length, from->start, to->start);
}

static void check_range(struct kunit *test, struct fixture *f, u32 to, u32 from,
			u32 length)
{
	const struct piece dst[MAX_PIECES] = { { to, length } };
	const struct piece src[MAX_PIECES] = { { from, length } };

	check(test, f, dst, src, length);
}

static void an_empty_copy_writes_nothing(struct kunit *test)
{
	const struct piece some[MAX_PIECES] = { { 8, 8 } };

	check(test, new_fixture(test), some, some, 0);
}

static void linear_spans_end_at_every_alignment(struct kunit *test)
{
	u8 from[32] __aligned(8), to[48] __aligned(8), expected[48];
	struct rivet_span dst, src;
	u32 i, shifts, length;

	for (i = 0; i < sizeof(from); i++)
		from[i] = i + 1;
	for (shifts = 0; shifts < 64; shifts++) {
		for (length = 1; length <= 24; length++) {
			memset(to, BLANK, sizeof(to));
			memset(expected, BLANK, sizeof(expected));
			memcpy(expected + 8 + shifts % 8, from + shifts / 8, length);
			dst = rivet_linear_span(to + 8 + shifts % 8, length);
			src = rivet_linear_span(from + shifts / 8, length);
			rivet_copy(&dst, &src, length);
			KUNIT_EXPECT_MEMEQ(test, to, expected, sizeof(to));
		}
	}
}

static void a_page_may_end_anywhere_in_the_last_word(struct kunit *test)
{
	struct fixture *f = new_fixture(test);
	u32 to, from;

	for (to = 0; to <= 9; to++)
		for (from = 0; from <= 9; from++)
			check_range(test, f, PAGE_SIZE - 16 + to,
				    PAGE_SIZE - 16 + from, 16);
}

static void long_spans_cross_pages_at_different_places(struct kunit *test)
{
	struct fixture *f = new_fixture(test);

	check_range(test, f, 0, 0, SIZE);
	check_range(test, f, 1, 0, SIZE - 1);
	check_range(test, f, 0, 1, SIZE - 1);
	check_range(test, f, PAGE_SIZE - 1, 77, 2 * PAGE_SIZE + 1);
}

static void a_linear_span_fills_several_pages(struct kunit *test)
{
	struct fixture *f = new_fixture(test);
	struct rivet_span dst = { f->to, PAGE_SIZE - 5, PAGE_SIZE + 12, PAGE_SHIFT };
	struct rivet_span src = rivet_linear_span(f->source, PAGE_SIZE + 12);

	rivet_copy(&dst, &src, PAGE_SIZE + 12);
	KUNIT_EXPECT_MEMEQ(test, f->to[0] + PAGE_SIZE - 5, f->source, 5);
	KUNIT_EXPECT_EQ(test, memcmp(f->to[1], f->source + 5, PAGE_SIZE), 0);
	KUNIT_EXPECT_MEMEQ(test, f->to[2], f->source + 5 + PAGE_SIZE, 7);
	KUNIT_EXPECT_NULL(test, memchr_inv(f->to[2] + 7, 0, PAGE_SIZE - 7));
}

/* One piece in each quarter of the area, from the last quarter to the first. */
static u32 random_list(struct piece *list, struct rnd_state *random)
{
	const u32 quarter = SIZE / MAX_PIECES;
	u32 i, skip, total = 0;

	for (i = 0; i < MAX_PIECES; i++) {
		skip = prandom_u32_state(random) % quarter;
		list[i].start = SIZE - (i + 1) * quarter + skip;
		list[i].length = 1 + prandom_u32_state(random) % (quarter - skip);
		total += list[i].length;
	}
	return total;
}

static void lists_need_not_be_cut_alike(struct kunit *test)
{
	struct piece to[MAX_PIECES], from[MAX_PIECES];
	struct fixture *f = new_fixture(test);
	struct rnd_state random;
	u32 round, room, length;

	prandom_seed_state(&random, 1);
	for (round = 0; round < 50; round++) {
		room = random_list(to, &random);
		length = random_list(from, &random);
		check(test, f, to, from, min(room, length));
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(an_empty_copy_writes_nothing),
	KUNIT_CASE(linear_spans_end_at_every_alignment),
	KUNIT_CASE(a_page_may_end_anywhere_in_the_last_word),
	KUNIT_CASE(long_spans_cross_pages_at_different_places),
	KUNIT_CASE(a_linear_span_fills_several_pages),
	KUNIT_CASE(lists_need_not_be_cut_alike),
	{}
};

static struct kunit_suite copy_suite = {
	.name = "rivet_copy",
	.test_cases = cases,
};

kunit_test_suite(copy_suite);
