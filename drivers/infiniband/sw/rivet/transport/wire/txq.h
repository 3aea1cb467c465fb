/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Where one stream of a QP's packets enters the IP stack. An transmit queue holds its
 * task back while the netdev is behind, while a peer reports congestion, and
 * while packets could overtake earlier ones.
 */
#ifndef RIVET_TXQ_H
#define RIVET_TXQ_H

#include "transport/wire/backlog.h"
#include "transport/wire/byte_limit.h"
#include "transport/wire/route.h"

/* Under the lock that the task runs under. */
struct rivet_txq {
	struct rivet_task *task;
	struct rivet_byte_limit *limit;	/* from the first data on */
	struct rivet_route route;
	u16 ip_id;
	struct rivet_backlog_user backlog;

	u32 pace;		/* in ns for a KiB; 0 is no limit */
	ktime_t paced;		/* when @pace last changed */
	ktime_t slowed;		/* when it last rose */
	ktime_t resume;		/* no data goes before this */
};

void rivet_txq_init(struct rivet_txq *txq, struct rivet_task *task);
void rivet_txq_close(struct rivet_txq *txq);

/* If it says no, the task will be kicked. */
bool rivet_txq_has_room(struct rivet_txq *txq);

void rivet_txq_slow_down(struct rivet_txq *txq);
bool rivet_txq_send(struct rivet_txq *txq, struct net *net, struct sk_buff *skb,
		    bool data);
bool rivet_txq_is_sending(void);

#endif
