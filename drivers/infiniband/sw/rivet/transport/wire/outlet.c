// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/wait_bit.h>
#include <net/ip.h>

#include "base/compat.h"
#include "transport/wire/outlet.h"

/* What an outlet may have in the netdev's queue, and what a batch counts for. */
#define RIVET_QUEUE_LIMIT	128
#define RIVET_BATCH_WEIGHT	16

/* How often, and for how long, a stream waits for the CPU that it has left. */
#define RIVET_ORDER_POLL_NS	(200 * NSEC_PER_USEC)
#define RIVET_ORDER_PATIENCE	(HZ / 5)

/* From 4 GB/s down to 8 MB/s. A pace doubles or eases at most once in a period. */
#define RIVET_PACE_FASTEST	256
#define RIVET_PACE_SLOWEST	131072
#define RIVET_PACE_PERIOD_NS	NSEC_PER_MSEC
#define RIVET_PACE_EASING	16

static DEFINE_PER_CPU(bool, sending);
static atomic_t outlets;

struct rivet_outlet *rivet_outlet_open(struct rivet_task *task)
{
	struct rivet_outlet *outlet = kzalloc(sizeof(*outlet), GFP_ATOMIC | __GFP_NOWARN);

	if (!outlet)
		return NULL;

	spin_lock_init(&outlet->lock);
	outlet->task = task;
	outlet->ip_id = get_random_u32();
	outlet->cpu = smp_processor_id();
	outlet->used = jiffies - RIVET_ORDER_PATIENCE;
	atomic_inc(&outlets);
	return outlet;
}

static void free_outlet(struct rivet_outlet *outlet)
{
	kfree(outlet);
	if (atomic_dec_and_test(&outlets))
		wake_up_var(&outlets);
}

/* On return the outlet kicks its task no more. */
void rivet_outlet_close(struct rivet_outlet *outlet)
{
	bool empty;

	if (!outlet)
		return;

	rivet_route_drop(&outlet->route);
	spin_lock_irq(&outlet->lock);
	outlet->task = NULL;
	outlet->waiting = false;
	empty = !outlet->queued;
	spin_unlock_irq(&outlet->lock);
	if (empty)
		free_outlet(outlet);
}

/* Waits until no packet has a destructor in this module. */
void rivet_outlets_wait(void)
{
	wait_var_event(&outlets, !atomic_read(&outlets));
	synchronize_net();
}

static void dequeue(struct sk_buff *skb, u32 weight)
{
	struct rivet_outlet *outlet = skb_shinfo(skb)->destructor_arg;
	unsigned long flags;
	bool last;

	spin_lock_irqsave(&outlet->lock, flags);
	outlet->queued -= weight;
	if (outlet->waiting && outlet->queued <= RIVET_QUEUE_LIMIT / 2) {
		outlet->waiting = false;
		rivet_task_kick(outlet->task);
	}
	last = !outlet->task && !outlet->queued;
	spin_unlock_irqrestore(&outlet->lock, flags);
	if (last)
		free_outlet(outlet);
}

/* The stack may change a packet's sizes, so its destructor has to know the weight. */
static void dequeue_packet(struct sk_buff *skb)
{
	dequeue(skb, 1);
}

static void dequeue_batch(struct sk_buff *skb)
{
	dequeue(skb, RIVET_BATCH_WEIGHT);
}

static void enqueue(struct rivet_outlet *outlet, struct sk_buff *skb)
{
	unsigned long flags;

	skb_shinfo(skb)->destructor_arg = outlet;
	skb->destructor = skb_is_gso(skb) ? dequeue_batch : dequeue_packet;

	spin_lock_irqsave(&outlet->lock, flags);
	outlet->queued += skb_is_gso(skb) ? RIVET_BATCH_WEIGHT : 1;
	spin_unlock_irqrestore(&outlet->lock, flags);
}

/*
 * veth and loopback queue a packet on the CPU that sends it. Packets from
 * another CPU would overtake it, and RoCE takes that for a loss.
 */
bool rivet_outlet_in_order(struct rivet_outlet *outlet)
{
	if (likely(outlet->cpu == smp_processor_id()) ||
	    !time_in_range_open(jiffies, outlet->used, outlet->used + RIVET_ORDER_PATIENCE) ||
	    !test_bit(NAPI_STATE_SCHED, &per_cpu(softnet_data, outlet->cpu).backlog.state))
		return true;

	rivet_task_kick_by(outlet->task, ktime_add_ns(ktime_get(), RIVET_ORDER_POLL_NS));
	return false;
}

static bool is_due(struct rivet_outlet *outlet)
{
	ktime_t now = ktime_get();

	if (ktime_before(now, outlet->resume)) {
		rivet_task_kick_by(outlet->task, outlet->resume);
		return false;
	}

	while (outlet->pace && ktime_sub(now, outlet->paced) >= RIVET_PACE_PERIOD_NS) {
		outlet->paced = ktime_add_ns(outlet->paced, RIVET_PACE_PERIOD_NS);
		outlet->pace -= outlet->pace / RIVET_PACE_EASING;
		if (outlet->pace < RIVET_PACE_FASTEST)
			outlet->pace = 0;
	}
	outlet->resume = now;
	return true;
}

bool rivet_outlet_has_room(struct rivet_outlet *outlet)
{
	unsigned long flags;
	bool full;

	if (unlikely(outlet->pace) && !is_due(outlet))
		return false;
	if (likely(data_race(outlet->queued) < RIVET_QUEUE_LIMIT))
		return true;

	spin_lock_irqsave(&outlet->lock, flags);
	full = outlet->queued >= RIVET_QUEUE_LIMIT;
	outlet->waiting = full;
	spin_unlock_irqrestore(&outlet->lock, flags);
	return !full;
}

/* The peer has seen a congestion mark. */
void rivet_outlet_slow_down(struct rivet_outlet *outlet)
{
	ktime_t now = ktime_get();

	if (!outlet || ktime_sub(now, outlet->slowed) < RIVET_PACE_PERIOD_NS)
		return;

	outlet->pace = clamp_t(u32, 2 * outlet->pace, RIVET_PACE_FASTEST, RIVET_PACE_SLOWEST);
	outlet->paced = now;
	outlet->slowed = now;
}

/* Takes @skb. Only @data counts against the limits. False if the stack dropped it. */
bool rivet_outlet_send(struct rivet_outlet *outlet, struct net *net, struct sk_buff *skb,
		       bool data)
{
	int err;

	if (data) {
		enqueue(outlet, skb);
		outlet->cpu = smp_processor_id();
		outlet->used = jiffies;
		outlet->resume = ktime_add_ns(outlet->resume, (u64)outlet->pace * skb->len / SZ_1K);
	}
#ifdef CONFIG_XPS
	/* One transmit queue for the stream, whichever CPU sends. */
	skb->sender_cpu = hash_ptr(outlet, 16) % nr_cpu_ids + 1;
#endif

	__this_cpu_write(sending, true);
	if (IS_ENABLED(CONFIG_IPV6) && skb->protocol == htons(ETH_P_IPV6))
		err = ip6_local_out(net, NULL, skb);
	else
		err = ip_local_out(net, NULL, skb);
	__this_cpu_write(sending, false);
	return !net_xmit_eval(err);
}

/* Whether this CPU is within rivet_outlet_send(). Bottom halves must be off. */
bool rivet_outlet_is_sending(void)
{
	return __this_cpu_read(sending);
}
