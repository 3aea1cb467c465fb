// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * One thread stops inside a post or a poll, and the others go on. It stops on a
 * trap: a page of its arguments, or of the CQ, whose fault handler waits for the thaw.
 */
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>

#include "ledger.h"
#include "rivet.h"

#define DEPTH	4
#define LAPS	(1 + scaled(3))

enum victim { SEND_LIST, SEND_INLINE, RECV, SRQ_RECV };

static struct pair pair;
static struct ledger ledger;

static struct {
	char *page;		/* the page before it is ordinary memory */
	size_t size;
	void (*wait)(void);
	atomic_bool sprung;
	sem_t thaw;
	pthread_t thread;
} trap;

static void wait_for_thaw(void)
{
	CHECK_OK(sem_wait(&trap.thaw));
}

static void on_fault(int signal, siginfo_t *info, void *unused)
{
	(void)unused;
	if ((size_t)((char *)info->si_addr - trap.page) >= trap.size)
		FAIL("signal %d at %p", signal, info->si_addr);
	CHECK_OK(mprotect(trap.page, trap.size, PROT_READ | PROT_WRITE));
	trap.sprung = true;
	trap.wait();
}

static void set_up(unsigned int depth, bool use_srq)
{
	struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO };

	trap.size = sysconf(_SC_PAGESIZE);
	trap.page = aligned_alloc(trap.size, 2 * trap.size);
	CHECK(trap.page);
	trap.page += trap.size;
	trap.wait = wait_for_thaw;
	CHECK_OK(sem_init(&trap.thaw, 0, 0));
	CHECK_OK(sigaction(SIGSEGV, &action, NULL));

	open_device(false);
	pair = (struct pair){
		.send_depth = depth,
		.recv_depth = depth,
		.use_srq = use_srq,
	};
	pair_create(&pair);
}

static void freeze(void *(*call)(void *), void *arg)
{
	trap.sprung = false;
	CHECK_OK(mprotect(trap.page, trap.size, PROT_NONE));
	trap.thread = start_thread(call, arg);
	WAIT_UNTIL(trap.sprung);
}

/* Returns what the frozen call returned. */
static long thaw(void)
{
	void *result;

	CHECK_OK(sem_post(&trap.thaw));
	CHECK_OK(pthread_join(trap.thread, &result));
	return (long)result;
}

static void *call_post_send(void *wr)
{
	return (void *)(long)pair_post_send(&pair, wr);
}

static void *call_post_recv(void *wr)
{
	return (void *)(long)pair_post_recv(&pair, wr);
}

static void *call_poll(void *wc)
{
	return (void *)(long)ibv_poll_cq(pair.cq, 2, wc);
}

/* Copies an array so that its last element is on the trap. */
static void *end_on_trap(const void *array, size_t count, size_t size)
{
	return memcpy(trap.page - (count - 1) * size, array, count * size);
}

static struct rivet_ring *ring_of(enum victim victim)
{
	if (victim == SRQ_RECV)
		return &((struct rivet_srq *)pair.srq)->ring->ring;
	if (victim == RECV)
		return &((struct rivet_qp *)pair.receiver)->rq;
	return &((struct rivet_qp *)pair.sender)->sq;
}

/* Returns the state word of the slot that the frozen thread holds. */
static atomic_ullong *freeze_post(enum victim victim, unsigned int id)
{
	struct rivet_ring *ring = ring_of(victim);
	atomic_ullong *state = &ring->state[rivet_pos_index(ring->next)];
	static struct send send;
	static struct recv recv;

	if (victim == RECV || victim == SRQ_RECV) {
		ledger_recv(&ledger, id, &recv);
		recv.wr.sg_list = end_on_trap(recv.sge, recv.wr.num_sge,
					      sizeof(*recv.sge));
		freeze(call_post_recv, &recv.wr);
	} else if (victim == SEND_LIST) {
		ledger_send(&ledger, id, &send);
		send.wr.send_flags &= ~IBV_SEND_INLINE;
		send.wr.sg_list = end_on_trap(send.sge, send.wr.num_sge,
					      sizeof(*send.sge));
		freeze(call_post_send, &send.wr);
	} else {
		struct ibv_sge *last;

		ledger_send(&ledger, id, &send);
		send.wr.send_flags |= IBV_SEND_INLINE;
		for (last = &send.sge[send.wr.num_sge - 1]; !last->length; last--)
			;
		last->addr = (uintptr_t)end_on_trap((void *)(uintptr_t)last->addr,
						    last->length, 1);
		freeze(call_post_send, &send.wr);
	}

	CHECK_EQ(*state & RIVET_SLOT_TAG_MASK, RIVET_SLOT_BUSY);
	return state;
}

