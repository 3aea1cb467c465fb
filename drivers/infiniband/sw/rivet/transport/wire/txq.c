// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <net/ip.h>

#include "transport/wire/txq.h"

/* How often a stream looks at a CPU's backlog, and how long at least it waits for it. */
#define RIVET_BACKLOG_POLL_NS	(200 * NSEC_PER_USEC)
#define RIVET_ORDER_PATIENCE	(HZ / 5)
#define RIVET_ACK_PATIENCE	2

/* Half of netdev_max_backlog's default, which leaves room for any one segment. */
#define RIVET_BACKLOG_PACKETS	500
/* A CPU counts a packet again for each bridge, bond or VLAN that it passes. */
#define RIVET_PASSES		4

/* From 4 GB/s down to 8 MB/s. A pace doubles or eases at most once in a period. */
#define RIVET_PACE_FASTEST	256
#define RIVET_PACE_SLOWEST	131072
#define RIVET_PACE_PERIOD_NS	NSEC_PER_MSEC
#define RIVET_PACE_EASING	16

/* Written in a section. On PREEMPT_RT another task can come in between, and is not sending. */
static DEFINE_PER_CPU(struct task_struct *, sender);

void rivet_txq_init(struct rivet_txq *txq, struct rivet_task *task)
{
	txq->task = task;
	txq->ip_id = get_random_u32();
	txq->used = jiffies - RIVET_ORDER_PATIENCE;
}

/* On return the transmit queue kicks its task no more. */
void rivet_txq_close(struct rivet_txq *txq)
{
	rivet_route_drop(&txq->route);
	if (txq->limit)
		rivet_byte_limit_close(txq->limit);
}

static u32 backlog_length(int cpu)
{
	const struct softnet_data *sd = &per_cpu(softnet_data, cpu);

	return skb_queue_len_lockless(&sd->input_pkt_queue) +
	       skb_queue_len_lockless(&sd->process_queue);
}

/*
 * Whether the CPU that last sent data has surely received it by now. No time is
 * long enough for that: a virtual CPU can stand still.
 */
static bool backlog_has_turned(const struct rivet_txq *txq)
{
	u32 processed = READ_ONCE(per_cpu(softnet_data, txq->cpu).processed);

	return processed - txq->processed >= RIVET_PASSES * txq->backlog;
}

static bool ask_again(struct rivet_txq *txq)
{
	rivet_task_kick_by(txq->task, ktime_add_ns(ktime_get(), RIVET_BACKLOG_POLL_NS));
	return false;
}

/*
 * veth and loopback queue a packet on the CPU that sends it. Packets from
 * another CPU would overtake it, and RoCE takes that for a loss. That CPU may
 * be busy with other packets, and the peer's timer runs while an ACK waits.
 */
bool rivet_txq_in_order(struct rivet_txq *txq, bool data)
{
	unsigned long patience = data ? RIVET_ORDER_PATIENCE : RIVET_ACK_PATIENCE;

	if (likely(txq->cpu == smp_processor_id()) ||
	    !test_bit(NAPI_STATE_SCHED, &per_cpu(softnet_data, txq->cpu).backlog.state))
		return true;
	if (time_in_range_open(jiffies, txq->used, txq->used + patience) ||
	    !backlog_has_turned(txq))
		return ask_again(txq);
	return true;
}

/* For a stream without a window. The byte limit sees nothing of that queue either. */
bool rivet_txq_backlog_is_short(struct rivet_txq *txq)
{
	return likely(txq->backlog < RIVET_BACKLOG_PACKETS) ||
	       backlog_length(txq->cpu) < RIVET_BACKLOG_PACKETS ||
	       backlog_has_turned(txq) || ask_again(txq);
}

static bool is_due(struct rivet_txq *txq)
{
	ktime_t now = ktime_get();

	if (ktime_before(now, txq->resume)) {
		rivet_task_kick_by(txq->task, txq->resume);
		return false;
	}

	while (txq->pace && ktime_sub(now, txq->paced) >= RIVET_PACE_PERIOD_NS) {
		txq->paced = ktime_add_ns(txq->paced, RIVET_PACE_PERIOD_NS);
		txq->pace -= txq->pace / RIVET_PACE_EASING;
		if (txq->pace < RIVET_PACE_FASTEST)
			txq->pace = 0;
	}
	txq->resume = now;
	return true;
}

bool rivet_txq_has_room(struct rivet_txq *txq)
{
	if (unlikely(txq->pace) && !is_due(txq))
		return false;
	return !txq->limit || rivet_byte_limit_has_room(txq->limit);
}

/* The peer has seen a congestion mark. */
void rivet_txq_slow_down(struct rivet_txq *txq)
{
	ktime_t now = ktime_get();

	if (ktime_sub(now, txq->slowed) < RIVET_PACE_PERIOD_NS)
		return;

	txq->pace = clamp_t(u32, 2 * txq->pace, RIVET_PACE_FASTEST, RIVET_PACE_SLOWEST);
	txq->paced = now;
	txq->slowed = now;
}

static void note_backlog(struct rivet_txq *txq, u32 before)
{
	u32 length = backlog_length(txq->cpu);

	txq->backlog = length > before ? length : 0;
	txq->processed = __this_cpu_read(softnet_data.processed);
}

/* Takes @skb. Only @data counts against the limits. False if the stack dropped it. */
bool rivet_txq_send(struct rivet_txq *txq, struct net *net, struct sk_buff *skb,
		    bool data)
{
	u32 before = 0;
	int err;

	if (data) {
		if (unlikely(!txq->limit))
			txq->limit = rivet_byte_limit_open(txq->task);
		if (unlikely(!txq->limit)) {
			kfree_skb(skb);
			return false;
		}
		rivet_byte_limit_charge(txq->limit, skb);
		txq->cpu = smp_processor_id();
		txq->used = jiffies;
		before = backlog_length(txq->cpu);
		txq->resume = ktime_add_ns(txq->resume, (u64)txq->pace * skb->len / SZ_1K);
	}
#ifdef CONFIG_XPS
	/* One transmit queue for the stream, whichever CPU sends. */
	skb->sender_cpu = hash_ptr(txq, 16) % nr_cpu_ids + 1;
#endif

	__this_cpu_write(sender, current);
	if (IS_ENABLED(CONFIG_IPV6) && skb->protocol == htons(ETH_P_IPV6))
		err = ip6_local_out(net, NULL, skb);
	else
		err = ip_local_out(net, NULL, skb);
	__this_cpu_write(sender, NULL);
	if (data)
		note_backlog(txq, before);
	return !net_xmit_eval(err);
}

/* Whether the caller is within rivet_txq_send(). Bottom halves must be off. */
bool rivet_txq_is_sending(void)
{
	return __this_cpu_read(sender) == current;
}
