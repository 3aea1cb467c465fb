// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Any user can ask for polling, so the thread runs at the lowest priority and
 * takes only CPU time that is spare. Before it leaves the CPU it hands its
 * tasks back to their doorbells, so no request waits for it to be scheduled.
 */
#include <linux/kthread.h>
#include <linux/sched.h>

#include "base/compat.h"
#include "base/poller.h"

#define RIVET_WATCH_IDLE_MS 20

static unsigned long idle_deadline(void)
{
	return jiffies + msecs_to_jiffies(RIVET_WATCH_IDLE_MS);
}

static void unwatch(struct rivet_poller *poller, struct rivet_task *task)
{
	struct rivet_watch *slot;

	spin_lock_bh(&poller->lock);
	slot = task->watch_slot;
	if (slot) {
		clear_bit(slot - poller->slots, poller->used);
		WRITE_ONCE(slot->task, NULL);
		WRITE_ONCE(task->watch_slot, NULL);
	}
	spin_unlock_bh(&poller->lock);
}

static void hand_back(struct rivet_task *task)
{
	if (task->run(task, RIVET_STEP_COST, false) == RIVET_MORE)
		rivet_task_kick(task);
}

static void visit(struct rivet_poller *poller, struct rivet_watch *slot,
		  bool leaving)
{
	struct rivet_task *task = READ_ONCE(slot->task);

	if (!task)
		return;

	if (!leaving && task->run(task, RIVET_SLICE, true) != RIVET_IDLE) {
		WRITE_ONCE(slot->expires, idle_deadline());
	} else if (time_after(jiffies, READ_ONCE(slot->expires))) {
		unwatch(poller, task);
		hand_back(task);
	} else if (leaving) {
		hand_back(task);
	}
}

/* With lazy preemption, a task that wakes up sets only the second flag. */
static bool cpu_is_wanted(void)
{
	return need_resched() || test_thread_flag(TIF_NEED_RESCHED_LAZY);
}

static void sweep(struct rivet_poller *poller, bool leaving)
{
	unsigned int i;

	for_each_set_bit(i, poller->used, RIVET_MAX_WATCHED) {
		if (!leaving && cpu_is_wanted())
			return;
		rivet_section_enter();
		visit(poller, &poller->slots[i], leaving);
		rivet_section_exit();
	}
}

static bool has_tasks(const struct rivet_poller *poller)
{
	return !bitmap_empty(poller->used, RIVET_MAX_WATCHED);
}

/* On PREEMPT_RT a section's locks can sleep, so the thread stays preemptible. */
static void poll_until_needed_elsewhere(struct rivet_poller *poller)
{
	if (!IS_ENABLED(CONFIG_PREEMPT_RT))
		preempt_disable();

	while (has_tasks(poller) && !cpu_is_wanted()) {
		sweep(poller, false);
		cpu_relax();
	}
	sweep(poller, true);

	if (!IS_ENABLED(CONFIG_PREEMPT_RT))
		preempt_enable();
}

static int poller_thread(void *arg)
{
	struct rivet_poller *poller = arg;

	set_user_nice(current, MAX_NICE);
	for (;;) {
		set_current_state(TASK_IDLE);
		if (kthread_should_stop())
			break;
		if (!has_tasks(poller)) {
			schedule();
			continue;
		}
		__set_current_state(TASK_RUNNING);
		poll_until_needed_elsewhere(poller);
		schedule();
	}
	__set_current_state(TASK_RUNNING);
	return 0;
}

/* Called after a doorbell, on a poller that has been started. */
void rivet_poller_watch(struct rivet_poller *poller, struct rivet_task *task)
{
	struct rivet_watch *slot = NULL;
	unsigned int i;

	rivet_assert_in_section();
	if (READ_ONCE(task->watch_slot))
		return;

	spin_lock(&poller->lock);
	i = find_first_zero_bit(poller->used, RIVET_MAX_WATCHED);
	if (i < RIVET_MAX_WATCHED && !task->watch_slot) {
		slot = &poller->slots[i];
		WRITE_ONCE(task->watch_slot, slot);
		WRITE_ONCE(slot->expires, idle_deadline());
		/* Pairs with visit(), which goes on to use the task. */
		smp_store_release(&slot->task, task);
		set_bit(i, poller->used);
	}
	spin_unlock(&poller->lock);

	if (slot)
		wake_up_process(poller->thread);
}

/* No doorbell may find the task any more. On return the thread cannot either. */
void rivet_poller_forget(struct rivet_poller *poller, struct rivet_task *task)
{
	unwatch(poller, task);
	rivet_wait_sections();
}

void rivet_poller_init(struct rivet_poller *poller)
{
	mutex_init(&poller->start_lock);
	spin_lock_init(&poller->lock);
}

int rivet_poller_start(struct rivet_poller *poller)
{
	struct task_struct *thread;
	int err = 0;

	mutex_lock(&poller->start_lock);
	if (!poller->thread) {
		thread = kthread_run(poller_thread, poller, "rivet-poll");
		if (IS_ERR(thread))
			err = PTR_ERR(thread);
		else
			poller->thread = thread;
	}
	mutex_unlock(&poller->start_lock);
	return err;
}

void rivet_poller_stop(struct rivet_poller *poller)
{
	if (poller->thread)
		kthread_stop(poller->thread);
}
