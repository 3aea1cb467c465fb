// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Parent and thread domains, and other verbs that pyverbs lacks. */
#include <fcntl.h>
#include <sys/wait.h>

#include "fixture.h"
#include "rivet.h"

#define DEPTH 5

static struct pair pair = { .send_depth = DEPTH, .recv_depth = DEPTH };

static struct arena {
	struct block {
		char *start;
		size_t size;
		uint64_t type;
	} blocks[16];
	int count, freed;
	bool refuses;
	size_t skew;
} arena;

/* The memory is dirty, as an allocator's may be. */
static void *allocate(struct ibv_pd *domain, void *owner, size_t size, size_t alignment,
		      uint64_t type)
{
	struct block *block = &arena.blocks[arena.count];

	CHECK(domain == pd && owner == &arena && type >> 32 == RIVET_DRIVER_ID);
	if (arena.refuses)
		return NULL;
	*block = (struct block){ aligned_alloc(alignment, size + alignment), size, type };
	block->start += arena.skew;
	arena.count++;
	return memset(block->start, 0xee, size);
}

static struct block *block_of(const void *address)
{
	for (struct block *block = arena.blocks; block < arena.blocks + arena.count; block++)
		if ((size_t)((char *)address - block->start) < block->size)
			return block;
	FAIL("%p is not the allocator's", address);
}

static void give_back(struct ibv_pd *domain, void *owner, void *address, uint64_t type)
{
	struct block *block = block_of(address);

	CHECK(domain == pd && owner == &arena && address == block->start && type == block->type);
	block->size = 0;
	arena.freed++;
}

/* From now on the fixture's domain is a parent domain. */
static struct ibv_parent_domain_init_attr use_parent(bool allocates, bool one_thread)
{
	struct ibv_parent_domain_init_attr attr = {
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT |
			     (allocates ? IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS : 0),
		.alloc = allocate,
		.free = give_back,
		.pd_context = &arena,
	};

	open_device(false);
	attr.pd = pd;
	attr.td = one_thread ? ibv_alloc_td(context, &(struct ibv_td_init_attr){}) : NULL;
	pd = ibv_alloc_parent_domain(context, &attr);
	CHECK(pd && (attr.td || !one_thread));
	pair.cq_attr.comp_mask = IBV_CQ_INIT_ATTR_MASK_PD;
	pair.cq_attr.parent_domain = pd;
	return attr;
}

static int post_recv(uint64_t id)
{
	return pair_post_recv(&pair, &(struct ibv_recv_wr){ .wr_id = id });
}

static void expect_message(uint64_t id)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };

	CHECK_OK(pair_post_send(&pair, &wr));
	for (int i = 0; i < 2; i++) {
		struct ibv_wc wc = pair_wait(&pair);

		CHECK_OK(wc.status);
		CHECK(wc.opcode == IBV_WC_SEND || wc.wr_id == id);
	}
}

/* Several laps, with the receive queue as full as it goes, and resizes on the way. */
static void run_traffic(void)
{
	uint64_t posted = 0, depth = DEPTH;

	for (uint64_t id = 0; id < 100; id++) {
		while (posted < id + depth)
			CHECK_OK(post_recv(posted++));
		CHECK_EQ(post_recv(0), ENOMEM);
		expect_message(id);
		if (id % 40 != 22)
			continue;
		CHECK_OK(ibv_resize_cq(pair.cq, 10 * id));
		if (pair.srq)
			CHECK_OK(pair_resize_srq(&pair, ++depth));
	}
}

static void rings_live_in_the_allocators_memory(void)
{
	use_parent(true, false);
	pair.use_srq = true;
	pair_create(&pair);
	run_traffic();

	CHECK_EQ((uint32_t)block_of(((struct rivet_qp *)pair.sender)->sq.entries)->type,
		 RIVET_RESOURCE_QP);
	CHECK_EQ((uint32_t)block_of(((struct rivet_srq *)pair.srq)->ring->ring.entries)->type,
		 RIVET_RESOURCE_SRQ);
	CHECK_EQ((uint32_t)block_of(((struct rivet_cq *)pair.cq)->ring->queue)->type,
		 RIVET_RESOURCE_CQ);
	pair_destroy(&pair);
	CHECK_EQ(arena.freed, arena.count);
}

static void any_size_of_qp_fits_what_it_asks_for(void)
{
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC };
	uint64_t random = seed;

	use_parent(true, false);
	init.send_cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	init.recv_cq = init.send_cq;
	for (unsigned int i = 0; i < scaled(300); i++) {
		struct ibv_qp *qp;

		init.cap = (struct ibv_qp_cap){
			random_below(&random, 100), random_below(&random, 100),
			random_below(&random, 33), random_below(&random, 33),
			random_below(&random, 1025),
		};
		qp = ibv_create_qp(pd, &init);
		CHECK(qp);
		CHECK_OK(ibv_destroy_qp(qp));
		free(arena.blocks[--arena.count].start);
	}
}

