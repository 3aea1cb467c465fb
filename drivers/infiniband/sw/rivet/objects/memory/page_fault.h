/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Page faults in on-demand regions. A section cannot sleep, so a worker of the region's program
 * brings the pages in and then wakes the QP. A page that needs a disk or userfaultfd is left to
 * a kernel workqueue, because that wait may never end and would stall the program's other QPs.
 */
#ifndef RIVET_PAGE_FAULT_H
#define RIVET_PAGE_FAULT_H

#include "base/engine.h"
#include "base/why.h"
#include "objects/memory/copy.h"
#include "objects/memory/odp.h"

/**
 * struct rivet_accessor - the state of a requester's or a responder's accesses to memory
 * @held: the lock of the MW or FRMR that a remote access holds for reading, or NULL
 * @page_fault: the latest page fault that it has started, or NULL
 * @task: is kicked when that page fault is over; may be NULL
 * @qpn: its QP's number
 * @role: whether it is the requester or the responder
 *
 * The lock of that requester or responder guards all fields.
 */
struct rivet_accessor {
	rwlock_t *held;
	struct rivet_page_fault *page_fault;
	struct rivet_task *task;
	u32 qpn;
	enum rivet_role role;
};

/* Ends a remote access. Its MW or FRMR can now be invalidated, so its spans must not be used. */
static inline void rivet_accessor_unlock(struct rivet_accessor *who)
{
	if (likely(!who->held))
		return;
	__acquire(who->held);
	read_unlock(who->held);
	who->held = NULL;
}

/*
 * Returns how many bytes to bring in beyond the @length that are needed now. @before and @after
 * are the bytes of the access on either side. The amount grows as the transfer goes on, so a
 * long one takes few page faults.
 */
static inline u32 rivet_page_fault_ahead(u32 before, u32 length, u32 after)
{
	return min3(max(before, 4 * length), after, (u32)SZ_2M);
}

enum rivet_reason rivet_page_fault_map(struct rivet_accessor *who, struct rivet_odp *odp,
				       struct rivet_span *span, bool write, u32 ahead);
u64 rivet_page_fault_age(const struct rivet_accessor *who);
void rivet_page_fault_forget(struct rivet_accessor *who);
int rivet_prefetch(struct rivet_odp *odp, unsigned long addr, u32 length, u32 flags, bool wait);

int rivet_page_faults_init(void);
void rivet_page_faults_exit(void);

#endif
