// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Arming, draining, sharing and destroying queues. */
#include "consumer.h"

#define OUTSTANDING	8

/* How long something is given to show that it does not happen. */
#define SETTLE		(HZ / 20)

static struct completion *new_signal(void)
{
	struct completion *signal = allocate(sizeof(*signal));

	init_completion(signal);
	return signal;
}

static void signal_notice(struct ib_cq *cq, void *signal)
{
	complete(signal);
}

static int rearm(struct ib_cq *cq)
{
	return ib_req_notify_cq(cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS);
}

/* Leaves a completion in b's CQ. */
static struct request *send_unseen(struct pair pair)
{
	struct request *recv = post_recv(pair.b, blank(8));

	require_equal(outcome(post_send(pair.a, filled(8))), IB_WC_SUCCESS);
	return recv;
}

static struct pair pair_into(struct ib_cq *cq, struct ib_srq *srq)
{
	struct ib_qp *a = make_qp(IB_QPT_RC, make_cq(CQ_SOFTIRQ), NULL);

	return connect_by_hand(a, make_qp(IB_QPT_RC, cq, srq));
}

static void missed_events(void)
{
	struct completion *notice = new_signal();
	struct ib_cq *cq = make_unarmed_cq(signal_notice, notice);
	struct pair pair = pair_into(cq, NULL);

	require_equal(rearm(cq), 0);
	send_unseen(pair);
	require(wait_for_completion_timeout(notice, DEADLINE));
	require_equal(poll_all(cq), 1);

	send_unseen(pair);
	require(!wait_for_completion_timeout(notice, SETTLE));
	require(rearm(cq) > 0);
	require_equal(poll_all(cq), 1);
	require_equal(rearm(cq), 0);
}

struct sighting {
	struct completion seen;
	int cpu;
};

static void note_cpu(struct ib_cq *cq, void *context)
{
	struct sighting *sighting = context;

	sighting->cpu = smp_processor_id();
	complete(&sighting->seen);
}

static void destroy_cq(void *cq)
{
	ib_destroy_cq(cq);
}

static void vectors_choose_cpus(void)
{
	struct ib_cq_init_attr attr = { .cqe = OUTSTANDING };
	struct sighting *sighting = allocate(sizeof(*sighting));
	struct ib_cq *cq;
	struct pair pair;
	int i;

	init_completion(&sighting->seen);
	for (; attr.comp_vector < num_online_cpus(); attr.comp_vector++) {
		cq = require_object(ib_create_cq(consumer.device, note_cpu, NULL, sighting, &attr));
		defer(destroy_cq, cq);
		pair = pair_into(cq, NULL);
		for (i = 0; i < OUTSTANDING; i++) {
			require_equal(rearm(cq), 0);
			send_unseen(pair);
			require(wait_for_completion_timeout(&sighting->seen, DEADLINE));
			require_equal(sighting->cpu, attr.comp_vector);
			require_equal(poll_all(cq), 1);
		}
	}
}

static void destroy_with_unpolled_completions(void)
{
	struct ib_cq *cq = make_unarmed_cq(signal_notice, new_signal());
	struct pair doomed = pair_into(cq, NULL), kept = pair_into(cq, NULL);
	struct request *survivors[OUTSTANDING];
	int i;

	for (i = 0; i < OUTSTANDING; i++) {
		send_unseen(doomed);
		survivors[i] = send_unseen(kept);
	}
	undo_now(doomed.b);

	require_equal(poll_all(cq), OUTSTANDING);
	for (i = 0; i < OUTSTANDING; i++)
		require_equal(outcome(survivors[i]), IB_WC_SUCCESS);
}

/* They must have completed already, and in order. */
static void require_flushed(struct request *const *requests)
{
	int i;

	for (i = 0; i < OUTSTANDING; i++) {
		require(completion_done(&requests[i]->done));
		require_equal(requests[i]->wc.status, IB_WC_WR_FLUSH_ERR);
		require(!i || requests[i]->order > requests[i - 1]->order);
	}
}

/* The peer posts no receive, so the sends wait. */
static void drain_rc(void)
{
	static const enum cq_kind kinds[] = { CQ_SOFTIRQ, CQ_WORKQUEUE, CQ_DIRECT };
	struct request *sends[OUTSTANDING], *recvs[OUTSTANDING];
	struct ib_qp *qp;
	int kind, i;

	for (kind = 0; kind < ARRAY_SIZE(kinds); kind++) {
		qp = make_pair(IB_QPT_RC, kinds[kind]).a;
		for (i = 0; i < OUTSTANDING; i++) {
			sends[i] = post_send(qp, filled(8));
			recvs[i] = post_recv(qp, blank(8));
		}
		ib_drain_qp(qp);
		require_flushed(sends);
		require_flushed(recvs);
	}
}

static void destroy_ah(void *ah)
{
	rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
}

