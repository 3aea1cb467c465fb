// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What follows from polling, for a consumer that polls by hand: free slots, and written fields. */
#include <linux/delay.h>

#include "consumer.h"

#define UNWRITTEN	0xa5
#define SRQ_DEPTH	4
#define PERIOD_US	4000

static void never_called(struct ib_cq *cq, void *context)
{
	expect(false);
}

static struct ib_qp *polled_qp(struct ib_srq *srq)
{
	return make_qp(IB_QPT_RC, make_unarmed_cq(never_called, NULL), srq);
}

static struct ib_wc poll_one(struct ib_cq *cq)
{
	unsigned long deadline = jiffies + DEADLINE;
	struct ib_wc wc;

	memset(&wc, UNWRITTEN, sizeof(wc));
	while (!ib_poll_cq(cq, 1, &wc)) {
		require(time_before(jiffies, deadline));
		usleep_range(20, 100);
	}
	return wc;
}

static int post_empty(struct ib_qp *qp, enum ib_wr_opcode opcode, int flags)
{
	struct ib_rdma_wr wr = { .wr = { .opcode = opcode, .send_flags = flags } };

	return ib_post_send(qp, &wr.wr, NULL);
}

/* These two post until the queue is full, and return how many it took. */
static int send_room(struct ib_qp *qp)
{
	int count = 0;

	while (count <= DEPTH && post_empty(qp, IB_WR_RDMA_WRITE, 0) != -ENOMEM)
		count++;
	return count;
}

static int recv_room(struct ib_qp *qp)
{
	struct ib_recv_wr wr = {};
	int count = 0;

	while (count <= DEPTH && (qp->srq ? ib_post_srq_recv(qp->srq, &wr, NULL) :
					    ib_post_recv(qp, &wr, NULL)) != -ENOMEM)
		count++;
	return count;
}

/* Returns once the messages have been received. */
static void arrive(struct ib_qp *sender, int count)
{
	while (count--) {
		require_equal(post_empty(sender, IB_WR_SEND, IB_SEND_SIGNALED), 0);
		require_equal(poll_one(sender->send_cq).status, IB_WC_SUCCESS);
	}
}

static void reset(struct ib_qp *qp)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RESET };

	require_equal(ib_modify_qp(qp, &attr, IB_QP_STATE), 0);
}

static void slots_of_a_qp(void)
{
	struct pair pair = connect_by_hand(polled_qp(NULL), polled_qp(NULL));
	int round;

	for (round = 0; round < 2; round++) {
		require_equal(recv_room(pair.b), DEPTH);
		arrive(pair.a, 3);
		require_equal(recv_room(pair.b), 0);
		poll_one(pair.b->recv_cq);
		require_equal(recv_room(pair.b), 1);

		require_equal(post_empty(pair.a, IB_WR_RDMA_WRITE, 0), 0);
		require_equal(post_empty(pair.a, IB_WR_RDMA_WRITE, IB_SEND_SIGNALED), 0);
		require_equal(send_room(pair.a), DEPTH - 2);
		msleep(50);
		require_equal(send_room(pair.a), 0);
		poll_one(pair.a->send_cq);
		require_equal(send_room(pair.a), 2);

		msleep(50);
		reset(pair.a);
		reset(pair.b);
		connect_by_hand(pair.a, pair.b);
	}
}

static void destroy_srq(void *srq)
{
	ib_destroy_srq(srq);
}

static void slots_of_an_srq(void)
{
	struct ib_srq_init_attr init = { .attr = { .max_wr = SRQ_DEPTH, .max_sge = 1 } };
	struct ib_srq *srq = require_object(ib_create_srq(consumer.pd, &init));
	struct pair first, second;

	defer(destroy_srq, srq);
	first = connect_by_hand(polled_qp(NULL), polled_qp(srq));
	second = connect_by_hand(polled_qp(NULL), polled_qp(srq));
	require_equal(recv_room(first.b), SRQ_DEPTH);
	arrive(first.a, 2);
	arrive(second.a, 2);
	require_equal(recv_room(first.b), 0);
	poll_one(second.b->recv_cq);
	require_equal(recv_room(first.b), 1);

	init.attr.max_wr = SRQ_DEPTH - 1;
	require_equal(ib_modify_srq(srq, &init.attr, IB_SRQ_MAX_WR), -EINVAL);
	init.attr.max_wr = SRQ_DEPTH + 3;
	require_equal(ib_modify_srq(srq, &init.attr, IB_SRQ_MAX_WR), 0);
	require_equal(recv_room(first.b), 3);

	undo_now(first.b);
	require_equal(recv_room(second.b), 2);
}

static void unwritten_fields(void)
{
	struct pair pair = connect_by_hand(polled_qp(NULL), polled_qp(NULL));
	struct ib_qp_attr error = { .qp_state = IB_QPS_ERR };
	const u32 unwritten = REPEAT_BYTE(UNWRITTEN) & U32_MAX;
	struct ib_wc wc;

	require_equal(post_empty(pair.a, IB_WR_RDMA_WRITE, IB_SEND_SIGNALED), 0);
	wc = poll_one(pair.a->send_cq);
	require_equal(wc.opcode, IB_WC_RDMA_WRITE);
	require_equal(wc.byte_len, unwritten);
	require_equal(wc.vendor_err, unwritten);

	require_equal(ib_modify_qp(pair.a, &error, IB_QP_STATE), 0);
	require_equal(post_empty(pair.a, IB_WR_RDMA_WRITE, 0), 0);
	wc = poll_one(pair.a->send_cq);
	require_equal(wc.status, IB_WC_WR_FLUSH_ERR);
	require_equal((u32)wc.opcode, unwritten);
	require(wc.vendor_err && wc.vendor_err != unwritten);
}

static void opcode_of_another_qp_type(void)
{
	struct pair pair = make_pair(IB_QPT_UD, CQ_WORKQUEUE);

	require_equal(outcome(post_rdma(pair.a, IB_WR_RDMA_WRITE, filled(8), 0, 0)),
		      IB_WC_LOC_QP_OP_ERR);
}

static void note_event(struct ib_cq *cq, void *event)
{
	complete(event);
}

static void moderated_event(void)
{
	struct completion *event = allocate(sizeof(*event));
	struct ib_cq *cq = make_unarmed_cq(note_event, event);
	struct pair pair = connect_by_hand(make_qp(IB_QPT_RC, cq, NULL), polled_qp(NULL));
	ktime_t start;

	init_completion(event);
	require_equal(rdma_set_cq_moderation(cq, 2, PERIOD_US), 0);
	require_equal(ib_req_notify_cq(cq, IB_CQ_NEXT_COMP), 0);
	start = ktime_get();
	require_equal(post_empty(pair.a, IB_WR_RDMA_WRITE, IB_SEND_SIGNALED), 0);
	require(wait_for_completion_timeout(event, DEADLINE));
	require(ktime_us_delta(ktime_get(), start) >= PERIOD_US);
}

const struct test_case polling_cases[] = {
	TEST_CASE(slots_of_a_qp),
	TEST_CASE(slots_of_an_srq),
	TEST_CASE(unwritten_fields),
	TEST_CASE(opcode_of_another_qp_type),
	TEST_CASE(moderated_event),
	{}
};
