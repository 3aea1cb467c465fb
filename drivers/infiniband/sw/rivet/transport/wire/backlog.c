// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Finds out when a CPU has received the packets that rivet has left in its backlog.
 *
 * A socket's accounting cannot tell: lo orphans a packet before it queues it, and so does
 * each router on the way. But the backlog is emptied by NET_RX_SOFTIRQ, so a tasklet on
 * that CPU waits until that softirq is pending no more. It runs only when a stream asks.
 */
#include <linux/delay.h>
#include <linux/interrupt.h>
#include <linux/smp.h>

#include "transport/wire/backlog.h"

/* Half of netdev_max_backlog's default, which leaves room for any one segment. */
#define RIVET_BACKLOG_PACKETS	500

/*
 * Under a flood the softirq is always pending, so a flush ends after this many runs of the
 * tasklet. Between two runs the softirq takes at least one packet, and by default 64, out of
 * a backlog that holds 1,000 by default.
 */
#define RIVET_FLUSH_ROUNDS	1000

struct rivet_backlog {
	/* Only its own CPU changes these, with bottom halves off. */
	u64 epoch;
	u32 packets;			/* that may still be in the backlog */
	u32 rounds;			/* of the tasklet, since it began this flush */
	u32 flushing;			/* how many of @packets this flush is for */

	spinlock_t lock;		/* the three fields below */
	u64 flushed;			/* all epochs before this one have been received */
	struct list_head waiters;
	bool asked;			/* @call or @tasklet is under way */

	int cpu;
	call_single_data_t call;
	struct tasklet_struct tasklet;
};

static DEFINE_PER_CPU_ALIGNED(struct rivet_backlog, backlogs);

static bool receive_is_pending(void)
{
	return local_softirq_pending() & BIT(NET_RX_SOFTIRQ);
}

static void flush(struct tasklet_struct *tasklet)
{
	struct rivet_backlog *backlog = from_tasklet(backlog, tasklet, tasklet);
	struct rivet_backlog_user *user, *next;

	/* Packets that are sent from now on belong to the next flush. */
	if (!backlog->rounds++) {
		backlog->epoch++;
		backlog->flushing = backlog->packets;
	}
	if (!receive_is_pending()) {
		backlog->epoch++;
		backlog->flushing = backlog->packets;
	} else if (backlog->rounds < RIVET_FLUSH_ROUNDS) {
		tasklet_schedule(tasklet);
		return;
	}
	backlog->packets -= backlog->flushing;
	backlog->rounds = 0;

	spin_lock(&backlog->lock);
	backlog->flushed = backlog->epoch;
	WRITE_ONCE(backlog->asked, false);
	list_for_each_entry_safe(user, next, &backlog->waiters, waiting) {
		list_del_init(&user->waiting);
		rivet_task_kick(user->task);
	}
	spin_unlock(&backlog->lock);
}

static void start_flush(void *data)
{
	struct rivet_backlog *backlog = data;

	tasklet_schedule(&backlog->tasklet);
}

/* Whether the stream's packets have been received. If not, a flush will kick its task. */
static bool await_flush(struct rivet_backlog_user *user)
{
	struct rivet_backlog *backlog = user->backlog;
	bool done;

	spin_lock(&backlog->lock);
	done = user->epoch < backlog->flushed;
	if (!done && !backlog->asked) {
		/* The call fails for an offline CPU, whose packets the stack has moved on. */
		done = smp_call_function_single_async(backlog->cpu, &backlog->call) == -ENXIO;
		backlog->asked = !done;
	}
	if (done)
		list_del_init(&user->waiting);
	else if (list_empty(&user->waiting))
		list_add_tail(&user->waiting, &backlog->waiters);
	spin_unlock(&backlog->lock);
	return done;
}

/* On return the task is kicked no more. Any caller but a hard interrupt may call it. */
void rivet_backlog_leave(struct rivet_backlog_user *user)
{
	struct rivet_backlog *backlog = user->backlog;

	if (!backlog)
		return;

	spin_lock_bh(&backlog->lock);
	list_del_init(&user->waiting);
	spin_unlock_bh(&backlog->lock);
	user->backlog = NULL;
}

/* The stream has sent a buffer that may now wait in this CPU's backlog. */
void rivet_backlog_add(struct rivet_backlog_user *user)
{
	struct rivet_backlog *backlog = this_cpu_ptr(&backlogs);

	if (unlikely(user->backlog != backlog)) {
		/* A stream that has sent in spite of its wait must not lose its kick. */
		if (!list_empty_careful(&user->waiting))
			rivet_task_kick(user->task);
		rivet_backlog_leave(user);
		user->backlog = backlog;
	}
	user->epoch = backlog->epoch;
	backlog->packets += backlog->packets < U32_MAX;
}

/* Whether a packet from this CPU would arrive behind all that the stream has sent. */
bool rivet_backlog_keeps_order(struct rivet_backlog_user *user)
{
	if (likely(!user->backlog || user->backlog == this_cpu_ptr(&backlogs)))
		return true;
	if (!await_flush(user))
		return false;
	user->backlog = NULL;
	return true;
}

/*
 * For a stream that has no window to limit it, after rivet_backlog_keeps_order() has agreed.
 * A stream with no packet in the backlog always has room, so that others cannot starve it.
 */
bool rivet_backlog_has_room(struct rivet_backlog_user *user)
{
	struct rivet_backlog *backlog = this_cpu_ptr(&backlogs);

	if (likely(backlog->packets < RIVET_BACKLOG_PACKETS) || !user->backlog)
		return true;

	/* Outside a softirq, an empty backlog shows at once and needs no flush. */
	if (!in_serving_softirq() && !receive_is_pending()) {
		backlog->packets = 0;
		backlog->flushing = 0;
		return true;
	}
	return await_flush(user);
}

void rivet_backlog_user_init(struct rivet_backlog_user *user, struct rivet_task *task)
{
	user->task = task;
	INIT_LIST_HEAD(&user->waiting);
}

void __init rivet_backlogs_init(void)
{
	struct rivet_backlog *backlog;
	int cpu;

	for_each_possible_cpu(cpu) {
		backlog = per_cpu_ptr(&backlogs, cpu);
		backlog->cpu = cpu;
		spin_lock_init(&backlog->lock);
		INIT_LIST_HEAD(&backlog->waiters);
		INIT_CSD(&backlog->call, start_flush, backlog);
		tasklet_setup(&backlog->tasklet, flush);
	}
}

/* No stream is left, but a flush that one has asked for may still be under way. */
void rivet_backlogs_exit(void)
{
	struct rivet_backlog *backlog;
	int cpu;

	for_each_possible_cpu(cpu) {
		backlog = per_cpu_ptr(&backlogs, cpu);
		while (READ_ONCE(backlog->asked))
			msleep(20);
		tasklet_kill(&backlog->tasklet);
	}
	/* start_flush() may have yet to return. It runs with interrupts off. */
	synchronize_rcu();
}
