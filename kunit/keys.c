// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Keys, rights and bounds. */
#include "fixture.h"
#include "objects/memory/resolve.h"

#define IOVA	0x10000
#define LENGTH	10000

/* The accessor that the cases share. None of them takes a page fault or uses an MW or an FRMR. */
static struct rivet_accessor who;

static enum rivet_reason resolve(const struct rivet_pd *pd,
				 const struct rvt_wqe_sge *sge, u32 access,
				 u32 offset, u32 length, struct rivet_span *span)
{
	struct rivet_why why;

	rivet_section_enter();
	why = rivet_resolve(&who, pd, sge, access, offset, length, span);
	rivet_section_exit();
	return why.reason;
}

static enum rivet_reason resolve_list(const struct rivet_pd *pd,
				      const struct rvt_wqe_sge *list, u32 offset,
				      u32 length, struct rivet_span *spans)
{
	struct rivet_why why;

	rivet_section_enter();
	why = rivet_sgl_resolve(&who, pd, list, IB_ACCESS_LOCAL_WRITE, offset, length, spans);
	rivet_section_exit();
	return why.reason;
}

static enum rivet_reason try(const struct rivet_pd *pd, u32 key, u64 addr,
			     u32 length, u32 access)
{
	struct rvt_wqe_sge sge = { .addr = addr, .length = length, .lkey = key };
	struct rivet_span span;

	return resolve(pd, &sge, access, 0, length, &span);
}

static bool in_bounds(struct kunit *test, const struct rivet_region *mr, u64 addr,
		      u32 length)
{
	enum rivet_reason refusal = try(mr->pd, mr->key, addr, length, 0);

	if (refusal)
		KUNIT_EXPECT_TRUE(test, refusal == RIVET_PAST_END || refusal == RIVET_OUTSIDE);
	return !refusal;
}

static struct rivet_region *region_at(struct kunit *test, u64 iova)
{
	return rivet_test_mr(test, rivet_test_pd(test), iova, LENGTH, 100,
			     RIVET_TEST_ACCESS);
}

static void every_bit_of_a_key_counts(struct kunit *test)
{
	struct rivet_region *mr = region_at(test, IOVA);
	u32 bit;

	KUNIT_EXPECT_EQ(test, try(mr->pd, mr->key, IOVA, 1, 0), RIVET_NO_REASON);
	KUNIT_EXPECT_EQ(test, try(mr->pd, 0, IOVA, 1, 0), RIVET_BAD_KEY);
	for (bit = 1; bit; bit <<= 1)
		KUNIT_EXPECT_EQ_MSG(test, try(mr->pd, mr->key ^ bit, IOVA, 1, 0),
				    RIVET_BAD_KEY, "bit %#x", bit);
}

static void a_key_works_only_in_its_domain(struct kunit *test)
{
	struct rivet_region *mr = region_at(test, IOVA);
	struct rivet_pd *other = rivet_test_alloc(test, sizeof(*other));

	other->keys = mr->pd->keys;
	KUNIT_EXPECT_EQ(test, try(mr->pd, mr->key, IOVA, 1, 0), RIVET_NO_REASON);
	KUNIT_EXPECT_EQ(test, try(other, mr->key, IOVA, 1, 0), RIVET_BAD_PD);
	KUNIT_EXPECT_EQ(test, try(rivet_test_pd(test), mr->key, IOVA, 1, 0),
			RIVET_BAD_KEY);
}

static void no_right_implies_another(struct kunit *test)
{
	static const u32 rights[] = {
		IB_ACCESS_LOCAL_WRITE, IB_ACCESS_REMOTE_WRITE,
		IB_ACCESS_REMOTE_READ, IB_ACCESS_REMOTE_ATOMIC,
	};
	struct rivet_pd *pd = rivet_test_pd(test);
	struct rivet_region *mr;
	int has, wants;

	for (has = 0; has < ARRAY_SIZE(rights); has++) {
		mr = rivet_test_mr(test, pd, IOVA, 8, 0, rights[has]);
		KUNIT_EXPECT_EQ(test, try(pd, mr->key, IOVA, 8, 0), RIVET_NO_REASON);
		for (wants = 0; wants < ARRAY_SIZE(rights); wants++)
			KUNIT_EXPECT_EQ(test, try(pd, mr->key, IOVA, 8, rights[wants]),
					has == wants ? RIVET_NO_REASON : RIVET_BAD_RIGHTS);
	}
}

