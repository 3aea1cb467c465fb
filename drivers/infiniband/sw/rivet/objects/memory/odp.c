// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Filling the page table mirror of an on-demand region, and invalidating it for the kernel. */
#include <linux/cred.h>
#include <linux/memcontrol.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "base/engine.h"
#include "base/limits.h"
#include "objects/memory/odp.h"

#define RIVET_FILL_BATCH	64
#define RIVET_CLEAR_BATCH	4096

static u64 clear(struct xa_state *xas, unsigned long last)
{
	u64 count = 0;
	void *entry;

	xas_for_each(xas, entry, last) {
		xas_store(xas, NULL);
		if (++count % RIVET_CLEAR_BATCH)
			continue;
		xas_pause(xas);
		xas_unlock(xas);
		cond_resched();
		xas_lock(xas);
	}
	return count;
}

static bool invalidate(struct mmu_interval_notifier *notifier,
		       const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct rivet_odp *odp = container_of(notifier, struct rivet_odp, notifier);
	XA_STATE(xas, &odp->pages, range->start >> PAGE_SHIFT);
	bool in_use;
	u64 count;

	if (!mmu_notifier_range_blockable(range))
		return false;

	xas_lock(&xas);
	mmu_interval_set_seq(notifier, sequence);
	/*
	 * A concurrent invalidation may have removed these pages and still be waiting for the
	 * sections that use them. Then this one must wait too, even if it removes nothing.
	 */
	in_use = odp->draining++;
	count = clear(&xas, (range->end - 1) >> PAGE_SHIFT);
	xas_unlock(&xas);

	if (count || in_use)
		rivet_wait_users(rivet_group_of(odp), NULL);
	atomic64_add(count, &odp->counts[RIVET_ODP_INVALIDATIONS]);

	xas_lock(&xas);
	odp->draining--;
	xas_unlock(&xas);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = {
	.invalidate = invalidate,
};

/* Creates an empty mirror of a range of the calling process, or returns an error pointer. */
struct rivet_odp *rivet_odp_create(unsigned long start, unsigned long length)
{
	struct rivet_odp *odp = kzalloc(sizeof(*odp), RIVET_GFP);
	int err;

	if (!odp)
		return ERR_PTR(-ENOMEM);

	kref_init(&odp->ref);
	xa_init_flags(&odp->pages, XA_FLAGS_ACCOUNT);
	err = mmu_interval_notifier_insert(&odp->notifier, current->mm, start, length,
					   &notifier_ops);
	if (err) {
		kfree(odp);
		return ERR_PTR(err == -EOVERFLOW ? -EINVAL : err);
	}

	odp->process = get_pid(task_tgid(current));
	odp->user = current_uid();
	odp->limit = TASK_SIZE_MAX >> PAGE_SHIFT;

	/*
	 * Hold the module, so that rmmod fails and does not hang on a page fault that is
	 * blocked.
	 */
	__module_get(THIS_MODULE);
	return odp;
}

static void release(struct kref *ref)
{
	struct rivet_odp *odp = container_of(ref, struct rivet_odp, ref);

	mmu_interval_notifier_remove(&odp->notifier);
	xa_destroy(&odp->pages);
	rivet_workers_put(odp->workers);
	put_pid(odp->process);
	kfree(odp);
	module_put(THIS_MODULE);
}

void rivet_odp_put(struct rivet_odp *odp)
{
	kref_put(&odp->ref, release);
}

/* Drops the region's reference, and makes page faults in progress stop early. */
void rivet_odp_abandon(struct rivet_odp *odp)
{
	if (!odp)
		return;
	WRITE_ONCE(odp->abandoned, true);
	rivet_odp_put(odp);
}

/*
 * Puts the kernel addresses of up to @count pages from @first on into @pages, and returns how
 * many. It stops at a page that is absent, or read-only if @write is set. The addresses are
 * valid until the section ends.
 */
u32 rivet_odp_find(struct rivet_odp *odp, unsigned long first, u32 count, bool write,
		   void **pages)
{
	void *entry;
	u32 i;

	rivet_section_use(rivet_group_of(odp));
	for (i = 0; i < count; i++) {
		entry = xa_load(&odp->pages, first + i);
		if (!entry || xa_pointer_tag(entry) < write)
			break;
		pages[i] = xa_untag_pointer(entry);
	}
	return i;
}

/*
 * Adds @pages to the mirror. Returns 0, -ENOMEM, or -EAGAIN if an invalidation has begun since
 * @sequence was read, so that the pages may no longer be mapped.
 */
static int record(struct rivet_odp *odp, unsigned long sequence, unsigned long first,
		  struct page **pages, int count, u32 flags)
{
	XA_STATE(xas, &odp->pages, first);
	bool write = flags & RIVET_ODP_WRITE;
	int i = 0, added = 0;
	void *old;

	do {
		xas_lock(&xas);
		if (mmu_interval_read_retry(&odp->notifier, sequence))
			xas_set_err(&xas, -EAGAIN);
		while (i < count && !xas_error(&xas)) {
			xas_set(&xas, first + i);
			old = xas_load(&xas);
			if (!old || xa_pointer_tag(old) < write) {
				xas_store(&xas, xa_tag_pointer(page_address(pages[i]), write));
				added += !xas_error(&xas);
			}
			i += !xas_error(&xas);
		}
		xas_unlock(&xas);
	} while (xas_nomem(&xas, GFP_KERNEL | __GFP_NOWARN | __GFP_RETRY_MAYFAIL));

	atomic64_add(added, &odp->counts[flags & RIVET_ODP_PREFETCH ? RIVET_ODP_PREFETCHES :
								      RIVET_ODP_PAGE_FAULTS]);
	return xas_error(&xas);
}

/*
 * Returns how many pages it has brought in, or an errno. It uses get_user_pages_remote() because
 * that, unlike hmm_range_fault(), waits for userfaultfd and drops the mmap lock meanwhile.
 */
static int fill_batch(struct rivet_odp *odp, unsigned long first, int count, u32 flags)
{
	unsigned long sequence = mmu_interval_read_begin(&odp->notifier);
	struct mm_struct *mm = odp->notifier.mm;
	struct page *pages[RIVET_FILL_BATCH];
	int i, err, locked = 1;

	if (mmap_read_lock_killable(mm))
		return -EINTR;
	count = get_user_pages_remote(mm, first << PAGE_SHIFT, count,
				      (flags & RIVET_ODP_WRITE ? FOLL_WRITE : 0) |
				      (flags & RIVET_ODP_NO_FAULT ? FOLL_NOFAULT : 0) |
				      (flags & RIVET_ODP_NO_WAIT ? FOLL_NOWAIT : 0),
				      pages, &locked);
	if (locked)
		mmap_read_unlock(mm);
	if (count <= 0)
		return -EFAULT;

	err = record(odp, sequence, first, pages, count, flags);
	for (i = 0; i < count; i++)
		put_page(pages[i]);
	return err ?: count;
}

/*
 * Whether the region still exists, and a thread of its process still uses the address space.
 * mmget_not_zero() does not tell: overlapping page faults can keep the address space alive after
 * an exit or exec, and its new pages would then be charged to nobody.
 */
static bool is_wanted(const struct rivet_odp *odp)
{
	struct task_struct *leader, *thread;
	bool in_use = false;

	rcu_read_lock();
	leader = pid_task(odp->process, PIDTYPE_TGID);
	if (leader) {
		for_each_thread(leader, thread) {
			in_use = READ_ONCE(thread->mm) == odp->notifier.mm;
			if (in_use)
				break;
		}
	}
	rcu_read_unlock();
	return in_use && !READ_ONCE(odp->abandoned);
}

/**
 * rivet_odp_fill() - bring pages in
 * @odp: the mirror
 * @first: the number of the first user page
 * @end: the number of the page after the last
 * @flags: enum rivet_odp_flags
 *
 * The process can make this block indefinitely, for instance with userfaultfd, but only
 * until it is killed.
 *
 * Return: the first page that could not be brought in, or @end.
 */
unsigned long rivet_odp_fill(struct rivet_odp *odp, unsigned long first, unsigned long end,
			     u32 flags)
{
	struct mm_struct *mm = odp->notifier.mm;
	struct mem_cgroup *owner, *before;
	int done;

	if (!mmget_not_zero(mm))
		return first;
	owner = get_mem_cgroup_from_mm(mm);
	before = set_active_memcg(owner);

	/*
	 * get_user_pages_remote() ignores an address's tag bits, but invalidations name untagged
	 * addresses. A page mirrored under a tagged address would never be removed, so stop at
	 * the end of user space.
	 */
	end = min(end, odp->limit);
	while (first < end && is_wanted(odp) && !fatal_signal_pending(current)) {
		done = fill_batch(odp, first, min_t(unsigned long, end - first, RIVET_FILL_BATCH),
				  flags);
		if (done > 0)
			first += done;
		else if (done == -EFAULT && (flags & RIVET_ODP_NO_FAULT))
			first++;
		else if (done != -EAGAIN)
			break;
		cond_resched();
	}

	set_active_memcg(before);
	mem_cgroup_put(owner);
	mmput(mm);
	return first;
}
