// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/hash.h>
#include <linux/slab.h>

#include "base/limits.h"
#include "objects/memory/page_fault.h"

/* The pages of one list of spans, and what is lost where the room wraps. */
#define RIVET_ROOM (2 * RIVET_PART_PAGES + 2 * RIVET_MAX_SGE)

/* How many pages a program's worker brings in at a time, and how many a kernel worker. */
#define RIVET_OWN_PAGES		256
#define RIVET_AWAITED_PAGES	64
#define RIVET_RETRY_MS		10

/* Its accessor, if any, and whoever works on it each hold a reference. */
struct rivet_page_fault {
	struct rivet_job job;
	struct delayed_work work;
	struct kref ref;
	struct rivet_task *task;	/* read in a section; cleared by the accessor */

	/* Constant. Once the fault is over, @odp is only compared. */
	struct rivet_odp *odp;
	unsigned long end;		/* of the pages that are needed */
	unsigned long hoped_end;
	u32 flags;
	ktime_t began;

	unsigned long reached;		/* the first page that it has not got */
	bool over;
};

/* Where a CPU lists the pages of spans: a section uses one list for each role at a time. */
struct page_room {
	u32 used;
	void *pages[RIVET_ROOM];
};

struct page_rooms {
	struct page_room of[RIVET_ROLES];
};

static struct page_rooms __percpu *rooms;
static struct workqueue_struct *page_fault_wq;

/* Faults in kernel workers, by a hash of their user, who must not block every worker. */
#define RIVET_USER_BITS 10
static atomic_t under_way[1 << RIVET_USER_BITS];

static atomic_t *faults_of_user(const struct rivet_odp *odp)
{
	return &under_way[hash_32(__kuid_val(odp->user), RIVET_USER_BITS)];
}

static void free_fault(struct kref *ref)
{
	kfree(container_of(ref, struct rivet_page_fault, ref));
}

static int most_faults(u32 flags)
{
	return flags & RIVET_ODP_PREFETCH ? RIVET_MAX_USER_PREFETCHES : RIVET_MAX_USER_PAGE_FAULTS;
}

static void finish(struct rivet_page_fault *fault)
{
	struct rivet_task *task;

	rivet_section_enter();
	/* Pairs with is_over(). */
	smp_store_release(&fault->over, true);
	task = READ_ONCE(fault->task);
	if (task) {
		rivet_section_use(rivet_group_of(task));
		if (READ_ONCE(fault->task))
			rivet_task_kick(task);
	}
	rivet_section_exit();

	atomic_dec(&fault->odp->faults);
	rivet_odp_put(fault->odp);
	kref_put(&fault->ref, free_fault);
}

static void queue(struct rivet_page_fault *fault)
{
	if (fault->odp->workers)
		rivet_workers_queue(fault->odp->workers, &fault->job);
	else
		queue_delayed_work(page_fault_wq, &fault->work, 0);
}

static void go_on(struct rivet_page_fault *fault)
{
	if (fault->reached == fault->hoped_end)
		finish(fault);
	else
		queue(fault);
}

/* Returns whether it has got all of the next @count pages. */
static bool fill(struct rivet_page_fault *fault, unsigned long count, u32 flags)
{
	unsigned long end = fault->reached + min(count, fault->hoped_end - fault->reached);

	fault->reached = rivet_odp_fill(fault->odp, fault->reached, end, fault->flags | flags);
	return fault->reached == end;
}

static void take_ready_pages(struct rivet_job *job, bool shared)
{
	struct rivet_page_fault *fault = container_of(job, struct rivet_page_fault, job);

	if (!shared && fill(fault, RIVET_OWN_PAGES, RIVET_ODP_NO_WAIT))
		go_on(fault);
	else
		queue_delayed_work(page_fault_wq, &fault->work, 0);
}

static void await_pages(struct work_struct *work)
{
	struct rivet_page_fault *fault = container_of(work, struct rivet_page_fault, work.work);
	atomic_t *faults = faults_of_user(fault->odp);
	bool admitted = atomic_inc_return(faults) <= most_faults(fault->flags);
	bool filled = admitted && fill(fault, RIVET_AWAITED_PAGES, 0);

	atomic_dec(faults);
	if (filled)
		go_on(fault);
	else if (admitted || (fault->flags & RIVET_ODP_PREFETCH) ||
		 READ_ONCE(fault->odp->abandoned))
		finish(fault);
	else
		queue_delayed_work(page_fault_wq, &fault->work, msecs_to_jiffies(RIVET_RETRY_MS));
}

static bool is_over(const struct rivet_page_fault *fault)
{
	/* Pairs with finish(), which has set @reached by then. */
	return smp_load_acquire(&fault->over);
}

