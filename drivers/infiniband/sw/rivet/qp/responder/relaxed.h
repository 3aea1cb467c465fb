/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Bytes that a strict rule holds back from a region with relaxed ordering, and places there
 * later. All of this runs in a section, and only if rivet_fault_enabled().
 */
#ifndef RIVET_RELAXED_H
#define RIVET_RELAXED_H

#include "qp/qp.h"

/* relaxed.c decides what to hold back. The caller holds the responder's lock. */
void rivet_relaxed_arrive(struct rivet_qp *qp, const struct rivet_segment *seg);
bool rivet_relaxed_place(struct rivet_qp *qp, struct rivet_segment *seg,
			 const struct rvt_wqe_sge *sge, u32 offset, const struct rivet_span *data);
bool rivet_relaxed_complete(struct rivet_qp *qp, const struct ib_wc *wc, bool solicited);
bool rivet_relaxed_delays_ack(struct rivet_qp *qp, enum rivet_verdict verdict,
			      struct rivet_task *task);

/* A copy of some held bytes. It lies within one scatter entry and one aligned 2 KiB block. */
struct rivet_piece {
	struct list_head node;
	struct rvt_wqe_sge range;
	bool of_recv;			/* the key is a receive's L_Key, and not an R_Key */
	u8 bytes[];
};

/*
 * All bytes that one responder holds back. They are placed together, and bytes that are held
 * back after that get a new structure.
 *
 * The responder, the work item and the peer's requester hold references.
 */
struct rivet_held_bytes {
	refcount_t users;
	struct delayed_work work;	/* places the bytes at @due */
	u32 rule;			/* constant */
	u32 srqn;			/* constant; the SRQ that an XRC target had selected */

	/*
	 * NULL once the bytes have been placed. It is written under both the responder's lock
	 * and @lock. A QP is reset before it is freed, which clears this pointer, so a
	 * section may dereference it as find_qp() does.
	 */
	struct rivet_qp *qp;
	spinlock_t lock;		/* innermost; guards @waiter */
	struct rivet_task *waiter;	/* is kicked when the bytes have been placed */

	/* Under the responder's lock. */
	struct list_head pieces;	/* in the order of their arrival */
	u32 size;			/* the total size of their allocations */
	u64 lag_ns;			/* the rule's time */
	ktime_t due;
	bool whole;			/* a message has ended, so an ACK would complete it */
	bool has_wc;			/* @wc is a receive's completion, which waits too */
	bool solicited;
	struct ib_wc wc;
};

/* held_bytes.c. For these the caller holds the responder's lock. */
struct rivet_held_bytes *rivet_held_bytes_begin(struct rivet_qp *qp, struct rivet_decision hit);
void rivet_held_bytes_set_due(struct rivet_held_bytes *held, ktime_t due);
void rivet_piece_store(struct rivet_qp *qp, const struct rvt_wqe_sge *range, bool of_recv,
		       const void *bytes);
void rivet_held_bytes_place(struct rivet_qp *qp);

/* held_bytes.c. These accept NULL for @held, and treat it as bytes that have been placed. */
bool rivet_held_bytes_await(struct rivet_held_bytes *held, struct rivet_task *task);
void rivet_held_bytes_hasten(struct rivet_held_bytes *held);
void rivet_held_bytes_leave(struct rivet_held_bytes *held);

static inline bool rivet_held_bytes_remains(const struct rivet_held_bytes *held)
{
	/* Pairs with rivet_held_bytes_place(): a completion must follow its bytes. */
	return held && smp_load_acquire(&held->qp);
}

static inline struct rivet_held_bytes *rivet_held_bytes_get(struct rivet_held_bytes *held)
{
	refcount_inc(&held->users);
	return held;
}

static inline const struct rivet_pd *rivet_piece_pd(const struct rivet_qp *qp, bool of_recv)
{
	return of_recv ? qp->resp.objects.recv_pd : qp->resp.objects.pd;
}

#endif
