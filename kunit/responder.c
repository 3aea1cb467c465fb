// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The responder's verdicts on segments that rivet's own requester never sends. */
#include "fabric/deliver.h"
#include "fixture.h"

#define IOVA	0x10000
#define MTU	256
#define ROOM	(4 * MTU)
#define DATA	0x5a

enum place {
	MIDDLE,
	FIRST,
	LAST,
	ONLY = FIRST | LAST,
};

struct fixture {
	struct rivet_test_qp *t;
	struct rivet_region *mr;
	struct rivet_segment seg;
	struct rivet_span span;
	u8 payload[ROOM];
};

/* One receive is posted, and @seg is what a good peer would send. */
static struct fixture *new_fixture(struct kunit *test, enum ib_qp_type type)
{
	struct fixture *f = rivet_test_alloc(test, sizeof(*f));
	struct ib_sge sge = { .addr = IOVA, .length = ROOM };
	const struct ib_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	f->t = rivet_test_qp(test, type);
	f->mr = rivet_test_mr(test, f->t->pd, IOVA, ROOM, 0, RIVET_TEST_ACCESS);
	sge.lkey = f->mr->key;
	KUNIT_ASSERT_EQ(test, rivet_post_recv(&f->t->qp.ibqp, &wr, &bad), 0);

	memset(f->payload, DATA, ROOM);
	f->span = rivet_linear_span(f->payload, ROOM);
	f->seg = (struct rivet_segment){
		.service = f->t->qp.service,
		.mtu = IB_MTU_256,
		.av = &f->t->qp.attrs.av,
		.sgid = &f->t->gid.addr,
		.src_qpn = RIVET_TEST_PEER_QPN,
		.dest_qpn = f->t->qp.ibqp.qp_num,
		.psn = RIVET_TEST_PSN,
		.qkey = RIVET_TEST_QKEY,
		.pkey = 0xffff,
		.data = &f->span,
		.remote = { .addr = IOVA, .length = 2 * MTU, .lkey = f->mr->key },
	};
	return f;
}

/* No segment here is longer than a packet, so each takes one PSN. */
static enum rivet_verdict deliver(struct fixture *f, enum ib_wr_opcode opcode,
				  enum place place, u32 length)
{
	enum rivet_verdict verdict;

	f->seg.op = &rivet_opcodes[opcode];
	f->seg.first = place & FIRST;
	f->seg.last = place & LAST;
	f->seg.length = length;

	rivet_section_enter();
	verdict = rivet_respond(&f->t->gid, &f->seg);
	rivet_section_exit();
	if (verdict == RIVET_DONE)
		f->seg.psn++;
	return verdict;
}

static void accept(struct kunit *test, struct fixture *f, enum ib_wr_opcode opcode,
		   enum place place, u32 length)
{
	KUNIT_ASSERT_EQ(test, deliver(f, opcode, place, length), RIVET_DONE);
}

static void expect_written(struct kunit *test, struct fixture *f, u32 length)
{
	void *page = f->mr->pages[0];

	KUNIT_EXPECT_NULL(test, memchr_inv(page, DATA, length));
	KUNIT_EXPECT_NULL(test, memchr_inv(page + length, 0, PAGE_SIZE - length));
}

static void expect_received(struct kunit *test, struct fixture *f, u32 length)
{
	struct ib_wc wc[2];

	KUNIT_ASSERT_EQ(test, rivet_cq_poll(&f->t->cq->ibcq, 2, wc), 1);
	KUNIT_EXPECT_EQ(test, wc[0].status, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, wc[0].byte_len, length);
}

/* Expects an Invalid Request NAK and the error state, with only @written bytes in the region. */
static void expect_invalid(struct kunit *test, struct fixture *f,
			   enum ib_wr_opcode opcode, enum place place, u32 length,
			   u32 written)
{
	KUNIT_EXPECT_EQ(test, deliver(f, opcode, place, length), RIVET_NAK_INVALID);
	KUNIT_EXPECT_EQ(test, f->t->qp.state, IB_QPS_ERR);
	flush_workqueue(rivet_event_wq);
	KUNIT_EXPECT_TRUE(test, f->t->events & BIT(IB_EVENT_QP_REQ_ERR));
	expect_written(test, f, written);
}

static void a_send_may_come_packet_by_packet(struct kunit *test)
{
	struct fixture *f = new_fixture(test, IB_QPT_RC);

	accept(test, f, IB_WR_SEND, FIRST, MTU);
	accept(test, f, IB_WR_SEND, MIDDLE, MTU);
	accept(test, f, IB_WR_SEND, LAST, 1);
	expect_received(test, f, 513);
	expect_written(test, f, 513);
	flush_workqueue(rivet_event_wq);
	KUNIT_EXPECT_EQ(test, f->t->events, BIT(IB_EVENT_COMM_EST));

	KUNIT_EXPECT_EQ(test, deliver(f, IB_WR_SEND, ONLY, 1), RIVET_NOT_READY);
	KUNIT_EXPECT_EQ(test, f->seg.rnr_timer, RIVET_TEST_RNR_TIMER);
}

