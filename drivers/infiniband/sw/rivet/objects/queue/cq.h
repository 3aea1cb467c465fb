/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Completion queues. rivet-abi.h has the protocol. */
#ifndef RIVET_CQ_H
#define RIVET_CQ_H

#include <linux/hrtimer.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>

#include "base/counters.h"
#include "base/shm.h"
#include "objects/queue/slots.h"

/*
 * A CQ's ring, which a resize replaces. A kernel consumer's ring is not mapped, and its entries
 * are struct rivet_kernel_entry.
 */
struct rivet_cq_ring {
	struct rivet_shm *shm;
	struct rvt_cq_wc *queue;
	u64 *stamps;			/* a timestamp for each entry, or NULL */
	struct rivet_release *releases;	/* one for each entry, or NULL */
	u32 mask;
};

/*
 * Moderation delays a completion event until @count completions have been added, or until
 * @period_us after the first of them. The CQ's lock guards all fields; @period_us is also read
 * with READ_ONCE().
 */
struct rivet_cq_moderation {
	u16 count;			/* 0 for no such limit */
	u16 period_us;			/* 0 turns moderation off */
	u32 pending;			/* completions since the timer was started */
	struct hrtimer timer;
};

struct rivet_cq {
	struct ib_cq ibcq;

	/* Constant. */
	struct rivet_shm *home;		/* the first ring; kept after a resize, as it holds @ctl */
	struct rivet_cq_ctl *ctl;
	struct rivet_counter_set __percpu *counters;
	bool user;			/* it belongs to a program */
	bool has_listener;		/* somebody can receive its completion events */
	bool stamped;			/* completions have timestamps */
	bool has_releases;		/* completions have a struct rivet_release */
	bool ignores_overrun;
	ktime_t clock_offset;		/* of its creator's time namespace */

	spinlock_t lock;		/* guards adding completions, and the fields below */
	struct rivet_cq_ring ring;	/* changes under @resize_lock too */
	u32 produced;			/* completions added so far; wraps */
	u32 consumed;			/* ctl->consumed when last read */
	u32 generation;			/* resizes so far */
	struct rivet_cq_moderation moderation;
	bool overrun;
	bool destroyed;			/* older RDMA cores can report on a destroyed CQ */

	struct mutex resize_lock;	/* serialises resizes, and guards @staged */
	struct rivet_cq_ring staged;	/* the ring that the next resize moves to */

	/* For kernel consumers, which may poll from any context. */
	spinlock_t poll_lock;		/* serialises pollers; nests inside @lock */
	struct work_struct notify_work;
	int cpu;			/* runs @notify_work; constant, from the vector */
};

struct rivet_cq_report {
	u32 fill;
	u32 depth;
	u32 arm;			/* enum rivet_cq_arm bits */
	bool overrun;
};

static inline struct rivet_cq *to_rivet_cq(struct ib_cq *ibcq)
{
	return container_of(ibcq, struct rivet_cq, ibcq);
}

int rivet_cq_init(struct rivet_cq *cq, const struct rivet_shm_source *source, u32 cqe);
void rivet_cq_cleanup(struct rivet_cq *cq);
struct rivet_create_cq_resp rivet_cq_describe(const struct rivet_cq_ring *ring);

bool rivet_cq_push(struct rivet_cq *cq, const struct ib_wc *wc, bool solicited,
		   struct rivet_slots *slots, u32 number);
void rivet_cq_purge(struct rivet_cq *cq, const struct ib_qp *qp);
bool rivet_cq_report(struct rivet_cq *cq, struct rivet_cq_report *report);

int rivet_cq_stage(struct rivet_cq *cq, const struct rivet_shm_source *source, u32 cqe,
		   struct rivet_create_cq_resp *resp);
int rivet_cq_resize(struct rivet_cq *cq, u32 cqe);

int rivet_cq_poll(struct ib_cq *ibcq, int count, struct ib_wc *wc);
int rivet_cq_arm(struct ib_cq *ibcq, enum ib_cq_notify_flags flags);
int rivet_cq_moderate(struct ib_cq *ibcq, u16 count, u16 period_us);

#endif
