/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * veth and lo hand a packet to the receive backlog of the CPU that sends it. That queue
 * gives the sender no feedback: it drops when it is full, and a packet sent later from
 * another CPU can overtake it. RoCE takes either for a loss.
 *
 * So a stream remembers the CPU and the epoch in which it last sent such a packet. A
 * CPU's epoch ends when that CPU is seen to have received all that was sent in it.
 */
#ifndef RIVET_BACKLOG_H
#define RIVET_BACKLOG_H

#include "base/engine.h"

/* A stream's place in a backlog. It is under the lock that the stream's task runs under. */
struct rivet_backlog_user {
	struct rivet_task *task;
	struct rivet_backlog *backlog;	/* NULL if none can hold a packet of the stream */
	u64 epoch;
	struct list_head waiting;	/* under the backlog's lock */
};

/* These three are called in a section. If one returns false, the task will be kicked. */
void rivet_backlog_add(struct rivet_backlog_user *user);
bool rivet_backlog_keeps_order(struct rivet_backlog_user *user);
bool rivet_backlog_has_room(struct rivet_backlog_user *user);

void rivet_backlog_user_init(struct rivet_backlog_user *user, struct rivet_task *task);
void rivet_backlog_leave(struct rivet_backlog_user *user);

void rivet_backlogs_init(void);
void rivet_backlogs_exit(void);

#endif
