// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Finds the memory behind a key, for each kind of region. */
#include "objects/memory/resolve.h"

#define RIVET_LOCAL_ACCESS IB_ACCESS_LOCAL_WRITE

/* Page lists for the null region: zeros for reads at index 0, and a sink for writes at index 1. */
static void *null_pages[2][RIVET_PART_PAGES] __ro_after_init;
static u8 sink[PAGE_SIZE] __aligned(PAGE_SIZE);

void __init rivet_null_init(void)
{
	int i;

	for (i = 0; i < RIVET_PART_PAGES; i++) {
		null_pages[false][i] = page_address(ZERO_PAGE(0));
		null_pages[true][i] = sink;
	}
}

/* The sink holds whatever anybody has discarded last, so nothing may be read back from it. */
bool rivet_span_is_sink(const struct rivet_span *span)
{
	return span->pages == null_pages[true];
}

/*
 * Makes a span of a region that this section has found, without any check. @start is an offset
 * from the region's first byte.
 */
struct rivet_span rivet_region_span(struct rivet_region *region, u64 start, u32 length, u32 access)
{
	struct rivet_cached_region *cached =
		rivet_cached_region(region->index << RIVET_KEY_INDEX_SHIFT);

	if (cached->region == region && !cached->wanted_in)
		return rivet_cached_span(cached, start, length, access, region->page_shift);

	return (struct rivet_span){
		.pages = region->pages,
		.start = region->origin + start,
		.length = length,
		.page_shift = region->page_shift,
		.shared = &region->counts[rivet_counter_of_access(access)],
	};
}

/* The piece of an SGE that is being resolved. */
struct part {
	u64 start;	/* its offset in the region */
	u32 length;
	u32 before;	/* the bytes of the SGE before it */
	u32 after;	/* the bytes of the SGE after it */
	u32 checked;	/* see rivet_checked_length() */
	u32 access;
};

/*
 * With a DMA region's rkey a peer can name any address, and copying from an unmapped one would
 * crash the kernel. So a peer's addresses are checked. A kernel consumer's own are trusted.
 */
static bool is_kernel_memory(u64 addr, u32 length)
{
	u64 page;

	for (page = addr & ~(u64)(PAGE_SIZE - 1); page < addr + length;
	     page += PAGE_SIZE)
		if (!virt_addr_valid(ib_virt_dma_to_ptr(page)))
			return false;
	return true;
}

static struct rivet_why map(struct rivet_accessor *who, struct rivet_region *region,
			    const struct part *part, struct rivet_span *span)
{
	bool write = ib_access_writable(part->access);
	enum rivet_reason reason = RIVET_NO_REASON;

	*span = rivet_region_span(region, part->start, part->length, part->access);
	if (region->kind == RIVET_REGION_DMA) {
		if ((part->access & RIVET_REMOTE_ACCESS) &&
		    !is_kernel_memory(part->start, part->length))
			return rivet_region_refuse(region, RIVET_OUTSIDE, 0);
		span->start = (unsigned long)ib_virt_dma_to_ptr(part->start);
	} else if (region->kind == RIVET_REGION_NULL) {
		span->pages = null_pages[write];
		span->start = 0;
	} else if (region->kind == RIVET_REGION_ON_DEMAND && part->length) {
		u32 ahead = rivet_page_fault_ahead(part->before, part->length, part->after);

		reason = rivet_page_fault_map(who, region->odp, span, write, ahead);
	}
	return reason == RIVET_UNMAPPED ? rivet_region_refuse(region, reason, 0) :
					  rivet_why(reason, 0);
}

static struct rivet_why enter(struct rivet_accessor *who, struct rivet_region *region,
			      const struct rvt_wqe_sge *sge, struct part *part,
			      struct rivet_span *span)
{
	struct rivet_why why = rivet_region_check(region, sge->addr, part->checked, part->access);

	if (why.reason)
		return why;

	part->start = sge->addr - region->iova + part->before;
	part->after = min_t(u64, part->after, region->length - part->start - part->length);
	if (region->parent) {
		part->start += region->origin;
		region = region->parent;
	}
	return map(who, region, part, span);
}

static enum rivet_reason check_mw_or_frmr(const struct rivet_accessor *who,
					  const struct rivet_region *region, u32 key, bool remote)
{
	/* A window has no lkey. */
	if (region->key != key || (region->kind != RIVET_REGION_FAST && !remote))
		return RIVET_BAD_KEY;
	if (!region->valid)
		return RIVET_INVALIDATED;
	if (region->kind == RIVET_REGION_WINDOW_2 && region->qpn != who->qpn)
		return RIVET_OTHER_QP;
	return RIVET_NO_REASON;
}

/*
 * A remote access keeps the MW's or FRMR's lock for reading until rivet_accessor_unlock(), so
 * that no copy is still running when an invalidation completes. A local access drops the lock at
 * once: the consumer knows from its completions when its own accesses have ended.
 */
static struct rivet_why enter_mw_or_frmr(struct rivet_accessor *who, struct rivet_region *region,
					 const struct rvt_wqe_sge *sge, struct part *part,
					 struct rivet_span *span)
{
	bool remote = part->access & ~RIVET_LOCAL_ACCESS;
	enum rivet_reason reason;
	struct rivet_why why;

	/*
	 * Let waiting writers go first; see begin_change(). This cannot deadlock, because this
	 * CPU holds no MW's or FRMR's lock that a writer could be waiting for.
	 */
	atomic_cond_read_relaxed(&region->writers, !VAL);
	read_lock(&region->lock);
	reason = check_mw_or_frmr(who, region, sge->lkey, remote);
	why = reason ? rivet_region_refuse(region, reason, 0) : enter(who, region, sge, part, span);
	if (remote && !why.reason) {
		who->held = &region->lock;
		__release(&region->lock);
	} else {
		read_unlock(&region->lock);
	}
	return why;
}

/* rivet_resolve() for all that rivet_resolve_cached() cannot do, which includes any refusal. */
struct rivet_why rivet_resolve_anew(struct rivet_accessor *who, const struct rivet_pd *pd,
				    const struct rvt_wqe_sge *sge, u32 access,
				    u32 offset, u32 length, struct rivet_span *span)
{
	struct part part = {
		.length = length,
		.before = offset,
		.after = sge->length - offset - length,
		.checked = rivet_checked_length(sge, access, offset + length),
		.access = access & ~RIVET_CHECK_USED_ONLY,
	};
	struct rivet_region *region;
	struct rivet_why why;

	why = rivet_region_find(pd, sge->lkey, &region);
	if (why.reason)
		return why;
	/*
	 * check_mw_or_frmr() checks the key's low byte under the lock. It is also checked here,
	 * so that a wrongly guessed key does not count as a refusal by this region.
	 */
	if (rivet_region_is_mw_or_frmr(region))
		return READ_ONCE(region->key) != sge->lkey ? rivet_why(RIVET_BAD_KEY, 0) :
		       enter_mw_or_frmr(who, region, sge, &part, span);
	return enter(who, region, sge, &part, span);
}
