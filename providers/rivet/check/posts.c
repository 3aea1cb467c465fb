// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wraps a watched program's posts, to remember their requests. */
#include "check/requests.h"

/* It is the same function for every QP. */
static void (*_Atomic plain_wr_start)(struct ibv_qp_ex *qp);

/* A program may treat a full queue as back-pressure, and try again until there is room. */
static void note_recovery(struct rivet_check *check, struct checked_queue *queue, uint32_t qpn,
			  const char *call)
{
	const struct rivet_note note = { .kind = RIVET_NOTE_RECOVERY, .qpn = qpn };

	if (unlikely(queue->refused))
		rivet_note_text(check->context, &note, "", call, "");
	queue->refused = false;
}

static void count_signals(struct checked_qp *checked, uint32_t flags)
{
	if (checked->signals_all || (flags & IBV_SEND_SIGNALED)) {
		checked->has_signalled = true;
		checked->unsignalled = 0;
	} else {
		checked->unsignalled++;
	}
}

/* @list is NULL if the request has no buffers of its own. */
static void remember_send(struct checked_qp *checked, uint64_t wr_id, uint32_t opcode,
			  uint32_t flags, uint32_t site, const struct ibv_sge *list, int count)
{
	struct request *request = rivet_remember(checked->check, checked->sends, list,
						 list ? count : 0);

	request->wr_id = wr_id;
	request->site = site;
	request->opcode = opcode;
	count_signals(checked, flags);
}

static void remember_wr(struct checked_qp *checked, const struct ibv_send_wr *wr, uint32_t site)
{
	bool has_list = rivet_has_opcode(checked->qp->opcodes, wr->opcode) &&
			wr->opcode != IBV_WR_LOCAL_INV && wr->opcode != IBV_WR_BIND_MW;
	bool is_inline = wr->send_flags & IBV_SEND_INLINE;

	remember_send(checked, wr->wr_id, wr->opcode, wr->send_flags, site,
		      has_list && !is_inline ? wr->sg_list : NULL, wr->num_sge);
	for (int i = 0; has_list && is_inline && i < wr->num_sge; i++)
		request_at(checked->sends, checked->sends->next - 1)->length +=
			wr->sg_list[i].length;
}

/* Takes the lock, and returns the number that the QP's next send will have. */
static uint32_t begin_sends(struct checked_qp *checked)
{
	pthread_mutex_lock(&checked->check->lock);
	return checked->sends->next;
}

/* Called between the verb and remembering its requests, which may reuse freed places. */
static void make_room(struct checked_qp *checked)
{
	rivet_retire_requests(checked, NULL);
}

static void end_sends(struct checked_qp *checked, uint32_t first, const char *call)
{
	if (checked->sends->next != first) {
		note_recovery(checked->check, checked->sends, checked->qpn, call);
		rivet_sends_remembered(checked, first);
	}
	pthread_mutex_unlock(&checked->check->lock);
}

static int post_send(struct ibv_qp *ibqp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct rivet_qp *qp = (struct rivet_qp *)ibqp;
	struct checked_qp *checked = qp->checked;
	struct ibv_send_wr *bad = NULL;
	uint32_t first, site;
	struct verb verb;
	int err;

	if (checked) {
		site = rivet_post_site(ibqp->context, __builtin_return_address(0));
		first = begin_sends(checked);
		qp->site = site;
		err = rivet_post_send(ibqp, wr, &bad);
		make_room(checked);
		for (; wr != bad; wr = wr->next)
			remember_wr(checked, wr, site);
		end_sends(checked, first, "ibv_post_send");
	} else {
		err = rivet_post_send(ibqp, wr, &bad);
	}

	if (unlikely(err) && verb_returned(&verb, ibqp->context, "ibv_post_send", err)) {
		*bad_wr = bad;
		rivet_send_refused(&verb, qp, bad);
	}
	return err;
}

static int bind_mw(struct ibv_qp *ibqp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct rivet_qp *qp = (struct rivet_qp *)ibqp;
	struct checked_qp *checked = qp->checked;
	uint32_t first, site;
	struct verb verb;
	int err;

	if (checked) {
		site = rivet_post_site(ibqp->context, __builtin_return_address(0));
		first = begin_sends(checked);
		qp->site = site;
		err = rivet_bind_mw(ibqp, mw, bind);
		make_room(checked);
		if (!err)
			remember_send(checked, bind->wr_id, IBV_WR_BIND_MW, bind->send_flags, site,
				      NULL, 0);
		end_sends(checked, first, "ibv_bind_mw");
	} else {
		err = rivet_bind_mw(ibqp, mw, bind);
	}

	if (unlikely(err) && verb_returned(&verb, ibqp->context, "ibv_bind_mw", err))
		rivet_bind_refused(&verb, qp, bind);
	return err;
}

