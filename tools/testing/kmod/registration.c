// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Fast registration and invalidation. */
#include "consumer.h"

#define PAGES	3
#define SKIP	100	/* of the first page and the last */
#define LENGTH	(PAGES * PAGE_SIZE - 2 * SKIP)
#define IOVA	0x1234500000000007
#define ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ)

/* Pages that lie apart. */
struct scatter {
	struct buffer *pages[PAGES];
	struct scatterlist list[PAGES];
};

static struct scatter *new_scatter(void)
{
	struct scatter *scatter = allocate(sizeof(*scatter));
	u32 i, offset;

	sg_init_table(scatter->list, PAGES);
	for (i = 0; i < PAGES; i++) {
		scatter->pages[i] = blank(2 * PAGE_SIZE);
		offset = i ? 0 : SKIP;
		sg_set_buf(&scatter->list[i], scatter->pages[i]->data + offset,
			   PAGE_SIZE - offset - (i == PAGES - 1 ? SKIP : 0));
	}
	require_equal(ib_dma_map_sg(consumer.device, scatter->list, PAGES, DMA_BIDIRECTIONAL),
		      PAGES);
	return scatter;
}

static bool holds(struct scatter *scatter, const struct buffer *buffer)
{
	struct buffer *copy = blank(LENGTH);

	sg_copy_to_buffer(scatter->list, PAGES, copy->data, LENGTH);
	return same_data(copy, buffer);
}

static void dereg_mr(void *mr)
{
	expect(!ib_dereg_mr(mr));
}

static struct ib_mr *new_mr(u32 pages)
{
	struct ib_mr *mr = require_object(ib_alloc_mr(consumer.pd, IB_MR_TYPE_MEM_REG, pages));

	defer(dereg_mr, mr);
	return mr;
}

static struct scatter *map(struct ib_mr *mr)
{
	struct scatter *scatter = new_scatter();

	require_equal(ib_map_mr_sg(mr, scatter->list, PAGES, NULL, PAGE_SIZE), PAGES);
	require_equal(mr->length, LENGTH);
	mr->iova = IOVA;
	return scatter;
}

/* Under the next key. */
static enum ib_wc_status run_register(struct ib_qp *qp, struct ib_mr *mr)
{
	struct request *request = new_request(qp->send_cq);
	struct ib_reg_wr wr = {
		.wr = { .wr_cqe = &request->cqe, .opcode = IB_WR_REG_MR,
			.send_flags = IB_SEND_SIGNALED },
		.mr = mr,
		.key = ib_inc_rkey(mr->rkey),
		.access = ACCESS,
	};

	require_equal(ib_post_send(qp, &wr.wr, NULL), 0);
	if (outcome(request))
		return request->wc.status;
	require_equal(request->wc.opcode, IB_WC_REG_MR);
	ib_update_fast_reg_key(mr, wr.key);
	return IB_WC_SUCCESS;
}

static struct request *post_with_key(struct ib_qp *qp, enum ib_wr_opcode opcode, u32 key)
{
	struct request *request = new_request(qp->send_cq);
	struct ib_send_wr wr = send_wr(request, opcode, filled(8));

	wr.ex.invalidate_rkey = key;
	require_equal(ib_post_send(qp, &wr, NULL), 0);
	return request;
}

static enum ib_wc_status run_with_key(struct ib_qp *qp, enum ib_wr_opcode opcode, u32 key)
{
	return outcome(post_with_key(qp, opcode, key));
}

/* A refusal stops a connection, so each attempt has its own. */
static enum ib_wc_status try_write(u32 rkey, struct buffer *source)
{
	return outcome(post_rdma(make_pair(IB_QPT_RC, CQ_SOFTIRQ).a, IB_WR_RDMA_WRITE, source, IOVA,
				 rkey));
}

static void require_write(u32 rkey, struct scatter *scatter)
{
	struct buffer *source = filled(LENGTH);

	require_equal(try_write(rkey, source), IB_WC_SUCCESS);
	require(holds(scatter, source));
}

static void fast_region_joins_pages(void)
{
	struct pair pair = make_pair(IB_QPT_RC, CQ_SOFTIRQ);
	struct buffer *sink = blank(LENGTH), local = {};
	struct ib_mr *mr = new_mr(PAGES);
	struct scatter *scatter = map(mr);
	struct request *recv;

	require_equal(run_register(pair.b, mr), IB_WC_SUCCESS);
	require_write(mr->rkey, scatter);
	require_equal(outcome(post_rdma(pair.a, IB_WR_RDMA_READ, sink, IOVA, mr->rkey)),
		      IB_WC_SUCCESS);
	require(holds(scatter, sink));

	local.sge = (struct ib_sge){ .addr = IOVA, .length = LENGTH, .lkey = mr->lkey };
	sink = blank(LENGTH);
	recv = post_recv(pair.a, sink);
	require_equal(outcome(post_send(pair.b, &local)), IB_WC_SUCCESS);
	require_equal(outcome(recv), IB_WC_SUCCESS);
	require(holds(scatter, sink));

	require_equal(try_write(mr->rkey, filled(LENGTH + 1)), IB_WC_REM_ACCESS_ERR);
}

