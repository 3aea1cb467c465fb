// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The log of failures, and the names of their reasons. */
#include "fixture.h"

/* Adds @added failures with QPNs from 0 up, and expects to read back the newest @kept. */
static void expect_kept(struct kunit *test, u32 last_serial, u32 added, u32 kept)
{
	struct rivet_failure_log *log = &rivet_test_port(test)->failures;
	struct rivet_failure failure = {};
	u32 i, after = 0;

	log->last_serial = last_serial;
	for (i = 0; i < added; i++) {
		failure.qp.qpn = i;
		KUNIT_EXPECT_NE(test, rivet_failure_log_add(log, &failure), 0);
	}
	for (i = added - kept; i < added; i++) {
		KUNIT_ASSERT_TRUE(test, rivet_failure_log_next(log, after, &failure));
		KUNIT_EXPECT_EQ(test, failure.qp.qpn, i);
		after = failure.incident.serial;
	}
	KUNIT_EXPECT_FALSE(test, rivet_failure_log_next(log, after, &failure));
}

static void the_newest_failures_are_kept_in_order(struct kunit *test)
{
	expect_kept(test, 0, 0, 0);
	expect_kept(test, 0, 3, 3);
	expect_kept(test, 0, 64, 64);
	expect_kept(test, 0, 200, 64);
}

static void serial_numbers_wrap_past_zero(struct kunit *test)
{
	expect_kept(test, U32_MAX - 5, 10, 10);
}

static void each_reason_has_a_name_of_its_own(struct kunit *test)
{
	int i, j;

	for (i = 0; i < RIVET_REASONS; i++) {
		KUNIT_ASSERT_NOT_NULL(test, rivet_reasons[i].name);
		for (j = 0; j < i; j++)
			KUNIT_EXPECT_STRNEQ(test, rivet_reasons[i].name, rivet_reasons[j].name);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(the_newest_failures_are_kept_in_order),
	KUNIT_CASE(serial_numbers_wrap_past_zero),
	KUNIT_CASE(each_reason_has_a_name_of_its_own),
	{}
};

static struct kunit_suite failures_suite = {
	.name = "rivet_failures",
	.test_cases = cases,
};

kunit_test_suite(failures_suite);