static void finish_round(unsigned int messages)
{
	struct ibv_wc wc;

	/* A request that was queued twice would meet this one's other half. */
	ledger_exchange(&ledger, &pair, messages);
	CHECK_EQ(ibv_poll_cq(pair.cq, 1, &wc), 0);
	ledger_close(&ledger, messages + 1);
}

/*
 * @passing messages complete while the post is frozen, and @queued more
 * requests wait in its ring at the thaw.
 */
static void post_round(enum victim victim, unsigned int passing,
		       unsigned int queued, bool resize)
{
	bool sends = victim == SEND_LIST || victim == SEND_INLINE;
	unsigned int id, frozen = passing + queued;

	ledger_create(&ledger, frozen + 2);
	freeze_post(victim, frozen);

	for (id = 0; id < passing; id++)
		ledger_exchange(&ledger, &pair, id);
	for (; id < frozen; id++)
		(sends ? ledger_post_send : ledger_post_recv)(&ledger, &pair, id);
	if (resize) {
		CHECK_OK(pair_resize_srq(&pair, 3 * DEPTH));
		if (passing % 2)
			CHECK_OK(pair_resize_srq(&pair, DEPTH));
	}
	CHECK_OK(thaw());

	for (id = passing; id <= frozen; id++)
		(sends ? ledger_post_recv : ledger_post_send)(&ledger, &pair, id);
	ledger_collect(&ledger, &pair, 2 * (queued + 1));
	finish_round(frozen + 1);
	if (resize)
		CHECK_OK(pair_resize_srq(&pair, DEPTH));
}

/* The thaw comes at every position of several laps, the ring empty and full. */
static void frozen_post(enum victim victim, bool resize)
{
	unsigned int passing;

	set_up(DEPTH, victim == SRQ_RECV);
	for (passing = 0; passing <= LAPS * (DEPTH + 1); passing++) {
		post_round(victim, passing, 0, resize);
		post_round(victim, passing, DEPTH - 1, resize);
	}
	pair_destroy(&pair);
}

static void send_in_its_scatter_list(void)
{
	frozen_post(SEND_LIST, false);
}

static void send_in_its_inline_data(void)
{
	frozen_post(SEND_INLINE, false);
}

static void recv_in_its_scatter_list(void)
{
	frozen_post(RECV, false);
}

static void srq_recv_in_its_scatter_list(void)
{
	frozen_post(SRQ_RECV, false);
}

static void srq_recv_across_resizes(void)
{
	frozen_post(SRQ_RECV, true);
}

static atomic_ullong *watched;

static void wait_until_passed(void)
{
	while ((*watched & RIVET_SLOT_TAG_MASK) == RIVET_SLOT_BUSY)
		;
}

/* The post that fills an SRQ goes on while the kernel still moves the others. */
static void srq_recv_thawed_during_resize(void)
{
	const unsigned int depth = 16384;
	struct ibv_recv_wr empty = {};
	unsigned int round, i;
	struct rivet_ring *ring;

	set_up(depth, true);
	trap.wait = wait_until_passed;
	ledger_create(&ledger, 1);

	for (round = 0; round < scaled(10); round++) {
		for (i = 0; i < depth - 1; i++)
			CHECK_OK(pair_post_recv(&pair, &empty));
		ring = ring_of(SRQ_RECV);
		watched = &ring->state[rivet_pos_index(ring->next)];
		freeze_post(SRQ_RECV, 0);

		CHECK_OK(pair_resize_srq(&pair, depth));
		CHECK_OK(thaw());
		CHECK_EQ(pair_post_recv(&pair, &empty), ENOMEM);

		pair_destroy(&pair);
		pair_create(&pair);
	}
}

