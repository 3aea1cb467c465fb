/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Captures give watches a copy of each packet. Where a transport makes no packets, they are
 * those that would have been sent. Everything here runs in a section, and nearly all of it only
 * while rivet_capture_enabled().
 */
#ifndef RIVET_CAPTURE_H
#define RIVET_CAPTURE_H

#include "qp/packet.h"
#include "qp/qp.h"

/* The watches that capture at one end of a connection. Either may be NULL. */
struct rivet_taps {
	const struct rivet_port *port;
	struct rivet_watch *of_program;
	struct rivet_watch *of_port;
	bool served;			/* they have the segment that is being sent */
};

static inline bool rivet_taps_any(const struct rivet_taps *taps)
{
	return taps->of_program || taps->of_port;
}

static inline struct rivet_taps rivet_qp_taps(const struct rivet_qp *qp)
{
	return (struct rivet_taps){
		.port = qp->port,
		.of_program = rivet_watch_with(qp->history->watch, RIVET_WATCH_PACKETS),
		.of_port = rcu_dereference(qp->port->capture),
	};
}

static inline bool rivet_qp_is_tapped(const struct rivet_qp *qp)
{
	const struct rivet_taps taps = rivet_qp_taps(qp);

	return rivet_taps_any(&taps);
}

struct rivet_taps rivet_receivers_taps(const struct rivet_qp *qp, const struct rivet_gid *dest,
				       const struct rivet_packet *pkt, const union ib_gid *sgid,
				       u16 slid);
struct rivet_captured rivet_segment_ends(const struct rivet_port *port,
					 const struct rivet_segment *seg,
					 const struct rivet_gid *dest);
void rivet_capture_bytes(void *to, struct rivet_cursor from, u32 length);
void rivet_capture(const struct rivet_taps *taps, const struct rivet_captured *ends,
		   const struct rivet_packet *whole, u32 mtu, struct rivet_cursor payload);
void rivet_capture_segment(const struct rivet_taps *taps, const struct rivet_segment *seg,
			   const struct rivet_gid *dest);
void rivet_qp_mark(const struct rivet_qp *qp, const char *retry, u32 value);

#endif
