/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What a port's rules do to its QPs.
 *
 * A QP that a rule covers sends one segment of up to RIVET_MAX_PART at a time,
 * and a gate asks the rules before each. A read is one segment. So the rules meet
 * the same occasions, in the same order, on every transport.
 *
 * All of it is under the requester's lock, and runs only if rivet_injecting().
 * What a strict rule does to a responder is in relaxed.h.
 */
#ifndef RIVET_INJECT_H
#define RIVET_INJECT_H

#include "qp/qp.h"

/* The byte of a message that is to change. */
struct rivet_spoil {
	u32 at;
	u8 mask;			/* 0 if none is */
};

/* Requests that have left the ring and whose completions wait. See overtake.c. */
struct rivet_overtaking {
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

/* Reads and atomics that were all posted before the first of them started. See depth.c. */
struct rivet_depth {
	u64 horizon;			/* the position in the ring behind those posts */
	u8 outstanding;
};

/* What the rules have decided for one request. */
struct rivet_fate {
	u64 pos;			/* in the ring */
	bool known;			/* they have been asked about it before */
	bool strict;
	struct rivet_spoil spoil;
	struct rivet_delay delay;
	bool counted;			/* against the read depth */
	u8 unanswered;			/* see struct rivet_segment */

	/* For its segment at @offset. */
	u32 offset;
	bool asked;			/* about this try, all of them */
	u32 last_rule;			/* else the last one that has been */
	u32 unbooked;			/* bytes that have yet to cross that rule's slow link */
	ktime_t since;
	struct rivet_retries retries;
	struct rivet_why refusal;	/* what this try will meet */
	enum ib_wc_status status;	/* and what it then fails with */
};

/* A QP has one from the first request that a rule covers until the last. */
struct rivet_injection {
	struct rivet_fate fate;

	ktime_t until;			/* 0 unless the queue is held */
	struct rivet_incident hold;	/* the reason's detail is the rule */

	u64 ripe_pos;			/* earlier requests have had their strict wait */
	u64 lag_ns;			/* of the last strict rule to hit */
	u32 strict_rule;
	struct rivet_overtaking overtaking;
	struct rivet_late late;
	struct rivet_depth depth;
};

/* The most bytes that a segment at @offset may have. */
static __always_inline u32 rivet_inject_limit(u32 offset, u32 most)
{
	return rivet_injecting() ? min_t(u32, most, RIVET_MAX_PART - offset % RIVET_MAX_PART) :
				   most;
}

/* inject.c */
int rivet_inject_gate(struct rivet_qp *qp, u8 allowed);
enum rivet_verdict rivet_inject_carry(struct rivet_qp *qp, struct rivet_segment *seg);
bool rivet_inject_complete(struct rivet_qp *qp, const struct rivet_opcode *op,
			   enum ib_wc_status status);
bool rivet_inject_counts_tries(const struct rivet_qp *qp);
void rivet_inject_flush(struct rivet_qp *qp);
void rivet_inject_forget(struct rivet_qp *qp);
void rivet_inject_release(struct rivet_qp *qp);
bool rivet_inject_is_holding(const struct rivet_qp *qp, struct rivet_incident *incident);
const struct rivet_rule *rivet_inject_at_responder(struct rivet_qp *qp,
						   const struct rivet_segment *seg, u8 opcode,
						   enum rivet_fault_action action);

/* The rule that hits the receive which @seg takes, if any. */
static inline const struct rivet_rule *
rivet_inject_at_recv(struct rivet_qp *qp, const struct rivet_segment *seg,
		     enum rivet_fault_action action)
{
	return rivet_inject_at_responder(qp, seg, RIVET_RECV_OPCODE, action);
}

/* depth.c */
u8 rivet_depth_enter(const struct rivet_qp *qp, struct rivet_depth *depth, bool strict);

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

/* spoil.c */
void rivet_spoil_source(struct rivet_segment *seg, u32 offset, struct rivet_spoil spoil);
void rivet_spoil_result(struct rivet_qp *qp, struct rivet_spoil spoil);

/* overtake.c */
bool rivet_overtake_ends(const struct rivet_qp *qp, const struct rivet_overtaking *ov);
bool rivet_overtake_admit(struct rivet_qp *qp, struct rivet_overtaking *ov,
			  const struct rivet_fate *fate);
void rivet_overtake_settle(struct rivet_qp *qp, struct rivet_overtaking *ov);
void rivet_overtake_give_up(struct rivet_qp *qp, struct rivet_overtaking *ov);
bool rivet_overtake_complete(struct rivet_qp *qp, struct rivet_overtaking *ov,
			     enum ib_wc_status status);
void rivet_overtake_flush(struct rivet_qp *qp, struct rivet_overtaking *ov);
void rivet_overtake_clear(struct rivet_overtaking *ov);
const struct rivet_swqe *rivet_overtake_replay(const struct rivet_qp *qp);

/* Whether completions are withheld. */
static inline bool rivet_inject_is_busy(const struct rivet_qp *qp)
{
	return rivet_injecting() && qp->history && qp->history->injection &&
	       (qp->history->injection->overtaking.count || qp->history->injection->late.count);
}

#endif
