// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Runs, kicks and stops tasks, and owns the workqueues that serve kernel consumers. */
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/engine.h"
#include "base/thread.h"

struct workqueue_struct *rivet_kernel_wq;
struct workqueue_struct *rivet_event_wq;
struct workqueue_struct *rivet_vector_wq;

/*
 * Runs the task for up to RIVET_TURN slices, and leaves any more work to a worker. The
 * caller must be able to sleep, and must keep the task alive.
 */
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
 * Runs the task in the section that has received a packet for it.
 *
 * When both QPs are on this host, each response triggers the next requests. A transfer
 * could then stay in softirq for ever, ahead of every thread and charged to nobody. So the
 * task goes to a worker when a thread needs the CPU, or when a program's task has used up
 * its credit.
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
 * Ensures that the task neither runs nor is kicked any more. The caller must have made the
 * task impossible to look up, and a run that is still to come must not start its timer.
 * This waits only for sections that have declared rivet_group_of(@task).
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

/*
 * Charges the accounted allocations that follow to the task's program. Returns the previous
 * memory cgroup, which the caller must restore with set_active_memcg().
 */
struct mem_cgroup *rivet_task_charge(const struct rivet_task *task)
{
	return set_active_memcg(task->workers ? rivet_workers_memcg(task->workers) : NULL);
}

/* Allocates in a section, and charges the task's program whichever thread is running. */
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
	 * "rivet" and "rivet-comp" need WQ_MEM_RECLAIM, because storage consumers write
	 * dirty pages back through them. "rivet" is unbound, because the CPU that posts may
	 * go on to spin on its CQ. "rivet-comp" takes the place of an interrupt, so it is
	 * bound to a CPU. It has normal priority, because it would otherwise preempt the
	 * "rivet" worker at each completion, and completions could not gather into batches.
	 */
	rivet_kernel_wq = alloc_workqueue("rivet", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	rivet_event_wq = alloc_workqueue("rivet-event", WQ_UNBOUND, 0);
	rivet_vector_wq = alloc_workqueue("rivet-comp", WQ_PERCPU | WQ_MEM_RECLAIM, 0);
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
