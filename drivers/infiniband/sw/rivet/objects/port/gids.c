// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The hash tables that find a RoCE port's GID entry from an IP address. */
#include "objects/port/gids.h"

#define RIVET_GID_HASH_BITS 10

/*
 * Many containers can have the same address, and would share a bucket of by_address. So the data
 * path uses by_namespace, whose key includes the network namespace.
 */
static DEFINE_READ_MOSTLY_HASHTABLE(by_namespace, RIVET_GID_HASH_BITS);
static DEFINE_READ_MOSTLY_HASHTABLE(by_address, RIVET_GID_HASH_BITS);
static DEFINE_MUTEX(tables_lock);	/* serialises changes; readers use RCU */

static u32 key_of(u64 net_cookie, const void *addr)
{
	return ipv6_addr_hash(addr) ^ (u32)net_cookie;
}

void rivet_gid_publish(struct rivet_gid *gid)
{
	mutex_lock(&tables_lock);
	hash_add_rcu(by_namespace, &gid->namespace_node,
		     key_of(gid->net_cookie, &gid->addr));
	hash_add_rcu(by_address, &gid->address_node, key_of(0, &gid->addr));
	mutex_unlock(&tables_lock);
}

/* The caller waits for sections before it frees @gid. */
void rivet_gid_withdraw(struct rivet_gid *gid)
{
	mutex_lock(&tables_lock);
	hash_del_rcu(&gid->namespace_node);
	hash_del_rcu(&gid->address_node);
	mutex_unlock(&tables_lock);
}

/*
 * Several ports can have the same address: a macvlan's address is also in the GID table of its
 * lower device. The best entry is one that is up. Among equals it is one on @port (or on
 * @ifindex, if @port is NULL), and then one whose address is on the port's own netdev.
 */
static __always_inline const struct rivet_gid *
find(u64 net_cookie, int vrf, const void *addr, const struct rivet_port *port, int ifindex)
{
	const struct rivet_gid *gid, *best = NULL;
	int rank, best_rank = -1;

	hash_for_each_possible_rcu(by_namespace, gid, namespace_node,
				   key_of(net_cookie, addr)) {
		if (gid->net_cookie != net_cookie || !rivet_addr_equal(&gid->addr, addr) ||
		    rivet_gid_vrf(gid) != vrf)
			continue;
		rank = 4 * rivet_gid_is_up(gid) + !gid->on_upper +
		       2 * (port ? gid->port == port : gid->ndev->ifindex == ifindex);
		if (rank > best_rank) {
			best = gid;
			best_rank = rank;
		}
	}
	return best;
}

/* Returns the entry that a sender on port @from reaches at @addr, or NULL. It may be down. */
const struct rivet_gid *rivet_gid_find(u64 net_cookie, int vrf, const void *addr,
				       const struct rivet_port *from)
{
	return find(net_cookie, vrf, addr, from, 0);
}

/* Returns the entry for a packet to @addr that came in on netdev @ifindex, or NULL. */
const struct rivet_gid *rivet_gid_find_on(u64 net_cookie, int vrf, const void *addr,
					  int ifindex)
{
	return find(net_cookie, vrf, addr, NULL, ifindex);
}

/*
 * Looks for @addr outside the namespace of @from. Only ports in RIVET_DIRECT_CROSS_NETNS mode
 * count that are in the same cluster as @from or like it in none, and no address in a VRF or on
 * a loopback netdev. Returns NULL if several namespaces have the address, because the
 * destination is then ambiguous.
 */
const struct rivet_gid *rivet_gid_find_in_other_net(const struct rivet_gid *from, const void *addr)
{
	const struct rivet_gid *gid, *found = NULL;

	hash_for_each_possible_rcu(by_address, gid, address_node, key_of(0, addr)) {
		if (gid->net_cookie == from->net_cookie || !rivet_addr_equal(&gid->addr, addr) ||
		    gid->port->host.cluster != from->port->host.cluster ||
		    READ_ONCE(gid->port->direct) != RIVET_DIRECT_CROSS_NETNS ||
		    (gid->ndev->flags & IFF_LOOPBACK) || rivet_gid_vrf(gid))
			continue;
		if (found && found->net_cookie != gid->net_cookie)
			return NULL;
		found = gid;
	}
	return found;
}

/* Iterates over the entries for @addr in all namespaces. Pass NULL as @after to get the first. */
const struct rivet_gid *rivet_gid_next_with(const struct rivet_gid *after, const void *addr)
{
	struct hlist_head *bucket = &by_address[hash_min(key_of(0, addr), RIVET_GID_HASH_BITS)];
	struct hlist_node *node = after ? rcu_dereference(hlist_next_rcu(&after->address_node)) :
					  rcu_dereference(hlist_first_rcu(bucket));
	const struct rivet_gid *gid = hlist_entry_safe(node, struct rivet_gid, address_node);

	hlist_for_each_entry_from_rcu(gid, address_node)
		if (rivet_addr_equal(&gid->addr, addr))
			break;
	return gid;
}

/*
 * Returns one of the port's entries in a namespace and a VRF, or NULL. It must be on netdev
 * @ifindex, unless that is 0. Then an entry on the port's own netdev is preferred.
 */
const struct rivet_gid *rivet_port_gid_in(const struct rivet_port *port,
					  u64 net_cookie, int vrf, int ifindex)
{
	const struct rivet_gid *gid, *found = NULL;
	int i;

	for (i = 0; i < RIVET_MAX_GIDS; i++) {
		gid = rcu_dereference(port->gids[i]);
		if (!gid || gid->net_cookie != net_cookie ||
		    (vrf != RIVET_ANY_VRF && rivet_gid_vrf(gid) != vrf) ||
		    (ifindex && gid->ndev->ifindex != ifindex))
			continue;
		if (ifindex || !gid->on_upper)
			return gid;
		found = found ?: gid;
	}
	return found;
}
