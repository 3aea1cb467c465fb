// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/random.h>
#include <linux/rhashtable.h>

#include "base/engine.h"
#include "objects/memory/region.h"

static_assert(BIT(RIVET_REGION_REMOTE_ATOMIC - 1) == IB_ACCESS_REMOTE_ATOMIC);

static inline int key_compare(struct rhashtable_compare_arg *arg,
			      const void *obj)
{
	const struct rivet_region *region = obj;

	return region->index != *(const u32 *)arg->key;
}

static const struct rhashtable_params key_params = {
	.head_offset = offsetof(struct rivet_region, node),
	.key_offset = offsetof(struct rivet_region, index),
	.key_len = sizeof_field(struct rivet_region, index),
	.obj_cmpfn = key_compare,
	.min_size = 256,
	.automatic_shrinking = true,
};

int rivet_keys_init(struct rhashtable *keys)
{
	return rhashtable_init(keys, &key_params);
}

/* Gives a finished region a key that cannot be guessed from earlier ones. */
int rivet_region_publish(struct rivet_region *region)
{
	int err;

	rwlock_init(&region->lock);
	region->counters = alloc_percpu_gfp(struct rivet_region_counters,
					    GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!region->counters)
		return -ENOMEM;

	do {
		/* Programs use small numbers to mean "no key". */
		do {
			region->key = get_random_u32();
			region->index = region->key >> RIVET_KEY_INDEX_SHIFT;
		} while (!region->index);
		err = rhashtable_lookup_insert_fast(region->pd->keys, &region->node,
						    key_params);
	} while (err == -EEXIST);

	if (err)
		free_percpu(region->counters);
	return err;
}

/* On return no copy touches the region, and none will. */
void rivet_region_revoke(struct rivet_region *region)
{
	rhashtable_remove_fast(region->pd->keys, &region->node, key_params);
	rivet_wait_sections();
	free_percpu(region->counters);
}

/* Likewise, but it keeps its index and may be changed. -EBUSY if it has windows. */
int rivet_region_close(struct rivet_region *region)
{
	if (!rivet_region_bar_windows(region))
		return -EBUSY;
	WRITE_ONCE(region->pd, NULL);
	rivet_wait_sections();
	return 0;
}

void rivet_region_open(struct rivet_region *region, const struct rivet_pd *pd)
{
	/* In place of a barrier for each reader: later sections see the changes. */
	rivet_wait_sections();
	atomic_set(&region->windows, 0);
	WRITE_ONCE(region->pd, pd);
}

u64 rivet_region_count(const struct rivet_region *region, enum rivet_region_counter counter)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += local64_read(&per_cpu_ptr(region->counters, cpu)->value[counter]);
	return sum;
}

noinline struct rivet_why rivet_region_refuse(const struct rivet_region *region,
					      enum rivet_reason reason, u32 detail)
{
	local64_inc(&this_cpu_ptr(region->counters)->value[RIVET_REGION_REFUSED]);
	return rivet_why(reason, detail);
}

/* A grant is found whatever the key's low byte is. Returns why nothing is. */
struct rivet_why rivet_region_find(const struct rivet_pd *pd, u32 key,
				   struct rivet_region **found)
{
	u32 index = key >> RIVET_KEY_INDEX_SHIFT;
	struct rivet_region *region;

	rivet_assert_in_section();

	region = rhashtable_lookup(pd->keys, &index, key_params);
	if (!region)
		return rivet_why(RIVET_BAD_KEY, 0);
	if (READ_ONCE(region->pd) != pd)
		return READ_ONCE(region->key) != key ? rivet_why(RIVET_BAD_KEY, 0) :
		       rivet_region_refuse(region, RIVET_BAD_PD, 0);
	if (!rivet_region_is_grant(region) && region->key != key)
		return rivet_why(RIVET_BAD_KEY, 0);

	*found = region;
	return rivet_why(RIVET_NO_REASON, 0);
}
