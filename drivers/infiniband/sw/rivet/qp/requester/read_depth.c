// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Counts the reads and atomics that hardware would have outstanding, for strict rules.
 *
 * On a transport without packets each of them ends before the next one starts, so the
 * responder never sees more than one. Hardware sends all that have been posted, up to the
 * QP's max_rd_atomic and up to the next fence, before the first response arrives. The
 * responder is told that number, and checks it against max_dest_rd_atomic as it does on the
 * wire.
 */
#include "qp/requester/gate.h"

/**
 * rivet_read_depth_enter() - take note of a request that is about to start
 * @qp: its QP
 * @request: the request
 * @depth: the QP's count
 * @strict: whether a strict rule has hit the request
 *
 * Return: how many earlier reads and atomics would still be waiting for their responses.
 */
u8 rivet_read_depth_enter(const struct rivet_qp *qp, const struct rivet_request *request,
			  struct rivet_read_depth *depth, bool strict)
{
	const struct rivet_requester *req = &qp->req;
	u8 earlier;

	/*
	 * A fence waits for all earlier reads and atomics. A request at or beyond
	 * depth->horizon was posted later than they were, perhaps after the program had
	 * polled their completions. Either way the count starts again.
	 */
	if ((request->wqe->flags & RIVET_SEND_FENCE) || req->ring.take_pos >= depth->horizon)
		depth->outstanding = 0;
	if (!strict || !request->op->rd_atomic)
		return 0;

	if (!depth->outstanding)
		depth->horizon = rivet_ring_pos(&req->ring, rivet_ring_fill(&req->ring));

	/* A requester that has reached max_rd_atomic waits for one response before it sends. */
	earlier = min(depth->outstanding + 1, qp->attrs.max_rd_atomic ?: 1) - 1;
	depth->outstanding = earlier + 1;
	return earlier;
}
