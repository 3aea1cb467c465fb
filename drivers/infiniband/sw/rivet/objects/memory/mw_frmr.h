/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Memory windows (MWs) and fast-registered regions (FRMRs). The key of either gives access to
 * memory only from a bind or a registration until the next invalidation.
 *
 * The functions that return a struct rivet_why run in a section, and change nothing if they
 * fail.
 */
#ifndef RIVET_MW_FRMR_H
#define RIVET_MW_FRMR_H

#include "objects/memory/region.h"

/*
 * The pages that ib_map_mr_sg() has listed for the next IB_WR_REG_MR, which copies them into the
 * region. There is no lock: the consumer must not map again until that request has run.
 */
struct rivet_page_list {
	u32 capacity;		/* of @pages, and also of the region's page list */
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
void rivet_key_set_invalid(struct rivet_region *region);

#endif
