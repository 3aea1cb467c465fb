/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A transmit queue is where one stream of a QP's packets, its requests or its responses, enters
 * the IP stack. It stores no packets. Instead it makes its task wait while the netdev's queue
 * is long, while the peer reports congestion, and while new packets could overtake earlier
 * ones.
 */
#ifndef RIVET_TXQ_H
#define RIVET_TXQ_H

#include "transport/wire/backlog.h"
#include "transport/wire/byte_limit.h"
#include "transport/wire/route.h"

/* The requester's lock guards a QP's queue for requests, and the responder's that for responses. */
struct rivet_txq {
	struct rivet_task *task;
	struct rivet_byte_limit *limit;	/* NULL until the first data is sent */
	struct rivet_route route;
	u16 ip_id;
	struct rivet_backlog_user backlog;

	u32 pace;		/* the rate limit in ns per KiB, or 0 for none */
	ktime_t paced;		/* when @pace last changed */
	ktime_t slowed;		/* when a CNP last raised @pace */
	ktime_t resume;		/* @pace allows no data before this time */
};

void rivet_txq_init(struct rivet_txq *txq, struct rivet_task *task);
void rivet_txq_close(struct rivet_txq *txq);

/* Whether the pace and the byte limit allow more data. If not, the task will be kicked. */
bool rivet_txq_has_room(struct rivet_txq *txq);

void rivet_txq_slow_down(struct rivet_txq *txq);
bool rivet_txq_send(struct rivet_txq *txq, struct net *net, struct sk_buff *skb,
		    bool data);
bool rivet_txq_is_sending(void);

#endif
