// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Writing and parsing transport headers. */
#include "fixture.h"
#include "qp/packet.h"

/* The headers' size for each RC opcode, from the specification's tables. */
static const u8 rc_sizes[] = {
	12, 12, 12, 16, 12, 16, 28, 12, 12, 16, 28, 32, 28, 16, 12, 16, 16, 16, 24, 40, 40,
	[0x16] = 16, 16, [0x1c] = 32, 28,
};

static u32 rc_size(u8 opcode)
{
	return opcode < ARRAY_SIZE(rc_sizes) ? rc_sizes[opcode] : 0;
}

/* RC or XRC. */
static bool is_reliable(u8 opcode)
{
	return opcode < 0x20 || (opcode >= 0xa0 && opcode < 0xc0);
}

/* Returns the size of the headers, or 0 for an opcode that is reserved or that rivet lacks. */
static u32 expected_size(u8 opcode)
{
	if (opcode < 0x20)
		return rc_size(opcode);
	if (opcode >= 0x20 && opcode <= 0x2b)
		return rc_sizes[opcode - 0x20];
	if (opcode == 0x64 || opcode == 0x65)
		return rc_sizes[opcode - 0x60] + 8;
	/* An XRC request has 4 more bytes, for the XRCETH that names its SRQ. */
	if (opcode >= 0xa0 && rc_size(opcode - 0xa0))
		return rc_size(opcode - 0xa0) + (opcode < 0xad || opcode > 0xb2 ? 4 : 0);
	return opcode == 0x81 ? 28 : 0;
}

/* Parses a copy that has only the bytes that the parser may read, so that KASAN sees any more. */
static int parse(struct kunit *test, struct rivet_packet *pkt, const u8 *bytes, u32 size)
{
	u32 readable = min_t(u32, size, RIVET_MAX_HEADERS);
	u8 *copy = kmemdup(bytes, readable, GFP_KERNEL);
	int err;

	KUNIT_ASSERT_TRUE(test, copy);
	err = rivet_packet_parse(pkt, copy, size);
	kfree(copy);
	return err;
}

static void each_opcode_has_its_headers_or_is_refused(struct kunit *test)
{
	u8 bytes[RIVET_MAX_HEADERS] = {}, again[RIVET_MAX_HEADERS];
	struct rivet_packet pkt;
	u32 opcode, size, cut;

	for (opcode = 0; opcode <= U8_MAX; opcode++) {
		bytes[0] = opcode;
		size = expected_size(opcode);
		if (!size && is_reliable(opcode)) {
			size = 12;
		} else if (!size) {
			KUNIT_EXPECT_EQ_MSG(test, parse(test, &pkt, bytes, 64), -EPROTO,
					    "%#x", opcode);
			continue;
		}
		for (cut = 0; cut < size + 4; cut++)
			KUNIT_EXPECT_EQ(test, parse(test, &pkt, bytes, cut), -ENODATA);
		KUNIT_ASSERT_EQ_MSG(test, parse(test, &pkt, bytes, size + 4), 0, "%#x", opcode);
		KUNIT_EXPECT_EQ(test, pkt.op == &rivet_unknown_opcode, !expected_size(opcode));
		KUNIT_EXPECT_EQ(test, pkt.headers, size);
		KUNIT_EXPECT_EQ(test, pkt.length, 0);
		KUNIT_EXPECT_EQ(test, rivet_packet_write(&pkt, again), size);
		KUNIT_EXPECT_EQ(test, again[0], opcode);
	}
}

static void a_write_has_its_fields_in_network_order(struct kunit *test)
{
	static const u8 bytes[RIVET_MAX_HEADERS] = {
		0x0b, 0xf0, 0xff, 0xfe, 0, 0x12, 0x34, 0x56, 0x80, 0xab, 0xcd, 0xef,
		1, 2, 3, 4, 5, 6, 7, 8, 0xa1, 0xa2, 0xa3, 0xa4, 0, 0, 0, 5, 9, 8, 7, 6,
	};
	u8 again[RIVET_MAX_HEADERS];
	struct rivet_packet pkt;

	KUNIT_ASSERT_EQ(test, parse(test, &pkt, bytes, 32 + 8 + 4), 0);
	KUNIT_EXPECT_PTR_EQ(test, pkt.op, &rivet_opcodes[IB_WR_RDMA_WRITE_WITH_IMM]);
	KUNIT_EXPECT_TRUE(test, pkt.first && pkt.last && pkt.solicited && pkt.ack_req);
	KUNIT_EXPECT_EQ(test, pkt.pkey, 0xfffe);
	KUNIT_EXPECT_EQ(test, pkt.dest_qpn, 0x123456);
	KUNIT_EXPECT_EQ(test, pkt.psn, 0xabcdef);
	KUNIT_EXPECT_EQ(test, pkt.remote.addr, 0x0102030405060708);
	KUNIT_EXPECT_EQ(test, pkt.remote.lkey, 0xa1a2a3a4);
	KUNIT_EXPECT_EQ(test, pkt.remote.length, 5);
	KUNIT_EXPECT_EQ(test, be32_to_cpu(pkt.imm_data), 0x09080706);
	KUNIT_EXPECT_EQ(test, pkt.length, 5);

	KUNIT_ASSERT_EQ(test, rivet_packet_write(&pkt, again), 32);
	KUNIT_EXPECT_MEMEQ(test, again, bytes, 32);
}

