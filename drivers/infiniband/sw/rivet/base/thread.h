/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A thread that runs kernel code inside the calling program's process. Its CPU time is
 * charged to the program's cgroups, and it obeys the program's CPU affinity and CPU limit.
 * It also stops, freezes and dies with the program, so nothing may ever wait for it.
 */
#ifndef RIVET_THREAD_H
#define RIVET_THREAD_H

#include <linux/sched.h>
#include <linux/workqueue.h>

enum rivet_thread_step {
	RIVET_THREAD_SLEEP,	/* sleep until rivet_thread_wake() */
	RIVET_THREAD_AGAIN,	/* take another step */
	RIVET_THREAD_END,	/* end the thread */
};

struct rivet_thread;

/**
 * struct rivet_thread_ops - what a thread does
 * @name: the thread's name, as ps shows it
 * @step: Called in a loop, with the state already TASK_INTERRUPTIBLE, so that a wake-up
 *	after its check for work is not lost. It must set TASK_RUNNING before it does any work.
 * @leave: Called once in the thread, after @step has returned RIVET_THREAD_END or
 *	when the process exits. Once it has returned, nobody may wake the thread.
 * @release: Called on a workqueue when the thread has exited. It may free the structure.
 */
struct rivet_thread_ops {
	const char *name;
	enum rivet_thread_step (*step)(struct rivet_thread *thread);
	void (*leave)(struct rivet_thread *thread);
	void (*release)(struct rivet_thread *thread);
};

/*
 * No lock guards this structure. Only the thread itself writes @task and @left.
 *
 * While @holds_module is set, the thread has a reference to the module. Unloading is then
 * refused, where it would otherwise hang until a stopped or frozen program resumes.
 */
struct rivet_thread {
	const struct rivet_thread_ops *ops;
	struct vhost_task *handle;
	struct task_struct *task;	/* NULL before the first step; holds a reference */
	struct work_struct reap;
	bool left;			/* @ops->leave has been called */
	atomic_t holds_module;
};

int rivet_thread_create(struct rivet_thread *thread, const struct rivet_thread_ops *ops);
void rivet_thread_start(struct rivet_thread *thread);
void rivet_thread_wake(struct rivet_thread *thread);
void rivet_thread_wake_to_end(struct rivet_thread *thread);
bool rivet_thread_can_run(const struct rivet_thread *thread);

int rivet_threads_init(void);
void rivet_threads_exit(void);

#endif
