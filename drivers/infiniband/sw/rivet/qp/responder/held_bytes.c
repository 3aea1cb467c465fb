// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Places the bytes that a responder has held back when they are due, and wakes whoever waits. */
#include "objects/memory/resolve.h"
#include "qp/responder/relaxed.h"
#include "qp/state.h"

static void put(struct rivet_held_bytes *held)
{
	if (refcount_dec_and_test(&held->users))
		kfree(held);
}

/* The caller passes a reference to the work item, which keeps it while queued or running. */
static void queue(struct rivet_held_bytes *held)
{
	s64 wait = max_t(s64, ktime_sub(held->due, ktime_get()), 0);

	queue_delayed_work(rivet_kernel_wq, &held->work, nsecs_to_jiffies(wait) + 1);
}

/*
 * Returns the responder's QP, or NULL if the bytes have been placed. The QP stays valid until
 * the section ends, because rivet_task_stop() waits for sections that use the task's group.
 */
static struct rivet_qp *find_qp(const struct rivet_held_bytes *held)
{
	struct rivet_qp *qp = READ_ONCE(held->qp);

	if (qp)
		rivet_section_use(rivet_group_of(&qp->task));
	/*
	 * The QP may have been destroyed before this section joined the group, so read the
	 * pointer again. The acquire pairs with the release in rivet_held_bytes_place().
	 */
	return smp_load_acquire(&held->qp);
}

static void land_when_due(struct work_struct *work)
{
	struct rivet_held_bytes *held = container_of(work, struct rivet_held_bytes, work.work);
	struct rivet_qp *qp;

	rivet_section_enter();
	qp = find_qp(held);
	if (qp) {
		spin_lock(&qp->resp.lock);
		if (held->qp && ktime_before(ktime_get(), held->due))
			queue(rivet_held_bytes_get(held));
		else if (held->qp)
			rivet_held_bytes_place(qp);
		spin_unlock(&qp->resp.lock);
	}
	rivet_section_exit();
	put(held);
}

/* Starts holding bytes back. Returns NULL if memory is short. The caller sets the due time. */
struct rivet_held_bytes *rivet_held_bytes_begin(struct rivet_qp *qp, struct rivet_decision hit)
{
	struct rivet_held_bytes *held = kzalloc(sizeof(*held), GFP_ATOMIC | __GFP_NOWARN);

	if (!held)
		return NULL;

	refcount_set(&held->users, 1);
	INIT_DELAYED_WORK(&held->work, land_when_due);
	spin_lock_init(&held->lock);
	INIT_LIST_HEAD(&held->pieces);
	held->rule = hit.rule;
	held->lag_ns = hit.lag_ns;
	held->srqn = qp->resp.srqn;
	held->qp = qp;

	rivet_fault_get();
	qp->history->held_bytes = held;
	return held;
}

/*
 * The work item reads held->due under the responder's lock, and requeues itself if it is
 * early. So it must be moved here only if the new time is sooner and it has not started yet.
 */
void rivet_held_bytes_set_due(struct rivet_held_bytes *held, ktime_t due)
{
	ktime_t old = held->due;

	held->due = due;
	if (!old)
		queue(rivet_held_bytes_get(held));
	else if (ktime_before(due, old) && cancel_delayed_work(&held->work))
		queue(held);
}

/*
 * Copies @bytes into @range. A section takes no reference to a region, so the key is checked
 * again here. If the program has deregistered the region before the message completed, the
 * bytes are lost.
 */
void rivet_piece_store(struct rivet_qp *qp, const struct rvt_wqe_sge *range, bool of_recv,
		       const void *bytes)
{
	u32 access = of_recv ? IB_ACCESS_LOCAL_WRITE : IB_ACCESS_REMOTE_WRITE;
	struct rivet_span to, from = rivet_linear_span(bytes, range->length);
	struct rivet_region *region;

	if (rivet_region_find(rivet_piece_pd(qp, of_recv), range->lkey, &region).reason ||
	    region->kind >= RIVET_REGION_DMA ||
	    rivet_region_check(region, range->addr, range->length, access).reason)
		return;

	to = rivet_region_span(region, range->addr - region->iova, range->length, access);
	rivet_copy(&to, &from, range->length);
}

static void complete_recv(struct rivet_qp *qp, const struct rivet_held_bytes *held)
{
	const struct rivet_incident overrun = {
		.why = rivet_why_in(RIVET_IN_RECV, rivet_why(RIVET_CQ_OVERRUN, 0)),
		.opcode = RIVET_NO_OPCODE,
		.role = RIVET_RESPONDER,
	};

	if (!rivet_qp_push_recv(qp, &held->wc, held->solicited))
		rivet_qp_error(qp, RIVET_CAUSE_FATAL, &overrun);
}

/* Places any bytes that the QP holds back, then completes their receive and kicks the waiter. */
void rivet_held_bytes_place(struct rivet_qp *qp)
{
	struct rivet_held_bytes *held = qp->history->held_bytes;
	struct rivet_piece *piece, *next;
	bool can_place;

	lockdep_assert_held(&qp->resp.lock);

	if (!held)
		return;
	qp->history->held_bytes = NULL;

	/* An XRC target takes its PD and CQ from an SRQ, which may have been destroyed since. */
	can_place = qp->service != RIVET_XRC || rivet_qp_select_xrc_srq(qp, held->srqn);
	list_for_each_entry_safe(piece, next, &held->pieces, node) {
		if (can_place)
			rivet_piece_store(qp, &piece->range, piece->of_recv, piece->bytes);
		kfree(piece);
	}
	if (can_place && held->has_wc)
		complete_recv(qp, held);

	spin_lock(&held->lock);
	/* Pairs with rivet_held_bytes_remains(). */
	smp_store_release(&held->qp, NULL);
	if (held->waiter)
		rivet_task_kick(held->waiter);
	spin_unlock(&held->lock);

	if (cancel_delayed_work(&held->work))
		refcount_dec(&held->users);
	put(held);
	rivet_fault_put();
}

/* Returns false if the bytes have been placed. Otherwise @task is kicked when they are. */
bool rivet_held_bytes_await(struct rivet_held_bytes *held, struct rivet_task *task)
{
	bool remains;

	if (!held)
		return false;

	spin_lock(&held->lock);
	remains = held->qp;
	held->waiter = task;
	spin_unlock(&held->lock);
	return remains;
}

/* Places the bytes now, for a requester that cannot wait. The caller holds no responder's lock. */
void rivet_held_bytes_hasten(struct rivet_held_bytes *held)
{
	struct rivet_qp *qp;

	rivet_assert_in_section();

	qp = held ? find_qp(held) : NULL;
	if (!qp)
		return;

	spin_lock(&qp->resp.lock);
	if (held->qp)
		rivet_held_bytes_place(qp);
	spin_unlock(&qp->resp.lock);
}

/*
 * Drops a requester's reference. This also cancels its kick, so a requester that still waits
 * must call rivet_held_bytes_await() again.
 */
void rivet_held_bytes_leave(struct rivet_held_bytes *held)
{
	if (!held)
		return;

	rivet_held_bytes_await(held, NULL);
	put(held);
}
