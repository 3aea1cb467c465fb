// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Queues a context's tasks and jobs for its own threads, or else for the shared worker. */
#include <linux/memcontrol.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "base/engine.h"
#include "base/limits.h"
#include "base/thread.h"

/*
 * A context gets another thread when tasks are waiting and no thread is idle. It has at
 * most this many, and no more than the CPUs that its program may use.
 */
#define RIVET_MAX_WORKERS	8

/* While work is waiting, the watchdog checks this often that a thread can still run it. */
#define RIVET_WATCHDOG_MS	10

/*
 * The shared worker may run for RIVET_SHARED_BURST_NS at full speed. After that it gets 1 /
 * RIVET_SHARED_PARTS of one CPU.
 */
#define RIVET_SHARED_PARTS	16
#define RIVET_SHARED_BURST_NS	(20 * NSEC_PER_MSEC)
/*
 * On the shared worker a job only passes its work on to a workqueue. The shared worker is
 * charged this estimate for that work.
 */
#define RIVET_JOB_NS		(200 * NSEC_PER_USEC)

struct rivet_worker {
	struct rivet_thread thread;
	struct rivet_workers *workers;
	struct list_head node;		/* under workers->lock */
	bool idle;			/* under workers->lock */
};

/*
 * @users counts the context and the objects that need workers. The threads end when it
 * reaches 0. @holds keeps the structure allocated: there is one for all users together, one
 * for each thread, one while @watchdog is queued, and one while @unattended is listed.
 */
struct rivet_workers {
	refcount_t users;
	refcount_t holds;
	struct mem_cgroup *memcg;	/* constant */
	struct delayed_work watchdog;
	struct list_head unattended;	/* under shared_lock */

	/* Guards the fields below and each task's @turn. It is taken with interrupts off. */
	spinlock_t lock;
	struct list_head tasks;
	struct list_head jobs;
	struct list_head threads;
	u32 count;			/* of threads, including those being created */
	u32 max_count;
};

static struct workqueue_struct *shared_wq;
/* How many struct rivet_workers exist. Unloading waits until there are none. */
static atomic_t alive;

/* Guards the list of contexts that wait for the shared worker. It nests inside workers->lock. */
static DEFINE_SPINLOCK(shared_lock);
static LIST_HEAD(unattended);
static void run_shared(struct work_struct *work);
static DECLARE_DELAYED_WORK(shared_work, run_shared);

static void drop_hold(struct rivet_workers *workers)
{
	if (!refcount_dec_and_test(&workers->holds))
		return;

	mem_cgroup_put(workers->memcg);
	kfree(workers);
	if (atomic_dec_and_test(&alive))
		wake_up_var(&alive);
}

static bool has_work(const struct rivet_workers *workers)
{
	return !list_empty(&workers->tasks) || !list_empty(&workers->jobs);
}

static bool has_runnable_thread(const struct rivet_workers *workers)
{
	const struct rivet_worker *worker;

	list_for_each_entry(worker, &workers->threads, node)
		if (rivet_thread_can_run(&worker->thread))
			return true;
	return false;
}

static struct rivet_worker *find_idle(const struct rivet_workers *workers)
{
	struct rivet_worker *worker;

	list_for_each_entry(worker, &workers->threads, node)
		if (worker->idle)
			return worker;
	return NULL;
}

/*
 * Makes sure that waiting work gets done. If no thread can run, the shared worker takes the
 * work. Otherwise the watchdog checks again later, because the program can be stopped at
 * any moment.
 */
static void ensure_progress(struct rivet_workers *workers)
{
	lockdep_assert_held(&workers->lock);

	if (!has_work(workers))
		return;
	if (has_runnable_thread(workers)) {
		if (queue_delayed_work(shared_wq, &workers->watchdog,
				       msecs_to_jiffies(RIVET_WATCHDOG_MS)))
			refcount_inc(&workers->holds);
		return;
	}

	spin_lock(&shared_lock);
	if (list_empty(&workers->unattended)) {
		refcount_inc(&workers->holds);
		list_add_tail(&workers->unattended, &unattended);
	}
	spin_unlock(&shared_lock);
	queue_delayed_work(shared_wq, &shared_work, 0);
}

static void wake_for_work(struct rivet_workers *workers)
{
	struct rivet_worker *worker = find_idle(workers);

	if (worker && has_work(workers)) {
		worker->idle = false;
		rivet_thread_wake(&worker->thread);
	}
	ensure_progress(workers);
}

/*
 * Ends a run of the watchdog or of the shared worker. It also wakes a thread, because one
 * may have found the list empty and gone to sleep while the shared worker was running a
 * task.
 */
static void recheck_and_drop_hold(struct rivet_workers *workers)
{
	spin_lock_irq(&workers->lock);
	wake_for_work(workers);
	spin_unlock_irq(&workers->lock);
	drop_hold(workers);
}

