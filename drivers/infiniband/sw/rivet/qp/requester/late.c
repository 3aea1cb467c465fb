// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Delays the completions of a send queue, for strict rules.
 *
 * On hardware a send completes when its ACK arrives, and the peer's reply can arrive before
 * that. So the completion of a message that consumes a receive waits here for a fixed time,
 * whether a reply comes or not. If the responder holds back a request's bytes, its completion
 * also waits until they have been placed (see qp/responder/relaxed.c).
 *
 * Later requests run meanwhile, and their completions queue up behind. Only successful
 * requests are queued, so it is always correct to release all of them early.
 */
#include "qp/requester/request.h"
#include "qp/responder/relaxed.h"

/* Beyond this many the oldest is released early, which bounds memory and the work of a flush. */
#define RIVET_MAX_LATE 256

/* One delayed completion. Under the requester's lock. */
struct rivet_late_completion {
	struct list_head node;
	u64 wr_id;
	const struct rivet_opcode *op;
	u32 length;
	u32 number;			/* from rivet_request_retire() */
	bool signaled;

	u32 rule;
	ktime_t since;			/* by ktime_get_boottime(), for reports */
	ktime_t due;			/* 0 if it waits only for older entries or @held_bytes */
	struct rivet_held_bytes *held_bytes;	/* with a reference, or NULL */
};

static struct rivet_late_completion *oldest(const struct rivet_late *late)
{
	return list_first_entry(&late->completions, struct rivet_late_completion, node);
}

static void discard_oldest(struct rivet_late *late)
{
	struct rivet_late_completion *entry = oldest(late);

	rivet_held_bytes_leave(entry->held_bytes);
	list_del(&entry->node);
	kfree(entry);
	late->count--;
}

static void release_oldest(struct rivet_qp *qp, struct rivet_late *late)
{
	const struct rivet_late_completion *entry = oldest(late);

	rivet_held_bytes_hasten(entry->held_bytes);
	if (entry->signaled)
		rivet_request_push(qp, entry->wr_id, entry->op, entry->length, IB_WC_SUCCESS,
				   entry->number);
	discard_oldest(late);
}

/* Delivers all delayed completions now, after making the peer place any bytes that it holds. */
void rivet_late_flush(struct rivet_qp *qp, struct rivet_late *late)
{
	while (late->count)
		release_oldest(qp, late);
	rivet_held_bytes_hasten(late->held_bytes);
}

/**
 * rivet_late_defer() - delay the completion of a request that has ended, if necessary
 * @qp: its QP
 * @late: the QP's late completions
 * @wqe: a private copy of the request
 * @op: its opcode
 * @length: its length
 * @number: its number in the send queue
 * @status: how it has ended
 * @delay: what a strict rule has decided for it
 *
 * Return: true if the completion has been queued. Otherwise all earlier ones have been
 * delivered, and the caller is to complete the request now.
 */
bool rivet_late_defer(struct rivet_qp *qp, struct rivet_late *late, const struct rivet_swqe *wqe,
		      const struct rivet_opcode *op, u32 length, u32 number,
		      enum ib_wc_status status, struct rivet_delay delay)
{
	struct rivet_late_completion *entry = NULL;
	bool held = rivet_held_bytes_remains(late->held_bytes);

	if (!status && (delay.ns || held || late->count))
		entry = kmalloc(sizeof(*entry), GFP_ATOMIC | __GFP_NOWARN);
	if (!entry) {
		rivet_late_flush(qp, late);
		return false;
	}

	if (late->count == RIVET_MAX_LATE)
		release_oldest(qp, late);
	*entry = (struct rivet_late_completion){
		.wr_id = wqe->wr_id,
		.op = op,
		.length = length,
		.number = number,
		.signaled = rivet_request_is_signaled(qp, wqe->flags, status),
		.rule = delay.ns || !held ? delay.rule : late->held_bytes->rule,
		.since = ktime_get_boottime(),
		.due = delay.ns ? ktime_add_ns(ktime_get(), delay.ns) : 0,
		.held_bytes = held ? rivet_held_bytes_get(late->held_bytes) : NULL,
	};
	list_add_tail(&entry->node, &late->completions);
	late->count++;
	return true;
}

static bool must_wait(struct rivet_qp *qp, const struct rivet_late_completion *entry)
{
	if (ktime_before(ktime_get(), entry->due) &&
	    rivet_fault_rule_exists(qp->port, entry->rule)) {
		rivet_task_kick_by(&qp->task, entry->due);
		return true;
	}
	return rivet_held_bytes_await(entry->held_bytes, &qp->task);
}

/* Delivers the completions that are due, and arranges a kick for when the next one is. */
void rivet_late_run(struct rivet_qp *qp, struct rivet_late *late)
{
	while (late->count && !must_wait(qp, oldest(late)))
		release_oldest(qp, late);
}

/* Notes that the peer holds back bytes of the last segment. Takes over the caller's reference. */
void rivet_late_expect(struct rivet_late *late, struct rivet_held_bytes *held_bytes)
{
	rivet_held_bytes_leave(late->held_bytes);
	late->held_bytes = held_bytes;
}

bool rivet_late_is_holding(const struct rivet_qp *qp, const struct rivet_late *late,
			   struct rivet_incident *incident)
{
	const struct rivet_late_completion *entry;

	if (!late->count)
		return false;

	entry = oldest(late);
	*incident = (struct rivet_incident){
		.time = entry->since,
		.why = rivet_why(RIVET_INJECTED_DELAY, entry->rule),
		.length = entry->length,
		.psn = qp->req.psn,
		.opcode = rivet_opcode_number(entry->op),
		.role = RIVET_REQUESTER,
	};
	return true;
}

/* Drops the delayed completions without delivering them, as a reset must. */
void rivet_late_clear(struct rivet_late *late)
{
	while (late->count)
		discard_oldest(late);
	rivet_late_expect(late, NULL);
}
