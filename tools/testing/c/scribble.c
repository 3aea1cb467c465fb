// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A program overwrites its own rings. It gets the error that the ABI promises,
 * it can still destroy everything, and a bystander notices nothing.
 */
#include <sys/ioctl.h>

#include "bystander.h"
#include "ledger.h"
#include "rivet.h"

#define DEPTH	7
#define WR_ID	0x5c

static struct pair pair = { .send_depth = DEPTH, .recv_depth = DEPTH };

static void set_up(bool polling)
{
	bystander_start();
	open_device(polling);
}

static struct rivet_qp *sender(void)
{
	return (struct rivet_qp *)pair.sender;
}

static struct rivet_cq *cq(void)
{
	return (struct rivet_cq *)pair.cq;
}

static struct rivet_ring *recv_ring(void)
{
	if (pair.srq)
		return &((struct rivet_srq *)pair.srq)->ring->ring;
	return &((struct rivet_qp *)pair.receiver)->rq;
}

static void ring_doorbell(const struct ibv_qp *qp)
{
	CHECK_OK(ioctl(to_context(context)->doorbell_fd, RIVET_IOCTL_DOORBELL,
		       (unsigned long)qp->qp_num));
}

/* Posts an entry that the provider would never write. */
static void post_entry(struct rivet_ring *ring, const void *entry, size_t size)
{
	struct rivet_claim claim;

	CHECK_OK(rivet_ring_claim(ring, &claim));
	memcpy(claim.entry, entry, size);
	CHECK(rivet_ring_commit(&claim));
}

static void post_empty_send(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };

	CHECK_OK(pair_post_send(&pair, &wr));
}

static void expect(const struct ibv_qp *qp, uint64_t wr_id, enum ibv_wc_status status)
{
	struct ibv_wc wc = pair_wait(&pair);

	CHECK_EQ(wc.status, status);
	CHECK_EQ(wc.qp_num, qp->qp_num);
	CHECK_EQ(wc.wr_id, wr_id);
}

static void malformed_sends_fail_their_qp(void)
{
	/* All but the first differ from it, an empty write, in one respect. */
	static const struct rivet_swqe entries[] = {
		{ .flags = RIVET_SEND_SIGNALED },
		{ .opcode = IBV_WR_TSO },
		{ .opcode = UINT8_MAX },
		{ .count = MAX_SGE + 1 },
		{ .count = UINT16_MAX },
		{ .flags = RIVET_SEND_INLINE, .count = MAX_INLINE + 1 },
		{ .flags = RIVET_SEND_INLINE, .count = UINT16_MAX },
		{ .flags = RIVET_SEND_INLINE, .opcode = IBV_WR_RDMA_READ },
		{ .flags = 0x80 },
		{ .rdma.reserved = 1 },
	};
	size_t i;

	set_up(false);
	for (i = 0; i < COUNT_OF(entries); i++) {
		struct rivet_swqe entry = entries[i];

		printf("entry %zu\n", i);
		pair_create(&pair);
		entry.wr_id = WR_ID;
		post_entry(&sender()->sq, &entry, sizeof(entry));
		ring_doorbell(pair.sender);
		expect(pair.sender, WR_ID, i ? IBV_WC_LOC_QP_OP_ERR : IBV_WC_SUCCESS);
		CHECK_EQ(state_of(pair.sender), i ? IBV_QPS_ERR : IBV_QPS_RTS);
		CHECK_EQ(state_of(pair.receiver), IBV_QPS_RTS);
		pair_destroy(&pair);
	}
	bystander_stop();
}

static void malformed_receives_fail_their_qp(void)
{
	static const uint8_t counts[] = { MAX_SGE + 1, UINT8_MAX };
	size_t i;

	set_up(false);
	for (i = 0; i < 2 * COUNT_OF(counts); i++) {
		struct rvt_rwqe entry = { .wr_id = WR_ID, .num_sge = counts[i / 2] };

		pair.use_srq = i % 2;
		pair_create(&pair);
		post_entry(recv_ring(), &entry, sizeof(entry));
		post_empty_send();
		expect(pair.receiver, WR_ID, IBV_WC_LOC_QP_OP_ERR);
		expect(pair.sender, 0, IBV_WC_REM_OP_ERR);
		CHECK_EQ(state_of(pair.receiver), IBV_QPS_ERR);
		pair_destroy(&pair);
	}
	bystander_stop();
}

