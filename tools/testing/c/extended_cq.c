// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Extended CQs and their timestamps. */
#include <sched.h>
#include <sys/wait.h>
#include <time.h>

#include "fixture.h"

#define DEPTH	1000
#define THREADS	3
#define SECOND	1000000000LL

static struct pair pair = { .send_depth = DEPTH, .recv_depth = 1 };
static struct ibv_poll_cq_attr no_attr;
static atomic_uint seen[DEPTH], seen_in_all;
static struct ibv_cq_ex *cq;

static void set_up(uint64_t wc_flags)
{
	open_device(false);
	pair.cq_attr.wc_flags = wc_flags;
	pair_create(&pair);
	cq = pair.cq_ex;
}

/* The completions are there when it returns: the last request's data has landed after them. */
static void complete(unsigned int first, unsigned int count)
{
	struct ibv_mr *mr = region_create(2);
	struct ibv_sge sge = region_sge(mr, 0, 0);
	struct ibv_send_wr wr = write_request(&sge, mr, 1);
	atomic_char *bytes = mr->addr;

	wr.send_flags = IBV_SEND_SIGNALED;
	for (wr.wr_id = first; wr.wr_id < first + count; wr.wr_id++)
		CHECK_OK(pair_post_send(&pair, &wr));

	bytes[0] = 1;
	sge.length = 1;
	wr.opcode = IBV_WR_RDMA_READ;
	wr.send_flags = 0;
	WAIT_UNTIL(!pair_post_send(&pair, &wr));
	WAIT_UNTIL(!bytes[0]);
	region_destroy(mr);
}

static void early_end_and_empty_queue_lose_nothing(void)
{
	unsigned int next = 0;
	struct ibv_wc wc;

	set_up(IBV_WC_STANDARD_FLAGS);
	CHECK_EQ(ibv_start_poll(cq, &no_attr), ENOENT);
	complete(0, 11);
	for (int batch = 1; batch <= 4; batch++) {
		for (int i = 0; i < batch; i++) {
			CHECK_OK(i ? ibv_next_poll(cq) : ibv_start_poll(cq, &no_attr));
			CHECK_EQ(cq->wr_id, next++);
		}
		ibv_end_poll(cq);
	}
	CHECK_EQ(ibv_poll_cq(pair.cq, 1, &wc), 1);
	CHECK_EQ(wc.wr_id, next++);
	CHECK_EQ(ibv_start_poll(cq, &no_attr), ENOENT);

	complete(next, 1);
	CHECK_OK(ibv_start_poll(cq, &no_attr));
	CHECK_EQ(ibv_next_poll(cq), ENOENT);
	complete(next + 1, 1);
	CHECK_OK(ibv_next_poll(cq));
	CHECK_EQ(cq->wr_id, next + 1);
	ibv_end_poll(cq);
}

static void fields_are_those_of_the_completion(void)
{
	struct ibv_recv_wr recv = { .wr_id = 77 };
	struct ibv_send_wr send;
	struct ibv_sge sge;

	set_up(IBV_WC_STANDARD_FLAGS);
	sge = region_sge(region_create(100), 0, 100);
	send = write_request(&sge, region_create(100), 0);
	send.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
	send.imm_data = 0x12345678;
	CHECK_OK(pair_post_recv(&pair, &recv));
	CHECK_OK(pair_post_send(&pair, &send));

	WAIT_UNTIL(!ibv_start_poll(cq, &no_attr));
	CHECK_EQ(cq->wr_id, 77);
	CHECK_OK(cq->status);
	CHECK_EQ(ibv_wc_read_opcode(cq), IBV_WC_RECV_RDMA_WITH_IMM);
	CHECK_EQ(ibv_wc_read_byte_len(cq), 100);
	CHECK_EQ(ibv_wc_read_imm_data(cq), 0x12345678);
	CHECK_EQ(ibv_wc_read_wc_flags(cq), IBV_WC_WITH_IMM);
	CHECK_EQ(ibv_wc_read_qp_num(cq), pair.receiver->qp_num);

	CHECK_OK(pair_post_recv(&pair, &recv));
	set_state(pair.receiver, IBV_QPS_ERR);
	WAIT_UNTIL(!ibv_next_poll(cq));
	CHECK_EQ(cq->status, IBV_WC_WR_FLUSH_ERR);
	ibv_end_poll(cq);
}

