/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Reading and writing the driver data of a uverbs command. The structures may grow at their
 * ends. So request bytes that this module does not know must be zero, and response bytes
 * that it does not know are set to zero.
 */
#ifndef RIVET_UDATA_H
#define RIVET_UDATA_H

#include <linux/uaccess.h>
#include <rdma/uverbs_ioctl.h>

#include "base/shm.h"

/*
 * The calling program's context, or NULL for a kernel consumer. Use it to tell who owns an
 * object's rings, never to decide whether their contents can be trusted.
 */
static inline struct ib_ucontext *rivet_udata_context(struct ib_udata *udata)
{
	return udata ? container_of(udata, struct uverbs_attr_bundle,
				    driver_udata)->context : NULL;
}

/* Whether the request holds only zeros behind its first @size bytes. */
static inline bool rivet_udata_ends_at(struct ib_udata *udata, size_t size)
{
	return !udata || udata->inlen <= size ||
	       ib_is_udata_cleared(udata, size, udata->inlen - size);
}

/* Reads a request of @size bytes. If the provider sent fewer, the rest of @req is zero. */
static inline int rivet_udata_read(struct ib_udata *udata, void *req, size_t size)
{
	memset(req, 0, size);
	if (!udata || !udata->inlen)
		return 0;
	if (!rivet_udata_ends_at(udata, size))
		return -EOPNOTSUPP;
	return ib_copy_from_udata(req, udata, min(size, udata->inlen));
}

/*
 * Reads the request of a verb that creates rings, and sets @source to where their memory
 * comes from. The request must begin with a struct rivet_ring_memory.
 */
static inline int rivet_udata_source(struct ib_udata *udata, void *req, size_t size,
				     struct rivet_shm_source *source)
{
	int err = rivet_udata_read(udata, req, size);

	source->context = rivet_udata_context(udata);
	source->given = *(struct rivet_ring_memory *)req;
	return err;
}

static inline int rivet_udata_write(struct ib_udata *udata, const void *resp,
				    size_t size)
{
	if (!udata)
		return 0;
	if (udata->outlen < size)
		return -EINVAL;
	if ((size && copy_to_user(udata->outbuf, resp, size)) ||
	    (udata->outlen > size &&
	     clear_user(udata->outbuf + size, udata->outlen - size)))
		return -EFAULT;
	return 0;
}

static inline int rivet_udata_no_request(struct ib_udata *udata)
{
	return rivet_udata_ends_at(udata, 0) ? 0 : -EOPNOTSUPP;
}

/* For a verb that has neither a request nor a response of rivet's own. */
static inline int rivet_udata_none(struct ib_udata *udata)
{
	return rivet_udata_no_request(udata) ?: rivet_udata_write(udata, NULL, 0);
}

#endif
