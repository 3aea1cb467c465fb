/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * veth and lo put a packet into the receive backlog of the CPU that sends it. That queue gives
 * the sender no feedback: it drops packets when it is full, and a packet that is sent later
 * from another CPU can overtake those in it. RoCE treats both as a loss.
 *
 * So each CPU divides time into numbered epochs, and a stream (a struct rivet_txq) remembers
 * the CPU and the epoch of its last such packet. A flush waits until that CPU has received its
 * backlog, and then ends the epoch. The stream may then send from another CPU.
 */
#ifndef RIVET_BACKLOG_H
#define RIVET_BACKLOG_H

#include "base/engine.h"
#include "qp/rc/retry.h"

/*
 * Where a stream's last packet may still be queued. The lock of the stream's struct rivet_txq
 * guards every field but @waiting.
 */
struct rivet_backlog_user {
	struct rivet_task *task;
	struct rivet_backlog *backlog;	/* NULL if none can hold a packet of the stream */
	u64 epoch;			/* the epoch of @backlog when the stream last sent */
	unsigned long sent;		/* that time, in jiffies */
	struct list_head waiting;	/* under the backlog's lock */
};

/* The next three functions need a section. After a result of false, the task will be kicked. */
void rivet_backlog_add(struct rivet_backlog_user *user);
bool rivet_backlog_keeps_order(struct rivet_backlog_user *user,
			       const struct rivet_retry_limits *limits);
bool rivet_backlog_has_room(struct rivet_backlog_user *user);

void rivet_backlog_user_init(struct rivet_backlog_user *user, struct rivet_task *task);
void rivet_backlog_leave(struct rivet_backlog_user *user);

void rivet_backlogs_init(void);
void rivet_backlogs_exit(void);

#endif
