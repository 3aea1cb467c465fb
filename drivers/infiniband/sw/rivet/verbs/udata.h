/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A command's driver data. A structure may grow at its end: what the kernel
 * does not know must be zero, and what it does not fill reads as zero.
 */
#ifndef RIVET_UDATA_H
#define RIVET_UDATA_H

#include <linux/uaccess.h>
#include <rdma/uverbs_ioctl.h>

#include "base/shm.h"

/* NULL for a kernel consumer. It tells whose rings they are, never trust. */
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

/* What a shorter request lacks is zero. */
static inline int rivet_udata_read(struct ib_udata *udata, void *req, size_t size)
{
	memset(req, 0, size);
	if (!udata || !udata->inlen)
		return 0;
	if (!rivet_udata_ends_at(udata, size))
		return -EOPNOTSUPP;
	return ib_copy_from_udata(req, udata, min(size, udata->inlen));
}

/* Reads the request of a call that creates rings, which begins with struct rivet_ring_memory. */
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

static inline int rivet_udata_none(struct ib_udata *udata)
{
	return rivet_udata_no_request(udata) ?: rivet_udata_write(udata, NULL, 0);
}

#endif
