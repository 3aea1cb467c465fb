// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A watch's queue of records. The kernel's own are dropped and counted when it is full. */
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>

#include "objects/watch.h"

static const size_t room_bytes[RIVET_ROOMS] = {
	[RIVET_ROOM_NOTES] = SZ_256K,
	[RIVET_ROOM_FINDINGS] = SZ_4M,
	[RIVET_ROOM_TRAFFIC] = SZ_16M,
};

size_t rivet_watch_most_bytes(u32 flags)
{
	bool traffic = flags & (RIVET_WATCH_PACKETS | RIVET_WATCH_TIMELINE);

	return room_bytes[RIVET_ROOM_NOTES] + room_bytes[RIVET_ROOM_FINDINGS] +
	       (traffic ? room_bytes[RIVET_ROOM_TRAFFIC] : 0);
}

static enum rivet_watch_room room_of(enum rivet_record_type type)
{
	if (type == RIVET_RECORD_PACKET || type == RIVET_RECORD_MARK)
		return RIVET_ROOM_TRAFFIC;
	return type == RIVET_RECORD_NOTE ? RIVET_ROOM_NOTES : RIVET_ROOM_FINDINGS;
}

/* What a record really takes, since kmalloc() rounds sizes up. */
static size_t cost_of(const struct rivet_watch_record *record)
{
	return roundup_pow_of_two(offsetof(struct rivet_watch_record, head) + record->head.size);
}

static bool has_room(const struct rivet_watch *watch, enum rivet_record_type type)
{
	return READ_ONCE(watch->queued[room_of(type)]) < room_bytes[room_of(type)];
}

static struct rivet_watch_record *alloc_record(const char *device, enum rivet_record_type type,
					       size_t size, gfp_t gfp)
{
	struct rivet_watch_record *record = kmalloc(struct_size(record, data, size), gfp);

	if (!record)
		return NULL;

	memset(record, 0, sizeof(*record));
	record->head.size = sizeof(record->head) + size;
	record->head.type = type;
	record->head.time = ktime_get_real_ns();
	strscpy_pad(record->head.device, device, sizeof(record->head.device));
	return record;
}

static void count_loss(struct rivet_watch *watch, enum rivet_record_type type)
{
	unsigned long flags;

	spin_lock_irqsave(&watch->lock, flags);
	if (type == RIVET_RECORD_PACKET)
		watch->losses.packets++;
	else if (type == RIVET_RECORD_MARK)
		watch->losses.marks++;
	else
		watch->losses.findings++;
	spin_unlock_irqrestore(&watch->lock, flags);
}

/*
 * Allocates a record with @size bytes of data, which the caller must fill completely and pass
 * to rivet_watch_add(). Returns NULL if the watch is closed, or if the record is lost. Any
 * context may call it, and the watch's owner is charged.
 */
struct rivet_watch_record *rivet_watch_begin(struct rivet_watch *watch,
					     const struct rivet_port *port,
					     enum rivet_record_type type, size_t size)
{
	struct rivet_watch_record *record = NULL;
	struct mem_cgroup *before;

	rcu_read_lock();
	if (!READ_ONCE(watch->closed) && has_room(watch, type)) {
		before = set_active_memcg(watch->memcg);
		record = alloc_record(port->name, type, size,
				      GFP_NOWAIT | __GFP_ACCOUNT | __GFP_NOWARN);
		set_active_memcg(before);
	}
	rcu_read_unlock();
	if (!record)
		count_loss(watch, type);
	return record;
}

/* Says which process the record is about. */
void rivet_watch_sign(struct rivet_watch_record *record, const struct rivet_owner *owner)
{
	record->pid = get_pid(owner->pid);
	strscpy_pad(record->head.process, owner->name, sizeof(record->head.process));
}

void rivet_watch_record_free(struct rivet_watch_record *record)
{
	put_pid(record->pid);
	kfree(record);
}

void rivet_watch_add(struct rivet_watch *watch, struct rivet_watch_record *record)
{
	size_t *queued = &watch->queued[room_of(record->head.type)];
	unsigned long flags;
	bool closed;

	spin_lock_irqsave(&watch->lock, flags);
	closed = watch->closed;
	if (!closed) {
		list_add_tail(&record->node, &watch->records);
		WRITE_ONCE(*queued, *queued + cost_of(record));
	}
	spin_unlock_irqrestore(&watch->lock, flags);

	if (closed)
		rivet_watch_record_free(record);
	else if (wq_has_sleeper(&watch->wait))
		wake_up(&watch->wait);
}

/* Adds a note from the current task. A note is never dropped: its writer waits for room. */
int rivet_watch_add_note(struct rivet_watch *watch, const char *device,
			 const struct rivet_note __user *note)
{
	struct rivet_watch_record *record;
	struct rivet_owner owner;
	u32 size;

	if (get_user(size, &note->size))
		return -EFAULT;
	if (size < sizeof(*note) || size > RIVET_MAX_NOTE)
		return -EINVAL;
	if (wait_event_interruptible(watch->wait,
				     has_room(watch, RIVET_RECORD_NOTE) ||
				     READ_ONCE(watch->closed)))
		return -ERESTARTSYS;
	if (READ_ONCE(watch->closed))
		return -EPIPE;

	record = alloc_record(device, RIVET_RECORD_NOTE, size, GFP_KERNEL_ACCOUNT);
	if (!record) {
		count_loss(watch, RIVET_RECORD_NOTE);
		return -ENOMEM;
	}
	if (copy_from_user(record->data, note, size)) {
		kfree(record);
		return -EFAULT;
	}
	rivet_owner_of_current(&owner);
	rivet_watch_sign(record, &owner);
	rivet_watch_add(watch, record);
	return 0;
}

/* Returns the oldest record, for the caller to free, or NULL. */
struct rivet_watch_record *rivet_watch_take(struct rivet_watch *watch)
{
	struct rivet_watch_record *record;
	size_t *queued;

	spin_lock_irq(&watch->lock);
	record = list_first_entry_or_null(&watch->records, struct rivet_watch_record, node);
	if (record) {
		list_del(&record->node);
		queued = &watch->queued[room_of(record->head.type)];
		WRITE_ONCE(*queued, *queued - cost_of(record));
	}
	spin_unlock_irq(&watch->lock);

	if (record && record->head.type == RIVET_RECORD_NOTE && wq_has_sleeper(&watch->wait))
		wake_up(&watch->wait);
	return record;
}

/* Makes the watch take no more records, and wakes all who wait for it. */
void rivet_watch_stop(struct rivet_watch *watch)
{
	spin_lock_irq(&watch->lock);
	WRITE_ONCE(watch->closed, true);
	spin_unlock_irq(&watch->lock);
	wake_up(&watch->wait);
}
