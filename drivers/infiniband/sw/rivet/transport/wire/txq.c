// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Hands a stream's packets to the IP stack, and limits its rate after a CNP. */
#include <net/ip.h>

#include "transport/wire/txq.h"

/*
 * The pace is in ns per KiB, and ranges from 4 GB/s down to 8 MB/s. A CNP doubles it, at most
 * once in a period. Each period without one reduces it by 1/RIVET_PACE_EASING.
 */
#define RIVET_PACE_FASTEST	256
#define RIVET_PACE_SLOWEST	131072
#define RIVET_PACE_PERIOD_NS	NSEC_PER_MSEC
#define RIVET_PACE_EASING	16

/*
 * The thread that is inside rivet_txq_send() on this CPU. A flag would not do, because on
 * PREEMPT_RT another thread can preempt the sender and receive packets.
 */
static DEFINE_PER_CPU(struct task_struct *, sender);

void rivet_txq_init(struct rivet_txq *txq, struct rivet_task *task)
{
	txq->task = task;
	txq->ip_id = get_random_u32();
	rivet_backlog_user_init(&txq->backlog, task);
}

/* After this returns, the transmit queue no longer kicks its task. */
void rivet_txq_close(struct rivet_txq *txq)
{
	rivet_backlog_leave(&txq->backlog);
	rivet_route_drop(&txq->route);
	if (txq->limit)
		rivet_byte_limit_close(txq->limit);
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

/* Called for a CNP, which says that a router has marked one of our packets as congested. */
void rivet_txq_slow_down(struct rivet_txq *txq)
{
	ktime_t now = ktime_get();

	if (ktime_sub(now, txq->slowed) < RIVET_PACE_PERIOD_NS)
		return;

	txq->pace = clamp_t(u32, 2 * txq->pace, RIVET_PACE_FASTEST, RIVET_PACE_SLOWEST);
	txq->paced = now;
	txq->slowed = now;
}

/*
 * Consumes @skb, and returns false if it was dropped. @data is false for ACKs, NAKs and CNPs,
 * which do not count against the pace, the byte limit or the backlog.
 */
bool rivet_txq_send(struct rivet_txq *txq, struct net *net, struct sk_buff *skb,
		    bool data)
{
	int err;

	if (data) {
		if (unlikely(!txq->limit))
			txq->limit = rivet_byte_limit_open(txq->task);
		if (unlikely(!txq->limit)) {
			kfree_skb(skb);
			return false;
		}
		rivet_byte_limit_charge(txq->limit, skb);
		/*
		 * A netdev without a queue may be, or lead to, veth or lo, which use the
		 * backlog.
		 */
		if (READ_ONCE(skb_dst(skb)->dev)->priv_flags & IFF_NO_QUEUE)
			rivet_backlog_add(&txq->backlog);
		txq->resume = ktime_add_ns(txq->resume, (u64)txq->pace * skb->len / SZ_1K);
	}
#ifdef CONFIG_XPS
	/*
	 * XPS picks the netdev's queue by sender_cpu. Keep that constant, so packets stay in
	 * order.
	 */
	skb->sender_cpu = hash_ptr(txq, 16) % nr_cpu_ids + 1;
#endif

	__this_cpu_write(sender, current);
	if (IS_ENABLED(CONFIG_IPV6) && skb->protocol == htons(ETH_P_IPV6))
		err = ip6_local_out(net, NULL, skb);
	else
		err = ip_local_out(net, NULL, skb);
	__this_cpu_write(sender, NULL);
	return !net_xmit_eval(err);
}

/* Whether the caller is within rivet_txq_send(). Bottom halves must be off. */
bool rivet_txq_is_sending(void)
{
	return __this_cpu_read(sender) == current;
}
