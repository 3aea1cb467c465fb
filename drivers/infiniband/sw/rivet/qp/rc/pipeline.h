/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The pipeline is the RC requester on a transport that has packets. Many requests are
 * outstanding at once, and after a loss everything is sent again from the first missing packet.
 *
 * A request stays in the send ring until it completes. The program can overwrite it there, so
 * it is copied and checked anew for each use. The pipeline keeps only what determines the
 * request's PSNs and its completion.
 *
 * The pipeline extends PSNs to 32 bits. One message can take 2^23 PSNs, and 24-bit PSNs that
 * are so far apart cannot be ordered.
 */
#ifndef RIVET_PIPELINE_H
#define RIVET_PIPELINE_H

#include "qp/rc/window.h"
#include "qp/requester/request.h"

#define RIVET_MAX_OUTSTANDING 128

/*
 * A request that has started but not completed. A local request, such as an invalidation, has
 * no PSNs. It is never the oldest, because it completes together with the request before it.
 */
struct rivet_outstanding_wqe {
	u64 wr_id;
	ktime_t started;
	struct rivet_why bad_buffer;	/* why its local buffer cannot take the response */
	u32 first;		/* its first PSN */
	u32 end;		/* the PSN after its last one */
	u32 length;
	u8 opcode;
	u8 flags;
};

/* The requester's lock guards every field. In the order of PSNs, acked <= next <= sent. */
struct rivet_pipeline {
	u32 acked;		/* the first PSN that has not been acknowledged */
	u32 next;		/* the PSN to send next */
	u32 sent;		/* the first PSN that has never been sent */
	/*
	 * How many PSNs from @acked on had been sent when a response was discarded because its
	 * local page was absent. A gap among these PSNs is not a loss.
	 */
	u32 discarded;

	u16 capacity;		/* of @wqes; constant, and a power of two */
	u16 oldest;		/* the index in @wqes, before masking with @capacity */
	u16 count;		/* how many WQEs are outstanding */
	u16 cursor;		/* how many outstanding WQEs end at or before @next */
	u16 rd_atomic;		/* how many outstanding WQEs are reads or atomics */
	u16 since_ack_req;	/* packets sent since the last one with AckReq */

	bool force_ack_req;	/* the next segment must set AckReq */
	bool awaits_page;	/* @acked waits for a local page fault, so no timer runs */

	/* The next five fields describe the wait for @acked, and are reset when it advances. */
	bool went_back;		/* retransmission has begun, so further gaps are ignored */
	bool one_packet;	/* the window is one packet, until the peer responds */
	bool timed_out;		/* the local ACK timeout has expired at least once */
	struct rivet_why why;	/* the best known cause of the wait */
	ktime_t since;		/* when the wait began */

	ktime_t tried;		/* when the local ACK timeout started */
	ktime_t probed;		/* when the wait for the next probe started */

	struct rivet_retries retries;
	bool rnr_waiting;	/* nothing is sent, because of an RNR NAK */
	ktime_t rnr_until;	/* when that RNR NAK's timer expires */

	/*
	 * The earlier copies of the retransmitted packets will get no response. Only then can a
	 * retransmission measure the round trip, because otherwise a response could belong to
	 * either copy.
	 */
	bool old_are_lost;
	u32 timed_psn;		/* the packet whose round trip is being measured */
	ktime_t timed_at;	/* when @timed_psn was sent, or 0 if none is being measured */
	struct rivet_window window;

	struct rivet_outstanding_wqe wqes[];
};

/**
 * struct rivet_response - an ACK, a NAK, or a part of a read's or an atomic's response
 * @verdict: the verdict on the packet @psn. The peer has executed all packets before that one.
 * @psn: the 24-bit PSN in the response's BTH
 * @rnr_timer: the timer of an RNR NAK, which is the verdict RIVET_NOT_READY
 * @kind: the request that @data is for, RIVET_KIND_READ or RIVET_KIND_ATOMIC
 * @data: the payload, or NULL for an ACK or a NAK
 * @length: the length of @data
 * @packets: 1, unless a transport has joined packets from the middle of a read's response. @data
 *	then has one span for each.
 */
struct rivet_response {
	enum rivet_verdict verdict;
	u32 psn;
	u8 rnr_timer;
	enum rivet_kind kind;
	const struct rivet_span *data;
	u32 length;
	u32 packets;
};

/* Returns the @i-th oldest outstanding WQE, counting from 0. */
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

/* Compares two of the pipeline's 32-bit PSNs. For 24-bit ones use rivet_psn_is_before(). */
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

/* Makes the next segment set AckReq. */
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
bool rivet_pipeline_in_rnr_wait(struct rivet_qp *qp);
bool rivet_pipeline_expire(struct rivet_qp *qp);
bool rivet_pipeline_is_stalled(const struct rivet_qp *qp, struct rivet_incident *incident);

#endif
