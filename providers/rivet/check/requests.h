/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A watched program's outstanding requests. Each is remembered from its post until the program
 * has polled its completion or a later one, because only then may it touch the buffers again.
 * The lock of the context's checks guards all of this.
 */
#ifndef RIVET_REQUESTS_H
#define RIVET_REQUESTS_H

#include <sys/uio.h>

#include "check/check.h"
#include "send.h"

/* A digest starts as DIGEST_EMPTY, and is DIGEST_UNREADABLE if any byte was not mapped. */
#define DIGEST_UNREADABLE	0
#define DIGEST_EMPTY		1

/* One SGE whose region was known. @host is 0 if its memory must not be read. */
struct piece {
	uintptr_t host;
	uint32_t length;
	uint32_t lkey;
};

struct request {
	uint64_t wr_id;
	uint64_t at_post;		/* the digest of its source */
	uint64_t at_completion;
	uint32_t site;
	uint32_t length;
	uint32_t removals;		/* the context's count, at the post */
	uint32_t replies;		/* the QP's count, at the post */
	uint8_t opcode;			/* enum ibv_wr_opcode, or RIVET_SPAN_RECV */
	uint8_t count;			/* of @pieces */
	bool outstanding;
	struct piece pieces[];
};

/* Requests are numbered as their slots are; see slots.h. Those from @first to @next are kept. */
struct checked_queue {
	uint32_t first;
	uint32_t next;
	uint32_t mask;
	uint32_t stride;
	bool refused;			/* the last post found it full */
	uint64_t requests[];
};

/* The checks that a QP can fail again and again. */
enum repeatable { SOURCE_CHANGED, DEREGISTERED, UNMAPPED, REPEATABLES };

struct checked_qp {
	uint32_t qpn;
	struct rivet_qp *qp;
	struct rivet_check *check;
	struct checked_queue *sends;
	struct checked_queue *recvs;	/* NULL with an SRQ */
	struct rivet_srq *srq;
	bool signals_all;

	uint32_t receives;		/* how many have completed with success */
	uint32_t replies;		/* those, and the reads and atomics that were posted */
	uint32_t unsignalled;		/* sends since the last signalled one */
	bool has_signalled;		/* since the last reset */
	uint32_t opcodes;		/* a bit for each that it has posted */

	uint32_t read_depth;		/* its max_rd_atomic, until that has been compared */
	uint32_t read_depth_site;
	uint8_t reports[REPEATABLES];
};

/* Reads many small buffers with one system call. See digest.c. */
struct digester {
	struct rivet_check *check;
	int count;
	size_t bytes;
	struct iovec chunks[64];
	uint64_t *digests[64];
};

static inline struct request *request_at(struct checked_queue *queue, uint32_t number)
{
	return (void *)((char *)queue->requests + (size_t)(number & queue->mask) * queue->stride);
}

/* Whether the request's buffers are read by the device, and not written. */
static inline bool has_source(const struct request *request)
{
	return request->opcode <= IBV_WR_SEND_WITH_IMM || request->opcode == IBV_WR_SEND_WITH_INV;
}

/* digest.c */
void rivet_digest_begin(struct digester *digester, struct rivet_check *check);
void rivet_digest_add(struct digester *digester, const struct request *request, uint64_t *digest);
void rivet_digest_flush(struct digester *digester);

/* queues.c. These take the lock themselves, but for rivet_find_qp(). */
void rivet_check_qp(struct verb *verb, struct rivet_qp *qp, const struct ibv_qp_init_attr_ex *attr);
void rivet_check_srq(struct verb *verb, struct rivet_srq *srq, uint32_t depth);
void rivet_qp_sets_read_depth(struct checked_qp *checked, uint32_t depth, uint32_t site);
void rivet_qp_resets(struct checked_qp *checked);
void rivet_uncheck_qp(struct checked_qp *checked);
void rivet_qp_destroyed(struct checked_qp *checked, int err);
void rivet_end_qps(struct rivet_check *check);
void rivet_forget_qps(struct rivet_check *check);
struct checked_qp *rivet_find_qp(struct rivet_check *check, uint32_t qpn);

/* refused_posts.c. These explain and end the verb, and the caller does not hold the lock. */
void rivet_send_refused(struct verb *verb, struct rivet_qp *qp, const struct ibv_send_wr *wr);
void rivet_bind_refused(struct verb *verb, struct rivet_qp *qp, const struct ibv_mw_bind *bind);
void rivet_batch_refused(struct verb *verb, struct rivet_qp *qp);
void rivet_recv_refused(struct verb *verb, struct rivet_qp *qp, const struct ibv_recv_wr *wr);
void rivet_srq_recv_refused(struct verb *verb, struct rivet_srq *srq, const struct ibv_recv_wr *wr);

/* The caller of all the following holds the lock. */

/* requests.c */
struct request *rivet_remember(struct rivet_check *check, struct checked_queue *queue,
			       const struct ibv_sge *list, int count);
void rivet_sends_remembered(struct checked_qp *checked, uint32_t first);
void rivet_note_spans(struct rivet_check *check, struct checked_queue *queue, uint32_t qpn,
		      uint16_t flags, uint32_t first, uint32_t end, int status);
void rivet_retire_requests(struct checked_qp *checked, const struct ibv_wc *wc);
void rivet_retire_shared(struct checked_qp *checked, const struct ibv_wc *wc);

/* bugs.c */
void rivet_check_request(struct checked_qp *checked, const struct request *request);
void rivet_check_signalling(struct checked_qp *checked);
void rivet_check_read_depth(struct checked_qp *checked);

#endif
