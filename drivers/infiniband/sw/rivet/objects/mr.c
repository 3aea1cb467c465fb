// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/random.h>
#include <linux/rhashtable.h>

#include "base/compat.h"
#include "base/engine.h"
#include "objects/mr.h"

#define RIVET_KEY_INDEX_SHIFT 8

#define RIVET_REMOTE_ACCESS \
	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

static_assert(BIT(RIVET_MR_REMOTE_ATOMIC - 1) == IB_ACCESS_REMOTE_ATOMIC);

static inline int key_compare(struct rhashtable_compare_arg *arg,
			      const void *obj)
{
	const struct rivet_mr *mr = obj;

	return mr->index != *(const u32 *)arg->key;
}

static const struct rhashtable_params key_params = {
	.head_offset = offsetof(struct rivet_mr, node),
	.key_offset = offsetof(struct rivet_mr, index),
	.key_len = sizeof_field(struct rivet_mr, index),
	.obj_cmpfn = key_compare,
	.min_size = 256,
	.automatic_shrinking = true,
};

int rivet_keys_init(struct rhashtable *keys)
{
	return rhashtable_init(keys, &key_params);
}

/* Gives a finished region a key that cannot be guessed from earlier ones. */
int rivet_mr_publish(struct rivet_mr *mr)
{
	int err;

	mr->counters = alloc_percpu_gfp(struct rivet_mr_counters,
					GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!mr->counters)
		return -ENOMEM;

	do {
		/* Programs use small numbers to mean "no key". */
		do {
			mr->key = get_random_u32();
			mr->index = mr->key >> RIVET_KEY_INDEX_SHIFT;
		} while (!mr->index);
		err = rhashtable_lookup_insert_fast(mr->pd->keys, &mr->node,
						    key_params);
	} while (err == -EEXIST);

	if (err)
		free_percpu(mr->counters);
	return err;
}

/* On return no copy touches the region, and none will. */
void rivet_mr_revoke(struct rivet_mr *mr)
{
	rhashtable_remove_fast(mr->pd->keys, &mr->node, key_params);
	rivet_wait_sections();
	free_percpu(mr->counters);
}

u64 rivet_mr_count(const struct rivet_mr *mr, enum rivet_mr_counter counter)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += local64_read(&per_cpu_ptr(mr->counters, cpu)->value[counter]);
	return sum;
}

static noinline __cold struct rivet_why
refuse(const struct rivet_mr *mr, enum rivet_reason reason, u32 detail)
{
	local64_inc(&this_cpu_ptr(mr->counters)->value[RIVET_MR_REFUSED]);
	return rivet_why(reason, detail);
}

/* A kernel consumer's own addresses are trusted. Those from its peer are not. */
static bool is_kernel_memory(u64 addr, u32 length)
{
	u64 page;

	for (page = addr & ~(u64)(PAGE_SIZE - 1); page < addr + length;
	     page += PAGE_SIZE)
		if (!virt_addr_valid(ib_virt_dma_to_ptr(page)))
			return false;
	return true;
}

/**
 * rivet_mr_resolve() - check an access, and find the memory of a part of it
 * @pd: the domain that the region must be in
 * @sge: the key and the whole range
 * @access: the one right needed; none for a local read
 * @offset: where the part starts in the range
 * @length: its length; it must end within the range
 * @span: receives the part
 *
 * Return: the reason for refusing, or RIVET_NO_REASON.
 */
struct rivet_why rivet_mr_resolve(const struct rivet_pd *pd,
				  const struct rvt_wqe_sge *sge, u32 access,
				  u32 offset, u32 length, struct rivet_span *span)
{
	u32 index = sge->lkey >> RIVET_KEY_INDEX_SHIFT;
	const struct rivet_mr *mr;
	u64 start;

	rivet_assert_in_section();

	mr = rhashtable_lookup(pd->keys, &index, key_params);
	if (unlikely(!mr || mr->key != sge->lkey))
		return rivet_why(RIVET_BAD_KEY, 0);
	if (unlikely(mr->pd != pd))
		return refuse(mr, RIVET_BAD_PD, 0);
	if (unlikely(access & ~mr->access))
		return refuse(mr, RIVET_BAD_RIGHTS, 0);

	start = sge->addr - mr->iova;
	if (unlikely(sge->addr < mr->iova || start > mr->length))
		return refuse(mr, RIVET_OUTSIDE, 0);
	if (unlikely(sge->length > mr->length - start))
		return refuse(mr, RIVET_PAST_END, sge->length - (mr->length - start));
	start += offset;

	if (mr->kind == RIVET_MR_DMA) {
		if ((access & RIVET_REMOTE_ACCESS) &&
		    !is_kernel_memory(start, length))
			return refuse(mr, RIVET_OUTSIDE, 0);
		*span = rivet_linear_span(ib_virt_dma_to_ptr(start), length);
	} else {
		span->pages = mr->pages;
		span->start = mr->page_offset + start;
		span->length = length;
	}
	span->moved = &mr->counters->value[fls(access)];
	return rivet_why(RIVET_NO_REASON, 0);
}
