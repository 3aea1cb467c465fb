// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* From a verdict to progress, a retry or an error. */
#include <kunit/test.h>

#include "qp/rc/retry.h"

/* The specification's encoding of the RNR NAK timer, in microseconds. */
static const u64 rnr_us[32] = {
	655360, 10, 20, 30, 40, 60, 80, 120,
	160, 240, 320, 480, 640, 960, 1280, 1920,
	2560, 3840, 5120, 7680, 10240, 15360, 20480, 30720,
	40960, 61440, 81920, 122880, 163840, 245760, 327680, 491520,
};

struct requester {
	struct rivet_retry_limits limits;
	struct rivet_retries retries;
};

static struct rivet_outcome judge(struct requester *r, enum rivet_verdict verdict,
				  u8 rnr_timer)
{
	return rivet_judge(verdict, rnr_timer, &r->limits, &r->retries);
}

/* How often a segment is sent again before it fails with @status. */
static int count_retries(struct kunit *test, struct requester *r,
			 enum rivet_verdict verdict, enum ib_wc_status status)
{
	struct rivet_outcome outcome;
	int count;

	for (count = 0; count < 1000; count++) {
		outcome = judge(r, verdict, 1);
		if (outcome.status)
			break;
		KUNIT_ASSERT_GT(test, outcome.wait_ns, 0);
	}
	KUNIT_EXPECT_EQ(test, outcome.status, status);
	return count;
}

static int lost_retries(struct kunit *test, struct requester *r)
{
	return count_retries(test, r, RIVET_DROPPED, IB_WC_RETRY_EXC_ERR);
}

static int rnr_retries(struct kunit *test, struct requester *r)
{
	return count_retries(test, r, RIVET_NOT_READY, IB_WC_RNR_RETRY_EXC_ERR);
}

static void acks_and_fatal_naks_take_effect_at_once(struct kunit *test)
{
	static const struct {
		enum rivet_verdict verdict;
		enum ib_wc_status status;
	} rows[] = {
		{ RIVET_DONE, IB_WC_SUCCESS },
		{ RIVET_NAK_INVALID, IB_WC_REM_INV_REQ_ERR },
		{ RIVET_NAK_ACCESS, IB_WC_REM_ACCESS_ERR },
		{ RIVET_NAK_OPERATION, IB_WC_REM_OP_ERR },
	};
	struct requester r = { .limits = { 14, 7, 7 } };
	struct rivet_outcome outcome;
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		outcome = judge(&r, rows[i].verdict, 0);
		KUNIT_EXPECT_EQ(test, outcome.status, rows[i].status);
		KUNIT_EXPECT_EQ(test, outcome.wait_ns, 0);
	}
}

static void retry_cnt_is_exact_and_7_is_seven(struct kunit *test)
{
	int count;

	for (count = 0; count <= 7; count++) {
		struct requester lost = { .limits = { .timeout = 14, .retry_cnt = count } };
		struct requester out_of_sequence = lost;

		KUNIT_EXPECT_EQ(test, lost_retries(test, &lost), count);
		KUNIT_EXPECT_EQ(test, count_retries(test, &out_of_sequence, RIVET_BAD_SEQUENCE,
						    IB_WC_RETRY_EXC_ERR), count);
	}
}

/* Returns the ACK timeout. retry_cnt is 0 here, but even the last attempt waits that long. */
static u64 ack_timeout(u8 timeout)
{
	struct requester r = { .limits.timeout = timeout };

	return judge(&r, RIVET_DROPPED, 0).wait_ns;
}

static void the_ack_timeout_doubles_from_8_microseconds(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, ack_timeout(1), 8192);
	KUNIT_EXPECT_EQ(test, ack_timeout(14), 67108864);
	KUNIT_EXPECT_EQ(test, ack_timeout(20), 4294967296);
	KUNIT_EXPECT_EQ(test, ack_timeout(31), 8796093022208);
}

static void timeout_0_waits_forever(struct kunit *test)
{
	struct requester r = {};
	struct rivet_outcome outcome = judge(&r, RIVET_DROPPED, 0);

	KUNIT_EXPECT_EQ(test, outcome.wait_ns, RIVET_WAIT_FOREVER);
	KUNIT_EXPECT_EQ(test, outcome.status, IB_WC_SUCCESS);
}

static void every_rnr_timer_has_its_time(struct kunit *test)
{
	int timer, i;

	for (timer = 0; timer < 32; timer++) {
		struct requester r = { .limits.rnr_retry = 6 };

		for (i = 0; i < 6; i++)
			KUNIT_EXPECT_EQ_MSG(test, judge(&r, RIVET_NOT_READY, timer).wait_ns,
					    rnr_us[timer] * 1000, "timer %d", timer);
	}
}

