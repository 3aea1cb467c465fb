// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Starting page faults and prefetches from the data path, and running them on workers. */
#include <linux/hash.h>
#include <linux/slab.h>

#include "base/limits.h"
#include "objects/memory/page_fault.h"

/* Enough for the pages of one list of spans, plus the entries that are skipped at a wrap. */
#define RIVET_SCRATCH_PAGES (2 * RIVET_PART_PAGES + 2 * RIVET_MAX_SGE)

/* The pages that one step brings in: on a program's worker, and on the kernel workqueue. */
#define RIVET_OWN_PAGES		256
#define RIVET_AWAITED_PAGES	64
#define RIVET_RETRY_MS		10

/*
 * One page fault or prefetch. The accessor that started it, if any, holds a reference, and so
 * does the queued work. Only the worker that is running it writes @reached and @over, and the
 * accessor reads @reached only after it has seen @over.
 */
struct rivet_page_fault {
	struct rivet_job job;
	struct delayed_work work;
	struct kref ref;
	struct rivet_task *task;	/* read in a section; cleared by the accessor */

	/* Constant. Once @over is set, @odp may have been freed, and is only compared. */
	struct rivet_odp *odp;
	unsigned long end;		/* the page after those that are needed */
	unsigned long ahead_end;	/* the page after those that are worth bringing in */
	u32 flags;
	ktime_t began;

	unsigned long reached;		/* the first page that has not been brought in */
	bool over;
};

/*
 * A circular buffer for the page arrays of on-demand spans. Each CPU has one for each role,
 * because a section uses at most one list of spans for the requester and one for the responder
 * at a time.
 */
struct page_scratch {
	u32 used;
	void *pages[RIVET_SCRATCH_PAGES];
};

struct cpu_scratch {
	struct page_scratch of[RIVET_ROLES];
};

static struct cpu_scratch __percpu *scratches;
static struct workqueue_struct *page_fault_wq;

/*
 * The page faults that are running on page_fault_wq, counted by a hash of the user's id. The
 * count is limited, so that one user cannot block all of the workqueue's threads.
 */
#define RIVET_USER_BITS 10
static atomic_t user_page_faults[1 << RIVET_USER_BITS];

static atomic_t *page_faults_of_user(const struct rivet_odp *odp)
{
	return &user_page_faults[hash_32(__kuid_val(odp->user), RIVET_USER_BITS)];
}

static void free_page_fault(struct kref *ref)
{
	kfree(container_of(ref, struct rivet_page_fault, ref));
}

static int max_page_faults(u32 flags)
{
	return flags & RIVET_ODP_PREFETCH ? RIVET_MAX_USER_PREFETCHES : RIVET_MAX_USER_PAGE_FAULTS;
}

static void finish(struct rivet_page_fault *pf)
{
	struct rivet_task *task;

	rivet_section_enter();
	/* Pairs with is_over(). */
	smp_store_release(&pf->over, true);
	/*
	 * rivet_task_stop() waits only for CPUs that have declared the task's group. So declare
	 * it, and then check again that rivet_page_fault_forget() has not cleared the pointer.
	 */
	task = READ_ONCE(pf->task);
	if (task) {
		rivet_section_use(rivet_group_of(task));
		if (READ_ONCE(pf->task))
			rivet_task_kick(task);
	}
	rivet_section_exit();

	atomic_dec(&pf->odp->page_faults);
	rivet_odp_put(pf->odp);
	kref_put(&pf->ref, free_page_fault);
}

static void queue(struct rivet_page_fault *pf)
{
	if (pf->odp->workers)
		rivet_workers_queue(pf->odp->workers, &pf->job);
	else
		queue_delayed_work(page_fault_wq, &pf->work, 0);
}

static void finish_or_requeue(struct rivet_page_fault *pf)
{
	if (pf->reached == pf->ahead_end)
		finish(pf);
	else
		queue(pf);
}