static void bounds_are_exact_at_any_iova(struct kunit *test)
{
	static const u64 iovas[] = {
		0, 1, 0x12345, 0xfffffff0, 0x7ffffffffffffff0, U64_MAX - LENGTH + 1,
	};
	struct rivet_region *mr;
	u64 iova;
	int i;

	for (i = 0; i < ARRAY_SIZE(iovas); i++) {
		iova = iovas[i];
		mr = region_at(test, iova);
		KUNIT_EXPECT_TRUE(test, in_bounds(test, mr, iova, 10000));
		KUNIT_EXPECT_TRUE(test, in_bounds(test, mr, iova + 9999, 1));
		KUNIT_EXPECT_FALSE(test, in_bounds(test, mr, iova, 10001));
		KUNIT_EXPECT_FALSE(test, in_bounds(test, mr, iova - 1, 1));
		KUNIT_EXPECT_FALSE(test, in_bounds(test, mr, iova - 1, 2));
		KUNIT_EXPECT_FALSE(test, in_bounds(test, mr, iova + 9999, 2));
		KUNIT_EXPECT_FALSE(test, in_bounds(test, mr, iova + 10000, 1));
	}
}

static void no_sum_wraps_into_a_region(struct kunit *test)
{
	struct rivet_region *mr = region_at(test, 0);

	KUNIT_EXPECT_FALSE(test, in_bounds(test, mr, U64_MAX - 7, 16));
	KUNIT_EXPECT_FALSE(test, in_bounds(test, mr, 16, U32_MAX - 7));
	KUNIT_EXPECT_FALSE(test, in_bounds(test, mr, 0x100000000, 8));
}

static void the_whole_range_is_checked_for_any_part(struct kunit *test)
{
	struct rivet_region *mr = region_at(test, IOVA);
	struct rvt_wqe_sge sge = { IOVA, LENGTH + 1, mr->key };
	struct rivet_span span;

	KUNIT_EXPECT_EQ(test, resolve(mr->pd, &sge, 0, 0, 1, &span), RIVET_PAST_END);
}

/*
 * Only an access that starts inside the region reports by how much it overruns. For any other,
 * the distance together with the address that was tried would reveal where the region is.
 */
static void only_an_overrun_from_inside_is_measured(struct kunit *test)
{
	static const struct {
		u64 addr;
		u32 length, reason, detail;
	} rows[] = {
		{ IOVA, LENGTH + 16, RIVET_PAST_END, 16 },
		{ IOVA + LENGTH - 1, 2, RIVET_PAST_END, 1 },
		{ IOVA + LENGTH, U32_MAX, RIVET_PAST_END, U32_MAX },
		{ IOVA + LENGTH + 1, 8, RIVET_OUTSIDE, 0 },
		{ 0, IOVA + 8, RIVET_OUTSIDE, 0 },
	};
	struct rivet_region *mr = region_at(test, IOVA);
	struct rvt_wqe_sge sge;
	struct rivet_span span;
	struct rivet_why why;
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		sge = (struct rvt_wqe_sge){ rows[i].addr, rows[i].length, mr->key };
		rivet_section_enter();
		why = rivet_resolve(&who, mr->pd, &sge, 0, 0, 1, &span);
		rivet_section_exit();
		KUNIT_EXPECT_EQ(test, why.reason, rows[i].reason);
		KUNIT_EXPECT_EQ(test, why.detail, rows[i].detail);
	}
	KUNIT_EXPECT_EQ(test, atomic64_read(&mr->counts[RIVET_REGION_REFUSED]), ARRAY_SIZE(rows));
}

