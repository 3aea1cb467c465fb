/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The responder's side of a run; see qp/requester/run.c. Nothing here refuses or drops a
 * message. A result of false only sends it through rivet_respond(), which then gives the
 * verdict. The caller holds the responder's lock.
 */
#ifndef RIVET_RESPONDER_RUN_H
#define RIVET_RESPONDER_RUN_H

#include "objects/queue/cq_add.h"
#include "qp/responder/responder.h"

/*
 * Whether @qp, at the address @dest, is a program's, is in step with @sender, is between two
 * messages, and allows @opcode.
 */
static inline bool rivet_resp_admits_run(const struct rivet_qp *qp, const struct rivet_gid *dest,
					 const struct rivet_qp *sender, const struct rivet_gid *src,
					 u8 opcode)
{
	const struct rivet_opcode *op = rivet_opcode_find(opcode, qp->service);
	const struct rivet_responder *resp = &qp->resp;

	return op && qp->context && !rivet_resp_check_rights(qp, op).reason &&
	       (rivet_qp_permissions(qp) & RIVET_MAY_RESPOND) &&
	       !rivet_resp_check_sender(qp, dest, &src->addr, IB_DEFAULT_PKEY_FULL) &&
	       qp->attrs.dest_qpn == sender->ibqp.qp_num && resp->psn == sender->req.psn &&
	       qp->attrs.mtu == sender->attrs.mtu && resp->established && !resp->in_message &&
	       !resp->in_order;
}

/* Whether qp->resp.recv holds a good receive. A message that leaves the run finds it there. */
static inline bool rivet_resp_hold_recv(struct rivet_qp *qp)
{
	if (unlikely(qp->resp.has_recv))
		return qp->resp.recv.length != RIVET_RECV_MALFORMED;
	return !rivet_resp_next_recv(&qp->resp, 0);
}

/**
 * rivet_resp_prepare() - find a message's memory, and its receive if it takes one
 * @qp: the responder's QP
 * @kind: what the message does
 * @takes_recv: whether it consumes a receive
 * @range: the remote memory that it names. For a send only the length matters, which is not 0.
 * @span: receives the memory, which is in one piece
 *
 * Return: whether the caller may move the data. If the message takes a receive, the caller must
 * first lock that receive's CQ and find room in it, for rivet_resp_complete_prepared().
 */
static inline bool rivet_resp_prepare(struct rivet_qp *qp, enum rivet_kind kind, bool takes_recv,
				      const struct rvt_wqe_sge *range, struct rivet_span *span)
{
	const struct rivet_responder_objects *objects = &qp->resp.objects;
	const struct rivet_recv *recv = &qp->resp.recv;
	u32 length = range->length;
	bool found;

	if (kind == RIVET_KIND_SEND)
		found = rivet_resp_hold_recv(qp) && length <= recv->length &&
			length <= recv->sge->length &&
			rivet_resolve_cached(objects->recv_pd, recv->sge,
					     IB_ACCESS_LOCAL_WRITE | RIVET_CHECK_USED_ONLY, 0,
					     length, span);
	else
		found = rivet_resolve_cached(objects->pd, range,
					     kind == RIVET_KIND_READ ? IB_ACCESS_REMOTE_READ :
								       IB_ACCESS_REMOTE_WRITE,
					     0, length, span) &&
			(!takes_recv || rivet_resp_hold_recv(qp));

	return likely(found && rivet_span_is_one_piece(span, length));
}

static inline void rivet_resp_complete_prepared(struct rivet_qp *qp, const struct rivet_opcode *op,
						u32 length, __be32 imm_data, bool solicited)
	__releases(&qp->resp.objects.cq->lock)
{
	struct ib_wc wc = { .opcode = rivet_opcode_recv_completion(op), .byte_len = length };
	struct rivet_slots *slots = &qp->resp.rq.slots;

	rivet_resp_describe_recv(qp, &wc, op, qp->attrs.dest_qpn, imm_data);
	qp->resp.has_recv = false;
	rivet_cq_write_user(qp->resp.objects.cq, &wc);
	rivet_cq_commit(qp->resp.objects.cq, solicited, slots, ++slots->retired);
}

#endif
