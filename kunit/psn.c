// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Packet sequence numbers. */
#include <kunit/test.h>

#include "qp/segment.h"

static u32 after(u32 psn, u32 length, enum ib_mtu mtu)
{
	struct rivet_segment seg = { .psn = psn, .length = length, .mtu = mtu };

	return rivet_psn_after(&seg);
}

static void mtus_have_their_sizes(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, rivet_mtu_bytes(1), 256);
	KUNIT_EXPECT_EQ(test, rivet_mtu_bytes(2), 512);
	KUNIT_EXPECT_EQ(test, rivet_mtu_bytes(3), 1024);
	KUNIT_EXPECT_EQ(test, rivet_mtu_bytes(4), 2048);
	KUNIT_EXPECT_EQ(test, rivet_mtu_bytes(5), 4096);
}

static void each_packet_takes_one_number(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, after(100, 0, IB_MTU_1024), 101);
	KUNIT_EXPECT_EQ(test, after(100, 1, IB_MTU_1024), 101);
	KUNIT_EXPECT_EQ(test, after(100, 1024, IB_MTU_1024), 101);
	KUNIT_EXPECT_EQ(test, after(100, 1025, IB_MTU_1024), 102);
	KUNIT_EXPECT_EQ(test, after(100, 65536, IB_MTU_256), 356);
	KUNIT_EXPECT_EQ(test, after(100, 65536, IB_MTU_4096), 116);
	KUNIT_EXPECT_EQ(test, after(0, 0x80000000, IB_MTU_256), 0x800000);
}

static void numbers_wrap_at_24_bits(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, after(0xfffffe, 1, IB_MTU_256), 0xffffff);
	KUNIT_EXPECT_EQ(test, after(0xffffff, 1, IB_MTU_256), 0);
	KUNIT_EXPECT_EQ(test, after(0xfffffe, 1025, IB_MTU_256), 3);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(mtus_have_their_sizes),
	KUNIT_CASE(each_packet_takes_one_number),
	KUNIT_CASE(numbers_wrap_at_24_bits),
	{}
};

static struct kunit_suite psn_suite = {
	.name = "rivet_psn",
	.test_cases = cases,
};

kunit_test_suite(psn_suite);
