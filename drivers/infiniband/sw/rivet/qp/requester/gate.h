/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The gated mode of a send queue, which carries out what fault rules decide.
 *
 * A QP that a rule covers sends one segment of up to RIVET_MAX_PART at a time, and its gate
 * asks the rules before each. A read is one segment. So the rules meet the same occasions,
 * in the same order, on every transport. In this mode the queue can also wait, let requests
 * overtake a read (reorder.c), and complete requests late (late.c).
 *
 * All of it is under the requester's lock, and runs only if rivet_fault_enabled().
 */
#ifndef RIVET_GATE_H
#define RIVET_GATE_H

#include "qp/qp.h"

/* Requests that have left the ring and whose completions wait. See reorder.c. */
struct rivet_reorder {
	struct list_head withheld;	/* oldest first */
	struct rivet_withheld *admitted;	/* the request in progress, if it will join them */
	u32 count;
	bool overtaken;			/* the reads among them must run again */
	bool settling;			/* no more may join */
	bool replaying;			/* the oldest is the request in progress */
};

/* How much later than its request ends a completion comes. */
struct rivet_delay {
	u64 ns;
	u32 rule;
};

/* Requests that have ended and whose completions wait. See late.c. */
struct rivet_late {
	struct list_head completions;	/* oldest first */
	u32 count;
	struct rivet_unlanded *unlanded;	/* what the responder held back last, or NULL */
};

/* Reads and atomics that were all posted before the first of them started. See read_depth.c. */
struct rivet_read_depth {
	u64 horizon;			/* the position in the ring behind those posts */
	u8 outstanding;
};

/* What the rules have decided for one request. */
struct rivet_request_plan {
	u64 pos;			/* in the ring */
	bool known;			/* they have been asked about it before */
	bool strict;
	struct rivet_corruption corruption;
	struct rivet_delay delay;
	bool counted;			/* against the read depth */
	u8 unanswered;			/* see struct rivet_segment */

	/* For its segment at @offset. */
	u32 offset;
	bool asked;			/* all rules have been asked about this try */
	struct rivet_rule_position position;
	ktime_t since;
	struct rivet_retries retries;
	struct rivet_why refusal;	/* what this try will meet */
	enum ib_wc_status status;	/* and what it then fails with */
};

/* A QP has one from the first request that a rule covers until the last. */
struct rivet_send_gate {
	struct rivet_request_plan plan;

	ktime_t until;			/* 0 unless the queue is held */
	struct rivet_incident hold;	/* the reason's detail is the rule */

	u64 ripe_pos;			/* earlier requests have had their strict wait */
	u64 lag_ns;			/* of the last strict rule to hit */
	u32 strict_rule;
	struct rivet_reorder reorder;
	struct rivet_late late;
	struct rivet_read_depth depth;
};

/* The most bytes that a segment at @offset may have. */
static __always_inline u32 rivet_gate_segment_limit(u32 offset, u32 most)
{
	return rivet_fault_enabled() ? min_t(u32, most, RIVET_MAX_PART - offset % RIVET_MAX_PART) :
				   most;
}

/* NULL unless the rules have been asked about the request in progress. */
static inline struct rivet_request_plan *rivet_gate_plan(const struct rivet_qp *qp)
{
	struct rivet_send_gate *gate = qp->history->gate;

	return gate && gate->plan.pos == qp->req.ring.take_pos && !gate->reorder.replaying ?
	       &gate->plan : NULL;
}

/* gate.c */
int rivet_gate_step(struct rivet_qp *qp, u8 allowed);
bool rivet_gate_is_holding(const struct rivet_qp *qp, struct rivet_incident *incident);

/* gated.c */
struct rivet_send_gate *rivet_gate_create(struct rivet_qp *qp);
void rivet_gate_remove(struct rivet_qp *qp);
enum rivet_verdict rivet_gate_transmit(struct rivet_qp *qp, const struct rivet_request *request,
				       struct rivet_segment *seg);
bool rivet_gate_complete(struct rivet_qp *qp, const struct rivet_request *request,
			 enum ib_wc_status status);
void rivet_gate_flush(struct rivet_qp *qp);
void rivet_gate_rule_removed(struct rivet_qp *qp);

/* read_depth.c */
u8 rivet_read_depth_enter(const struct rivet_qp *qp, const struct rivet_request *request,
			  struct rivet_read_depth *depth, bool strict);

/* late.c */
bool rivet_late_defer(struct rivet_qp *qp, struct rivet_late *late, const struct rivet_swqe *wqe,
		      const struct rivet_opcode *op, u32 length, u32 number,
		      enum ib_wc_status status, struct rivet_delay delay);
void rivet_late_expect(struct rivet_late *late, struct rivet_unlanded *unlanded);
void rivet_late_run(struct rivet_qp *qp, struct rivet_late *late);
void rivet_late_flush(struct rivet_qp *qp, struct rivet_late *late);
void rivet_late_clear(struct rivet_late *late);
bool rivet_late_is_holding(const struct rivet_qp *qp, const struct rivet_late *late,
			   struct rivet_incident *incident);

/* reorder.c */
bool rivet_reorder_must_settle(const struct rivet_qp *qp, const struct rivet_request *request,
			       const struct rivet_reorder *reorder);
bool rivet_reorder_admit(struct rivet_qp *qp, const struct rivet_request *request,
			 struct rivet_reorder *reorder,
			 const struct rivet_request_plan *plan);
bool rivet_reorder_settle(struct rivet_qp *qp, struct rivet_reorder *reorder);
void rivet_reorder_give_up(struct rivet_qp *qp, struct rivet_reorder *reorder);
bool rivet_reorder_complete(struct rivet_qp *qp, const struct rivet_request *request,
			    struct rivet_reorder *reorder,
			    enum ib_wc_status status);
void rivet_reorder_flush(struct rivet_qp *qp, struct rivet_reorder *reorder);
void rivet_reorder_clear(struct rivet_reorder *reorder);
const struct rivet_swqe *rivet_reorder_replayed(const struct rivet_qp *qp);

/* Whether completions are withheld. */
static inline bool rivet_gate_is_busy(const struct rivet_qp *qp)
{
	return rivet_fault_enabled() && qp->history && qp->history->gate &&
	       (qp->history->gate->reorder.count || qp->history->gate->late.count);
}

#endif
