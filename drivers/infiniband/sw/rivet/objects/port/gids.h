/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Every GID of every device, by address. Lookups run in sections. */
#ifndef RIVET_GIDS_H
#define RIVET_GIDS_H

#include <linux/hashtable.h>
#include <net/ipv6.h>

#include "objects/port/port.h"

#define RIVET_ANY_VRF (-1)

void rivet_gid_publish(struct rivet_gid *gid);
void rivet_gid_withdraw(struct rivet_gid *gid);

const struct rivet_gid *rivet_gid_find(u64 net_cookie, int vrf, const void *addr,
				       const struct rivet_port *from);
const struct rivet_gid *rivet_gid_find_on(u64 net_cookie, int vrf, const void *addr,
					  int ifindex);
const struct rivet_gid *rivet_gid_find_in_other_net(const struct rivet_gid *from, const void *addr);
const struct rivet_gid *rivet_port_gid_in(const struct rivet_port *port,
					  u64 net_cookie, int vrf, int ifindex);
const struct rivet_gid *rivet_gid_next_with(const struct rivet_gid *after, const void *addr);

static inline bool rivet_addr_equal(const void *a, const void *b)
{
	return ipv6_addr_equal(a, b);
}

static inline bool rivet_addr_is_ipv4(const void *addr)
{
	return ipv6_addr_v4mapped(addr);
}

static inline __be32 rivet_addr_ipv4(const void *addr)
{
	return ((const struct in6_addr *)addr)->s6_addr32[3];
}

static inline bool rivet_addr_is_multicast(const void *addr)
{
	return rivet_addr_is_ipv4(addr) ? ipv4_is_multicast(rivet_addr_ipv4(addr)) :
					  ipv6_addr_is_multicast(addr);
}

#endif
