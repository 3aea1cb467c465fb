// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The table of keys: adding, finding and revoking regions and memory windows. */
#include <linux/random.h>
#include <linux/rhashtable.h>

#include "objects/memory/region_cache.h"

/* rivet_counter_of_access() relies on the order of the counters. */
static_assert(BIT(RIVET_REGION_REMOTE_ATOMIC - 1) == IB_ACCESS_REMOTE_ATOMIC);

static int key_compare(struct rhashtable_compare_arg *arg,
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

int rivet_keys_init(struct rivet_keys *keys)
{
	int err;

	keys->revoked = kvcalloc(RIVET_REVOKED_KEYS, sizeof(*keys->revoked), GFP_KERNEL);
	if (!keys->revoked)
		return -ENOMEM;
	err = rhashtable_init(&keys->table, &key_params);
	if (err)
		kvfree(keys->revoked);
	return err;
}

void rivet_keys_cleanup(struct rivet_keys *keys)
{
	rhashtable_destroy(&keys->table);
	kvfree(keys->revoked);
}

static u32 *revoked_slot(const struct rivet_keys *keys, u32 key)
{
	return &keys->revoked[(key >> RIVET_KEY_INDEX_SHIFT) % RIVET_REVOKED_KEYS];
}

/* The detail is 1 if the key was revoked recently. */
static noinline __cold struct rivet_why unknown_key(const struct rivet_pd *pd, u32 key)
{
	return rivet_why(RIVET_BAD_KEY, key && READ_ONCE(*revoked_slot(pd->keys, key)) == key);
}

/* Gives a finished region a key that cannot be guessed from earlier ones. */
int rivet_region_publish(struct rivet_region *region)
{
	int err;

	rwlock_init(&region->lock);
	region->page_shift = PAGE_SHIFT;

	do {
		/* Programs use small numbers to mean "no key". */
		do {
			region->key = get_random_u32();
			region->index = region->key >> RIVET_KEY_INDEX_SHIFT;
		} while (!region->index);
		err = rhashtable_lookup_insert_fast(&region->pd->keys->table, &region->node,
						    key_params);
	} while (err == -EEXIST);

	return err;
}

/* On return no copy touches the region, and none will. */
void rivet_region_revoke(struct rivet_region *region)
{
	WRITE_ONCE(*revoked_slot(region->pd->keys, region->key), region->key);
	rhashtable_remove_fast(&region->pd->keys->table, &region->node, key_params);
	rivet_region_sync(region);
}

/*
 * Stops all access to a region, as rivet_region_revoke() does, but leaves it in the table. The
 * caller may then change it, and call rivet_region_open(). Returns -EBUSY if a window is bound.
 */
int rivet_region_close(struct rivet_region *region)
{
	if (!rivet_region_bar_windows(region))
		return -EBUSY;
	/* The region may be opened again under another key. */
	WRITE_ONCE(*revoked_slot(region->pd->keys, region->key), region->key);
	WRITE_ONCE(region->pd, NULL);
	rivet_region_sync(region);
	return 0;
}

void rivet_region_open(struct rivet_region *region, const struct rivet_pd *pd)
{
	atomic_set(&region->windows, 0);
	/* Pairs with rivet_region_find(), which goes on to read what has changed. */
	smp_store_release(&region->pd, pd);
}

noinline struct rivet_why rivet_region_refuse(struct rivet_region *region,
					      enum rivet_reason reason, u32 detail)
{
	atomic64_inc(&region->counts[RIVET_REGION_REFUSED]);
	return rivet_why(reason, detail);
}

static struct rivet_region *look_up(const struct rivet_pd *pd, u32 key)
{
	struct rivet_region *region = rivet_cached_region(key)->region;
	u32 index = key >> RIVET_KEY_INDEX_SHIFT;

	if (region && region->index == index && READ_ONCE(region->pd) == pd)
		return region;

	rivet_section_use(RIVET_GROUP_REGIONS + rivet_key_group(key));
	return rhashtable_lookup(&pd->keys->table, &index, key_params);
}

/*
 * Finds the region or window that has @key in @pd, or returns why there is none. For an MW or an
 * FRMR it ignores the key's low byte, which the caller must check under the region's lock.
 */
struct rivet_why rivet_region_find(const struct rivet_pd *pd, u32 key,
				   struct rivet_region **found)
{
	struct rivet_region *region = look_up(pd, key);

	if (!region)
		return unknown_key(pd, key);
	/* Pairs with rivet_region_open(). */
	if (smp_load_acquire(&region->pd) != pd)
		return READ_ONCE(region->key) != key ? rivet_why(RIVET_BAD_KEY, 0) :
		       rivet_region_refuse(region, RIVET_BAD_PD, 0);
	if (!rivet_region_is_mw_or_frmr(region) && region->key != key)
		return unknown_key(pd, key);

	rivet_region_remember(region, pd);
	*found = region;
	return rivet_why(RIVET_NO_REASON, 0);
}
