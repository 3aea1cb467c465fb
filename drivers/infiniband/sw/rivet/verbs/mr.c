// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The verbs that register, re-register and deregister memory regions. */
#include "verbs/device.h"
#include "verbs/mr.h"
#include "verbs/udata.h"

/* The access flags that rivet accepts. IB_ACCESS_OPTIONAL are hints, which it may ignore. */
#define RIVET_MR_ACCESS \
	(IB_ACCESS_LOCAL_WRITE | RIVET_REMOTE_ACCESS | IB_ACCESS_MW_BIND | IB_ZERO_BASED | \
	 IB_ACCESS_ON_DEMAND | IB_ACCESS_HUGETLB | IB_ACCESS_FLUSH_GLOBAL | IB_ACCESS_OPTIONAL)

/* The access flags that a re-registration can change without changing the key. */
#define RIVET_PLAIN_ACCESS \
	(IB_ACCESS_LOCAL_WRITE | RIVET_REMOTE_ACCESS | IB_ACCESS_RELAXED_ORDERING)

/* An implicit region covers the whole address space. */
static bool is_implicit(u64 length, int access)
{
	return (access & IB_ACCESS_ON_DEMAND) && (length == U64_MAX || length == ULONG_MAX);
}

static int check_range(struct ib_device *ibdev, u64 iova, u64 length, int access)
{
	if (access & ~RIVET_MR_ACCESS)
		return -EOPNOTSUPP;
	if (is_implicit(length, access)) {
		/*
		 * If the model has no on-demand paging at all, the RDMA core has refused
		 * already.
		 */
		if (!to_rivet_port(ibdev)->limits.odp_implicit)
			return -EOPNOTSUPP;
		if (iova || (access & IB_ACCESS_HUGETLB))
			return -EINVAL;
	}
	return !(access & IB_ZERO_BASED) && length && iova + length - 1 < iova ? -EINVAL : 0;
}

static void set_range(struct rivet_region *region, u64 iova, u64 length, int access)
{
	region->iova = access & IB_ZERO_BASED ? 0 : iova;
	region->length = length;
	region->access = access;
}

/*
 * Allocates and counts a region, or returns an error pointer. The caller fills in
 * mr->backing, and then calls rivet_mr_finish().
 */
struct rivet_mr *rivet_mr_alloc(struct ib_pd *ibpd, u64 iova, u64 length, int access)
{
	int err = rivet_verb_fault(ibpd->device, RIVET_VERB_REG_MR, 0) ?:
		  check_range(ibpd->device, iova, length, access);
	struct rivet_mr *mr;

	if (err)
		return ERR_PTR(err);

	mr = kzalloc(sizeof(*mr), RIVET_GFP);
	if (!mr || rivet_resource_get(ibpd->device, RIVET_RES_MR, &ibpd->res)) {
		kfree(mr);
		return ERR_PTR(-ENOMEM);
	}

	mr->region.pd = to_rivet_pd(ibpd);
	set_range(&mr->region, iova, length, access);
	mr->ibmr.iova = iova;
	mr->ibmr.length = length;
	return mr;
}

static void mr_free(struct rivet_mr *mr)
{
	const struct ib_pd *ibpd = &mr->region.pd->ibpd;

	rivet_resource_put(ibpd->device, RIVET_RES_MR, &ibpd->res);
	rivet_backing_release(&mr->backing);
	kfree(mr->fast.next);
	kfree_rcu(mr, region.rcu);
}

static void use_backing(struct rivet_mr *mr)
{
	mr->region.kind = mr->backing.kind;
	mr->region.origin = mr->backing.origin;
	mr->region.pages = mr->backing.pages;
	WRITE_ONCE(mr->region.odp, mr->backing.odp);
}

static void use_key(struct rivet_mr *mr, u32 key)
{
	WRITE_ONCE(mr->region.key, key);
	mr->ibmr.lkey = key;
	mr->ibmr.rkey = key;
}

/*
 * Publishes @mr under a new key. If that fails, or if @err reports that filling in the
 * backing has failed, it frees @mr and returns an error pointer.
 */
struct ib_mr *rivet_mr_finish(struct rivet_mr *mr, int err)
{
	use_backing(mr);
	if (!err)
		err = rivet_region_publish(&mr->region);
	if (err) {
		mr_free(mr);
		return ERR_PTR(err);
	}

	use_key(mr, mr->region.key);
	return &mr->ibmr;
}

/* Registers a region in which every address is valid: the DMA region or a null region. */
static struct ib_mr *unbounded_mr(struct ib_pd *ibpd, enum rivet_region_kind kind, int access)
{
	struct rivet_mr *mr = rivet_mr_alloc(ibpd, 0, ULONG_MAX, access);

	if (IS_ERR(mr))
		return ERR_CAST(mr);
	mr->backing.kind = kind;
	mr->ibmr.length = 0;
	return rivet_mr_finish(mr, 0);
}

static struct ib_mr *rivet_get_dma_mr(struct ib_pd *ibpd, int access)
{
	return unbounded_mr(ibpd, RIVET_REGION_DMA, access);
}

