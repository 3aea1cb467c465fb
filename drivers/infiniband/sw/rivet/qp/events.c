// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A QP's asynchronous events. */
#include <linux/kfifo.h>

#include "qp/qp.h"

/*
 * The events of a kernel consumer's QP that are yet to be delivered. They are raised under
 * spinlocks, but struct ib_qp_init_attr lets the handler sleep, so a work item calls it.
 */
struct rivet_qp_events {
	struct rivet_qp *qp;
	struct work_struct work;
	spinlock_t lock;		/* guards @pending */
	DECLARE_KFIFO(pending, u8, 32);	/* ample: a QP raises only a few between resets */
};

static void deliver(struct rivet_qp *qp, enum ib_event_type type)
{
	struct ib_event event = {
		.device = qp->ibqp.device,
		.element.qp = &qp->ibqp,
		.event = type,
	};

	qp->ibqp.event_handler(&event, qp->ibqp.qp_context);
}

static void deliver_pending(struct work_struct *work)
{
	struct rivet_qp_events *events = container_of(work, struct rivet_qp_events, work);
	u8 type;

	while (kfifo_out_spinlocked(&events->pending, &type, 1, &events->lock))
		deliver(events->qp, type);
}

void rivet_qp_event(struct rivet_qp *qp, enum ib_event_type type)
{
	struct rivet_qp_events *events = qp->history->events;
	u8 entry = type;

	if (!qp->ibqp.event_handler)
		return;

	/*
	 * For a program's QP the handler is that of uverbs, which only queues the event and
	 * does not sleep. Call it at once, since the program may be about to look for it.
	 */
	if (!events) {
		deliver(qp, type);
		return;
	}
	kfifo_in_spinlocked(&events->pending, &entry, 1, &events->lock);
	queue_work(rivet_event_wq, &events->work);
}

int rivet_qp_events_init(struct rivet_qp *qp)
{
	struct rivet_qp_events *events;

	if (rivet_qp_is_users(qp))
		return 0;

	events = kzalloc(sizeof(*events), RIVET_GFP);
	if (!events)
		return -ENOMEM;
	events->qp = qp;
	INIT_WORK(&events->work, deliver_pending);
	spin_lock_init(&events->lock);
	INIT_KFIFO(events->pending);
	qp->history->events = events;
	return 0;
}

/*
 * The caller ensures that the QP raises no more events. On return the consumer's handler is
 * not running, and is not called again.
 */
void rivet_qp_events_cleanup(struct rivet_qp *qp)
{
	struct rivet_qp_events *events = qp->history->events;

	if (events)
		cancel_work_sync(&events->work);
	kfree(events);
}