static bool poll_some(void)
{
	if (!ibv_start_poll(cq, &no_attr)) {
		do {
			sched_yield();
			seen[cq->wr_id]++;
		} while (++seen_in_all % 3 && !ibv_next_poll(cq));
		ibv_end_poll(cq);
	}
	return seen_in_all >= DEPTH;
}

static void *keep_polling(void *unused)
{
	(void)unused;
	WAIT_UNTIL(poll_some());
	return NULL;
}

static void threads_see_each_completion_once(void)
{
	pthread_t threads[THREADS];

	set_up(0);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(keep_polling, NULL);
	complete(0, DEPTH);
	for (int i = 0; i < THREADS; i++)
		CHECK_OK(pthread_join(threads[i], NULL));
	for (int i = 0; i < DEPTH; i++)
		CHECK_EQ(seen[i], 1);
}

static uint64_t device_clock(void)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	CHECK_OK(ibv_query_rt_values_ex(context, &values));
	CHECK_EQ(values.comp_mask, IBV_VALUES_MASK_RAW_CLOCK);
	return values.raw_clock.tv_sec * SECOND + values.raw_clock.tv_nsec;
}

/* Each is read long after it was made, and after a resize. */
static void timestamps_tell_when_a_completion_was_made(void)
{
	uint64_t clock[4];

	set_up(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP);
	for (size_t i = 0; i < COUNT_OF(clock); i++) {
		clock[i] = device_clock();
		complete(i, 1);
	}
	CHECK_OK(ibv_resize_cq(pair.cq, 5000));

	for (size_t i = 0; i < COUNT_OF(clock) - 1; i++) {
		CHECK_OK(ibv_start_poll(cq, &no_attr));
		CHECK(ibv_wc_read_completion_ts(cq) >= clock[i]);
		CHECK(ibv_wc_read_completion_ts(cq) <= clock[i + 1]);
		ibv_end_poll(cq);
	}
}

static void timestamps_follow_a_time_namespace(void)
{
	FILE *offsets;
	int status;

	CHECK_OK(unshare(CLONE_NEWTIME));
	offsets = fopen("/proc/self/timens_offsets", "w");
	CHECK(offsets && fputs("monotonic 100000 0\n", offsets) >= 0 && !fclose(offsets));
	if (!fork()) {
		timestamps_tell_when_a_completion_was_made();
		CHECK(device_clock() > 100000 * SECOND);
		_exit(0);
	}
	CHECK(wait(&status) > 0);
	CHECK_OK(status);
}

static void clock_runs_at_its_stated_rate(void)
{
	struct ibv_device_attr_ex attr;
	double start, outer;
	uint64_t ticks;

	set_up(0);
	CHECK_OK(ibv_query_device_ex(context, NULL, &attr));
	CHECK(attr.completion_timestamp_mask == UINT64_MAX);
	start = now();
	ticks = device_clock();
	usleep(100000);
	ticks = device_clock() - ticks;
	outer = now() - start;
	CHECK(ticks / (attr.hca_core_clock * 1e3) >= 0.1);
	CHECK(ticks / (attr.hca_core_clock * 1e3) <= outer);
}

static void wall_clock_is_the_time_of_day(void)
{
	time_t before = time(NULL), stamp;

	set_up(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK);
	complete(0, 1);
	CHECK_OK(ibv_start_poll(cq, &no_attr));
	stamp = ibv_wc_read_completion_wallclock_ns(cq) / SECOND;
	CHECK(stamp >= before && stamp <= time(NULL) + 1);
}

static void what_it_cannot_report_is_refused(void)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 1, .wc_flags = IBV_WC_EX_WITH_CVLAN };

	open_device(false);
	CHECK(!ibv_create_cq_ex(context, &attr));
	CHECK_EQ(errno, EOPNOTSUPP);
	attr.wc_flags = 0;
	attr.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
	attr.flags = 1U << 31;
	CHECK(!ibv_create_cq_ex(context, &attr));
	CHECK_EQ(errno, EINVAL);
}

const struct test_case cases[] = {
	CASE(early_end_and_empty_queue_lose_nothing),
	CASE(fields_are_those_of_the_completion),
	CASE(threads_see_each_completion_once),
	CASE(timestamps_tell_when_a_completion_was_made),
	CASE(timestamps_follow_a_time_namespace),
	CASE(clock_runs_at_its_stated_rate),
	CASE(wall_clock_is_the_time_of_day),
	CASE(what_it_cannot_report_is_refused),
	{}
};
