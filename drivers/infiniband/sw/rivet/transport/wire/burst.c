// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Builds the skbs of a burst: IP and UDP headers, transport headers, payload and ICRC. */
#include <linux/unaligned.h>
#include <net/inet_ecn.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/udp.h>

#include "transport/wire/buffers.h"
#include "transport/wire/burst.h"
#include "transport/wire/priority.h"

#define RIVET_BATCH_BYTES	(62 * SZ_1K)

static void fill_ip(struct rivet_burst *burst, const struct rivet_route_key *key, u8 hop_limit)
{
	struct ipv6hdr *v6 = &burst->headers.v6.ip;
	struct iphdr *v4 = &burst->headers.v4.ip;

	if (burst->ipv4) {
		v4->version = 4;
		v4->ihl = sizeof(*v4) / 4;
		v4->tos = key->traffic_class;
		v4->frag_off = htons(IP_DF);
		v4->ttl = hop_limit;
		v4->protocol = IPPROTO_UDP;
		v4->saddr = rivet_addr_ipv4(&key->saddr);
		v4->daddr = rivet_addr_ipv4(&key->daddr);
	} else {
		ip6_flow_hdr(v6, key->traffic_class, htonl(key->flow_label));
		v6->nexthdr = IPPROTO_UDP;
		v6->hop_limit = hop_limit;
		v6->saddr = key->saddr;
		v6->daddr = key->daddr;
	}
}

static struct udphdr *udp_of(struct rivet_burst *burst)
{
	return burst->ipv4 ? &burst->headers.v4.udp : &burst->headers.v6.udp;
}

/*
 * If @src is NULL or has no route, this sets burst->why, and rivet_burst_add() then does
 * nothing.
 */
void rivet_burst_begin(struct rivet_burst *burst, struct rivet_txq *txq,
		       const struct rivet_gid *src, const struct rivet_av *av,
		       u16 source_port, bool data)
{
	struct rivet_route_key key = {
		.flow_label = av->flow_label & IB_GRH_FLOWLABEL_MASK,
		.traffic_class = av->traffic_class,
		.source_port = source_port,
	};

	*burst = (struct rivet_burst){ .txq = txq, .data = data };
	if (likely(src))
		burst->net = dev_net(src->ndev);
	/*
	 * When a netdev moves to another namespace, the core deletes its GIDs only a little
	 * later.
	 */
	if (unlikely(!src || burst->net->net_cookie != src->net_cookie)) {
		burst->why = rivet_why(RIVET_PORT_DOWN, 0);
		return;
	}

	memcpy(&key.saddr, &src->addr, sizeof(key.saddr));
	memcpy(&key.daddr, av->dgid, sizeof(key.daddr));
	key.net_cookie = src->net_cookie;
	key.ifindex = READ_ONCE(src->ndev->ifindex);
	key.vrf = rivet_gid_vrf(src);
	burst->dst = rivet_route_get(&txq->route, burst->net, &key);
	if (unlikely(!burst->dst)) {
		/* A netdev that goes down loses its routes before the port hears of it. */
		burst->why = rivet_why(netif_running(src->ndev) ? RIVET_NO_ROUTE : RIVET_PORT_DOWN,
				       0);
		return;
	}

	burst->mtu = dst_mtu(burst->dst);
	burst->priority = rivet_priority_of(src, av->sl);
	burst->ipv4 = rivet_addr_is_ipv4(&key.daddr);
	fill_ip(burst, &key, av->hop_limit ?: 1);
	udp_of(burst)->source = htons(source_port);
	udp_of(burst)->dest = htons(ROCE_V2_UDP_DPORT);
}

/* Makes the packets ECN-capable, so that a congested router marks them instead of dropping them. */
void rivet_burst_allow_marks(struct rivet_burst *burst)
{
	struct ipv6hdr *v6 = &burst->headers.v6.ip;
	struct iphdr *v4 = &burst->headers.v4.ip;

	if (burst->ipv4 && INET_ECN_is_not_ect(v4->tos))
		v4->tos |= INET_ECN_ECT_0;
	else if (!burst->ipv4 && INET_ECN_is_not_ect(ipv6_get_dsfield(v6)))
		ipv6_change_dsfield(v6, ~INET_ECN_MASK, INET_ECN_ECT_0);
}

