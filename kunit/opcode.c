// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The opcode table. */
#include <kunit/test.h>

#include "qp/opcode.h"

/*
 * A mask has one bit for each opcode. From bit 0 up they are: write, write with immediate, send,
 * send with immediate, read, compare and swap, fetch and add, local invalidate, bind, and send
 * with invalidate. Bit 14 is flush, and bit 15 is atomic write.
 */
static void each_service_takes_its_opcodes(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, rivet_opcode_mask(RIVET_RC, false), 0xc3ff);
	KUNIT_EXPECT_EQ(test, rivet_opcode_mask(RIVET_XRC, false), 0xc3ff);
	KUNIT_EXPECT_EQ(test, rivet_opcode_mask(RIVET_UC, false), 0x18f);
	KUNIT_EXPECT_EQ(test, rivet_opcode_mask(RIVET_UD, false), 0x0c);
}

static void only_sends_and_writes_are_inline(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, rivet_opcode_mask(RIVET_RC, true), 0x820f);
	KUNIT_EXPECT_EQ(test, rivet_opcode_mask(RIVET_UC, true), 0x0f);
	KUNIT_EXPECT_EQ(test, rivet_opcode_mask(RIVET_UD, true), 0x0c);
}

static void unknown_opcodes_are_not_found(struct kunit *test)
{
	KUNIT_EXPECT_NULL(test, rivet_opcode_find(IB_WR_LSO, RIVET_RC));
	KUNIT_EXPECT_NULL(test, rivet_opcode_find(0xff, RIVET_RC));
	KUNIT_EXPECT_NULL(test, rivet_opcode_find(0x100 | IB_WR_SEND, RIVET_RC));
	KUNIT_EXPECT_NULL(test, rivet_opcode_find(U32_MAX, RIVET_RC));
}

static void each_opcode_has_its_rights_and_completion(struct kunit *test)
{
	static const struct {
		enum ib_wr_opcode opcode;
		enum rivet_action action;
		enum ib_wc_opcode completion;
		bool immediate;
		u8 remote, local;
	} rows[] = {
		{ IB_WR_SEND, RIVET_SEND, IB_WC_SEND },
		{ IB_WR_SEND_WITH_IMM, RIVET_SEND, IB_WC_SEND, true },
		{ IB_WR_RDMA_WRITE, RIVET_WRITE, IB_WC_RDMA_WRITE, false,
		  IB_ACCESS_REMOTE_WRITE },
		{ IB_WR_RDMA_WRITE_WITH_IMM, RIVET_WRITE, IB_WC_RDMA_WRITE, true,
		  IB_ACCESS_REMOTE_WRITE },
		{ IB_WR_RDMA_READ, RIVET_READ, IB_WC_RDMA_READ, false,
		  IB_ACCESS_REMOTE_READ, IB_ACCESS_LOCAL_WRITE },
		{ IB_WR_ATOMIC_CMP_AND_SWP, RIVET_COMPARE_SWAP, IB_WC_COMP_SWAP, false,
		  IB_ACCESS_REMOTE_ATOMIC, IB_ACCESS_LOCAL_WRITE },
		{ IB_WR_ATOMIC_FETCH_AND_ADD, RIVET_FETCH_ADD, IB_WC_FETCH_ADD, false,
		  IB_ACCESS_REMOTE_ATOMIC, IB_ACCESS_LOCAL_WRITE },
	};
	const struct rivet_opcode *op;
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		op = rivet_opcode_find(rows[i].opcode, RIVET_RC);
		KUNIT_ASSERT_NOT_NULL(test, op);
		KUNIT_EXPECT_EQ(test, op->action, rows[i].action);
		KUNIT_EXPECT_EQ(test, op->completion, rows[i].completion);
		KUNIT_EXPECT_EQ(test, op->immediate, rows[i].immediate);
		KUNIT_EXPECT_EQ(test, op->remote_access, rows[i].remote);
		KUNIT_EXPECT_EQ(test, op->local_access, rows[i].local);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(each_service_takes_its_opcodes),
	KUNIT_CASE(only_sends_and_writes_are_inline),
	KUNIT_CASE(unknown_opcodes_are_not_found),
	KUNIT_CASE(each_opcode_has_its_rights_and_completion),
	{}
};

static struct kunit_suite opcode_suite = {
	.name = "rivet_opcode",
	.test_cases = cases,
};

kunit_test_suite(opcode_suite);
