// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * More threads than CPUs share one send queue, one receive queue or SRQ, and one
 * CQ, and keep them as full as the depths allow. Timers take the CPU from them at
 * any instruction. The seed fixes the requests, but not the schedule.
 */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "ledger.h"

#define MAX_WORKERS	32
#define MAX_LIST	5
#define MAX_POLL	7

#ifdef __SANITIZE_THREAD__
#define MESSAGES	600
#else
#define MESSAGES	6000
#endif

enum stress_flags {
	SRQ = 1,
	RESIZE = 2,
	EVENTS = 4,	/* one more thread does all the polling, and sleeps */
	POLLING = 8,
};

struct worker {
	pthread_t thread;
	uint64_t random;
	unsigned int next_send, next_recv, end;

	/* For each poster, the lowest number that this poller may still see. */
	unsigned int send_floor[MAX_WORKERS];
	unsigned int recv_floor[MAX_WORKERS];
	unsigned int message_floor[MAX_WORKERS];
};

static struct {
	unsigned int flags;
	unsigned int share;	/* each worker's count of sends, and of receives */
	struct pair pair;
	struct ledger ledger;
	atomic_int send_room, recv_room, completions_due;
} run;

/*
 * The counters are ordered by fences, which ThreadSanitizer ignores. So they
 * hide no race in the provider from it.
 */
static int peek(atomic_int *counter)
{
	return atomic_load_explicit(counter, memory_order_relaxed);
}