/* A CQ of this size keeps its releases on another page than its count of polled entries. */
#define POLLED_CQE 127

/* The poll stops when it has copied the next completion, and has not claimed it yet. */
static void freeze_poll(struct ibv_wc *wc)
{
	const struct rivet_cq *cq = (struct rivet_cq *)pair.cq;
	uintptr_t release = (uintptr_t)&cq->ring->releases[cq->ctl->consumed & cq->ring->mask];

	trap.page = (char *)(release & -trap.size);
	CHECK(trap.page != (char *)cq->ctl);
	freeze(call_poll, wc);
}

/*
 * The frozen poll has copied one completion, and others take it meanwhile. It
 * must return just the @waiting ones that are there at the thaw.
 */
static void poll_round(unsigned int passing, bool waiting, bool resize)
{
	unsigned int id = 0;
	struct ibv_wc wc[2];

	ledger_create(&ledger, passing + 3);
	ledger_post_recv(&ledger, &pair, id);
	ledger_post_send(&ledger, &pair, id);
	freeze_poll(wc);
	ledger_collect(&ledger, &pair, 2);

	for (id++; id <= passing; id++)
		ledger_exchange(&ledger, &pair, id);
	if (waiting) {
		ledger_post_recv(&ledger, &pair, id);
		ledger_post_send(&ledger, &pair, id++);
	}
	if (resize) {
		CHECK_OK(ibv_resize_cq(pair.cq, 1000));
		CHECK_OK(ibv_resize_cq(pair.cq, POLLED_CQE));
	}

	CHECK_EQ(thaw(), waiting ? 2 : 0);
	if (waiting) {
		ledger_record(&ledger, &wc[0]);
		ledger_record(&ledger, &wc[1]);
	}
	finish_round(id);
}

/* Two completions that nobody else took are still the frozen poll's. */
static void undisturbed_poll_round(bool resize)
{
	struct ibv_wc wc[2];

	ledger_create(&ledger, 2);
	ledger_post_recv(&ledger, &pair, 0);
	ledger_post_send(&ledger, &pair, 0);
	freeze_poll(wc);
	if (resize)
		CHECK_OK(ibv_resize_cq(pair.cq, 500));
	CHECK_EQ(thaw(), 2);
	ledger_record(&ledger, &wc[0]);
	ledger_record(&ledger, &wc[1]);
	finish_round(1);
}

static void frozen_poll(bool resize)
{
	const unsigned int messages_a_lap = (POLLED_CQE + 1) / 2;

	set_up(POLLED_CQE / 2, false);
	CHECK_EQ(pair.cq->cqe, POLLED_CQE);
	/* The thaw comes just before, at and behind the place of the freeze, in several laps. */
	for (unsigned int lap = 0; lap <= LAPS; lap++) {
		unsigned int same_place = lap * messages_a_lap;

		for (unsigned int passing = lap ? same_place - 3 : 0; passing < same_place + 2;
		     passing++) {
			poll_round(passing, false, resize);
			poll_round(passing, true, resize);
		}
	}
	undisturbed_poll_round(resize);
	pair_destroy(&pair);
}

static void poll_between_two_entries(void)
{
	frozen_poll(false);
}

static void poll_across_resizes(void)
{
	frozen_poll(true);
}

const struct test_case cases[] = {
	CASE(send_in_its_scatter_list),
	CASE(send_in_its_inline_data),
	CASE(recv_in_its_scatter_list),
	CASE(srq_recv_in_its_scatter_list),
	CASE(srq_recv_across_resizes),
	CASE(srq_recv_thawed_during_resize),
	CASE(poll_between_two_entries),
	CASE(poll_across_resizes),
	{}
};
