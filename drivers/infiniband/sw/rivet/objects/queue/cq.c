// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Making a CQ, and adding completions to it. */
#include <linux/log2.h>
#include <linux/time_namespace.h>

#include "base/engine.h"
#include "base/limits.h"
#include "base/trace.h"
#include "objects/queue/cq_ring.h"

int rivet_cq_ring_alloc(struct rivet_cq_ring *ring, const struct rivet_shm_source *source,
			u32 cqe, bool stamped)
{
	size_t slots, size = source->context ? sizeof(struct ib_uverbs_wc) : sizeof(struct ib_wc);
	struct rivet_shm *shm;

	if (!cqe || cqe > RIVET_MAX_CQE)
		return -EINVAL;

	slots = roundup_pow_of_two(cqe + 1);
	size = sizeof(struct rivet_cq_ctl) + sizeof(struct rvt_cq_wc) + size * slots;
	shm = rivet_shm_alloc(source, size + (stamped ? slots * sizeof(*ring->stamps) : 0));
	if (IS_ERR(shm))
		return PTR_ERR(shm);

	*ring = (struct rivet_cq_ring){
		.shm = shm,
		.queue = shm->base + sizeof(struct rivet_cq_ctl),
		.stamps = stamped ? shm->base + size : NULL,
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

/* Handlers expect what an interrupt gives them: one at a time, and atomic. */
static void notify_work(struct work_struct *work)
{
	struct rivet_cq *cq = container_of(work, struct rivet_cq, notify_work);

	local_bh_disable();
	cq->ibcq.comp_handler(&cq->ibcq, cq->ibcq.cq_context);
	local_bh_enable();
}

/* @cq is zeroed, but for what the core sets, its counters and whether it is stamped. */
int rivet_cq_init(struct rivet_cq *cq, const struct rivet_shm_source *source, u32 cqe)
{
	int err = rivet_cq_ring_alloc(&cq->ring, source, cqe, cq->stamped);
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
	INIT_WORK(&cq->notify_work, notify_work);
	return 0;
}

void rivet_cq_cleanup(struct rivet_cq *cq)
{
	spin_lock_bh(&cq->lock);
	cq->destroyed = true;
	spin_unlock_bh(&cq->lock);

	WRITE_ONCE(cq->ctl->gone, 1);
	cancel_work_sync(&cq->notify_work);
	rivet_shm_free(cq->staged.shm);
	if (cq->ring.shm != cq->home)
		rivet_shm_free(cq->ring.shm);
	rivet_shm_free(cq->home);
	mutex_destroy(&cq->resize_lock);
}

static void notify(struct rivet_cq *cq, bool solicited)
{
	u32 wanted = RIVET_CQ_ARM_NEXT;

	if (solicited)
		wanted |= RIVET_CQ_ARM_SOLICITED;

	/* Pairs with the barrier after arming: head first, then arm. */
	smp_mb();
	if (!(READ_ONCE(cq->ctl->arm) & wanted) || !xchg(&cq->ctl->arm, 0))
		return;

	/* uverbs' handler only queues an event; a consumer's may post. */
	if (cq->user)
		cq->ibcq.comp_handler(&cq->ibcq, cq->ibcq.cq_context);
	else if (cq->ibcq.comp_handler)
		queue_work(rivet_kernel_wq, &cq->notify_work);
}

static bool has_room(struct rivet_cq *cq)
{
	struct ib_event event;

	lockdep_assert_held(&cq->lock);

	if (unlikely(cq->overrun))
		return false;
	if (cq->produced - cq->consumed < cq->ring.mask)
		return true;
	cq->consumed = rivet_cq_consumed(cq);
	if (cq->produced - cq->consumed < cq->ring.mask)
		return true;

	cq->overrun = true;
	rivet_count(cq->counters, RIVET_C_cq_overruns);
	event = (struct ib_event){
		.device = cq->ibcq.device,
		.element.cq = &cq->ibcq,
		.event = IB_EVENT_CQ_ERR,
	};
	if (cq->ibcq.event_handler)
		cq->ibcq.event_handler(&event, cq->ibcq.cq_context);
	return false;
}

static void write_user_entry(struct ib_uverbs_wc *to, const struct ib_wc *wc)
{
	to->wr_id = wc->wr_id;
	to->status = wc->status;
	to->opcode = wc->opcode;
	to->vendor_err = wc->vendor_err;
	to->byte_len = wc->byte_len;
	to->ex.imm_data = wc->ex.imm_data;
	/* In one store: the provider voids old entries by swapping this word. */
	WRITE_ONCE(to->qp_num, wc->qp->qp_num);
	to->src_qp = wc->src_qp;
	to->wc_flags = (wc->wc_flags & (IB_WC_GRH | IB_WC_WITH_IMM)) |
		       (wc->wc_flags & IB_WC_WITH_INVALIDATE ? RIVET_WC_WITH_INV : 0);
	to->pkey_index = wc->pkey_index;
	to->slid = wc->slid;
	to->sl = wc->sl;
	to->dlid_path_bits = wc->dlid_path_bits;
	to->port_num = wc->port_num;
	to->reserved = 0;
}

/**
 * rivet_cq_push() - add a completion
 * @cq: the queue; bottom halves must be off
 * @wc: the completion
 * @solicited: whether its message asked for an event
 *
 * Return: false if the CQ has overrun. It then stays in error.
 */
bool rivet_cq_push(struct rivet_cq *cq, const struct ib_wc *wc, bool solicited)
{
	spin_lock(&cq->lock);
	if (unlikely(!has_room(cq))) {
		spin_unlock(&cq->lock);
		return false;
	}
	trace_rivet_completion(wc);
	if (unlikely(cq->stamped))
		cq->ring.stamps[cq->produced & cq->ring.mask] = ktime_get() + cq->clock_offset;
	if (cq->user)
		write_user_entry(rivet_cq_user_entry(&cq->ring, cq->produced), wc);
	else
		*rivet_cq_kernel_entry(&cq->ring, cq->produced) = *wc;
	rivet_cq_publish(&cq->ring, ++cq->produced);
	spin_unlock(&cq->lock);

	if (cq->has_listener)
		notify(cq, solicited || wc->status != IB_WC_SUCCESS);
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
