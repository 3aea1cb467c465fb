/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Caches one route of the kernel's IP stack for as long as it stays valid. */
#ifndef RIVET_ROUTE_H
#define RIVET_ROUTE_H

#include <net/dst.h>

#include "objects/port/gids.h"

/* All that a route can depend on. It is compared as bytes, and has no padding. */
struct rivet_route_key {
	struct in6_addr saddr;
	struct in6_addr daddr;
	u64 net_cookie;
	int ifindex;
	int vrf;
	u32 flow_label;
	u16 traffic_class;
	u16 source_port;
};

/* The lock of the struct rivet_txq that contains it guards every field. */
struct rivet_route {
	struct rivet_route_key key;
	struct dst_entry *dst;
	u32 cookie;
};

struct dst_entry *rivet_route_get(struct rivet_route *route, struct net *net,
				  const struct rivet_route_key *key);
void rivet_route_put(struct rivet_route *route, const struct net *net);

static inline void rivet_route_drop(struct rivet_route *route)
{
	dst_release(route->dst);
	route->dst = NULL;
}

#endif
