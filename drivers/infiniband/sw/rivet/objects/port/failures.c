// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A circular log of a port's QP failures, which readers walk by serial number. */
#include <linux/nsproxy.h>
#include <linux/pid.h>
#include <linux/sched/signal.h>
#include <net/net_namespace.h>

#include "objects/port/failures.h"

static struct rivet_failure *entry_of(struct rivet_failure_log *log, u32 serial)
{
	return &log->entries[serial % RIVET_KEPT_FAILURES];
}

/* Describes the current process, without taking a reference to its pid. */
void rivet_owner_of_current(struct rivet_owner *owner)
{
	owner->pid = task_tgid(current);
	/* A task that is exiting has left its namespaces. */
	owner->net_cookie = current->nsproxy ? current->nsproxy->net_ns->net_cookie : 0;
	/* Not get_task_comm(), whose lock on some kernels must not nest in a section. */
	strscpy_pad(owner->name, current->group_leader->comm, sizeof(owner->name));
}

/* @log is zeroed. */
void rivet_failure_log_init(struct rivet_failure_log *log)
{
	spin_lock_init(&log->lock);
}

void rivet_failure_log_cleanup(struct rivet_failure_log *log)
{
	int i;

	for (i = 0; i < RIVET_KEPT_FAILURES; i++)
		put_pid(log->entries[i].qp.owner.pid);
}

/* Takes over the caller's reference to the owner's pid. Returns the serial number, never 0. */
u32 rivet_failure_log_add(struct rivet_failure_log *log,
			  const struct rivet_failure *failure)
{
	struct rivet_failure *entry;
	struct pid *oldest;
	u32 serial;

	spin_lock_bh(&log->lock);
	serial = log->last_serial + 1 ?: 1;
	log->last_serial = serial;
	entry = entry_of(log, serial);
	oldest = entry->qp.owner.pid;
	*entry = *failure;
	entry->incident.serial = serial;
	spin_unlock_bh(&log->lock);

	put_pid(oldest);
	return serial;
}

/**
 * rivet_failure_log_next() - read the log, oldest first
 * @log: the log
 * @after: the serial number of the last failure read, or 0
 * @failure: receives the next failure in the log; the caller must put its owner's pid
 *
 * Return: whether there is one.
 */
bool rivet_failure_log_next(struct rivet_failure_log *log, u32 after,
			    struct rivet_failure *failure)
{
	bool found = false;
	u32 left, serial;

	spin_lock_bh(&log->lock);
	left = RIVET_KEPT_FAILURES;
	if (after)
		left = min(left, log->last_serial - after);
	while (left-- && !found) {
		serial = log->last_serial - left;
		found = serial && entry_of(log, serial)->incident.serial == serial;
	}
	if (found) {
		*failure = *entry_of(log, serial);
		get_pid(failure->qp.owner.pid);
	}
	spin_unlock_bh(&log->lock);
	return found;
}
