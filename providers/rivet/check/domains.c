// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wraps the verbs of all kinds of domain, of device memory, and of imports. */
#include <fcntl.h>

#include "check/check.h"

static void track(struct verb *verb, const void *address, const char *kind, uint32_t number)
{
	rivet_track(verb, &(struct object){ .address = address, .kind = kind, .number = number });
}

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = rivet_alloc_pd(context);
	struct verb verb;

	if (!verb_created(&verb, context, "ibv_alloc_pd", pd))
		return pd;
	if (pd)
		track(&verb, pd, "PD", pd->handle);
	else
		rivet_refuse_count(&verb, "PDs", "max_pd",
				   rivet_verb_device(&verb).orig_attr.max_pd);
	rivet_verb_end(&verb);
	return pd;
}

static void explain_parent(struct verb *verb, const struct ibv_parent_domain_init_attr *attr)
{
	if (!attr->pd || attr->pd->context != verb->context || to_pd(attr->pd)->base)
		rivet_refuse(verb, "bad-argument",
			     "attr->pd must be a PD of this context, and no parent domain");
	else if (attr->td && attr->td->context != verb->context)
		rivet_refuse(verb, "bad-argument", "attr->td is of another context");
	else if (verb->err == EINVAL)
		rivet_refuse(verb, "bad-argument",
			     "attr->comp_mask has an unknown bit, or names allocators that are NULL");
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	struct ibv_pd *pd = rivet_alloc_parent_domain(context, attr);
	struct verb verb;

	if (!verb_created(&verb, context, "ibv_alloc_parent_domain", pd))
		return pd;
	rivet_verb_arguments(&verb, "td=%p, comp_mask=%#x", attr->td, attr->comp_mask);
	if (pd)
		rivet_track(&verb, &(struct object){ .address = pd, .kind = "parent domain",
			    .number = pd->handle, .uses = { attr->pd, attr->td } });
	else
		explain_parent(&verb, attr);
	rivet_verb_end(&verb);
	return pd;
}

static int dealloc_pd(struct ibv_pd *pd)
{
	struct ibv_context *context = pd->context;
	struct object *object = rivet_untrack(context, pd);
	int err = rivet_dealloc_pd(pd);
	struct verb verb;

	if (!verb_returned(&verb, context, "ibv_dealloc_pd", err))
		return err;
	rivet_refuse_in_use(&verb, "PD", pd,
			    "a QP, an SRQ, a region, a window, an address handle or a parent domain");
	rivet_verb_destroyed(&verb, object);
	return err;
}

static void explain_import(struct verb *verb, const char *kind, uint32_t handle)
{
	rivet_verb_arguments(verb, "handle=%u", handle);
	if (verb->err == EINVAL || verb->err == ENOENT)
		rivet_refuse(verb, "bad-argument", "the context has no %s with the handle %u", kind,
			     handle);
}

static struct ibv_pd *import_pd(struct ibv_context *context, uint32_t handle)
{
	struct ibv_pd *pd = rivet_import_pd(context, handle);
	struct verb verb;

	if (!verb_created(&verb, context, "ibv_import_pd", pd))
		return pd;
	explain_import(&verb, "PD", handle);
	if (pd)
		track(&verb, pd, "PD", handle);
	rivet_verb_end(&verb);
	return pd;
}

static void unimport_pd(struct ibv_pd *pd)
{
	free(rivet_untrack(pd->context, pd));
	rivet_unimport_pd(pd);
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct ibv_td *td = rivet_alloc_td(context, attr);
	struct verb verb;

	if (!verb_created(&verb, context, "ibv_alloc_td", td))
		return td;
	if (td)
		snprintf(verb.result, sizeof(verb.result), "%p", td);
	else if (attr->comp_mask)
		rivet_refuse(&verb, "bad-argument", "init_attr->comp_mask must be 0");
	rivet_verb_end(&verb);
	return td;
}

static int dealloc_td(struct ibv_td *td)
{
	struct ibv_context *context = td->context;
	int err = rivet_dealloc_td(td);
	struct verb verb;

	if (!verb_returned(&verb, context, "ibv_dealloc_td", err))
		return err;
	rivet_refuse_in_use(&verb, "thread domain", td, "a parent domain");
	rivet_verb_end(&verb);
	return err;
}

