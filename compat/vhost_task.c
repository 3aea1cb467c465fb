// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Emulates vhost_task with a kthread in the cgroups of the process that creates it.
 *
 * A kthread does not move, freeze or exit with that process, so it checks on the process at
 * least once a second. A cgroup that contains a kthread never counts as frozen. So while
 * the process is frozen, the kthread parks: it moves to the cgroups of init_task and does
 * no work.
 */
#include <linux/cgroup.h>
#include <linux/kthread.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/umh.h>

#ifdef RIVET_OWN_VHOST_TASK
struct vhost_task {
	bool (*fn)(void *arg);
	void (*handle_kill)(void *arg);
	void *arg;
	struct task_struct *task;
	struct pid *process;
	bool parked;		/* only the kthread writes it; the rest is constant */
};

/*
 * Moves @task into the cgroups of @other. That takes an RCU grace period, so it is skipped
 * if they already share their cgroups.
 */
static int join_cgroups(struct task_struct *task, struct task_struct *other)
{
#ifdef CONFIG_CGROUPS
	if (rcu_access_pointer(task->cgroups) != rcu_access_pointer(other->cgroups))
		return cgroup_attach_task_all(other, task);
#endif
	return 0;
}

static bool is_being_frozen(struct task_struct *task)
{
	bool frozen = false;

#ifdef CONFIG_CGROUPS
	rcu_read_lock();
	frozen = test_bit(CGRP_FREEZE, &task_dfl_cgroup(task)->flags);
	rcu_read_unlock();
#endif
	return frozen;
}

struct move {
	struct task_struct *task;
	struct task_struct *other;
};

/* Runs in a new user task. The error makes that task exit before it has executed anything. */
static int escort(struct subprocess_info *info, struct cred *new)
{
	const struct move *move = info->data;

	return join_cgroups(current, move->task) ?: join_cgroups(move->task, move->other) ?:
	       -ECANCELED;
}

/*
 * Moves the calling kthread into the cgroups of @other. The freezer counts a cgroup's tasks
 * again when a user task leaves it, but not when a kthread does. So a cgroup that is being
 * frozen would never be reported as frozen, unless a user task left it after the kthread.
 */
static int move_to_cgroups(struct task_struct *other)
{
	struct move move = { .task = current, .other = other };
	struct subprocess_info *info;

	if (is_being_frozen(current)) {
		info = call_usermodehelper_setup("/", NULL, NULL, GFP_KERNEL, escort, NULL, &move);
		if (info)
			call_usermodehelper_exec(info, UMH_WAIT_EXEC);
	}
	return join_cgroups(current, other);
}

static void follow_process(struct vhost_task *vtsk)
{
	struct task_struct *leader = get_pid_task(vtsk->process, PIDTYPE_TGID);
	/* A process lives on after its first thread has ended, for as long as any other runs. */
	bool lives = leader && atomic_read(&leader->signal->live);

	WRITE_ONCE(vtsk->parked, lives && is_being_frozen(leader));
	if (!lives || move_to_cgroups(vtsk->parked ? &init_task : leader))
		vtsk->handle_kill(vtsk->arg);
	if (leader)
		put_task_struct(leader);
}

static int run(void *data)
{
	struct vhost_task *vtsk = data;

	for (;;) {
		follow_process(vtsk);
		set_current_state(TASK_INTERRUPTIBLE);
		if (kthread_should_stop())
			break;
		if (vtsk->parked || !vtsk->fn(vtsk->arg))
			schedule_timeout(HZ);
	}
	__set_current_state(TASK_RUNNING);
	return 0;
}

bool rivet_vhost_task_is_parked(struct task_struct *task)
{
	const struct vhost_task *vtsk = kthread_data(task);

	return READ_ONCE(vtsk->parked);
}

struct vhost_task *vhost_task_create(bool (*fn)(void *), void (*handle_kill)(void *), void *arg,
				     const char *name)
{
	const struct vhost_task *sibling = kthread_func(current) == run ? kthread_data(current) :
									  NULL;
	struct vhost_task *vtsk = kzalloc(sizeof(*vtsk), GFP_KERNEL_ACCOUNT);
	int err;

	if (!vtsk)
		return ERR_PTR(-ENOMEM);
	vtsk->fn = fn;
	vtsk->handle_kill = handle_kill;
	vtsk->arg = arg;

	vtsk->task = kthread_create(run, vtsk, "%s", name);
	err = PTR_ERR_OR_ZERO(vtsk->task);
	if (err)
		goto free;
	err = join_cgroups(vtsk->task, current) ?:
	      set_cpus_allowed_ptr(vtsk->task, current->cpus_ptr);
	if (err)
		goto stop;
	set_user_nice(vtsk->task, task_nice(current));
	vtsk->process = get_pid(sibling ? sibling->process : task_tgid(current));
	return vtsk;

stop:
	kthread_stop(vtsk->task);
free:
	kfree(vtsk);
	return ERR_PTR(err);
}

void vhost_task_start(struct vhost_task *vtsk)
{
	wake_up_process(vtsk->task);
}

void vhost_task_stop(struct vhost_task *vtsk)
{
	kthread_stop(vtsk->task);
	put_pid(vtsk->process);
	kfree(vtsk);
}
#endif
