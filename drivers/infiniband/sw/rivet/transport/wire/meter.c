// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A meter is a bare socket that owns the stream's packets, as tun's does. Only
 * a socket's accounting survives all that the stack may do to a packet.
 */
#include <linux/sched/mm.h>
#include <linux/wait_bit.h>
#include <net/inet_sock.h>

#include "transport/wire/meter.h"

#define RIVET_QUEUE_BYTES SZ_512K

/* Packets can outlive their QP. The last one then frees the meter. */
struct rivet_meter {
	struct inet_sock inet;		/* IP's output takes a packet's owner for one */
	spinlock_t lock;		/* @task; taken with interrupts off */
	struct rivet_task *task;	/* NULL once it is closed */
	bool waiting;
};

/* It has no owner: the GSI QP's meter would keep the module loaded. */
static struct proto meter_proto = {
	.name = "RIVET",
	.obj_size = sizeof(struct rivet_meter),
};

static atomic_t meters;

static struct rivet_meter *to_meter(struct sock *sk)
{
	return container_of(sk, struct rivet_meter, inet.sk);
}

static void packet_has_left(struct sock *sk)
{
	struct rivet_meter *meter = to_meter(sk);
	unsigned long flags;

	/* Pairs with rivet_meter_has_room(): the count first, then the flag. */
	smp_mb();
	if (!READ_ONCE(meter->waiting) || sk_wmem_alloc_get(sk) > RIVET_QUEUE_BYTES / 2)
		return;

	spin_lock_irqsave(&meter->lock, flags);
	WRITE_ONCE(meter->waiting, false);
	if (meter->task)
		rivet_task_kick(meter->task);
	spin_unlock_irqrestore(&meter->lock, flags);
}

static void destruct(struct sock *sk)
{
	if (atomic_dec_and_test(&meters))
		wake_up_var(&meters);
}

/* NULL if memory is short. */
struct rivet_meter *rivet_meter_open(struct rivet_task *task)
{
	struct mem_cgroup *before = rivet_task_charge(task);
	struct sock *sk = sk_alloc(&init_net, AF_UNSPEC, rivet_task_gfp(task), &meter_proto, true);

	set_active_memcg(before);
	if (!sk)
		return NULL;

	sock_init_data(NULL, sk);
	sock_set_flag(sk, SOCK_RCU_FREE);
	sk->sk_write_space = packet_has_left;
	sk->sk_destruct = destruct;
	spin_lock_init(&to_meter(sk)->lock);
	to_meter(sk)->task = task;
	atomic_inc(&meters);
	return to_meter(sk);
}

/* On return the meter kicks its task no more. */
void rivet_meter_close(struct rivet_meter *meter)
{
	spin_lock_irq(&meter->lock);
	meter->task = NULL;
	spin_unlock_irq(&meter->lock);
	sock_put(&meter->inet.sk);
}

/* If it has none, the task will be kicked. */
bool rivet_meter_has_room(struct rivet_meter *meter)
{
	if (likely(sk_wmem_alloc_get(&meter->inet.sk) < RIVET_QUEUE_BYTES))
		return true;

	WRITE_ONCE(meter->waiting, true);
	/* Pairs with packet_has_left(): the flag first, then the count. */
	smp_mb();
	return sk_wmem_alloc_get(&meter->inet.sk) < RIVET_QUEUE_BYTES;
}

void rivet_meter_charge(struct rivet_meter *meter, struct sk_buff *skb)
{
	skb_set_owner_w(skb, &meter->inet.sk);
}

/* Waits until no packet can call into this module. */
void rivet_meters_wait(void)
{
	wait_var_event(&meters, !atomic_read(&meters));
	rcu_barrier();
}