static void watchdog(struct work_struct *work)
{
	recheck_and_drop_hold(container_of(work, struct rivet_workers, watchdog.work));
}

/* Has a worker run the task, once more if it is running now. Any context may call this. */
void rivet_workers_kick(struct rivet_workers *workers, struct rivet_task *task)
{
	unsigned long flags;

	spin_lock_irqsave(&workers->lock, flags);
	if (!task->turn.kicked && !task->turn.dropped) {
		task->turn.kicked = true;
		if (!task->turn.running) {
			list_add_tail(&task->turn.node, &workers->tasks);
			wake_for_work(workers);
		}
	}
	spin_unlock_irqrestore(&workers->lock, flags);
}

/*
 * Keeps workers from starting the task again. One may still be running it, so the caller
 * must then wait for the sections of the task's group.
 */
void rivet_workers_drop(struct rivet_workers *workers, struct rivet_task *task)
{
	spin_lock_irq(&workers->lock);
	if (task->turn.kicked && !task->turn.running)
		list_del(&task->turn.node);
	task->turn.dropped = true;
	spin_unlock_irq(&workers->lock);
}

/* The job's owner must have a reference from rivet_workers_get(). Any context may call this. */
void rivet_workers_queue(struct rivet_workers *workers, struct rivet_job *job)
{
	unsigned long flags;

	spin_lock_irqsave(&workers->lock, flags);
	list_add_tail(&job->node, &workers->jobs);
	wake_for_work(workers);
	spin_unlock_irqrestore(&workers->lock, flags);
}

/*
 * Runs the first task for one slice, and queues it at the end if it has more to do. The
 * thread uses the task only inside a section, where it cannot be stopped or throttled. So
 * destroying a task never has to wait for a program's thread.
 */
static void run_task(struct rivet_workers *workers, bool shared)
{
	enum rivet_progress progress;
	struct rivet_task *task;

	rivet_section_enter();
	spin_lock_irq(&workers->lock);
	task = list_first_entry_or_null(&workers->tasks, struct rivet_task, turn.node);
	if (task) {
		rivet_section_use(rivet_group_of(task));
		list_del(&task->turn.node);
		task->turn.kicked = false;
		task->turn.running = true;
		spin_unlock_irq(&workers->lock);

		if (!shared)
			rivet_task_refill_credit(task);
		progress = task->run(task, RIVET_SLICE, false);

		spin_lock_irq(&workers->lock);
		task->turn.running = false;
		task->turn.kicked |= progress == RIVET_MORE;
		if (task->turn.kicked && !task->turn.dropped) {
			list_add_tail(&task->turn.node, &workers->tasks);
			ensure_progress(workers);
		}
	}
	spin_unlock_irq(&workers->lock);
	rivet_section_exit();
}

static bool run_job(struct rivet_workers *workers, bool shared)
{
	struct rivet_job *job;

	if (list_empty_careful(&workers->jobs))
		return false;

	spin_lock_irq(&workers->lock);
	job = list_first_entry_or_null(&workers->jobs, struct rivet_job, node);
	if (job)
		list_del(&job->node);
	spin_unlock_irq(&workers->lock);

	if (job)
		job->run(job, shared);
	return job;
}

static void run_shared(struct work_struct *work)
{
	/*
	 * Each nanosecond of work moves this time on by RIVET_SHARED_PARTS, and the worker
	 * pauses while the time is too far ahead of the clock. A work item never runs
	 * concurrently with itself, so no lock is needed.
	 */
	static u64 paid_at;
	u64 now = ktime_get_ns(), cost;
	struct rivet_workers *workers;

	paid_at = max(paid_at, now);
	if (paid_at - now > RIVET_SHARED_PARTS * RIVET_SHARED_BURST_NS) {
		queue_delayed_work(shared_wq, &shared_work, 1);
		return;
	}

	spin_lock_irq(&shared_lock);
	workers = list_first_entry_or_null(&unattended, struct rivet_workers, unattended);
	if (workers)
		list_del_init(&workers->unattended);
	spin_unlock_irq(&shared_lock);
	if (!workers)
		return;

	run_task(workers, true);
	cost = run_job(workers, true) ? RIVET_JOB_NS : 0;
	paid_at += RIVET_SHARED_PARTS * (cost + ktime_get_ns() - now);
	recheck_and_drop_hold(workers);
	queue_delayed_work(shared_wq, &shared_work, 0);
}

static void add_thread(struct rivet_workers *workers);

static struct rivet_worker *to_worker(struct rivet_thread *thread)
{
	return container_of(thread, struct rivet_worker, thread);
}

static enum rivet_thread_step worker_step(struct rivet_thread *thread)
{
	struct rivet_worker *worker = to_worker(thread);
	struct rivet_workers *workers = worker->workers;
	bool idle, ends, needs_help;

