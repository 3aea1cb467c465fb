/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Findings, and the journal in which a port keeps those that are not the failure of a QP. */
#ifndef RIVET_JOURNAL_H
#define RIVET_JOURNAL_H

#include <rdma/rivet-netlink.h>
#include <rdma/rivet-watch.h>

#include "objects/port/failures.h"

/* Of each kind, so that a storm of refusals cannot push out a stall. */
#define RIVET_KEPT_FINDINGS 64

struct rivet_port;
struct rivet_watch;

/*
 * Something that a user would want to be told. Fields that do not apply are zero. Unlike
 * elsewhere, @qp holds no reference to its owner's pid, unless a function says so.
 */
struct rivet_finding {
	enum rivet_finding_kind kind;
	ktime_t time;			/* from ktime_get_boottime(); set when it is reported */
	u32 times;
	struct rivet_identity qp;	/* with a QPN of 0 if there is only an owner */
	struct rivet_incident incident;
	const char *waiting_for;
	bool endless;

	u32 rule;
	u16 err;
	u16 cm_port;
	u16 reject_reason;
	u64 waited_ns;
	char call[sizeof_field(struct rivet_refusal, call)];
	char text[sizeof_field(struct rivet_refusal, text)];

	/* Only a watch is told these, because a wr_id is often an address. */
	bool has_wr_id;
	u64 wr_id;
	u32 site;
	u32 qp_site;
};

struct rivet_journal {
	spinlock_t lock;		/* guards all fields; taken with interrupts off */
	struct list_head entries;	/* oldest first */
	u64 last_serial;
	u32 counts[RIVET_FINDING_STALLED + 1];
};

void rivet_journal_init(struct rivet_journal *journal);
void rivet_journal_cleanup(struct rivet_journal *journal);
u64 rivet_journal_add(struct rivet_journal *journal, const struct rivet_finding *finding);
void rivet_journal_forget(struct rivet_journal *journal, u64 serial);
u32 rivet_journal_claim_hit(struct rivet_journal *journal, u16 err);
u64 rivet_journal_next(struct rivet_journal *journal, u64 after, struct rivet_finding *finding);

void rivet_tell_watch(struct rivet_watch *watch, const struct rivet_port *port,
		      const struct rivet_finding *finding);

#endif
