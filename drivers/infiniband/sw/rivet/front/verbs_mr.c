// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Protection domains, and registering memory. */
#include "base/compat.h"
#include "front/device.h"
#include "front/udata.h"
#include "objects/mr.h"

/* The optional flags are hints, which a device may ignore. */
#define RIVET_MR_ACCESS \
	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ | \
	 IB_ACCESS_REMOTE_ATOMIC | IB_ACCESS_MW_BIND | IB_ZERO_BASED | \
	 IB_ACCESS_HUGETLB | IB_ACCESS_OPTIONAL)

static int rivet_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct rivet_device *dev = to_rivet_device(ibpd->device);
	struct rivet_pd *pd = to_rivet_pd(ibpd);

	pd->keys = &dev->keys;
	pd->id = atomic_inc_return(&dev->last_pd_id);
	return rivet_udata_none(udata) ?:
	       rivet_resource_get(ibpd->device, RIVET_RES_PD);
}

static int rivet_dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	rivet_resource_put(ibpd->device, RIVET_RES_PD);
	return 0;
}

static struct rivet_mr *mr_alloc(struct ib_pd *ibpd, enum rivet_mr_kind kind,
				 int access)
{
	struct rivet_mr *mr;

	if (access & ~RIVET_MR_ACCESS)
		return ERR_PTR(-EOPNOTSUPP);

	mr = kzalloc(sizeof(*mr), RIVET_GFP);
	if (!mr || rivet_resource_get(ibpd->device, RIVET_RES_MR)) {
		kfree(mr);
		return ERR_PTR(-ENOMEM);
	}

	mr->pd = to_rivet_pd(ibpd);
	mr->kind = kind;
	mr->access = access;
	return mr;
}

static void mr_free(struct rivet_mr *mr)
{
	rivet_resource_put(mr->pd->ibpd.device, RIVET_RES_MR);
	kvfree(mr->pages);
	ib_umem_release(mr->umem);
	kfree(mr);
}

/* Gives the region its key, or frees it if it or an earlier step failed. */
static struct ib_mr *mr_finish(struct rivet_mr *mr, int err)
{
	if (!err)
		err = rivet_mr_publish(mr);
	if (err) {
		mr_free(mr);
		return ERR_PTR(err);
	}

	mr->ibmr.lkey = mr->key;
	mr->ibmr.rkey = mr->key;
	return &mr->ibmr;
}

static struct ib_mr *rivet_get_dma_mr(struct ib_pd *ibpd, int access)
{
	struct rivet_mr *mr = mr_alloc(ibpd, RIVET_MR_DMA, access);

	if (IS_ERR(mr))
		return ERR_CAST(mr);

	mr->length = ULONG_MAX;
	return mr_finish(mr, 0);
}

static int mr_pin(struct rivet_mr *mr, u64 start)
{
	struct sg_page_iter iter;
	struct ib_umem *umem;
	size_t count, i = 0;

	umem = ib_umem_get_va(mr->pd->ibpd.device, start, mr->length, mr->access);
	if (IS_ERR(umem))
		return PTR_ERR(umem);
	mr->umem = umem;
	mr->page_offset = ib_umem_offset(umem);

	count = DIV_ROUND_UP_ULL(mr->page_offset + mr->length, PAGE_SIZE);
	mr->pages = kvmalloc_array(count, sizeof(*mr->pages), RIVET_GFP);
	if (!mr->pages)
		return -ENOMEM;

	for_each_sgtable_page(&umem->sgt_append.sgt, &iter, 0)
		mr->pages[i++] = page_address(sg_page_iter_page(&iter));
	return 0;
}

static struct ib_mr *rivet_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length,
				       u64 iova, int access, RIVET_DMAH_PARAM
				       struct ib_udata *udata)
{
	struct rivet_mr *mr;
	int err;

	if (access & IB_ZERO_BASED)
		iova = 0;
	if (length > ULONG_MAX || (length && iova + length - 1 < iova))
		return ERR_PTR(-EINVAL);
	err = rivet_udata_none(udata);
	if (err)
		return ERR_PTR(err);

	mr = mr_alloc(ibpd, RIVET_MR_PINNED, access);
	if (IS_ERR(mr))
		return ERR_CAST(mr);

	mr->iova = iova;
	mr->length = length;
	return mr_finish(mr, mr_pin(mr, start));
}

static int rivet_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct rivet_mr *mr = to_rivet_mr(ibmr);

	rivet_mr_revoke(mr);
	mr_free(mr);
	return 0;
}

const struct ib_device_ops rivet_mr_ops = {
	.alloc_pd = rivet_alloc_pd,
	.dealloc_pd = rivet_dealloc_pd,
	.dereg_mr = rivet_dereg_mr,
	.get_dma_mr = rivet_get_dma_mr,
	.reg_user_mr = rivet_reg_user_mr,

	INIT_RDMA_OBJ_SIZE(ib_pd, rivet_pd, ibpd),
};
