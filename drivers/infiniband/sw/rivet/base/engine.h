/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The work engine: where and for how long the data path runs.
 *
 * The data path runs in sections, which neither sleep nor nest. It finds QPs,
 * regions and GIDs only inside a section and takes no reference to them. To
 * free one: make it unfindable, call rivet_wait_sections(), then free it.
 *
 * Each such call ends an epoch. What one section has found, a later one may use
 * without looking again if that epoch still lasts.
 */
#ifndef RIVET_ENGINE_H
#define RIVET_ENGINE_H

#include <linux/hrtimer.h>
#include <linux/percpu.h>
#include <linux/rcupdate.h>
#include <linux/sizes.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>

/* Work is priced in bytes copied. Any step costs this much besides. */
#define RIVET_STEP_COST		SZ_2K
/* The work of one section. */
#define RIVET_SLICE		SZ_256K
/* The sections that a caller runs before it leaves the rest to a worker. */
#define RIVET_TURN		8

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
 * @work: runs the task when no caller does
 * @wq: where @work goes
 * @timer: queues @work
 * @watch_slot: the task's place in a poller, under that poller's lock
 */
struct rivet_task {
	enum rivet_progress (*run)(struct rivet_task *task, int budget,
				   bool watched);
	struct work_struct work;
	struct workqueue_struct *wq;
	struct hrtimer timer;
	struct rivet_watch *watch_slot;
};

DECLARE_PER_CPU(spinlock_t, rivet_section_lock);
extern atomic64_t rivet_epoch;
extern struct workqueue_struct *rivet_kernel_wq;

/* A section is an RCU reader as it is. Only lockdep needs to be told. */
static inline void rivet_section_enter(void)
	__acquires(&rivet_section_lock)
{
	local_bh_disable();
	spin_lock(this_cpu_ptr(&rivet_section_lock));
	if (IS_ENABLED(CONFIG_PROVE_RCU))
		rcu_read_lock();
}

static inline void rivet_section_exit(void)
	__releases(&rivet_section_lock)
{
	if (IS_ENABLED(CONFIG_PROVE_RCU))
		rcu_read_unlock();
	spin_unlock(this_cpu_ptr(&rivet_section_lock));
	local_bh_enable();
}

static inline void rivet_assert_in_section(void)
{
	lockdep_assert_held(this_cpu_ptr(&rivet_section_lock));
}

/* To be called before looking. It is never 0. */
static inline u64 rivet_epoch_now(void)
{
	/* Pairs with rivet_wait_sections(): what ended the last one is unfindable. */
	return atomic64_read_acquire(&rivet_epoch);
}

/* A section that misses its end is one of those that are being waited for. */
static inline bool rivet_epoch_lasts(u64 epoch)
{
	rivet_assert_in_section();
	return atomic64_read(&rivet_epoch) == epoch;
}

void rivet_wait_sections(void);

void rivet_task_init(struct rivet_task *task, bool for_user,
		     enum rivet_progress (*run)(struct rivet_task *, int, bool));
void rivet_task_run(struct rivet_task *task);
void rivet_task_stop(struct rivet_task *task);

/* Has a worker run the task soon. Any context may call it. */
static inline void rivet_task_kick(struct rivet_task *task)
{
	queue_work(task->wq, &task->work);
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
