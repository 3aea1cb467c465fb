// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Making a CQ, and adding completions to it. */
#include <linux/log2.h>
#include <linux/time_namespace.h>

#include "base/engine.h"
#include "base/limits.h"
#include "base/trace.h"
#include "objects/queue/cq_add.h"

/* Allocates a ring for at least @cqe completions, with timestamps and releases if @cq has them. */
int rivet_cq_ring_alloc(struct rivet_cq_ring *ring, const struct rivet_cq *cq,
			const struct rivet_shm_source *source, u32 cqe)
{
	size_t entry = source->context ? sizeof(struct ib_uverbs_wc) :
					 sizeof(struct rivet_kernel_entry);
	size_t slots, stamps, releases, end;
	struct rivet_shm *shm;

	if (!cqe || cqe > RIVET_MAX_CQE)
		return -EINVAL;

	slots = roundup_pow_of_two(cqe + 1);
	stamps = sizeof(struct rivet_cq_ctl) + sizeof(struct rvt_cq_wc) + entry * slots;
	releases = stamps + (cq->stamped ? slots * sizeof(*ring->stamps) : 0);
	end = releases + (cq->has_releases ? slots * sizeof(*ring->releases) : 0);
	shm = rivet_shm_alloc(source, end);
	if (IS_ERR(shm))
		return PTR_ERR(shm);

	*ring = (struct rivet_cq_ring){
		.shm = shm,
		.queue = shm->base + sizeof(struct rivet_cq_ctl),
		.stamps = cq->stamped ? shm->base + stamps : NULL,
		.releases = cq->has_releases ? shm->base + releases : NULL,
		.mask = slots - 1,
	};
	return 0;
}

struct rivet_create_cq_resp rivet_cq_describe(const struct rivet_cq_ring *ring)
{
	return (struct rivet_create_cq_resp){
		.map = rivet_shm_info(ring->shm),
		.slots = ring->mask + 1,
	};
}

/* @cq must be zeroed, except for @cq->ibcq, its counters and its creation options. */
int rivet_cq_init(struct rivet_cq *cq, const struct rivet_shm_source *source, u32 cqe)
{
	int err = rivet_cq_ring_alloc(&cq->ring, cq, source, cqe);
	struct timespec64 zero = {};

	if (err)
		return err;

	cq->home = cq->ring.shm;
	cq->ctl = cq->home->base;
	cq->user = source->context;
	timens_add_monotonic(&zero);
	cq->clock_offset = timespec64_to_ktime(zero);
	/* uverbs leaves cq_context NULL when there is no completion channel. */
	cq->has_listener = !cq->user || cq->ibcq.cq_context;
	cq->ibcq.cqe = cq->ring.mask;
	spin_lock_init(&cq->lock);
	spin_lock_init(&cq->poll_lock);
	mutex_init(&cq->resize_lock);
	rivet_cq_events_init(cq);
	return 0;
}

void rivet_cq_cleanup(struct rivet_cq *cq)
{
	spin_lock_bh(&cq->lock);
	cq->destroyed = true;
	spin_unlock_bh(&cq->lock);

	WRITE_ONCE(cq->ctl->gone, 1);
	rivet_cq_events_stop(cq);
	rivet_shm_free(cq->staged.shm);
	if (cq->ring.shm != cq->home)
		rivet_shm_free(cq->ring.shm);
	rivet_shm_free(cq->home);
	mutex_destroy(&cq->resize_lock);
}

/* Makes room in a full ring at the cost of its oldest completion. */
static noinline __cold void drop_oldest(struct rivet_cq *cq)
{
	atomic64_t *consumed = (atomic64_t *)&cq->ctl->consumed;
	unsigned long flags;
	s64 old;

	spin_lock_irqsave(&cq->poll_lock, flags);
	/*
	 * A program polls without @poll_lock. If its update of @consumed wins, that has made
	 * room.
	 */
	old = atomic64_read_acquire(consumed);
	if (cq->produced - (u32)old >= cq->ring.mask &&
	    atomic64_try_cmpxchg(consumed, &old, old + 1))
		rivet_count(cq->counters, RIVET_C_cq_overruns);
	spin_unlock_irqrestore(&cq->poll_lock, flags);

	/*
	 * Read the counter again with acquire semantics. A failed compare-and-swap gives no
	 * ordering, and the entry must not be overwritten while the poller is reading it.
	 */
	cq->consumed = rivet_cq_consumed(cq);
}

/*
 * Called for a CQ without room. Returns true if the CQ ignores overruns and has made room.
 * Otherwise the CQ has overrun, and stays so.
 */
static noinline __cold bool make_room(struct rivet_cq *cq)
{
	struct ib_event event = {
		.device = cq->ibcq.device,
		.element.cq = &cq->ibcq,
		.event = IB_EVENT_CQ_ERR,
	};

	if (cq->overrun)
		return false;
	if (cq->ignores_overrun) {
		drop_oldest(cq);
		return true;
	}

	cq->overrun = true;
	rivet_count(cq->counters, RIVET_C_cq_overruns);
	if (cq->ibcq.event_handler)
		cq->ibcq.event_handler(&event, cq->ibcq.cq_context);
	return false;
}

/**
 * rivet_cq_push() - add a completion
 * @cq: the queue; bottom halves must be off
 * @wc: the completion
 * @solicited: whether its message asked for an event
 * @slots: the slot accounting of the work queue that the request came from
 * @number: the request's number in @slots
 *
 * Return: false if the CQ has overrun. It then stays in error.
 */
bool rivet_cq_push(struct rivet_cq *cq, const struct ib_wc *wc, bool solicited,
		   struct rivet_slots *slots, u32 number)
{
	spin_lock(&cq->lock);
	if (unlikely(!rivet_cq_has_room(cq)) && !make_room(cq)) {
		spin_unlock(&cq->lock);
		return false;
	}
	trace_rivet_completion(wc);
	if (cq->user)
		rivet_cq_write_user(cq, wc);
	else
		*rivet_cq_kernel_entry(&cq->ring, cq->produced) =
			(struct rivet_kernel_entry){ *wc, slots, number };
	rivet_cq_commit(cq, solicited || wc->status != IB_WC_SUCCESS, slots, number);
	return true;
}

/* Returns false if the CQ has been destroyed. */
bool rivet_cq_report(struct rivet_cq *cq, struct rivet_cq_report *report)
{
	bool exists;

	spin_lock_bh(&cq->lock);
	exists = !cq->destroyed;
	if (exists)
		*report = (struct rivet_cq_report){
			.fill = rivet_cq_unread(cq),
			.depth = cq->ring.mask,
			.arm = READ_ONCE(cq->ctl->arm),
			.overrun = cq->overrun,
		};
	spin_unlock_bh(&cq->lock);
	return exists;
}
