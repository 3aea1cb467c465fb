/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Each CPU's cache of regions. It spares the search for a key, and counts the
 * bytes that the CPU moves, so that a region needs no memory on every CPU.
 */
#ifndef RIVET_REGION_CACHE_H
#define RIVET_REGION_CACHE_H

#include "base/section.h"
#include "objects/memory/region.h"

/* One for each group of regions. Under its CPU's section lock. */
struct rivet_cached_region {
	const struct rivet_pd *pd;	/* with @key, if those two are all to check; else NULL */
	u32 key;
	u32 wanted_in;			/* the section in which another region missed, or 0 */
	struct rivet_region *region;
	u64 bytes[RIVET_REGION_REFUSED];
};

extern struct rivet_cached_region __percpu *rivet_region_cache;

static inline u32 rivet_key_place(u32 key)
{
	return (key >> RIVET_KEY_INDEX_SHIFT) % RIVET_REGION_GROUPS;
}

static inline struct rivet_cached_region *rivet_cached_region(u32 key)
{
	rivet_assert_in_section();
	return raw_cpu_ptr(rivet_region_cache) + rivet_key_place(key);
}

void rivet_region_remember(struct rivet_region *region, const struct rivet_pd *pd);
void rivet_region_settle(const struct rivet_region *region);

int rivet_region_cache_init(void);
void rivet_region_cache_exit(void);

#endif
