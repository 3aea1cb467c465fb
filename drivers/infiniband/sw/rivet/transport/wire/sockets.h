/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The UDP sockets of a network namespace. */
#ifndef RIVET_SOCKETS_H
#define RIVET_SOCKETS_H

#include <net/sock.h>

/*
 * The sockets hold no reference to their namespace, so that it can be destroyed while it still
 * has devices. sockets_lock guards all fields but @net_cookie, and changes to @gids.
 */
struct rivet_sockets {
	struct list_head node;
	u64 net_cookie;
	struct net *net;		/* NULL once the sockets are closed */
	unsigned int users;
	struct list_head listeners;	/* one for no VRF, then one for each VRF */
	struct list_head gids;		/* the namespace's GIDs; sections read it under RCU */
	struct rcu_head rcu;
};

/* sockets.c */
int rivet_sockets_init(void);
void rivet_sockets_exit(void);

/* gso.c. Without netfilter the stack cuts batches into packets. */
#ifdef CONFIG_NETFILTER
int rivet_gso_start(struct net *net);
void rivet_gso_stop(struct net *net);
#else
static inline int rivet_gso_start(struct net *net) { return 0; }
static inline void rivet_gso_stop(struct net *net) {}
#endif

/* receive.c */
int rivet_wire_receive(struct sock *sk, struct sk_buff *skb);

#endif