static void pkeys_need_one_partition_and_a_full_member(struct kunit *test)
{
	static const struct {
		u16 own, sent;
		bool match;
	} rows[] = {
		{ 0xffff, 0xffff, true }, { 0xffff, 0x7fff, true },
		{ 0x7fff, 0xffff, true }, { 0x7fff, 0x7fff, false },
		{ 0xffff, 0xfffe, false }, { 0xffff, 0xbfff, false },
		{ 0xffff, 0x8000, false }, { 0xffff, 0x0000, false },
		{ 0x8000, 0x8000, false }, { 0x0000, 0x8000, false },
	};
	static const enum ib_qp_type types[] = { IB_QPT_RC, IB_QPT_UC, IB_QPT_UD };
	static const struct rivet_port_ops infiniband = {
		.check_sender = rivet_fabric_check_sender,
		.describe_datagram = rivet_fabric_describe_datagram,
	};
	struct rivet_node *node = rivet_test_alloc(test, sizeof(*node));
	struct fixture *f;
	int i, type;

	for (type = 0; type < ARRAY_SIZE(types); type++) {
		for (i = 0; i < ARRAY_SIZE(rows); i++) {
			f = new_fixture(test, types[type]);
			/* Only an InfiniBand port can have a P_Key other than the default. */
			if (rows[i].own != IB_DEFAULT_PKEY_FULL) {
				node->end.pkeys[0] = rows[i].own;
				f->t->port->node = node;
				f->t->port->ops = &infiniband;
			}
			f->seg.pkey = rows[i].sent;
			KUNIT_EXPECT_EQ_MSG(test, deliver(f, IB_WR_SEND, ONLY, 8),
					    rows[i].match ? RIVET_DONE : RIVET_DROPPED,
					    "%#x to %#x", rows[i].sent, rows[i].own);
			KUNIT_EXPECT_EQ(test, rivet_event_total(&f->t->port->counters,
								RIVET_C_drop_bad_pkey),
					!rows[i].match);
			KUNIT_EXPECT_EQ(test, f->t->qp.state, IB_QPS_RTR);
			if (!rows[i].match)
				expect_written(test, f, 0);
		}
	}
}

static void a_psn_from_the_future_changes_nothing(struct kunit *test)
{
	struct fixture *f = new_fixture(test, IB_QPT_RC);

	f->seg.psn++;
	KUNIT_EXPECT_EQ(test, deliver(f, IB_WR_SEND, ONLY, 100), RIVET_BAD_SEQUENCE);
	f->seg.psn--;
	accept(test, f, IB_WR_SEND, ONLY, 8);
	expect_received(test, f, 8);
	expect_written(test, f, 8);
}

static void a_message_must_start_with_a_first_packet(struct kunit *test)
{
	expect_invalid(test, new_fixture(test, IB_QPT_RC), IB_WR_SEND, MIDDLE, MTU, 0);
	expect_invalid(test, new_fixture(test, IB_QPT_RC), IB_WR_SEND, LAST, 8, 0);
	expect_invalid(test, new_fixture(test, IB_QPT_RC), IB_WR_RDMA_WRITE, LAST, 0, 0);
}

static void a_finished_message_cannot_be_continued(struct kunit *test)
{
	struct fixture *f = new_fixture(test, IB_QPT_RC);

	accept(test, f, IB_WR_SEND, ONLY, 8);
	expect_invalid(test, f, IB_WR_SEND, LAST, 8, 8);
}

static void nothing_may_interrupt_a_message(struct kunit *test)
{
	static const struct {
		enum ib_wr_opcode begun, opcode;
		enum place place;
		u32 length;
	} rows[] = {
		{ IB_WR_SEND, IB_WR_SEND, FIRST, MTU },
		{ IB_WR_SEND, IB_WR_SEND, ONLY, 8 },
		{ IB_WR_SEND, IB_WR_RDMA_WRITE, LAST, MTU },
		{ IB_WR_SEND, IB_WR_RDMA_READ, ONLY, 8 },
		{ IB_WR_RDMA_WRITE, IB_WR_RDMA_WRITE, FIRST, MTU },
		{ IB_WR_RDMA_WRITE, IB_WR_SEND, LAST, 8 },
	};
	struct fixture *f;
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		f = new_fixture(test, IB_QPT_RC);
		accept(test, f, rows[i].begun, FIRST, MTU);
		expect_invalid(test, f, rows[i].opcode, rows[i].place, rows[i].length, MTU);
	}
}

