// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The work requests that bind a memory window, fast-register a region, or invalidate either. */
#include "objects/memory/mw_frmr.h"

/* IB_ACCESS_LOCAL_WRITE means nothing in a window, but programs give it. */
#define RIVET_WINDOW_ACCESS (RIVET_REMOTE_ACCESS | IB_ACCESS_LOCAL_WRITE | IB_ZERO_BASED)

/*
 * An rwlock lets readers that have bottom halves off overtake a waiting writer, so a stream of
 * accesses could starve an invalidation. enter_mw_or_frmr() therefore waits while @writers is
 * not zero.
 */
static void begin_change(struct rivet_region *region)
	__acquires(&region->lock)
{
	atomic_inc(&region->writers);
	write_lock(&region->lock);
}

static void end_change(struct rivet_region *region)
	__releases(&region->lock)
{
	write_unlock(&region->lock);
	atomic_dec(&region->writers);
}

static void make_valid(struct rivet_region *region, const struct rivet_bind *bind)
{
	lockdep_assert_held_write(&region->lock);

	WRITE_ONCE(region->key, bind->rkey);
	region->access = bind->access;
	region->iova = bind->access & IB_ZERO_BASED ? 0 : bind->addr;
	region->length = bind->length;
	region->valid = true;
}

/*
 * Invalidates the key, and unbinds a window from its region. The caller holds @region->lock for
 * writing, or has revoked @region.
 */
void rivet_key_set_invalid(struct rivet_region *region)
{
	region->valid = false;
	if (region->parent)
		atomic_dec_return_release(&region->parent->windows);
	region->parent = NULL;
}

struct rivet_why rivet_frmr_register(const struct rivet_pd *pd, const struct rivet_bind *bind)
{
	const struct rivet_page_list *next;
	struct rivet_region *region;
	struct rivet_why why;
	u32 count, offset, shift;

	why = rivet_region_find(pd, bind->rkey, &region);
	if (why.reason)
		return why;
	if (region->kind != RIVET_REGION_FAST)
		return rivet_why(RIVET_FIXED_KEY, 0);

	next = container_of(region, struct rivet_frmr, region)->next;
	count = READ_ONCE(next->count);
	offset = READ_ONCE(next->offset);
	shift = READ_ONCE(next->page_shift);
	if (size_add(offset, bind->length) > (u64)count << shift)
		return rivet_why(RIVET_BAD_BIND, 0);

	begin_change(region);
	if (region->valid) {
		why = rivet_why(RIVET_NOT_INVALIDATED, 0);
	} else {
		memcpy(region->pages, next->pages, count * sizeof(*next->pages));
		region->origin = offset;
		region->page_shift = shift;
		make_valid(region, bind);
	}
	end_change(region);
	return why;
}

/*
 * Finds and checks the region that a window is to be bound to. On success the window is counted
 * in the region's @windows, which prevents its deregistration.
 */
static struct rivet_why hold_parent(const struct rivet_pd *pd, const struct rivet_bind *bind,
				    struct rivet_region **found)
{
	u32 needs = IB_ACCESS_MW_BIND;
	struct rivet_region *region;
	struct rivet_why why;
	u64 start;

	why = rivet_region_find(pd, bind->lkey, &region);
	if (why.reason)
		return why;
	/* The region must allow binding (C10-73), and local writes if a peer may write (C10-74). */
	if (bind->access & (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC))
		needs |= IB_ACCESS_LOCAL_WRITE;
	if (rivet_region_is_mw_or_frmr(region) || region->kind == RIVET_REGION_DMA ||
	    (needs & ~region->access))
		return rivet_region_refuse(region, RIVET_BAD_RIGHTS, 0);

	start = bind->addr - region->iova;
	if (bind->addr < region->iova || start > region->length)
		return rivet_region_refuse(region, RIVET_OUTSIDE, 0);
	if (bind->length > region->length - start)
		return rivet_region_refuse(region, RIVET_PAST_END,
					   min_t(u64, bind->length - (region->length - start),
						 U32_MAX));
	if (!atomic_inc_unless_negative(&region->windows))
		return rivet_why(RIVET_BAD_KEY, 0);

	*found = region;
	return why;
}

/*
 * A window of type 1 cannot be zero-based (o10-36.2.2). One of type 2 must be free
 * (o10-37.2.30), and cannot be bound with a length of zero (o10-37.2.40).
 */
static enum rivet_reason check_bind(const struct rivet_region *window,
				    const struct rivet_bind *bind)
{
	if (bind->access & ~RIVET_WINDOW_ACCESS)
		return RIVET_BAD_BIND;
	if (window->kind == RIVET_REGION_WINDOW_1)
		return bind->access & IB_ZERO_BASED ? RIVET_BAD_BIND : RIVET_NO_REASON;
	if (window->valid)
		return RIVET_NOT_INVALIDATED;
	return bind->length ? RIVET_NO_REASON : RIVET_BAD_BIND;
}

/* A length of zero unbinds a window of type 1. */
struct rivet_why rivet_mw_bind(const struct rivet_pd *pd, u32 qpn,
			       const struct rivet_bind *bind)
{
	struct rivet_region *window, *parent = NULL;
	struct rivet_why why;

	why = rivet_region_find(pd, bind->rkey, &window);
	if (why.reason)
		return why;
	if (window->kind < RIVET_REGION_WINDOW_1)
		return rivet_why(RIVET_FIXED_KEY, 0);

	begin_change(window);
	why = rivet_why(check_bind(window, bind), 0);
	if (!why.reason && bind->length)
		why = hold_parent(pd, bind, &parent);
	if (!why.reason) {
		rivet_key_set_invalid(window);
		make_valid(window, bind);
		window->valid = parent;
		window->parent = parent;
		window->origin = parent ? bind->addr - parent->iova : 0;
		window->qpn = qpn;
	}
	end_change(window);
	return why;
}

static enum rivet_reason check_invalidation(const struct rivet_region *region, u32 qpn, u32 key,
					    enum rivet_role role)
{
	/*
	 * A local invalidation of a free key ignores the low byte, because the consumer may
	 * already have chosen a new one that no bind or registration has stored in @region->key.
	 */
	if (region->key != key && (region->valid || role == RIVET_RESPONDER))
		return RIVET_BAD_KEY;
	if (region->valid && region->kind == RIVET_REGION_WINDOW_2 && region->qpn != qpn)
		return RIVET_OTHER_QP;
	return RIVET_NO_REASON;
}

/*
 * On success no remote access through @key is still copying, because each holds the region's
 * lock for reading. Invalidating a key that is already free succeeds.
 */
struct rivet_why rivet_key_invalidate(const struct rivet_pd *pd, u32 qpn, u32 key,
				      enum rivet_role role)
{
	struct rivet_region *region;
	struct rivet_why why;

	why = rivet_region_find(pd, key, &region);
	if (why.reason)
		return why;
	if (region->kind != RIVET_REGION_FAST && region->kind != RIVET_REGION_WINDOW_2)
		return rivet_why(RIVET_FIXED_KEY, 0);

	begin_change(region);
	why = rivet_why(check_invalidation(region, qpn, key, role), 0);
	if (!why.reason)
		rivet_key_set_invalid(region);
	end_change(region);
	return why;
}
