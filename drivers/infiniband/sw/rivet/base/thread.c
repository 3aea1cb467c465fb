// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Threads inside a program's process, built on vhost_task as those of vhost and KVM are.
 *
 * A kthread in the program's cgroup would not do: since Linux 6.18 cpu.max does not
 * throttle a kthread, and a cgroup that contains one never counts as frozen.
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

/*
 * Drops the thread's reference to the module, once the thread is about to end. Its code
 * stays loaded, because rivet_threads_exit() waits until every thread has been reaped.
 */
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

/*
 * Runs in the thread, when it ends or is killed. The thread queues reap() itself, because
 * vhost_task_stop() would block for as long as the thread's process is stopped or frozen.
 */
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
		/*
		 * The thread inherits its creator's policy. At the same real-time priority
		 * as a program that spins on its CQ, it would never get the CPU.
		 */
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
	/*
	 * cpu.max throttles a thread through task work. On some kernels a vhost_task runs
	 * its task work only if a signal seems to be pending.
	 */
	if (task_work_pending(current))
		set_thread_flag(TIF_NOTIFY_SIGNAL);
	cond_resched();
	return true;
}

/*
 * Creates a thread in the calling process. Returns 0 or an errno. After a success the
 * caller must call rivet_thread_start().
 */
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

/*
 * Any context may call this. Before its first step the thread needs no wake-up, because it
 * has yet to look for work.
 */
void rivet_thread_wake(struct rivet_thread *thread)
{
	struct task_struct *task;

	/*
	 * Pairs with the set_current_state() that precedes each step. Either this function
	 * sees @thread->task and wakes it, or the step sees the work that the caller has
	 * published.
	 */
	smp_mb();
	task = READ_ONCE(thread->task);
	if (task)
		wake_up_process(task);
}

static bool is_stopped_or_frozen(const struct rivet_thread *thread)
{
	struct task_struct *task = READ_ONCE(thread->task);

	return task && (task_is_stopped_or_traced(task) || cgroup_task_frozen(task) ||
			(READ_ONCE(task->__state) & TASK_FROZEN));
}

/*
 * Wakes a thread whose next step will return RIVET_THREAD_END. If the thread can run, its
 * module reference goes now, so that unloading works as soon as the caller is done.
 */
void rivet_thread_wake_to_end(struct rivet_thread *thread)
{
	if (!is_stopped_or_frozen(thread))
		allow_unloading(thread);
	rivet_thread_wake(thread);
}

/*
 * Whether the thread has started, and is neither stopped nor frozen. A thread that its
 * cgroup throttles still counts, because it will run again without anyone's help.
 */
bool rivet_thread_can_run(const struct rivet_thread *thread)
{
	return READ_ONCE(thread->task) && !is_stopped_or_frozen(thread);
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
