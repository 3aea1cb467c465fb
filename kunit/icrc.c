// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The invariant CRC. */
#include <linux/crc32.h>

#include "fixture.h"
#include "transport/wire/icrc.h"
#include "qp/packet.h"

/* Two packets with an RC send of "rivet". Their ICRCs were computed with zlib's CRC-32. */
static const u8 ipv4_packet[] = {
	0x45, 0x00, 0x00, 0x34, 0x12, 0x34, 0x40, 0x00, 0x40, 0x11, 0xa4, 0x81,
	0xc0, 0x00, 0x02, 0x01, 0xc0, 0x00, 0x02, 0x02, 0xc1, 0x23, 0x12, 0xb7,
	0x00, 0x20, 0x00, 0x00, 0x04, 0x30, 0xff, 0xff, 0x00, 0x00, 0x00, 0x11,
	0x80, 0x12, 0x34, 0x56, 0x72, 0x69, 0x76, 0x65, 0x74, 0x00, 0x00, 0x00,
	0x50, 0xd8, 0x0c, 0x35,
};

static const u8 ipv6_packet[] = {
	0x60, 0x00, 0x00, 0x00, 0x00, 0x20, 0x11, 0x40, 0xfd, 0x00, 0x00, 0x00,
	0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x01,
	0xfd, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00,
	0x00, 0x00, 0x00, 0x02, 0xc1, 0x23, 0x12, 0xb7, 0x00, 0x20, 0x00, 0x00,
	0x04, 0x30, 0xff, 0xff, 0x00, 0x00, 0x00, 0x11, 0x80, 0x12, 0x34, 0x56,
	0x72, 0x69, 0x76, 0x65, 0x74, 0x00, 0x00, 0x00, 0x3f, 0xf8, 0x74, 0x57,
};

static bool holds(const u8 *packet, u32 size, bool ipv4)
{
	u32 at = rivet_ip_udp_size(ipv4);
	u32 crc = rivet_icrc_begin(packet, ipv4, packet + at, IB_BTH_BYTES);
	__le32 icrc;

	at += IB_BTH_BYTES;
	icrc = rivet_icrc_end(rivet_icrc_add(crc, packet + at, size - at - sizeof(icrc)));
	return !memcmp(&icrc, packet + size - sizeof(icrc), sizeof(icrc));
}

/* Flips each bit in turn. The ICRC must still match exactly if the bit is set in @variant. */
static void check_every_bit(struct kunit *test, const u8 *good, const u8 *variant, u32 size,
			    bool ipv4)
{
	u8 *packet = rivet_test_alloc(test, size);
	u32 bit;

	KUNIT_EXPECT_TRUE(test, holds(good, size, ipv4));
	for (bit = 0; bit < 8 * size; bit++) {
		memcpy(packet, good, size);
		packet[bit / 8] ^= BIT(bit % 8);
		KUNIT_EXPECT_EQ_MSG(test, holds(packet, size, ipv4),
				    !!(variant[bit / 8] & BIT(bit % 8)), "bit %u", bit);
	}
}

static void ipv4_leaves_out_just_what_routers_change(struct kunit *test)
{
	/* Type of service, time to live, both checksums, congestion bits. */
	static const u8 variant[sizeof(ipv4_packet)] = {
		[1] = 0xff, [8] = 0xff, [10] = 0xff, 0xff, [26] = 0xff, 0xff, [32] = 0xff,
	};

	check_every_bit(test, ipv4_packet, variant, sizeof(variant), true);
}

static void ipv6_leaves_out_just_what_routers_change(struct kunit *test)
{
	/* Traffic class and flow label, hop limit, checksum, congestion bits. */
	static const u8 variant[sizeof(ipv6_packet)] = {
		0x0f, 0xff, 0xff, 0xff, [7] = 0xff, [46] = 0xff, 0xff, [52] = 0xff,
	};

	check_every_bit(test, ipv6_packet, variant, sizeof(variant), false);
}

static void long_and_short_pieces_give_one_crc(struct kunit *test)
{
	u8 *data = rivet_test_alloc(test, 4097);
	u32 cut, crc;

	get_random_bytes(data, 4097);
	for (cut = 0; cut <= 4097; cut += 17) {
		crc = rivet_icrc_add(rivet_icrc_add(7, data, cut), data + cut, 4097 - cut);
		KUNIT_EXPECT_EQ(test, crc, crc32_le(7, data, 4097));
	}
}

static void check_in_place(struct kunit *test, const u8 *good, u32 size, bool ipv4)
{
	u8 *packet = rivet_test_alloc(test, size);
	__le32 icrc;

	memcpy(packet, good, size);
	icrc = rivet_icrc_in_place(packet, ipv4, size - sizeof(icrc));
	KUNIT_EXPECT_EQ(test, memcmp(&icrc, good + size - sizeof(icrc), sizeof(icrc)), 0);
	KUNIT_EXPECT_EQ(test, memcmp(packet, good, size), 0);
}

static void in_place_it_is_the_same_and_changes_nothing(struct kunit *test)
{
	check_in_place(test, ipv4_packet, sizeof(ipv4_packet), true);
	check_in_place(test, ipv6_packet, sizeof(ipv6_packet), false);
}

static void each_identification_follows_from_the_one_before(struct kunit *test)
{
	const u8 *bth = ipv4_packet + rivet_ip_udp_size(true);
	union rivet_ip_udp net = {};
	u32 id, crc, before = 0;

	memcpy(&net, ipv4_packet, rivet_ip_udp_size(true));
	for (id = 0; id <= U16_MAX + 1; id++, before = crc) {
		net.v4.ip.id = htons(id & U16_MAX);
		crc = rivet_icrc_begin(&net, true, bth, RIVET_BTH_COMMON);
		if (id)
			KUNIT_ASSERT_EQ(test, rivet_icrc_next_packet(before, true, id - 1), crc);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(ipv4_leaves_out_just_what_routers_change),
	KUNIT_CASE(ipv6_leaves_out_just_what_routers_change),
	KUNIT_CASE(in_place_it_is_the_same_and_changes_nothing),
	KUNIT_CASE(each_identification_follows_from_the_one_before),
	KUNIT_CASE(long_and_short_pieces_give_one_crc),
	{}
};

static struct kunit_suite icrc_suite = {
	.name = "rivet_icrc",
	.test_cases = cases,
};

kunit_test_suite(icrc_suite);
