// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The sender's CPU calls the peer's responder, which copies from the source
 * pages to the destination pages. There is no packet and no thread hop.
 */
#include <linux/hashtable.h>
#include <net/ipv6.h>

#include "base/engine.h"
#include "transport/direct.h"

#define RIVET_DIRECT_HASH_BITS 10

/*
 * Every GID of every device, by namespace and address. A lookup never leaves
 * its namespace, for that would get round the firewall between them.
 */
static DEFINE_READ_MOSTLY_HASHTABLE(addresses, RIVET_DIRECT_HASH_BITS);
static DEFINE_MUTEX(addresses_lock);	/* for changes */

static u32 address_key(u64 net_cookie, const void *addr)
{
	return ipv6_addr_hash(addr) ^ (u32)net_cookie;
}

void rivet_direct_add(struct rivet_gid *gid)
{
	mutex_lock(&addresses_lock);
	hash_add_rcu(addresses, &gid->direct_node,
		     address_key(gid->net_cookie, &gid->addr));
	mutex_unlock(&addresses_lock);
}

/* The caller waits for sections before it frees @gid. */
void rivet_direct_remove(struct rivet_gid *gid)
{
	mutex_lock(&addresses_lock);
	hash_del_rcu(&gid->direct_node);
	mutex_unlock(&addresses_lock);
}

/*
 * Several ports can hold one address: a macvlan's is also in the table of its
 * lower device. The sender's own port comes first, then the address's own.
 */
static const struct rivet_gid *find_dest(const struct rivet_gid *src,
					 const void *addr)
{
	const struct rivet_gid *gid, *best = NULL;

	hash_for_each_possible_rcu(addresses, gid, direct_node,
				   address_key(src->net_cookie, addr)) {
		if (gid->net_cookie != src->net_cookie ||
		    !ipv6_addr_equal((const void *)&gid->addr, addr) ||
		    !rivet_gid_is_up(gid))
			continue;
		if (gid->port == src->port)
			return gid;
		if (!best || best->on_upper)
			best = gid;
	}
	return best;
}

static enum rivet_verdict direct_carry(struct rivet_port *port,
				       struct rivet_segment *seg)
{
	const struct rivet_gid *src, *dest;

	rivet_assert_in_section();

	seg->path = RIVET_PATH_DIRECT;
	src = rcu_dereference(port->gids[seg->av->sgid_index]);
	if (unlikely(!src || !rivet_gid_is_up(src)))
		return rivet_segment_unsent(seg, RIVET_PORT_DOWN);
	dest = find_dest(src, seg->av->dgid);
	if (unlikely(!dest))
		return rivet_segment_unsent(seg, RIVET_NO_ROUTE);

	seg->sgid = &src->addr;
	return rivet_respond(dest, seg);
}

const struct rivet_transport rivet_direct = {
	.name = "direct",
	.carry = direct_carry,
	.max_segment = SZ_64K,
};
