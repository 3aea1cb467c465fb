// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The direct transport. The sender's CPU calls the peer's responder, which copies from the
 * source pages to the destination pages. No packet is made, and no other thread takes part.
 */
#include "objects/port/gids.h"
#include "qp/requester/transit.h"
#include "transport/direct.h"

/*
 * Whether the destination is the source GID itself. rivet_gid_find() prefers a GID that is on
 * the sender's own port and not on an upper netdev, so it would return @src and can be skipped.
 */
static bool is_loopback(const struct rivet_qp *qp, const struct rivet_gid *src,
			const struct rivet_av *av)
{
	return !src->on_upper && src->net_cookie == qp->peer_net &&
	       rivet_addr_equal(&src->addr, av->dgid);
}

static noinline const struct rivet_gid *
find_other(const struct rivet_qp *qp, const struct rivet_av *av, const struct rivet_gid *src)
{
	const struct rivet_gid *dest =
		rivet_gid_find(qp->peer_net, rivet_gid_vrf(src), av->dgid, qp->port);

	return dest && rivet_gid_is_up(dest) ? dest : NULL;
}

/* A run knows nothing of partitions and link settings, so it gets no peer that has them. */
static const struct rivet_gid *
find_dest(const struct rivet_qp *qp, const struct rivet_av *av, const struct rivet_gid *src)
{
	const struct rivet_gid *dest;

	if (is_loopback(qp, src, av))
		return src;
	dest = find_other(qp, av, src);
	return dest && !rivet_ports_are_impaired(qp->port, dest->port) ? dest : NULL;
}

static enum rivet_verdict direct_transmit(struct rivet_qp *qp, struct rivet_segment *seg)
{
	const struct rivet_gid *src, *dest;

	rivet_assert_in_section();

	seg->path = RIVET_PATH_DIRECT;
	src = rivet_qp_source(qp, seg->av);
	if (unlikely(!src))
		return rivet_segment_drop(seg, qp->counters, RIVET_PORT_DOWN, 0);

	seg->sgid = &src->addr;
	if (is_loopback(qp, src, seg->av))
		return rivet_respond(src, seg);

	dest = find_other(qp, seg->av, src);
	if (unlikely(!dest))
		return rivet_segment_drop(seg, qp->counters, RIVET_NO_ROUTE, 0);
	if (rivet_transit_is_impaired(qp, dest->port))
		return rivet_deliver_impaired(qp, dest, seg, rivet_why(RIVET_NO_REASON, 0));
	return rivet_respond(dest, seg);
}

const struct rivet_transport rivet_direct = {
	.name = "direct",
	.transmit = direct_transmit,
	.find_dest = find_dest,
	.max_segment = RIVET_MAX_PART,
	.path = RIVET_PATH_DIRECT,
};