/* Brings in up to @count more pages. Returns false if it had to stop early. */
static bool fill(struct rivet_page_fault *pf, unsigned long count, u32 flags)
{
	unsigned long end = pf->reached + min(count, pf->ahead_end - pf->reached);

	pf->reached = rivet_odp_fill(pf->odp, pf->reached, end, pf->flags | flags);
	return pf->reached == end;
}

/*
 * Runs on a program's worker, and brings in only pages that need no waiting. The @shared worker
 * must not sleep at all, so it passes the whole page fault to the workqueue.
 */
static void take_ready_pages(struct rivet_job *job, bool shared)
{
	struct rivet_page_fault *pf = container_of(job, struct rivet_page_fault, job);

	if (!shared && fill(pf, RIVET_OWN_PAGES, RIVET_ODP_NO_WAIT))
		finish_or_requeue(pf);
	else
		queue_delayed_work(page_fault_wq, &pf->work, 0);
}

/*
 * Runs on page_fault_wq, where it may block. If the user is at the limit, a prefetch is dropped
 * and a page fault is tried again later.
 */
static void await_pages(struct work_struct *work)
{
	struct rivet_page_fault *pf = container_of(work, struct rivet_page_fault, work.work);
	atomic_t *running = page_faults_of_user(pf->odp);
	bool admitted = atomic_inc_return(running) <= max_page_faults(pf->flags);
	bool filled = admitted && fill(pf, RIVET_AWAITED_PAGES, 0);

	atomic_dec(running);
	if (filled)
		finish_or_requeue(pf);
	else if (admitted || (pf->flags & RIVET_ODP_PREFETCH) ||
		 READ_ONCE(pf->odp->abandoned))
		finish(pf);
	else
		queue_delayed_work(page_fault_wq, &pf->work, msecs_to_jiffies(RIVET_RETRY_MS));
}

static bool is_over(const struct rivet_page_fault *pf)
{
	/* Pairs with finish(), which has set @reached by then. */
	return smp_load_acquire(&pf->over);
}

/* Returns NULL if memory is short, or if the region has too many page faults in progress. */
static struct rivet_page_fault *new_page_fault(struct rivet_odp *odp, unsigned long first,
					       unsigned long end, u32 flags, gfp_t gfp)
{
	struct rivet_page_fault *pf = NULL;

	if (atomic_inc_return(&odp->page_faults) <= max_page_faults(flags))
		pf = kzalloc(sizeof(*pf), gfp | __GFP_NOWARN);
	if (!pf) {
		atomic_dec(&odp->page_faults);
		return NULL;
	}

	pf->job.run = take_ready_pages;
	INIT_DELAYED_WORK(&pf->work, await_pages);
	kref_init(&pf->ref);
	kref_get(&odp->ref);
	pf->odp = odp;
	pf->reached = first;
	pf->end = end;
	pf->ahead_end = end;
	pf->flags = flags;
	pf->began = ktime_get();
	return pf;
}

/*
 * Detaches the accessor from its page fault, which runs on. A kick of the accessor's task may
 * still be in progress; rivet_task_stop() waits for it.
 */
void rivet_page_fault_forget(struct rivet_accessor *who)
{
	if (!who->page_fault)
		return;
	WRITE_ONCE(who->page_fault->task, NULL);
	kref_put(&who->page_fault->ref, free_page_fault);
	who->page_fault = NULL;
}

/* For how many nanoseconds the accessor has been waiting for a page; 0 if it is not. */
u64 rivet_page_fault_age(const struct rivet_accessor *who)
{
	if (!who->page_fault || is_over(who->page_fault))
		return 0;
	return ktime_sub(ktime_get(), who->page_fault->began) ?: 1;
}

static unsigned long page_after(unsigned long addr, unsigned long length)
{
	return ((addr + length - 1) >> PAGE_SHIFT) + 1;
}

/*
 * Starts a page fault at page @first, unless the accessor already has one in progress. Returns
 * RIVET_PAGE_ABSENT, or RIVET_UNMAPPED if the accessor's last page fault failed at this page.
 */
