/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Turning a key and an address range into a span of checked memory. */
#ifndef RIVET_RESOLVE_H
#define RIVET_RESOLVE_H

#include "objects/memory/region_cache.h"

/*
 * A flag for @access: check the SGE against the region's bounds only up to the end of the part
 * that is being resolved. ConnectX likewise checks only as much of a receive's SGE as the
 * message fills.
 */
#define RIVET_CHECK_USED_ONLY BIT(31)

struct rivet_why rivet_resolve_anew(struct rivet_accessor *who, const struct rivet_pd *pd,
				    const struct rvt_wqe_sge *sge, u32 access,
				    u32 offset, u32 length, struct rivet_span *span);
struct rivet_span rivet_region_span(struct rivet_region *region, u64 start, u32 length, u32 access);
void rivet_null_init(void);
bool rivet_span_is_sink(const struct rivet_span *span);

/* Returns how many bytes of @sge must lie within its region. */
static inline u32 rivet_checked_length(const struct rvt_wqe_sge *sge, u32 access, u32 used)
{
	return access & RIVET_CHECK_USED_ONLY ? used : sge->length;
}

static inline enum rivet_region_counter rivet_counter_of_access(u32 access)
{
	return fls(access & (IB_ACCESS_LOCAL_WRITE | RIVET_REMOTE_ACCESS));
}

/* Makes a span of the region in @cached. @start is an offset from the region's first byte. */
static inline struct rivet_span
rivet_cached_span(struct rivet_cached_region *cached, u64 start, u32 length, u32 access, u16 shift)
{
	return (struct rivet_span){
		.pages = cached->region->pages,
		.start = cached->region->origin + start,
		.length = length,
		.page_shift = shift,
		.cached = true,
		.own = &cached->bytes[rivet_counter_of_access(access)],
	};
}

/*
 * rivet_resolve() for a plain region that is in this CPU's cache. It returns false, and has no
 * effect, if the region is not there or refuses the access.
 */
static inline bool
rivet_resolve_cached(const struct rivet_pd *pd, const struct rvt_wqe_sge *sge, u32 access,
		     u32 offset, u32 length, struct rivet_span *span)
{
	struct rivet_cached_region *cached = rivet_cached_region(sge->lkey);
	const struct rivet_region *region = cached->region;

	if (unlikely(cached->key != sge->lkey || cached->pd != pd) ||
	    rivet_region_objection(region, sge->addr,
				   rivet_checked_length(sge, access, offset + length),
				   access & ~RIVET_CHECK_USED_ONLY).reason)
		return false;

	*span = rivet_cached_span(cached, sge->addr - region->iova + offset, length, access,
				  PAGE_SHIFT);
	return true;
}

/**
 * rivet_resolve() - check an access, and find the memory of a part of it
 * @who: the requester or responder that makes the access; its lock is held
 * @pd: the domain that the key must be in
 * @sge: the key and the whole range
 * @access: the right needed; none for a local read
 * @offset: where the part starts in the range
 * @length: its length, at most RIVET_MAX_PART; it must end within the range
 * @span: receives the part. An on-demand span lasts only until this CPU resolves another
 *	list for the same role, which may reuse its page array.
 *
 * After a remote access the caller must call rivet_accessor_unlock().
 *
 * Return: the reason for refusing, or RIVET_NO_REASON. RIVET_PAGE_ABSENT is not a
 * refusal: a page must be brought in first, and the caller should try again later.
 */
static inline struct rivet_why
rivet_resolve(struct rivet_accessor *who, const struct rivet_pd *pd,
	      const struct rvt_wqe_sge *sge, u32 access, u32 offset, u32 length,
	      struct rivet_span *span)
{
	if (likely(rivet_resolve_cached(pd, sge, access, offset, length, span)))
		return rivet_why(RIVET_NO_REASON, 0);
	return rivet_resolve_anew(who, pd, sge, access, offset, length, span);
}

/**
 * rivet_sgl_resolve() - rivet_resolve() for a scatter list
 * @who: the requester or responder that makes the access
 * @pd: the domain that the regions must be in
 * @sge: a private list of at least @offset + @length bytes
 * @access: the rights needed
 * @offset: where the part starts in the list
 * @length: its length
 * @spans: receives the part; has room for as many entries as the list
 *
 * Only the entries that the part touches are checked.
 *
 * Return: as rivet_resolve().
 */
static inline struct rivet_why
rivet_sgl_resolve(struct rivet_accessor *who, const struct rivet_pd *pd,
		  const struct rvt_wqe_sge *sge, u32 access, u32 offset, u32 length,
		  struct rivet_span *spans)
{
	struct rivet_why why;
	u32 part;

	for (; length; sge++) {
		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		part = min(length, sge->length - offset);
		why = rivet_resolve(who, pd, sge, access, offset, part, spans++);
		if (why.reason)
			return why;
		offset = 0;
		length -= part;
	}
	return rivet_why(RIVET_NO_REASON, 0);
}

#endif
