// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The ibv_wr_* calls. */
#include "fixture.h"

#define DEPTH	8
#define THREADS	3

static struct pair pair = {
	.send_depth = DEPTH,
	.recv_depth = DEPTH,
	.send_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
		    IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
};

static struct ibv_mr *source, *sink;
static struct ibv_qp_ex *qp;

static void set_up(void)
{
	uint64_t random = seed;

	open_device(false);
	pair_create(&pair);
	qp = ibv_qp_to_qp_ex(pair.sender);
	CHECK(qp);
	source = region_create(MIB);
	sink = region_create(MIB);
	for (int i = 0; i < MIB; i++)
		((char *)source->addr)[i] = random_next(&random) | 1;
}

static void post_recv(size_t offset)
{
	struct ibv_sge sge = region_sge(sink, offset, MIB / 2);
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };

	CHECK_OK(pair_post_recv(&pair, &wr));
}

static uint32_t received_length(void)
{
	struct ibv_wc wc = pair_wait(&pair);

	CHECK_OK(wc.status);
	return wc.byte_len;
}

static void send_both_ways(struct ibv_sge *list, int count, bool is_inline)
{
	struct ibv_data_buf buffers[MAX_SGE];
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND,
		.sg_list = list,
		.num_sge = count,
		.send_flags = is_inline ? IBV_SEND_INLINE : 0,
	};
	uint32_t length = 0;

	for (int i = 0; i < count; i++) {
		buffers[i].addr = (void *)(uintptr_t)list[i].addr;
		buffers[i].length = list[i].length;
		length += list[i].length;
	}
	memset(sink->addr, 0, MIB);
	post_recv(0);
	post_recv(MIB / 2);
	CHECK_OK(pair_post_send(&pair, &wr));
	CHECK_EQ(received_length(), length);

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(qp);
	if (is_inline)
		ibv_wr_set_inline_data_list(qp, count, buffers);
	else
		ibv_wr_set_sge_list(qp, count, list);
	CHECK_OK(ibv_wr_complete(qp));

	for (int i = 0; i < 2; i++) {
		struct ibv_wc wc = pair_wait(&pair);

		CHECK_OK(wc.status);
		CHECK(wc.opcode == IBV_WC_SEND || wc.byte_len == length);
	}
	CHECK_EQ(strlen(sink->addr), length);
	CHECK_OK(memcmp(sink->addr, (char *)sink->addr + MIB / 2, MIB / 2));
}

static void lists_give_the_same_bytes_as_ibv_post_send(void)
{
	static const uint32_t lengths[][MAX_SGE] = {
		{ 1, 0, 2 }, { 0, 0, 0 }, { 60, 7, MAX_INLINE - 67 }, { 70000, 1, 5000 },
	};
	struct ibv_sge list[MAX_SGE];

	set_up();
	for (size_t row = 0; row < COUNT_OF(lengths); row++) {
		for (int i = 0; i < MAX_SGE; i++)
			list[i] = region_sge(source, (MAX_SGE - i) * 100001, lengths[row][i]);
		for (int count = 0; count <= MAX_SGE; count++) {
			send_both_ways(list, count, false);
			if (lengths[row][0] <= MAX_INLINE)
				send_both_ways(list, count, true);
		}
	}
}

static void add_write(size_t offset)
{
	qp->wr_id = offset;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, sink->rkey, (uintptr_t)sink->addr + offset);
	ibv_wr_set_sge(qp, source->lkey, (uintptr_t)source->addr, 1);
}

/* The queue runs in order, so this shows that nothing came before. */
static void expect_nothing_posted(void)
{
	ibv_wr_start(qp);
	add_write(1000);
	CHECK_OK(ibv_wr_complete(qp));
	CHECK_EQ(pair_wait(&pair).wr_id, 1000);
	CHECK_EQ(*(char *)sink->addr, 0);
}

static void aborted_batch_posts_nothing(void)
{
	set_up();
	ibv_wr_start(qp);
	add_write(0);
	ibv_wr_abort(qp);
	expect_nothing_posted();
}

/* Returns the errno that ibv_wr_complete() is to give. */
static int add_bad_request(int fault)
{
	struct ibv_sge many[MAX_SGE + 1] = {};

	switch (fault) {
	case 0:
		ibv_wr_send(qp);
		ibv_wr_set_sge_list(qp, COUNT_OF(many), many);
		return ENOMEM;
	case 1:
		ibv_wr_send(qp);
		ibv_wr_set_inline_data(qp, source->addr, MAX_INLINE + 1);
		return ENOMEM;
	case 2:
		ibv_wr_rdma_read(qp, sink->rkey, (uintptr_t)sink->addr);
		ibv_wr_set_inline_data(qp, source->addr, 1);
		break;
	case 3:
		/* It has no data setter. */
		ibv_wr_send(qp);
		break;
	case 4:
		ibv_wr_send(qp);
		ibv_wr_set_sge_list(qp, 1, many);
		ibv_wr_set_sge_list(qp, 1, many);
		break;
	case 5:
		ibv_wr_send(qp);
		ibv_wr_set_xrc_srqn(qp, 1);
		ibv_wr_set_sge_list(qp, 1, many);
		break;
	default:
		/* The QP was not created for it. */
		ibv_wr_send_imm(qp, 0);
		ibv_wr_set_sge_list(qp, 0, many);
	}
	return EINVAL;
}

static void one_bad_request_spoils_its_batch(void)
{
	set_up();
	for (int i = 0; i < 2 * 7; i++) {
		bool comes_last = i % 2;
		int expected;

		ibv_wr_start(qp);
		add_write(0);
		expected = add_bad_request(i / 2);
		if (!comes_last)
			add_write(0);
		CHECK_EQ(ibv_wr_complete(qp), expected);
		expect_nothing_posted();
	}
}

