/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What a port's rules do to its QPs.
 *
 * A QP that a rule covers sends one segment of up to RIVET_MAX_PART at a time,
 * and a gate asks the rules before each. A read is one segment. So the rules meet
 * the same occasions, in the same order, on every transport.
 *
 * All of it is under the requester's lock, and runs only if rivet_injecting().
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

/* What the rules have decided for one request. */
struct rivet_fate {
	u64 pos;			/* in the ring */
	bool known;			/* they have been asked about it before */
	bool strict;
	struct rivet_spoil spoil;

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
};

/* The most bytes that a segment at @offset may have. */
static __always_inline u32 rivet_inject_limit(u32 offset, u32 most)
{
	return rivet_injecting() ? min_t(u32, most, RIVET_MAX_PART - offset % RIVET_MAX_PART) :
				   most;
}

/* inject.c */
int rivet_inject_gate(struct rivet_qp *qp, u8 rules);
enum rivet_verdict rivet_inject_carry(struct rivet_qp *qp, struct rivet_segment *seg);
bool rivet_inject_complete(struct rivet_qp *qp, const struct rivet_opcode *op,
			   enum ib_wc_status status);
void rivet_inject_flush(struct rivet_qp *qp);
void rivet_inject_forget(struct rivet_qp *qp);
void rivet_inject_release(struct rivet_qp *qp);
bool rivet_inject_is_holding(const struct rivet_qp *qp, struct rivet_incident *incident);
const struct rivet_rule *rivet_inject_at_recv(struct rivet_qp *qp, const struct rivet_segment *seg,
					      enum rivet_fault_action action);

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
	       qp->history->injection->overtaking.count;
}

#endif
