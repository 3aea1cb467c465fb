// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The completion ring: overrun, purging, arming and resizing. */
#include "fixture.h"

struct fixture {
	struct rivet_cq *cq;
	struct ib_qp qps[2];
	struct rivet_slots slots[2];
	int events;
	int errors;
};

static void count_event(struct ib_cq *cq, void *context)
{
	struct fixture *f = context;

	f->events++;
}

static void count_error(struct ib_event *event, void *context)
{
	struct fixture *f = context;

	f->errors += event->event == IB_EVENT_CQ_ERR;
}

static struct fixture *kernel_cq(struct kunit *test, u32 cqe)
{
	struct fixture *f = rivet_test_alloc(test, sizeof(*f));

	f->cq = rivet_test_cq(test, cqe);
	f->cq->ibcq.comp_handler = count_event;
	f->cq->ibcq.event_handler = count_error;
	f->cq->ibcq.cq_context = f;
	f->qps[0].qp_num = 16;
	f->qps[1].qp_num = 17;
	return f;
}

/* Makes a kernel CQ act as a program's. A program's entries are smaller, so they fit the ring. */
static struct fixture *user_cq(struct kunit *test, u32 cqe)
{
	struct fixture *f = kernel_cq(test, cqe);

	BUILD_BUG_ON(sizeof(struct ib_uverbs_wc) > sizeof(struct ib_wc));
	f->cq->user = true;
	return f;
}

/* Adds a completion with wr_id @id: for the first QP if @id is even, and else for the second. */
static bool push_as(struct fixture *f, u64 id, enum ib_wc_status status,
		    bool solicited)
{
	struct ib_wc wc = { .wr_id = id, .status = status, .qp = &f->qps[id & 1] };
	bool pushed;

	rivet_section_enter();
	pushed = rivet_cq_push(f->cq, &wc, solicited, &f->slots[id & 1],
			       ++f->slots[id & 1].retired);
	rivet_section_exit();
	if (f->cq->has_listener)
		flush_work(&f->cq->notify_work);
	return pushed;
}

static bool push(struct fixture *f, u64 id)
{
	return push_as(f, id, IB_WC_SUCCESS, false);
}

static void fill(struct kunit *test, struct fixture *f, u64 count)
{
	u64 id;

	for (id = 1; id <= count; id++)
		KUNIT_ASSERT_TRUE(test, push(f, id));
}

/* Polls one completion and returns its wr_id, or 0 if there is none. */
static u64 take(struct fixture *f)
{
	struct ib_wc wc;

	return rivet_cq_poll(&f->cq->ibcq, 1, &wc) ? wc.wr_id : 0;
}

static void expect_exactly(struct kunit *test, struct fixture *f, u64 count)
{
	u64 id;

	for (id = 1; id <= count; id++)
		KUNIT_EXPECT_EQ(test, take(f), id);
	KUNIT_EXPECT_EQ(test, take(f), 0);
}

