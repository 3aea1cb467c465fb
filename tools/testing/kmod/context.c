// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Posting where a consumer cannot sleep, its own completion handler included. */
#include <linux/irq_work.h>
#include <linux/module.h>

#include "consumer.h"

#define RALLY_LENGTH	3000
#define ENDLESS		U32_MAX
#define GRH_SIZE	40

static unsigned int strokes;
module_param(strokes, uint, 0444);
MODULE_PARM_DESC(strokes, "Output: the messages of a rally so far");

static DEFINE_SPINLOCK(atomic_lock);

struct exchange {
	struct pair pair;
	struct buffer *source, *sink;
	struct request *send, *recv;
	struct irq_work work;
};

static void post_exchange(struct exchange *x)
{
	struct ib_recv_wr recv = recv_wr(x->recv, x->sink);
	struct ib_send_wr send = send_wr(x->send, IB_WR_SEND, x->source);

	expect(!ib_post_recv(x->pair.b, &recv, NULL));
	expect(!ib_post_send(x->pair.a, &send, NULL));
}

static void require_exchange(void (*post)(struct exchange *x))
{
	struct exchange *x = allocate(sizeof(*x));

	x->pair = make_pair(IB_QPT_RC, CQ_SOFTIRQ);
	x->source = filled(100000);
	x->sink = blank(100000);
	x->send = new_request(x->pair.a->send_cq);
	x->recv = new_request(x->pair.b->recv_cq);

	post(x);
	require_equal(outcome(x->send), IB_WC_SUCCESS);
	require_equal(outcome(x->recv), IB_WC_SUCCESS);
	require(same_data(x->source, x->sink));
}

static void post_locked(struct exchange *x)
{
	spin_lock_irq(&atomic_lock);
	post_exchange(x);
	expect(irqs_disabled() != IS_ENABLED(CONFIG_PREEMPT_RT));
	spin_unlock_irq(&atomic_lock);
}

static void post_with_interrupts_off(void)
{
	require_exchange(post_locked);
}

static void interrupt(struct irq_work *work)
{
	expect(!!in_hardirq() != IS_ENABLED(CONFIG_PREEMPT_RT));
	post_exchange(container_of(work, struct exchange, work));
}

static void post_by_interrupt(struct exchange *x)
{
	/* On PREEMPT_RT this runs in a thread, as a consumer's interrupt handler does there. */
	init_irq_work(&x->work, interrupt);
	irq_work_queue(&x->work);
	irq_work_sync(&x->work);
}

static void post_from_hard_interrupt(void)
{
	require_exchange(post_by_interrupt);
}

static void destroy_ah_locked(void *ah)
{
	spin_lock_irq(&atomic_lock);
	rdma_destroy_ah(ah, 0);
	spin_unlock_irq(&atomic_lock);
}

static void datagram_in_atomic_context(void)
{
	struct pair pair = make_pair(IB_QPT_UD, CQ_SOFTIRQ);
	struct buffer *source = filled(200), *sink = blank(GRH_SIZE + 200);
	struct request *recv = post_recv(pair.b, sink);
	struct request *send = new_request(pair.a->send_cq);
	struct rdma_ah_attr path = path_to_self(), back;
	struct ib_ud_wr wr = {
		.wr = send_wr(send, IB_WR_SEND, source),
		.remote_qpn = pair.b->qp_num,
		.remote_qkey = QKEY,
	};
	bool from_self;

	spin_lock_irq(&atomic_lock);
	wr.ah = rdma_create_ah(consumer.pd, &path, 0);
	if (!IS_ERR(wr.ah))
		expect(!ib_post_send(pair.a, &wr.wr, NULL));
	spin_unlock_irq(&atomic_lock);
	defer(destroy_ah_locked, require_object(wr.ah));

	require_equal(outcome(send), IB_WC_SUCCESS);
	undo_now(wr.ah);
	require_equal(outcome(recv), IB_WC_SUCCESS);
	require_equal(recv->wc.byte_len, GRH_SIZE + 200);
	require_equal(recv->wc.src_qp, pair.a->qp_num);
	require(!memcmp(sink->data + GRH_SIZE, source->data, 200));

	/* The core must be able to find the way back from the header. */
	require_equal(ib_init_ah_attr_from_wc(consumer.device, PORT, &recv->wc,
					      (struct ib_grh *)sink->data, &back), 0);
	from_self = !memcmp(&back.grh.dgid, &consumer.gid, sizeof(consumer.gid));
	rdma_destroy_ah_attr(&back);
	require(from_self);
}

/*
 * A rally: each of two players answers a number with the next one, from its
 * completion handler. A player has one CQ, whose handler guards its fields.
 */
struct player {
	struct rally *rally;
	struct ib_qp *qp;
	struct ib_cqe received, sent;
	struct buffer *in, *out;
	u32 expected;
	atomic_t in_handler;
	struct task_struct *poster;	/* set during a post */
};