/* NULL if memory is short, or if the region has too many. */
static struct rivet_page_fault *new_fault(struct rivet_odp *odp, unsigned long first,
					  unsigned long end, u32 flags, gfp_t gfp)
{
	struct rivet_page_fault *fault = NULL;

	if (atomic_inc_return(&odp->faults) <= most_faults(flags))
		fault = kzalloc(sizeof(*fault), gfp | __GFP_NOWARN);
	if (!fault) {
		atomic_dec(&odp->faults);
		return NULL;
	}

	fault->job.run = take_ready_pages;
	INIT_DELAYED_WORK(&fault->work, await_pages);
	kref_init(&fault->ref);
	kref_get(&odp->ref);
	fault->odp = odp;
	fault->reached = first;
	fault->end = end;
	fault->hoped_end = end;
	fault->flags = flags;
	fault->began = ktime_get();
	return fault;
}

/* Its task is not kicked any more once rivet_task_stop() has returned. */
void rivet_page_fault_forget(struct rivet_accessor *who)
{
	if (!who->page_fault)
		return;
	WRITE_ONCE(who->page_fault->task, NULL);
	kref_put(&who->page_fault->ref, free_fault);
	who->page_fault = NULL;
}

/* For how many nanoseconds the accessor has been waiting for a page; 0 if it is not. */
u64 rivet_page_fault_age(const struct rivet_accessor *who)
{
	if (!who->page_fault || is_over(who->page_fault))
		return 0;
	return ktime_sub(ktime_get(), who->page_fault->began) ?: 1;
}

static unsigned long page_behind(unsigned long addr, unsigned long length)
{
	return ((addr + length - 1) >> PAGE_SHIFT) + 1;
}

static enum rivet_reason await(struct rivet_accessor *who, struct rivet_odp *odp,
			       unsigned long first, const struct rivet_span *span, u32 flags,
			       u32 ahead)
{
	struct rivet_page_fault *fault = who->page_fault;
	bool failed;

	if (fault) {
		if (!is_over(fault))
			return RIVET_PAGE_ABSENT;
		failed = fault->odp == odp && fault->flags == flags && fault->reached == first &&
			 first < fault->end;
		rivet_page_fault_forget(who);
		if (failed)
			return RIVET_UNMAPPED;
	}

	fault = new_fault(odp, first, page_behind(span->start, span->length), flags, GFP_ATOMIC);
	if (fault) {
		fault->hoped_end = page_behind(span->start, span->length + ahead);
		fault->task = who->task;
		kref_get(&fault->ref);
		who->page_fault = fault;
		queue(fault);
	} else if (who->task) {
		rivet_task_kick_by(who->task, ktime_add_ms(ktime_get(), 1));
	}
	return RIVET_PAGE_ABSENT;
}

/**
 * rivet_page_fault_map() - find the pages of a span, or send for them
 * @who: who needs them
 * @odp: their mirror
 * @span: has a user address and a length; is made a span of pages
 * @write: whether they must be writable
 * @ahead: how many bytes behind the span are worth bringing in too
 *
 * Return: RIVET_NO_REASON, RIVET_PAGE_ABSENT, or RIVET_UNMAPPED once a fault
 * on one of them has failed.
 */
enum rivet_reason rivet_page_fault_map(struct rivet_accessor *who, struct rivet_odp *odp,
				       struct rivet_span *span, bool write, u32 ahead)
{
	struct page_room *room = &this_cpu_ptr(rooms)->of[who->role];
	unsigned long first = span->start >> PAGE_SHIFT;
	u32 found, count = page_behind(span->start, span->length) - first;

	if (WARN_ON_ONCE(count > RIVET_PART_PAGES))
		return RIVET_UNMAPPED;
	if (room->used + count > RIVET_ROOM)
		room->used = 0;

	found = rivet_odp_find(odp, first, count, write, room->pages + room->used);
	if (found < count)
		return await(who, odp, first + found, span, write ? RIVET_ODP_WRITE : 0, ahead);

	span->pages = room->pages + room->used;
	span->start = offset_in_page(span->start);
	room->used += count;
	return RIVET_NO_REASON;
}

/* Brings in @length bytes at a user address, now or soon. Returns 0 or an errno. */
int rivet_prefetch(struct rivet_odp *odp, unsigned long addr, u32 length, u32 flags, bool wait)
{
	unsigned long first = addr >> PAGE_SHIFT, end = page_behind(addr, length);
	struct rivet_page_fault *fault;

	if (!length)
		return 0;

	flags |= RIVET_ODP_PREFETCH;
	if (wait)
		return rivet_odp_fill(odp, first, end, flags) == end ? 0 : -EFAULT;

	/* It is only advice. */
	fault = new_fault(odp, first, end, flags, GFP_KERNEL_ACCOUNT);
	if (fault)
		queue(fault);
	return 0;
}

int rivet_page_faults_init(void)
{
	rooms = alloc_percpu(struct page_rooms);
	if (!rooms)
		return -ENOMEM;

	/* Each fault has a worker of its own, so that a slow one delays no other. */
	page_fault_wq = alloc_workqueue("rivet-page-fault", WQ_UNBOUND, WQ_MAX_ACTIVE);
	if (!page_fault_wq) {
		free_percpu(rooms);
		return -ENOMEM;
	}
	return 0;
}

void rivet_page_faults_exit(void)
{
	destroy_workqueue(page_fault_wq);
	free_percpu(rooms);
}
