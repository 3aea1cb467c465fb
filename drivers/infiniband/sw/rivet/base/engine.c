// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/sched.h>

#include "base/compat.h"
#include "base/engine.h"

/* Held by a CPU while it is in a section. */
DEFINE_PER_CPU(spinlock_t, rivet_section_lock);

atomic64_t rivet_epoch __cacheline_aligned_in_smp = ATOMIC64_INIT(1);

/* Apart, so that programs' streams cannot delay the connection manager. */
struct workqueue_struct *rivet_kernel_wq;
static struct workqueue_struct *user_wq;

/*
 * Returns once every section that was running at the call has ended. RCU would
 * promise the same, but programs deregister memory by the thousand, and a grace
 * period takes milliseconds where this takes at most a slice for each CPU.
 */
void rivet_wait_sections(void)
{
	int cpu;

	might_sleep();
	/* Pairs with rivet_epoch_now(). */
	atomic64_inc_return_release(&rivet_epoch);
	for_each_possible_cpu(cpu) {
		spin_lock_bh(per_cpu_ptr(&rivet_section_lock, cpu));
		spin_unlock_bh(per_cpu_ptr(&rivet_section_lock, cpu));
	}
}

/* Runs the task for a turn. The caller may sleep, and keeps the task alive. */
void rivet_task_run(struct rivet_task *task)
{
	enum rivet_progress progress;
	int slices = RIVET_TURN;

	while (slices--) {
		rivet_section_enter();
		progress = task->run(task, RIVET_SLICE, false);
		rivet_section_exit();
		if (progress != RIVET_MORE)
			return;
		cond_resched();
	}
	rivet_task_kick(task);
}

static void task_work(struct work_struct *work)
{
	rivet_task_run(container_of(work, struct rivet_task, work));
}

static enum hrtimer_restart task_timer(struct hrtimer *timer)
{
	rivet_task_kick(container_of(timer, struct rivet_task, timer));
	return HRTIMER_NORESTART;
}

void rivet_task_init(struct rivet_task *task, bool for_user,
		     enum rivet_progress (*run)(struct rivet_task *, int, bool))
{
	task->run = run;
	task->wq = for_user ? user_wq : rivet_kernel_wq;
	INIT_WORK(&task->work, task_work);
	hrtimer_setup(&task->timer, task_timer, CLOCK_MONOTONIC,
		      HRTIMER_MODE_ABS);
}

/* Nothing else may kick the task any more, and running it must set no timer. */
void rivet_task_stop(struct rivet_task *task)
{
	hrtimer_cancel(&task->timer);
	cancel_work_sync(&task->work);
}

int rivet_engine_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		spin_lock_init(per_cpu_ptr(&rivet_section_lock, cpu));

	/*
	 * Unbound, because the CPU that hands work over usually goes on to spin
	 * on a CQ. However many streams there are, they get one worker a CPU.
	 */
	user_wq = alloc_workqueue("rivet-user", WQ_UNBOUND,
				  min_t(int, num_possible_cpus(), WQ_MAX_ACTIVE));
	if (!user_wq)
		return -ENOMEM;

	/* Storage consumers write dirty pages back through this one. */
	rivet_kernel_wq = alloc_workqueue("rivet", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!rivet_kernel_wq) {
		destroy_workqueue(user_wq);
		return -ENOMEM;
	}
	return 0;
}

void rivet_engine_exit(void)
{
	destroy_workqueue(rivet_kernel_wq);
	destroy_workqueue(user_wq);
}
