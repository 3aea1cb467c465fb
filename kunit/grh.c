// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The 40 bytes in front of a datagram, as RoCEv2 lays them out. */
#include <kunit/test.h>

#include "qp/segment.h"

static void expect_header(struct kunit *test, const struct rivet_segment *seg,
			  const u8 *expected)
{
	union rdma_network_hdr hdr;

	memset(&hdr, 0xa5, sizeof(hdr));
	rivet_grh_build(&hdr, seg);
	KUNIT_EXPECT_MEMEQ(test, &hdr, expected, 40);
}

static void ipv4_fills_the_last_20_bytes(struct kunit *test)
{
	static const union ib_gid sgid = { .raw = { [10] = 0xff, 0xff, 192, 168, 0, 1 } };
	static const struct rivet_av av = {
		.dgid = { [10] = 0xff, 0xff, 192, 168, 0, 199 },
		.flow_label = 0xcdef1,
		.hop_limit = 64,
		.traffic_class = 0x28,
	};
	/* IP 20, UDP 8, BTH 12, DETH 8, payload 61, padding 3, ICRC 4: 116. */
	static const u8 expected[40] = {
		[20] = 0x45, 0x28, 0, 116,
		0, 0, 0x40, 0,
		64, 17, 0xb8, 0x38,
		192, 168, 0, 1,
		192, 168, 0, 199,
	};
	const struct rivet_segment seg = {
		.op = &rivet_opcodes[IB_WR_SEND], .av = &av, .sgid = &sgid, .length = 61,
	};

	expect_header(test, &seg, expected);
}

static void ipv6_fills_all_40_bytes(struct kunit *test)
{
	static const union ib_gid sgid = { .raw = { 0xfd, [15] = 1 } };
	/* The bits above the flow label's 20 must not reach the traffic class. */
	static const struct rivet_av av = {
		.dgid = { 0xfe, 0x80, [15] = 2 },
		.flow_label = 0xfffcdef1,
		.hop_limit = 255,
		.traffic_class = 0xab,
	};
	/* UDP 8, BTH 12, DETH 8, immediate 4, payload 256, ICRC 4: 0x124. */
	static const u8 expected[40] = {
		0x6a, 0xbc, 0xde, 0xf1,
		0x01, 0x24, 17, 255,
		[8] = 0xfd, [23] = 1,
		[24] = 0xfe, 0x80, [39] = 2,
	};
	const struct rivet_segment seg = {
		.op = &rivet_opcodes[IB_WR_SEND_WITH_IMM], .av = &av, .sgid = &sgid,
		.length = 256,
	};

	expect_header(test, &seg, expected);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(ipv4_fills_the_last_20_bytes),
	KUNIT_CASE(ipv6_fills_all_40_bytes),
	{}
};

static struct kunit_suite grh_suite = {
	.name = "rivet_grh",
	.test_cases = cases,
};

kunit_test_suite(grh_suite);
