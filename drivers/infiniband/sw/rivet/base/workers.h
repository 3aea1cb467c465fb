/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A context's workers: threads in the program's process that do all of the context's
 * deferred work. That work is therefore charged to the program, and obeys its cgroup's
 * limits.
 *
 * While the program is stopped or frozen, or has no such thread, its peers must still get
 * their responses. One worker that all contexts share then does the work. Nobody is charged
 * for its time, so it may use only a small part of one CPU.
 */
#ifndef RIVET_WORKERS_H
#define RIVET_WORKERS_H

#include <linux/list.h>
#include <linux/types.h>

struct rivet_task;
struct rivet_workers;

/*
 * Deferred work that runs outside a section, such as a page fault. @run may sleep, but
 * should not take long. If @shared is true it is on the shared worker, and must not sleep
 * at all. The owner keeps the job alive, and does not queue it again before @run has been
 * called.
 */
struct rivet_job {
	struct list_head node;
	void (*run)(struct rivet_job *job, bool shared);
};

struct rivet_workers *rivet_workers_create(void);
struct rivet_workers *rivet_workers_get(struct rivet_workers *workers);
void rivet_workers_put(struct rivet_workers *workers);
void rivet_workers_ensure_thread(struct rivet_workers *workers);

void rivet_workers_kick(struct rivet_workers *workers, struct rivet_task *task);
void rivet_workers_drop(struct rivet_workers *workers, struct rivet_task *task);
void rivet_workers_queue(struct rivet_workers *workers, struct rivet_job *job);
struct mem_cgroup *rivet_workers_memcg(const struct rivet_workers *workers);

int rivet_workers_init(void);
void rivet_workers_exit(void);

#endif
