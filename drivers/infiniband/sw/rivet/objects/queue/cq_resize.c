// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Resizing a program's CQ while it is in use. */
#include "objects/queue/cq_ring.h"

/*
 * Allocates the ring that the next resize moves to. This is a step of its own so that the
 * provider can map the new ring before completions go there.
 */
int rivet_cq_stage(struct rivet_cq *cq, const struct rivet_shm_source *source, u32 cqe,
		   struct rivet_create_cq_resp *resp)
{
	struct rivet_cq_ring ring;
	int err;

	err = rivet_cq_ring_alloc(&ring, cq, source, cqe);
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
 * Copies a batch of unread entries into @ring, starting at number *@next. Returns -EAGAIN while
 * more are left, or -EINVAL if they do not fit. After the last batch it swaps @ring with the
 * CQ's, and returns 0. The caller holds the CQ's lock.
 */
static int move_batch(struct rivet_cq *cq, struct rivet_cq_ring *ring, u32 *next)
{
	u32 fill = rivet_cq_unread(cq);
	u32 left = min(fill, cq->produced - *next);
	u32 count = min_t(u32, left, RIVET_CQ_BATCH);
	u32 n = cq->produced - left;

	if (fill > ring->mask)
		return -EINVAL;

	for (*next = n + count; n != *next; n++) {
		*rivet_cq_user_entry(ring, n) = *rivet_cq_user_entry(&cq->ring, n);
		if (cq->stamped)
			ring->stamps[n & ring->mask] = cq->ring.stamps[n & cq->ring.mask];
		if (cq->has_releases)
			ring->releases[n & ring->mask] = cq->ring.releases[n & cq->ring.mask];
	}
	if (count < left)
		return -EAGAIN;

	rivet_cq_publish(ring, cq->produced);
	swap(cq->ring, *ring);
	cq->ibcq.cqe = cq->ring.mask;
	/*
	 * Pairs with the provider's poll, which moves to the new ring when the generation
	 * changes.
	 */
	smp_store_release(&cq->ctl->generation, ++cq->generation);
	return 0;
}

/* Moves the CQ to the staged ring. Completions can be added and polled meanwhile. */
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
	next = cq->produced - rivet_cq_unread(cq);
	err = rivet_cq_unread(cq) > cqe ? -EINVAL : -EAGAIN;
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
