// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Protection, parent, thread and XRC domains. Protection and XRC domains are kernel
 * objects; parent and thread domains exist only in the provider.
 */
#include "rivet.h"

/*
 * Newer rdma-core headers name this bit ALLOW_CC_UNPROTECTED_ALLOC. It permits a provider
 * to allocate unprotected memory, which rivet never needs, so it is accepted and ignored.
 */
#define PARENT_MAY_UNPROTECT (1 << 2)

#define PARENT_ATTRS (IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | \
		      IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT | PARENT_MAY_UNPROTECT)

static struct rivet_td *to_td(struct ibv_td *td)
{
	return (struct rivet_td *)td;
}

struct ibv_pd *rivet_alloc_pd(struct ibv_context *context)
{
	struct rivet_pd *pd = calloc(1, sizeof(*pd));
	struct ib_uverbs_alloc_pd_resp resp;
	uint64_t cmd[IBV_CMD_WORDS(alloc_pd)];
	int err;

	if (!pd)
		return NULL;

	err = ibv_cmd_alloc_pd(context, &pd->ibv, cmd, sizeof(cmd), &resp, sizeof(resp));
	return err ? rivet_fail(pd, err) : &pd->ibv;
}

static struct rivet_pd *view_of(struct ibv_context *context, uint32_t handle)
{
	struct rivet_pd *pd = calloc(1, sizeof(*pd));

	if (pd)
		pd->ibv = (struct ibv_pd){ .context = context, .handle = handle };
	return pd;
}

struct ibv_pd *rivet_alloc_parent_domain(struct ibv_context *context,
					 struct ibv_parent_domain_init_attr *attr)
{
	bool allocates = attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
	struct rivet_pd *pd;

	if ((attr->comp_mask & ~PARENT_ATTRS) ||
	    !attr->pd || attr->pd->context != context || to_pd(attr->pd)->base ||
	    (attr->td && attr->td->context != context) ||
	    (allocates && !(attr->alloc && attr->free)))
		return rivet_fail(NULL, EINVAL);
	pd = view_of(context, attr->pd->handle);
	if (!pd)
		return NULL;

	pd->base = to_pd(attr->pd);
	pd->base->users++;
	pd->parent.td = attr->td;
	if (attr->td)
		to_td(attr->td)->users++;
	if (allocates) {
		pd->parent.alloc = attr->alloc;
		pd->parent.free = attr->free;
	}
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		pd->parent.pd_context = attr->pd_context;
	return &pd->ibv;
}

int rivet_dealloc_pd(struct ibv_pd *ibpd)
{
	struct rivet_pd *pd = to_pd(ibpd);
	int err = pd->users ? EBUSY : pd->base ? 0 : ibv_cmd_dealloc_pd(ibpd);

	if (err)
		return err;

	if (pd->base)
		pd->base->users--;
	if (pd->parent.td)
		to_td(pd->parent.td)->users--;
	free(pd);
	return 0;
}

struct ibv_pd *rivet_import_pd(struct ibv_context *context, uint32_t handle)
{
	struct ib_uverbs_attr attr = rivet_attr(RIVET_ATTR_HANDLE, handle, 0);
	int err = rivet_call(context, RIVET_OBJECT_CONTEXT, RIVET_METHOD_CONTEXT_HAS_PD, &attr, 1);

	return err ? rivet_fail(NULL, err) : (struct ibv_pd *)view_of(context, handle);
}

void rivet_unimport_pd(struct ibv_pd *ibpd)
{
	free(ibpd);
}

/*
 * If @ibpd is a parent domain, returns it with a reference for a new queue, so that it
 * cannot be deallocated while the queue may need its allocator. Returns NULL otherwise.
 */
struct rivet_pd *rivet_parent_get(struct ibv_pd *ibpd)
{
	if (!ibpd || !to_pd(ibpd)->base)
		return NULL;
	to_pd(ibpd)->users++;
	return to_pd(ibpd);
}

void rivet_parent_put(struct rivet_pd *pd)
{
	if (pd)
		pd->users--;
}

struct ibv_td *rivet_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct rivet_td *td;

	if (attr->comp_mask)
		return rivet_fail(NULL, EINVAL);
	td = calloc(1, sizeof(*td));
	if (!td)
		return NULL;
	td->ibv.context = context;
	return &td->ibv;
}

int rivet_dealloc_td(struct ibv_td *ibtd)
{
	if (to_td(ibtd)->users)
		return EBUSY;
	free(ibtd);
	return 0;
}

struct ibv_xrcd *rivet_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct verbs_xrcd *xrcd = calloc(1, sizeof(*xrcd));
	struct ib_uverbs_open_xrcd_resp resp;
	uint64_t cmd[IBV_CMD_WORDS(open_xrcd)];
	int err;

	if (!xrcd)
		return NULL;

	err = ibv_cmd_open_xrcd(context, xrcd, sizeof(*xrcd), attr, cmd, sizeof(cmd), &resp,
				sizeof(resp));
	return err ? rivet_fail(xrcd, err) : &xrcd->xrcd;
}

int rivet_close_xrcd(struct ibv_xrcd *xrcd)
{
	int err = ibv_cmd_close_xrcd((struct verbs_xrcd *)xrcd);

	if (!err)
		free(xrcd);
	return err;
}
