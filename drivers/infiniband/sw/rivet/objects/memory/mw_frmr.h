/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Grants: fast-registered regions and memory windows. Their keys stand for
 * memory only between the work request that grants it and an invalidation.
 *
 * The calls that return a reason run in a section, and a refusal changes nothing.
 */
#ifndef RIVET_MW_FRMR_H
#define RIVET_MW_FRMR_H

#include "objects/memory/region.h"

/* What a kernel consumer has mapped for its next registration. The consumer serialises. */
struct rivet_page_list {
	u32 capacity;		/* also that of the region's own list */
	u32 count;
	u32 page_shift;
	u32 offset;		/* of the first byte in the first page */
	void *pages[];
};

struct rivet_frmr {
	struct rivet_region region;
	struct rivet_page_list *next;
};

struct rivet_why rivet_frmr_register(const struct rivet_pd *pd, const struct rivet_bind *bind);
struct rivet_why rivet_mw_bind(const struct rivet_pd *pd, u32 qpn,
			       const struct rivet_bind *bind);
struct rivet_why rivet_key_invalidate(const struct rivet_pd *pd, u32 qpn, u32 key,
				      enum rivet_role role);
void rivet_key_make_free(struct rivet_region *region);

#endif