static void a_part_is_found_whatever_the_iovas_alignment(struct kunit *test)
{
	struct rivet_region *mr = region_at(test, 0x777);
	struct rvt_wqe_sge sge = { 0x777 + 20, 5000, mr->key };
	struct rivet_span span;

	KUNIT_ASSERT_EQ(test, resolve(mr->pd, &sge, 0, 3, 50, &span), RIVET_NO_REASON);
	KUNIT_EXPECT_PTR_EQ(test, rivet_span_addr(&span, 0), mr->pages[0] + 123);
	KUNIT_EXPECT_EQ(test, span.length, 50);
}

static void a_revoked_key_is_refused(struct kunit *test)
{
	struct rivet_pd *pd = rivet_test_pd(test);
	struct rivet_region *gone = rivet_test_mr(test, pd, IOVA, 8, 0, 0);
	struct rivet_region *kept = rivet_test_mr(test, pd, IOVA, 8, 0, 0);

	KUNIT_EXPECT_EQ(test, try(pd, gone->key, IOVA, 8, 0), RIVET_NO_REASON);
	rivet_region_revoke(gone);
	KUNIT_EXPECT_EQ(test, try(pd, gone->key, IOVA, 8, 0), RIVET_BAD_KEY);
	KUNIT_EXPECT_EQ(test, try(pd, kept->key, IOVA, 8, 0), RIVET_NO_REASON);
}

static void a_region_in_use_can_change_its_kind(struct kunit *test)
{
	struct rivet_region *mr = region_at(test, IOVA);
	struct rvt_wqe_sge sge = { IOVA, 8, mr->key };
	const struct rivet_pd *pd = mr->pd;
	struct rivet_span span;

	KUNIT_EXPECT_EQ(test, resolve(pd, &sge, 0, 0, 8, &span), RIVET_NO_REASON);
	KUNIT_ASSERT_EQ(test, rivet_region_close(mr), 0);
	KUNIT_EXPECT_EQ(test, resolve(pd, &sge, 0, 0, 8, &span), RIVET_BAD_PD);
	mr->kind = RIVET_REGION_NULL;
	rivet_region_open(mr, pd);
	KUNIT_ASSERT_EQ(test, resolve(pd, &sge, 0, 0, 8, &span), RIVET_NO_REASON);
	KUNIT_EXPECT_PTR_EQ(test, rivet_span_addr(&span, 0), page_address(ZERO_PAGE(0)));
}

/* Random keys fail this less than once in 2^100 runs. */
static void keys_follow_no_sequence(struct kunit *test)
{
	struct rivet_pd *pd = rivet_test_pd(test);
	u32 i, key, last = 0, step = 0, repeats = 0, falls = 0, ones = 0, zeros = 0;

	for (i = 0; i < 256; i++) {
		key = rivet_test_mr(test, pd, IOVA, 0, 0, 0)->key;
		KUNIT_EXPECT_GE(test, key, 256);
		repeats += key - last == step;
		falls += key < last;
		ones |= key;
		zeros |= ~key;
		step = key - last;
		last = key;
	}
	KUNIT_EXPECT_LT(test, repeats, 8);
	KUNIT_EXPECT_GT(test, falls, 32);
	KUNIT_EXPECT_EQ(test, ones, U32_MAX);
	KUNIT_EXPECT_EQ(test, zeros, U32_MAX);
}

static void a_list_is_cut_at_its_entries(struct kunit *test)
{
	struct rivet_region *mr = region_at(test, IOVA);
	const struct rvt_wqe_sge list[] = {
		{ IOVA, 10, mr->key },
		{ IOVA + 500, 20, mr->key },
		{ 0, 0, 0 },
		{ IOVA + 200, 30, mr->key },
	};
	struct rivet_span spans[4] = {};

	KUNIT_ASSERT_EQ(test, resolve_list(mr->pd, list, 14, 21, spans), RIVET_NO_REASON);
	KUNIT_EXPECT_PTR_EQ(test, rivet_span_addr(&spans[0], 0), mr->pages[0] + 604);
	KUNIT_EXPECT_EQ(test, spans[0].length, 16);
	KUNIT_EXPECT_PTR_EQ(test, rivet_span_addr(&spans[1], 0), mr->pages[0] + 300);
	KUNIT_EXPECT_EQ(test, spans[1].length, 5);
	KUNIT_EXPECT_EQ(test, spans[2].length, 0);
}

