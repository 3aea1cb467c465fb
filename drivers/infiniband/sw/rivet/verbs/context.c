// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A program's context: opening it with the ABI version handshake, and importing it into
 * another process.
 */
#include <linux/sched/task.h>
#include <rdma/uverbs_std_types.h>

#include "base/shm.h"
#include "qp/report.h"
#include "verbs/device.h"
#include "verbs/udata.h"

#define UVERBS_MODULE_NAME rivet
#include <rdma/uverbs_named_ioctl.h>

/* The oldest provider that works with this module. */
#define RIVET_OLDEST_ABI 1

/*
 * The limits that the provider is told. It uses the same maxima for the rings of QPs and
 * SRQs, so those are rivet's own, and the kernel enforces a model's lower limits. The
 * inline limit is the model's, because the provider asks for inline room even if the
 * program does not.
 */
static struct rivet_alloc_context_resp describe(struct ib_ucontext *ibuc)
{
	const struct rivet_limits *limits = &to_rivet_port(ibuc->device)->limits;
	const struct rivet_watch *watch = to_rivet_context(ibuc)->program.watch;

	return (struct rivet_alloc_context_resp){
		.abi_version = RIVET_ABI_VERSION,
		.max_qp = RIVET_MAX_QP,
		.max_wr = RIVET_MAX_WR,
		.max_sge = RIVET_MAX_SGE,
		.max_inline = limits->max_inline_data,
		.max_cqe = RIVET_MAX_CQE,
		.max_sge_rd = limits->max_sge_rd,
		.send_errno = limits->send_errno,
		.recv_errno = limits->recv_errno,
		.min_inline = min(limits->min_inline_data, limits->max_inline_data),
		.watch_flags = watch ? watch->flags : 0,
	};
}

/* Tells @watch that the current process has opened a device, and escapes some or all checks. */
static void report_unwatched(struct rivet_watch *watch, struct ib_device *ibdev)
{
	struct rivet_watch_record *record;
	struct rivet_owner owner;

	record = rivet_watch_begin(watch, to_rivet_port(ibdev), RIVET_RECORD_UNWATCHED, 0);
	if (record) {
		rivet_owner_of_current(&owner);
		rivet_watch_sign(record, &owner);
		rivet_watch_add(watch, record);
	}
}

/* Returns the watch on the current process with a reference, or NULL. */
struct rivet_watch *rivet_current_watch(struct ib_device *ibdev)
{
	struct rivet_watch *watch;

	rcu_read_lock();
	watch = rivet_watch_above();
	if (watch && !rivet_watch_may_see(watch)) {
		report_unwatched(watch, ibdev);
		watch = NULL;
	}
	rivet_watch_get(watch);
	rcu_read_unlock();
	return watch;
}

static int handshake(struct ib_ucontext *ibuc, struct ib_udata *udata)
{
	struct rivet_alloc_context_resp limits = describe(ibuc);
	struct rivet_alloc_context_req req;
	int err;

	/*
	 * A newer provider's request may be longer. Check the version before the trailing
	 * bytes, so that such a provider is told of the version mismatch.
	 */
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
		/* Not EPROTONOSUPPORT: the RDMA core warns if a driver returns that. */
		return -EPROTO;
	}
	if (req.flags & ~RIVET_CONTEXT_POLL || req.reserved ||
	    !rivet_udata_ends_at(udata, sizeof(req)))
		return -EOPNOTSUPP;

	/* The provider of ABI version 1 checks nothing. */
	if (req.abi_version == 1 && limits.watch_flags)
		report_unwatched(to_rivet_context(ibuc)->program.watch, ibuc->device);

	if (req.flags & RIVET_CONTEXT_POLL) {
		struct rivet_poller *poller = rivet_poller_create(rivet_requester_poll);

		if (IS_ERR(poller))
			return PTR_ERR(poller);
		to_rivet_context(ibuc)->poller = poller;
	}
	return rivet_udata_write(udata, &limits,
				 req.abi_version > 1 ? sizeof(limits) :
				 offsetofend(typeof(limits), max_cqe));
}

/* @ibuc is NULL for a kernel consumer. */
const struct rivet_program *rivet_program_of(struct ib_ucontext *ibuc)
{
	static const struct rivet_program kernel;

	return ibuc ? &to_rivet_context(ibuc)->program : &kernel;
}

/* The network namespaces whose addresses an object may use, if the calling thread creates it. */
struct rivet_nets rivet_program_nets(const struct rivet_program *program)
{
	return (struct rivet_nets){
		.own = program->net_cookie ? current->nsproxy->net_ns->net_cookie : 0,
		.opened_in = program->net_cookie,
	};
}

/* Returns the program's workers with a reference, after starting a thread if they have none. */
struct rivet_workers *rivet_program_workers(const struct rivet_program *program)
{
	if (program->workers)
		rivet_workers_ensure_thread(program->workers);
	return rivet_workers_get(program->workers);
}

