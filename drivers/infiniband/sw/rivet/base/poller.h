/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Polling mode: a thread that runs a context's busy tasks, so that they need no doorbell. */
#ifndef RIVET_POLLER_H
#define RIVET_POLLER_H

#include "base/engine.h"

struct rivet_poller;

/*
 * Runs a watched task if it has work. @pulse changes with each call for the task, and shows
 * posters that the polling thread is running. It is 0 in the last call before the thread
 * leaves the CPU or stops watching the task, which must then ask for doorbells again.
 */
typedef enum rivet_progress (*rivet_poll_fn)(struct rivet_task *task, u32 pulse);

struct rivet_poller *rivet_poller_create(rivet_poll_fn poll);
void rivet_poller_close(struct rivet_poller *poller);
void rivet_poller_watch(struct rivet_poller *poller, struct rivet_task *task);
void rivet_poller_forget(struct rivet_poller *poller, struct rivet_task *task);

#endif
