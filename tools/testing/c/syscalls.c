// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Counts one thread's system calls on the raw_syscalls:sys_enter tracepoint. */
#include <glob.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "ledger.h"

#define DEPTH	16
#define STREAK	100

/* How many system calls a statement makes, less the one that reads the count. */
#define CALLS_IN(statement) ({				\
	uint64_t before_ = read_counter();		\
							\
	statement;					\
	read_counter() - before_ - 1;			\
})

static struct pair pair = { .send_depth = DEPTH, .recv_depth = DEPTH };
static struct ledger ledger;
static int counter;

static uint64_t read_counter(void)
{
	uint64_t count;

	CHECK_EQ(read(counter, &count, sizeof(count)), sizeof(count));
	return count;
}

static void set_up(bool polling)
{
	FILE *id = fopen("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id", "r");
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(attr),
	};

	CHECK(id);
	CHECK_EQ(fscanf(id, "%llu", &attr.config), 1);
	fclose(id);
	counter = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	CHECK(counter >= 0);
	CHECK_EQ(CALLS_IN(getppid()), 1);

	open_device(polling);
	pair_create(&pair);
}

/* Each returns the system calls that one post of a list took. */
static unsigned int post_sends(unsigned int first, unsigned int count)
{
	struct send list[DEPTH];
	unsigned int i;

	for (i = 0; i < count; i++) {
		ledger_send(&ledger, first + i, &list[i]);
		list[i].wr.next = i + 1 < count ? &list[i + 1].wr : NULL;
	}
	return CALLS_IN(CHECK_OK(pair_post_send(&pair, &list[0].wr)));
}

static unsigned int post_recvs(unsigned int first, unsigned int count)
{
	struct recv list[DEPTH];
	unsigned int i;

	for (i = 0; i < count; i++) {
		ledger_recv(&ledger, first + i, &list[i]);
		list[i].wr.next = i + 1 < count ? &list[i + 1].wr : NULL;
	}
	return CALLS_IN(CHECK_OK(pair_post_recv(&pair, &list[0].wr)));
}

static void post_recv_makes_none(void)
{
	struct ibv_recv_wr extra = {};
	unsigned int id;

	set_up(false);
	ledger_create(&ledger, 3 * DEPTH);
	for (id = 0; id < ledger.size; id += DEPTH) {
		CHECK_EQ(post_recvs(id, 1), 0);
		CHECK_EQ(post_recvs(id + 1, DEPTH - 1), 0);
		CHECK_EQ(CALLS_IN(CHECK_EQ(pair_post_recv(&pair, &extra), ENOMEM)), 0);
		post_sends(id, DEPTH);
		ledger_collect(&ledger, &pair, 2 * DEPTH);
	}
	ledger_close(&ledger, id);
}

static void post_srq_recv_makes_none(void)
{
	pair.use_srq = true;
	post_recv_makes_none();
}

static void poll_cq_makes_none(void)
{
	struct ibv_wc wc[3];

	set_up(false);
	ledger_create(&ledger, 1);
	CHECK_EQ(CALLS_IN(CHECK_EQ(ibv_poll_cq(pair.cq, 3, wc), 0)), 0);
	post_recvs(0, 1);
	post_sends(0, 1);
	CHECK_EQ(CALLS_IN(CHECK_EQ(ibv_poll_cq(pair.cq, 3, wc), 2)), 0);
	CHECK_EQ(CALLS_IN(CHECK_EQ(ibv_poll_cq(pair.cq, 3, wc), 0)), 0);
}

static void req_notify_cq_makes_none(void)
{
	struct ibv_cq *cq;
	void *unused;

	set_up(false);
	ledger_create(&ledger, 1);
	CHECK_EQ(CALLS_IN(CHECK_OK(ibv_req_notify_cq(pair.cq, 1))), 0);
	CHECK_EQ(CALLS_IN(CHECK_OK(ibv_req_notify_cq(pair.cq, 0))), 0);
	ledger_exchange(&ledger, &pair, 0);
	alarm(patience());
	CHECK_OK(ibv_get_cq_event(pair.channel, &cq, &unused));
}

static void post_send_makes_one_for_a_list(void)
{
	unsigned int count, id = 0;

	set_up(false);
	ledger_create(&ledger, DEPTH * DEPTH);
	for (count = 1; count <= DEPTH; id += count++) {
		post_recvs(id, count);
		CHECK_EQ(post_sends(id, count), 1);
		ledger_collect(&ledger, &pair, 2 * count);
	}
	ledger_close(&ledger, id);
}

/* Nothing but the RNR timer runs the engine again, and it finds them all. */
static void post_send_makes_none_while_the_engine_waits(void)
{
	struct ibv_qp_attr longest = { .min_rnr_timer = 0 };
	unsigned int id;

	set_up(false);
	CHECK_OK(ibv_modify_qp(pair.receiver, &longest, IBV_QP_MIN_RNR_TIMER));
	ledger_create(&ledger, DEPTH);
	CHECK_EQ(post_sends(0, 1), 1);
	for (id = 1; id < DEPTH; id++)
		CHECK_EQ(post_sends(id, 1), 0);
	post_recvs(0, DEPTH);
	ledger_collect(&ledger, &pair, 2 * DEPTH);
	ledger_close(&ledger, DEPTH);
}