static void a_list_is_checked_where_it_is_touched(struct kunit *test)
{
	struct rivet_region *mr = region_at(test, IOVA);
	const struct rvt_wqe_sge list[] = {
		{ IOVA, 10, mr->key ^ 1 },
		{ IOVA, 10, mr->key },
		{ IOVA - 1, 10, mr->key },
	};
	struct rivet_span spans[3];

	KUNIT_EXPECT_EQ(test, resolve_list(mr->pd, list, 10, 10, spans), RIVET_NO_REASON);
	KUNIT_EXPECT_EQ(test, resolve_list(mr->pd, list, 9, 11, spans), RIVET_BAD_KEY);
	KUNIT_EXPECT_EQ(test, resolve_list(mr->pd, list, 10, 11, spans), RIVET_OUTSIDE);
}

static void a_lists_length_does_not_wrap(struct kunit *test)
{
	const struct rvt_wqe_sge list[] = { { 1, U32_MAX, 2 }, { 3, 2, 4 } };
	struct rvt_wqe_sge copy[2];

	KUNIT_EXPECT_EQ(test, rivet_sgl_fetch(copy, list, 2), 0x100000001);
	KUNIT_EXPECT_MEMEQ(test, copy, list, sizeof(list));
}

/* There are more regions than cache entries, so some must share an entry within one section. */
static void counts_are_exact_when_regions_share_a_cache_entry(struct kunit *test)
{
	const u32 count = RIVET_REGION_GROUPS + 1, rounds = 3;
	struct rivet_region **mrs = rivet_test_alloc(test, count * sizeof(*mrs));
	struct rivet_span *spans = rivet_test_alloc(test, count * sizeof(*spans));
	struct rivet_pd *pd = rivet_test_pd(test);
	struct rivet_accessor who = {};
	u32 i, round, refused = 0;

	for (i = 0; i < count; i++)
		mrs[i] = rivet_test_mr(test, pd, 0, count, 0, 0);

	for (round = 0; round < rounds; round++) {
		rivet_section_enter();
		for (i = 0; i < count; i++) {
			const struct rvt_wqe_sge sge = { .length = i + 1, .lkey = mrs[i]->key };

			refused += rivet_resolve(&who, pd, &sge, 0, 0, i + 1, &spans[i]).reason;
		}
		for (i = 0; i < count; i++)
			rivet_span_count(&spans[i], i + 1);
		rivet_section_exit();
	}

	KUNIT_EXPECT_EQ(test, refused, 0);
	for (i = 0; i < count; i++) {
		rivet_region_sync(mrs[i]);
		KUNIT_EXPECT_EQ(test, atomic64_read(&mrs[i]->counts[RIVET_REGION_LOCAL_READ]),
				rounds * (i + 1));
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(counts_are_exact_when_regions_share_a_cache_entry),
	KUNIT_CASE(every_bit_of_a_key_counts),
	KUNIT_CASE(a_key_works_only_in_its_domain),
	KUNIT_CASE(no_right_implies_another),
	KUNIT_CASE(bounds_are_exact_at_any_iova),
	KUNIT_CASE(no_sum_wraps_into_a_region),
	KUNIT_CASE(the_whole_range_is_checked_for_any_part),
	KUNIT_CASE(only_an_overrun_from_inside_is_measured),
	KUNIT_CASE(a_part_is_found_whatever_the_iovas_alignment),
	KUNIT_CASE(a_revoked_key_is_refused),
	KUNIT_CASE(a_region_in_use_can_change_its_kind),
	KUNIT_CASE(keys_follow_no_sequence),
	KUNIT_CASE(a_list_is_cut_at_its_entries),
	KUNIT_CASE(a_list_is_checked_where_it_is_touched),
	KUNIT_CASE(a_lists_length_does_not_wrap),
	{}
};

static struct kunit_suite keys_suite = {
	.name = "rivet_keys",
	.test_cases = cases,
};

kunit_test_suite(keys_suite);
