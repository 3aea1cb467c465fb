/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The gated mode of a send queue, which carries out what fault rules decide.
 *
 * A QP that a rule covers has one segment of up to RIVET_MAX_PART under way at a time, and
 * its gate consults the rules before each. A read counts as one segment. So the rules see the
 * same segments in the same order on every transport. In this mode the queue can also pause,
 * let requests overtake a read (reorder.c), and complete requests late (late.c).
 *
 * The requester's lock guards all structures here. The code runs only if
 * rivet_fault_enabled().
 */
#ifndef RIVET_GATE_H
#define RIVET_GATE_H

#include "qp/qp.h"

/*
 * Requests that have left the ring, but whose completions are withheld so that later requests
 * can overtake a read or an atomic. To settle is to complete them in order, after running the
 * overtaken ones. See reorder.c.
 */
struct rivet_reorder {
	struct list_head withheld;	/* oldest first */
	struct rivet_withheld *admitted;	/* the running request, if it will be withheld */
	u32 count;
	bool overtaken;			/* the reads among them must run again */
	bool settling;			/* they are being completed, and no more may be added */
	bool replaying;			/* the oldest of them is running now */
};

/* The time by which a strict rule delays a completion, and that rule's number. */
struct rivet_delay {
	u64 ns;
	u32 rule;
};

/* Requests that have succeeded, and whose completions are being delayed. See late.c. */
struct rivet_late {
	struct list_head completions;	/* oldest first */
	u32 count;
	struct rivet_held_bytes *held_bytes;	/* the bytes that the peer last held back */
};

/* Reads and atomics that were all posted before the first of them started. See read_depth.c. */
struct rivet_read_depth {
	u64 horizon;			/* the end of the ring's posts when the first started */
	u8 outstanding;
};

/* What the rules have decided for one request. */
struct rivet_request_plan {
	u64 pos;			/* the request's position in the ring */
	bool known;			/* one pass over the rules is complete, so it is not new */
	bool strict;			/* a strict rule has hit it */
	struct rivet_corruption corruption;
	struct rivet_delay delay;
	bool counted;			/* rivet_read_depth_enter() has seen it */
	u8 rd_atomic_held;			/* see struct rivet_segment */

	/* The remaining fields are about the request's segment at @offset. */
	u32 offset;
	bool asked;			/* the pass over the rules is complete for this attempt */
	struct rivet_rule_position position;
	ktime_t since;			/* when the segment reached the gate, in boot time */
	struct rivet_retries retries;	/* those used up by injected losses and RNR NAKs */
	struct rivet_why refusal;	/* the error, loss or RNR NAK injected into this attempt */
	enum ib_wc_status status;	/* if not 0, the request is to fail with this */
};

/*
 * Allocated when a rule first affects one of the QP's requests. It is freed when no rule
 * covers the QP and nothing is pending, and by a flush or a reset.
 */
struct rivet_send_gate {
	struct rivet_request_plan plan;

	ktime_t until;			/* the queue is paused until then; 0 if it is not */
	struct rivet_incident hold;	/* why it is paused; why.detail is the rule's number */

	u64 waited_pos;			/* requests before it have had their strict delay */
	u64 lag_ns;			/* the time of the last strict rule to hit */
	u32 strict_rule;		/* that rule's number */
	struct rivet_reorder reorder;
	struct rivet_late late;
	struct rivet_read_depth depth;
};

/*
 * Returns the most bytes that a segment at @offset may have, given the caller's limit @most.
 * While rules exist, no segment crosses a multiple of RIVET_MAX_PART, where the gate must
 * run.
 */
static inline u32 rivet_gate_segment_limit(u32 offset, u32 most)
{
	return rivet_fault_enabled() ? min_t(u32, most, RIVET_MAX_PART - offset % RIVET_MAX_PART) :
				   most;
}

/*
 * Returns the plan for the oldest request in the ring, or NULL if it has none. A withheld
 * request that is running in its place has none.
 */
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
void rivet_gate_rule_removed(struct rivet_qp *qp, const void *unused);

/* read_depth.c */
u8 rivet_read_depth_enter(const struct rivet_qp *qp, const struct rivet_request *request,
			  struct rivet_read_depth *depth, bool strict);

/* late.c */
bool rivet_late_defer(struct rivet_qp *qp, struct rivet_late *late, const struct rivet_swqe *wqe,
		      const struct rivet_opcode *op, u32 length, u32 number,
		      enum ib_wc_status status, struct rivet_delay delay);
void rivet_late_expect(struct rivet_late *late, struct rivet_held_bytes *held_bytes);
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

/* Returns whether reorder.c or late.c holds back any completion. */
static inline bool rivet_gate_is_busy(const struct rivet_qp *qp)
{
	return rivet_fault_enabled() && qp->history && qp->history->gate &&
	       (qp->history->gate->reorder.count || qp->history->gate->late.count);
}

#endif
