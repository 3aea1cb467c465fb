// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Completion events: when an armed CQ raises one, and their moderation. */
#include "base/engine.h"
#include "base/limits.h"
#include "objects/queue/cq_ring.h"

/*
 * A kernel consumer's completion handler expects to be called as from an interrupt: in atomic
 * context, and never twice at once for one CQ.
 */
static void notify_work(struct work_struct *work)
{
	struct rivet_cq *cq = container_of(work, struct rivet_cq, notify_work);

	local_bh_disable();
	cq->ibcq.comp_handler(&cq->ibcq, cq->ibcq.cq_context);
	local_bh_enable();
}

static int vector_cpu(const struct rivet_cq *cq)
{
	return cq->cpu < nr_cpu_ids && cpu_online(cq->cpu) ? cq->cpu : WORK_CPU_UNBOUND;
}

/* Disarms the CQ and raises its event, unless another CPU has just done so. */
static void raise_event(struct rivet_cq *cq)
{
	if (!xchg(&cq->ctl->arm, 0))
		return;

	/*
	 * For a program the handler only queues an event, so it can be called here. A kernel
	 * consumer's may poll and post, so it must run where none of rivet's locks is held.
	 */
	if (cq->user)
		cq->ibcq.comp_handler(&cq->ibcq, cq->ibcq.cq_context);
	else if (cq->ibcq.comp_handler)
		queue_work_on(vector_cpu(cq), rivet_vector_wq, &cq->notify_work);
}

/* Raises the event that moderation is holding back, if there is one. */
static void end_period(struct rivet_cq *cq)
{
	lockdep_assert_held(&cq->lock);

	if (!cq->moderation.pending)
		return;
	cq->moderation.pending = 0;
	raise_event(cq);
}

static enum hrtimer_restart period_timer(struct hrtimer *timer)
{
	struct rivet_cq *cq = container_of(timer, struct rivet_cq, moderation.timer);

	spin_lock(&cq->lock);
	/*
	 * If moderate() has restarted the timer while this callback waited for the lock, a new
	 * period has begun, and must not be ended early.
	 */
	if (!hrtimer_is_queued(timer))
		end_period(cq);
	spin_unlock(&cq->lock);
	return HRTIMER_NORESTART;
}

static noinline void moderate(struct rivet_cq *cq)
{
	struct rivet_cq_moderation *moderation = &cq->moderation;

	spin_lock(&cq->lock);
	if (++moderation->pending == moderation->count) {
		hrtimer_try_to_cancel(&moderation->timer);
		end_period(cq);
	} else if (moderation->pending == 1) {
		hrtimer_start(&moderation->timer, moderation->period_us * NSEC_PER_USEC,
			      HRTIMER_MODE_REL_SOFT);
	}
	spin_unlock(&cq->lock);
}

/* Called after a completion has been added, with bottom halves off and without the CQ's lock. */
void rivet_cq_notify(struct rivet_cq *cq, bool solicited)
{
	u32 wanted = RIVET_CQ_ARM_NEXT;

	if (solicited)
		wanted |= RIVET_CQ_ARM_SOLICITED;

	/*
	 * Order the store to the head before the load of @arm. Pairs with the barrier in
	 * rivet_cq_arm() or the provider: either this CPU sees that the CQ is armed, or the
	 * consumer's next poll sees the completion.
	 */
	smp_mb();
	if (!(READ_ONCE(cq->ctl->arm) & wanted))
		return;

	if (unlikely(READ_ONCE(cq->moderation.period_us)))
		moderate(cq);
	else
		raise_event(cq);
}

/* An event that the old setting is holding back is raised now. */
int rivet_cq_moderate(struct ib_cq *ibcq, u16 count, u16 period_us)
{
	struct rivet_cq *cq = to_rivet_cq(ibcq);

	if (period_us > RIVET_MAX_CQ_PERIOD_US)
		return -EINVAL;

	spin_lock_bh(&cq->lock);
	cq->moderation.count = count;
	WRITE_ONCE(cq->moderation.period_us, period_us);
	end_period(cq);
	spin_unlock_bh(&cq->lock);
	return 0;
}

void rivet_cq_events_init(struct rivet_cq *cq)
{
	INIT_WORK(&cq->notify_work, notify_work);
	hrtimer_setup(&cq->moderation.timer, period_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
}

/* On return the handler has run for every completion so far. May sleep. */
void rivet_cq_events_flush(struct rivet_cq *cq)
{
	spin_lock_bh(&cq->lock);
	end_period(cq);
	spin_unlock_bh(&cq->lock);
	flush_work(&cq->notify_work);
}

/* Cancels pending events. No QP may use the CQ any more, or it could start new ones. */
void rivet_cq_events_stop(struct rivet_cq *cq)
{
	hrtimer_cancel(&cq->moderation.timer);
	cancel_work_sync(&cq->notify_work);
}