/*
 * Makes the headers those of the batch's @index-th packet. The ICRC covers the IPv4
 * identification, which segmentation increments for each packet, so the value must be predicted
 * here.
 */
static void set_lengths(struct rivet_burst *burst, u32 size, u32 index)
{
	rivet_ip_udp_set(&burst->headers, burst->ipv4, size, burst->txq->ip_id + index);
}

/* RoCE needs no UDP checksum, but segmentation and IPv6 do. */
static void offload_checksum(struct rivet_burst *burst, struct sk_buff *skb)
{
	const struct ipv6hdr *v6 = &burst->headers.v6.ip;
	const struct iphdr *v4 = &burst->headers.v4.ip;
	u32 length = ntohs(udp_of(burst)->len);

	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
	udp_hdr(skb)->check = burst->ipv4 ? ~udp_v4_check(length, v4->saddr, v4->daddr, 0) :
					    ~udp_v6_check(length, &v6->saddr, &v6->daddr, 0);
}

/* A netdev gives no reason for a drop. But if it has a peer, as veth does, that may show one. */
static struct rivet_why explain_drop(const struct rivet_burst *burst)
{
	struct net_device *ndev = READ_ONCE(burst->dst->dev), *peer = NULL;

	if (ndev->netdev_ops->ndo_get_peer_dev)
		peer = ndev->netdev_ops->ndo_get_peer_dev(ndev);
	if (peer && rivet_ip_udp_size(burst->ipv4) + burst->size > READ_ONCE(peer->mtu))
		return rivet_why(RIVET_LINK_MTU, READ_ONCE(peer->mtu));
	return rivet_why(RIVET_NOT_SENT, 0);
}

static void send_batch(struct rivet_burst *burst)
{
	u32 size = rivet_ip_udp_size(burst->ipv4);
	struct sk_buff *skb = burst->skb;

	set_lengths(burst, skb->len, 0);
	burst->txq->ip_id += burst->count;
	burst->skb = NULL;

	memcpy(skb_push(skb, size), &burst->headers, size);
	if (burst->limit == 1)
		put_unaligned(rivet_icrc_in_place(skb->data, burst->ipv4, skb->len - IB_ICRC_BYTES),
			      (__le32 *)(skb_tail_pointer(skb) - IB_ICRC_BYTES));
	skb_reset_network_header(skb);
	skb_set_transport_header(skb, size - sizeof(struct udphdr));
	skb->protocol = htons(burst->ipv4 ? ETH_P_IP : ETH_P_IPV6);
	skb->priority = burst->priority;
	skb_dst_set_noref(skb, burst->dst);

	if (burst->count > 1) {
		skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
		skb_shinfo(skb)->gso_size = burst->size;
		skb_shinfo(skb)->gso_segs = burst->count;
	}
	if (burst->count > 1 || !burst->ipv4)
		offload_checksum(burst, skb);

	if (unlikely(!rivet_txq_send(burst->txq, burst->net, skb, burst->data)))
		burst->why = explain_drop(burst);
}

/*
 * Returns how many packets a batch may hold. Without scatter-gather and checksum offload the
 * stack would copy and checksum a batch once more. During a capture, tcpdump should see real
 * RoCE packets.
 */
static u32 batch_limit(struct net_device *ndev)
{
	if (!(ndev->features & NETIF_F_SG) || !(ndev->features & NETIF_F_CSUM_MASK) ||
	    dev_nit_active(ndev))
		return 1;
	return clamp_t(u32, READ_ONCE(ndev->gso_max_segs), 1, RIVET_BATCH_PACKETS);
}

