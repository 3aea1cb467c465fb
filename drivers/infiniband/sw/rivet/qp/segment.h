/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What passes between the requester, a transport and the responder. */
#ifndef RIVET_SEGMENT_H
#define RIVET_SEGMENT_H

#include <rdma/rivet-abi.h>

#include "objects/copy.h"
#include "objects/port.h"
#include "qp/opcode.h"
#include "qp/verdict.h"

#define RIVET_PSN_MASK	0xffffff
#define RIVET_QPN_MASK	0xffffff

/* A piece of one message: one packet, or a run of them. */
struct rivet_segment {
	const struct rivet_opcode *op;
	enum rivet_service service;
	bool first;
	bool last;
	bool solicited;
	u8 mtu;				/* enum ib_mtu */

	const struct rivet_av *av;
	const union ib_gid *sgid;	/* set by the transport */
	u32 src_qpn;
	u32 dest_qpn;
	u32 psn;			/* of its first packet */
	u32 qkey;
	u16 pkey;
	__be32 imm_data;

	/* The payload, or where a read's or an atomic's answer goes. */
	const struct rivet_span *data;
	u32 length;

	/* A write names its whole range in its first segment, a read in each. */
	struct rvt_wqe_sge remote;
	u32 read_offset;
	u64 compare_add;
	u64 swap;

	u8 rnr_timer;			/* set with RIVET_NOT_READY */
};

/**
 * struct rivet_transport - a way from a requester to a responder
 * @carry: Takes a segment from @port to rivet_respond(), and returns the
 *	verdict. Called in a section, under the requester's lock.
 * @max_segment: in bytes; a multiple of the largest MTU
 */
struct rivet_transport {
	enum rivet_verdict (*carry)(struct rivet_port *port,
				    struct rivet_segment *seg);
	u32 max_segment;
};

enum rivet_verdict rivet_respond(const struct rivet_gid *dest,
				 struct rivet_segment *seg);
void rivet_grh_build(union rdma_network_hdr *hdr,
		     const struct rivet_segment *seg);

static inline u32 rivet_mtu_shift(enum ib_mtu mtu)
{
	return mtu - IB_MTU_256 + 8;
}

static inline u32 rivet_mtu_bytes(enum ib_mtu mtu)
{
	return 1U << rivet_mtu_shift(mtu);
}

/* The PSN behind the segment. Each packet takes one, even an empty one. */
static inline u32 rivet_psn_after(const struct rivet_segment *seg)
{
	u32 more = seg->length ? (seg->length - 1) >> rivet_mtu_shift(seg->mtu) :
				 0;

	return (seg->psn + 1 + more) & RIVET_PSN_MASK;
}

#endif
