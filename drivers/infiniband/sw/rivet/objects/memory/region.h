/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Protection domains, and all that has a key: its rights, its bounds and its memory. */
#ifndef RIVET_REGION_H
#define RIVET_REGION_H

#include <linux/rhashtable-types.h>
#include <rdma/ib_verbs.h>
#include <rdma/rivet-abi.h>

#include "base/why.h"
#include "objects/memory/copy.h"
#include "objects/memory/page_fault.h"

/* A key's low byte is the consumer's, where the key can change. */
#define RIVET_KEY_INDEX_SHIFT 8

#define RIVET_REMOTE_ACCESS \
	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

/* Constant. */
struct rivet_pd {
	struct ib_pd ibpd;
	struct rhashtable *keys;	/* the device's */
	u32 id;
	bool for_mads;			/* the port's own QPs are in it */
};

enum rivet_region_kind {
	/* These are plain: they simply hold their memory. */
	RIVET_REGION_PINNED,
	RIVET_REGION_DEVICE,
	RIVET_REGION_DMABUF,

	RIVET_REGION_DMA,		/* an address is a kernel address */
	RIVET_REGION_NULL,
	RIVET_REGION_ON_DEMAND,

	/* These are grants: work requests make and end what they stand for. */
	RIVET_REGION_FAST,
	RIVET_REGION_WINDOW_1,
	RIVET_REGION_WINDOW_2,
	RIVET_REGION_KINDS,
};

/* The bytes come in the order of the access flags that they need. */
enum rivet_region_counter {
	RIVET_REGION_LOCAL_READ,
	RIVET_REGION_LOCAL_WRITE,
	RIVET_REGION_REMOTE_WRITE,
	RIVET_REGION_REMOTE_READ,
	RIVET_REGION_REMOTE_ATOMIC,
	RIVET_REGION_REFUSED,
	RIVET_REGION_COUNTERS,
};

/*
 * Found by key in sections. It is constant while @pd is set, but for a grant:
 * there all from @key on is under @lock. A search for another key may pass it
 * after it has been revoked, so its memory must outlast an RCU grace period.
 */
struct rivet_region {
	struct rhash_head node;
	const struct rivet_pd *pd;
	enum rivet_region_kind kind;
	u32 index;		/* the key without its low byte */

	u32 key;
	u32 access;		/* enum ib_access_flags */
	u64 iova;
	u64 length;

	/*
	 * Where @iova is: an offset in @pages, or in @parent; a user address with
	 * @odp; and else a kernel address.
	 */
	unsigned long origin;
	void **pages;
	u16 page_shift;
	struct rivet_odp *odp;
	struct rivet_region *parent;	/* of a bound window */
	u32 qpn;			/* that a window of type 2 serves */
	bool valid;

	rwlock_t lock;
	atomic_t writers;	/* that hold @lock or wait for it */
	atomic_t windows;	/* bound to it; negative while none can be */

	/* Without what the CPUs have cached; see rivet_region_settle(). */
	atomic64_t counts[RIVET_REGION_COUNTERS];
	struct rcu_head rcu;
};

static inline struct rivet_pd *to_rivet_pd(struct ib_pd *ibpd)
{
	return container_of(ibpd, struct rivet_pd, ibpd);
}

static inline bool rivet_region_is_mw_or_frmr(const struct rivet_region *region)
{
	return region->kind >= RIVET_REGION_FAST;
}

/* No window can be bound to it from now on. Fails if one is. */
static inline bool rivet_region_bar_windows(struct rivet_region *region)
{
	return !atomic_cmpxchg(&region->windows, 0, -1);
}

int rivet_keys_init(struct rhashtable *keys);
int rivet_region_publish(struct rivet_region *region);
void rivet_region_revoke(struct rivet_region *region);
int rivet_region_close(struct rivet_region *region);
void rivet_region_open(struct rivet_region *region, const struct rivet_pd *pd);
struct rivet_why rivet_region_find(const struct rivet_pd *pd, u32 key,
				   struct rivet_region **found);
__cold struct rivet_why rivet_region_refuse(struct rivet_region *region,
					    enum rivet_reason reason, u32 detail);

/* Whether @length bytes at @addr are the region's, and it has the rights. */
static __always_inline struct rivet_why
rivet_region_check(struct rivet_region *region, u64 addr, u32 length, u32 access)
{
	u64 start = addr - region->iova;

	if (unlikely(access & ~region->access))
		return rivet_region_refuse(region, RIVET_BAD_RIGHTS, 0);
	if (unlikely(addr < region->iova || start > region->length))
		return rivet_region_refuse(region, RIVET_OUTSIDE, 0);
	if (unlikely(length > region->length - start))
		return rivet_region_refuse(region, RIVET_PAST_END,
					   length - (region->length - start));
	return rivet_why(RIVET_NO_REASON, 0);
}

/**
 * rivet_sgl_fetch() - copy a scatter list out of a ring
 * @to: private memory
 * @from: the list in the ring
 * @count: entries, already checked against the size of both
 *
 * Return: the total length of the copy.
 */
static inline u64 rivet_sgl_fetch(struct rvt_wqe_sge *to,
				  const struct rvt_wqe_sge *from, u32 count)
{
	u64 length = 0;

	for (; count--; to++, from++) {
		to->addr = READ_ONCE(from->addr);
		to->length = READ_ONCE(from->length);
		to->lkey = READ_ONCE(from->lkey);
		length += to->length;
	}
	return length;
}

#endif
