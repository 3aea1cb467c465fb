/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The work engine: where and for how long the data path runs. It runs in sections. */
#ifndef RIVET_ENGINE_H
#define RIVET_ENGINE_H

#include <linux/hrtimer.h>
#include <linux/sizes.h>
#include <linux/workqueue.h>

#include "base/section.h"
#include "base/workers.h"

/* Work is priced in bytes copied. Any step costs this much besides. */
#define RIVET_STEP_COST		SZ_2K
/* The work of one section. */
#define RIVET_SLICE		SZ_256K
/* The sections that a caller runs before it leaves the rest to a worker. */
#define RIVET_TURN		8
/* The runs that packets may give a program's task in softirq, for each one that it pays for. */
#define RIVET_CREDIT		3

enum rivet_progress {
	RIVET_IDLE,	/* there was nothing to do */
	RIVET_WORKED,	/* there was, and it is done or waiting */
	RIVET_MORE,	/* the budget ran out */
};

/**
 * struct rivet_task - something that the engine runs
 * @run: Called in a section, maybe on several CPUs at once, to do about
 *	@budget of work. If @watched, the caller will call again unasked, so
 *	the task need not ask for doorbells.
 * @workers: those of its program, which run it when no caller does; NULL for a
 *	kernel consumer
 * @work: runs a kernel consumer's task
 * @turn: the state of a program's task, under the lock of @workers
 * @timer: kicks the task
 * @watch_slot: the task's place in a poller, from 1, under that poller's lock
 * @credit: see RIVET_CREDIT. It is only a hint, so no lock guards it.
 */
struct rivet_task {
	enum rivet_progress (*run)(struct rivet_task *task, int budget,
				   bool watched);
	struct rivet_workers *workers;
	union {
		struct work_struct work;
		struct {
			struct list_head node;	/* listed while @kicked and not @running */
			bool kicked;
			bool running;
			bool dropped;
		} turn;
	};
	struct hrtimer timer;
	u8 watch_slot;
	u8 credit;
};

/* Kernel consumers' tasks; their event handlers, which may block; their completion handlers. */
extern struct workqueue_struct *rivet_kernel_wq;
extern struct workqueue_struct *rivet_event_wq;
extern struct workqueue_struct *rivet_vector_wq;

void rivet_task_init(struct rivet_task *task, struct rivet_workers *workers,
		     enum rivet_progress (*run)(struct rivet_task *, int, bool));
void rivet_task_run(struct rivet_task *task);
void rivet_task_run_for_packet(struct rivet_task *task);
void rivet_task_stop(struct rivet_task *task);
struct mem_cgroup *rivet_task_charge(const struct rivet_task *task);
void *rivet_task_zalloc(const struct rivet_task *task, size_t size);

/* For an allocation in a section, after rivet_task_charge(). */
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

/* For a caller that runs the task at its program's expense. */
static inline void rivet_task_refill_credit(struct rivet_task *task)
{
	WRITE_ONCE(task->credit, RIVET_CREDIT);
}

static inline void rivet_task_kick_at(struct rivet_task *task, ktime_t when)
{
	hrtimer_start(&task->timer, when, HRTIMER_MODE_ABS);
}

/*
 * Likewise, but the kick may come sooner, so that a deadline which keeps moving
 * away costs nothing. The task asks again whenever it runs, under one lock.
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
