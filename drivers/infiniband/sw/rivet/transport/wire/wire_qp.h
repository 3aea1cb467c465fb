/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What the wire keeps for a QP, and what the wire's files share. */
#ifndef RIVET_WIRE_QP_H
#define RIVET_WIRE_QP_H

#include "qp/endpoint.h"
#include "transport/wire/burst.h"
#include "transport/wire/read_pace.h"

struct rivet_wire_qp {
	struct rivet_endpoint ep;
	struct rivet_txq requests;	/* under the requester's lock */
	struct rivet_txq responses;	/* under the responder's lock */
	struct rivet_read_pace read_pace;	/* likewise */
	ktime_t last_cnp;		/* under the responder's lock */
};

static inline struct rivet_wire_qp *to_rivet_wire_qp(struct rivet_endpoint *ep)
{
	return container_of(ep, struct rivet_wire_qp, ep);
}

/* responses.c */
struct rivet_wire_qp *rivet_wire_qp_create(struct rivet_qp *qp);

/*
 * Returns the QP's wire state, which it creates on first use, or NULL if memory is short. The
 * caller is in a section.
 */
static inline struct rivet_wire_qp *rivet_wire_qp_get(struct rivet_qp *qp)
{
	struct rivet_endpoint *ep = READ_ONCE(qp->endpoint);

	return likely(ep) ? to_rivet_wire_qp(ep) : rivet_wire_qp_create(qp);
}

/* congestion.c */
void rivet_congestion_notify(struct rivet_endpoint *ep, const struct rivet_origin *from,
			     u32 src_qpn);
void rivet_congestion_obey(struct rivet_endpoint *ep);

/* multicast.c */
bool rivet_multicast_deliver(u64 net_cookie, int vrf, int ifindex, const void *group,
			     struct rivet_segment *seg);

#endif
