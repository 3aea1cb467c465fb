/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A watch queues records for one reader: `rivet run`, which watches its descendants, or
 * `rivet capture`, which watches a port. rivet-watch.h describes the records.
 *
 * A watch is freed after an RCU grace period, so a section can use one that it has found
 * without a reference. Once a watch is closed it takes no more records.
 */
#ifndef RIVET_WATCH_H
#define RIVET_WATCH_H

#include <linux/jump_label.h>
#include <linux/kref.h>
#include <linux/wait.h>
#include <rdma/rivet-watch.h>

#include "objects/port/port.h"

/* Each kind of record has its own room, so that a flood of packets cannot crowd out a finding. */
enum rivet_watch_room {
	RIVET_ROOM_NOTES,
	RIVET_ROOM_FINDINGS,
	RIVET_ROOM_TRAFFIC,
	RIVET_ROOMS,
};

struct rivet_watch {
	struct kref kref;
	struct rcu_head rcu;

	/* Constant. */
	u64 id;
	u32 flags;			/* enum rivet_watch_flags */
	u32 snaplen;
	struct pid *root;		/* the process that opened it */
	const struct cred *cred;
	bool privileged;		/* it may watch any descendant */
	struct mem_cgroup *memcg;

	/* Under watches_lock in watch.c. */
	struct hlist_node node;		/* in the table of open watches, by @root */
	struct rivet_port *port;	/* that it captures */

	spinlock_t lock;		/* guards the rest; taken with interrupts off */
	struct list_head records;
	size_t queued[RIVET_ROOMS];
	struct rivet_watch_losses losses;
	bool closed;
	wait_queue_head_t wait;		/* for the reader, and for writers of notes */
};

/* The data of a RIVET_RECORD_FINDING is a struct rivet_finding, until the reader formats it. */
struct rivet_watch_record {
	struct list_head node;
	struct pid *pid;		/* a reference, or NULL */
	struct rivet_record head;
	u8 data[];
};

DECLARE_STATIC_KEY_FALSE(rivet_capture_key);

/* Whether any watch wants packets or marks. */
static __always_inline bool rivet_capture_enabled(void)
{
	return static_branch_unlikely(&rivet_capture_key);
}

/* Returns @watch if it is not NULL and has @flag, and otherwise NULL. */
static inline struct rivet_watch *rivet_watch_with(struct rivet_watch *watch, u32 flag)
{
	return watch && (watch->flags & flag) && !READ_ONCE(watch->closed) ? watch : NULL;
}

/* watch.c */
struct rivet_watch *rivet_watch_open(struct rivet_port *port, u32 flags, u32 snaplen);
void rivet_watch_close(struct rivet_watch *watch);
void rivet_watch_leave_port(struct rivet_port *port);
struct rivet_watch *rivet_watch_get(struct rivet_watch *watch);
struct rivet_watch *rivet_watch_get_by_id(u64 id);
void rivet_watch_put(struct rivet_watch *watch);
struct rivet_watch *rivet_watch_above(void);
bool rivet_watch_may_see(const struct rivet_watch *watch);
u64 rivet_watch_own_id(void);

/* watch_records.c */
size_t rivet_watch_most_bytes(u32 flags);
struct rivet_watch_record *rivet_watch_begin(struct rivet_watch *watch,
					     const struct rivet_port *port,
					     enum rivet_record_type type, size_t size);
void rivet_watch_sign(struct rivet_watch_record *record, const struct rivet_owner *owner);
void rivet_watch_add(struct rivet_watch *watch, struct rivet_watch_record *record);
int rivet_watch_add_note(struct rivet_watch *watch, const char *device,
			 const struct rivet_note __user *note);
struct rivet_watch_record *rivet_watch_take(struct rivet_watch *watch);
void rivet_watch_record_free(struct rivet_watch_record *record);
void rivet_watch_stop(struct rivet_watch *watch);

#endif
