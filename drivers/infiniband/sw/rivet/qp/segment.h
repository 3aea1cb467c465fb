/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What passes between the requester, a transport and the responder. */
#ifndef RIVET_SEGMENT_H
#define RIVET_SEGMENT_H

#include <rdma/rivet-abi.h>

#include "objects/memory/copy.h"
#include "objects/port/port.h"
#include "qp/opcode.h"
#include "qp/verdict.h"

#define RIVET_PSN_MASK	0xffffff
#define RIVET_QPN_MASK	0xffffff
#define RIVET_MULTICAST_QPN RIVET_QPN_MASK

/* The value of seg->mtu for a packet whose length is impossible at the receiver's path MTU. */
#define RIVET_OTHER_MTU_CODE 0

struct rivet_taps;

/* A piece of one message: one packet, or a run of them. */
struct rivet_segment {
	const struct rivet_opcode *op;
	enum rivet_service service;
	bool first;
	bool last;
	bool solicited;
	u8 mtu;				/* enum ib_mtu */

	/* These are for a transport that has packets. Strict rules also set @rd_atomic_held. */
	bool ack_req;			/* the AckReq bit of its last packet */
	bool may_overtake;		/* it may be sent without waiting for earlier packets */
	bool far_ahead;			/* at least RIVET_WINDOW_NEAR packets are outstanding */
	u16 rd_atomic_held;		/* earlier reads and atomics still owed a response */
	u8 bth_opcode;			/* the packet's, for rivet_unknown_opcode */

	const struct rivet_av *av;
	const union ib_gid *sgid;	/* set by the transport */
	enum rivet_path path;		/* set by the transport */
	u16 slid;			/* set by the transport, on InfiniBand */
	u16 pkey;			/* the default one, unless a fabric sets it */
	u16 pkey_index;			/* a datagram's; only the GSI QP's is used */
	const void *ip_header;		/* a datagram's, if it arrived as a real packet */
	u32 src_qpn;
	u32 dest_qpn;
	u32 psn;			/* of its first packet */
	u32 qkey;
	u32 srqn;
	union {
		__be32 imm_data;
		u32 invalidate_rkey;
	};

	/*
	 * The payload, or the buffer for the result of a read or an atomic. If a read has
	 * none, the responder only checks it, and the caller gets the data from
	 * rivet_respond_resolve_read().
	 */
	const struct rivet_span *data;
	u32 length;

	/* The whole remote range. A write needs it only in its first segment, a read in each. */
	struct rvt_wqe_sge remote;
	u32 read_offset;
	u64 compare_add;		/* for a flush, its length */
	u64 swap;			/* for a flush, its RIVET_FLUSH_* flags */

	/*
	 * Set by a requester that can delay its completion. If a strict rule holds back this
	 * segment's bytes, the responder stores a reference to them here. See
	 * responder/relaxed.c.
	 */
	struct rivet_held_bytes **held_bytes;

	struct rivet_taps *taps;	/* who captures at the sender, or NULL; see capture.h */

	u32 members;			/* how many multicast members it was delivered to */
	u8 rnr_timer;			/* set with RIVET_NOT_READY */
	struct rivet_why why;		/* set with any verdict but RIVET_DONE */
};

/**
 * struct rivet_transport - a way from a requester to a responder
 * @name: its name in reports
 * @transmit: Takes a segment from @qp towards rivet_respond(), and returns the
 *	verdict. Called in a section, under the requester's lock.
 * @find_dest: Optional, and called likewise. Returns the GID that @qp reaches along @av
 *	from @src, or NULL. A transport that has it promises that @transmit does nothing but
 *	call rivet_respond() on that GID, so the requester may send in runs instead.
 * @max_segment: the most bytes in a segment: a multiple of the largest MTU, and at most
 *	RIVET_MAX_PART
 * @path: what its traffic counts as
 * @has_packets: the verdict on a reliable segment comes later, through
 *	rivet_qp_take_response()
 */
