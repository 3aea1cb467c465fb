// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What a poll writes, a CQ that ignores overruns, and moderated events. */
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "fixture.h"

#define DEPTH		64
#define UNWRITTEN	0xa5
#define IMM		0x12345678

#define LONGEST_PERIOD_US 4095

static struct pair pair = { .send_depth = DEPTH, .recv_depth = DEPTH };
static struct ibv_mr *memory;

static void set_up(void)
{
	open_device(false);
	pair_create(&pair);
	memory = region_create(MIB);
}

static void post(enum ibv_wr_opcode opcode, uint64_t wr_id)
{
	struct ibv_sge sge = region_sge(memory, 0, 8);
	struct ibv_send_wr wr = write_request(&sge, memory, 64);

	wr.wr_id = wr_id;
	wr.opcode = opcode;
	wr.send_flags = IBV_SEND_SIGNALED;
	wr.imm_data = IMM;
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		wr.wr.atomic.rkey = memory->rkey;
	CHECK_OK(pair_post_send(&pair, &wr));
}

static void post_recv(void)
{
	struct ibv_sge sge = region_sge(memory, 128, 8);
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };

	CHECK_OK(pair_post_recv(&pair, &wr));
}

static struct ibv_wc unwritten(void)
{
	struct ibv_wc wc;

	memset(&wc, UNWRITTEN, sizeof(wc));
	return wc;
}

/* Polls one completion. @expected has all fields that must stay unwritten, and the rest. */
static void expect(struct ibv_wc expected, const struct ibv_qp *qp, enum ibv_wc_status status)
{
	struct ibv_wc wc = unwritten();

	expected.wr_id = 0;
	expected.status = status;
	expected.qp_num = qp->qp_num;
	WAIT_UNTIL(ibv_poll_cq(pair.cq, 1, &wc));

	/* The structure has padding only at its end. */
	CHECK_OK(memcmp(&wc, &expected, offsetof(struct ibv_wc, dlid_path_bits) + 1));
}

static void expect_sent(enum ibv_wc_opcode opcode, unsigned int flags, bool has_length)
{
	struct ibv_wc wc = unwritten();

	wc.opcode = opcode;
	wc.wc_flags = flags;
	if (has_length)
		wc.byte_len = 8;
	expect(wc, pair.sender, IBV_WC_SUCCESS);
}

static void expect_received(unsigned int flags)
{
	struct ibv_wc wc = { .opcode = IBV_WC_RECV, .byte_len = 8, .wc_flags = flags };

	wc.src_qp = pair.sender->qp_num;
	wc.vendor_err = unwritten().vendor_err;
	wc.imm_data = flags ? IMM : unwritten().imm_data;
	expect(wc, pair.receiver, IBV_WC_SUCCESS);
}

static void only_reads_and_atomics_have_a_length_at_the_sender(void)
{
	set_up();
	post(IBV_WR_RDMA_WRITE, 0);
	expect_sent(IBV_WC_RDMA_WRITE, 0, false);
	post(IBV_WR_RDMA_READ, 0);
	expect_sent(IBV_WC_RDMA_READ, 0, true);
	post(IBV_WR_ATOMIC_FETCH_AND_ADD, 0);
	expect_sent(IBV_WC_FETCH_ADD, 0, true);
}

static void only_a_receive_with_immediate_data_has_that(void)
{
	set_up();
	for (int flags = 0; flags <= IBV_WC_WITH_IMM; flags += IBV_WC_WITH_IMM) {
		post_recv();
		post(flags ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND, 0);
		expect_received(flags);
		expect_sent(IBV_WC_SEND, flags, false);
	}
}

static void a_flush_has_no_opcode_and_no_length(void)
{
	struct ibv_wc wc = unwritten();

	/* This is modify_qp. */
	wc.vendor_err = 46;
	wc.wc_flags = 0;

	set_up();
	post_recv();
	set_state(pair.receiver, IBV_QPS_ERR);
	expect(wc, pair.receiver, IBV_WC_WR_FLUSH_ERR);
	set_state(pair.sender, IBV_QPS_ERR);
	post(IBV_WR_RDMA_READ, 0);
	expect(wc, pair.sender, IBV_WC_WR_FLUSH_ERR);
}

static void start_poll(void)
{
	struct ibv_poll_cq_attr attr = {};

	WAIT_UNTIL(!ibv_start_poll(pair.cq_ex, &attr));
}

/* mlx5 would call a null pointer. */
static void reading_a_field_that_was_not_asked_for_ends_the_program(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		pair.cq_attr.wc_flags = IBV_WC_EX_WITH_QP_NUM;
		set_up();
		post(IBV_WR_RDMA_READ, 0);
		start_poll();
		CHECK_EQ(ibv_wc_read_qp_num(pair.cq_ex), pair.sender->qp_num);
		_exit(ibv_wc_read_byte_len(pair.cq_ex));
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(WTERMSIG(status), SIGABRT);
}