static void sizes_round_up_and_have_limits(struct kunit *test)
{
	struct rivet_cq *cq = rivet_test_alloc(test, sizeof(*cq));

	KUNIT_EXPECT_EQ(test, rivet_test_cq(test, 1)->ibcq.cqe, 1);
	KUNIT_EXPECT_EQ(test, rivet_test_cq(test, 7)->ibcq.cqe, 7);
	KUNIT_EXPECT_EQ(test, rivet_test_cq(test, 8)->ibcq.cqe, 15);
	KUNIT_EXPECT_EQ(test, rivet_cq_init(cq, &rivet_test_kernel, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, rivet_cq_init(cq, &rivet_test_kernel, 4194304), -EINVAL);
}

static void order_holds_when_the_counters_wrap(struct kunit *test)
{
	struct fixture *f = kernel_cq(test, 3);
	int lap;

	f->cq->produced = 0xfffffff8;
	f->cq->consumed = 0xfffffff8;
	f->cq->ctl->consumed = 0xfffffff8;
	for (lap = 0; lap < 6; lap++) {
		fill(test, f, 3);
		expect_exactly(test, f, 3);
	}
	KUNIT_EXPECT_EQ(test, f->errors, 0);
}

static void an_overrun_is_reported_once_and_lasts(struct kunit *test)
{
	struct fixture *f = kernel_cq(test, 3);

	fill(test, f, 3);
	KUNIT_EXPECT_EQ(test, f->errors, 0);
	KUNIT_EXPECT_FALSE(test, push(f, 4));
	expect_exactly(test, f, 3);
	KUNIT_EXPECT_FALSE(test, push(f, 5));
	KUNIT_EXPECT_EQ(test, f->errors, 1);
}

static void a_counter_ahead_of_the_kernel_is_an_overrun(struct kunit *test)
{
	struct fixture *f = user_cq(test, 3);

	fill(test, f, 3);
	f->cq->ctl->consumed = 4;
	KUNIT_EXPECT_FALSE(test, push(f, 4));
	KUNIT_EXPECT_EQ(test, f->errors, 1);
}

static void a_purge_takes_one_qps_completions(struct kunit *test)
{
	struct fixture *f = kernel_cq(test, 7);

	fill(test, f, 5);
	expect_exactly(test, f, 5);
	fill(test, f, 5);
	rivet_cq_purge(f->cq, &f->qps[1]);
	KUNIT_EXPECT_EQ(test, take(f), 2);
	KUNIT_EXPECT_EQ(test, take(f), 4);
	KUNIT_EXPECT_EQ(test, take(f), 0);

	fill(test, f, 7);
	expect_exactly(test, f, 7);
}

static void a_purge_reaches_the_end_of_a_long_queue(struct kunit *test)
{
	struct fixture *f = kernel_cq(test, 5000);
	u64 id;

	f->cq->has_listener = false;
	fill(test, f, 5000);
	rivet_cq_purge(f->cq, &f->qps[0]);
	for (id = 1; id < 5000; id += 2)
		KUNIT_ASSERT_EQ(test, take(f), id);
	KUNIT_EXPECT_EQ(test, take(f), 0);
}

static void a_purge_frees_the_slots_at_the_front(struct kunit *test)
{
	struct fixture *f = kernel_cq(test, 3);

	fill(test, f, 3);
	rivet_cq_purge(f->cq, &f->qps[0]);
	rivet_cq_purge(f->cq, &f->qps[1]);
	fill(test, f, 3);
	expect_exactly(test, f, 3);
}

/* A program chooses how large and how full its CQ is, so the kernel must not scan it. */
static void a_purge_leaves_a_programs_ring_alone(struct kunit *test)
{
	struct fixture *f = user_cq(test, 3);
	struct ib_uverbs_wc before[4];

	fill(test, f, 3);
	memcpy(before, f->cq->ring.queue->uqueue, sizeof(before));
	rivet_cq_purge(f->cq, &f->qps[1]);
	KUNIT_EXPECT_MEMEQ(test, f->cq->ring.queue->uqueue, before, sizeof(before));
	KUNIT_EXPECT_EQ(test, f->cq->ctl->consumed, 0);
}

static void arming_gives_one_event_for_a_later_completion(struct kunit *test)
{
	struct fixture *f = kernel_cq(test, 7);

	fill(test, f, 1);
	KUNIT_EXPECT_EQ(test, rivet_cq_arm(&f->cq->ibcq, IB_CQ_NEXT_COMP), 0);
	flush_work(&f->cq->notify_work);
	KUNIT_EXPECT_EQ(test, f->events, 0);
	fill(test, f, 2);
	KUNIT_EXPECT_EQ(test, f->events, 1);
}

static void solicited_arming_waits_for_a_request_or_an_error(struct kunit *test)
{
	struct fixture *f = kernel_cq(test, 7);

	rivet_cq_arm(&f->cq->ibcq, IB_CQ_SOLICITED);
	push(f, 1);
	KUNIT_EXPECT_EQ(test, f->events, 0);
	push_as(f, 2, IB_WC_SUCCESS, true);
	KUNIT_EXPECT_EQ(test, f->events, 1);

	rivet_cq_arm(&f->cq->ibcq, IB_CQ_SOLICITED);
	push_as(f, 3, IB_WC_WR_FLUSH_ERR, false);
	KUNIT_EXPECT_EQ(test, f->events, 2);
}

static void solicited_arming_does_not_narrow_an_armed_queue(struct kunit *test)
{
	struct fixture *f = kernel_cq(test, 7);

	rivet_cq_arm(&f->cq->ibcq, IB_CQ_NEXT_COMP);
	rivet_cq_arm(&f->cq->ibcq, IB_CQ_SOLICITED);
	push(f, 1);
	KUNIT_EXPECT_EQ(test, f->events, 1);
	push_as(f, 2, IB_WC_SUCCESS, true);
	KUNIT_EXPECT_EQ(test, f->events, 1);
}

static int resize(struct fixture *f, u32 cqe)
{
	struct rivet_create_cq_resp resp;

	return rivet_cq_stage(f->cq, &rivet_test_kernel, cqe, &resp) ?: rivet_cq_resize(f->cq, cqe);
}

static void a_resize_carries_the_unread_entries(struct kunit *test)
{
	struct fixture *f = user_cq(test, 3);
	struct ib_uverbs_wc *entries;

	fill(test, f, 3);
	f->cq->ctl->consumed = 3;
	fill(test, f, 3);
	KUNIT_EXPECT_EQ(test, resize(f, 2), -EINVAL);
	KUNIT_EXPECT_EQ(test, f->cq->ctl->generation, 0);

	KUNIT_ASSERT_EQ(test, resize(f, 7), 0);
	entries = f->cq->ring.queue->uqueue;
	KUNIT_EXPECT_EQ(test, f->cq->ctl->generation, 1);
	KUNIT_EXPECT_EQ(test, f->cq->ring.queue->head.val, 6);
	KUNIT_EXPECT_EQ(test, entries[3].wr_id, 1);
	KUNIT_EXPECT_EQ(test, entries[4].wr_id, 2);
	KUNIT_EXPECT_EQ(test, entries[5].wr_id, 3);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(sizes_round_up_and_have_limits),
	KUNIT_CASE(order_holds_when_the_counters_wrap),
	KUNIT_CASE(an_overrun_is_reported_once_and_lasts),
	KUNIT_CASE(a_counter_ahead_of_the_kernel_is_an_overrun),
	KUNIT_CASE(a_purge_takes_one_qps_completions),
	KUNIT_CASE(a_purge_reaches_the_end_of_a_long_queue),
	KUNIT_CASE(a_purge_frees_the_slots_at_the_front),
	KUNIT_CASE(a_purge_leaves_a_programs_ring_alone),
	KUNIT_CASE(arming_gives_one_event_for_a_later_completion),
	KUNIT_CASE(solicited_arming_waits_for_a_request_or_an_error),
	KUNIT_CASE(solicited_arming_does_not_narrow_an_armed_queue),
	KUNIT_CASE(a_resize_carries_the_unread_entries),
	{}
};

static struct kunit_suite cq_suite = {
	.name = "rivet_cq",
	.test_cases = cases,
};

kunit_test_suite(cq_suite);