static enum rivet_reason await(struct rivet_accessor *who, struct rivet_odp *odp,
			       unsigned long first, const struct rivet_span *span, u32 flags,
			       u32 ahead)
{
	struct rivet_page_fault *pf = who->page_fault;
	bool failed;

	if (pf) {
		if (!is_over(pf))
			return RIVET_PAGE_ABSENT;
		failed = pf->odp == odp && pf->flags == flags && pf->reached == first &&
			 first < pf->end;
		rivet_page_fault_forget(who);
		if (failed)
			return RIVET_UNMAPPED;
	}

	pf = new_page_fault(odp, first, page_after(span->start, span->length), flags, GFP_ATOMIC);
	if (pf) {
		pf->ahead_end = page_after(span->start, span->length + ahead);
		pf->task = who->task;
		kref_get(&pf->ref);
		who->page_fault = pf;
		queue(pf);
	} else if (who->task) {
		rivet_task_kick_by(who->task, ktime_add_ms(ktime_get(), 1));
	}
	return RIVET_PAGE_ABSENT;
}

/**
 * rivet_page_fault_map() - find the pages of a span, or start a page fault for them
 * @who: the requester or responder that needs them
 * @odp: their mirror
 * @span: holds a user address and a length; on success it becomes a span of pages
 * @write: whether they must be writable
 * @ahead: how many bytes after the span are worth bringing in too
 *
 * Return: RIVET_NO_REASON, RIVET_PAGE_ABSENT, or RIVET_UNMAPPED once a page
 * fault on one of them has failed.
 */
enum rivet_reason rivet_page_fault_map(struct rivet_accessor *who, struct rivet_odp *odp,
				       struct rivet_span *span, bool write, u32 ahead)
{
	struct page_scratch *scratch = &this_cpu_ptr(scratches)->of[who->role];
	unsigned long first = span->start >> PAGE_SHIFT;
	u32 found, count = page_after(span->start, span->length) - first;

	if (WARN_ON_ONCE(count > RIVET_PART_PAGES))
		return RIVET_UNMAPPED;
	if (scratch->used + count > RIVET_SCRATCH_PAGES)
		scratch->used = 0;

	found = rivet_odp_find(odp, first, count, write, scratch->pages + scratch->used);
	if (found < count)
		return await(who, odp, first + found, span, write ? RIVET_ODP_WRITE : 0, ahead);

	span->pages = scratch->pages + scratch->used;
	span->start = offset_in_page(span->start);
	scratch->used += count;
	return RIVET_NO_REASON;
}

/*
 * Brings in @length bytes at a user address: at once if @wait is set, and otherwise on a worker.
 * Returns 0 or an errno.
 */
int rivet_prefetch(struct rivet_odp *odp, unsigned long addr, u32 length, u32 flags, bool wait)
{
	unsigned long first = addr >> PAGE_SHIFT, end = page_after(addr, length);
	struct rivet_page_fault *pf;

	if (!length)
		return 0;

	flags |= RIVET_ODP_PREFETCH;
	if (wait)
		return rivet_odp_fill(odp, first, end, flags) == end ? 0 : -EFAULT;

	/* A prefetch is only advice, so it is no error if it cannot be started. */
	pf = new_page_fault(odp, first, end, flags, GFP_KERNEL_ACCOUNT);
	if (pf)
		queue(pf);
	return 0;
}

int rivet_page_faults_init(void)
{
	scratches = alloc_percpu(struct cpu_scratch);
	if (!scratches)
		return -ENOMEM;

	/* Allow as many threads as possible, so that a blocked page fault delays no other. */
	page_fault_wq = alloc_workqueue("rivet-page-fault", WQ_UNBOUND, WQ_MAX_ACTIVE);
	if (!page_fault_wq) {
		free_percpu(scratches);
		return -ENOMEM;
	}
	return 0;
}

void rivet_page_faults_exit(void)
{
	destroy_workqueue(page_fault_wq);
	free_percpu(scratches);
}