/* In the error state a good request would be posted, and so needs no peer. */
static void ud_and_xrc_requests_need_their_destination(void)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_UD, IBV_QPT_XRC_SEND };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_ah_attr path;

	set_up();
	path = path_to_self();
	for (size_t i = 0; i < COUNT_OF(types); i++) {
		bool datagram = types[i] == IBV_QPT_UD;
		struct ibv_qp *base = ibv_create_qp_ex(context, &(struct ibv_qp_init_attr_ex){
			.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
			.pd = pd,
			.qp_type = types[i],
			.send_cq = pair.cq,
			.recv_cq = pair.cq,
			.cap.max_send_wr = 1,
			.send_ops_flags = IBV_QP_EX_WITH_SEND,
		});

		CHECK(base);
		CHECK_OK(ibv_modify_qp(base, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				       (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)));
		set_state(base, IBV_QPS_ERR);
		qp = ibv_qp_to_qp_ex(base);
		for (int addressed = 0; addressed < 2; addressed++) {
			ibv_wr_start(qp);
			ibv_wr_send(qp);
			if (addressed && datagram)
				ibv_wr_set_ud_addr(qp, ibv_create_ah(pd, &path), 1, 1);
			else if (addressed)
				ibv_wr_set_xrc_srqn(qp, 1);
			ibv_wr_set_sge_list(qp, 0, NULL);
			CHECK_EQ(ibv_wr_complete(qp), addressed ? 0 : EINVAL);
		}
	}
}

/* mlx5 would wait for ever. */
static void ibv_post_send_within_a_batch_is_refused(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE };

	set_up();
	ibv_wr_start(qp);
	CHECK_EQ(pair_post_send(&pair, &wr), EDEADLK);
	ibv_wr_abort(qp);
	CHECK_OK(pair_post_send(&pair, &wr));
}

static int post_writes(int count)
{
	ibv_wr_start(qp);
	while (count--)
		add_write(count);
	return ibv_wr_complete(qp);
}

static void batch_that_does_not_fit_posts_nothing(void)
{
	struct ibv_send_wr waits = { .opcode = IBV_WR_SEND };

	set_up();
	CHECK_EQ(post_writes(DEPTH + 5), ENOMEM);
	expect_nothing_posted();

	CHECK_OK(pair_post_send(&pair, &waits));
	CHECK_EQ(post_writes(DEPTH), ENOMEM);
	CHECK_OK(post_writes(DEPTH - 1));
	post_recv(MIB / 2);
	CHECK_EQ(pair_wait(&pair).opcode, IBV_WC_RECV);
	for (int i = DEPTH - 1; i--;)
		CHECK_EQ(pair_wait(&pair).wr_id, i);
}

static void slots_stay_taken_until_they_are_polled(void)
{
	set_up();
	CHECK_OK(post_writes(DEPTH));
	WAIT_UNTIL(atomic_load((atomic_char *)sink->addr));
	CHECK_EQ(post_writes(1), ENOMEM);
	pair_wait(&pair);
	pair_wait(&pair);
	CHECK_EQ(post_writes(3), ENOMEM);
	CHECK_OK(post_writes(2));
}

static void unknown_operations_are_refused_at_creation(void)
{
	struct ibv_qp_init_attr_ex init = {
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.qp_type = IBV_QPT_UD,
	};
	const uint64_t refused[] = { IBV_QP_EX_WITH_TSO, IBV_QP_EX_WITH_RDMA_WRITE, 1ULL << 40 };

	set_up();
	init.pd = pd;
	init.send_cq = pair.cq;
	init.recv_cq = pair.cq;
	for (size_t i = 0; i < COUNT_OF(refused); i++) {
		init.send_ops_flags = IBV_QP_EX_WITH_SEND | refused[i];
		CHECK(!ibv_create_qp_ex(context, &init));
		CHECK_EQ(errno, EOPNOTSUPP);
	}
	init.comp_mask = IBV_QP_INIT_ATTR_PD;
	CHECK(!ibv_qp_to_qp_ex(ibv_create_qp_ex(context, &init)));
}

static int add_two(void)
{
	ibv_wr_start(qp);
	for (int i = 0; i < 2; i++) {
		qp->wr_flags = i ? IBV_SEND_SIGNALED : 0;
		ibv_wr_atomic_fetch_add(qp, sink->rkey, (uintptr_t)sink->addr + 8, 1);
		ibv_wr_set_sge(qp, source->lkey, (uintptr_t)source->addr, 8);
	}
	return ibv_wr_complete(qp);
}

static void *keep_adding(void *unused)
{
	(void)unused;
	for (unsigned int i = 0; i < scaled(2000); i++) {
		WAIT_UNTIL(add_two() != ENOMEM);
		CHECK_OK(pair_wait(&pair).status);
	}
	return NULL;
}

static void threads_share_a_qp(void)
{
	pthread_t threads[THREADS];

	set_up();
	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(keep_adding, NULL);
	for (int i = 0; i < THREADS; i++)
		CHECK_OK(pthread_join(threads[i], NULL));

	CHECK_EQ(((uint64_t *)sink->addr)[1], 2 * THREADS * scaled(2000));
}

const struct test_case cases[] = {
	CASE(lists_give_the_same_bytes_as_ibv_post_send),
	CASE(aborted_batch_posts_nothing),
	CASE(one_bad_request_spoils_its_batch),
	CASE(batch_that_does_not_fit_posts_nothing),
	CASE(ud_and_xrc_requests_need_their_destination),
	CASE(ibv_post_send_within_a_batch_is_refused),
	CASE(slots_stay_taken_until_they_are_polled),
	CASE(unknown_operations_are_refused_at_creation),
	CASE(threads_share_a_qp),
	{}
};
