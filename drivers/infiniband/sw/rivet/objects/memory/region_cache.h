/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Each CPU's cache of regions. It saves the hash lookup of a key. It also counts the bytes that
 * the CPU copies, so that a region needs no per-CPU counters of its own.
 */
#ifndef RIVET_REGION_CACHE_H
#define RIVET_REGION_CACHE_H

#include "base/section.h"
#include "objects/memory/region.h"

/*
 * A CPU has one entry for each group of regions (see base/section.h), under its section lock.
 *
 * rivet_resolve() takes its fast path if @pd and @key match. So @pd is NULL if the region is not
 * a plain one, or if the entry is to be evicted.
 */
struct rivet_cached_region {
	const struct rivet_pd *pd;
	u32 key;
	u32 wanted_in;			/* the last section that wanted to evict it, or 0 */
	struct rivet_region *region;
	u64 bytes[RIVET_REGION_REFUSED];	/* not yet added to @region->counts */
};

extern struct rivet_cached_region __percpu *rivet_region_cache;

static inline u32 rivet_key_group(u32 key)
{
	return (key >> RIVET_KEY_INDEX_SHIFT) % RIVET_REGION_GROUPS;
}

static inline struct rivet_cached_region *rivet_cached_region(u32 key)
{
	rivet_assert_in_section();
	return raw_cpu_ptr(rivet_region_cache) + rivet_key_group(key);
}

void rivet_region_remember(struct rivet_region *region, const struct rivet_pd *pd);
void rivet_region_sync(const struct rivet_region *region);

int rivet_region_cache_init(void);
void rivet_region_cache_exit(void);

#endif