static void a_write_must_fill_its_range_exactly(struct kunit *test)
{
	struct fixture *f = new_fixture(test, IB_QPT_RC);

	f->seg.remote.length = 7;
	expect_invalid(test, f, IB_WR_RDMA_WRITE, ONLY, 8, 0);

	f = new_fixture(test, IB_QPT_RC);
	f->seg.remote.length = 9;
	expect_invalid(test, f, IB_WR_RDMA_WRITE, ONLY, 8, 0);

	/* The key of an empty range is not checked, so it must carry no data. */
	f = new_fixture(test, IB_QPT_RC);
	f->seg.remote.length = 0;
	expect_invalid(test, f, IB_WR_RDMA_WRITE, ONLY, 8, 0);

	f = new_fixture(test, IB_QPT_RC);
	f->seg.remote.length = MTU + 7;
	accept(test, f, IB_WR_RDMA_WRITE, FIRST, MTU);
	expect_invalid(test, f, IB_WR_RDMA_WRITE, LAST, 8, MTU);

	f = new_fixture(test, IB_QPT_RC);
	accept(test, f, IB_WR_RDMA_WRITE, FIRST, MTU);
	expect_invalid(test, f, IB_WR_RDMA_WRITE, MIDDLE, MTU, MTU);
}

static void a_writes_range_is_that_of_its_first_packet(struct kunit *test)
{
	struct fixture *f = new_fixture(test, IB_QPT_RC);

	accept(test, f, IB_WR_RDMA_WRITE, FIRST, MTU);
	f->seg.remote.addr += MTU;
	accept(test, f, IB_WR_RDMA_WRITE, LAST, MTU);
	expect_written(test, f, 2 * MTU);
}

static void a_write_stops_when_its_key_is_revoked(struct kunit *test)
{
	struct fixture *f = new_fixture(test, IB_QPT_RC);

	accept(test, f, IB_WR_RDMA_WRITE, FIRST, MTU);
	rivet_region_revoke(f->mr);
	KUNIT_EXPECT_EQ(test, deliver(f, IB_WR_RDMA_WRITE, LAST, MTU), RIVET_NAK_ACCESS);
	expect_written(test, f, MTU);
}

static void a_read_stays_within_its_range(struct kunit *test)
{
	static const u32 offsets[] = { 2 * MTU - 7, U32_MAX - 3 };
	struct fixture *f;
	int i;

	for (i = 0; i < ARRAY_SIZE(offsets); i++) {
		f = new_fixture(test, IB_QPT_RC);
		f->seg.read_offset = offsets[i];
		expect_invalid(test, f, IB_WR_RDMA_READ, LAST, 8, 0);
		KUNIT_EXPECT_NULL(test, memchr_inv(f->payload, DATA, ROOM));
	}
}

static void an_atomic_is_8_bytes_long(struct kunit *test)
{
	struct fixture *f = new_fixture(test, IB_QPT_RC);

	f->seg.compare_add = 1;
	f->seg.remote.length = 0;
	expect_invalid(test, f, IB_WR_ATOMIC_FETCH_AND_ADD, ONLY, 8, 0);

	f = new_fixture(test, IB_QPT_RC);
	f->seg.compare_add = 1;
	f->seg.remote.length = 8;
	expect_invalid(test, f, IB_WR_ATOMIC_FETCH_AND_ADD, ONLY, 4, 0);
}

static void uc_drops_a_broken_message_and_reuses_its_receive(struct kunit *test)
{
	struct fixture *f = new_fixture(test, IB_QPT_UC);

	KUNIT_EXPECT_EQ(test, deliver(f, IB_WR_SEND, LAST, 8), RIVET_DROPPED);
	accept(test, f, IB_WR_SEND, FIRST, MTU);
	f->seg.psn++;
	KUNIT_EXPECT_NE(test, deliver(f, IB_WR_SEND, LAST, 8), RIVET_DONE);
	expect_written(test, f, MTU);

	f->seg.psn = 0x777;
	accept(test, f, IB_WR_SEND, ONLY, 20);
	expect_received(test, f, 20);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(a_send_may_come_packet_by_packet),
	KUNIT_CASE(pkeys_need_one_partition_and_a_full_member),
	KUNIT_CASE(a_psn_from_the_future_changes_nothing),
	KUNIT_CASE(a_message_must_start_with_a_first_packet),
	KUNIT_CASE(a_finished_message_cannot_be_continued),
	KUNIT_CASE(nothing_may_interrupt_a_message),
	KUNIT_CASE(a_write_must_fill_its_range_exactly),
	KUNIT_CASE(a_writes_range_is_that_of_its_first_packet),
	KUNIT_CASE(a_write_stops_when_its_key_is_revoked),
	KUNIT_CASE(a_read_stays_within_its_range),
	KUNIT_CASE(an_atomic_is_8_bytes_long),
	KUNIT_CASE(uc_drops_a_broken_message_and_reuses_its_receive),
	{}
};

static struct kunit_suite responder_suite = {
	.name = "rivet_responder",
	.test_cases = cases,
};

kunit_test_suite(responder_suite);
