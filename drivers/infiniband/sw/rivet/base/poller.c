// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The thread of polling mode. It runs at the lowest priority, so it takes only spare CPU
 * time. Before it leaves the CPU it makes its tasks ask for doorbells again, so no request
 * has to wait until the thread is next scheduled.
 *
 * A hypervisor can take the CPU away without notice. A poster then sees that the QP's pulse
 * word has stopped changing, and rings the doorbell after all. If that happens often, the
 * CPU was not really spare, and the thread stops polling for RIVET_REST_MS.
 */
#include <linux/sched/clock.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/task_work.h>

#include "base/limits.h"
#include "base/poller.h"
#include "base/thread.h"

/* A poller watches at most this many tasks. Any others go on using their doorbells. */
#define RIVET_MAX_WATCHED	64
/* A task that has been idle for this long is no longer watched. */
#define RIVET_WATCH_IDLE_MS	20

/* If a sweep finds no work and still takes this long, the thread has lost its CPU meanwhile. */
#define RIVET_GAP_NS		(500 * NSEC_PER_USEC)
/* The thread rests once it has lost its CPU for a third of a period of this length. */
#define RIVET_PERIOD_NS		(60 * NSEC_PER_MSEC)
#define RIVET_REST_MS		500

/*
 * @task is written under the poller's lock, and the thread reads it in a section. @expires
 * is the time in jiffies at which the watch ends. The thread extends it without the lock.
 */
struct rivet_poller_slot {
	struct rivet_task *task;
	unsigned long expires;
};

struct rivet_poller {
	struct rivet_thread thread;
	rivet_poll_fn poll;
	refcount_t holds;		/* one for the context, one for the thread */

	/* Only the thread writes these. */
	u32 pulse;			/* always odd, so never 0 */
	u64 period_began;
	u64 lost;			/* nanoseconds without the CPU in this period */

	/* Guards changes to the fields below, except @rests_until. Readers may go without it. */
	spinlock_t lock;
	bool closed;
	bool gone;			/* the thread has left */
	u64 rests_until;		/* in jiffies; only the thread writes it */
	DECLARE_BITMAP(used, RIVET_MAX_WATCHED);
	struct rivet_poller_slot slots[RIVET_MAX_WATCHED];
};

static struct rivet_poller *to_poller(struct rivet_thread *thread)
{
	return container_of(thread, struct rivet_poller, thread);
}

static unsigned long idle_deadline(void)
{
	return jiffies + msecs_to_jiffies(RIVET_WATCH_IDLE_MS);
}

static bool is_resting(const struct rivet_poller *poller)
{
	return time_before64(get_jiffies_64(), READ_ONCE(poller->rests_until));
}

/*
 * Stops watching the task. The thread may still be running it, so before the task is freed
 * the caller must wait for the sections of its group.
 */
void rivet_poller_forget(struct rivet_poller *poller, struct rivet_task *task)
{
	spin_lock_bh(&poller->lock);
	if (task->watch_slot) {
		clear_bit(task->watch_slot - 1, poller->used);
		WRITE_ONCE(poller->slots[task->watch_slot - 1].task, NULL);
		WRITE_ONCE(task->watch_slot, 0);
	}
	spin_unlock_bh(&poller->lock);
}

/*
 * Polls one slot's task. If @leaving, the thread is about to give up its CPU, and the task
 * must ask for doorbells again. Returns whether the task had work or its watch has ended.
 */
static bool visit(struct rivet_poller *poller, struct rivet_poller_slot *slot, bool leaving)
{
	struct rivet_task *task = READ_ONCE(slot->task);
	bool expired;

	if (!task)
		return false;
	rivet_section_use(rivet_group_of(task));
	/*
	 * Read the slot again, because the task may have been forgotten and freed before
	 * its group was declared. The acquire pairs with the release in
	 * rivet_poller_watch(), in case a new task has the same address.
	 */
	if (smp_load_acquire(&slot->task) != task)
		return false;

	if (!leaving && poller->poll(task, poller->pulse) != RIVET_IDLE) {
		WRITE_ONCE(slot->expires, idle_deadline());
		return true;
	}

	expired = time_after(jiffies, READ_ONCE(slot->expires)) || (leaving && is_resting(poller));
	if (expired)
		rivet_poller_forget(poller, task);
	if ((expired || leaving) && poller->poll(task, 0) == RIVET_MORE)
		rivet_task_kick(task);
	return expired;
}

/* With lazy preemption, a thread that wants this CPU sets only TIF_NEED_RESCHED_LAZY. */
static bool cpu_is_wanted(void)
{
	return need_resched() || test_thread_flag(TIF_NEED_RESCHED_LAZY) ||
	       task_work_pending(current) || signal_pending(current);
}