/* The backlog is 128 GiB, so the engine is still on it when the QP is flushed. */
static void post_send_makes_none_while_the_engine_runs(void)
{
	const unsigned int backlog = 16384, length = 8 * MIB;
	struct ibv_send_wr wr, *list = calloc(backlog, sizeof(*list));
	struct ibv_sge from;
	struct ibv_mr *mr;
	struct ibv_wc wc;

	pair.send_depth = backlog;
	set_up(false);
	mr = region_create(2 * length);
	from = region_sge(mr, 0, length);
	wr = write_request(&from, mr, length);
	wr.send_flags = IBV_SEND_SIGNALED;

	CHECK(list);
	for (; wr.wr_id < backlog - DEPTH; wr.wr_id++) {
		list[wr.wr_id] = wr;
		if (wr.wr_id)
			list[wr.wr_id - 1].next = &list[wr.wr_id];
	}
	CHECK_EQ(CALLS_IN(CHECK_OK(pair_post_send(&pair, list))), 1);

	for (; wr.wr_id < backlog; wr.wr_id++) {
		CHECK_EQ(pair_wait(&pair).status, IBV_WC_SUCCESS);
		CHECK_EQ(CALLS_IN(CHECK_OK(pair_post_send(&pair, &wr))), 0);
	}

	set_state(pair.sender, IBV_QPS_ERR);
	for (wr.wr_id = DEPTH; wr.wr_id < backlog; wr.wr_id++) {
		wc = pair_wait(&pair);
		CHECK_EQ(wc.wr_id, wr.wr_id);
	}
	CHECK_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
}

static void post_recv_in_error_makes_one_and_is_flushed(void)
{
	unsigned int id;

	set_up(false);
	ledger_create(&ledger, DEPTH);
	set_state(pair.receiver, IBV_QPS_ERR);
	CHECK_EQ(post_recvs(0, DEPTH), 1);
	for (id = 0; id < DEPTH; id++) {
		struct ibv_wc wc = pair_wait(&pair);

		CHECK_EQ(wc.wr_id, id);
		CHECK_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
	}
}

/* Returns the system calls of one write, from its post to its completion. */
static unsigned int write_and_spin(const struct ibv_mr *mr)
{
	struct ibv_sge from = region_sge(mr, 0, sizeof(uint64_t));
	struct ibv_send_wr wr = write_request(&from, mr, sizeof(uint64_t));
	uint64_t *words = mr->addr;
	unsigned int calls;
	struct ibv_wc wc;

	words[0]++;
	wr.send_flags = IBV_SEND_SIGNALED;
	calls = CALLS_IN({
		CHECK_OK(pair_post_send(&pair, &wr));
		while (!ibv_poll_cq(pair.cq, 1, &wc))
			;
	});
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	CHECK_EQ(words[1], words[0]);
	return calls;
}

/*
 * Each write is over before the next is posted, so without the polling thread
 * every one takes a doorbell. The thread may lose its CPU at any time, if only
 * to the timer's tick, and that ends a streak.
 */
static void write_until_polled(const struct ibv_mr *mr)
{
	unsigned int streak = 0;

	alarm(patience());
	while (streak < scaled(STREAK)) {
		unsigned int calls = write_and_spin(mr);

		CHECK(calls <= 1);
		streak = calls ? 0 : streak + 1;
	}
	alarm(0);
}

static void polling_mode_needs_no_doorbell_when_busy(void)
{
	set_up(true);
	write_until_polled(region_create(KIB));
}

static bool read_status(const char *path, char *text, size_t size)
{
	FILE *file = fopen(path, "r");

	if (!file)
		return false;
	text[fread(text, 1, size - 1, file)] = 0;
	fclose(file);
	return true;
}

/* Returns the status file of the one polling thread. */
static const char *find_poller(void)
{
	const char *found = NULL;
	char text[32];
	glob_t paths;
	size_t i;

	CHECK_OK(glob("/proc/[0-9]*/task/*/status", 0, NULL, &paths));
	for (i = 0; i < paths.gl_pathc; i++) {
		if (read_status(paths.gl_pathv[i], text, sizeof(text)) &&
		    strstr(text, "Name:\trivet-poll\n")) {
			CHECK(!found);
			found = paths.gl_pathv[i];
		}
	}
	CHECK(found);
	return found;
}

/* Whether it sleeps through a while, without a single context switch. */
static bool sleeps_soundly(const char *path)
{
	char before[4096], after[4096];

	CHECK(read_status(path, before, sizeof(before)));
	usleep(200000);
	CHECK(read_status(path, after, sizeof(after)));
	CHECK(strstr(before, "ctxt_switches") && strstr(after, "ctxt_switches"));
	return strstr(before, "State:\tS") && strstr(after, "State:\tS") &&
	       !strcmp(strstr(before, "ctxt_switches"), strstr(after, "ctxt_switches"));
}

static void polling_thread_sleeps_when_idle_and_wakes_again(void)
{
	const char *poller;
	struct ibv_mr *mr;
	int round;

	set_up(true);
	poller = find_poller();
	mr = region_create(KIB);
	for (round = 0; round < 2; round++) {
		write_until_polled(mr);
		WAIT_UNTIL(sleeps_soundly(poller));
		CHECK_EQ(write_and_spin(mr), 1);
	}
}

const struct test_case cases[] = {
	CASE(post_recv_makes_none),
	CASE(post_srq_recv_makes_none),
	CASE(poll_cq_makes_none),
	CASE(req_notify_cq_makes_none),
	CASE(post_send_makes_one_for_a_list),
	CASE(post_send_makes_none_while_the_engine_waits),
	CASE(post_send_makes_none_while_the_engine_runs),
	CASE(post_recv_in_error_makes_one_and_is_flushed),
	CASE(polling_mode_needs_no_doorbell_when_busy),
	CASE(polling_thread_sleeps_when_idle_and_wakes_again),
	{}
};