struct rivet_transport {
	const char *name;
	enum rivet_verdict (*transmit)(struct rivet_qp *qp,
				       struct rivet_segment *seg);
	const struct rivet_gid *(*find_dest)(const struct rivet_qp *qp, const struct rivet_av *av,
					     const struct rivet_gid *src);
	u32 max_segment;
	enum rivet_path path;
	bool has_packets;
};

/* responder/responder.c */
enum rivet_verdict rivet_respond_locked(struct rivet_qp *qp,
					const struct rivet_gid *dest,
					struct rivet_segment *seg);
bool rivet_respond_fits(const struct rivet_qp *qp, const struct rivet_segment *seg);
enum rivet_reason rivet_check_sender(const struct rivet_qp *qp,
				     const struct rivet_gid *dest,
				     const union ib_gid *sgid, u16 pkey);
struct rivet_why rivet_respond_resolve_read(struct rivet_qp *qp, u32 srqn,
					    const struct rvt_wqe_sge *range, u32 offset,
					    u32 length, struct rivet_span *span);
enum rivet_verdict rivet_respond_abort_read(struct rivet_qp *qp,
					    const struct rvt_wqe_sge *range, u32 psn,
					    struct rivet_why why);

/* responder/grh.c */
void rivet_grh_build(union rdma_network_hdr *hdr,
		     const struct rivet_segment *seg);
void rivet_grh_build_ib(struct ib_grh *grh, const struct rivet_segment *seg);
void rivet_describe_roce_datagram(const struct rivet_qp *qp, const struct rivet_gid *dest,
				  const struct rivet_segment *seg, struct ib_wc *wc,
				  union rdma_network_hdr *grh);

static inline u32 rivet_mtu_shift(enum ib_mtu mtu)
{
	return mtu - IB_MTU_256 + 8;
}

static inline u32 rivet_mtu_bytes(enum ib_mtu mtu)
{
	return 1U << rivet_mtu_shift(mtu);
}

/* Even an empty message takes a packet. */
static inline u32 rivet_packets(u32 length, enum ib_mtu mtu)
{
	return length ? ((length - 1) >> rivet_mtu_shift(mtu)) + 1 : 1;
}

static inline u32 rivet_segment_packets(const struct rivet_segment *seg)
{
	return rivet_packets(seg->length, seg->mtu);
}

/* Whether one of a connection's packets, or of a read's responses, is too long for the port. */
static inline bool rivet_segment_exceeds(const struct rivet_segment *seg,
					 const struct rivet_port *port)
{
	enum ib_mtu active = READ_ONCE(port->mtu);

	return unlikely(seg->mtu > active) && seg->length > rivet_mtu_bytes(active);
}

static inline u32 rivet_psn_after(const struct rivet_segment *seg)
{
	return (seg->psn + rivet_segment_packets(seg)) & RIVET_PSN_MASK;
}

/* PSNs wrap at 2^24, so the 2^23 values that precede @b count as before it. */
static inline bool rivet_psn_is_before(u32 a, u32 b)
{
	return ((a - b) & RIVET_PSN_MASK) > RIVET_PSN_MASK / 2;
}

/*
 * Counts a segment that has been carried out. Call it before the completion is added, so that
 * a program which has polled the completion finds the segment in the counters.
 */
static inline void
rivet_segment_count(const struct rivet_segment *seg,
		    struct rivet_counter_set __percpu *set, enum rivet_role role)
{
	rivet_count_flow(&this_cpu_ptr(set)->flows[role][seg->path][seg->op->kind], seg->last,
			 seg->length, rivet_segment_packets(seg));
}

/* Records and counts a segment that is dropped without failing the QP. Returns its verdict. */
static inline enum rivet_verdict
rivet_segment_drop(struct rivet_segment *seg, struct rivet_counter_set __percpu *set,
		   enum rivet_reason reason, u32 detail)
{
	seg->why = rivet_why(reason, detail);
	rivet_count(set, rivet_reasons[reason].drops);

	if (rivet_reason_is_rnr(reason))
		return RIVET_NOT_READY;
	if (reason == RIVET_PSN_AHEAD || reason == RIVET_PSN_BEHIND)
		return RIVET_BAD_SEQUENCE;
	return RIVET_DROPPED;
}

#endif
