// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Allocating regions for fast registration, and memory windows. */
#include "verbs/device.h"
#include "verbs/mr.h"
#include "verbs/udata.h"

struct rivet_mw {
	struct ib_mw ibmw;
	/* Allocated separately: the core frees @ibmw without waiting for an RCU grace period. */
	struct rivet_region *region;
};

static struct rivet_region *window_of(struct ib_mw *ibmw)
{
	return container_of(ibmw, struct rivet_mw, ibmw)->region;
}

static struct ib_mr *rivet_alloc_mr(struct ib_pd *ibpd, enum ib_mr_type type, u32 max_pages)
{
	struct rivet_mr *mr;

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(-EOPNOTSUPP);
	if (!max_pages ||
	    max_pages > READ_ONCE(to_rivet_port(ibpd->device)->limits.max_fast_reg_pages))
		return ERR_PTR(-EINVAL);
	mr = rivet_mr_alloc(ibpd, 0, 0, 0);
	if (IS_ERR(mr))
		return ERR_CAST(mr);

	mr->backing.kind = RIVET_REGION_FAST;
	mr->backing.pages = kcalloc(max_pages, sizeof(*mr->backing.pages), GFP_KERNEL);
	mr->fast.next = kzalloc(struct_size(mr->fast.next, pages, max_pages), GFP_KERNEL);
	if (!mr->backing.pages || !mr->fast.next)
		return rivet_mr_finish(mr, -ENOMEM);

	mr->fast.next->capacity = max_pages;
	return rivet_mr_finish(mr, 0);
}

static int add_page(struct ib_mr *ibmr, u64 addr)
{
	struct rivet_page_list *next = to_rivet_mr(ibmr)->fast.next;

	if (next->count == next->capacity)
		return -ENOMEM;
	next->pages[next->count++] = ib_virt_dma_to_ptr(addr);
	return 0;
}

/*
 * Builds the page list for the next IB_WR_REG_MR. It leaves the region's own list alone,
 * because the previous registration may still be valid: the consumer can post its
 * invalidation after this call.
 */
static int rivet_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int count,
			   unsigned int *offset)
{
	struct rivet_page_list *next = to_rivet_mr(ibmr)->fast.next;
	int mapped;

	if (!next || !is_power_of_2(ibmr->page_size) || !(ibmr->page_size & RIVET_PAGE_SIZES))
		return -EINVAL;

	next->count = 0;
	next->page_shift = ilog2(ibmr->page_size);
	mapped = ib_sg_to_pages(ibmr, sg, count, offset, add_page);
	/* Keep the offset now, because the consumer may change ibmr->iova before it posts. */
	next->offset = ibmr->iova & (ibmr->page_size - 1);
	return mapped;
}

static int rivet_alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata)
{
	const struct rivet_limits *limits = &to_rivet_port(ibmw->device)->limits;
	struct rivet_region *window;
	int err;

	if (ibmw->type == IB_MW_TYPE_2 && !limits->mw_type2)
		return -EOPNOTSUPP;
	err = rivet_verb_fault(ibmw->device, RIVET_VERB_ALLOC_MW, 0) ?:
	      rivet_udata_none(udata) ?: rivet_resource_get(ibmw->device, RIVET_RES_MW, NULL);
	if (err)
		return err;

	err = -ENOMEM;
	window = kzalloc(sizeof(*window), RIVET_GFP);
	if (!window)
		goto uncount;
	window->pd = to_rivet_pd(ibmw->pd);
	window->kind = ibmw->type == IB_MW_TYPE_1 ? RIVET_REGION_WINDOW_1 : RIVET_REGION_WINDOW_2;
	err = rivet_region_publish(window);
	if (err)
		goto free;
	container_of(ibmw, struct rivet_mw, ibmw)->region = window;
	ibmw->rkey = READ_ONCE(window->key);
	return 0;

free:
	kfree(window);
uncount:
	rivet_resource_put(ibmw->device, RIVET_RES_MW, NULL);
	return err;
}

static int rivet_dealloc_mw(struct ib_mw *ibmw)
{
	struct rivet_region *window = window_of(ibmw);

	rivet_program_check_exit(ibmw->uobject);
	rivet_region_revoke(window);
	rivet_key_set_invalid(window);
	kfree_rcu(window, rcu);
	rivet_resource_put(ibmw->device, RIVET_RES_MW, NULL);
	return 0;
}

const struct ib_device_ops rivet_mw_frmr_ops = {
	.alloc_mr = rivet_alloc_mr,
	.alloc_mw = rivet_alloc_mw,
	.dealloc_mw = rivet_dealloc_mw,
	.map_mr_sg = rivet_map_mr_sg,

	INIT_RDMA_OBJ_SIZE(ib_mw, rivet_mw, ibmw),
};
