// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Protection domains, and the XRC domains through which peers name SRQs. */
#include "objects/memory/region.h"
#include "verbs/device.h"
#include "verbs/udata.h"

static int rivet_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct rivet_device *dev = to_rivet_device(ibpd->device);
	struct rivet_pd *pd = to_rivet_pd(ibpd);

	pd->keys = &dev->keys;
	pd->id = atomic_inc_return(&dev->last_pd_id);
	return rivet_verb_fault(ibpd->device, RIVET_VERB_ALLOC_PD, 0) ?: rivet_udata_none(udata) ?:
	       rivet_resource_get(ibpd->device, RIVET_RES_PD, &ibpd->res);
}

static int rivet_dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	rivet_resource_put(ibpd->device, RIVET_RES_PD, &ibpd->res);
	return 0;
}

static int rivet_alloc_xrcd(struct ib_xrcd *ibxrcd, struct ib_udata *udata)
{
	struct rivet_program *program = &to_rivet_xrcd(ibxrcd)->program;
	int err;

	err = rivet_verb_fault(ibxrcd->device, RIVET_VERB_OPEN_XRCD, 0) ?:
	      rivet_udata_none(udata) ?: rivet_resource_get(ibxrcd->device, RIVET_RES_XRCD, NULL);
	if (err)
		return err;

	*program = *rivet_program_of(rivet_udata_context(udata));
	rivet_workers_get(program->workers);
	program->watch = NULL;
	return 0;
}

static int rivet_dealloc_xrcd(struct ib_xrcd *ibxrcd, struct ib_udata *udata)
{
	rivet_workers_put(to_rivet_xrcd(ibxrcd)->program.workers);
	rivet_resource_put(ibxrcd->device, RIVET_RES_XRCD, NULL);
	return 0;
}

const struct ib_device_ops rivet_domain_ops = {
	.alloc_pd = rivet_alloc_pd,
	.alloc_xrcd = rivet_alloc_xrcd,
	.dealloc_pd = rivet_dealloc_pd,
	.dealloc_xrcd = rivet_dealloc_xrcd,

	INIT_RDMA_OBJ_SIZE(ib_pd, rivet_pd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_xrcd, rivet_xrcd, ibxrcd),
};
