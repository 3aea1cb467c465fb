// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The outstanding WQEs of a pipeline: adding one, finding it again, and failing it. */
#include "qp/rc/pipeline.h"

struct rivet_pipeline *rivet_pipeline_alloc(u32 depth)
{
	u32 capacity = roundup_pow_of_two(clamp_t(u32, depth, 1, RIVET_MAX_OUTSTANDING));
	struct rivet_pipeline *pipe;

	pipe = kzalloc(struct_size(pipe, wqes, capacity), RIVET_GFP);
	if (pipe) {
		pipe->capacity = capacity;
		rivet_pipeline_clear(pipe);
	}
	return pipe;
}

/* Forgets the outstanding WQEs. Their requests are still in the ring. */
void rivet_pipeline_clear(struct rivet_pipeline *pipe)
{
	*pipe = (struct rivet_pipeline){ .capacity = pipe->capacity };
	rivet_window_init(&pipe->window);
}

/* Makes @request outstanding, and gives it its PSNs. A local request gets none. */
void rivet_pipeline_add(struct rivet_qp *qp, const struct rivet_request *request)
{
	u32 packets = rivet_opcode_is_local(request->op) ? 0 :
		      rivet_packets(request->length, qp->attrs.mtu);
	struct rivet_pipeline *pipe = qp->req.pipeline;
	struct rivet_requester *req = &qp->req;

	if (!pipe->count) {
		pipe->acked = req->psn;
		pipe->next = req->psn;
		pipe->sent = req->psn;
	}
	*rivet_outstanding(pipe, pipe->count++) = (struct rivet_outstanding_wqe){
		.wr_id = request->wqe->wr_id,
		.started = rivet_request_begin(qp, request),
		.first = pipe->sent,
		.end = pipe->sent + packets,
		.length = request->length,
		.opcode = rivet_opcode_number(request->op),
		.flags = request->wqe->flags,
	};
	pipe->rd_atomic += request->op->rd_atomic;
	req->psn = (req->psn + packets) & RIVET_PSN_MASK;
}

/* Makes @psn the next PSN to send. */
void rivet_pipeline_seek(struct rivet_pipeline *pipe, u32 psn)
{
	pipe->next = psn;
	pipe->since_ack_req = 0;
	pipe->cursor = 0;
	while (pipe->cursor < pipe->count &&
	       !rivet_seq_before(psn, rivet_outstanding(pipe, pipe->cursor)->end))
		pipe->cursor++;
}

/*
 * Copies the @i-th oldest request from the ring, and sets its offset to that of @psn. Returns
 * false if the program has since made it invalid, or has changed its opcode or its length.
 */
bool rivet_pipeline_load(struct rivet_qp *qp, struct rivet_request *request, u32 i, u32 psn)
{
	const struct rivet_outstanding_wqe *wqe = rivet_outstanding(qp->req.pipeline, i);
	struct rivet_requester *req = &qp->req;
	const struct rivet_swqe *entry = rivet_ring_entry(&req->ring,
							  rivet_ring_pos(&req->ring, i));

	if (rivet_fault_enabled())
		entry = rivet_reorder_replayed(qp) ?: entry;
	request->offset = (psn - wqe->first) << rivet_mtu_shift(qp->attrs.mtu);
	return !rivet_request_copy(qp, request, entry) &&
	       request->op == &rivet_opcodes[wqe->opcode] && request->length == wqe->length;
}

/* Fails the oldest request. The others are left for the flush. */
void rivet_pipeline_fail(struct rivet_qp *qp, enum ib_wc_status status,
			 struct rivet_why why)
{
	const struct rivet_request request = rivet_pipeline_oldest(qp);

	qp->req.psn = qp->req.pipeline->acked & RIVET_PSN_MASK;
	rivet_request_fail(qp, &request, status, why);
	rivet_pipeline_clear(qp->req.pipeline);
}
