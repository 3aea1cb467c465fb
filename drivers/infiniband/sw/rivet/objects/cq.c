// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/log2.h>
#include <linux/time_namespace.h>

#include "base/engine.h"
#include "base/limits.h"
#include "base/trace.h"
#include "objects/cq.h"

/* Entries that a purge or a resize handles before it lets producers in. */
#define RIVET_CQ_BATCH 2048

static struct ib_uverbs_wc *user_entry(const struct rivet_cq_ring *ring, u32 n)
{
	return &ring->queue->uqueue[n & ring->mask];
}

static struct ib_wc *kernel_entry(const struct rivet_cq_ring *ring, u32 n)
{
	return (struct ib_wc *)(ring->queue + 1) + (n & ring->mask);
}

static void publish(const struct rivet_cq_ring *ring, u32 produced)
{
	/* Pairs with the poller: entries and their payload come first. */
	smp_store_release(&ring->queue->head.val, produced & ring->mask);
}

static u32 read_consumed(const struct rivet_cq *cq)
{
	return atomic64_read_acquire((atomic64_t *)&cq->ctl->consumed);
}

static int ring_alloc(struct rivet_cq_ring *ring, const struct rivet_shm_source *source,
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
	int err = ring_alloc(&cq->ring, source, cqe, cq->stamped);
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
	cq->consumed = read_consumed(cq);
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
		write_user_entry(user_entry(&cq->ring, cq->produced), wc);
	else
		*kernel_entry(&cq->ring, cq->produced) = *wc;
	publish(&cq->ring, ++cq->produced);
	spin_unlock(&cq->lock);

	if (cq->has_listener)
		notify(cq, solicited || wc->status != IB_WC_SUCCESS);
	return true;
}

/* How many entries are unread, whatever userspace has put in its counter. */
static u32 unread(const struct rivet_cq *cq)
{
	lockdep_assert_held(&cq->lock);
	return min(cq->produced - read_consumed(cq), cq->ring.mask);
}

/* Returns false if the CQ has been destroyed. */
bool rivet_cq_report(struct rivet_cq *cq, struct rivet_cq_report *report)
{
	bool exists;

	spin_lock_bh(&cq->lock);
	exists = !cq->destroyed;
	if (exists)
		*report = (struct rivet_cq_report){
			.fill = unread(cq),
			.depth = cq->ring.mask,
			.arm = READ_ONCE(cq->ctl->arm),
			.overrun = cq->overrun,
		};
	spin_unlock_bh(&cq->lock);
	return exists;
}

static void void_entries(struct rivet_cq *cq, const struct ib_qp *qp, u32 n,
			 u32 count)
{
	spin_lock_bh(&cq->lock);
	spin_lock_irq(&cq->poll_lock);
	for (; count--; n++) {
		struct ib_wc *wc = kernel_entry(&cq->ring, n);

		if (wc->qp == qp)
			wc->qp = NULL;
	}
	spin_unlock_irq(&cq->poll_lock);
	spin_unlock_bh(&cq->lock);
}

/*
 * Takes back the unread completions of a QP that can add no more. A provider
 * does that for its own CQs: here, a program could make device removal scan
 * millions of entries for each of its QPs.
 */
void rivet_cq_purge(struct rivet_cq *cq, const struct ib_qp *qp)
{
	u32 n, left, count;

	if (cq->user)
		return;

	spin_lock_bh(&cq->lock);
	left = unread(cq);
	n = cq->produced - left;
	spin_unlock_bh(&cq->lock);

	for (; left; left -= count, n += count) {
		count = min_t(u32, left, RIVET_CQ_BATCH);
		void_entries(cq, qp, n, count);
		cond_resched();
	}
	/* An empty poll frees the void entries at the front. */
	rivet_cq_poll(&cq->ibcq, 0, NULL);

	/*
	 * ib_free_cq() stops its own poller before it tells the driver, so no
	 * handler may be pending once the last QP is gone.
	 */
	flush_work(&cq->notify_work);
}

/* Allocates the ring that the next resize of a user's CQ moves to. */
int rivet_cq_stage(struct rivet_cq *cq, const struct rivet_shm_source *source, u32 cqe,
		   struct rivet_create_cq_resp *resp)
{
	struct rivet_cq_ring ring;
	int err;