	spin_lock_irq(&workers->lock);
	ends = !refcount_read(&workers->users);
	idle = !has_work(workers);
	worker->idle = idle;
	needs_help = !ends && !list_empty(&workers->tasks) && !list_is_singular(&workers->tasks) &&
		     workers->count < workers->max_count && !find_idle(workers);
	workers->count += needs_help;
	spin_unlock_irq(&workers->lock);

	if (ends)
		return RIVET_THREAD_END;
	if (idle)
		return RIVET_THREAD_SLEEP;

	__set_current_state(TASK_RUNNING);
	if (needs_help)
		add_thread(workers);
	run_task(workers, false);
	run_job(workers, false);
	return RIVET_THREAD_AGAIN;
}

static void worker_leave(struct rivet_thread *thread)
{
	struct rivet_workers *workers = to_worker(thread)->workers;

	spin_lock_irq(&workers->lock);
	list_del(&to_worker(thread)->node);
	workers->count--;
	wake_for_work(workers);
	spin_unlock_irq(&workers->lock);
}

static void worker_release(struct rivet_thread *thread)
{
	drop_hold(to_worker(thread)->workers);
	kfree(to_worker(thread));
}

static const struct rivet_thread_ops worker_ops = {
	.name = "rivet-work",
	.step = worker_step,
	.leave = worker_leave,
	.release = worker_release,
};

/*
 * Starts a thread that the caller has already added to @workers->count. If that fails, as
 * it does at the program's limit of threads, the context makes do with the threads that it
 * has.
 */
static void add_thread(struct rivet_workers *workers)
{
	struct rivet_worker *worker = kzalloc(sizeof(*worker), RIVET_GFP);
	bool made = worker && !rivet_thread_create(&worker->thread, &worker_ops);

	spin_lock_irq(&workers->lock);
	if (made) {
		worker->workers = workers;
		refcount_inc(&workers->holds);
		list_add_tail(&worker->node, &workers->threads);
	} else {
		workers->max_count = --workers->count;
	}
	spin_unlock_irq(&workers->lock);

	if (made)
		rivet_thread_start(&worker->thread);
	else
		kfree(worker);
}

/* Gives the context a thread in the calling process, unless it has one. May sleep. */
void rivet_workers_ensure_thread(struct rivet_workers *workers)
{
	bool needed;

	/*
	 * The caller need not be the program: the kernel also modifies a program's QPs, for
	 * rdma_cm and when it removes a device.
	 */
	if (READ_ONCE(workers->count) || (current->flags & (PF_KTHREAD | PF_EXITING)))
		return;

	spin_lock_irq(&workers->lock);
	needed = !workers->count;
	if (needed) {
		workers->count = 1;
		workers->max_count = min(current->nr_cpus_allowed, RIVET_MAX_WORKERS);
	}
	spin_unlock_irq(&workers->lock);

	if (needed)
		add_thread(workers);
}

/* Creates the workers of the calling program, with no thread yet. Returns NULL without memory. */
struct rivet_workers *rivet_workers_create(void)
{
	struct rivet_workers *workers = kzalloc(sizeof(*workers), RIVET_GFP);

	if (!workers)
		return NULL;

	refcount_set(&workers->users, 1);
	refcount_set(&workers->holds, 1);
	workers->memcg = get_mem_cgroup_from_mm(current->mm);
	INIT_DELAYED_WORK(&workers->watchdog, watchdog);
	INIT_LIST_HEAD(&workers->unattended);
	spin_lock_init(&workers->lock);
	INIT_LIST_HEAD(&workers->tasks);
	INIT_LIST_HEAD(&workers->jobs);
	INIT_LIST_HEAD(&workers->threads);
	atomic_inc(&alive);
	return workers;
}

/* @workers may be NULL, as it is for a kernel consumer. */
struct rivet_workers *rivet_workers_get(struct rivet_workers *workers)
{
	if (workers)
		refcount_inc(&workers->users);
	return workers;
}

/* @workers may be NULL. The last user tells the threads to end, but does not wait for them. */
void rivet_workers_put(struct rivet_workers *workers)
{
	struct rivet_worker *worker;

	if (!workers || !refcount_dec_and_test(&workers->users))
		return;

	spin_lock_irq(&workers->lock);
	list_for_each_entry(worker, &workers->threads, node)
		rivet_thread_wake_to_end(&worker->thread);
	spin_unlock_irq(&workers->lock);
	drop_hold(workers);
}

/* Returns the program's memory cgroup, which stays valid for as long as @workers does. */
struct mem_cgroup *rivet_workers_memcg(const struct rivet_workers *workers)
{
	return workers->memcg;
}

int rivet_workers_init(void)
{
	shared_wq = alloc_workqueue("rivet-shared", WQ_UNBOUND, 0);
	return shared_wq ? 0 : -ENOMEM;
}

void rivet_workers_exit(void)
{
	wait_var_event(&alive, !atomic_read(&alive));
	cancel_delayed_work_sync(&shared_work);
	destroy_workqueue(shared_wq);
}
