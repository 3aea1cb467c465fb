/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A packet's transport headers, from the BTH up to the payload. The wire and captures use them. */
#ifndef RIVET_PACKET_H
#define RIVET_PACKET_H

#include <rdma/ib_pack.h>

#include "qp/segment.h"

/* The longest combination is a BTH, an XRCETH and an AtomicETH. */
#define RIVET_MAX_HEADERS	(IB_BTH_BYTES + 4 + 28)
#define RIVET_MAX_PAYLOAD	4096

/* In the word of the BTH that holds the PSN. */
#define RIVET_BTH_ACK_REQ	BIT(31)

enum rivet_packet_type {
	RIVET_REQUEST,
	RIVET_READ_RESPONSE,
	RIVET_ATOMIC_RESPONSE,
	RIVET_ACKNOWLEDGE,	/* or a NAK */
	RIVET_CONGESTION,
};

/* A packet has only the fields that its type and operation call for. */
struct rivet_packet {
	enum rivet_packet_type type;
	enum rivet_service service;
	const struct rivet_opcode *op;	/* of a request */
	u8 bth_opcode;			/* set by parsing; written for rivet_unknown_opcode */
	bool first;
	bool last;
	bool solicited;
	bool ack_req;
	u16 pkey;
	u32 dest_qpn;
	u32 psn;

	u32 src_qpn;
	u32 qkey;
	u32 srqn;
	union {
		__be32 imm_data;
		u32 invalidate_rkey;
	};
	struct rvt_wqe_sge remote;
	u64 compare_add;		/* as in struct rivet_segment */
	u64 swap;

	enum rivet_verdict verdict;
	u8 rnr_timer;
	u32 msn;
	u64 original;			/* what an atomic has found */

	u32 headers;			/* in bytes; set by parsing */
	u32 length;			/* of the payload, without padding */
};

static inline u32 rivet_padding(u32 length)
{
	return -length & 3;
}

/*
 * The headers of a segment's first packet, except that its length is that of the whole payload,
 * and that it has the flags of the last packet.
 */
static inline struct rivet_packet rivet_packet_of(const struct rivet_segment *seg)
{
	struct rivet_packet pkt = {
		.type = RIVET_REQUEST,
		.service = seg->service,
		.op = seg->op,
		.first = seg->first,
		.last = seg->last,
		.solicited = seg->last && seg->solicited && rivet_opcode_takes_recv(seg->op),
		.ack_req = seg->ack_req && rivet_is_reliable(seg->service),
		.pkey = seg->pkey,
		.dest_qpn = seg->dest_qpn,
		.psn = seg->psn,
		.src_qpn = seg->src_qpn,
		.qkey = seg->qkey,
		.srqn = seg->srqn,
		.imm_data = seg->imm_data,
		.remote = seg->remote,
		.compare_add = seg->compare_add,
		.swap = seg->swap,
		.length = seg->length,
	};

	/* Each segment of a read is a request of its own, and has no payload. */
	if (seg->op->local_access) {
		pkt.remote.addr += seg->read_offset;
		pkt.remote.length = seg->length;
		pkt.length = 0;
	}
	return pkt;
}

u32 rivet_packet_write(const struct rivet_packet *pkt, u8 *to);
int rivet_packet_parse(struct rivet_packet *pkt, const u8 *from, u32 size);

#endif
