// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Explains why a post was refused. */
#include "check/requests.h"

static void begin(struct verb *verb, uint32_t qpn, const uint64_t *wr_id)
{
	verb->is_post = true;
	verb->qpn = qpn;
	if (wr_id) {
		verb->flags = RIVET_NOTE_WR_ID;
		verb->wr_id = *wr_id;
	}
}

static bool explain_state(struct verb *verb, const struct rivet_qp *qp, enum ibv_qp_state first)
{
	uint32_t state = rivet_qp_state(qp);

	if (qp->verbs.qp.qp_type == IBV_QPT_XRC_RECV)
		return rivet_refuse(verb, "bad-request", "an XRC target QP has no queues");
	return state < first &&
	       rivet_refuse(verb, "wrong-state", "the QP is in %s, and takes this from %s on",
			    rivet_state_names[state], rivet_state_names[first]);
}

/*
 * Ends the verb. A full queue is reported once, however often the program tries again. @queue is
 * where the queue's checks are, and may be NULL or point to NULL.
 */
static void end(struct verb *verb, struct checked_queue *const *queue)
{
	bool repeated = false;

	if (queue && !rivet_post_rule && !strcmp(verb->broken ?: "", "queue-full")) {
		pthread_mutex_lock(&verb->check->lock);
		if (*queue) {
			repeated = (*queue)->refused;
			(*queue)->refused = true;
			verb->flags |= RIVET_NOTE_MAY_BE_PROBE;
		}
		pthread_mutex_unlock(&verb->check->lock);
	}
	if (!repeated)
		rivet_verb_end(verb);
}

static void explain_full_send_queue(struct verb *verb, const struct rivet_qp *qp)
{
	int32_t taken = rivet_slots_taken(qp->send_slots, atomic_load(&qp->send_slots->posted));
	bool hopeless = false;

	if (verb->err != ENOMEM || verb->broken)
		return;

	if (qp->checked) {
		pthread_mutex_lock(&verb->check->lock);
		hopeless = taken && qp->checked->unsignalled >= (uint32_t)taken;
		/* That says it all, so the QP is not reported again at its end. */
		qp->checked->has_signalled |= hopeless;
		pthread_mutex_unlock(&verb->check->lock);
	}
	rivet_refuse(verb, "queue-full", "the send queue holds %d of its %u requests. %s", taken,
		     qp->cap.max_send_wr, !taken ? "It is too short for this post" : hopeless ?
		     "None of them is signalled, so no completion will ever make room" :
		     "Some of them are signalled, and polling their completions makes room");
}

static void end_send(struct verb *verb, struct rivet_qp *qp)
{
	if (verb->err == EDEADLK)
		rivet_refuse(verb, "deadlock",
			     "this thread is between ibv_wr_start() and ibv_wr_complete() on the QP");
	explain_full_send_queue(verb, qp);
	end(verb, qp->checked ? &qp->checked->sends : NULL);
}

