// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What a CPU sees of memory while the adapter writes it. */
#include "fixture.h"

#define MAX_LENGTH	(256 * KIB)

static struct pair pair = { .send_depth = 16, .recv_depth = 1 };

static struct {
	uint8_t *start;
	size_t length;
	unsigned int rounds;
	atomic_uint seen;
} sink;

static uint8_t byte_of(unsigned int round)
{
	return 1 + round % 255;
}

/* From the back, where a copy that is still under way would show. */
static void *watch_last_byte(void *unused)
{
	_Atomic uint8_t *last = (void *)&sink.start[sink.length - 1];
	unsigned int round;
	size_t i;

	for (round = 0; round < sink.rounds; round++) {
		while (atomic_load_explicit(last, memory_order_acquire) != byte_of(round))
			;
		for (i = sink.length; i--;)
			if (sink.start[i] != byte_of(round))
				FAIL("byte %zu of %zu came after the last", i, sink.length);
		sink.seen = round + 1;
	}
	return unused;
}

static void watch_writes(size_t length, unsigned int rounds)
{
	/* Of the source and the sink. Some put the last byte first on a page. */
	static const size_t offsets[][2] = {
		{ 0, 0 }, { 1, 0 }, { 0, 3072 }, { 7, 4093 }, { 4095, 61 },
	};
	struct ibv_mr *source, *target;
	unsigned int i, round;

	open_device(false);
	pair_create(&pair);
	source = region_create(MAX_LENGTH);
	target = region_create(MAX_LENGTH);
	alarm(3 * patience());

	for (i = 0; i < COUNT_OF(offsets); i++) {
		struct ibv_sge from = region_sge(source, offsets[i][0], length);
		struct ibv_send_wr wr = write_request(&from, target, offsets[i][1]);
		pthread_t watcher;

		memset(target->addr, 0, MAX_LENGTH);
		sink.start = (uint8_t *)target->addr + offsets[i][1];
		sink.length = length;
		sink.rounds = scaled(rounds);
		sink.seen = 0;
		watcher = start_thread(watch_last_byte, NULL);

		wr.send_flags = IBV_SEND_SIGNALED;
		for (round = 0; round < sink.rounds; round++) {
			memset((char *)source->addr + offsets[i][0], byte_of(round), length);
			CHECK_OK(pair_post_send(&pair, &wr));
			CHECK_EQ(pair_wait(&pair).status, IBV_WC_SUCCESS);
			WAIT_UNTIL(sink.seen > round);
		}
		CHECK_OK(pthread_join(watcher, NULL));
	}
}

static void last_byte_of_a_short_write_lands_last(void)
{
	watch_writes(61, 80);
}

static void last_byte_beyond_the_mtu_lands_last(void)
{
	watch_writes(PATH_MTU + 1, 80);
}

static void last_byte_beyond_64_kib_lands_last(void)
{
	watch_writes(64 * KIB + 1, 40);
}

static void last_byte_of_a_long_odd_write_lands_last(void)
{
	watch_writes(192 * KIB - 5, 20);
}

/* The CPU counts in a word's upper half, and the adapter in its lower half. */
#define CPU_STEP (1ULL << 32)

static atomic_ullong *word;
static atomic_bool stop;

/* Each burst ends with a step of the adapter, so that a compare can match too. */
static void *count_on_cpu(void *total)
{
	uint64_t state = seed;
	unsigned int burst;
	uint32_t steps;

	while (!stop) {
		for (burst = random_below(&state, 2000); burst; burst--) {
			*word += CPU_STEP;
			*(uint64_t *)total += CPU_STEP;
		}
		for (steps = *word; (uint32_t)*word == steps && !stop;)
			;
	}
	return NULL;
}

/* Returns what the word held. */
static uint64_t post_atomic(const struct ibv_mr *mr, enum ibv_wr_opcode opcode,
			    uint64_t compare_add, uint64_t swap)
{
	struct ibv_sge result = region_sge(mr, 512, sizeof(uint64_t));
	struct ibv_send_wr wr = {
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &result,
		.num_sge = 1,
		.wr.atomic = { (uintptr_t)word, compare_add, swap, mr->rkey },
	};

	CHECK_OK(pair_post_send(&pair, &wr));
	CHECK_EQ(pair_wait(&pair).status, IBV_WC_SUCCESS);
	return *(uint64_t *)(uintptr_t)result.addr;
}

/* It goes on until the CPU has come between the adapter's steps many times. */
static void count_on_both(enum ibv_wr_opcode opcode)
{
	uint64_t cpu_total = 0, adapter_total = 0, expected = 0;
	unsigned int interleaved = 0;
	struct ibv_mr *mr;
	pthread_t thread;

	open_device(false);
	pair_create(&pair);
	mr = region_create(KIB);
	word = mr->addr;
	thread = start_thread(count_on_cpu, &cpu_total);

	alarm(3 * patience());
	while (interleaved < scaled(600) || adapter_total < scaled(100)) {
		bool adds = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
		uint64_t old = post_atomic(mr, opcode, adds ? 1 : expected, expected + 1);
		bool stepped = adds || old == expected;

		CHECK_EQ(old % CPU_STEP, adapter_total);
		interleaved += old != expected;
		adapter_total += stepped;
		expected = old + stepped;
	}

	stop = true;
	CHECK_OK(pthread_join(thread, NULL));
	CHECK_EQ(*word, cpu_total + adapter_total);
}

static void fetch_and_add_is_atomic_against_a_cpu(void)
{
	count_on_both(IBV_WR_ATOMIC_FETCH_AND_ADD);
}

static void compare_and_swap_is_atomic_against_a_cpu(void)
{
	count_on_both(IBV_WR_ATOMIC_CMP_AND_SWP);
}

const struct test_case cases[] = {
	CASE(last_byte_of_a_short_write_lands_last),
	CASE(last_byte_beyond_the_mtu_lands_last),
	CASE(last_byte_beyond_64_kib_lands_last),
	CASE(last_byte_of_a_long_odd_write_lands_last),
	CASE(fetch_and_add_is_atomic_against_a_cpu),
	CASE(compare_and_swap_is_atomic_against_a_cpu),
	{}
};