static void bad_allocations_fail_cleanly(void)
{
	struct ibv_srq_init_attr init = { .attr.max_wr = 1 };

	use_parent(true, false);
	arena.refuses = true;
	CHECK(!ibv_create_srq(pd, &init));
	CHECK_EQ(errno, ENOMEM);

	arena = (struct arena){ .skew = 8 };
	CHECK(!ibv_create_srq(pd, &init));
	CHECK_EQ(errno, EINVAL);
	CHECK_EQ(arena.freed, 1);
	CHECK_OK(ibv_dealloc_pd(pd));
}

static void domains_stay_while_they_are_used(void)
{
	struct ibv_parent_domain_init_attr attr = use_parent(false, true);

	pair_create(&pair);
	CHECK_EQ(ibv_dealloc_pd(pd), EBUSY);
	pair_destroy(&pair);
	CHECK_EQ(ibv_dealloc_td(attr.td), EBUSY);
	CHECK_EQ(ibv_dealloc_pd(attr.pd), EBUSY);
	CHECK_OK(ibv_dealloc_pd(pd));
	CHECK_OK(ibv_dealloc_td(attr.td));
	CHECK_OK(ibv_dealloc_pd(attr.pd));
}

static void unknown_attributes_of_domains_are_invalid(void)
{
	struct ibv_parent_domain_init_attr attr = { .comp_mask = 1 << 3 };

	open_device(false);
	attr.pd = pd;
	CHECK(!ibv_alloc_parent_domain(context, &attr));
	CHECK_EQ(errno, EINVAL);
	CHECK(!ibv_alloc_td(context, &(struct ibv_td_init_attr){ .comp_mask = 1 }));
	CHECK_EQ(errno, EINVAL);

	/* Newer headers name it IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC. */
	attr.comp_mask = 1 << 2;
	CHECK(ibv_alloc_parent_domain(context, &attr));
}

static void thread_domain_keeps_the_rings_protocol(void)
{
	use_parent(false, true);
	for (int use_srq = 0; use_srq < 2; use_srq++) {
		pair.use_srq = use_srq;
		pair_create(&pair);
		CHECK(((struct rivet_qp *)pair.sender)->sq.solo);
		CHECK(((struct rivet_cq *)pair.cq)->solo);
		run_traffic();
	}

	set_state(pair.sender, IBV_QPS_ERR);
	CHECK_OK(ibv_post_recv(pair.sender, &(struct ibv_recv_wr){},
			       &(struct ibv_recv_wr *){ NULL }));
	CHECK_EQ(pair_wait(&pair).status, IBV_WC_WR_FLUSH_ERR);
}

static void single_threaded_cq(void)
{
	open_device(false);
	pair.cq_attr.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
	pair.cq_attr.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
	pair_create(&pair);
	CHECK(((struct rivet_cq *)pair.cq)->solo);
	run_traffic();
}

static enum ibv_wc_status run(struct ibv_send_wr wr)
{
	wr.send_flags = IBV_SEND_SIGNALED;
	CHECK_OK(pair_post_send(&pair, &wr));
	return pair_wait(&pair).status;
}

static void null_region_reads_zeros_and_discards(void)
{
	struct ibv_mr *null, *memory;
	struct ibv_sge list[2];
	struct ibv_send_wr wr;
	char *bytes;

	open_device(false);
	pair_create(&pair);
	null = ibv_alloc_null_mr(pd);
	CHECK(null && null->length == SIZE_MAX);
	memory = region_create(MIB + 1);
	bytes = memset(memory->addr, 1, MIB);
	bytes[MIB - 1] = 2;

	list[0] = region_sge(null, 12345, MIB - 1);
	list[1] = region_sge(memory, MIB, 1);
	wr = write_request(list, memory, 0);
	wr.opcode = IBV_WR_RDMA_READ;
	wr.num_sge = 2;
	CHECK_OK(run(wr));
	CHECK_EQ(bytes[MIB], 2);

	CHECK_OK(run(write_request(list, memory, 0)));
	CHECK(!memchr(bytes, 1, MIB) && bytes[MIB - 1] == 2);

	CHECK_EQ(run(write_request(&list[1], null, 0)), IBV_WC_REM_ACCESS_ERR);
	CHECK_OK(ibv_dereg_mr(null));
}

static struct ibv_mr *watched;
static atomic_bool stop;