/* Sends the batch so far. Returns room for a packet in a new one, or NULL. */
static u8 *next_batch(struct rivet_burst *burst, u32 size, bool more)
{
	struct net_device *ndev;
	u32 headroom, head;
	struct sk_buff *skb;
	u8 *room = NULL;

	if (burst->skb)
		send_batch(burst);
	if (unlikely(burst->why.reason))
		return NULL;
	if (unlikely(rivet_ip_udp_size(burst->ipv4) + size > burst->mtu)) {
		burst->why = rivet_why(RIVET_LINK_MTU, burst->mtu);
		return NULL;
	}

	ndev = READ_ONCE(burst->dst->dev);
	burst->limit = more ? batch_limit(ndev) : 1;
	if (burst->limit > 1 && !rivet_buffer_can_extend(size))
		burst->limit = 1;
	burst->count = 0;
	burst->size = size;

	headroom = LL_RESERVED_SPACE(ndev) + burst->dst->header_len + sizeof(burst->headers);
	head = headroom + (burst->limit > 1 ? 0 : size);
	skb = rivet_buffer_alloc(head);
	if (likely(skb)) {
		skb_reserve(skb, headroom);
		room = burst->limit > 1 ? rivet_buffer_extend(skb, size) : skb_put(skb, size);
	}

	if (likely(room)) {
		burst->skb = skb;
	} else {
		kfree_skb(skb);
		burst->why = rivet_why(RIVET_NOT_SENT, 0);
	}
	return room;
}

/*
 * Writes the ICRC of the batch's next packet, which has @size bytes. It is computed over the copy,
 * because the program may be changing the source. A lone packet gets its ICRC in send_batch().
 */
static void seal_in_batch(struct rivet_burst *burst, u8 *packet, u32 size)
{
	u64 common = get_unaligned((const u64 *)packet);
	u32 crc;

	if (burst->count && size == burst->size && common == burst->common) {
		burst->crc = rivet_icrc_next_packet(burst->crc, burst->ipv4,
						    burst->txq->ip_id + burst->count - 1);
	} else {
		set_lengths(burst, size, burst->count);
		burst->common = common;
		burst->crc = rivet_icrc_begin(&burst->headers, burst->ipv4, packet,
					      RIVET_BTH_COMMON);
	}
	size -= IB_ICRC_BYTES;
	crc = rivet_icrc_add(burst->crc, packet + RIVET_BTH_COMMON, size - RIVET_BTH_COMMON);
	put_unaligned(rivet_icrc_end(crc), (__le32 *)(packet + size));
}

/**
 * rivet_burst_add() - add a packet
 * @burst: the burst
 * @pkt: its headers
 * @payload: a cursor to its payload, which is advanced
 * @more: whether another packet follows. Nothing is held back after the last.
 */
void rivet_burst_add(struct rivet_burst *burst, const struct rivet_packet *pkt,
		     struct rivet_cursor *payload, bool more)
{
	u8 headers[RIVET_MAX_HEADERS];
	u32 header_size = rivet_packet_write(pkt, headers);
	u32 size = header_size + ALIGN(pkt->length, 4) + IB_ICRC_BYTES;
	u8 *room = NULL;

	/* Only a batch's last packet may differ in size, and only by being shorter. */
	if (burst->skb && size <= burst->size)
		room = rivet_buffer_extend(burst->skb, size);
	if (!room)
		room = next_batch(burst, size, more);
	if (unlikely(!room))
		return;

	if (rivet_capture_enabled())
		rivet_wire_capture(&burst->taps, &burst->headers, false, pkt, 1,
				   payload ? *payload : (struct rivet_cursor){});

	/* The last word is cleared first, since it may end in padding. */
	put_unaligned_le32(0, room + size - IB_ICRC_BYTES - sizeof(u32));
	memcpy(room, headers, header_size);
	rivet_gather(room + header_size, payload, pkt->length);
	if (burst->limit > 1)
		seal_in_batch(burst, room, size);
	burst->count++;
	if (!more || size < burst->size || burst->count >= burst->limit ||
	    burst->skb->len + size > RIVET_BATCH_BYTES)
		send_batch(burst);
}

void rivet_burst_end(struct rivet_burst *burst)
{
	if (burst->dst)
		rivet_route_put(&burst->txq->route, burst->net);
}
