// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Delivers a multicast datagram to the QPs on this host that are attached to its group. */
#include "objects/port/groups.h"
#include "transport/wire/wire_qp.h"

/**
 * rivet_multicast_deliver() - give each attached QP a copy of a datagram
 * @net_cookie: the namespace of the group
 * @vrf: the VRF that the datagram is in
 * @ifindex: the netdev that it came in through, or 0 if it is from this host
 * @group: its address
 * @seg: the datagram
 *
 * Return: whether the group has a member there.
 */
bool rivet_multicast_deliver(u64 net_cookie, int vrf, int ifindex, const void *group,
			     struct rivet_segment *seg)
{
	const struct rivet_member *member = NULL;
	const struct rivet_gid *dest;
	bool found = false;

	while ((member = rivet_group_next(member, net_cookie, group))) {
		seg->members++;
		dest = rivet_port_gid_in(member->port, net_cookie, vrf, ifindex);
		if (!dest || !rivet_gid_is_up(dest))
			continue;
		seg->dest_qpn = member->qpn;
		rivet_respond(dest, seg);
		found = true;
	}
	seg->dest_qpn = RIVET_MULTICAST_QPN;
	return found;
}
