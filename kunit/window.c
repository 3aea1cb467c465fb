// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The send window, and the wait before a probe. */
#include <kunit/test.h>

#include "qp/rc/window.h"

static void round_trip(struct rivet_window *window)
{
	rivet_window_grow(window, window->size, window->size);
}

static void it_doubles_up_to_its_limit(struct kunit *test)
{
	struct rivet_window window;

	rivet_window_init(&window);
	round_trip(&window);
	KUNIT_EXPECT_EQ(test, window.size, 64);
	rivet_window_grow(&window, 1 << 23, 1 << 23);
	KUNIT_EXPECT_EQ(test, window.size, 256);
	rivet_window_grow(&window, 1 << 23, 1 << 23);
	KUNIT_EXPECT_EQ(test, window.size, 256);
}

static void its_limit_follows_the_shortest_round_trip(struct kunit *test)
{
	struct rivet_window window;

	rivet_window_init(&window);
	rivet_window_measure(&window, NSEC_PER_SEC);
	rivet_window_grow(&window, 1 << 23, 1 << 23);
	KUNIT_EXPECT_EQ(test, window.size, 16384);

	rivet_window_measure(&window, 50 * NSEC_PER_MSEC);
	rivet_window_measure(&window, 200 * NSEC_PER_MSEC);
	round_trip(&window);
	KUNIT_EXPECT_EQ(test, window.size, 6400);

	rivet_window_measure(&window, NSEC_PER_USEC);
	round_trip(&window);
	KUNIT_EXPECT_EQ(test, window.size, 256);
}

static void an_unused_one_stays(struct kunit *test)
{
	struct rivet_window window;

	rivet_window_init(&window);
	rivet_window_grow(&window, 15, 15);
	KUNIT_EXPECT_EQ(test, window.size, 32);
}

static void a_loss_halves_it_and_it_then_grows_slowly(struct kunit *test)
{
	struct rivet_window window;
	int i;

	rivet_window_init(&window);
	rivet_window_cut(&window);
	KUNIT_EXPECT_EQ(test, window.size, 16);
	round_trip(&window);
	KUNIT_EXPECT_EQ(test, window.size, 17);

	for (i = 0; i < 10; i++)
		rivet_window_cut(&window);
	KUNIT_EXPECT_EQ(test, window.size, 4);
	for (i = 0; i < 4; i++)
		rivet_window_grow(&window, 1, 4);
	KUNIT_EXPECT_EQ(test, window.size, 5);
}

static void the_probe_delay_follows_the_round_trip_and_backs_off(struct kunit *test)
{
	struct rivet_window window;
	int i;

	rivet_window_init(&window);
	KUNIT_EXPECT_EQ(test, rivet_window_probe_ns(&window), 32 * NSEC_PER_MSEC);
	rivet_window_back_off(&window);
	KUNIT_EXPECT_EQ(test, rivet_window_probe_ns(&window), 64 * NSEC_PER_MSEC);

	/* 2 x the 1 ms mean, 4 x the initial deviation of 0.5 ms, and RIVET_PROBE_SLACK_NS. */
	rivet_window_measure(&window, NSEC_PER_MSEC);
	KUNIT_EXPECT_EQ(test, rivet_window_probe_ns(&window), 6 * NSEC_PER_MSEC);

	for (i = 0; i < 300; i++)
		rivet_window_measure(&window, U64_MAX);
	for (i = 0; i < 300; i++)
		rivet_window_back_off(&window);
	KUNIT_EXPECT_EQ(test, (rivet_window_probe_ns(&window) >> 16) / NSEC_PER_SEC, 2);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(it_doubles_up_to_its_limit),
	KUNIT_CASE(its_limit_follows_the_shortest_round_trip),
	KUNIT_CASE(an_unused_one_stays),
	KUNIT_CASE(a_loss_halves_it_and_it_then_grows_slowly),
	KUNIT_CASE(the_probe_delay_follows_the_round_trip_and_backs_off),
	{}
};

static struct kunit_suite window_suite = {
	.name = "rivet_window",
	.test_cases = cases,
};

kunit_test_suite(window_suite);
