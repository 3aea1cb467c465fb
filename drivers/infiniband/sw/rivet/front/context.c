// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A program's context, and the version handshake. */
#include <linux/sched/task.h>

#include "base/shm.h"
#include "front/device.h"
#include "front/udata.h"

/* The oldest provider that works with this module. */
#define RIVET_OLDEST_ABI 1

static int handshake(struct ib_ucontext *ibuc, struct ib_udata *udata)
{
	static const struct rivet_alloc_context_resp resp = {
		.abi_version = RIVET_ABI_VERSION,
		.max_qp = RIVET_MAX_QP,
		.max_wr = RIVET_MAX_WR,
		.max_sge = RIVET_MAX_SGE,
		.max_inline = RIVET_MAX_INLINE,
		.max_cqe = RIVET_MAX_CQE,
	};
	struct rivet_alloc_context_req req;
	int err;

	/* A newer provider's request may be longer, so the version comes first. */
	if (udata->inlen < sizeof(req))
		return -EINVAL;
	err = ib_copy_from_udata(&req, udata, sizeof(req));
	if (err)
		return err;
	if (req.abi_version < RIVET_OLDEST_ABI ||
	    req.abi_version > RIVET_ABI_VERSION) {
		ibdev_warn_ratelimited(ibuc->device,
				       "the provider has ABI version %u; this module takes %u to %u\n",
				       req.abi_version, RIVET_OLDEST_ABI,
				       RIVET_ABI_VERSION);
		/* The core keeps EPROTONOSUPPORT for itself, and warns of it. */
		return -EPROTO;
	}
	if (req.flags & ~RIVET_CONTEXT_POLL || req.reserved ||
	    !rivet_udata_ends_at(udata, sizeof(req)))
		return -EOPNOTSUPP;

	if (req.flags & RIVET_CONTEXT_POLL) {
		err = rivet_poller_start(&to_rivet_device(ibuc->device)->poller);
		if (err)
			return err;
		to_rivet_context(ibuc)->polling = true;
	}
	return rivet_udata_write(udata, &resp, sizeof(resp));
}

static int rivet_alloc_ucontext(struct ib_ucontext *ibuc, struct ib_udata *udata)
{
	int err = handshake(ibuc, udata);

	/*
	 * After a refusal the core's ioctl frees the context and keeps its hold
	 * on the task, so any user could leak tasks by asking for a wrong version.
	 */
	if (err && ibuc->res.task) {
		put_task_struct(ibuc->res.task);
		ibuc->res.task = NULL;
	}
	return err;
}

/*
 * The core has destroyed the context's objects by now, and mapped rings stay
 * valid without them. The core lets a device go under a running program only if
 * it has a disassociate_ucontext operation.
 */
static void rivet_release_ucontext(struct ib_ucontext *ibuc)
{
}

const struct ib_device_ops rivet_context_ops = {
	.alloc_ucontext = rivet_alloc_ucontext,
	.dealloc_ucontext = rivet_release_ucontext,
	.disassociate_ucontext = rivet_release_ucontext,
	.mmap = rivet_shm_mmap,
	.mmap_free = rivet_shm_release,

	INIT_RDMA_OBJ_SIZE(ib_ucontext, rivet_context, ibucontext),
};
