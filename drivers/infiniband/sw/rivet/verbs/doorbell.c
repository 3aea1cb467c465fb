// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The doorbell: a file descriptor whose main ioctl runs a send queue. It avoids the parsing
 * and locking of a uverbs command, which cost more than sending a small message.
 */
#include <linux/module.h>
#include <rdma/uverbs_std_types.h>

#include "qp/qp.h"
#include "verbs/device.h"

#define UVERBS_MODULE_NAME rivet
#include <rdma/uverbs_named_ioctl.h>

/*
 * Runs QP @qpn's send queue for one slice, in a section. Returns an enum rivet_progress, or
 * a negative errno. If work remains after RIVET_TURN slices, it hands the QP to its
 * workers, and sets *@workers to them with a reference.
 */
static int run_slice(struct rivet_doorbell *bell, u32 qpn, int slice,
		     struct rivet_workers **workers)
{
	struct rivet_port *port = rcu_dereference(bell->port);
	enum rivet_progress progress;
	struct rivet_qp *qp;

	if (unlikely(!port))
		return -EIO;
	qp = rivet_qp_find(port, qpn);
	if (unlikely(!qp || qp->context != bell->context))
		return -EINVAL;

	if (!slice)
		rivet_count(READ_ONCE(qp->counters), RIVET_C_doorbells);
	rivet_task_refill_credit(&qp->task);
	progress = rivet_requester_run(&qp->task, RIVET_SLICE, false);
	if (slice == RIVET_TURN - 1 && progress == RIVET_MORE) {
		rivet_task_kick(&qp->task);
		*workers = rivet_workers_get(qp->task.workers);
	}
	if (qp->poller)
		rivet_poller_watch(qp->poller, &qp->task);
	return progress;
}

/*
 * Works like rivet_task_run(). But the doorbell holds no reference to the QP, which may be
 * destroyed between two sections, so each slice looks it up again.
 */
static long doorbell_ioctl(struct file *file, unsigned int cmd,
			   unsigned long qpn)
{
	struct rivet_doorbell *bell =
		container_of(file->private_data, struct rivet_doorbell, uobj);
	struct rivet_workers *workers = NULL;
	int slice = 0;
	int ret;

	if (unlikely(cmd != RIVET_IOCTL_DOORBELL))
		return rivet_diagnostic_ioctl(bell, cmd, (void __user *)qpn);
	if (unlikely(qpn > RIVET_QPN_MASK))
		return -EINVAL;

	for (;;) {
		rivet_section_enter();
		ret = run_slice(bell, qpn, slice++, &workers);
		rivet_section_exit();
		if (likely(ret != RIVET_MORE))
			return min(ret, 0);
		if (workers)
			break;
		cond_resched();
	}

	/*
	 * The context may have no worker thread left, if the process that had its threads
	 * has exited. Start one in this process then.
	 */
	rivet_workers_ensure_thread(workers);
	rivet_workers_put(workers);
	return 0;
}

/* Maps the page that tells whether a fault rule may make a post fail. */
static int doorbell_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (!IS_ENABLED(CONFIG_RDMA_RIVET_FAULT))
		return -ENODEV;
	if (vma->vm_pgoff || vma_pages(vma) != 1 || (vma->vm_flags & (VM_WRITE | VM_EXEC)))
		return -EINVAL;

	vm_flags_clear(vma, VM_MAYWRITE | VM_MAYEXEC);
	vm_flags_set(vma, VM_DONTEXPAND);
	return vm_insert_page(vma, vma->vm_start, rivet_fault_post_page());
}

static const struct file_operations doorbell_fops = {
	.owner = THIS_MODULE,
	.mmap = doorbell_mmap,
	.unlocked_ioctl = doorbell_ioctl,
	.compat_ioctl = doorbell_ioctl,
	.release = uverbs_uobject_fd_release,
};

static void doorbell_revoke(struct ib_uobject *uobj, enum rdma_remove_reason why)
{
	struct rivet_doorbell *bell =
		container_of(uobj, struct rivet_doorbell, uobj);

	RCU_INIT_POINTER(bell->port, NULL);
	rivet_wait_sections();
}

static int UVERBS_HANDLER(RIVET_METHOD_DOORBELL_OPEN)(struct uverbs_attr_bundle *attrs)
{
	struct ib_uobject *uobj =
		uverbs_attr_get_uobject(attrs, RIVET_ATTR_DOORBELL_FD);
	struct rivet_doorbell *bell =
		container_of(uobj, struct rivet_doorbell, uobj);
	const struct rivet_watch *watch = to_rivet_context(uobj->context)->program.watch;

	bell->context = uobj->context;
	bell->watch_id = watch ? watch->id : 0;
	strscpy(bell->device, to_rivet_port(uobj->context->device)->name, sizeof(bell->device));
	rcu_assign_pointer(bell->port,
			   &to_rivet_device(uobj->context->device)->port);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(RIVET_METHOD_DOORBELL_OPEN,
			    UVERBS_ATTR_FD(RIVET_ATTR_DOORBELL_FD,
					   RIVET_OBJECT_DOORBELL,
					   UVERBS_ACCESS_NEW, UA_MANDATORY));

DECLARE_UVERBS_NAMED_OBJECT(RIVET_OBJECT_DOORBELL,
			    UVERBS_TYPE_ALLOC_FD(sizeof(struct rivet_doorbell),
						 doorbell_revoke, &doorbell_fops,
						 "[rivet-doorbell]", O_RDWR),
			    &UVERBS_METHOD(RIVET_METHOD_DOORBELL_OPEN));

const struct uapi_definition rivet_doorbell_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(RIVET_OBJECT_DOORBELL),
	{}
};
