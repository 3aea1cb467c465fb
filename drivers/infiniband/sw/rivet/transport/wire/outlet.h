/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Where one stream of a QP's packets enters the IP stack. An outlet holds its
 * task back while the netdev is behind, while a peer reports congestion, and
 * while packets could overtake earlier ones.
 */
#ifndef RIVET_OUTLET_H
#define RIVET_OUTLET_H

#include "transport/wire/meter.h"
#include "transport/wire/route.h"

/* Under the lock that the task runs under. */
struct rivet_outlet {
	struct rivet_task *task;
	struct rivet_meter *meter;	/* from the first data on */
	struct rivet_route route;
	u16 ip_id;
	int cpu;		/* where data last went out */
	unsigned long used;	/* and when, in jiffies */
	u32 backlog;		/* that CPU's then, if the data joined it; else 0 */
	u32 processed;		/* and its count of received packets */

	u32 pace;		/* in ns for a KiB; 0 is no limit */
	ktime_t paced;		/* when @pace last changed */
	ktime_t slowed;		/* when it last rose */
	ktime_t resume;		/* no data goes before this */
};

void rivet_outlet_init(struct rivet_outlet *outlet, struct rivet_task *task);
void rivet_outlet_close(struct rivet_outlet *outlet);

/* If one of these says no, the task will be kicked. */
bool rivet_outlet_in_order(struct rivet_outlet *outlet, bool data);
bool rivet_outlet_backlog_is_short(struct rivet_outlet *outlet);
bool rivet_outlet_has_room(struct rivet_outlet *outlet);

void rivet_outlet_slow_down(struct rivet_outlet *outlet);
bool rivet_outlet_send(struct rivet_outlet *outlet, struct net *net, struct sk_buff *skb,
		       bool data);
bool rivet_outlet_is_sending(void);

#endif
