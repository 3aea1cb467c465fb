// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/engine.h"
#include "base/thread.h"

struct workqueue_struct *rivet_kernel_wq;
struct workqueue_struct *rivet_event_wq;
struct workqueue_struct *rivet_vector_wq;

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

/*
 * Runs the task in the section that has taken a packet for it. Between local ends
 * each answer brings on the next packets, so a stream could live in softirq for
 * good, ahead of every thread and at nobody's expense.
 */
void rivet_task_run_for_packet(struct rivet_task *task)
{
	u8 credit = READ_ONCE(task->credit);
	enum rivet_progress progress = RIVET_MORE;

	if (likely(!need_resched() && (credit || !task->workers)))
		progress = task->run(task, RIVET_SLICE, false);
	if (credit && progress != RIVET_IDLE)
		WRITE_ONCE(task->credit, credit - 1);
	if (progress == RIVET_MORE)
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

/* The caller keeps @workers alive until the task has been stopped. */
void rivet_task_init(struct rivet_task *task, struct rivet_workers *workers,
		     enum rivet_progress (*run)(struct rivet_task *, int, bool))
{
	task->run = run;
	task->workers = workers;
	if (!workers)
		INIT_WORK(&task->work, task_work);
	hrtimer_setup(&task->timer, task_timer, CLOCK_MONOTONIC,
		      HRTIMER_MODE_ABS);
}

/*
 * Waits for the sections that have declared the task's group. No other may find
 * the task any more, and running it must set no timer.
 */
void rivet_task_stop(struct rivet_task *task)
{
	if (task->workers)
		rivet_workers_drop(task->workers, task);
	rivet_wait_users(rivet_group_of(task), NULL);
	hrtimer_cancel(&task->timer);
	if (!task->workers)
		cancel_work_sync(&task->work);
}

/* Charges accounted memory to the task's program. Give the result to set_active_memcg() after. */
struct mem_cgroup *rivet_task_charge(const struct rivet_task *task)
{
	return set_active_memcg(task->workers ? rivet_workers_memcg(task->workers) : NULL);
}

/* For a section. The task's program is charged, whoever is running. */
void *rivet_task_zalloc(const struct rivet_task *task, size_t size)
{
	struct mem_cgroup *before = rivet_task_charge(task);
	void *memory = kzalloc(size, rivet_task_gfp(task));

	set_active_memcg(before);
	return memory;
}

static void destroy_queues(void)
{
	if (rivet_vector_wq)
		destroy_workqueue(rivet_vector_wq);
	if (rivet_event_wq)
		destroy_workqueue(rivet_event_wq);
	if (rivet_kernel_wq)
		destroy_workqueue(rivet_kernel_wq);
}

int rivet_engine_init(void)
{
	int err = -ENOMEM;

	/*
	 * Storage consumers write dirty pages back through "rivet" and "rivet-comp".
	 * "rivet" is unbound, because the CPU that posts may go on to spin on its CQ.
	 * "rivet-comp" stands for an interrupt, and so is bound and has high priority.
	 */
	rivet_kernel_wq = alloc_workqueue("rivet", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	rivet_event_wq = alloc_workqueue("rivet-event", WQ_UNBOUND, 0);
	rivet_vector_wq = alloc_workqueue("rivet-comp", WQ_PERCPU | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	if (!rivet_kernel_wq || !rivet_event_wq || !rivet_vector_wq)
		goto destroy;
	err = rivet_sections_init();
	if (err)
		goto destroy;
	err = rivet_threads_init();
	if (err)
		goto exit_sections;
	err = rivet_workers_init();
	if (err)
		goto exit_threads;
	return 0;

exit_threads:
	rivet_threads_exit();
exit_sections:
	rivet_sections_exit();
destroy:
	destroy_queues();
	return err;
}

void rivet_engine_exit(void)
{
	rivet_workers_exit();
	rivet_threads_exit();
	destroy_queues();
	rivet_sections_exit();
}
