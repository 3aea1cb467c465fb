/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The send queue of a reliable QP whose verdicts come later. Many requests are under
 * way at once, and after a loss all is sent again from the first missing packet.
 *
 * A request stays in the ring until it is complete, and is copied and checked
 * anew for each use. Only what fixes its PSNs and its completion is kept here.
 * PSNs run on to 32 bits, since one message can take half of the real ones.
 */
#ifndef RIVET_PIPELINE_H
#define RIVET_PIPELINE_H

#include "qp/rc/window.h"
#include "qp/requester/request.h"

#define RIVET_MAX_OUTSTANDING 128

/* A request that is under way. A local one has no PSNs, and is never the oldest. */
struct rivet_outstanding_wqe {
	u64 wr_id;
	ktime_t started;
	struct rivet_why unfit;	/* what is wrong with the memory that its response is for */
	u32 first;		/* its PSNs */
	u32 end;
	u32 length;
	u8 opcode;
	u8 flags;
};

/* Under the requester's lock. In the order of PSNs: acked <= next <= sent. */
struct rivet_pipeline {
	u32 acked;		/* the first without a verdict */
	u32 next;		/* the one to send now */
	u32 sent;		/* the first that has never been sent */
	u32 passed_up;		/* so many from @acked were sent when we threw a response away */

	u16 capacity;		/* of @wqes; constant, and a power of two */
	u16 oldest;		/* an index of @wqes */
	u16 count;
	u16 cursor;		/* how many outstanding WQEs end at or before @next */
	u16 rd_atomic;		/* the reads and atomics among them */
	u16 unasked;		/* packets since one asked for an answer */

	bool force_ack_req;		/* the next segment must ask */
	bool held_up;		/* @acked waits for a page of ours, so no timer runs */

	/* These five last until @acked moves. */
	bool went_back;		/* further signs of this loss mean nothing */
	bool cautious;		/* one packet goes, to see whether the peer answers */
	bool timed_out;
	struct rivet_why why;
	ktime_t since;

	ktime_t tried;		/* where the QP's timeout counts from */
	ktime_t probed;		/* and the wait for a probe */

	struct rivet_retries retries;
	bool resting;		/* an RNR NAK has asked for a wait, */
	ktime_t rest_until;	/* which ends at this time */

	bool old_are_lost;	/* so an answer to a repeat is to that repeat */
	u32 timed_psn;
	ktime_t timed_at;	/* 0 unless a round trip is being measured */
	struct rivet_window window;

	struct rivet_outstanding_wqe wqes[];
};

/**
 * struct rivet_response - a verdict that has come later
 * @verdict: on the packet @psn; all before it are done
 * @psn: of the request's packet, or of a read's response
 * @rnr_timer: with RIVET_NOT_READY
 * @kind: what @data answers: RIVET_KIND_READ or RIVET_KIND_ATOMIC
 * @data: NULL if there is nothing but the verdict
 * @length: of @data
 */
struct rivet_response {
	enum rivet_verdict verdict;
	u32 psn;
	u8 rnr_timer;
	enum rivet_kind kind;
	const struct rivet_span *data;
	u32 length;
};

/* The @i-th oldest. */
static inline struct rivet_outstanding_wqe *rivet_outstanding(struct rivet_pipeline *pipe, u32 i)
{
	return &pipe->wqes[(pipe->oldest + i) & (pipe->capacity - 1)];
}

static inline bool rivet_wqe_is_rd_atomic(const struct rivet_outstanding_wqe *wqe)
{
	return rivet_opcodes[wqe->opcode].rd_atomic;
}

static inline bool rivet_wqe_is_local(const struct rivet_outstanding_wqe *wqe)
{
	return wqe->first == wqe->end;
}

static inline bool rivet_seq_before(u32 a, u32 b)
{
	return (s32)(a - b) < 0;
}

/* Returns as much of the oldest request as its completion needs. */
static inline struct rivet_request rivet_pipeline_oldest(struct rivet_qp *qp)
{
	const struct rivet_outstanding_wqe *wqe = rivet_outstanding(qp->req.pipeline, 0);
	struct rivet_request request = rivet_request_blank(qp);

	request.op = &rivet_opcodes[wqe->opcode];
	request.length = wqe->length;
	request.started = wqe->started;
	request.wqe->wr_id = wqe->wr_id;
	request.wqe->flags = wqe->flags;
	return request;
}

/* Has the next segment ask for an ACK. */
static inline void rivet_pipeline_request_ack(struct rivet_pipeline *pipe)
{
	pipe->force_ack_req = true;
}

static inline void rivet_pipeline_restart_timers(struct rivet_pipeline *pipe, ktime_t now)
{
	pipe->tried = now;
	pipe->probed = now;
}

/* pipeline.c: the outstanding WQEs */
struct rivet_pipeline *rivet_pipeline_alloc(u32 depth);
void rivet_pipeline_clear(struct rivet_pipeline *pipe);
void rivet_pipeline_add(struct rivet_qp *qp, const struct rivet_request *request);
void rivet_pipeline_seek(struct rivet_pipeline *pipe, u32 psn);
bool rivet_pipeline_load(struct rivet_qp *qp, struct rivet_request *request, u32 i, u32 psn);
void rivet_pipeline_fail(struct rivet_qp *qp, enum ib_wc_status status, struct rivet_why why);

/* send.c */
int rivet_pipeline_await(struct rivet_qp *qp, int idle);
int rivet_pipeline_step(struct rivet_qp *qp, u8 allowed);

/* responses.c */
void rivet_pipeline_take_response(struct rivet_qp *qp, const struct rivet_response *rsp);

/* retransmit.c */
void rivet_pipeline_go_back(struct rivet_pipeline *pipe, bool old_are_lost);
void rivet_pipeline_take_gap(struct rivet_qp *qp, enum rivet_counter counter);
bool rivet_pipeline_is_resting(struct rivet_qp *qp);
bool rivet_pipeline_expire(struct rivet_qp *qp);
bool rivet_pipeline_is_stalled(const struct rivet_qp *qp, struct rivet_incident *incident);

#endif
