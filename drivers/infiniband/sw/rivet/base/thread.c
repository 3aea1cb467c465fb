// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * It is the kind of thread that vhost and KVM use. A kthread in the program's
 * cgroup would not do: since Linux 6.18 cpu.max does not hold one back, and a
 * cgroup with a kthread never counts as frozen.
 */
#include <linux/cgroup.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/sched/vhost_task.h>
#include <linux/task_work.h>
#include <linux/wait_bit.h>

#include "base/thread.h"

static struct workqueue_struct *reap_wq;
static atomic_t threads;

/* For a thread that is about to end. Unloading waits for that in rivet_threads_exit(). */
static void allow_unloading(struct rivet_thread *thread)
{
	if (atomic_xchg(&thread->holds_module, false))
		module_put(THIS_MODULE);
}

static void reap(struct work_struct *work)
{
	struct rivet_thread *thread = container_of(work, struct rivet_thread, reap);

	vhost_task_stop(thread->handle);
	if (thread->task)
		put_task_struct(thread->task);
	thread->ops->release(thread);

	if (atomic_dec_and_test(&threads))
		wake_up_var(&threads);
}

/* A thread asks for its own end, because one that is stopped would keep reap() waiting. */
static void leave(void *data)
{
	struct rivet_thread *thread = data;

	if (thread->left)
		return;
	thread->left = true;
	thread->ops->leave(thread);
	allow_unloading(thread);
	queue_work(reap_wq, &thread->reap);
}

static bool step(void *data)
{
	struct rivet_thread *thread = data;
	enum rivet_thread_step next;

	if (thread->left)
		return false;
	if (unlikely(!thread->task)) {
		__set_current_state(TASK_RUNNING);
		WRITE_ONCE(thread->task, get_task_struct(current));
		/* Behind a real-time thread that spins on its CQ, it would never run. */
		if (current->policy == SCHED_FIFO || current->policy == SCHED_RR)
			sched_set_normal(current, 0);
		return true;
	}

	next = thread->ops->step(thread);
	if (next == RIVET_THREAD_SLEEP)
		return false;

	__set_current_state(TASK_RUNNING);
	if (next == RIVET_THREAD_END)
		leave(thread);
	/* cpu.max acts through task work, which some kernels run here only with a signal. */
	if (task_work_pending(current))
		set_thread_flag(TIF_NOTIFY_SIGNAL);
	cond_resched();
	return true;
}

/* Returns 0, and then rivet_thread_start() must follow, or an errno. */
int rivet_thread_create(struct rivet_thread *thread, const struct rivet_thread_ops *ops)
{
	if (!try_module_get(THIS_MODULE))
		return -ENODEV;
	*thread = (struct rivet_thread){ .ops = ops, .holds_module = ATOMIC_INIT(true) };
	INIT_WORK(&thread->reap, reap);

	thread->handle = vhost_task_create(step, leave, thread, ops->name);
	if (IS_ERR_OR_NULL(thread->handle)) {
		allow_unloading(thread);
		return PTR_ERR(thread->handle) ?: -ENOMEM;
	}
	atomic_inc(&threads);
	return 0;
}

void rivet_thread_start(struct rivet_thread *thread)
{
	vhost_task_start(thread->handle);
}

/* Any context may call it. A thread that has not taken its first step is awake anyway. */
void rivet_thread_wake(struct rivet_thread *thread)
{
	struct task_struct *task;

	/* Pairs with the change of state before each step: what it is woken for comes first. */
	smp_mb();
	task = READ_ONCE(thread->task);
	if (task)
		wake_up_process(task);
}

static bool is_held_up(const struct rivet_thread *thread)
{
	struct task_struct *task = READ_ONCE(thread->task);

	return task && (task_is_stopped_or_traced(task) || cgroup_task_frozen(task) ||
			(READ_ONCE(task->__state) & TASK_FROZEN));
}

/* For a thread whose next step will end it. */
void rivet_thread_wake_to_end(struct rivet_thread *thread)
{
	if (!is_held_up(thread))
		allow_unloading(thread);
	rivet_thread_wake(thread);
}

/* Whether waking it is enough. One that is merely throttled will run in its time. */
bool rivet_thread_can_run(const struct rivet_thread *thread)
{
	return READ_ONCE(thread->task) && !is_held_up(thread);
}

int rivet_threads_init(void)
{
	reap_wq = alloc_workqueue("rivet-reap", WQ_UNBOUND, WQ_MAX_ACTIVE);
	return reap_wq ? 0 : -ENOMEM;
}

void rivet_threads_exit(void)
{
	wait_var_event(&threads, !atomic_read(&threads));
	destroy_workqueue(reap_wq);
}
