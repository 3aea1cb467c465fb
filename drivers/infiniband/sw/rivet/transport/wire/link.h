/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What the wire keeps for a QP, and what its parts share. */
#ifndef RIVET_LINK_H
#define RIVET_LINK_H

#include "qp/qp.h"
#include "transport/wire/burst.h"

/* Made when the QP first sends or takes a packet, and kept until it is destroyed. */
struct rivet_link {
	struct rivet_carrier carrier;
	struct rivet_qp *qp;
	struct rivet_txq requests;	/* under the requester's lock */

	/* The rest is under the responder's lock. */
	struct rivet_txq responses;
	struct rivet_task task;		/* sends what could not go at once */
	ktime_t notified;		/* of congestion */

	struct list_head replies;	/* to reads and atomics, by PSN */
	u16 reply_count;
	u16 unanswered;			/* the replies that are not repeats */
	struct rivet_rd_atomic_history *history;	/* the latest reads and atomics */
	u32 rd_atomic_end;			/* the PSN behind the last read or atomic */
	u32 msn;			/* messages so far */
	bool gap_reported;

	/* The latest acknowledgment waits behind the replies. */
	bool owes;
	bool owes_last;		/* for the request that has stopped the QP */
	u8 owed_verdict;
	u32 owed_psn;

	struct sk_buff_head parked;	/* requests that wait for a page, by PSN */
	u32 parked_end;			/* the PSN behind them */
};

/* A packet that has passed the checks which need no QP. */
struct rivet_arrival {
	struct rivet_packet pkt;
	struct rivet_segment seg;	/* a request, as the responder takes it */
	struct sk_buff *skb;
	const struct rivet_gid *dest;
	union ib_gid sgid;
	struct rivet_span spans[RIVET_MAX_SGE];
};

/* wire.c */
struct rivet_link *rivet_link_get(struct rivet_qp *qp);
void rivet_link_respond(struct rivet_link *link, struct rivet_burst *burst, bool data);

/* replies.c */
bool rivet_replies_take(struct rivet_link *link, struct rivet_arrival *in);
enum rivet_progress rivet_replies_run(struct rivet_task *task, int budget, bool watched);
void rivet_replies_reset(struct rivet_link *link);

/* parked.c */
bool rivet_parked_too_long(const struct rivet_qp *qp);
void rivet_parked_add(struct rivet_link *link, const struct rivet_arrival *in);
bool rivet_parked_take(struct rivet_link *link, const struct rivet_arrival *in);
enum rivet_progress rivet_parked_resume(struct rivet_link *link, int budget);
void rivet_parked_clear(struct rivet_link *link);

/* congestion.c */
void rivet_congestion_notify(struct rivet_qp *qp, const struct rivet_arrival *in);
void rivet_congestion_obey(struct rivet_qp *qp, const struct rivet_arrival *in);

/* multicast.c */
bool rivet_multicast_deliver(u64 net_cookie, int vrf, int ifindex, const void *group,
			     struct rivet_segment *seg);

/* receive.c */
int rivet_wire_receive(struct sock *sk, struct sk_buff *skb);
bool rivet_wire_receive_again(struct rivet_link *link, struct sk_buff *skb);

/* sockets.c */
struct rivet_port *rivet_sockets_port_for_drops(struct sock *sk, int ifindex);
int rivet_sockets_init(void);
void rivet_sockets_exit(void);

#endif
