/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A kernel thread within the calling program's process. The program's cgroups are
 * charged for it, and it keeps to the program's CPUs and CPU limit. It also stops,
 * freezes and dies with the program, so nothing may ever wait for it.
 */
#ifndef RIVET_THREAD_H
#define RIVET_THREAD_H

#include <linux/sched.h>
#include <linux/workqueue.h>

enum rivet_thread_step {
	RIVET_THREAD_SLEEP,	/* until it is woken */
	RIVET_THREAD_AGAIN,
	RIVET_THREAD_END,
};

struct rivet_thread;

/**
 * struct rivet_thread_ops - what a thread does
 * @name: as ps shows it
 * @step: Called again and again, in a sleeping state so that no wake-up is missed.
 *	It must set TASK_RUNNING before it does any work.
 * @leave: Called once in the thread, after @step has returned RIVET_THREAD_END or
 *	when the process exits. From its return on, the thread must not be woken.
 * @release: called after that, when the thread is gone
 */
struct rivet_thread_ops {
	const char *name;
	enum rivet_thread_step (*step)(struct rivet_thread *thread);
	void (*leave)(struct rivet_thread *thread);
	void (*release)(struct rivet_thread *thread);
};

struct rivet_thread {
	const struct rivet_thread_ops *ops;
	struct vhost_task *handle;
	struct task_struct *task;	/* with a reference, from its first step on */
	struct work_struct reap;
	bool left;
	atomic_t holds_module;		/* so that unloading is refused, and waits for no thaw */
};

int rivet_thread_create(struct rivet_thread *thread, const struct rivet_thread_ops *ops);
void rivet_thread_start(struct rivet_thread *thread);
void rivet_thread_wake(struct rivet_thread *thread);
void rivet_thread_wake_to_end(struct rivet_thread *thread);
bool rivet_thread_can_run(const struct rivet_thread *thread);

int rivet_threads_init(void);
void rivet_threads_exit(void);

#endif
