/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Page faults. A section cannot take one, so a worker of the region's program takes
 * it and then kicks the QP. Only pages that must be waited for are left to a kernel
 * worker, since that wait may never end.
 */
#ifndef RIVET_PAGE_FAULT_H
#define RIVET_PAGE_FAULT_H

#include "base/engine.h"
#include "base/why.h"
#include "objects/memory/copy.h"
#include "objects/memory/odp.h"

/**
 * struct rivet_accessor - one end of a QP, as far as it reaches for memory
 * @held: the lock of the grant that a peer's access is using, or NULL
 * @page_fault: its latest, or NULL
 * @task: is kicked when a fault is over; may be NULL
 * @qpn: its QP's number
 * @role: which end it is
 *
 * All under that end's lock.
 */
struct rivet_accessor {
	rwlock_t *held;
	struct rivet_page_fault *page_fault;
	struct rivet_task *task;
	u32 qpn;
	enum rivet_role role;
};

/* The spans of a peer's access are used no more. */
static inline void rivet_accessor_let_go(struct rivet_accessor *who)
{
	if (likely(!who->held))
		return;
	__acquire(who->held);
	read_unlock(who->held);
	who->held = NULL;
}

/* How far a fault goes past its part: further, the longer the transfer has proved to be. */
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
