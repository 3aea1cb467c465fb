/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* vhost_task, for kernels that lack it or have an older form of it. */
#ifndef RIVET_COMPAT_THREAD_H
#define RIVET_COMPAT_THREAD_H

#if !defined(RIVET_HAVE_VHOST_TASK) || !defined(CONFIG_VHOST_TASK)
#include <linux/cgroup.h>
#include <linux/sched/vhost_task.h>

#define RIVET_OWN_VHOST_TASK
#define vhost_task_create rivet_vhost_task_create
#define vhost_task_start rivet_vhost_task_start
#define vhost_task_stop rivet_vhost_task_stop

struct vhost_task *vhost_task_create(bool (*fn)(void *), void (*handle_kill)(void *), void *arg,
				     const char *name);
void vhost_task_start(struct vhost_task *vtsk);
void vhost_task_stop(struct vhost_task *vtsk);

/* The cgroup freezer skips kthreads, so a kthread that has parked itself counts as frozen. */
bool rivet_vhost_task_is_parked(struct task_struct *task);
#define cgroup_task_frozen rivet_vhost_task_is_parked
#endif

#endif
