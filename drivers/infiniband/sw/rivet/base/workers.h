/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A context's workers: threads in its program's process, which do all that is
 * deferred for it. So that work is charged to the program, and keeps to its limits.
 *
 * While the program is stopped or frozen, or has no such thread, its peers must
 * still get their answers. One shared worker then stands in, for a small part of
 * its time, because nobody is charged for that.
 */
#ifndef RIVET_WORKERS_H
#define RIVET_WORKERS_H

#include <linux/list.h>
#include <linux/types.h>

struct rivet_task;
struct rivet_workers;

/*
 * Work that can sleep, but should not take long. If @shared it must not sleep
 * either. Its owner keeps it alive, and queues it once at a time.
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
