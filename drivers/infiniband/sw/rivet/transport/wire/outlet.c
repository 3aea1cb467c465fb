// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <net/ip.h>

#include "transport/wire/outlet.h"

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

void rivet_outlet_init(struct rivet_outlet *outlet, struct rivet_task *task)
{
	outlet->task = task;
	outlet->ip_id = get_random_u32();
	outlet->used = jiffies - RIVET_ORDER_PATIENCE;
}

/* On return the outlet kicks its task no more. */
void rivet_outlet_close(struct rivet_outlet *outlet)
{
	rivet_route_drop(&outlet->route);
	if (outlet->meter)
		rivet_meter_close(outlet->meter);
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
static bool backlog_has_turned(const struct rivet_outlet *outlet)
{
	u32 processed = READ_ONCE(per_cpu(softnet_data, outlet->cpu).processed);

	return processed - outlet->processed >= RIVET_PASSES * outlet->backlog;
}

static bool ask_again(struct rivet_outlet *outlet)
{
	rivet_task_kick_by(outlet->task, ktime_add_ns(ktime_get(), RIVET_BACKLOG_POLL_NS));
	return false;
}

/*
 * veth and loopback queue a packet on the CPU that sends it. Packets from
 * another CPU would overtake it, and RoCE takes that for a loss. That CPU may
 * be busy with other packets, and the peer's timer runs while an ACK waits.
 */
bool rivet_outlet_in_order(struct rivet_outlet *outlet, bool data)
{
	unsigned long patience = data ? RIVET_ORDER_PATIENCE : RIVET_ACK_PATIENCE;

	if (likely(outlet->cpu == smp_processor_id()) ||
	    !test_bit(NAPI_STATE_SCHED, &per_cpu(softnet_data, outlet->cpu).backlog.state))
		return true;
	if (time_in_range_open(jiffies, outlet->used, outlet->used + patience) ||
	    !backlog_has_turned(outlet))
		return ask_again(outlet);
	return true;
}

/* For a stream without a window. The meter sees nothing of that queue either. */
bool rivet_outlet_backlog_is_short(struct rivet_outlet *outlet)
{
	return likely(outlet->backlog < RIVET_BACKLOG_PACKETS) ||
	       backlog_length(outlet->cpu) < RIVET_BACKLOG_PACKETS ||
	       backlog_has_turned(outlet) || ask_again(outlet);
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
	if (unlikely(outlet->pace) && !is_due(outlet))
		return false;
	return !outlet->meter || rivet_meter_has_room(outlet->meter);
}

/* The peer has seen a congestion mark. */
void rivet_outlet_slow_down(struct rivet_outlet *outlet)
{
	ktime_t now = ktime_get();

	if (ktime_sub(now, outlet->slowed) < RIVET_PACE_PERIOD_NS)
		return;

	outlet->pace = clamp_t(u32, 2 * outlet->pace, RIVET_PACE_FASTEST, RIVET_PACE_SLOWEST);
	outlet->paced = now;
	outlet->slowed = now;
}

static void note_backlog(struct rivet_outlet *outlet, u32 before)
{
	u32 length = backlog_length(outlet->cpu);

	outlet->backlog = length > before ? length : 0;
	outlet->processed = __this_cpu_read(softnet_data.processed);
}

/* Takes @skb. Only @data counts against the limits. False if the stack dropped it. */
bool rivet_outlet_send(struct rivet_outlet *outlet, struct net *net, struct sk_buff *skb,
		       bool data)
{
	u32 before = 0;
	int err;

	if (data) {
		if (unlikely(!outlet->meter))
			outlet->meter = rivet_meter_open(outlet->task);
		if (unlikely(!outlet->meter)) {
			kfree_skb(skb);
			return false;
		}
		rivet_meter_charge(outlet->meter, skb);
		outlet->cpu = smp_processor_id();
		outlet->used = jiffies;
		before = backlog_length(outlet->cpu);
		outlet->resume = ktime_add_ns(outlet->resume, (u64)outlet->pace * skb->len / SZ_1K);
	}
#ifdef CONFIG_XPS
	/* One transmit queue for the stream, whichever CPU sends. */
	skb->sender_cpu = hash_ptr(outlet, 16) % nr_cpu_ids + 1;
#endif

	__this_cpu_write(sender, current);
	if (IS_ENABLED(CONFIG_IPV6) && skb->protocol == htons(ETH_P_IPV6))
		err = ip6_local_out(net, NULL, skb);
	else
		err = ip_local_out(net, NULL, skb);
	__this_cpu_write(sender, NULL);
	if (data)
		note_backlog(outlet, before);
	return !net_xmit_eval(err);
}

/* Whether the caller is within rivet_outlet_send(). Bottom halves must be off. */
bool rivet_outlet_is_sending(void)
{
	return __this_cpu_read(sender) == current;
}
