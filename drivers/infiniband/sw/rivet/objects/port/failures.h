/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A port's most recent QP failures. They outlive their QPs and programs. */
#ifndef RIVET_FAILURES_H
#define RIVET_FAILURES_H

#include <linux/if.h>
#include <linux/sched.h>

#include "base/why.h"

#define RIVET_KEPT_FAILURES 64

/* The process or kernel module that created a QP. */
struct rivet_owner {
	struct pid *pid;		/* a reference; NULL for the kernel */
	u64 net_cookie;
	char name[TASK_COMM_LEN];	/* of the program or module */
};

/* A snapshot of a QP's owner, addresses and peer, for reports. */
struct rivet_identity {
	struct rivet_owner owner;
	u32 qpn;
	u8 type;			/* enum ib_qp_type */
	bool connected;			/* @peer_qpn and @dgid are set */
	u16 dlid;			/* 0 on RoCE */
	u32 peer_qpn;
	union ib_gid dgid;
	union ib_gid sgid;		/* zero if it has none, or none any more */

	/* The netdev of @sgid, or else the port's. */
	u64 net_cookie;
	int ifindex;			/* 0 if there is none */
	char ifname[IFNAMSIZ];
};

struct rivet_failure {
	struct rivet_identity qp;
	struct rivet_incident incident;
};

struct rivet_failure_log {
	spinlock_t lock;		/* guards all fields; taken with bottom halves off */
	u32 last_serial;
	struct rivet_failure entries[RIVET_KEPT_FAILURES];
};

void rivet_owner_of_current(struct rivet_owner *owner);
void rivet_failure_log_init(struct rivet_failure_log *log);
void rivet_failure_log_cleanup(struct rivet_failure_log *log);
u32 rivet_failure_log_add(struct rivet_failure_log *log,
			  const struct rivet_failure *failure);
bool rivet_failure_log_next(struct rivet_failure_log *log, u32 after,
			    struct rivet_failure *failure);

#endif