/* Visits each watched task once, and returns whether there was anything to do. */
static bool sweep(struct rivet_poller *poller, bool leaving)
{
	bool worked = false;
	unsigned int i;

	poller->pulse += 2;
	for_each_set_bit(i, poller->used, RIVET_MAX_WATCHED) {
		if (!leaving && cpu_is_wanted())
			break;
		rivet_section_enter();
		worked |= visit(poller, &poller->slots[i], leaving);
		rivet_section_exit();
	}
	return worked;
}

static bool has_tasks(const struct rivet_poller *poller)
{
	return !bitmap_empty(poller->used, RIVET_MAX_WATCHED);
}

/* Records that the thread had no CPU from @began to @now. Returns true if it must now rest. */
static bool count_loss(struct rivet_poller *poller, u64 began, u64 now)
{
	if (now - poller->period_began > RIVET_PERIOD_NS) {
		poller->period_began = began;
		poller->lost = 0;
	}
	poller->lost += now - began;
	if (poller->lost < RIVET_PERIOD_NS / 3)
		return false;

	WRITE_ONCE(poller->rests_until, get_jiffies_64() + msecs_to_jiffies(RIVET_REST_MS));
	return true;
}

/*
 * Preemption is off, so that the thread cannot leave the CPU before its last sweep has
 * turned the doorbells back on. On PREEMPT_RT a section's locks can sleep, so there it
 * stays on.
 */
static void poll_until_needed_elsewhere(struct rivet_poller *poller)
{
	u64 began, now;
	bool worked;

	if (!IS_ENABLED(CONFIG_PREEMPT_RT))
		preempt_disable();

	for (began = local_clock(); has_tasks(poller) && !cpu_is_wanted(); began = now) {
		worked = sweep(poller, false);
		cpu_relax();
		now = local_clock();
		if (!worked && (s64)(now - began) > RIVET_GAP_NS && count_loss(poller, began, now))
			break;
	}
	sweep(poller, true);

	if (!IS_ENABLED(CONFIG_PREEMPT_RT))
		preempt_enable();
}

static enum rivet_thread_step poller_step(struct rivet_thread *thread)
{
	struct rivet_poller *poller = to_poller(thread);

	if (READ_ONCE(poller->closed))
		return RIVET_THREAD_END;
	if (!has_tasks(poller))
		return RIVET_THREAD_SLEEP;

	__set_current_state(TASK_RUNNING);
	set_user_nice(current, MAX_NICE);
	poll_until_needed_elsewhere(poller);
	schedule();
	return RIVET_THREAD_AGAIN;
}

static void poller_leave(struct rivet_thread *thread)
{
	struct rivet_poller *poller = to_poller(thread);

	spin_lock_bh(&poller->lock);
	poller->gone = true;
	spin_unlock_bh(&poller->lock);
}

static void poller_release(struct rivet_thread *thread)
{
	if (refcount_dec_and_test(&to_poller(thread)->holds))
		kfree(to_poller(thread));
}

static const struct rivet_thread_ops poller_ops = {
	.name = "rivet-poll",
	.step = poller_step,
	.leave = poller_leave,
	.release = poller_release,
};

/* Starts to watch a task whose doorbell has rung, unless the thread rests or has no free slot. */
void rivet_poller_watch(struct rivet_poller *poller, struct rivet_task *task)
{
	unsigned int i;

	rivet_assert_in_section();
	if (READ_ONCE(task->watch_slot) || is_resting(poller))
		return;

	spin_lock(&poller->lock);
	i = find_first_zero_bit(poller->used, RIVET_MAX_WATCHED);
	if (i < RIVET_MAX_WATCHED && !task->watch_slot && !poller->gone) {
		WRITE_ONCE(task->watch_slot, i + 1);
		WRITE_ONCE(poller->slots[i].expires, idle_deadline());
		/* Pairs with visit(), which must see the task fully initialised. */
		smp_store_release(&poller->slots[i].task, task);
		set_bit(i, poller->used);
		rivet_thread_wake(&poller->thread);
	}
	spin_unlock(&poller->lock);
}

/* Starts a polling thread in the calling process. Returns an error pointer if that fails. */
struct rivet_poller *rivet_poller_create(rivet_poll_fn poll)
{
	struct rivet_poller *poller = kzalloc(sizeof(*poller), RIVET_GFP);
	int err = poller ? rivet_thread_create(&poller->thread, &poller_ops) : -ENOMEM;

	if (err) {
		kfree(poller);
		return ERR_PTR(err);
	}

	poller->poll = poll;
	poller->pulse = 1;
	refcount_set(&poller->holds, 2);
	spin_lock_init(&poller->lock);
	rivet_thread_start(&poller->thread);
	return poller;
}

/* Tells the thread to end, without waiting for it. Every task must have been forgotten. */
void rivet_poller_close(struct rivet_poller *poller)
{
	spin_lock_bh(&poller->lock);
	WRITE_ONCE(poller->closed, true);
	if (!poller->gone)
		rivet_thread_wake_to_end(&poller->thread);
	spin_unlock_bh(&poller->lock);
	poller_release(&poller->thread);
}