/* Called before a key is revoked. @uobj is its region's or window's, and NULL in the kernel. */
void rivet_program_check_exit(const struct ib_uobject *uobj)
{
	struct rivet_context *context;

	if (!uobj || !(current->flags & PF_EXITING))
		return;

	context = to_rivet_context(uobj->context);
	if (!context->exiting)
		rivet_qps_report_exit(to_rivet_port(uobj->context->device), uobj->context);
	context->exiting = true;
}

static void rivet_dealloc_ucontext(struct ib_ucontext *ibuc)
{
	struct rivet_context *context = to_rivet_context(ibuc);

	if (context->poller)
		rivet_poller_close(context->poller);
	rivet_workers_put(context->program.workers);
	rivet_watch_put(context->program.watch);
	rivet_resource_put(ibuc->device, RIVET_RES_CONTEXT, NULL);
}

/*
 * Counts the context before the handshake. A counted context keeps the device's model from
 * changing, so the limits that the provider receives stay true.
 */
static int open_context(struct ib_ucontext *ibuc, struct ib_udata *udata)
{
	struct rivet_program *program = &to_rivet_context(ibuc)->program;
	int err = rivet_resource_get(ibuc->device, RIVET_RES_CONTEXT, NULL);

	if (err)
		return err;
	program->net_cookie = current->nsproxy->net_ns->net_cookie;
	program->watch = rivet_current_watch(ibuc->device);
	program->workers = rivet_workers_create();
	err = program->workers ? handshake(ibuc, udata) : -ENOMEM;
	if (err)
		rivet_dealloc_ucontext(ibuc);
	return err;
}

static int rivet_alloc_ucontext(struct ib_ucontext *ibuc, struct ib_udata *udata)
{
	int err = rivet_verb_fault(ibuc->device, RIVET_VERB_OPEN_DEVICE, 0) ?:
		  open_context(ibuc, udata);

	/*
	 * If this function fails, the RDMA core's ioctl path frees the context without
	 * dropping the reference to the task in ibuc->res. Drop it here, or any user could
	 * leak tasks by asking for a wrong ABI version.
	 */
	if (err && ibuc->res.task) {
		put_task_struct(ibuc->res.task);
		ibuc->res.task = NULL;
	}
	return err;
}

/*
 * The RDMA core removes a device under a running program only if the driver has this
 * operation. There is nothing to do: the core has destroyed the context's objects by now,
 * and mapped rings stay valid without them.
 */
static void rivet_disassociate_ucontext(struct ib_ucontext *ibuc)
{
}

/* The core lets a context be imported only if it has this operation. */
static int rivet_query_ucontext(struct ib_ucontext *ibuc, struct uverbs_attr_bundle *attrs)
{
	return 0;
}

const struct ib_device_ops rivet_context_ops = {
	.alloc_ucontext = rivet_alloc_ucontext,
	.dealloc_ucontext = rivet_dealloc_ucontext,
	.disassociate_ucontext = rivet_disassociate_ucontext,
	.mmap = rivet_shm_mmap,
	.mmap_free = rivet_shm_release,
	.query_ucontext = rivet_query_ucontext,

	INIT_RDMA_OBJ_SIZE(ib_ucontext, rivet_context, ibucontext),
};

/* A process that imports a context has missed the handshake, and gets the limits here. */
static int UVERBS_HANDLER(RIVET_METHOD_CONTEXT_QUERY)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *ibuc = ib_uverbs_get_ucontext(attrs);
	struct rivet_alloc_context_resp limits;

	if (IS_ERR(ibuc))
		return PTR_ERR(ibuc);
	limits = describe(ibuc);
	return uverbs_copy_to_struct_or_zero(attrs, RIVET_ATTR_RESP, &limits, sizeof(limits));
}

/*
 * Lets ibv_import_pd() validate a handle. The RDMA core's lookup of the handle is the whole
 * check, and fails the call before it gets here.
 */
static int UVERBS_HANDLER(RIVET_METHOD_CONTEXT_HAS_PD)(struct uverbs_attr_bundle *attrs)
{
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(RIVET_METHOD_CONTEXT_QUERY,
			    UVERBS_ATTR_PTR_OUT(RIVET_ATTR_RESP,
						UVERBS_ATTR_STRUCT(struct rivet_alloc_context_resp,
								   max_cqe),
						UA_MANDATORY));

DECLARE_UVERBS_NAMED_METHOD(RIVET_METHOD_CONTEXT_HAS_PD,
			    UVERBS_ATTR_IDR(RIVET_ATTR_HANDLE, UVERBS_OBJECT_PD,
					    UVERBS_ACCESS_READ, UA_MANDATORY));

DECLARE_UVERBS_GLOBAL_METHODS(RIVET_OBJECT_CONTEXT,
			      &UVERBS_METHOD(RIVET_METHOD_CONTEXT_QUERY),
			      &UVERBS_METHOD(RIVET_METHOD_CONTEXT_HAS_PD));

const struct uapi_definition rivet_context_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(RIVET_OBJECT_CONTEXT),
	{}
};
