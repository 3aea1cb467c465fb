/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The UDP sockets of a network namespace. */
#ifndef RIVET_SOCKETS_H
#define RIVET_SOCKETS_H

#include <net/sock.h>

/* They do not hold their namespace, which can so go away with its devices. */
struct rivet_sockets {
	struct list_head node;
	u64 net_cookie;
	unsigned int users;
	struct list_head listeners;	/* the first is for no VRF; they end with the namespace */
	struct list_head gids;		/* read in sections */
	struct rcu_head rcu;
};

/* sockets.c */
int rivet_sockets_init(void);
void rivet_sockets_exit(void);

/* receive.c */
int rivet_wire_receive(struct sock *sk, struct sk_buff *skb);

#endif