static bool explain_data(struct verb *verb, const struct rivet_qp *qp, const struct ibv_send_wr *wr)
{
	uint64_t length = 0;

	if (wr->num_sge < 0)
		return rivet_refuse(verb, "bad-request", "num_sge is %d", wr->num_sge);
	if (rivet_refuse_over(verb, "num_sge", wr->num_sge, "the QP's max_send_sge",
			      qp->cap.max_send_sge) ||
	    (wr->opcode == IBV_WR_RDMA_READ &&
	     rivet_refuse_over(verb, "num_sge", wr->num_sge, "the device's max_sge_rd",
			       qp->max_read_sge)))
		return true;
	if (qp->verbs.qp.qp_type == IBV_QPT_UD && !wr->wr.ud.ah)
		return rivet_refuse(verb, "bad-request", "wr.ud.ah is NULL");
	if (!(wr->send_flags & IBV_SEND_INLINE))
		return false;

	if (!rivet_has_opcode(qp->inline_opcodes, wr->opcode))
		return rivet_refuse(verb, "bad-request", "a read or an atomic cannot be inline");
	for (int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	return rivet_refuse_over(verb, "the length of the inline data", length,
				 "the QP's max_inline_data", qp->cap.max_inline_data);
}

static void explain_send(struct verb *verb, const struct rivet_qp *qp, const struct ibv_send_wr *wr)
{
	if (!rivet_has_opcode(qp->opcodes & ~(1 << RIVET_WR_FLUSH), wr->opcode)) {
		if (verb->err == EINVAL)
			rivet_refuse(verb, "bad-request", "this %s QP has no opcode %d",
				     rivet_qp_type_name(qp->verbs.qp.qp_type), wr->opcode);
	} else if (wr->send_flags & ~SEND_FLAGS) {
		rivet_refuse(verb, "bad-request", "send_flags has the bits %#x, which rivet lacks",
			     wr->send_flags & ~SEND_FLAGS);
	} else if (wr->opcode == IBV_WR_BIND_MW) {
		if (!wr->bind_mw.mw)
			rivet_refuse(verb, "bad-request", "bind_mw.mw is NULL");
	} else if (wr->opcode != IBV_WR_LOCAL_INV) {
		explain_data(verb, qp, wr);
	}
}

void rivet_send_refused(struct verb *verb, struct rivet_qp *qp, const struct ibv_send_wr *wr)
{
	begin(verb, qp->verbs.qp.qp_num, wr ? &wr->wr_id : NULL);
	if (!explain_state(verb, qp, IBV_QPS_RTS) && wr && verb->err != EDEADLK)
		explain_send(verb, qp, wr);
	end_send(verb, qp);
}

void rivet_bind_refused(struct verb *verb, struct rivet_qp *qp, const struct ibv_mw_bind *bind)
{
	begin(verb, qp->verbs.qp.qp_num, &bind->wr_id);
	if (verb->err == ENOTSUP)
		rivet_refuse(verb, "bad-request", "bind_info.mr is a null or an imported region");
	else if (!explain_state(verb, qp, IBV_QPS_RTS) && verb->err == EINVAL)
		rivet_refuse(verb, "bad-request", "%s, send_flags is wrong, or this QP cannot bind",
			     "the window or the region is zero-based");
	end_send(verb, qp);
}

/* The caller has not ended the batch yet. */
void rivet_batch_refused(struct verb *verb, struct rivet_qp *qp)
{
	const struct rivet_batch *batch = qp->batch;

	begin(verb, qp->verbs.qp.qp_num, batch->error ? &batch->bad_wr_id : NULL);
	if (batch->error)
		rivet_refuse(verb, "bad-request", "%s", batch->mistake);
	else
		explain_state(verb, qp, IBV_QPS_RTS);
	end_send(verb, qp);
}

static void explain_recv(struct verb *verb, const struct ibv_recv_wr *wr, const char *limit,
			 uint32_t max_sge, uint32_t depth)
{
	if (wr && wr->num_sge < 0)
		rivet_refuse(verb, "bad-request", "num_sge is %d", wr->num_sge);
	else if (wr && !rivet_refuse_over(verb, "num_sge", wr->num_sge, limit, max_sge) &&
		 verb->err == ENOMEM)
		rivet_refuse(verb, "queue-full", "the queue holds all of its %u receives. %s",
			     depth,
			     "Each stays there until its completion has been polled");
}

void rivet_recv_refused(struct verb *verb, struct rivet_qp *qp, const struct ibv_recv_wr *wr)
{
	begin(verb, qp->verbs.qp.qp_num, wr ? &wr->wr_id : NULL);
	if (!qp->rq.slots)
		rivet_refuse(verb, "bad-request", "the QP has no receive queue. %s",
			     "With an SRQ, use ibv_post_srq_recv()");
	else if (!explain_state(verb, qp, IBV_QPS_INIT))
		explain_recv(verb, wr, "the QP's max_recv_sge", qp->cap.max_recv_sge,
			     qp->cap.max_recv_wr);
	end(verb, qp->checked ? &qp->checked->recvs : NULL);
}

void rivet_srq_recv_refused(struct verb *verb, struct rivet_srq *srq, const struct ibv_recv_wr *wr)
{
	begin(verb, 0, wr ? &wr->wr_id : NULL);
	explain_recv(verb, wr, "the SRQ's max_sge", srq->max_sge, srq->ring->ring.slots - 1);
	end(verb, &srq->checked);
}
