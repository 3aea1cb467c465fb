/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The engine decides on which thread, and for how long, the data path runs. What it runs is
 * a task, such as a QP's send queue. Each run of a task is one section.
 */
#ifndef RIVET_ENGINE_H
#define RIVET_ENGINE_H

#include <linux/hrtimer.h>
#include <linux/sizes.h>
#include <linux/workqueue.h>

#include "base/section.h"
#include "base/workers.h"

/* Budgets are in bytes copied. Each step of a task costs this much on top of its bytes. */
#define RIVET_STEP_COST		SZ_2K
/* The budget of one section, which is called a slice. */
#define RIVET_SLICE		SZ_256K
/* How many slices a caller runs before it leaves the rest of the work to a worker. */
#define RIVET_TURN		8
/*
 * How often arriving packets may run a program's task in softirq, where nobody is charged
 * for the time, before a doorbell or a worker must run it again.
 */
#define RIVET_CREDIT		3

enum rivet_progress {
	RIVET_IDLE,	/* there was nothing to do */
	RIVET_WORKED,	/* there was work, and it is done or has to wait */
	RIVET_MORE,	/* the budget ran out */
};

/**
 * struct rivet_task - something that the engine runs
 * @run: Called in a section, maybe on several CPUs at once, to do about
 *	@budget of work. If @watched, the polling thread will keep calling, so
 *	the task need not ask for doorbells.
 * @workers: its program's workers, which run it after a kick; NULL for a kernel consumer
 * @work: runs a kernel consumer's task
 * @turn: how a program's task stands with its workers, under the lock of @workers
 * @timer: kicks the task
 * @watch_slot: 1 + the index of the task's slot in a poller, or 0; under that poller's lock
 * @credit: the softirq runs that are left of RIVET_CREDIT. It is a hint, so it has no lock.
 */
struct rivet_task {
	enum rivet_progress (*run)(struct rivet_task *task, int budget,
				   bool watched);
	struct rivet_workers *workers;
	union {
		struct work_struct work;
		struct {
			struct list_head node;	/* listed while @kicked and not @running */
			bool kicked;		/* a worker has yet to run it */
			bool running;		/* a worker is running it */
			bool dropped;		/* it is stopped, so kicks are ignored */
		} turn;
	};
	struct hrtimer timer;
	u8 watch_slot;
	u8 credit;
};

/* Runs the tasks of kernel consumers. */
extern struct workqueue_struct *rivet_kernel_wq;
/* Runs event handlers, which may block. */
extern struct workqueue_struct *rivet_event_wq;
/* Runs kernel consumers' completion handlers, on the CPU of the CQ's completion vector. */
extern struct workqueue_struct *rivet_vector_wq;

void rivet_task_init(struct rivet_task *task, struct rivet_workers *workers,
		     enum rivet_progress (*run)(struct rivet_task *, int, bool));
void rivet_task_run(struct rivet_task *task);
void rivet_task_run_for_packet(struct rivet_task *task);
void rivet_task_stop(struct rivet_task *task);
struct mem_cgroup *rivet_task_charge(const struct rivet_task *task);
void *rivet_task_zalloc(const struct rivet_task *task, size_t size);

/* The flags for an allocation in a section. Call rivet_task_charge() before allocating. */
static inline gfp_t rivet_task_gfp(const struct rivet_task *task)
{
	return GFP_ATOMIC | __GFP_NOWARN | (task->workers ? __GFP_ACCOUNT : 0);
}

/* Has a worker run the task soon. Any context may call it. */
static inline void rivet_task_kick(struct rivet_task *task)
{
	if (task->workers)
		rivet_workers_kick(task->workers, task);
	else
		queue_work(rivet_kernel_wq, &task->work);
}

/*
 * Allows more runs in softirq. A doorbell, a worker or the polling thread calls this when
 * it runs the task.
 */
static inline void rivet_task_refill_credit(struct rivet_task *task)
{
	WRITE_ONCE(task->credit, RIVET_CREDIT);
}

static inline void rivet_task_kick_at(struct rivet_task *task, ktime_t when)
{
	hrtimer_start(&task->timer, when, HRTIMER_MODE_ABS);
}

/*
 * Has the task kicked at @when or sooner. An earlier timer is left alone, so a deadline
 * that keeps moving later does not reprogram the timer each time. The task must therefore
 * repeat this call whenever it runs, and callers must serialise their calls with one lock.
 */
static inline void rivet_task_kick_by(struct rivet_task *task, ktime_t when)
{
	if (!hrtimer_is_queued(&task->timer) ||
	    ktime_before(when, hrtimer_get_expires(&task->timer)))
		rivet_task_kick_at(task, when);
}

int rivet_engine_init(void);
void rivet_engine_exit(void);

#endif
