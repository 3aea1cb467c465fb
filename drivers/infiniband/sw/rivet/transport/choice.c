// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Chooses between the direct path and the wire for a RoCE destination. */
#include "objects/port/gids.h"
#include "transport/choice.h"
#include "transport/direct.h"
#include "transport/wire/wire.h"

/*
 * Finds the GID with @addr in another network namespace. The direct path bypasses any firewall
 * between the two, so both ports must have the cross-netns setting. Namespaces can reuse
 * addresses, so the lookup in the other direction must also lead back to the namespace of @src.
 */
static const struct rivet_gid *find_in_other_net(const struct rivet_gid *src, const void *addr)
{
	const struct rivet_gid *dest, *back;

	if (READ_ONCE(src->port->direct) != RIVET_DIRECT_CROSS_NETNS || rivet_gid_vrf(src))
		return NULL;
	dest = rivet_gid_find_in_other_net(src, addr);
	if (dest)
		dest = rivet_gid_find(dest->net_cookie, 0, addr, src->port);
	if (!dest || READ_ONCE(dest->port->direct) != RIVET_DIRECT_CROSS_NETNS ||
	    rivet_gid_find(dest->net_cookie, 0, &src->addr, dest->port))
		return NULL;

	back = rivet_gid_find_in_other_net(dest, &src->addr);
	return back && back->net_cookie == src->net_cookie ? dest : NULL;
}

/* See struct rivet_port_ops. It answers whichever transport joins the two. */
struct rivet_port *rivet_roce_peer_port(const struct rivet_port *port, const struct rivet_av *av)
{
	const struct rivet_gid *src = rcu_dereference(port->gids[av->sgid_index]);
	const struct rivet_gid *dest;

	if (!src)
		return NULL;
	dest = rivet_gid_find(src->net_cookie, rivet_gid_vrf(src), av->dgid, port) ?:
	       rivet_gid_find_in_other_net(src, av->dgid);
	return dest ? dest->port : NULL;
}

/* See struct rivet_port_ops. */
const struct rivet_transport *rivet_choose_roce(const struct rivet_port *port,
						const struct rivet_av *av,
						u64 *peer_net)
{
	const struct rivet_gid *src = rcu_dereference(port->gids[av->sgid_index]);
	const struct rivet_gid *dest;

	if (!src || READ_ONCE(port->direct) == RIVET_DIRECT_OFF)
		return &rivet_wire;

	/*
	 * A peer in another VRF is not found here, so IP routing decides whether it is
	 * reachable.
	 */
	dest = rivet_gid_find(src->net_cookie, rivet_gid_vrf(src), av->dgid, port) ?:
	       find_in_other_net(src, av->dgid);
	if (!dest || READ_ONCE(dest->port->direct) == RIVET_DIRECT_OFF)
		return &rivet_wire;

	*peer_net = dest->net_cookie;
	return &rivet_direct;
}
