// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A byte limit is a bare socket that owns the stream's packets, like the socket of a tun
 * device. The stack may clone or segment a packet, and only socket accounting follows it
 * through all of that.
 */
#include <linux/sched/mm.h>
#include <linux/wait_bit.h>
#include <net/inet_sock.h>

#include "transport/wire/byte_limit.h"

#define RIVET_QUEUE_BYTES SZ_512K

/* Packets can outlive their QP. The last one then frees the byte limit. */
struct rivet_byte_limit {
	struct inet_sock inet;		/* IP output treats skb->sk as an inet_sock */
	spinlock_t lock;		/* guards @task; taken with interrupts off */
	struct rivet_task *task;	/* NULL once it is closed */
	bool waiting;			/* @task wants a kick; ordered by barriers */
};

/* .owner is unset, or the GSI QP's socket would hold a reference that prevents rmmod. */
static struct proto limit_proto = {
	.name = "RIVET",
	.obj_size = sizeof(struct rivet_byte_limit),
};

static atomic_t limits;

static struct rivet_byte_limit *to_limit(struct sock *sk)
{
	return container_of(sk, struct rivet_byte_limit, inet.sk);
}

static void packet_has_left(struct sock *sk)
{
	struct rivet_byte_limit *limit = to_limit(sk);
	unsigned long flags;

	/*
	 * Pairs with the barrier in rivet_byte_limit_has_room(). Either this sees @waiting set,
	 * or that function sees the lower byte count, so no kick is lost.
	 */
	smp_mb();
	if (!READ_ONCE(limit->waiting) || sk_wmem_alloc_get(sk) > RIVET_QUEUE_BYTES / 2)
		return;

	spin_lock_irqsave(&limit->lock, flags);
	WRITE_ONCE(limit->waiting, false);
	if (limit->task)
		rivet_task_kick(limit->task);
	spin_unlock_irqrestore(&limit->lock, flags);
}

static void destruct(struct sock *sk)
{
	if (atomic_dec_and_test(&limits))
		wake_up_var(&limits);
}

/* NULL if memory is short. */
struct rivet_byte_limit *rivet_byte_limit_open(struct rivet_task *task)
{
	struct mem_cgroup *before = rivet_task_charge(task);
	struct sock *sk = sk_alloc(&init_net, AF_UNSPEC, rivet_task_gfp(task), &limit_proto, true);

	set_active_memcg(before);
	if (!sk)
		return NULL;

	sock_init_data(NULL, sk);
	sock_set_flag(sk, SOCK_RCU_FREE);
	sk->sk_write_space = packet_has_left;
	sk->sk_destruct = destruct;
	spin_lock_init(&to_limit(sk)->lock);
	to_limit(sk)->task = task;
	atomic_inc(&limits);
	return to_limit(sk);
}

/* After this returns, the byte limit no longer kicks its task. */
void rivet_byte_limit_close(struct rivet_byte_limit *limit)
{
	spin_lock_irq(&limit->lock);
	limit->task = NULL;
	spin_unlock_irq(&limit->lock);
	sock_put(&limit->inet.sk);
}

/* If this returns false, the task is kicked when the queued bytes have fallen to half the limit. */
bool rivet_byte_limit_has_room(struct rivet_byte_limit *limit)
{
	if (likely(sk_wmem_alloc_get(&limit->inet.sk) < RIVET_QUEUE_BYTES))
		return true;

	WRITE_ONCE(limit->waiting, true);
	/* Pairs with packet_has_left(): set @waiting before reading the byte count again. */
	smp_mb();
	return sk_wmem_alloc_get(&limit->inet.sk) < RIVET_QUEUE_BYTES;
}

void rivet_byte_limit_charge(struct rivet_byte_limit *limit, struct sk_buff *skb)
{
	skb_set_owner_w(skb, &limit->inet.sk);
}

/* Waits until no packet can call into this module. */
void rivet_byte_limits_wait(void)
{
	wait_var_event(&limits, !atomic_read(&limits));
	rcu_barrier();
}