/* With a byte of data, on a connection that has carried a message, the send starts a run. */
static void malformed_receive_fails_its_qp_in_a_run(void)
{
	struct rvt_rwqe entry = { .wr_id = WR_ID, .num_sge = MAX_SGE + 1 };
	struct ibv_recv_wr recv = {};
	struct ibv_sge byte = { .addr = (uintptr_t)&entry, .length = 1 };
	struct ibv_send_wr send = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_INLINE,
		.sg_list = &byte,
	};

	set_up(false);
	pair_create(&pair);
	CHECK_OK(pair_post_recv(&pair, &recv));
	CHECK_OK(pair_post_send(&pair, &send));
	expect(pair.receiver, 0, IBV_WC_SUCCESS);

	post_entry(recv_ring(), &entry, sizeof(entry));
	send.num_sge = 1;
	CHECK_OK(pair_post_send(&pair, &send));
	expect(pair.receiver, WR_ID, IBV_WC_LOC_QP_OP_ERR);
	expect(pair.sender, 0, IBV_WC_REM_OP_ERR);
	pair_destroy(&pair);
	bystander_stop();
}

/* What a new ring's first slot can never hold. */
static const uint64_t impossible_states[] = {
	RIVET_SLOT_SEALED,
	RIVET_POS_FIRST << RIVET_SLOT_POS_SHIFT,
	RIVET_POS_FIRST << RIVET_SLOT_POS_SHIFT | RIVET_SLOT_PASSED,
	2 * RIVET_POS_FIRST << RIVET_SLOT_POS_SHIFT | RIVET_SLOT_READY,
	UINT64_MAX,
};

static void impossible_send_slot_is_fatal(void)
{
	size_t i;

	set_up(false);
	for (i = 0; i < COUNT_OF(impossible_states); i++) {
		pair_create(&pair);
		sender()->sq.state[0] = impossible_states[i];
		ring_doorbell(pair.sender);
		expect_event(IBV_EVENT_QP_FATAL, pair.sender);
		CHECK_EQ(state_of(pair.sender), IBV_QPS_ERR);
		pair_destroy(&pair);
	}
	bystander_stop();
}

static void impossible_recv_slot_is_fatal(void)
{
	size_t i;

	set_up(false);
	for (i = 0; i < COUNT_OF(impossible_states); i++) {
		pair_create(&pair);
		recv_ring()->state[0] = impossible_states[i];
		post_empty_send();
		if (pair.srq)
			expect_event(IBV_EVENT_SRQ_ERR, pair.srq);
		expect_event(IBV_EVENT_QP_FATAL, pair.receiver);
		expect(pair.sender, 0, IBV_WC_REM_OP_ERR);
		CHECK_EQ(state_of(pair.receiver), IBV_QPS_ERR);
		pair_destroy(&pair);
	}
	bystander_stop();
}

static void impossible_srq_slot_is_fatal(void)
{
	pair.use_srq = true;
	impossible_recv_slot_is_fatal();
}

/* The kernel looks at the counter when it believes that the CQ is full. */
static void wild_consumed_counter_overruns_the_cq(void)
{
	static const uint64_t counters[] = { 1000, 1U << 31, UINT64_MAX };
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED };
	size_t i;
	int n;

	set_up(false);
	for (i = 0; i < COUNT_OF(counters); i++) {
		pair_create(&pair);
		for (n = 0; n < pair.cq->cqe; n++) {
			CHECK_OK(pair_post_send(&pair, &wr));
			expect(pair.sender, 0, IBV_WC_SUCCESS);
		}
		cq()->ctl->consumed = counters[i];
		CHECK_OK(pair_post_send(&pair, &wr));
		expect_event(IBV_EVENT_CQ_ERR, pair.cq);
		expect_event(IBV_EVENT_QP_FATAL, pair.sender);
		CHECK_EQ(ibv_resize_cq(pair.cq, 1), EINVAL);
		CHECK_OK(ibv_resize_cq(pair.cq, 1000));
		pair_destroy(&pair);
	}
	bystander_stop();
}

/* The kernel keeps its own, and writes these anew with each message. */
static void wild_heads_and_tails_change_nothing(void)
{
	const unsigned int messages = 10 * DEPTH;
	uint64_t state = seed;
	struct ledger ledger;
	unsigned int id;
	int srq;

	set_up(false);
	for (srq = 0; srq < 2; srq++) {
		pair.use_srq = srq;
		pair_create(&pair);
		ledger_create(&ledger, messages);
		for (id = 0; id < messages; id++) {
			uint32_t wild = random_next(&state) | 0x100;

			*sender()->sq.head = wild;
			*sender()->sq.tail = wild;
			*recv_ring()->head = wild;
			*recv_ring()->tail = wild;
			cq()->first.queue->head.val = wild;
			cq()->first.queue->tail.val = wild;
			ledger_exchange(&ledger, &pair, id);
		}
		ledger_close(&ledger, messages);
		pair_destroy(&pair);
	}
	bystander_stop();
}

static struct {
	struct rivet_mapping maps[4];
	unsigned int count;
	atomic_bool stop;
	atomic_bool started;
} victim;