static void rnr_retry_below_7_is_exact(struct kunit *test)
{
	int count;

	for (count = 0; count < 7; count++) {
		struct requester r = { .limits.rnr_retry = count };

		KUNIT_EXPECT_EQ(test, rnr_retries(test, &r), count);
		KUNIT_EXPECT_EQ(test, judge(&r, RIVET_NOT_READY, 1).wait_ns, 0);
	}
}

/* The loop runs 300 times, so that an 8-bit count of retries would wrap. */
static void rnr_retry_7_is_endless_and_slows_to_128_ms(struct kunit *test)
{
	struct rivet_outcome outcome;
	u64 last, slowest;
	int timer, i;

	for (timer = 0; timer < 32; timer++) {
		struct requester r = { .limits.rnr_retry = 7 };

		last = rnr_us[timer] * 1000;
		slowest = max_t(u64, last, 128000000);
		for (i = 0; i < 300; i++) {
			outcome = judge(&r, RIVET_NOT_READY, timer);
			KUNIT_ASSERT_EQ(test, outcome.status, IB_WC_SUCCESS);
			KUNIT_ASSERT_GE(test, outcome.wait_ns, last);
			KUNIT_ASSERT_LE(test, outcome.wait_ns, i < 8 ? last : slowest);
			last = outcome.wait_ns;
		}
		KUNIT_EXPECT_EQ(test, last, slowest);

		judge(&r, RIVET_DONE, 0);
		KUNIT_EXPECT_EQ(test, judge(&r, RIVET_NOT_READY, timer).wait_ns,
				rnr_us[timer] * 1000);
	}
}

static void progress_restores_both_counts(struct kunit *test)
{
	struct requester r = { .limits = { .timeout = 14, .retry_cnt = 3, .rnr_retry = 2 } };

	judge(&r, RIVET_NOT_READY, 1);
	judge(&r, RIVET_DROPPED, 0);
	judge(&r, RIVET_DONE, 0);
	KUNIT_EXPECT_EQ(test, lost_retries(test, &r), 3);
	KUNIT_EXPECT_EQ(test, rnr_retries(test, &r), 2);
}

static void an_rnr_nak_restores_only_the_transport_count(struct kunit *test)
{
	struct requester r = { .limits = { .timeout = 14, .retry_cnt = 3, .rnr_retry = 2 } };

	judge(&r, RIVET_DROPPED, 0);
	judge(&r, RIVET_NOT_READY, 1);
	KUNIT_EXPECT_EQ(test, lost_retries(test, &r), 3);
	KUNIT_EXPECT_EQ(test, rnr_retries(test, &r), 1);
}

/*
 * The peer never responds. The requester probes at the QP's own timeout, but its waits must add
 * up to the same time as without probes: retry_cnt + 1 timeouts, each at least ack_delay.
 */
static void probes_do_not_change_the_time_to_fail(struct kunit *test)
{
	struct rivet_retry_limits limits = { .ack_delay = 16 };
	struct rivet_retries retries;
	struct rivet_outcome outcome;
	u64 total, tries;

	for (limits.timeout = 1; limits.timeout <= 18; limits.timeout++) {
		for (limits.retry_cnt = 0; limits.retry_cnt <= 7; limits.retry_cnt++) {
			retries = (struct rivet_retries){};
			total = 0;
			tries = 0;
			do {
				outcome = rivet_judge_with_probes(&limits, &retries);
				if (tries++ < limits.retry_cnt)
					KUNIT_ASSERT_EQ(test, outcome.wait_ns,
							4096ULL << limits.timeout);
				total += outcome.wait_ns;
			} while (!outcome.status && tries < 20);
			KUNIT_ASSERT_EQ(test, outcome.status, IB_WC_RETRY_EXC_ERR);
			KUNIT_ASSERT_EQ(test, total, (limits.retry_cnt + 1) *
					(4096ULL << max_t(u8, limits.timeout, 16)));
		}
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(acks_and_fatal_naks_take_effect_at_once),
	KUNIT_CASE(retry_cnt_is_exact_and_7_is_seven),
	KUNIT_CASE(the_ack_timeout_doubles_from_8_microseconds),
	KUNIT_CASE(timeout_0_waits_forever),
	KUNIT_CASE(every_rnr_timer_has_its_time),
	KUNIT_CASE(rnr_retry_below_7_is_exact),
	KUNIT_CASE(rnr_retry_7_is_endless_and_slows_to_128_ms),
	KUNIT_CASE(progress_restores_both_counts),
	KUNIT_CASE(an_rnr_nak_restores_only_the_transport_count),
	KUNIT_CASE(probes_do_not_change_the_time_to_fail),
	{}
};

static struct kunit_suite verdict_suite = {
	.name = "rivet_verdict",
	.test_cases = cases,
};

kunit_test_suite(verdict_suite);