static int from_user(struct rivet_backing *backing, struct ib_device *ibdev, u64 start, u64 length,
		     int access, struct ib_udata *udata)
{
	const struct rivet_program *program = rivet_program_of(rivet_udata_context(udata));
	int err = rivet_backing_from_user(backing, ibdev, start, length, access);

	if (!err && backing->odp)
		backing->odp->workers = rivet_program_workers(program);
	return err;
}

static struct ib_mr *rivet_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length,
				       u64 iova, int access, struct ib_dmah *dmah,
				       struct ib_udata *udata)
{
	struct rivet_reg_mr_req req;
	struct rivet_mr *mr;
	int err;

	err = rivet_udata_read(udata, &req, sizeof(req)) ?: rivet_udata_write(udata, NULL, 0);
	if (err)
		return ERR_PTR(err);
	if ((req.flags & ~RIVET_REG_MR_NULL) || req.reserved)
		return ERR_PTR(-EOPNOTSUPP);
	if (req.flags & RIVET_REG_MR_NULL)
		return access == IB_ACCESS_LOCAL_WRITE ?
		       unbounded_mr(ibpd, RIVET_REGION_NULL, access) : ERR_PTR(-EINVAL);

	mr = rivet_mr_alloc(ibpd, iova, length, access);
	if (IS_ERR(mr))
		return ERR_CAST(mr);
	return rivet_mr_finish(mr, from_user(&mr->backing, ibpd->device, start, length, access,
					     udata));
}

static struct ib_mr *rivet_reg_dmabuf_mr(struct ib_pd *ibpd, u64 offset, u64 length, u64 iova,
					 int fd, int access, struct ib_dmah *dmah,
					 struct uverbs_attr_bundle *attrs)
{
	struct rivet_mr *mr = rivet_mr_alloc(ibpd, iova, length, access);

	if (IS_ERR(mr))
		return ERR_CAST(mr);
	return rivet_mr_finish(mr, rivet_backing_from_dmabuf(&mr->backing, fd, offset, length,
							     access));
}

/*
 * A re-registration that keeps its range also keeps its pages. So, as in
 * ib_umem_check_rereg(), pages that were pinned read-only cannot become writable. Nor can
 * the region change between pinned and on-demand.
 */
static int check_same_pages(const struct rivet_backing *backing, int access)
{
	if (ib_access_writable(access) && !backing->writable)
		return -EACCES;
	return !backing->odp == !(access & IB_ACCESS_ON_DEMAND) ? 0 : -EOPNOTSUPP;
}

/*
 * A failure leaves the region as it was. Like mlx5, rivet keeps the key if only the PD or
 * flags in RIVET_PLAIN_ACCESS change. After any other change mlx5 may give the region a new
 * key, so rivet always does.
 */
static struct ib_mr *rivet_rereg_user_mr(struct ib_mr *ibmr, int flags, u64 start, u64 length,
					 u64 iova, int access, struct ib_pd *ibpd,
					 struct ib_udata *udata)
{
	struct rivet_mr *mr = to_rivet_mr(ibmr);
	bool moves = flags & IB_MR_REREG_TRANS;
	struct rivet_backing other = {};
	int err;

	if (!mr->backing.umem && !mr->backing.odp)
		return ERR_PTR(-EOPNOTSUPP);
	if (!(flags & IB_MR_REREG_ACCESS))
		access = mr->region.access;
	if (!moves) {
		length = ibmr->length;
		iova = ibmr->iova;
	}

	err = rivet_verb_fault(ibmr->device, RIVET_VERB_REREG_MR, 0) ?:
	      rivet_udata_none(udata) ?: check_range(ibmr->device, iova, length, access);
	if (!err)
		err = moves ? from_user(&other, ibmr->device, start, length, access, udata) :
			      check_same_pages(&mr->backing, access);
	if (!err)
		err = rivet_region_close(&mr->region);
	if (!err) {
		if (moves)
			swap(mr->backing, other);
		if (moves || ((access ^ mr->region.access) & ~RIVET_PLAIN_ACCESS))
			use_key(mr, ib_inc_rkey(mr->region.key));
		use_backing(mr);
		set_range(&mr->region, iova, length, access);
		rivet_region_open(&mr->region, to_rivet_pd(ibpd));
	}
	rivet_backing_release(&other);
	return err ? ERR_PTR(err) : NULL;
}

static int rivet_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct rivet_mr *mr = to_rivet_mr(ibmr);

	if (!rivet_region_bar_windows(&mr->region))
		return -EBUSY;
	rivet_program_check_exit(ibmr->uobject);
	rivet_region_revoke(&mr->region);
	mr_free(mr);
	return 0;
}

const struct ib_device_ops rivet_mr_ops = {
	.dereg_mr = rivet_dereg_mr,
	.get_dma_mr = rivet_get_dma_mr,
	.reg_user_mr = rivet_reg_user_mr,
	.reg_user_mr_dmabuf = rivet_reg_dmabuf_mr,
	.rereg_user_mr = rivet_rereg_user_mr,
};