/* mlx5 would wait for ever. */
static void calls_that_need_the_cqs_lock_are_refused_within_a_poll(void)
{
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };
	struct ibv_wc wc;

	set_up();
	post(IBV_WR_RDMA_WRITE, 0);
	start_poll();
	CHECK_EQ(ibv_poll_cq(pair.cq, 1, &wc), -EDEADLK);
	CHECK_EQ(ibv_start_poll(pair.cq_ex, NULL), EDEADLK);
	CHECK_EQ(ibv_modify_qp(pair.sender, &reset, IBV_QP_STATE), EDEADLK);
	CHECK_EQ(ibv_destroy_qp(pair.sender), EDEADLK);
	ibv_end_poll(pair.cq_ex);
	pair_destroy(&pair);
}

static void an_ignored_overrun_loses_the_oldest_completions_and_nothing_else(void)
{
	struct pollfd events = { .events = POLLIN };
	int lost;

	pair.cq_attr.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
	pair.cq_attr.flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN | IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
	set_up();
	CHECK_OK(ibv_resize_cq(pair.cq, 7));
	lost = DEPTH - pair.cq->cqe;

	/* In the error state, a request is complete when its post returns. */
	set_state(pair.sender, IBV_QPS_ERR);
	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < DEPTH; i++)
			post(IBV_WR_RDMA_WRITE, i);
		for (int i = lost; i < DEPTH; i++)
			CHECK_EQ(pair_wait(&pair).wr_id, i);
	}

	CHECK_OK(pair_reconnect(&pair, 0));
	post(IBV_WR_RDMA_WRITE, 0);
	CHECK_OK(pair_wait(&pair).status);
	events.fd = context->async_fd;
	CHECK_EQ(poll(&events, 1, 0), 0);
}

static int moderate(uint16_t count, uint16_t period_us)
{
	struct ibv_modify_cq_attr attr = { IBV_CQ_ATTR_MODERATE, { count, period_us } };

	return ibv_modify_cq(pair.cq, &attr);
}

static bool take_event(int wait_ms)
{
	struct pollfd channel = { .fd = pair.channel->fd, .events = POLLIN };
	struct ibv_cq *cq;
	void *unused;

	if (!poll(&channel, 1, wait_ms))
		return false;
	CHECK_OK(ibv_get_cq_event(pair.channel, &cq, &unused));
	ibv_ack_cq_events(cq, 1);
	return true;
}

/* Makes @count completions. Returns the seconds from before the first until after the event. */
static double time_to_event(int count, bool *at_once)
{
	double start = now(), seconds;

	CHECK_OK(ibv_req_notify_cq(pair.cq, 0));
	for (int i = 0; i < count; i++)
		post(IBV_WR_RDMA_WRITE, 0);
	*at_once = take_event(0);
	CHECK(*at_once || take_event(patience() * 1000));
	seconds = now() - start;

	while (count--)
		pair_wait(&pair);
	CHECK(!take_event(0));
	return seconds;
}

static void a_moderated_event_waits_for_the_count_or_the_period(void)
{
	struct ibv_device_attr_ex attr;
	bool at_once;

	set_up();
	CHECK_OK(ibv_query_device_ex(context, NULL, &attr));
	CHECK_EQ(attr.cq_mod_caps.max_cq_period, LONGEST_PERIOD_US);
	CHECK_EQ(attr.cq_mod_caps.max_cq_count, UINT16_MAX);
	CHECK_EQ(moderate(4, LONGEST_PERIOD_US + 1), EINVAL);

	/* In the error state, a request is complete when its post returns. */
	set_state(pair.sender, IBV_QPS_ERR);
	CHECK_OK(moderate(4, LONGEST_PERIOD_US));
	for (int round = 0; round < 20; round++) {
		CHECK(time_to_event(3, &at_once) >= LONGEST_PERIOD_US / 1e6);
		time_to_event(4, &at_once);
		CHECK(at_once);
	}

	CHECK_OK(moderate(0, LONGEST_PERIOD_US));
	CHECK(time_to_event(DEPTH / 2, &at_once) >= LONGEST_PERIOD_US / 1e6);
	CHECK_OK(moderate(4, 0));
	time_to_event(1, &at_once);
	CHECK(at_once);
}

static void a_cq_can_be_destroyed_while_its_event_waits(void)
{
	open_device(false);
	memory = region_create(MIB);
	for (unsigned int i = 0; i < scaled(200); i++) {
		pair_create(&pair);
		CHECK_OK(moderate(0, i * 20 + 1));
		CHECK_OK(ibv_req_notify_cq(pair.cq, 0));
		post(IBV_WR_RDMA_WRITE, 0);
		pair_destroy(&pair);
	}
}

const struct test_case cases[] = {
	CASE(only_reads_and_atomics_have_a_length_at_the_sender),
	CASE(only_a_receive_with_immediate_data_has_that),
	CASE(a_flush_has_no_opcode_and_no_length),
	CASE(reading_a_field_that_was_not_asked_for_ends_the_program),
	CASE(calls_that_need_the_cqs_lock_are_refused_within_a_poll),
	CASE(an_ignored_overrun_loses_the_oldest_completions_and_nothing_else),
	CASE(a_moderated_event_waits_for_the_count_or_the_period),
	CASE(a_cq_can_be_destroyed_while_its_event_waits),
	{}
};
