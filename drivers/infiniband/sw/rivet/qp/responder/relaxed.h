/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Bytes that a strict rule keeps from landing in a region with relaxed ordering.
 * All of this runs in a section, and only if rivet_fault_enabled().
 */
#ifndef RIVET_RELAXED_H
#define RIVET_RELAXED_H

#include "qp/qp.h"

/* relaxed.c: what a responder holds back. Its lock is held. */
void rivet_relaxed_arrive(struct rivet_qp *qp, const struct rivet_segment *seg);
bool rivet_relaxed_place(struct rivet_qp *qp, struct rivet_segment *seg,
			 const struct rvt_wqe_sge *sge, u32 offset, const struct rivet_span *data);
bool rivet_relaxed_complete(struct rivet_qp *qp, const struct ib_wc *wc, bool solicited);
bool rivet_relaxed_delays_ack(struct rivet_qp *qp, enum rivet_verdict verdict,
			      struct rivet_task *task);

/* A part of a message, at a multiple of its size or at the start of a scatter entry. */
struct rivet_piece {
	struct list_head node;
	struct rvt_wqe_sge range;
	bool of_recv;			/* its key is an lkey */
	u8 bytes[];
};

/*
 * All that one responder holds back. It lands at one time, and the next bytes that
 * are held back get a new one of these.
 *
 * The responder, the work item and the peer's requester have references.
 */
struct rivet_unlanded {
	refcount_t users;
	struct delayed_work work;	/* lands it when it is due */
	u32 rule;			/* constant */
	u32 srqn;			/* likewise */

	/*
	 * NULL once all has landed. Written under the responder's lock and @lock. A
	 * QP's reset clears it before the QP is freed, so a section may follow it.
	 */
	struct rivet_qp *qp;
	spinlock_t lock;		/* innermost; guards @waiter */
	struct rivet_task *waiter;	/* is kicked when all has landed */

	/* Under the responder's lock. */
	struct list_head pieces;	/* in the order of their arrival */
	u32 size;			/* of their allocations */
	u64 lag_ns;			/* the rule's time */
	ktime_t due;
	bool whole;			/* a message has ended, so an ACK would complete it */
	bool has_wc;			/* the completion of a receive waits too */
	bool solicited;
	struct ib_wc wc;
};

/* unlanded.c. The responder's lock is held for these, */
struct rivet_unlanded *rivet_unlanded_begin(struct rivet_qp *qp, struct rivet_decision hit);
void rivet_unlanded_set_due(struct rivet_unlanded *held, ktime_t due);
void rivet_piece_store(struct rivet_qp *qp, const struct rvt_wqe_sge *range, bool of_recv,
		       const void *bytes);
void rivet_unlanded_land(struct rivet_qp *qp);

/* and these take NULL for bytes that have landed. */
bool rivet_unlanded_await(struct rivet_unlanded *held, struct rivet_task *task);
void rivet_unlanded_hasten(struct rivet_unlanded *held);
void rivet_unlanded_leave(struct rivet_unlanded *held);

static inline bool rivet_unlanded_remains(const struct rivet_unlanded *held)
{
	/* Pairs with rivet_unlanded_land(), so that a completion comes after the bytes. */
	return held && smp_load_acquire(&held->qp);
}

static inline struct rivet_unlanded *rivet_unlanded_get(struct rivet_unlanded *held)
{
	refcount_inc(&held->users);
	return held;
}

static inline const struct rivet_pd *rivet_piece_pd(const struct rivet_qp *qp, bool of_recv)
{
	return of_recv ? qp->resp.landing.recv_pd : qp->resp.landing.pd;
}

#endif