static void each_syndrome_is_a_verdict_or_is_refused(struct kunit *test)
{
	static const enum rivet_verdict naks[] = {
		RIVET_BAD_SEQUENCE, RIVET_NAK_INVALID, RIVET_NAK_ACCESS, RIVET_NAK_OPERATION,
	};
	u8 bytes[RIVET_MAX_HEADERS] = { 0x11 };
	struct rivet_packet pkt;
	u32 syndrome;
	int err;

	for (syndrome = 0; syndrome <= U8_MAX; syndrome++) {
		bytes[12] = syndrome;
		err = parse(test, &pkt, bytes, 20);
		KUNIT_EXPECT_EQ(test, err, syndrome < 0x40 || syndrome / 4 == 0x18 ? 0 : -EPROTO);
		if (err)
			continue;
		KUNIT_EXPECT_EQ(test, pkt.verdict, syndrome < 0x20 ? RIVET_DONE :
				syndrome < 0x40 ? RIVET_NOT_READY : naks[syndrome % 4]);
		if (pkt.verdict == RIVET_NOT_READY)
			KUNIT_EXPECT_EQ(test, pkt.rnr_timer, syndrome - 0x20);
	}
}

static void lengths_that_cannot_be_are_refused(struct kunit *test)
{
	u8 send[RIVET_MAX_HEADERS] = { 0x04 }, read[RIVET_MAX_HEADERS] = { 0x0c };
	struct rivet_packet pkt;

	KUNIT_EXPECT_EQ(test, parse(test, &pkt, send, 16 + 4096), 0);
	KUNIT_EXPECT_EQ(test, parse(test, &pkt, send, 16 + 4100), -EPROTO);
	KUNIT_EXPECT_EQ(test, parse(test, &pkt, send, 16 + 1), -EPROTO);
	KUNIT_EXPECT_EQ(test, parse(test, &pkt, read, 32 + 4), -EPROTO);

	/* Three bytes of padding. */
	send[1] = 0x30;
	KUNIT_EXPECT_EQ(test, parse(test, &pkt, send, 16), -ENODATA);
	KUNIT_EXPECT_EQ(test, parse(test, &pkt, send, 16 + 3), -EPROTO);
	KUNIT_EXPECT_EQ(test, parse(test, &pkt, send, 16 + 4), 0);
	KUNIT_EXPECT_EQ(test, pkt.length, 1);
}

static void an_unknown_opcode_may_have_the_longest_headers_and_payload(struct kunit *test)
{
	u8 bytes[RIVET_MAX_HEADERS] = { 0xbf, 0, 0xff, 0xff, 0, 0, 0, 17, 0, 0, 0, 5 };
	struct rivet_packet pkt;

	KUNIT_EXPECT_EQ(test, parse(test, &pkt, bytes, 44 + 4100 + 4), -EPROTO);
	KUNIT_ASSERT_EQ(test, parse(test, &pkt, bytes, 44 + 4096 + 4), 0);
	KUNIT_EXPECT_EQ(test, pkt.type, RIVET_REQUEST);
	KUNIT_EXPECT_EQ(test, pkt.service, RIVET_XRC);
	KUNIT_EXPECT_EQ(test, pkt.bth_opcode, 0xbf);
	KUNIT_EXPECT_EQ(test, pkt.dest_qpn, 17);
	KUNIT_EXPECT_EQ(test, pkt.psn, 5);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(each_opcode_has_its_headers_or_is_refused),
	KUNIT_CASE(a_write_has_its_fields_in_network_order),
	KUNIT_CASE(each_syndrome_is_a_verdict_or_is_refused),
	KUNIT_CASE(lengths_that_cannot_be_are_refused),
	KUNIT_CASE(an_unknown_opcode_may_have_the_longest_headers_and_payload),
	{}
};

static struct kunit_suite packet_suite = {
	.name = "rivet_packet",
	.test_cases = cases,
};

kunit_test_suite(packet_suite);
