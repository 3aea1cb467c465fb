// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Filling and evicting the entries of each CPU's cache of regions. */
#include "objects/memory/region_cache.h"

struct rivet_cached_region __percpu *rivet_region_cache __read_mostly;

static void evict(struct rivet_cached_region *cached)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(cached->bytes); i++)
		if (cached->bytes[i])
			atomic64_add(cached->bytes[i], &cached->region->counts[i]);
	memset(cached, 0, sizeof(*cached));
}

/*
 * Caches a region that this section has found in @pd. If another region occupies the entry, this
 * section's spans may still point at the entry's byte counters, and evicting it now would credit
 * their bytes to the wrong region. So the entry is only marked, and a later section evicts it.
 */
void rivet_region_remember(struct rivet_region *region, const struct rivet_pd *pd)
{
	u32 key = region->index << RIVET_KEY_INDEX_SHIFT;
	struct rivet_cached_region *cached = rivet_cached_region(key);

	if (cached->wanted_in && cached->wanted_in != rivet_section_serial())
		evict(cached);

	if (!cached->region) {
		cached->region = region;
		if (region->kind < RIVET_REGION_DMA) {
			cached->key = region->key;
			cached->pd = pd;
		}
	} else if (cached->region != region) {
		cached->pd = NULL;
		cached->wanted_in = rivet_section_serial();
	}
}

static void forget(int cpu, u32 group)
{
	evict(per_cpu_ptr(rivet_region_cache, cpu) + (group - RIVET_GROUP_REGIONS));
}

/*
 * Waits for the sections that may have the region, and takes it out of their CPUs'
 * caches. Its counts then hold every byte that was moved before the call.
 */
void rivet_region_sync(const struct rivet_region *region)
{
	rivet_wait_users(RIVET_GROUP_REGIONS + region->index % RIVET_REGION_GROUPS, forget);
}

int rivet_region_cache_init(void)
{
	rivet_region_cache = __alloc_percpu(RIVET_REGION_GROUPS * sizeof(*rivet_region_cache),
					    SMP_CACHE_BYTES);
	return rivet_region_cache ? 0 : -ENOMEM;
}

void rivet_region_cache_exit(void)
{
	free_percpu(rivet_region_cache);
}
