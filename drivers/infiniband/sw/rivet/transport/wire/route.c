// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Looks up the IPv4 or IPv6 route for a stream's packets. */
#include <net/inet_ecn.h>
#include <net/ip6_fib.h>
#include <net/route.h>

#include "transport/wire/route.h"

static struct dst_entry *look_up_ipv4(struct net *net, const struct rivet_route_key *key)
{
	__be32 daddr = rivet_addr_ipv4(&key->daddr);
	u32 table = l3mdev_fib_table_by_index(net, key->vrf) ?: RT_TABLE_LOCAL;
	bool local = inet_addr_type_table(net, daddr, table) == RTN_LOCAL;
	struct flowi4 flow = {};
	struct rtable *rt;

	/*
	 * Packets leave by their GID's netdev, except that a local address must be reached by
	 * lo.
	 */
	flowi4_init_output(&flow, local ? key->vrf : key->ifindex, 0,
			   key->traffic_class & ~INET_ECN_MASK, RT_SCOPE_UNIVERSE, IPPROTO_UDP,
			   0, daddr, rivet_addr_ipv4(&key->saddr), htons(ROCE_V2_UDP_DPORT),
			   htons(key->source_port), sock_net_uid(net, NULL));
	rt = ip_route_output_flow(net, &flow, NULL);
	return IS_ERR(rt) ? NULL : &rt->dst;
}

static struct dst_entry *look_up_ipv6(struct net *net, const struct rivet_route_key *key)
{
	struct flowi6 flow = {
		.flowi6_oif = key->ifindex,
		.flowi6_proto = IPPROTO_UDP,
		.flowi6_uid = sock_net_uid(net, NULL),
		.saddr = key->saddr,
		.daddr = key->daddr,
		.flowlabel = ip6_make_flowinfo(key->traffic_class, htonl(key->flow_label)),
		.fl6_sport = htons(key->source_port),
		.fl6_dport = htons(ROCE_V2_UDP_DPORT),
	};
	struct dst_entry *dst;

	if (!IS_ENABLED(CONFIG_IPV6) || !ipv6_mod_enabled())
		return NULL;
	dst = ip6_dst_lookup_flow(net, NULL, &flow, NULL);
	return IS_ERR(dst) ? NULL : dst;
}

/* Returns NULL if there is no route. @route holds the reference. */
struct dst_entry *rivet_route_get(struct rivet_route *route, struct net *net,
				  const struct rivet_route_key *key)
{
	bool ipv4 = rivet_addr_is_ipv4(&key->daddr);

	if (likely(route->dst && !memcmp(&route->key, key, sizeof(*key)) &&
		   dst_check(route->dst, route->cookie)))
		return route->dst;

	rivet_route_drop(route);
	/* The stack would take an all-zero destination to mean this host. */
	if (ipv4 != rivet_addr_is_ipv4(&key->saddr) || ipv6_addr_any(&key->daddr) ||
	    (ipv4 && !rivet_addr_ipv4(&key->daddr)))
		return NULL;

	route->key = *key;
	route->dst = ipv4 ? look_up_ipv4(net, key) : look_up_ipv6(net, key);
	route->cookie = route->dst && !ipv4 ?
			rt6_get_cookie(container_of(route->dst, struct rt6_info, dst)) : 0;
	return route->dst;
}

/*
 * Ends the use of a route, in the same section as rivet_route_get(). IPv6 and IPsec routes
 * point into their namespace without holding a reference, and a QP can outlive the namespace.
 * So such routes are cached only in init_net.
 */
void rivet_route_put(struct rivet_route *route, const struct net *net)
{
	if (!net_eq(net, &init_net) &&
	    (!rivet_addr_is_ipv4(&route->key.daddr) || dst_xfrm(route->dst)))
		rivet_route_drop(route);
}