struct rally {
	struct player players[2];
	u32 length;
	atomic_t completions_left;
	struct completion over;
	bool stopping;
};

static void get_ready(struct player *p)
{
	struct ib_recv_wr wr = { .wr_cqe = &p->received, .sg_list = &p->in->sge, .num_sge = 1 };

	expect(!ib_post_recv(p->qp, &wr, NULL));
}

static void strike(struct player *p, u32 number)
{
	struct ib_send_wr wr = {
		.wr_cqe = &p->sent,
		.sg_list = &p->out->sge,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
		.send_flags = IB_SEND_SIGNALED,
	};

	*(u32 *)p->out->data = number;
	WRITE_ONCE(p->poster, current);
	get_ready(p);
	expect(!ib_post_send(p->qp, &wr, NULL));
	WRITE_ONCE(p->poster, NULL);
}

static void answer(struct player *p)
{
	u32 number = *(u32 *)p->in->data;

	if (!expect(number == p->expected))
		return;
	p->expected += 2;
	WRITE_ONCE(strokes, number);
	if (number < p->rally->length)
		strike(p, number + 1);
}

static void handle(struct player *p, struct ib_wc *wc)
{
	struct rally *rally = p->rally;

	expect(atomic_inc_return(&p->in_handler) == 1);
	expect(READ_ONCE(rally->players[0].poster) != current);
	expect(READ_ONCE(rally->players[1].poster) != current);

	if (wc->status)
		check(READ_ONCE(rally->stopping) && wc->status == IB_WC_WR_FLUSH_ERR,
		      HERE, "%s", ib_wc_status_msg(wc->status));
	else if (wc->opcode == IB_WC_RECV)
		answer(p);

	atomic_dec(&p->in_handler);
	if (atomic_dec_and_test(&rally->completions_left))
		complete_all(&rally->over);
}

static void received(struct ib_cq *cq, struct ib_wc *wc)
{
	handle(container_of(wc->wr_cqe, struct player, received), wc);
}

static void sent(struct ib_cq *cq, struct ib_wc *wc)
{
	handle(container_of(wc->wr_cqe, struct player, sent), wc);
}

static void stop_rally(void *data)
{
	struct rally *rally = data;

	WRITE_ONCE(rally->stopping, true);
	ib_drain_qp(rally->players[0].qp);
	ib_drain_qp(rally->players[1].qp);
}

static struct rally *start_rally(struct pair pair, u32 length)
{
	struct rally *rally = allocate(sizeof(*rally));
	int i;

	rally->length = length;
	atomic_set(&rally->completions_left, 2 * length);
	init_completion(&rally->over);
	for (i = 0; i < 2; i++)
		rally->players[i] = (struct player){
			.rally = rally,
			.qp = i ? pair.b : pair.a,
			.received.done = received,
			.sent.done = sent,
			.in = blank(sizeof(u32)),
			.out = blank(sizeof(u32)),
			.expected = i ? 1 : 2,
		};
	defer(stop_rally, rally);

	get_ready(&rally->players[1]);
	/* A softirq that merely interrupts the post would seem to come from it. */
	local_bh_disable();
	strike(&rally->players[0], 1);
	local_bh_enable();
	return rally;
}

static void play(enum cq_kind kind)
{
	struct pair pair = make_pair(IB_QPT_RC, kind);
	struct rally *rally = start_rally(pair, RALLY_LENGTH);
	unsigned int seen = 0;

	/* In packets it can be slow, but it must never stand still. */
	while (!ends_in_time(&rally->over, pair.a->send_cq, pair.b->send_cq)) {
		require(READ_ONCE(strokes) != seen);
		seen = READ_ONCE(strokes);
	}
	require_equal(READ_ONCE(strokes), RALLY_LENGTH);
}

static void rally_in_softirq(void)
{
	play(CQ_SOFTIRQ);
}

static void rally_in_workqueue(void)
{
	play(CQ_WORKQUEUE);
}

static void rally_by_direct_polling(void)
{
	play(CQ_DIRECT);
}

static void rally_in_raw_handler(void)
{
	play(CQ_RAW);
}

static void endless_rally_by_hand(void)
{
	start_rally(make_pair(IB_QPT_RC, CQ_SOFTIRQ), ENDLESS);
}

static void endless_rally_by_cm(void)
{
	start_rally(make_pair_by_cm(CQ_WORKQUEUE), ENDLESS);
}

const struct test_case context_cases[] = {
	TEST_CASE(post_with_interrupts_off),
	TEST_CASE(post_from_hard_interrupt),
	TEST_CASE(datagram_in_atomic_context),
	TEST_CASE(rally_in_softirq),
	TEST_CASE(rally_in_workqueue),
	TEST_CASE(rally_by_direct_polling),
	TEST_CASE(rally_in_raw_handler),
	TEST_CASE(endless_rally_by_hand),
	TEST_CASE(endless_rally_by_cm),
	{}
};