static void fast_key_has_a_lifetime(void)
{
	struct ib_qp *qp = make_pair(IB_QPT_RC, CQ_SOFTIRQ).b;
	struct ib_mr *mr = new_mr(PAGES);
	struct scatter *scatter = map(mr);
	u32 old;

	require_equal(try_write(mr->rkey, filled(8)), IB_WC_REM_ACCESS_ERR);
	require_equal(run_register(qp, mr), IB_WC_SUCCESS);
	old = mr->rkey;
	require_equal(run_with_key(qp, IB_WR_LOCAL_INV, old), IB_WC_SUCCESS);
	require_equal(try_write(old, filled(8)), IB_WC_REM_ACCESS_ERR);

	require_equal(run_register(qp, mr), IB_WC_SUCCESS);
	require_equal(try_write(old, filled(8)), IB_WC_REM_ACCESS_ERR);
	require(holds(scatter, blank(LENGTH)));
	require_write(mr->rkey, scatter);
}

static void send_invalidates(void)
{
	struct pair pair = make_pair(IB_QPT_RC, CQ_SOFTIRQ);
	struct request *recv = post_recv(pair.b, blank(8)), *send;
	struct ib_mr *mr = new_mr(PAGES);

	map(mr);
	require_equal(run_register(pair.b, mr), IB_WC_SUCCESS);
	require_equal(run_with_key(pair.a, IB_WR_SEND_WITH_INV, mr->rkey), IB_WC_SUCCESS);
	require_equal(outcome(recv), IB_WC_SUCCESS);
	require(recv->wc.wc_flags & IB_WC_WITH_INVALIDATE);
	require_equal(recv->wc.ex.invalidate_rkey, mr->rkey);
	require_equal(try_write(mr->rkey, filled(8)), IB_WC_REM_ACCESS_ERR);

	/* The responder stops without an answer. */
	recv = post_recv(pair.b, blank(8));
	send = post_with_key(pair.a, IB_WR_SEND_WITH_INV, consumer.pd->local_dma_lkey);
	require_equal(outcome(recv), IB_WC_MW_BIND_ERR);
	ib_drain_sq(pair.a);
	require_equal(outcome(send), IB_WC_WR_FLUSH_ERR);
}

static void remap_before_invalidating(void)
{
	struct ib_qp *qp = make_pair(IB_QPT_RC, CQ_SOFTIRQ).b;
	struct ib_mr *mr = new_mr(PAGES);
	struct scatter *first = map(mr), *second;

	require_equal(run_register(qp, mr), IB_WC_SUCCESS);
	second = map(mr);
	require_write(mr->rkey, first);
	require(holds(second, blank(LENGTH)));

	require_equal(run_with_key(qp, IB_WR_LOCAL_INV, mr->rkey), IB_WC_SUCCESS);
	require_equal(run_register(qp, mr), IB_WC_SUCCESS);
	require_write(mr->rkey, second);
}

/* Two pages of @size in the wrong order, of which the second ends early. */
static void use_pages_of(u32 size)
{
	struct buffer *memory = blank(4 * size), *source = filled(2 * size - 2 * SKIP);
	struct scatterlist *list = allocate(2 * sizeof(*list));
	struct buffer *copy = blank(source->sge.length);
	u8 *first = PTR_ALIGN(memory->data, size);
	struct ib_mr *mr = new_mr(2);

	sg_init_table(list, 2);
	sg_set_buf(&list[0], first + 2 * size + SKIP, size - SKIP);
	sg_set_buf(&list[1], first, size - SKIP);
	require_equal(ib_dma_map_sg(consumer.device, list, 2, DMA_BIDIRECTIONAL), 2);
	require_equal(ib_map_mr_sg(mr, list, 2, NULL, size), 2);
	require_equal(mr->page_size, size);
	mr->iova = IOVA;

	require_equal(run_register(make_pair(IB_QPT_RC, CQ_SOFTIRQ).b, mr), IB_WC_SUCCESS);
	require_equal(try_write(mr->rkey, source), IB_WC_SUCCESS);
	sg_copy_to_buffer(list, 2, copy->data, copy->sge.length);
	require(same_data(copy, source));
}

static void any_page_size(void)
{
	u32 size;

	require_equal(consumer.device->attrs.page_size_cap & (SZ_256K - 1), SZ_256K - SZ_4K);
	for (size = SZ_4K; size <= SZ_128K; size *= 2)
		use_pages_of(size);
}

static enum ib_wc_status try_register(struct ib_mr *mr)
{
	return run_register(make_pair(IB_QPT_RC, CQ_SOFTIRQ).a, mr);
}

static void bad_registrations(void)
{
	u32 most = consumer.device->attrs.max_fast_reg_page_list_len;
	struct ib_mr *mr = new_mr(most), *small = new_mr(PAGES - 1);
	struct scatter *scatter = map(mr);

	require_equal(PTR_ERR(ib_alloc_mr(consumer.pd, IB_MR_TYPE_MEM_REG, most + 1)), -EINVAL);
	require_equal(ib_map_mr_sg(small, scatter->list, PAGES, NULL, PAGE_SIZE), PAGES - 1);
	small->length++;
	require_equal(try_register(small), IB_WC_MW_BIND_ERR);

	require_equal(try_register(mr), IB_WC_SUCCESS);
	require_equal(try_register(mr), IB_WC_MW_BIND_ERR);
	require_write(mr->rkey, scatter);

	map(small = new_mr(PAGES));
	use_pd(0);
	require_equal(try_register(small), IB_WC_MW_BIND_ERR);
}

const struct test_case registration_cases[] = {
	TEST_CASE(fast_region_joins_pages),
	TEST_CASE(fast_key_has_a_lifetime),
	TEST_CASE(any_page_size),
	TEST_CASE(send_invalidates),
	TEST_CASE(remap_before_invalidating),
	TEST_CASE(bad_registrations),
	{}
};
