// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Opening and closing watches, and finding the one that watches a process. */
#include <linux/cred.h>
#include <linux/hashtable.h>
#include <linux/memcontrol.h>
#include <linux/sched/coredump.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/user_namespace.h>

#include "objects/watch.h"

/* The most bytes that the watches of one user can hold together. */
#define RIVET_USER_WATCH_BYTES	SZ_1G

/* A process is watched only if at most so many generations lie between it and the watcher. */
#define RIVET_MAX_GENERATIONS	256

#define RIVET_WATCH_TRAFFIC	(RIVET_WATCH_PACKETS | RIVET_WATCH_TIMELINE)

DEFINE_STATIC_KEY_FALSE(rivet_capture_key);

/* Guards changes to the table, which is read under RCU, and every port's capture. */
static DEFINE_MUTEX(watches_lock);
static DEFINE_HASHTABLE(watches, 6);
static u64 last_id;

/* The watch with which the process @root watches its descendants. */
static struct rivet_watch *find(const struct pid *root)
{
	struct rivet_watch *watch;

	hash_for_each_possible_rcu(watches, watch, node, (unsigned long)root,
				   lockdep_is_held(&watches_lock))
		if (watch->root == root && (watch->flags & RIVET_WATCH_PROGRAMS))
			return watch;
	return NULL;
}

/* Returns the watch of the current task's nearest ancestor that has one. Call it under RCU. */
struct rivet_watch *rivet_watch_above(void)
{
	struct task_struct *task = current;
	struct rivet_watch *watch = NULL;
	int i;

	for (i = 0; i < RIVET_MAX_GENERATIONS && task->pid && !watch; i++) {
		task = rcu_dereference(task->real_parent);
		watch = find(task_tgid(task));
	}
	return watch;
}

/* Returns the id of the watch that the current process has on its descendants, or 0. */
u64 rivet_watch_own_id(void)
{
	struct rivet_watch *watch;
	u64 id;

	rcu_read_lock();
	watch = find(task_tgid(current));
	id = watch ? watch->id : 0;
	rcu_read_unlock();
	return id;
}

/*
 * Whether @watch may see the current task's work, which includes its keys and its data. The
 * rule is that of ptrace: a descendant that has gained a privilege, by sudo for instance, is
 * out of reach. A watcher that could become any user of its namespace may see them all.
 */
bool rivet_watch_may_see(const struct rivet_watch *watch)
{
	const struct cred *own = current_cred(), *watcher = watch->cred;

	if (watch->privileged)
		return true;
	if (own->user_ns == watcher->user_ns ?
	    !cap_issubset(own->cap_permitted, watcher->cap_permitted) :
	    !current_in_userns(watcher->user_ns))
		return false;
	return cap_raised(watcher->cap_effective, CAP_SETUID) ||
	       (uid_eq(own->uid, watcher->euid) && uid_eq(own->euid, watcher->euid) &&
		uid_eq(own->suid, watcher->euid) && gid_eq(own->gid, watcher->egid) &&
		gid_eq(own->egid, watcher->egid) && gid_eq(own->sgid, watcher->egid) &&
		task_exec_state_get_dumpable(current) == TASK_DUMPABLE_OWNER);
}

struct rivet_watch *rivet_watch_get(struct rivet_watch *watch)
{
	if (watch)
		kref_get(&watch->kref);
	return watch;
}

/* Returns the open watch that has @id with a reference, or NULL. */
struct rivet_watch *rivet_watch_get_by_id(u64 id)
{
	struct rivet_watch *watch;
	int bucket;

	rcu_read_lock();
	hash_for_each_rcu(watches, bucket, watch, node)
		if (watch->id == id)
			break;
	rivet_watch_get(watch);
	rcu_read_unlock();
	return watch;
}

static void release(struct kref *kref)
{
	struct rivet_watch *watch = container_of(kref, struct rivet_watch, kref);

	put_pid(watch->root);
	put_cred(watch->cred);
	mem_cgroup_put(watch->memcg);
	kfree_rcu(watch, rcu);
}

