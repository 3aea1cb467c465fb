/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A burst is a series of packets for one destination, built within one section. Consecutive
 * packets of equal size form a batch, which goes down the stack as one skb for UDP segmentation
 * offload to cut up.
 */
#ifndef RIVET_BURST_H
#define RIVET_BURST_H

#include "qp/capture.h"
#include "transport/wire/icrc.h"
#include "transport/wire/txq.h"

/* The most payload whose packets still fit one IP datagram. */
#define RIVET_BURST_BYTES (60 * SZ_1K)
#define RIVET_BATCH_PACKETS 64

/* It lives on the sender's stack. The sender holds the lock that guards @txq. */
struct rivet_burst {
	struct rivet_txq *txq;
	struct net *net;
	struct dst_entry *dst;
	union rivet_ip_udp headers;
	bool ipv4;
	bool data;		/* false for ACKs, NAKs and CNPs */
	u32 mtu;
	u32 priority;		/* for skb->priority */

	struct sk_buff *skb;	/* the batch so far */
	u32 limit;		/* the most packets it may hold; if 1, the skb is linear */
	u32 count;		/* how many packets it holds */
	u32 size;		/* the size of its first packet's UDP payload */
	u64 common;		/* the RIVET_BTH_COMMON bytes of its latest packet */
	u32 crc;		/* of that packet, up to the end of those bytes */
	struct rivet_taps taps;	/* who captures its packets; the caller sets it */
	struct rivet_why why;	/* set by a failure, after which nothing is sent */
};

void rivet_burst_begin(struct rivet_burst *burst, struct rivet_txq *txq,
		       const struct rivet_gid *src, const struct rivet_av *av,
		       u16 source_port, bool data);
void rivet_burst_allow_marks(struct rivet_burst *burst);
void rivet_burst_add(struct rivet_burst *burst, const struct rivet_packet *pkt,
		     struct rivet_cursor *payload, bool more);
void rivet_burst_end(struct rivet_burst *burst);

/* capture.c */
void rivet_wire_capture(const struct rivet_taps *taps, const void *ip_udp, bool incoming,
			const struct rivet_packet *pkt, u32 packets, struct rivet_cursor payload);

#endif
