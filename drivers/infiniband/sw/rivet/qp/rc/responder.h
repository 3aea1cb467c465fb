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
 * The response to a read or an atomic, until it has been sent. A read's memory is fetched
 * as the response goes out. A flush or an atomic write is answered as an empty read is.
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

struct rivet_rc_responder {
	struct rivet_task task;		/* sends what could not go at once */

	struct list_head replies;	/* by PSN */
	u16 reply_count;
	u16 unanswered;			/* how many of the replies are not repeats */
	struct rivet_rd_atomic_history *history;	/* the latest reads and atomics */
	u32 rd_atomic_end;		/* the PSN behind the last read or atomic */
	u32 msn;			/* how many messages have been executed */
	bool gap_reported;		/* a NAK has told the requester to go back */

	/* The latest ACK or NAK, which waits behind the replies. */
	bool owes;
	bool owes_last;			/* it is for the request that has stopped the QP */
	u8 owed_verdict;
	u32 owed_psn;

	struct list_head parked;	/* requests that wait for a page, by PSN */
	u32 parked_count;
	u32 parked_end;			/* the PSN behind them */
};

/* A copy of a request packet that waits for a page. */
struct rivet_parked {
	struct list_head node;
	struct rivet_segment seg;	/* without valid pointers, but for its opcode */
	void *payload;
	u32 length;			/* of @payload */
};

/* requests.c */
void rivet_rc_responder_init(struct rivet_endpoint *ep);
void rivet_rc_responder_reset(struct rivet_endpoint *ep);
void rivet_rc_take_request(struct rivet_endpoint *ep, const struct rivet_gid *dest,
			   struct rivet_segment *seg);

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
void rivet_parked_add(struct rivet_endpoint *ep, const struct rivet_segment *seg);
bool rivet_parked_take(struct rivet_endpoint *ep, const struct rivet_gid *dest,
		       const struct rivet_segment *seg);
void rivet_parked_remove(struct rivet_endpoint *ep, struct rivet_parked *parked);
void rivet_parked_clear(struct rivet_endpoint *ep);

#endif
