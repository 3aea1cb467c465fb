// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Finds out when a CPU has received the packets that rivet has left in its receive backlog.
 *
 * Socket accounting cannot tell, because lo orphans a packet before it queues it, and so does
 * each router on the way. But NET_RX_SOFTIRQ empties the backlog, so a tasklet on that CPU
 * reschedules itself until that softirq is no longer pending. This flush runs only when a
 * stream waits for it.
 */
#include <linux/delay.h>
#include <linux/interrupt.h>
#include <linux/smp.h>

#include "transport/wire/backlog.h"

/* Half of the default netdev_max_backlog, so that one more segment always fits. */
#define RIVET_BACKLOG_PACKETS	500

/*
 * Under a flood NET_RX_SOFTIRQ is always pending, so a flush also ends after this many runs of
 * the tasklet. Between two runs the softirq takes at least one packet, from a backlog that holds
 * 1,000 by default. So after RIVET_SURE_FLUSHES whole flushes a stream's packets are gone.
 */
#define RIVET_FLUSH_ROUNDS	64
#define RIVET_SURE_FLUSHES	16

/*
 * By default each run takes 64 packets, so one whole flush is enough, and all sixteen can take
 * seconds. So a reliable stream settles for one when half of its QP's timeout has passed, but
 * waits at least this long. A responder takes its own QP's timeout for that of its peer.
 */
#define RIVET_LEAST_PATIENCE_NS	NSEC_PER_SEC

struct rivet_backlog {
	/* Only the backlog's own CPU uses these two fields, in a section. */
	u32 packets;			/* how many of ours may still be in the backlog */
	u32 rounds;			/* how often the tasklet has run in this flush */

	spinlock_t lock;		/* guards the next four fields */
	u64 epoch;			/* flushes so far; written in a section of @cpu too */
	u64 emptied;			/* the backlog was empty when this epoch began */
	struct list_head waiters;
	bool flush_pending;		/* @call or @tasklet is queued or running */

	int cpu;
	call_single_data_t call;
	struct tasklet_struct tasklet;
};

static DEFINE_PER_CPU_ALIGNED(struct rivet_backlog, backlogs);

static bool receive_is_pending(void)
{
	return local_softirq_pending() & BIT(NET_RX_SOFTIRQ);
}

static void end_flush(struct rivet_backlog *backlog, bool empty)
{
	struct rivet_backlog_user *user, *next;

	backlog->packets -= empty ? backlog->packets : min(backlog->packets, backlog->rounds);
	backlog->rounds = 0;

	spin_lock(&backlog->lock);
	backlog->epoch++;
	if (empty)
		backlog->emptied = backlog->epoch;
	WRITE_ONCE(backlog->flush_pending, false);
	list_for_each_entry_safe(user, next, &backlog->waiters, waiting) {
		list_del_init(&user->waiting);
		rivet_task_kick(user->task);
	}
	spin_unlock(&backlog->lock);
}

/* On PREEMPT_RT only the section keeps this from running in the middle of a stream's send. */
static void flush(struct tasklet_struct *tasklet)
{
	struct rivet_backlog *backlog = from_tasklet(backlog, tasklet, tasklet);
	bool empty;

	rivet_section_enter();
	empty = !receive_is_pending();
	if (empty || ++backlog->rounds == RIVET_FLUSH_ROUNDS)
		end_flush(backlog, empty);
	else
		tasklet_schedule(tasklet);
	rivet_section_exit();
}

static void start_flush(void *data)
{
	struct rivet_backlog *backlog = data;

	tasklet_schedule(&backlog->tasklet);
}

/*
 * Whether the backlog has been empty since the stream last sent, or has had that many whole
 * @flushes. If not, it starts a flush, which will kick the stream's task.
 */
static bool await_flush(struct rivet_backlog_user *user, u64 flushes)
{
	struct rivet_backlog *backlog = user->backlog;
	bool done;

	spin_lock(&backlog->lock);
	done = user->epoch < backlog->emptied || backlog->epoch - user->epoch > flushes;
	if (!done && !backlog->flush_pending) {
		/* The call fails for an offline CPU, whose backlog the stack has taken over. */
		done = smp_call_function_single_async(backlog->cpu, &backlog->call) == -ENXIO;
		backlog->flush_pending = !done;
	}
	if (done)
		list_del_init(&user->waiting);
	else if (list_empty(&user->waiting))
		list_add_tail(&user->waiting, &backlog->waiters);
	spin_unlock(&backlog->lock);
	return done;
}

/* After this returns, no flush kicks the task. Interrupts must be on. */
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

/* Records that the stream is sending an skb that may end up in this CPU's backlog. */
void rivet_backlog_add(struct rivet_backlog_user *user)
{
	struct rivet_backlog *backlog = this_cpu_ptr(&backlogs);

	if (unlikely(user->backlog != backlog)) {
		/*
		 * A stream can send while it waits for another CPU's flush, as an RC probe
		 * does. Leaving that CPU's list would lose the kick that it was promised, so
		 * kick it now.
		 */
		if (!list_empty_careful(&user->waiting))
			rivet_task_kick(user->task);
		rivet_backlog_leave(user);
		user->backlog = backlog;
	}
	user->epoch = backlog->epoch;
	user->sent = jiffies;
	backlog->packets += backlog->packets < U32_MAX;
}

static unsigned long patience(const struct rivet_retry_limits *limits)
{
	return nsecs_to_jiffies(max_t(u64, rivet_timeout_ns(limits) / 2, RIVET_LEAST_PATIENCE_NS));
}

/*
 * Whether a packet sent from this CPU would arrive after all earlier packets of the stream.
 * @limits is NULL for an unreliable stream.
 */
bool rivet_backlog_keeps_order(struct rivet_backlog_user *user,
			       const struct rivet_retry_limits *limits)
{
	u64 flushes = RIVET_SURE_FLUSHES;

	if (likely(!user->backlog || user->backlog == this_cpu_ptr(&backlogs)))
		return true;
	if (limits && time_after(jiffies, user->sent + patience(limits)))
		flushes = 1;
	if (!await_flush(user, flushes))
		return false;
	user->backlog = NULL;
	return true;
}

/*
 * Whether this CPU's backlog has room for a stream that no small window limits.
 * Call it only after rivet_backlog_keeps_order() has returned true. A stream with no packet in
 * the backlog always has room, so that others cannot starve it.
 */
bool rivet_backlog_has_room(struct rivet_backlog_user *user)
{
	struct rivet_backlog *backlog = this_cpu_ptr(&backlogs);

	if (likely(backlog->packets < RIVET_BACKLOG_PACKETS) || !user->backlog)
		return true;

	/*
	 * If NET_RX_SOFTIRQ is neither running nor pending, the backlog is empty and needs no
	 * flush. Its pending bit is clear while it runs, so the bit proves nothing inside a
	 * softirq.
	 */
	if (!in_serving_softirq() && !receive_is_pending()) {
		backlog->packets = 0;
		return true;
	}
	return await_flush(user, RIVET_SURE_FLUSHES);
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

/* No stream is left, but a flush that one of them started may still be running. */
void rivet_backlogs_exit(void)
{
	struct rivet_backlog *backlog;
	int cpu;

	for_each_possible_cpu(cpu) {
		backlog = per_cpu_ptr(&backlogs, cpu);
		while (READ_ONCE(backlog->flush_pending))
			msleep(20);
		tasklet_kill(&backlog->tasklet);
	}
	/*
	 * start_flush() may not have returned yet. It runs with interrupts off, so RCU waits
	 * for it.
	 */
	synchronize_rcu();
}