/* Small numbers and flipped bits get further into the kernel than noise does. */
static void scribble_once(uint64_t *state)
{
	const struct rivet_mapping *map = &victim.maps[random_below(state, victim.count)];
	atomic_uint *word = map->base;

	word += random_below(state, map->length / sizeof(*word));
	switch (random_below(state, 4)) {
	case 0:
		*word = random_next(state);
		break;
	case 1:
		*word = (int)random_below(state, 10) - 1;
		break;
	case 2:
		*word ^= 1U << random_below(state, 32);
		break;
	default:
		*word += random_below(state, 2) ? 4 : -4;
	}
}

static void *keep_scribbling(void *state)
{
	unsigned int pause, longest = 1U << random_below(state, 14);

	victim.started = true;
	while (!victim.stop) {
		scribble_once(state);
		for (pause = random_below(state, longest); pause && !victim.stop; pause--)
			;
	}
	return NULL;
}

/* Any call may fail, but each must return. Long requests keep a worker busy. */
static void use_pair(const struct ibv_mr *mr, uint64_t *state)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
	};
	size_t half = mr->length / 2;
	struct ibv_sge from = region_sge(mr, 0, random_below(state, 32) ? 64 : half);
	struct ibv_sge to = region_sge(mr, half, half);
	struct ibv_send_wr send = write_request(&from, mr, half);
	struct ibv_recv_wr recv = { .sg_list = &to, .num_sge = 1 };
	struct ibv_wc wc[4];

	send.opcode = opcodes[random_below(state, COUNT_OF(opcodes))];
	send.send_flags = IBV_SEND_SIGNALED;
	if (!random_below(state, 3))
		send.send_flags |= IBV_SEND_INLINE;

	pair_post_recv(&pair, &recv);
	pair_post_send(&pair, &send);
	ring_doorbell(pair.sender);
	ibv_req_notify_cq(pair.cq, 0);
	CHECK(ibv_poll_cq(pair.cq, COUNT_OF(wc), wc) <= (int)COUNT_OF(wc));
}

/* Returns whether the kernel saw enough of it to fail a QP. */
static bool scribble_round(const struct ibv_mr *mr, uint64_t state)
{
	uint64_t thread_state = random_next(&state);
	pthread_t thread;
	bool failed;
	int i;

	pair.use_srq = random_below(&state, 2);
	pair_create(&pair);
	victim.count = 0;
	victim.maps[victim.count++] = sender()->map;
	victim.maps[victim.count++] = ((struct rivet_qp *)pair.receiver)->map;
	victim.maps[victim.count++] = cq()->first.gen.map;
	if (pair.srq)
		victim.maps[victim.count++] = ((struct rivet_srq *)pair.srq)->first.gen.map;

	victim.stop = false;
	victim.started = false;
	thread = start_thread(keep_scribbling, &thread_state);
	WAIT_UNTIL(victim.started);
	for (i = 0; i < 100; i++) {
		use_pair(mr, &state);
		scribble_once(&state);
	}

	/* These walk the rings too. The first mappings stay valid through them. */
	ibv_resize_cq(pair.cq, 1 + random_below(&state, 64));
	if (pair.srq)
		pair_resize_srq(&pair, 1 + random_below(&state, 2 * DEPTH));
	use_pair(mr, &state);
	failed = state_of(pair.sender) == IBV_QPS_ERR ||
		 state_of(pair.receiver) == IBV_QPS_ERR;
	set_state(pair.sender, random_below(&state, 2) ? IBV_QPS_ERR : IBV_QPS_RESET);
	set_state(pair.receiver, random_below(&state, 2) ? IBV_QPS_ERR : IBV_QPS_RESET);

	victim.stop = true;
	CHECK_OK(pthread_join(thread, NULL));
	pair_destroy(&pair);
	return failed;
}

static void scribble_at_random(bool polling)
{
	unsigned int round, failures = 0;
	struct ledger ledger;
	struct ibv_mr *mr;

	set_up(polling);
	mr = region_create(6 * MIB);
	for (round = 0; another_round(round, 100); round++)
		failures += scribble_round(mr, seed << 32 | round);
	CHECK(failures);
	printf("figures: %u rounds, of which %u failed a QP\n", round, failures);

	/* The context is as good as ever. */
	pair_create(&pair);
	ledger_create(&ledger, 1);
	ledger_exchange(&ledger, &pair, 0);
	ledger_close(&ledger, 1);
	bystander_stop();
}

static void random_writes_under_a_running_engine(void)
{
	scribble_at_random(false);
}

static void random_writes_in_polling_mode(void)
{
	scribble_at_random(true);
}

const struct test_case cases[] = {
	CASE(malformed_sends_fail_their_qp),
	CASE(malformed_receives_fail_their_qp),
	CASE(malformed_receive_fails_its_qp_in_a_run),
	CASE(impossible_send_slot_is_fatal),
	CASE(impossible_recv_slot_is_fatal),
	CASE(impossible_srq_slot_is_fatal),
	CASE(wild_consumed_counter_overruns_the_cq),
	CASE(wild_heads_and_tails_change_nothing),
	CASE(random_writes_under_a_running_engine),
	CASE(random_writes_in_polling_mode),
	{}
};
