/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The responder's half of RC's reliability, on a transport that has packets. It sends ACKs,
 * NAKs and responses in the order of their PSNs, keeps the MSN, and answers requests that
 * come a second time. All of it runs under the responder's lock.
 */
#ifndef RIVET_RC_RESPONDER_H
#define RIVET_RC_RESPONDER_H

#include "qp/qp.h"

struct rivet_endpoint;

/*
 * A response to a read or an atomic that has yet to be sent in full. A read's memory is fetched
 * only as its packets are sent. A flush or an atomic write gets a read response without
 * payload.
 */
struct rivet_reply {
	struct list_head node;
	struct rvt_wqe_sge range;
	u64 original;			/* the value that an atomic has found */
	u32 psn;			/* of its next packet */
	u32 offset;			/* of that packet's data in @range */
	u32 msn;
	u32 srqn;
	bool read;
	bool atomic;
	bool repeat;			/* it answers a duplicate request */
};

/* The responder's lock guards every field but @task. */
struct rivet_rc_responder {
	struct rivet_task task;		/* sends delayed replies and resumes parked requests */

	struct list_head replies;	/* struct rivet_reply, in the order of PSNs */
	u16 reply_count;
	u16 rd_atomic_held;			/* replies that count against max_dest_rd_atomic */
	struct rivet_rd_atomic_history *history;	/* the latest reads and atomics */
	u32 rd_atomic_end;		/* the PSN after the last read or atomic */
	u32 msn;			/* how many messages have been executed */
	bool gap_reported;		/* the expected PSN has had a NAK already */

	/*
	 * The latest ACK or NAK. While @owes is set, it has yet to be sent after all the
	 * replies.
	 */
	bool owes;
	bool owes_last;			/* it is for the request that put the QP into ERR */
	u8 owed_verdict;
	u32 owed_psn;

	struct list_head parked;	/* requests that wait for a page, by PSN */
	u32 parked_count;
	u32 parked_end;			/* the PSN after the last parked request */
};

/* A copy of a request packet that waits for a page fault, its own or that of an earlier packet. */
struct rivet_parked {
	struct list_head node;
	struct rivet_segment seg;	/* its pointers are stale, except for @seg.op */
	void *payload;
	u32 length;			/* of @payload */
};

/* requests.c */
void rivet_rc_responder_init(struct rivet_endpoint *ep);
void rivet_rc_responder_reset(struct rivet_endpoint *ep);
void rivet_rc_take_request(struct rivet_endpoint *ep, const struct rivet_gid *dest,
			   struct rivet_segment *seg, u32 packets);

/* replies.c */
void rivet_replies_owe(struct rivet_endpoint *ep, enum rivet_verdict verdict, u32 psn);
void rivet_replies_add(struct rivet_rc_responder *rc, struct rivet_reply *reply);
void rivet_replies_remove(struct rivet_rc_responder *rc, struct rivet_reply *reply);
void rivet_replies_drop(struct rivet_rc_responder *rc);
enum rivet_progress rivet_replies_send(struct rivet_endpoint *ep, int budget);

/* replay.c */
bool rivet_replay_prepare(struct rivet_rc_responder *rc);
void rivet_replay_remember(struct rivet_rd_atomic_history *history,
			   const struct rivet_reply *reply);
bool rivet_replay_reply(struct rivet_endpoint *ep, struct rivet_reply *reply);
void rivet_replay_ack(struct rivet_endpoint *ep, const struct rivet_segment *seg);

/* parked.c */
bool rivet_parked_too_long(const struct rivet_qp *qp);
bool rivet_parked_add(struct rivet_endpoint *ep, const struct rivet_segment *seg);
bool rivet_parked_take(struct rivet_endpoint *ep, const struct rivet_gid *dest,
		       const struct rivet_segment *seg);
void rivet_parked_remove(struct rivet_endpoint *ep, struct rivet_parked *parked);
void rivet_parked_clear(struct rivet_endpoint *ep);

#endif
