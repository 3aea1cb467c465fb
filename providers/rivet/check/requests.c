// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Remembers requests when they are posted, and retires them when completions are polled. */
#include "check/requests.h"

#define SPANS_IN_NOTE	128

/* No adapter refuses a shorter message. */
#define LONG_MESSAGE	(1 << 23)

/*
 * Adds the queue's next request, with the buffers in @list. The caller fills in its wr_id, its
 * site and its opcode. If the queue is full, which only an SRQ's can be, the oldest is forgotten.
 */
struct request *rivet_remember(struct rivet_check *check, struct checked_queue *queue,
			       const struct ibv_sge *list, int count)
{
	struct request *request = request_at(queue, queue->next++);
	struct piece *piece = request->pieces;
	uint32_t length = 0;

	if (queue->next - queue->first > queue->mask + 1)
		queue->first++;

	for (; count--; list++) {
		const struct object *region = rivet_find_region(check, list->lkey);
		uint64_t offset = region ? list->addr - region->iova : 0;

		length += list->length;
		/* The request will fail for any other SGE, and be reported for that. */
		if (region && list->length && offset <= region->length &&
		    list->length <= region->length - offset)
			*piece++ = (struct piece){ region->host ? region->host + offset : 0,
						   list->length, list->lkey };
	}
	request->length = length;
	request->count = piece - request->pieces;
	request->removals = check->removals;
	request->outstanding = true;
	return request;
}

/*
 * Notes for the timeline that the requests from @first to @end have been posted, or with a
 * @status of 0 or more that they have ended. That status is the last one's, or a flush for all.
 */
void rivet_note_spans(struct rivet_check *check, struct checked_queue *queue, uint32_t qpn,
		      uint16_t flags, uint32_t first, uint32_t end, int status)
{
	const struct rivet_note note = { .kind = RIVET_NOTE_SPANS, .qpn = qpn, .flags = flags };
	struct rivet_span_edge edges[SPANS_IN_NOTE];
	size_t count = 0;

	if (likely(!(check->flags & RIVET_WATCH_TIMELINE)))
		return;

	for (uint32_t n = first; n != end; n++) {
		const struct request *request = request_at(queue, n);

		edges[count++] = (struct rivet_span_edge){
			.wr_id = request->wr_id,
			.number = n,
			.length = request->length,
			.opcode = request->opcode,
			.ends = status >= 0,
			.status = status == IBV_WC_WR_FLUSH_ERR || (status > 0 && n + 1 == end) ?
				  status : 0,
		};
		if (count == SPANS_IN_NOTE || n + 1 == end) {
			rivet_note(check->context, &note, edges, count * sizeof(*edges));
			count = 0;
		}
	}
}

/* Tells the tool what this kind of request needs of an adapter. */
static noinline void note_needs(struct checked_qp *checked, const struct request *request)
{
	uint8_t opcode = request->opcode;

	checked->opcodes |= 1U << opcode % 32;
	if (request->length > LONG_MESSAGE)
		rivet_need(checked->check, request->site, "max_msg_sz", request->length);
	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		rivet_need(checked->check, request->site, "atomic_cap", 1);
	else if (opcode == RIVET_WR_ATOMIC_WRITE || opcode == RIVET_WR_FLUSH)
		rivet_need(checked->check, request->site,
			   opcode == RIVET_WR_FLUSH ? "flush" : "atomic_write", 1);
}

/* Finishes a post, whose sends from the number @first on have been remembered. */
void rivet_sends_remembered(struct checked_qp *checked, uint32_t first)
{
	struct checked_queue *queue = checked->sends;
	struct digester digester;

	rivet_digest_begin(&digester, checked->check);
	for (uint32_t n = first; n != queue->next; n++) {
		struct request *request = request_at(queue, n);

		if (unlikely(!rivet_has_opcode(checked->opcodes, request->opcode) ||
			     request->length > LONG_MESSAGE))
			note_needs(checked, request);
		/* The result of a later read could land in this request's source. */
		checked->replies += !has_source(request) && request->count;
		request->replies = checked->replies;
		rivet_digest_add(&digester, request, &request->at_post);
	}
	rivet_digest_flush(&digester);
	rivet_note_spans(checked->check, queue, checked->qpn, 0, first, queue->next, -1);
	if (unlikely(checked->read_depth))
		rivet_check_read_depth(checked);
}

/* Retires the requests whose slots are free. @status is that of the completion that freed them. */
static void retire(struct checked_qp *checked, struct checked_queue *queue,
		   const struct rivet_slots *slots, int status)
{
	uint32_t end = (uint32_t)atomic_load(&slots->freed), first = queue->first;
	uint32_t state = rivet_qp_state(checked->qp);
	struct digester digester;

	if (end - first - 1 >= queue->next - first)
		return;

	queue->first = end;
	rivet_note_spans(checked->check, queue, checked->qpn, 0, first, end, status);
	/* Once a QP has failed or is disconnected, programs free its buffers without waiting. */
	if (status || state > IBV_QPS_SQD)
		return;

	rivet_digest_begin(&digester, checked->check);
	for (uint32_t n = first; n != end; n++)
		rivet_digest_add(&digester, request_at(queue, n),
				 &request_at(queue, n)->at_completion);
	rivet_digest_flush(&digester);
	for (uint32_t n = first; n != end; n++)
		rivet_check_request(checked, request_at(queue, n));
}

/*
 * Called for each completion that has been polled, and with a NULL @wc before each post. Another
 * thread may have polled since, and not yet got the lock.
 */
void rivet_retire_requests(struct checked_qp *checked, const struct ibv_wc *wc)
{
	int status = wc ? (int)wc->status : 0;

	retire(checked, checked->sends, checked->qp->send_slots, status);
	if (checked->recvs)
		retire(checked, checked->recvs, checked->qp->recv_slots, status);
}

/* Retires the oldest receive of the QP's SRQ that has the completion's wr_id. */
void rivet_retire_shared(struct checked_qp *checked, const struct ibv_wc *wc)
{
	struct checked_queue *queue = checked->srq->checked;
	struct request *request;

	for (uint32_t n = queue ? queue->first : 0; queue && n != queue->next; n++) {
		request = request_at(queue, n);
		if (!request->outstanding || request->wr_id != wc->wr_id)
			continue;

		request->outstanding = false;
		rivet_note_spans(checked->check, queue, checked->srq->verbs.srq.handle,
				 RIVET_NOTE_SRQ, n, n + 1, wc->status);
		if (!wc->status && rivet_qp_state(checked->qp) <= IBV_QPS_SQD)
			rivet_check_request(checked, request);
		while (queue->first != queue->next && !request_at(queue, queue->first)->outstanding)
			queue->first++;
		return;
	}
}
