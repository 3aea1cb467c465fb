// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Mixed traffic in which every byte that a completion vouches for is checked.
 * It prints "ready" once that flows, and its totals at the end.
 *
 * SIGTERM ends it. SIGUSR1 deregisters a region and SIGUSR2 destroys a peer, each
 * with work in flight. The QPs are made in the network namespace whose path is in
 * RIVET_TEST_NETNS, if there is one, and the program then holds no reference to it.
 */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>

#include "fixture.h"

#define STREAMS		2
#define LONGEST		MIB
#define MARK		0x5a

enum { WRITE, READ, SEND, ADD, SEND_REQUESTS, RECV = SEND_REQUESTS, REQUESTS };

/* What lies where in a stream's region. */
struct landing {
	uint64_t word, found;
	uint8_t written[LONGEST], read[LONGEST], received[LONGEST];
};

static struct stream {
	struct pair pair;
	struct ibv_mr *mr;
	struct landing *at;
	struct ibv_sge message;
	uint64_t word;
	bool failed;
} streams[STREAMS];

static struct ibv_mr *noise;
static uint64_t dice, bytes, messages, failures;
static atomic_int told;

static void note_signal(int number)
{
	told = number;
}

static struct ibv_sge sge_at(const struct stream *s, const void *at, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)at, length, s->mr->lkey };
}

/* Each message is another piece of the noise, so a stale one shows. */
static void post(struct stream *s, bool longest)
{
	uint32_t limit = 1 << (4 + random_below(&dice, 17));
	uint32_t length = longest ? LONGEST : random_below(&dice, limit);
	struct ibv_sge read = sge_at(s, s->at->read, length), found = sge_at(s, &s->at->found, 8);
	struct ibv_sge received = sge_at(s, s->at->received, length);
	struct ibv_recv_wr recv = { .wr_id = RECV, .sg_list = &received, .num_sge = 1 };
	struct ibv_send_wr wrs[SEND_REQUESTS];

	s->message = region_sge(noise, random_below(&dice, LONGEST), length);
	s->word = s->at->word;
	for (int i = 0; i < SEND_REQUESTS; i++) {
		wrs[i] = write_request(&s->message, s->mr, offsetof(struct landing, written));
		wrs[i].wr_id = i;
		wrs[i].send_flags = IBV_SEND_SIGNALED;
		wrs[i].next = i + 1 < SEND_REQUESTS ? &wrs[i + 1] : NULL;
	}
	wrs[READ].opcode = IBV_WR_RDMA_READ;
	wrs[READ].sg_list = &read;
	wrs[SEND].opcode = IBV_WR_SEND;
	wrs[ADD].opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
	wrs[ADD].sg_list = &found;
	wrs[ADD].wr.atomic = (typeof(wrs->wr.atomic)){ (uintptr_t)&s->at->word, 1, 0, s->mr->rkey };

	errno = pair_post_recv(&s->pair, &recv) ?: pair_post_send(&s->pair, wrs);
	CHECK(!errno || errno == EIO);
	s->failed = errno;
}

static void verify(const struct stream *s, const struct ibv_wc *wc)
{
	const uint8_t *const places[REQUESTS] = {
		[WRITE] = s->at->written, [READ] = s->at->read, [RECV] = s->at->received,
	};

	if (wc->wr_id == ADD) {
		CHECK_EQ(s->at->found, s->word);
		CHECK_EQ(s->at->word, s->word + 1);
	} else if (places[wc->wr_id]) {
		CHECK(!memcmp(places[wc->wr_id], (void *)s->message.addr, s->message.length));
		bytes += s->message.length;
	}
	messages++;
}

/* All requests of the send queue end, in order, unless the device goes. */
static void collect(struct stream *s)
{
	bool received = false;
	struct ibv_wc wc;
	uint64_t next = 0;
	int polled;

	while (next < SEND_REQUESTS || !(received || s->failed)) {
		WAIT_UNTIL((polled = ibv_poll_cq(s->pair.cq, 1, &wc)));
		if (polled < 0) {
			CHECK_EQ(polled, -EIO);
			s->failed = true;
			return;
		}
		if (wc.wr_id == RECV)
			received = true;
		else
			CHECK_EQ(wc.wr_id, next++);
		s->failed |= wc.status;
		if (!wc.status && s->mr)
			verify(s, &wc);
	}
}

static void take_away(struct stream *s, int signal)
{
	if (signal == SIGUSR1) {
		CHECK_OK(ibv_dereg_mr(s->mr));
	} else {
		CHECK_OK(ibv_destroy_qp(s->pair.receiver));
		s->failed = true;
	}
	s->mr = NULL;
	memset(s->at->written, MARK, LONGEST);
	collect(s);
	for (int i = 0; i < LONGEST; i++)
		CHECK_EQ(s->at->written[i], MARK);
}

static void enter_namespace(int fd)
{
	CHECK_EQ(setns(fd, CLONE_NEWNET), 0);
	close(fd);
}

/* A context gets its thread with its first QP, and a thread holds its namespace. */
static void start_worker(void)
{
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr init = { .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC };

	CHECK(cq && ibv_create_qp(pd, &init));
}

static void set_up(void)
{
	const char *netns = getenv("RIVET_TEST_NETNS");
	int home = open("/proc/self/ns/net", O_RDONLY);

	dice = seed;
	signal(SIGTERM, note_signal);
	signal(SIGUSR1, note_signal);
	signal(SIGUSR2, note_signal);
	open_device(seed % 3 == 0);
	if (netns) {
		start_worker();
		enter_namespace(open(netns, O_RDONLY));
	}

	noise = region_create(2 * LONGEST);
	for (uint64_t *word = noise->addr; (void *)word < noise->addr + noise->length; word++)
		*word = random_next(&dice);
	for (struct stream *s = streams; s < streams + STREAMS; s++) {
		s->pair = (struct pair){
			.send_depth = SEND_REQUESTS, .recv_depth = 1, .timeout = 14,
		};
		pair_create(&s->pair);
		s->mr = region_create(sizeof(*s->at));
		s->at = s->mr->addr;
	}
	enter_namespace(home);
}

/* Returns how many streams have failed. */
static int turn(int signal)
{
	struct stream *s;
	int failed = 0;

	for (s = streams; s < streams + STREAMS; s++)
		post(s, signal);
	if (signal)
		take_away(streams, signal);
	for (s = streams + !!signal; s < streams + STREAMS; s++) {
		if (!s->failed)
			collect(s);
		failed += s->failed;
	}
	return failed;
}

static void begin(void)
{
	set_up();
	CHECK_EQ(turn(0), 0);
	puts("ready");
}

static void until_something_goes(void)
{
	begin();
	while (!told)
		if (turn(0)) {
			expect_event(IBV_EVENT_DEVICE_FATAL, NULL);
			return;
		}
	/* The other stream must not notice. */
	if (told != SIGTERM)
		CHECK_EQ(turn(told), 0);
}

static void through_failures(void)
{
	begin();
	while (!told) {
		failures += turn(0);
		for (struct stream *s = streams; s < streams + STREAMS; s++)
			if (s->failed)
				WAIT_UNTIL(!pair_reconnect(&s->pair, random_next(&dice)));
	}
	printf("%llu %llu %llu\n", (unsigned long long)messages, (unsigned long long)bytes,
	       (unsigned long long)failures);
}

const struct test_case cases[] = {
	CASE(until_something_goes),
	CASE(through_failures),
	{}
};
