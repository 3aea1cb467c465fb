// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Moving data with the DMA lkey. */
#include <linux/sizes.h>

#include "consumer.h"

static void require_rdma(struct ib_qp *qp, u32 length)
{
	struct buffer *source = filled(length), *remote = blank(length);
	struct buffer *sink = blank(length);
	u32 rkey = consumer.pd->unsafe_global_rkey;
	struct request *write, *read;

	write = post_rdma(qp, IB_WR_RDMA_WRITE, source, remote->sge.addr, rkey);
	require_equal(outcome(write), IB_WC_SUCCESS);
	require_equal(write->wc.opcode, IB_WC_RDMA_WRITE);
	require(same_data(source, remote));

	read = post_rdma(qp, IB_WR_RDMA_READ, sink, remote->sge.addr, rkey);
	require_equal(outcome(read), IB_WC_SUCCESS);
	require_equal(read->wc.opcode, IB_WC_RDMA_READ);
	require_equal(read->wc.byte_len, length);
	require(same_data(source, sink));
}

static void require_transfers(struct pair pair)
{
	static const u32 lengths[] = { 1, 1025, SZ_128K + 3 };
	int i;

	for (i = 0; i < ARRAY_SIZE(lengths); i++) {
		require_delivery(pair, lengths[i]);
		require_delivery((struct pair){ pair.b, pair.a }, lengths[i]);
		require_rdma(pair.a, lengths[i]);
		require_rdma(pair.b, lengths[i]);
	}
}

static void transfers_by_hand(void)
{
	require_transfers(make_pair(IB_QPT_RC, CQ_SOFTIRQ));
}

static void transfers_by_cm(void)
{
	require_transfers(make_pair_by_cm(CQ_WORKQUEUE));
}

static void dereg_mr(void *mr)
{
	expect(!consumer.device->ops.dereg_mr(mr, NULL));
}

/* The global rkey has no right to atomics, and the core offers no other key. */
static u32 atomic_rkey(void)
{
	const int access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_ATOMIC;
	struct ib_mr *mr;

	mr = require_object(consumer.device->ops.get_dma_mr(consumer.pd, access));
	mr->device = consumer.device;
	mr->pd = consumer.pd;
	defer(dereg_mr, mr);
	return mr->rkey;
}

/* Returns the word's old value. */
static u64 run_atomic(struct ib_qp *qp, struct ib_atomic_wr wr,
		      enum ib_wr_opcode opcode, u64 compare_add)
{
	struct request *request = new_request(qp->send_cq);
	struct buffer *old = blank(sizeof(u64));

	wr.wr = send_wr(request, opcode, old);
	wr.compare_add = compare_add;
	require_equal(ib_post_send(qp, &wr.wr, NULL), 0);
	require_equal(outcome(request), IB_WC_SUCCESS);
	require_equal(request->wc.opcode, opcode == IB_WR_ATOMIC_CMP_AND_SWP ?
		      IB_WC_COMP_SWAP : IB_WC_FETCH_ADD);
	return *(u64 *)old->data;
}

static void atomics(void)
{
	struct buffer *remote = blank(sizeof(u64));
	struct ib_atomic_wr wr = {
		.remote_addr = remote->sge.addr,
		.rkey = atomic_rkey(),
		.swap = 0x1122334455667788,
	};
	struct ib_qp *qp = make_pair(IB_QPT_RC, CQ_SOFTIRQ).a;
	u64 *word = (u64 *)remote->data;

	*word = 0xffffffff;
	require_equal(run_atomic(qp, wr, IB_WR_ATOMIC_FETCH_AND_ADD, 2), 0xffffffff);
	require_equal(*word, 0x100000001);
	require_equal(run_atomic(qp, wr, IB_WR_ATOMIC_CMP_AND_SWP, 1), 0x100000001);
	require_equal(*word, 0x100000001);
	require_equal(run_atomic(qp, wr, IB_WR_ATOMIC_CMP_AND_SWP, 0x100000001), 0x100000001);
	require_equal(*word, 0x1122334455667788);
}

/* The receive comes late, so the send cannot run before its source is wiped. */
static void inline_data(void)
{
	struct pair pair = make_pair(IB_QPT_RC, CQ_SOFTIRQ);
	struct buffer *source = filled(MAX_INLINE), *sink = blank(MAX_INLINE);
	struct request *send = new_request(pair.a->send_cq), *recv;
	struct ib_send_wr wr = send_wr(send, IB_WR_SEND_WITH_IMM, source);
	struct ib_sge halves[] = {
		{ .addr = source->sge.addr, .length = 5 },
		{ .addr = source->sge.addr + 5, .length = MAX_INLINE - 5 },
	};
	u8 sent[MAX_INLINE];

	wr.sg_list = halves;
	wr.num_sge = 2;
	wr.send_flags |= IB_SEND_INLINE;
	wr.ex.imm_data = cpu_to_be32(0x89abcdef);
	memcpy(sent, source->data, MAX_INLINE);
	require_equal(ib_post_send(pair.a, &wr, NULL), 0);
	memset(source->data, 0, MAX_INLINE);

	recv = post_recv(pair.b, sink);
	require_equal(outcome(send), IB_WC_SUCCESS);
	require_equal(outcome(recv), IB_WC_SUCCESS);
	require_equal(recv->wc.byte_len, MAX_INLINE);
	require(recv->wc.wc_flags & IB_WC_WITH_IMM);
	require_equal(be32_to_cpu(recv->wc.ex.imm_data), 0x89abcdef);
	require(!memcmp(sink->data, sent, MAX_INLINE));
}

/* A good request goes in front of each bad one, and must run all the same. */
static void require_refusal(struct pair pair, const struct ib_send_wr *wr, int err)
{
	struct buffer *source = filled(8), *sink = blank(8);
	struct request *recv = post_recv(pair.b, sink);
	struct request *send = new_request(pair.a->send_cq);
	struct ib_send_wr good = send_wr(send, IB_WR_SEND, source), bad = *wr;
	const struct ib_send_wr *refused = NULL;

	good.next = &bad;
	require_equal(ib_post_send(pair.a, &good, &refused), err);
	require(refused == &bad);
	require_equal(outcome(send), IB_WC_SUCCESS);
	require_equal(outcome(recv), IB_WC_SUCCESS);
	require(same_data(source, sink));
}

static void bad_posts(void)
{
	struct pair pair = make_pair(IB_QPT_RC, CQ_SOFTIRQ);
	struct request *never = new_request(pair.a->send_cq);
	struct ib_send_wr wr = send_wr(never, IB_WR_LSO, filled(SZ_4K));

	require_refusal(pair, &wr, -EINVAL);
	wr.opcode = IB_WR_SEND;
	wr.num_sge = -1;
	require_refusal(pair, &wr, -EINVAL);
	wr.num_sge = 1000;
	require_refusal(pair, &wr, -EINVAL);
	wr.num_sge = 1;
	wr.send_flags |= IB_SEND_INLINE;
	require_refusal(pair, &wr, -ENOMEM);

	require_delivery(pair, 100);
	require(!completion_done(&never->done));
}

const struct test_case transfer_cases[] = {
	TEST_CASE(transfers_by_hand),
	TEST_CASE(transfers_by_cm),
	TEST_CASE(atomics),
	TEST_CASE(inline_data),
	TEST_CASE(bad_posts),
	{}
};
