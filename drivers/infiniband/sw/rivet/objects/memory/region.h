/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Protection domains, and regions and memory windows with their keys, rights and bounds. */
#ifndef RIVET_REGION_H
#define RIVET_REGION_H

#include <linux/rhashtable-types.h>
#include <rdma/ib_verbs.h>
#include <rdma/rivet-abi.h>

#include "base/why.h"
#include "objects/memory/copy.h"
#include "objects/memory/page_fault.h"

/* A key's upper 24 bits are its index. For an MW or an FRMR the consumer chooses the low byte. */
#define RIVET_KEY_INDEX_SHIFT 8

#define RIVET_REMOTE_ACCESS \
	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

#define RIVET_REVOKED_KEYS 4096

/* A device's regions and memory windows. */
struct rivet_keys {
	struct rhashtable table;	/* by index */

	/* Recently revoked keys, by index modulo the size. It serves only to explain a failure. */
	u32 *revoked;
};

/* Constant, except that @for_mads is set when QP0 or QP1 is created in the PD. */
struct rivet_pd {
	struct ib_pd ibpd;
	struct rivet_keys *keys;
	u32 id;
	bool for_mads;			/* it is the PD of the core's MAD layer */
};

enum rivet_region_kind {
	/* Plain regions have fixed memory, so rivet_resolve() can serve them from the cache. */
	RIVET_REGION_PINNED,
	RIVET_REGION_DEVICE,
	RIVET_REGION_DMABUF,

	RIVET_REGION_DMA,		/* an address is a kernel address */
	RIVET_REGION_NULL,		/* reads as zeros, and discards writes */
	RIVET_REGION_ON_DEMAND,

	/* FRMRs and MWs: work requests give them their memory, and invalidate them. */
	RIVET_REGION_FAST,
	RIVET_REGION_WINDOW_1,
	RIVET_REGION_WINDOW_2,
	RIVET_REGION_KINDS,
};

/* The byte counters are in the order of the access flags; see rivet_counter_of_access(). */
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
 * A memory region or a memory window, which the data path looks up by key in sections.
 *
 * An ordinary region is constant while @pd is set; reregistration clears @pd first. In an MW or
 * an FRMR, @lock guards the fields from @key to @valid.
 *
 * A lookup of another key can still walk through @node after rivet_region_revoke(), so the
 * structure must be freed only after an RCU grace period.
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
	 * @origin locates the byte at @iova. It is an offset into @pages, an offset into @parent
	 * for a window, a user address if @odp is set, and otherwise a kernel address.
	 */
	unsigned long origin;
	void **pages;
	u16 page_shift;
	struct rivet_odp *odp;
	struct rivet_region *parent;	/* the region that a window is bound to */
	u32 qpn;			/* the only QP that may use a window of type 2 */
	bool valid;			/* an MW is bound, or an FRMR is registered */

	rwlock_t lock;
	atomic_t writers;	/* CPUs that hold or await @lock for writing */
	atomic_t windows;	/* windows bound to it; negative while binding is barred */

	/* These lack the bytes that are still in the CPUs' caches; see rivet_region_sync(). */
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

/* Prevents windows from being bound to @region. Returns false if one is already bound. */
static inline bool rivet_region_bar_windows(struct rivet_region *region)
{
	return !atomic_cmpxchg(&region->windows, 0, -1);
}

int rivet_keys_init(struct rivet_keys *keys);
void rivet_keys_cleanup(struct rivet_keys *keys);
int rivet_region_publish(struct rivet_region *region);
void rivet_region_revoke(struct rivet_region *region);
int rivet_region_close(struct rivet_region *region);
void rivet_region_open(struct rivet_region *region, const struct rivet_pd *pd);
struct rivet_why rivet_region_find(const struct rivet_pd *pd, u32 key,
				   struct rivet_region **found);
__cold struct rivet_why rivet_region_refuse(struct rivet_region *region,
					    enum rivet_reason reason, u32 detail);

/* Returns why the region does not allow @access to @length bytes at @addr, or RIVET_NO_REASON. */
static inline struct rivet_why
rivet_region_objection(const struct rivet_region *region, u64 addr, u32 length, u32 access)
{
	u64 start = addr - region->iova;

	if (unlikely(access & ~region->access))
		return rivet_why(RIVET_BAD_RIGHTS, 0);
	if (unlikely(addr < region->iova || start > region->length))
		return rivet_why(RIVET_OUTSIDE, 0);
	if (unlikely(length > region->length - start))
		return rivet_why(RIVET_PAST_END, length - (region->length - start));
	return rivet_why(RIVET_NO_REASON, 0);
}

/* Like rivet_region_objection(), and also counts a refusal. */
static inline struct rivet_why
rivet_region_check(struct rivet_region *region, u64 addr, u32 length, u32 access)
{
	struct rivet_why why = rivet_region_objection(region, addr, length, access);

	return why.reason ? rivet_region_refuse(region, why.reason, why.detail) : why;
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
