/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * On-demand paging: a mirror of a part of a process's page table. It holds no
 * reference to a page. The process's memory manager takes a page out before it
 * lets it go, and then waits for the sections that may have found it.
 */
#ifndef RIVET_ODP_H
#define RIVET_ODP_H

#include <linux/kref.h>
#include <linux/mmu_notifier.h>
#include <linux/uidgid.h>
#include <linux/xarray.h>

/* In pages. */
enum rivet_odp_counter {
	RIVET_ODP_PAGE_FAULTS,
	RIVET_ODP_INVALIDATIONS,
	RIVET_ODP_PREFETCHES,
	RIVET_ODP_COUNTERS,
};

enum rivet_odp_flags {
	RIVET_ODP_WRITE = BIT(0),
	RIVET_ODP_PREFETCH = BIT(1),
	RIVET_ODP_NO_FAULT = BIT(2),	/* take only the pages that the process has */
	RIVET_ODP_NO_WAIT = BIT(3),	/* stop at a page that waits for a disk or a handler */
};

/* A fault can block for good, so this may outlive its region and its device. */
struct rivet_odp {
	struct kref ref;
	struct mmu_interval_notifier notifier;
	struct xarray pages;	/* by user page: a kernel address, tagged if writable */
	u32 draining;		/* invalidations under way; under the lock of @pages */
	atomic64_t counts[RIVET_ODP_COUNTERS];
	atomic_t faults;	/* under way */
	bool abandoned;		/* by its region */

	/* Constant, and of the process that made it. */
	struct rivet_workers *workers;	/* with a reference; NULL for a kernel consumer */
	struct pid *process;
	kuid_t user;
	unsigned long limit;	/* the first page that is no user address */
};

struct rivet_odp *rivet_odp_create(unsigned long start, unsigned long length);
void rivet_odp_abandon(struct rivet_odp *odp);
void rivet_odp_put(struct rivet_odp *odp);
u32 rivet_odp_find(struct rivet_odp *odp, unsigned long first, u32 count, bool write,
		   void **pages);
unsigned long rivet_odp_fill(struct rivet_odp *odp, unsigned long first, unsigned long end,
			     u32 flags);

#endif
