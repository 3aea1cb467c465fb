/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Polling mode: a thread that runs a context's busy tasks, so that they need no doorbell. */
#ifndef RIVET_POLLER_H
#define RIVET_POLLER_H

#include "base/engine.h"

struct rivet_poller;

/*
 * Runs a task if it has work, as a watched one. @pulse differs from call to call,
 * and tells posters that the thread is alive. It is 0 for the last call before the
 * thread leaves the CPU, and the task must then ask for doorbells again.
 */
typedef enum rivet_progress (*rivet_poll_fn)(struct rivet_task *task, u32 pulse);

struct rivet_poller *rivet_poller_create(rivet_poll_fn poll);
void rivet_poller_close(struct rivet_poller *poller);
void rivet_poller_watch(struct rivet_poller *poller, struct rivet_task *task);
void rivet_poller_forget(struct rivet_poller *poller, struct rivet_task *task);

#endif
