/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Polling mode: a thread that runs busy tasks, so that they need no doorbell. */
#ifndef RIVET_POLLER_H
#define RIVET_POLLER_H

#include <linux/mutex.h>

#include "base/engine.h"

/* Tasks beyond these go on using their doorbells. */
#define RIVET_MAX_WATCHED 64

/* Written under the poller's lock. The thread reads @task in a section. */
struct rivet_watch {
	struct rivet_task *task;
	unsigned long expires;
};

struct rivet_poller {
	struct mutex start_lock;	/* sets @thread, once */
	struct task_struct *thread;
	spinlock_t lock;		/* changes @used and @slots */
	DECLARE_BITMAP(used, RIVET_MAX_WATCHED);
	struct rivet_watch slots[RIVET_MAX_WATCHED];
};

void rivet_poller_init(struct rivet_poller *poller);
int rivet_poller_start(struct rivet_poller *poller);
void rivet_poller_stop(struct rivet_poller *poller);
void rivet_poller_watch(struct rivet_poller *poller, struct rivet_task *task);
void rivet_poller_forget(struct rivet_poller *poller, struct rivet_task *task);

#endif