/* Whatever round a word shows, the words before it show no earlier one. */
static void *watch_order(void *unused)
{
	const atomic_uint *words = watched->addr;
	uint64_t random = seed;

	(void)unused;
	while (!stop) {
		unsigned int later = 1 + random_below(&random, watched->length / 4 - 1);
		unsigned int round = words[later];

		CHECK(words[later - 1] >= round && words[random_below(&random, later)] >= round);
	}
	return NULL;
}

static void only_a_qp_in_rts_promises_order(void)
{
	open_device(false);
	pair_create(&pair);
	set_state(pair.receiver, IBV_QPS_RESET);
	CHECK_EQ(ibv_query_qp_data_in_order(pair.receiver, IBV_WR_RDMA_WRITE, 0), 0);
}

static void data_lands_in_order_for_a_qp_that_has_asked(void)
{
	struct ibv_mr *source;
	struct ibv_sge list[2];
	struct ibv_send_wr wr;
	pthread_t watcher;

	open_device(false);
	pair_create(&pair);
	CHECK_EQ(ibv_query_qp_data_in_order(pair.receiver, IBV_WR_RDMA_WRITE, 0), 1);
	CHECK_EQ(ibv_query_qp_data_in_order(pair.receiver, IBV_WR_SEND, 0), 1);
	CHECK_EQ(ibv_query_qp_data_in_order(pair.sender, IBV_WR_RDMA_READ, 0), 0);

	source = region_create(20 * KIB);
	watched = region_create(source->length);
	list[0] = region_sge(source, 0, 5001);
	list[1] = region_sge(source, 5001, source->length - 5001);
	wr = write_request(list, watched, 0);
	wr.num_sge = 2;
	watcher = start_thread(watch_order, NULL);
	for (unsigned int round = 1; round < scaled(1000); round++) {
		for (size_t i = 0; i < source->length / 4; i++)
			((unsigned int *)source->addr)[i] = round;
		CHECK_OK(run(wr));
		CHECK_OK(memcmp(source->addr, watched->addr, source->length));
	}
	stop = true;
	CHECK_OK(pthread_join(watcher, NULL));

	/* Neither end of this one is on a word. */
	list[0] = region_sge(source, 1, 4099);
	CHECK_OK(run(write_request(list, watched, 3)));
	CHECK_OK(memcmp((char *)source->addr + 1, (char *)watched->addr + 3, 4099));
}

static struct ibv_xrcd *open_xrcd(FILE *file)
{
	open_device(false);
	return ibv_open_xrcd(context, &(struct ibv_xrcd_init_attr){
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = fileno(file),
		.oflags = O_CREAT,
	});
}

static void xrc_target_outlives_its_creator_while_it_is_open(void)
{
	struct ibv_qp_open_attr open = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_type = IBV_QPT_XRC_RECV,
	};
	FILE *file = tmpfile();
	struct ibv_qp *qp;
	int channel[2];
	pid_t creator;

	CHECK(file && !pipe(channel));
	creator = fork();
	if (!creator) {
		struct ibv_qp_init_attr_ex init = {
			.comp_mask = IBV_QP_INIT_ATTR_XRCD,
			.qp_type = IBV_QPT_XRC_RECV,
			.xrcd = open_xrcd(file),
		};

		qp = ibv_create_qp_ex(context, &init);
		CHECK(qp);
		CHECK_EQ(write(channel[1], &qp->qp_num, 4), 4);
		pause();
	}
	close(channel[1]);
	CHECK_EQ(read(channel[0], &open.qp_num, 4), 4);
	open.xrcd = open_xrcd(file);
	qp = ibv_open_qp(context, &open);
	CHECK_OK(kill(creator, SIGKILL));
	CHECK(wait(NULL) == creator && qp);

	CHECK_OK(ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT, .port_num = 1 },
			       IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX |
			       IBV_QP_ACCESS_FLAGS));
	CHECK_EQ(state_of(qp), IBV_QPS_INIT);
	CHECK_EQ(ibv_close_xrcd(open.xrcd), EBUSY);
	CHECK_OK(ibv_destroy_qp(qp));
	CHECK(!ibv_open_qp(context, &open));
	CHECK_OK(ibv_close_xrcd(open.xrcd));
}

const struct test_case cases[] = {
	CASE(rings_live_in_the_allocators_memory),
	CASE(any_size_of_qp_fits_what_it_asks_for),
	CASE(bad_allocations_fail_cleanly),
	CASE(domains_stay_while_they_are_used),
	CASE(unknown_attributes_of_domains_are_invalid),
	CASE(thread_domain_keeps_the_rings_protocol),
	CASE(single_threaded_cq),
	CASE(null_region_reads_zeros_and_discards),
	CASE(only_a_qp_in_rts_promises_order),
	CASE(data_lands_in_order_for_a_qp_that_has_asked),
	CASE(xrc_target_outlives_its_creator_while_it_is_open),
	{}
};