static void add(atomic_int *counter, int amount)
{
	atomic_thread_fence(memory_order_release);
	atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

/* Returns the length of a list that the queue has room for. */
static int reserve(struct worker *self, atomic_int *room, int left)
{
	int count = 1 + random_below(&self->random, MAX_LIST);
	int free = peek(room);

	count = count < left ? count : left;
	count = count < free ? count : free;
	if (!count ||
	    !atomic_compare_exchange_strong_explicit(room, &free, free - count,
						     memory_order_relaxed,
						     memory_order_relaxed))
		return 0;
	atomic_thread_fence(memory_order_acquire);
	return count;
}

static int post_sends(struct worker *self)
{
	int i, count = reserve(self, &run.send_room, self->end - self->next_send);
	struct send list[MAX_LIST];

	for (i = 0; i < count; i++) {
		ledger_send(&run.ledger, self->next_send++, &list[i]);
		if (i)
			list[i - 1].wr.next = &list[i].wr;
	}
	if (count)
		CHECK_OK(pair_post_send(&run.pair, &list[0].wr));
	return count;
}

static int post_recvs(struct worker *self)
{
	int i, count = reserve(self, &run.recv_room, self->end - self->next_recv);
	struct recv list[MAX_LIST];

	for (i = 0; i < count; i++) {
		ledger_recv(&run.ledger, self->next_recv++, &list[i]);
		if (i)
			list[i - 1].wr.next = &list[i].wr;
	}
	if (count)
		CHECK_OK(pair_post_recv(&run.pair, &list[0].wr));
	return count;
}

static void check_order(unsigned int *floors, const char *what, unsigned int id)
{
	unsigned int *floor = &floors[id / run.share];

	if (id < *floor)
		FAIL("%s %u came after %u", what, id, *floor - 1);
	*floor = id + 1;
}

static int poll_some(struct worker *self)
{
	int i, count, most = 1 + random_below(&self->random, MAX_POLL);
	struct ibv_wc wc[MAX_POLL];

	count = ibv_poll_cq(run.pair.cq, most, wc);
	CHECK(count >= 0 && count <= most);
	for (i = 0; i < count; i++) {
		ledger_record(&run.ledger, &wc[i]);
		if (wc[i].opcode == IBV_WC_SEND) {
			check_order(self->send_floor, "send", wc[i].wr_id);
			add(&run.send_room, 1);
		} else {
			check_order(self->recv_floor, "receive", wc[i].wr_id);
			check_order(self->message_floor, "message", wc[i].imm_data);
			add(&run.recv_room, 1);
		}
		add(&run.completions_due, -1);
	}
	return count;
}

static void give_way(int signal)
{
	int saved = errno;

	(void)signal;
	sched_yield();
	errno = saved;
}

static timer_t start_interruptions(struct worker *self)
{
	long period = 1000000 + random_below(&self->random, 2000000);
	struct itimerspec times = { { 0, period }, { 0, period } };
	struct sigevent event = {
		.sigev_notify = SIGEV_THREAD_ID,
		.sigev_signo = SIGUSR1,
		._sigev_un._tid = gettid(),
	};
	timer_t timer;

	CHECK_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	CHECK_OK(timer_settime(timer, 0, &times, NULL));
	return timer;
}

static void *work(void *arg)
{
	struct worker *self = arg;
	timer_t timer = start_interruptions(self);

	while (peek(&run.completions_due)) {
		int done = post_recvs(self);

		done += post_sends(self);
		if (!(run.flags & EVENTS))
			done += poll_some(self);
		if (done)
			continue;

		/* The polling thread runs only on a CPU that is spare. */
		if (run.flags & POLLING)
			usleep(500);
		else
			sched_yield();
	}
	CHECK_OK(timer_delete(timer));
	return NULL;
}

/* The queues fill up while it sleeps, so nothing makes up for a lost wake-up. */
static void *sleep_and_poll(void *arg)
{
	struct pollfd fd = { .fd = run.pair.channel->fd, .events = POLLIN };
	unsigned int events = 0;
	struct ibv_cq *cq;
	void *unused;

	while (peek(&run.completions_due)) {
		if (poll_some(arg))
			continue;
		CHECK_OK(ibv_req_notify_cq(run.pair.cq, 0));
		if (poll_some(arg))
			continue;
		CHECK_EQ(poll(&fd, 1, -1), 1);
		CHECK_OK(ibv_get_cq_event(run.pair.channel, &cq, &unused));
		events++;
	}
	CHECK(events);
	ibv_ack_cq_events(run.pair.cq, events);
	return NULL;
}

/* Often to the smallest size that holds all that may be outstanding. */
static void *resize(void *arg)
{
	unsigned int cq_depth = run.pair.send_depth + run.pair.recv_depth;
	struct worker *self = arg;

	do {
		unsigned int extra = random_below(&self->random, 2) ?
				     random_below(&self->random, 100) : 0;

		CHECK_OK(ibv_resize_cq(run.pair.cq, cq_depth + extra));
		if (run.flags & SRQ)
			CHECK_OK(pair_resize_srq(&run.pair,
						 run.pair.recv_depth + extra));
		usleep(random_below(&self->random, 2000));
	} while (peek(&run.completions_due));
	return NULL;
}

static void watch_progress(void)
{
	double since = now();
	int due, last = 0;

	while ((due = peek(&run.completions_due))) {
		if (due != last)
			since = now();
		else if (now() - since > patience())
			FAIL("stuck with %d completions due, room for %d sends and %d receives",
			     due, peek(&run.send_room), peek(&run.recv_room));
		last = due;
		usleep(20000);
	}
}

static void stress(unsigned int send_depth, unsigned int recv_depth,
		   unsigned int flags)
{
	static struct worker threads[MAX_WORKERS + 2];
	unsigned int workers = 3 * sysconf(_SC_NPROCESSORS_ONLN);
	unsigned int i, started;
	struct ibv_wc wc;

	workers = workers < MAX_WORKERS ? workers : MAX_WORKERS;
	run.flags = flags;
	run.share = scaled(MESSAGES) / workers;
	run.pair = (struct pair){
		.send_depth = send_depth,
		.recv_depth = recv_depth,
		.use_srq = flags & SRQ,
	};
	run.send_room = send_depth;
	run.recv_room = recv_depth;
	run.completions_due = 2 * workers * run.share;

	open_device(flags & POLLING);
	pair_create(&run.pair);
	ledger_create(&run.ledger, workers * run.share);
	CHECK(signal(SIGUSR1, give_way) != SIG_ERR);

	for (i = 0; i < COUNT_OF(threads); i++)
		threads[i].random = seed << 8 | i;
	for (i = 0; i < workers; i++) {
		threads[i].next_send = i * run.share;
		threads[i].next_recv = i * run.share;
		threads[i].end = (i + 1) * run.share;
	}

	/* These two come first, so that no work is done without them. */
	started = workers;
	if (flags & RESIZE) {
		threads[started].thread = start_thread(resize, &threads[started]);
		started++;
	}
	if (flags & EVENTS) {
		threads[started].thread = start_thread(sleep_and_poll, &threads[started]);
		started++;
	}
	for (i = 0; i < workers; i++)
		threads[i].thread = start_thread(work, &threads[i]);

	watch_progress();
	for (i = 0; i < started; i++)
		CHECK_OK(pthread_join(threads[i].thread, NULL));

	CHECK_EQ(ibv_poll_cq(run.pair.cq, 1, &wc), 0);
	ledger_close(&run.ledger, workers * run.share);
	pair_destroy(&run.pair);
}

static void depth_of_one(void)
{
	stress(1, 1, 0);
}

static void small_odd_depths(void)
{
	stress(3, 5, 0);
}

static void deep_queues_and_cq_resize(void)
{
	stress(61, 127, RESIZE);
}

static void srq_and_both_resizes(void)
{
	stress(7, 5, SRQ | RESIZE);
}

static void sleeping_on_events(void)
{
	stress(2, 3, EVENTS | RESIZE);
}

static void polling_mode(void)
{
	stress(5, 9, POLLING);
}

static void polling_mode_with_srq_events_and_resizes(void)
{
	stress(13, 11, POLLING | SRQ | EVENTS | RESIZE);
}

const struct test_case cases[] = {
	CASE(depth_of_one),
	CASE(small_odd_depths),
	CASE(deep_queues_and_cq_resize),
	CASE(srq_and_both_resizes),
	CASE(sleeping_on_events),
	CASE(polling_mode),
	CASE(polling_mode_with_srq_events_and_resizes),
	{}
};