static void wr_start(struct ibv_qp_ex *ex)
{
	uint32_t site = rivet_post_site(ex->qp_base.context, __builtin_return_address(0));

	plain_wr_start(ex);
	((struct rivet_qp *)ex)->batch->site = site;
}

static void remember_entry(struct checked_qp *checked, const struct rivet_swqe *wqe)
{
	bool is_inline = wqe->flags & RIVET_SEND_INLINE;

	remember_send(checked, wqe->wr_id, wqe->opcode, wqe->flags, wqe->site,
		      is_inline ? NULL : (const struct ibv_sge *)wqe->sg_list, wqe->count);
	if (is_inline)
		request_at(checked->sends, checked->sends->next - 1)->length = wqe->count;
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	struct rivet_qp *qp = (struct rivet_qp *)ex;
	struct rivet_batch *batch = qp->batch;
	uint32_t first = begin_sends(qp->checked);
	int err = rivet_batch_post(qp);
	uint32_t count = err ? 0 : batch->count;
	struct verb verb;

	make_room(qp->checked);
	for (size_t i = 0; i < count; i++)
		remember_entry(qp->checked, (void *)(batch->entries + i * qp->sq.stride));
	end_sends(qp->checked, first, "ibv_wr_complete");

	if (unlikely(err) && verb_returned(&verb, ex->qp_base.context, "ibv_wr_complete", err))
		rivet_batch_refused(&verb, qp);
	ex->wr_abort(ex);
	if (count)
		rivet_sends_posted(qp);
	return err;
}

void rivet_check_batches(struct ibv_qp_ex *ex)
{
	plain_wr_start = ex->wr_start;
	ex->wr_start = wr_start;
	ex->wr_complete = wr_complete;
}

/* Remembers the receives from @wr up to @end. @id and @flags are as for rivet_note_spans(). */
static void remember_recvs(struct rivet_check *check, struct checked_queue *queue, uint32_t id,
			   uint16_t flags, uint32_t site, const struct ibv_recv_wr *wr,
			   const struct ibv_recv_wr *end)
{
	uint32_t first = queue->next;

	if (wr != end)
		note_recovery(check, queue, flags ? 0 : id,
			      flags ? "ibv_post_srq_recv" : "ibv_post_recv");
	for (; wr != end; wr = wr->next) {
		struct request *request = rivet_remember(check, queue, wr->sg_list, wr->num_sge);

		request->wr_id = wr->wr_id;
		request->site = site;
		request->opcode = RIVET_SPAN_RECV;
	}
	rivet_note_spans(check, queue, id, flags, first, queue->next, -1);
}

static int post_recv(struct ibv_qp *ibqp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct rivet_qp *qp = (struct rivet_qp *)ibqp;
	struct checked_qp *checked = qp->checked;
	struct ibv_recv_wr *bad = NULL;
	struct verb verb;
	uint32_t site;
	int err;

	if (checked && checked->recvs) {
		site = rivet_post_site(ibqp->context, __builtin_return_address(0));
		pthread_mutex_lock(&checked->check->lock);
		qp->ctl->recv_site = site;
		err = rivet_post_recv(ibqp, wr, &bad);
		make_room(checked);
		remember_recvs(checked->check, checked->recvs, checked->qpn, 0, site, wr, bad);
		pthread_mutex_unlock(&checked->check->lock);
	} else {
		err = rivet_post_recv(ibqp, wr, &bad);
	}

	if (unlikely(err) && verb_returned(&verb, ibqp->context, "ibv_post_recv", err)) {
		*bad_wr = bad;
		rivet_recv_refused(&verb, qp, bad);
	}
	return err;
}

static int post_srq_recv(struct ibv_srq *ibsrq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	uint32_t site = rivet_post_site(ibsrq->context, __builtin_return_address(0));
	struct rivet_check *check = check_of(ibsrq->context);
	struct rivet_srq *srq = (struct rivet_srq *)ibsrq;
	struct ibv_recv_wr *bad = NULL;
	struct verb verb;
	int err;

	pthread_mutex_lock(&check->lock);
	err = rivet_post_srq_recv(ibsrq, wr, &bad);
	if (srq->checked)
		remember_recvs(check, srq->checked, ibsrq->handle, RIVET_NOTE_SRQ, site, wr, bad);
	pthread_mutex_unlock(&check->lock);

	if (unlikely(err) && verb_returned(&verb, ibsrq->context, "ibv_post_srq_recv", err)) {
		*bad_wr = bad;
		rivet_srq_recv_refused(&verb, srq, bad);
	}
	return err;
}

const struct verbs_context_ops rivet_checked_posts = {
	.bind_mw = bind_mw,
	.post_recv = post_recv,
	.post_send = post_send,
	.post_srq_recv = post_srq_recv,
};
