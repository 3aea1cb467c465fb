// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The direct transport. The sender's CPU calls the peer's responder, which copies from the
 * source pages to the destination pages. No packet is made, and no other thread takes part.
 */
#include "objects/port/gids.h"
#include "qp/qp.h"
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

static noinline enum rivet_verdict transmit_to_other(struct rivet_qp *qp, struct rivet_segment *seg,
						     const struct rivet_gid *src)
{
	const struct rivet_gid *dest =
		rivet_gid_find(qp->peer_net, rivet_gid_vrf(src), seg->av->dgid, qp->port);

	if (unlikely(!dest || !rivet_gid_is_up(dest)))
		return rivet_segment_drop(seg, qp->counters, RIVET_NO_ROUTE, 0);
	return rivet_respond(dest, seg);
}

static enum rivet_verdict direct_transmit(struct rivet_qp *qp, struct rivet_segment *seg)
{
	const struct rivet_gid *src;

	rivet_assert_in_section();

	seg->path = RIVET_PATH_DIRECT;
	src = rivet_qp_source(qp, seg->av);
	if (unlikely(!src))
		return rivet_segment_drop(seg, qp->counters, RIVET_PORT_DOWN, 0);

	seg->sgid = &src->addr;
	if (!is_loopback(qp, src, seg->av))
		return transmit_to_other(qp, seg, src);
	return rivet_respond(src, seg);
}

const struct rivet_transport rivet_direct = {
	.name = "direct",
	.transmit = direct_transmit,
	.max_segment = RIVET_MAX_PART,
	.path = RIVET_PATH_DIRECT,
};
