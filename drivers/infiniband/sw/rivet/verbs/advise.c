// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The advise_mr verb, which prefetches the pages of on-demand regions. */
#include "objects/memory/region.h"
#include "verbs/device.h"

/*
 * Checks @sge against the on-demand region that its key names, in a section. Returns the
 * region's page table mirror with a reference, and sets *@addr to the range's address in
 * the process. On failure it returns an error pointer.
 */
static struct rivet_odp *find_mirror(const struct rivet_pd *pd, const struct ib_sge *sge,
				     bool write, unsigned long *addr)
{
	struct rivet_region *region;
	enum rivet_reason reason;

	reason = rivet_region_find(pd, sge->lkey, &region).reason;
	if (reason)
		return ERR_PTR(reason == RIVET_BAD_PD ? -EPERM : -ENOENT);
	if (region->kind != RIVET_REGION_ON_DEMAND)
		return ERR_PTR(-ENOENT);
	reason = rivet_region_check(region, sge->addr, sge->length,
				    write ? IB_ACCESS_LOCAL_WRITE : 0).reason;
	if (reason)
		return ERR_PTR(reason == RIVET_BAD_RIGHTS ? -EPERM : -EFAULT);

	*addr = region->origin + (sge->addr - region->iova);
	kref_get(&region->odp->ref);
	return region->odp;
}

static int rivet_advise_mr(struct ib_pd *ibpd, enum ib_uverbs_advise_mr_advice advice,
			   u32 flags, struct ib_sge *sge, u32 count,
			   struct uverbs_attr_bundle *attrs)
{
	static const u8 how[] = {
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH] = 0,
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE] = RIVET_ODP_WRITE,
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT] = RIVET_ODP_NO_FAULT,
	};
	bool wait = flags & IB_UVERBS_ADVISE_MR_FLAG_FLUSH;
	struct rivet_odp *odp;
	unsigned long addr;
	u64 total = 0;
	int err;

	if ((u32)advice >= ARRAY_SIZE(how))
		return -EOPNOTSUPP;

	err = rivet_verb_fault(ibpd->device, RIVET_VERB_ADVISE_MR, 0);
	for (; count-- && !err; sge++) {
		/* Device removal waits for this call, so bound the bytes that it waits for. */
		total += sge->length;
		if (wait && total > RIVET_MAX_PREFETCH)
			return -E2BIG;

		rivet_section_enter();
		odp = find_mirror(to_rivet_pd(ibpd), sge, how[advice] & RIVET_ODP_WRITE, &addr);
		rivet_section_exit();
		if (IS_ERR(odp))
			return PTR_ERR(odp);

		err = rivet_prefetch(odp, addr, sge->length, how[advice], wait);
		rivet_odp_put(odp);
	}
	return err;
}

const struct ib_device_ops rivet_advise_ops = {
	.advise_mr = rivet_advise_mr,
};
