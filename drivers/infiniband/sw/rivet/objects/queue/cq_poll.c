// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Polling, arming and purging a kernel consumer's CQ. For a program the provider does these. */
#include "objects/queue/cq_ring.h"
#include "objects/queue/srq.h"

static bool kernel_ring_empty(const struct rivet_cq *cq, u32 consumed)
{
	/* Pairs with rivet_cq_publish(). */
	return smp_load_acquire(&cq->ring.queue->head.val) ==
	       (consumed & cq->ring.mask);
}

/* Writes only the fields that mlx5 writes, so that no consumer comes to rely on the others. */
static void deliver(struct ib_wc *to, const struct ib_wc *wc)
{
	to->wr_id = wc->wr_id;
	to->status = wc->status;
	to->qp = wc->qp;
	if (unlikely(wc->status)) {
		to->vendor_err = wc->vendor_err;
		return;
	}

	to->opcode = wc->opcode;
	to->wc_flags = wc->wc_flags;
	if (!(wc->opcode & IB_WC_RECV)) {
		if (wc->opcode == IB_WC_RDMA_READ || wc->opcode == IB_WC_COMP_SWAP ||
		    wc->opcode == IB_WC_FETCH_ADD)
			to->byte_len = wc->byte_len;
		return;
	}

	to->byte_len = wc->byte_len;
	to->src_qp = wc->src_qp;
	to->slid = wc->slid;
	to->sl = wc->sl;
	to->dlid_path_bits = wc->dlid_path_bits;
	to->pkey_index = wc->pkey_index;
	if (wc->wc_flags & (IB_WC_WITH_IMM | IB_WC_WITH_INVALIDATE))
		to->ex = wc->ex;
	if (wc->wc_flags & IB_WC_WITH_VLAN)
		to->vlan_id = wc->vlan_id;
	if (wc->wc_flags & IB_WC_WITH_NETWORK_HDR_TYPE)
		to->network_hdr_type = wc->network_hdr_type;
}

static void free_slots(const struct rivet_kernel_entry *entry)
{
	int count = rivet_slots_free(entry->slots, entry->number);

	if ((entry->wc.opcode & IB_WC_RECV) && entry->wc.qp->srq)
		rivet_srq_free_slots(entry->wc.qp->srq, count);
}

int rivet_cq_poll(struct ib_cq *ibcq, int count, struct ib_wc *wc)
{
	struct rivet_cq *cq = to_rivet_cq(ibcq);
	unsigned long flags;
	int polled = 0;
	u32 n;

	spin_lock_irqsave(&cq->poll_lock, flags);
	for (n = rivet_cq_consumed(cq); !kernel_ring_empty(cq, n); n++) {
		const struct rivet_kernel_entry *entry = rivet_cq_kernel_entry(&cq->ring, n);

		if (!entry->wc.qp)
			continue;
		if (polled >= count)
			break;
		deliver(&wc[polled++], &entry->wc);
		free_slots(entry);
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
	/* Order the store to @arm before later loads of the head. Pairs with rivet_cq_notify(). */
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
		struct ib_wc *wc = &rivet_cq_kernel_entry(&cq->ring, n)->wc;

		if (wc->qp == qp)
			wc->qp = NULL;
	}
	spin_unlock_irq(&cq->poll_lock);
	spin_unlock_bh(&cq->lock);
}

/*
 * Removes the unread completions of a QP, which must not be adding any more. For a program the
 * provider does this: in the kernel, a program could make device removal scan millions of
 * entries for each of its QPs.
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
	/* A poll for no completions consumes the purged entries at the front of the ring. */
	rivet_cq_poll(&cq->ibcq, 0, NULL);

	/*
	 * ib_free_cq() stops the core's poller before it calls the driver, and a late completion
	 * handler would restart that poller. So none may be pending once the last QP is gone.
	 */
	rivet_cq_events_flush(cq);
}