	err = ring_alloc(&ring, source, cqe, cq->stamped);
	if (err)
		return err;
	*resp = rivet_cq_describe(&ring);

	mutex_lock(&cq->resize_lock);
	swap(cq->staged, ring);
	mutex_unlock(&cq->resize_lock);

	rivet_shm_free(ring.shm);
	return 0;
}

/*
 * Copies a batch of the entries from *@next on. When none is left it swaps
 * @ring with the CQ's. Returns -EAGAIN until then.
 */
static int move_batch(struct rivet_cq *cq, struct rivet_cq_ring *ring, u32 *next)
{
	u32 fill = unread(cq);
	u32 left = min(fill, cq->produced - *next);
	u32 count = min_t(u32, left, RIVET_CQ_BATCH);
	u32 n = cq->produced - left;

	if (fill > ring->mask)
		return -EINVAL;

	for (*next = n + count; n != *next; n++) {
		*user_entry(ring, n) = *user_entry(&cq->ring, n);
		if (cq->stamped)
			ring->stamps[n & ring->mask] = cq->ring.stamps[n & cq->ring.mask];
	}
	if (count < left)
		return -EAGAIN;

	publish(ring, cq->produced);
	swap(cq->ring, *ring);
	cq->ibcq.cqe = cq->ring.mask;
	/* Pairs with the poller, which reads the new ring once it sees this. */
	smp_store_release(&cq->ctl->generation, ++cq->generation);
	return 0;
}

/* Moves to the staged ring, while completions come and go. */
int rivet_cq_resize(struct rivet_cq *cq, u32 cqe)
{
	struct rivet_cq_ring ring = {};
	int err = -EINVAL;
	u32 next;

	mutex_lock(&cq->resize_lock);
	swap(cq->staged, ring);
	if (!ring.shm || ring.mask < cqe)
		goto unlock;

	spin_lock_bh(&cq->lock);
	next = cq->produced - unread(cq);
	err = unread(cq) > cqe ? -EINVAL : -EAGAIN;
	spin_unlock_bh(&cq->lock);

	while (err == -EAGAIN) {
		spin_lock_bh(&cq->lock);
		err = move_batch(cq, &ring, &next);
		spin_unlock_bh(&cq->lock);
		cond_resched();
	}
unlock:
	mutex_unlock(&cq->resize_lock);

	if (ring.shm != cq->home)
		rivet_shm_free(ring.shm);
	return err;
}

static bool kernel_ring_empty(const struct rivet_cq *cq, u32 consumed)
{
	/* Pairs with publish(). */
	return smp_load_acquire(&cq->ring.queue->head.val) ==
	       (consumed & cq->ring.mask);
}

int rivet_cq_poll(struct ib_cq *ibcq, int count, struct ib_wc *wc)
{
	struct rivet_cq *cq = to_rivet_cq(ibcq);
	unsigned long flags;
	int polled = 0;
	u32 n;

	spin_lock_irqsave(&cq->poll_lock, flags);
	for (n = read_consumed(cq); !kernel_ring_empty(cq, n); n++) {
		const struct ib_wc *entry = kernel_entry(&cq->ring, n);

		if (!entry->qp)
			continue;
		if (polled >= count)
			break;
		wc[polled++] = *entry;
	}
	atomic64_set_release((atomic64_t *)&cq->ctl->consumed, n);
	spin_unlock_irqrestore(&cq->poll_lock, flags);
	return polled;
}

int rivet_cq_arm(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	struct rivet_cq *cq = to_rivet_cq(ibcq);
	bool solicited = (flags & IB_CQ_SOLICITED_MASK) == IB_CQ_SOLICITED;

	atomic_or(solicited ? RIVET_CQ_ARM_SOLICITED : RIVET_CQ_ARM_NEXT,
		  (atomic_t *)&cq->ctl->arm);
	/* Pairs with notify(): arm first, then head. */
	smp_mb__after_atomic();

	return (flags & IB_CQ_REPORT_MISSED_EVENTS) &&
	       !kernel_ring_empty(cq, read_consumed(cq));
}
