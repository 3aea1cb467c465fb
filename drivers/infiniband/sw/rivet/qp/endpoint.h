/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The interface between a QP and a transport that has packets. The transport hands each
 * received packet to one of the functions here, which take the QP's locks. The QP sends its
 * responses through the endpoint's operations.
 */
#ifndef RIVET_ENDPOINT_H
#define RIVET_ENDPOINT_H

#include "qp/rc/responder.h"

struct rivet_response;

/* The destination address, source GID and P_Key of a received packet. */
struct rivet_origin {
	const struct rivet_gid *dest;
	union ib_gid sgid;
	u16 pkey;
};

/**
 * struct rivet_endpoint_ops - what the transport does for a QP's responder
 * @may_respond: Returns whether a response can be sent now. @data is true for the response
 *	to a read or an atomic, and false for an ACK or a NAK. After a false return the
 *	transport kicks the responder's task when sending is possible again.
 * @send_ack: sends an ACK or a NAK
 * @send_atomic: sends the response to an atomic
 * @send_read: sends the next @length bytes of the response to a read
 * @may_send_read: Returns the largest such @length for now, which is a multiple of every MTU.
 *	If it is 0, the responder's task is kicked later.
 * @send_cnp: tells the sender of a packet that a router has marked it as congested
 * @slow_down: lowers the QP's rate after a CNP. Both of the QP's locks are held.
 * @free: stops the responder's task and frees the endpoint. It is called once no section
 *	can find the QP, with no lock held, and may sleep.
 *
 * Unless it says otherwise, an operation is called in a section, under the responder's lock.
 */
struct rivet_endpoint_ops {
	bool (*may_respond)(struct rivet_endpoint *ep, bool data);
	void (*send_ack)(struct rivet_endpoint *ep, enum rivet_verdict verdict, u32 psn);
	void (*send_atomic)(struct rivet_endpoint *ep, const struct rivet_reply *reply);
	void (*send_read)(struct rivet_endpoint *ep, const struct rivet_reply *reply,
			  const struct rivet_span *data, u32 length);
	u32 (*may_send_read)(struct rivet_endpoint *ep, const struct rivet_reply *reply);
	void (*send_cnp)(struct rivet_endpoint *ep, const struct rivet_origin *from, u32 src_qpn);
	void (*slow_down)(struct rivet_endpoint *ep);
	void (*free)(struct rivet_endpoint *ep);
};

/*
 * The transport allocates the endpoint when the QP first sends or receives a packet, and it
 * lasts until the QP is destroyed. @ops and @qp are constant; @rc is under the responder's
 * lock.
 */
struct rivet_endpoint {
	const struct rivet_endpoint_ops *ops;
	struct rivet_qp *qp;
	struct rivet_rc_responder rc;
};

/* All of these are called in a section, with neither of the QP's locks held. */
void rivet_qp_take_request(struct rivet_qp *qp, const struct rivet_gid *dest,
			   struct rivet_segment *seg, u32 packets);
void rivet_qp_take_response(struct rivet_qp *qp, const struct rivet_origin *from,
			    const struct rivet_response *rsp);
void rivet_qp_take_ecn_mark(struct rivet_qp *qp, const struct rivet_origin *from, u32 src_qpn,
			    u32 packets);
void rivet_qp_take_cnp(struct rivet_qp *qp, const struct rivet_origin *from);

/*
 * A transport may join consecutive packets from the middle of an RC message into one segment,
 * with one span for each packet. This returns the @i-th of those @packets as a segment again.
 */
static inline struct rivet_segment rivet_joined_packet(const struct rivet_segment *seg, u32 i,
						       u32 packets)
{
	struct rivet_segment one = *seg;

	one.psn = (seg->psn + i) & RIVET_PSN_MASK;
	one.data = seg->data + i;
	one.length = one.data->length;
	one.ack_req = seg->ack_req && i == packets - 1;
	return one;
}

#endif
