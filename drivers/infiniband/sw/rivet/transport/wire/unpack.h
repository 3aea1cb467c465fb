/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Reading the packets in an skb, and making the checks that need no QP. */
#ifndef RIVET_UNPACK_H
#define RIVET_UNPACK_H

#include "transport/wire/burst.h"

/*
 * An skb that starts at its UDP header, and holds one packet or a batch. The packets of a batch
 * share the skb's IP and UDP headers, and all but the last have the same size.
 */
struct rivet_batch {
	struct sk_buff *skb;
	u32 size;	/* of a packet's UDP payload */
	u32 offset;	/* of the next packet's, in @skb */
	u16 index;	/* of the next packet */
};

/**
 * struct rivet_unpacked - one packet, or several middle packets of a message joined together
 * @pkt: the headers. Joined packets have the first one's PSN, the last one's AckReq, and their
 *	total length.
 * @packets: how many they are
 * @spans: the payload. Joined packets have one span each.
 * @ip_header: the IP header of the first
 * @own_headers: room for that, if the skb's header is that of a batch
 */
struct rivet_unpacked {
	struct rivet_packet pkt;
	u32 packets;
	struct rivet_span spans[RIVET_BATCH_PACKETS];
	const void *ip_header;
	union rivet_ip_udp own_headers;
};

static inline struct rivet_batch rivet_batch_of(struct sk_buff *skb)
{
	return (struct rivet_batch){
		.skb = skb,
		.size = skb_shinfo(skb)->gso_size ?: skb->len - sizeof(struct udphdr),
		.offset = sizeof(struct udphdr),
	};
}

static inline void rivet_batch_skip(struct rivet_batch *batch)
{
	batch->offset += batch->size;
	batch->index++;
}

bool rivet_unpack(struct rivet_batch *batch, struct rivet_unpacked *out, bool ipv4,
		  enum rivet_counter *drop);

#endif