/* A datagram never waits for its peer, so the SQD state holds the sends. */
static void drain_ud(void)
{
	struct request *sends[OUTSTANDING], *recvs[OUTSTANDING];
	struct ib_qp_attr pause = { .qp_state = IB_QPS_SQD };
	struct pair pair = make_pair(IB_QPT_UD, CQ_WORKQUEUE);
	struct ib_ud_wr wr = { .remote_qpn = pair.b->qp_num, .remote_qkey = QKEY };
	struct rdma_ah_attr path = path_to_self();
	int i;

	wr.ah = require_object(rdma_create_ah(consumer.pd, &path, RDMA_CREATE_AH_SLEEPABLE));
	defer(destroy_ah, wr.ah);
	require_equal(ib_modify_qp(pair.a, &pause, IB_QP_STATE), 0);
	for (i = 0; i < OUTSTANDING; i++) {
		sends[i] = new_request(pair.a->send_cq);
		wr.wr = send_wr(sends[i], IB_WR_SEND, filled(8));
		require_equal(ib_post_send(pair.a, &wr.wr, NULL), 0);
		recvs[i] = post_recv(pair.a, blank(64));
	}
	ib_drain_qp(pair.a);
	require_flushed(sends);
	require_flushed(recvs);
}

/* An SRQ of four entries, which two QPs with one CQ use in turn. */
struct shared {
	struct ib_srq *srq;
	struct ib_cq *cq;
	struct pair pairs[2];
	struct completion limit_reached;
	struct request *recvs[DEPTH];
	struct buffer *sinks[DEPTH];
	int posted, consumed;
};

static void srq_event(struct ib_event *event, void *context)
{
	struct shared *s = context;

	if (expect(event->event == IB_EVENT_SRQ_LIMIT_REACHED))
		complete(&s->limit_reached);
}

static void destroy_srq(void *srq)
{
	ib_destroy_srq(srq);
}

static struct shared *make_shared(void)
{
	struct shared *s = allocate(sizeof(*s));
	struct ib_srq_init_attr init = {
		.event_handler = srq_event,
		.srq_context = s,
		.attr = { .max_wr = 4, .max_sge = 1 },
		.srq_type = IB_SRQT_BASIC,
	};

	init_completion(&s->limit_reached);
	s->srq = require_object(ib_create_srq(consumer.pd, &init));
	defer(destroy_srq, s->srq);
	s->cq = make_cq(CQ_SOFTIRQ);
	s->pairs[0] = pair_into(s->cq, s->srq);
	s->pairs[1] = pair_into(s->cq, s->srq);
	return s;
}

static int supply(struct shared *s, int count)
{
	struct ib_recv_wr wr;
	int err;

	for (; count--; s->posted++) {
		s->recvs[s->posted] = new_request(s->cq);
		s->sinks[s->posted] = blank(100);
		wr = recv_wr(s->recvs[s->posted], s->sinks[s->posted]);
		err = ib_post_srq_recv(s->srq, &wr, NULL);
		if (err)
			return err;
	}
	return 0;
}

static void consume(struct shared *s, int count)
{
	struct buffer *source;
	struct pair pair;

	for (; count--; s->consumed++) {
		pair = s->pairs[s->consumed % 2];
		source = filled(100);
		require_equal(outcome(post_send(pair.a, source)), IB_WC_SUCCESS);
		require_equal(outcome(s->recvs[s->consumed]), IB_WC_SUCCESS);
		require(s->recvs[s->consumed]->wc.qp == pair.b);
		require(same_data(source, s->sinks[s->consumed]));
	}
}

static int resize(struct shared *s, u32 max_wr)
{
	struct ib_srq_attr attr = { .max_wr = max_wr };

	return ib_modify_srq(s->srq, &attr, IB_SRQ_MAX_WR);
}

static void srq_resize(void)
{
	struct shared *s = make_shared();

	require_equal(supply(s, 3), 0);
	consume(s, 3);
	require_equal(supply(s, 4), 0);
	require_equal(supply(s, 1), -ENOMEM);

	require_equal(resize(s, 3), -EINVAL);
	require_equal(resize(s, 16), 0);
	require_equal(supply(s, 12), 0);
	require_equal(supply(s, 1), -ENOMEM);
	consume(s, 14);
	require_equal(resize(s, 2), 0);
	consume(s, 2);
}

static void srq_limit(void)
{
	struct ib_srq_attr attr = { .srq_limit = 3 };
	struct shared *s = make_shared();

	require_equal(supply(s, 4), 0);
	require_equal(ib_modify_srq(s->srq, &attr, IB_SRQ_LIMIT), 0);
	consume(s, 1);
	require(!wait_for_completion_timeout(&s->limit_reached, SETTLE));
	consume(s, 1);
	require(wait_for_completion_timeout(&s->limit_reached, DEADLINE));

	require_equal(ib_query_srq(s->srq, &attr), 0);
	require_equal(attr.srq_limit, 0);
	consume(s, 2);
	require(!wait_for_completion_timeout(&s->limit_reached, SETTLE));
}

static void drain_with_srq(void)
{
	struct shared *s = make_shared();

	require_equal(supply(s, 1), 0);
	ib_drain_qp(s->pairs[1].b);
	require(has_had_event(s->pairs[1].b, IB_EVENT_QP_LAST_WQE_REACHED));
	consume(s, 1);
}

const struct test_case queue_cases[] = {
	TEST_CASE(missed_events),
	TEST_CASE(vectors_choose_cpus),
	TEST_CASE(destroy_with_unpolled_completions),
	TEST_CASE(drain_rc),
	TEST_CASE(drain_ud),
	TEST_CASE(srq_resize),
	TEST_CASE(srq_limit),
	TEST_CASE(drain_with_srq),
	{}
};
