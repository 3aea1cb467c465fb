// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Who may use a kernel domain's key, and for which addresses. */
#include <linux/module.h>

#include "consumer.h"

static unsigned int lent_key;
module_param(lent_key, uint, 0400);
MODULE_PARM_DESC(lent_key, "Output: the DMA key of lend_key");

static unsigned long long lent_address;
module_param(lent_address, ullong, 0400);
MODULE_PARM_DESC(lent_address, "Output: the address of its 64 bytes");

/* Each refusal stops a connection, so each attempt has its own. */
static void require_no_access(u64 addr, u32 rkey)
{
	struct pair pair = make_pair(IB_QPT_RC, CQ_SOFTIRQ);
	struct buffer *sink = blank(8);

	require_equal(outcome(post_rdma(pair.a, IB_WR_RDMA_WRITE, filled(8), addr, rkey)),
		      IB_WC_REM_ACCESS_ERR);
	require(has_had_event(pair.b, IB_EVENT_QP_ACCESS_ERR));

	pair = make_pair(IB_QPT_RC, CQ_SOFTIRQ);
	require_equal(outcome(post_rdma(pair.a, IB_WR_RDMA_READ, sink, addr, rkey)),
		      IB_WC_REM_ACCESS_ERR);
	require(is_blank(sink));
}

static void global_rkey_outside_kernel_memory(void)
{
	static const u64 addresses[] = {
		0, 0x400000, 0x8000000000000000, U64_MAX - 15, U64_MAX - 3,
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(addresses); i++)
		require_no_access(addresses[i], consumer.pd->unsafe_global_rkey);
}

static void dma_lkey_is_no_rkey(void)
{
	struct buffer *remote;

	use_pd(0);
	remote = blank(8);
	require_delivery(make_pair(IB_QPT_RC, CQ_SOFTIRQ), 100);
	require_no_access(remote->sge.addr, consumer.pd->local_dma_lkey);
	require(is_blank(remote));
}

static void expect_untouched(void *lent)
{
	expect(is_blank(lent));
}

/* Shows a program a key and an address that are proven to work together. */
static void lend_key(void)
{
	struct buffer *lent = blank(64), *sink = filled(64);
	struct ib_qp *qp = make_pair(IB_QPT_RC, CQ_SOFTIRQ).a;

	lent_key = consumer.pd->unsafe_global_rkey;
	lent_address = lent->sge.addr;
	require_equal(lent_key, consumer.pd->local_dma_lkey);
	require_equal(outcome(post_rdma(qp, IB_WR_RDMA_READ, sink, lent_address, lent_key)),
		      IB_WC_SUCCESS);
	require(is_blank(sink));
	defer(expect_untouched, lent);
}

const struct test_case protection_cases[] = {
	TEST_CASE(global_rkey_outside_kernel_memory),
	TEST_CASE(dma_lkey_is_no_rkey),
	TEST_CASE(lend_key),
	{}
};
