// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* How a send queue in its gated mode transmits, completes and flushes requests. */
#include "qp/requester/request.h"
#include "qp/responder/relaxed.h"

#define RIVET_NO_MEMORY_WAIT_NS NSEC_PER_MSEC

/* Returns NULL if memory is short. The QP is then kicked soon, to try again. */
struct rivet_send_gate *rivet_gate_create(struct rivet_qp *qp)
{
	struct rivet_send_gate *gate = kzalloc(sizeof(*gate), GFP_ATOMIC | __GFP_NOWARN);

	if (!gate) {
		rivet_task_kick_by(&qp->task, ktime_add_ns(ktime_get(), RIVET_NO_MEMORY_WAIT_NS));
		return NULL;
	}
	INIT_LIST_HEAD(&gate->reorder.withheld);
	INIT_LIST_HEAD(&gate->late.completions);
	rivet_fault_get();
	WRITE_ONCE(qp->history->gate, gate);
	return gate;
}

/* Frees the gate, if there is one. Requests that it still holds get no completions. */
void rivet_gate_remove(struct rivet_qp *qp)
{
	struct rivet_send_gate *gate = qp->history->gate;

	if (!gate)
		return;

	WRITE_ONCE(qp->history->gate, NULL);
	rivet_reorder_clear(&gate->reorder);
	rivet_late_clear(&gate->late);
	kfree(gate);
	rivet_fault_put();
}

/*
 * Makes the request's completion wait until the peer has placed the bytes that it holds back.
 * The rule is on the peer's port, so this QP may have no gate yet. If none can be allocated,
 * the bytes are placed at once.
 */
static void expect_held_bytes(struct rivet_qp *qp, struct rivet_held_bytes *held_bytes)
{
	struct rivet_send_gate *gate = qp->history->gate ?: rivet_gate_create(qp);

	if (gate) {
		rivet_late_expect(&gate->late, held_bytes);
	} else {
		rivet_held_bytes_hasten(held_bytes);
		rivet_held_bytes_leave(held_bytes);
	}
}

/*
 * Wraps the transport's transmit operation, to inject corruption and the loss of unreliable
 * segments. A reliable segment that a rule drops never gets here: gate.c retries it.
 */
enum rivet_verdict rivet_gate_transmit(struct rivet_qp *qp, const struct rivet_request *request,
				       struct rivet_segment *seg)
{
	struct rivet_request_plan *plan = rivet_gate_plan(qp);
	struct rivet_held_bytes *held_bytes = NULL;
	enum rivet_verdict verdict;

	if (plan && plan->refusal.reason && !rivet_is_reliable(qp->service)) {
		seg->path = qp->transport->path;
		seg->why = plan->refusal;
		plan->refusal = rivet_why(RIVET_NO_REASON, 0);
		return RIVET_DROPPED;
	}
	if (plan && !seg->op->local_access)
		seg->data = rivet_fault_corrupt_payload(seg->data, request->offset, seg->length,
							plan->corruption);

	/*
	 * @seg is a per-CPU buffer that the next QP reuses. The path without rules sets
	 * neither of these fields, so they must be cleared again afterwards.
	 */
	seg->rd_atomic_held = plan ? plan->rd_atomic_held : 0;
	seg->held_bytes = &held_bytes;
	verdict = qp->transport->transmit(qp, seg);
	seg->rd_atomic_held = 0;
	seg->held_bytes = NULL;

	if (held_bytes)
		expect_held_bytes(qp, held_bytes);
	return verdict;
}

/*
 * Called for a request that has ended. Returns true if the gate has taken over its
 * completion, and false if the caller is to retire and complete it as usual.
 */
bool rivet_gate_complete(struct rivet_qp *qp, const struct rivet_request *request,
			 enum ib_wc_status status)
{
	struct rivet_send_gate *gate = qp->history->gate;
	const struct rivet_request_plan *plan = rivet_gate_plan(qp);

	if (plan && !status && request->op->local_access)
		rivet_fault_corrupt_result(qp->req.accessor, qp->pd, request->wqe->sg_list,
					   request->length, plan->corruption);
	if (!gate)
		return false;
	if (rivet_reorder_complete(qp, request, &gate->reorder, status))
		return true;
	if (!rivet_late_defer(qp, &gate->late, request->wqe, request->op, request->length,
			      qp->req.slots.retired + 1, status,
			      plan ? plan->delay : (struct rivet_delay){}))
		return false;
	rivet_request_retire(qp);
	return true;
}

/* Completes all requests that the gate holds. They are older than those still in the ring. */
void rivet_gate_flush(struct rivet_qp *qp)
{
	struct rivet_send_gate *gate = qp->history->gate;

	if (!gate)
		return;

	rivet_reorder_flush(qp, &gate->reorder);
	rivet_late_flush(qp, &gate->late);
	rivet_gate_remove(qp);
}

/* Ends the delays that a deleted rule has caused. Called in a section, without the QP's locks. */
void rivet_gate_rule_removed(struct rivet_qp *qp, const void *unused)
{
	spin_lock(&qp->resp.lock);
	if (qp->history->held_bytes &&
	    !rivet_fault_rule_exists(qp->port, qp->history->held_bytes->rule))
		rivet_held_bytes_place(qp);
	spin_unlock(&qp->resp.lock);

	if (READ_ONCE(qp->history->gate))
		rivet_task_kick(&qp->task);
}
