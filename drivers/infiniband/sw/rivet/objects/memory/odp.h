/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * On-demand paging. A struct rivet_odp is a mirror of part of a process's page table, which
 * sections can read. It holds no page references. Instead, before the kernel unmaps a page, an
 * MMU notifier removes it from the mirror and waits for the sections that may have found it.
 */
#ifndef RIVET_ODP_H
#define RIVET_ODP_H

#include <linux/kref.h>
#include <linux/mmu_notifier.h>
#include <linux/uidgid.h>
#include <linux/xarray.h>

/* Each of these counts pages. */
enum rivet_odp_counter {
	RIVET_ODP_PAGE_FAULTS,
	RIVET_ODP_INVALIDATIONS,
	RIVET_ODP_PREFETCHES,
	RIVET_ODP_COUNTERS,
};

enum rivet_odp_flags {
	RIVET_ODP_WRITE = BIT(0),
	RIVET_ODP_PREFETCH = BIT(1),
	RIVET_ODP_NO_FAULT = BIT(2),	/* take only the pages that are already present */
	RIVET_ODP_NO_WAIT = BIT(3),	/* stop at a page that needs a disk or userfaultfd */
};

/*
 * A page fault holds a reference and can block indefinitely, so the mirror may outlive its
 * region and its device.
 */
struct rivet_odp {
	struct kref ref;
	struct mmu_interval_notifier notifier;
	struct xarray pages;	/* user page number -> kernel address, tagged if writable */
	u32 draining;		/* invalidations under way; under the lock of @pages */
	atomic64_t counts[RIVET_ODP_COUNTERS];
	atomic_t page_faults;	/* page faults and prefetches in progress */
	bool abandoned;		/* its region has dropped it; read with READ_ONCE() */

	/* These are constant, and describe the process that registered the region. */
	struct rivet_workers *workers;	/* with a reference; NULL for a kernel consumer */
	struct pid *process;
	kuid_t user;
	unsigned long limit;	/* the first page number above user space */
};

struct rivet_odp *rivet_odp_create(unsigned long start, unsigned long length);
void rivet_odp_abandon(struct rivet_odp *odp);
void rivet_odp_put(struct rivet_odp *odp);
u32 rivet_odp_find(struct rivet_odp *odp, unsigned long first, u32 count, bool write,
		   void **pages);
unsigned long rivet_odp_fill(struct rivet_odp *odp, unsigned long first, unsigned long end,
			     u32 flags);

#endif