static void explain_xrcd(struct verb *verb, const struct ibv_xrcd_init_attr *attr)
{
	const uint32_t both = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS;

	if (!(rivet_verb_device(verb).orig_attr.device_cap_flags & IBV_DEVICE_XRC)) {
		rivet_refuse(verb, "unsupported", "the device has no XRC");
	} else if (attr->comp_mask != both) {
		rivet_refuse(verb, "bad-argument",
			     "comp_mask must be IBV_XRCD_INIT_ATTR_FD|IBV_XRCD_INIT_ATTR_OFLAGS");
	} else if (verb->err == EBADF) {
		rivet_refuse(verb, "bad-argument", "fd is %d, which is not open", attr->fd);
	} else if (verb->err == EAGAIN || verb->err == EINVAL) {
		/* Processes find out in this way which of them is the first. */
		verb->flags = RIVET_NOTE_UNSURE;
		rivet_refuse(verb, "bad-argument", "%s", attr->oflags & O_CREAT ?
			     "oflags has O_EXCL, and the file has an XRC domain already" :
			     "oflags lacks O_CREAT, and the file has no XRC domain yet");
	}
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct ibv_xrcd *xrcd = rivet_open_xrcd(context, attr);
	struct verb verb;

	if (!verb_created(&verb, context, "ibv_open_xrcd", xrcd))
		return xrcd;
	rivet_verb_arguments(&verb, "fd=%d, oflags=%#x", attr->fd, attr->oflags);
	if (xrcd) {
		track(&verb, xrcd, "XRC domain", ((struct verbs_xrcd *)xrcd)->handle);
		rivet_verb_needs(&verb, "xrc", 1);
	} else {
		explain_xrcd(&verb, attr);
	}
	rivet_verb_end(&verb);
	return xrcd;
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
	struct ibv_context *context = xrcd->context;
	struct object *object = rivet_untrack(context, xrcd);
	int err = rivet_close_xrcd(xrcd);
	struct verb verb;

	if (!verb_returned(&verb, context, "ibv_close_xrcd", err))
		return err;
	rivet_refuse_in_use(&verb, "XRC domain", xrcd, "a QP or an SRQ");
	rivet_verb_destroyed(&verb, object);
	return err;
}

static void explain_dm(struct verb *verb, const struct ibv_alloc_dm_attr *attr)
{
	uint64_t most = rivet_verb_device(verb).max_dm_size;

	if (attr->comp_mask || !attr->length)
		rivet_refuse(verb, "bad-argument", "attr->comp_mask must be 0, and length not 0");
	else if (!most || !rivet_refuse_over(verb, "attr->length", attr->length,
					     "the device's max_dm_size", most))
		rivet_refuse_count(verb, "bytes of device memory", "max_dm_size", most);
	if (verb->err == EINVAL)
		rivet_refuse(verb, "bad-argument", "attr->log_align_req is %u, which is too large",
			     attr->log_align_req);
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	struct ibv_dm *dm = rivet_alloc_dm(context, attr);
	struct verb verb;

	if (!verb_created(&verb, context, "ibv_alloc_dm", dm))
		return dm;
	rivet_verb_arguments(&verb, "length=%zu, log_align_req=%u", attr->length,
			     attr->log_align_req);
	if (dm) {
		track(&verb, dm, "DM", dm->handle);
		rivet_verb_needs(&verb, "max_dm_size", attr->length);
	} else {
		explain_dm(&verb, attr);
	}
	rivet_verb_end(&verb);
	return dm;
}

static int free_dm(struct ibv_dm *dm)
{
	struct ibv_context *context = dm->context;
	struct object *object = rivet_untrack(context, dm);
	int err = rivet_free_dm(dm);
	struct verb verb;

	if (!verb_returned(&verb, context, "ibv_free_dm", err))
		return err;
	rivet_refuse_in_use(&verb, "device memory", dm, "a region");
	rivet_verb_destroyed(&verb, object);
	return err;
}

static struct ibv_dm *import_dm(struct ibv_context *context, uint32_t handle)
{
	struct ibv_dm *dm = rivet_import_dm(context, handle);
	struct verb verb;

	if (!verb_created(&verb, context, "ibv_import_dm", dm))
		return dm;
	explain_import(&verb, "device memory", handle);
	if (dm)
		track(&verb, dm, "DM", handle);
	rivet_verb_end(&verb);
	return dm;
}

static void unimport_dm(struct ibv_dm *dm)
{
	free(rivet_untrack(dm->context, dm));
	rivet_unimport_dm(dm);
}

static struct ibv_mr *import_mr(struct ibv_pd *pd, uint32_t handle)
{
	struct ibv_mr *mr = rivet_import_mr(pd, handle);
	struct verb verb;

	if (!verb_created(&verb, pd->context, "ibv_import_mr", mr))
		return mr;
	explain_import(&verb, "region", handle);
	if (mr)
		track(&verb, mr, "MR", handle);
	rivet_verb_end(&verb);
	return mr;
}

static void unimport_mr(struct ibv_mr *mr)
{
	free(rivet_untrack(mr->context, mr));
	rivet_unimport_mr(mr);
}

const struct verbs_context_ops rivet_checked_domains = {
	.alloc_dm = alloc_dm,
	.alloc_parent_domain = alloc_parent_domain,
	.alloc_pd = alloc_pd,
	.alloc_td = alloc_td,
	.close_xrcd = close_xrcd,
	.dealloc_pd = dealloc_pd,
	.dealloc_td = dealloc_td,
	.free_dm = free_dm,
	.import_dm = import_dm,
	.import_mr = import_mr,
	.import_pd = import_pd,
	.open_xrcd = open_xrcd,
	.unimport_dm = unimport_dm,
	.unimport_mr = unimport_mr,
	.unimport_pd = unimport_pd,
};
