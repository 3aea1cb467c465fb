// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The reading end of a kernel consumer's CQ. A program's is in the provider. */
#include "objects/queue/cq_ring.h"

static bool kernel_ring_empty(const struct rivet_cq *cq, u32 consumed)
{
	/* Pairs with rivet_cq_publish(). */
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
	for (n = rivet_cq_consumed(cq); !kernel_ring_empty(cq, n); n++) {
		const struct ib_wc *entry = rivet_cq_kernel_entry(&cq->ring, n);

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
	/* Pairs with notify() in cq.c: arm first, then head. */
	smp_mb__after_atomic();

	return (flags & IB_CQ_REPORT_MISSED_EVENTS) &&
	       !kernel_ring_empty(cq, rivet_cq_consumed(cq));
}

static void void_entries(struct rivet_cq *cq, const struct ib_qp *qp, u32 n,
			 u32 count)
{
	spin_lock_bh(&cq->lock);
	spin_lock_irq(&cq->poll_lock);
	for (; count--; n++) {
		struct ib_wc *wc = rivet_cq_kernel_entry(&cq->ring, n);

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
	left = rivet_cq_unread(cq);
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