/* Any context may call it. */
void rivet_watch_put(struct rivet_watch *watch)
{
	if (watch)
		kref_put(&watch->kref, release);
}

static bool exceeds_users_share(const struct rivet_watch *new)
{
	size_t bytes = rivet_watch_most_bytes(new->flags);
	const struct rivet_watch *watch;
	int bucket;

	hash_for_each(watches, bucket, watch, node)
		if (uid_eq(watch->cred->euid, new->cred->euid))
			bytes += rivet_watch_most_bytes(watch->flags);
	return bytes > RIVET_USER_WATCH_BYTES;
}

static int publish(struct rivet_watch *watch, struct rivet_port *port)
{
	lockdep_assert_held(&watches_lock);

	if (port ? !!rcu_access_pointer(port->capture) : !!find(watch->root))
		return -EBUSY;
	if (exceeds_users_share(watch))
		return -EDQUOT;

	if (watch->flags & RIVET_WATCH_TRAFFIC)
		static_branch_inc(&rivet_capture_key);
	watch->id = ++last_id;
	watch->port = port;
	if (port)
		rcu_assign_pointer(port->capture, watch);
	hash_add_rcu(watches, &watch->node, (unsigned long)watch->root);
	return 0;
}

/**
 * rivet_watch_open() - start a watch for the current process
 * @port: the port to capture, whose device the caller holds; or NULL to watch descendants
 * @flags: enum rivet_watch_flags
 * @snaplen: the most payload to keep of a packet
 *
 * Return: the watch, to be ended with rivet_watch_close(). Otherwise -ENOMEM, -EBUSY if the
 * port or the process has a watch already, or -EDQUOT if the user has too many.
 */
struct rivet_watch *rivet_watch_open(struct rivet_port *port, u32 flags, u32 snaplen)
{
	struct rivet_watch *watch = kzalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT);
	int err;

	if (!watch)
		return ERR_PTR(-ENOMEM);

	kref_init(&watch->kref);
	watch->flags = flags;
	watch->snaplen = snaplen;
	watch->root = get_task_pid(current, PIDTYPE_TGID);
	watch->cred = get_current_cred();
	watch->privileged = ns_capable_noaudit(&init_user_ns, CAP_NET_ADMIN);
	watch->memcg = get_mem_cgroup_from_mm(current->mm);
	spin_lock_init(&watch->lock);
	INIT_LIST_HEAD(&watch->records);
	init_waitqueue_head(&watch->wait);

	mutex_lock(&watches_lock);
	err = publish(watch, port);
	mutex_unlock(&watches_lock);
	if (!err)
		return watch;

	rivet_watch_put(watch);
	return ERR_PTR(err);
}

static void detach(struct rivet_watch *watch)
{
	lockdep_assert_held(&watches_lock);

	if (watch->port)
		RCU_INIT_POINTER(watch->port->capture, NULL);
	watch->port = NULL;
	rivet_watch_stop(watch);
}

/* Ends the capture of a port whose device is being freed. The reader still gets what is queued. */
void rivet_watch_leave_port(struct rivet_port *port)
{
	struct rivet_watch *watch;

	mutex_lock(&watches_lock);
	watch = rcu_dereference_protected(port->capture, lockdep_is_held(&watches_lock));
	if (watch)
		detach(watch);
	mutex_unlock(&watches_lock);
}

/* Drops the records, and the reference from rivet_watch_open(). */
void rivet_watch_close(struct rivet_watch *watch)
{
	struct rivet_watch_record *record;

	mutex_lock(&watches_lock);
	hash_del_rcu(&watch->node);
	detach(watch);
	mutex_unlock(&watches_lock);
	if (watch->flags & RIVET_WATCH_TRAFFIC)
		static_branch_dec(&rivet_capture_key);

	/* Whoever found the watch open may still be taking a reference, or using its cgroup. */
	synchronize_rcu();
	while ((record = rivet_watch_take(watch)))
		rivet_watch_record_free(record);
	rivet_watch_put(watch);
}
