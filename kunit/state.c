// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What each QP state allows, and the way into the error state. */
#include "fixture.h"
#include "qp/state.h"

static void expect_permission(struct kunit *test, enum rivet_state_permission permission,
			      u32 states)
{
	int state;

	for (state = IB_QPS_RESET; state <= IB_QPS_ERR; state++)
		KUNIT_EXPECT_EQ_MSG(test, !!(rivet_state_permissions[state] & permission),
				    !!(states & BIT(state)), "state %d", state);
}

#define INIT	BIT(IB_QPS_INIT)
#define RTR	BIT(IB_QPS_RTR)
#define RTS	BIT(IB_QPS_RTS)
#define SQD	BIT(IB_QPS_SQD)
#define SQE	BIT(IB_QPS_SQE)
#define ERR	BIT(IB_QPS_ERR)

static void receives_are_posted_from_init_on(struct kunit *test)
{
	expect_permission(test, RIVET_MAY_POST_RECV, INIT | RTR | RTS | SQD | SQE | ERR);
}

static void sends_are_posted_from_rts_on(struct kunit *test)
{
	expect_permission(test, RIVET_MAY_POST_SEND, RTS | SQD | SQE | ERR);
}

static void the_responder_runs_from_rtr_until_an_error(struct kunit *test)
{
	expect_permission(test, RIVET_MAY_RESPOND, RTR | RTS | SQD | SQE);
}

static void sends_start_only_in_rts(struct kunit *test)
{
	expect_permission(test, RIVET_MAY_START_SEND, RTS);
}

static void sqe_flushes_sends_and_err_flushes_both(struct kunit *test)
{
	expect_permission(test, RIVET_FLUSH_SEND, SQE | ERR);
	expect_permission(test, RIVET_FLUSH_RECV, ERR);
}

static enum rivet_verdict enter_error(struct rivet_test_qp *t, enum rivet_cause cause)
{
	const struct rivet_incident incident = { .why.reason = RIVET_MALFORMED };
	enum rivet_verdict verdict;

	rivet_section_enter();
	spin_lock(&t->qp.resp.lock);
	verdict = rivet_qp_error(&t->qp, cause, &incident);
	spin_unlock(&t->qp.resp.lock);
	rivet_section_exit();
	flush_work(&t->qp.task.work);
	flush_workqueue(rivet_event_wq);
	return verdict;
}

static void each_cause_has_its_status_event_and_nak(struct kunit *test)
{
	static const struct {
		enum ib_wc_status status;
		unsigned long events;
		enum rivet_verdict verdict;
	} causes[] = {
		[RIVET_CAUSE_MODIFY] = { IB_WC_WR_FLUSH_ERR, 0, RIVET_DROPPED },
		[RIVET_CAUSE_SEND_FAILED] = { IB_WC_WR_FLUSH_ERR, 0, RIVET_DROPPED },
		[RIVET_CAUSE_RECV_TOO_SHORT] = { IB_WC_LOC_LEN_ERR, 0, RIVET_NAK_INVALID },
		[RIVET_CAUSE_RECV_PROTECTION] = { IB_WC_LOC_PROT_ERR, 0, RIVET_NAK_OPERATION },
		[RIVET_CAUSE_RECV_MALFORMED] = { IB_WC_LOC_QP_OP_ERR, 0, RIVET_NAK_OPERATION },
		[RIVET_CAUSE_IMMEDIATE_REFUSED] = { IB_WC_LOC_ACCESS_ERR, 0, RIVET_NAK_ACCESS },
		[RIVET_CAUSE_INVALIDATION_REFUSED] = { IB_WC_MW_BIND_ERR, 0, RIVET_DROPPED },
		[RIVET_CAUSE_INVALID_REQUEST] = {
			IB_WC_WR_FLUSH_ERR, BIT(IB_EVENT_QP_REQ_ERR), RIVET_NAK_INVALID },
		[RIVET_CAUSE_ACCESS_REFUSED] = {
			IB_WC_WR_FLUSH_ERR, BIT(IB_EVENT_QP_ACCESS_ERR), RIVET_NAK_ACCESS },
		[RIVET_CAUSE_FATAL] = {
			IB_WC_WR_FLUSH_ERR, BIT(IB_EVENT_QP_FATAL), RIVET_NAK_OPERATION },
	};
	const struct ib_recv_wr queued = { .wr_id = 2 }, *bad;
	struct rivet_test_qp *t;
	struct ib_wc wc[3];
	int cause;

	for (cause = 0; cause < ARRAY_SIZE(causes); cause++) {
		t = rivet_test_qp(test, IB_QPT_RC);
		t->qp.resp.has_recv = true;
		t->qp.resp.recv.wr_id = 1;
		KUNIT_ASSERT_EQ(test, rivet_post_recv(&t->qp.ibqp, &queued, &bad), 0);

		KUNIT_EXPECT_EQ(test, enter_error(t, cause), causes[cause].verdict);
		KUNIT_EXPECT_EQ(test, t->qp.ctl->state, IB_QPS_ERR);
		KUNIT_EXPECT_EQ(test, t->events, causes[cause].events);
		KUNIT_ASSERT_EQ(test, rivet_cq_poll(&t->cq->ibcq, 3, wc), 2);
		KUNIT_EXPECT_EQ(test, wc[0].wr_id, 1);
		KUNIT_EXPECT_EQ(test, wc[0].status, causes[cause].status);
		KUNIT_EXPECT_EQ(test, wc[1].wr_id, 2);
		KUNIT_EXPECT_EQ(test, wc[1].status, IB_WC_WR_FLUSH_ERR);
	}
}

static void only_the_first_error_is_reported(struct kunit *test)
{
	struct rivet_test_qp *t = rivet_test_qp(test, IB_QPT_RC);

	enter_error(t, RIVET_CAUSE_ACCESS_REFUSED);
	enter_error(t, RIVET_CAUSE_FATAL);
	KUNIT_EXPECT_EQ(test, t->events, BIT(IB_EVENT_QP_ACCESS_ERR));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(receives_are_posted_from_init_on),
	KUNIT_CASE(sends_are_posted_from_rts_on),
	KUNIT_CASE(the_responder_runs_from_rtr_until_an_error),
	KUNIT_CASE(sends_start_only_in_rts),
	KUNIT_CASE(sqe_flushes_sends_and_err_flushes_both),
	KUNIT_CASE(each_cause_has_its_status_event_and_nak),
	KUNIT_CASE(only_the_first_error_is_reported),
	{}
};

static struct kunit_suite state_suite = {
	.name = "rivet_state",
	.test_cases = cases,
};

kunit_test_suite(state_suite);
