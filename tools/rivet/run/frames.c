// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Makes a captured packet into what a cable would carry. The kernel gives the addresses, the
 * transport headers and the payload. This adds the headers in front, the padding and the CRCs.
 */
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <string.h>
#include <zlib.h>

#include "run/watch.h"

#define ROCE_PORT	4791
#define NEXT_IS_BTH	0x1b
#define LRH_BYTES	8
#define ICRC_BYTES	4
#define VCRC_BYTES	2

/* The LRH's next header, and the VL of packets from and to QP 0. */
#define LNH_LOCAL	2
#define LNH_GLOBAL	3
#define MANAGEMENT_VL	15

static size_t put_ipv4(uint8_t *to, const struct rivet_captured *packet, size_t size)
{
	struct iphdr ip = {
		.version = 4,
		.ihl = sizeof(ip) / 4,
		.tos = packet->traffic_class,
		.tot_len = htons(sizeof(ip) + size),
		.frag_off = htons(IP_DF),
		.ttl = packet->hop_limit,
		.protocol = IPPROTO_UDP,
	};
	uint16_t words[sizeof(ip) / 2];
	uint32_t sum = 0;

	memcpy(&ip.saddr, packet->sgid + 12, sizeof(ip.saddr));
	memcpy(&ip.daddr, packet->dgid + 12, sizeof(ip.daddr));
	memcpy(words, &ip, sizeof(ip));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	sum = (sum & UINT16_MAX) + (sum >> 16);
	ip.check = ~(sum + (sum >> 16));
	memcpy(to, &ip, sizeof(ip));
	return sizeof(ip);
}

/* A GRH has the layout of an IPv6 header. */
static size_t put_ipv6(uint8_t *to, const struct rivet_captured *packet, size_t size, uint8_t next)
{
	struct ip6_hdr ip = {};

	ip.ip6_flow = htonl(6 << 28 | packet->traffic_class << 20 | packet->flow_label);
	ip.ip6_plen = htons(size);
	ip.ip6_nxt = next;
	ip.ip6_hlim = packet->hop_limit;
	memcpy(&ip.ip6_src, packet->sgid, sizeof(ip.ip6_src));
	memcpy(&ip.ip6_dst, packet->dgid, sizeof(ip.ip6_dst));
	memcpy(to, &ip, sizeof(ip));
	return sizeof(ip);
}

static bool is_ipv4(const struct rivet_captured *packet)
{
	struct in6_addr address;

	memcpy(&address, packet->sgid, sizeof(address));
	return packet->link == RIVET_CAPTURED_ROCE && IN6_IS_ADDR_V4MAPPED(&address);
}

/* @size counts from the BTH to the ICRC. These return the size of what they have written. */
static size_t put_roce(uint8_t *to, const struct rivet_captured *packet, size_t size)
{
	struct udphdr udp = {};
	size_t at;

	size += sizeof(udp);
	at = is_ipv4(packet) ? put_ipv4(to, packet, size) : put_ipv6(to, packet, size, IPPROTO_UDP);
	udp.source = htons(packet->udp_port);
	udp.dest = htons(ROCE_PORT);
	udp.len = htons(size);
	memcpy(to + at, &udp, sizeof(udp));
	return at + sizeof(udp);
}

static size_t put_infiniband(uint8_t *to, const struct rivet_captured *packet, size_t size)
{
	const uint8_t *bth = (const void *)(packet + 1);
	bool global = packet->link == RIVET_CAPTURED_IB_GLOBAL, smp = !(bth[5] | bth[6] | bth[7]);
	size_t at = LRH_BYTES + (global ? put_ipv6(to + LRH_BYTES, packet, size, NEXT_IS_BTH) : 0);
	const uint16_t lrh[] = {
		htons((smp ? MANAGEMENT_VL << 12 : 0) | packet->sl << 4 |
		      (global ? LNH_GLOBAL : LNH_LOCAL)),
		htons(packet->dlid), htons((at + size) / 4), htons(packet->slid),
	};

	memcpy(to, lrh, sizeof(lrh));
	return at;
}

/* The ICRC takes as all ones the fields that may change on the way. @bth is the BTH's offset. */
static uint32_t icrc_of(const uint8_t *frame, const struct rivet_captured *packet, size_t bth,
			size_t end)
{
	bool roce = packet->link == RIVET_CAPTURED_ROCE;
	uint8_t head[LRH_BYTES + sizeof(struct ip6_hdr) + sizeof(struct udphdr) + 8];
	uint8_t *start = roce ? head + LRH_BYTES : head, *ip = head + LRH_BYTES;

	memcpy(start, frame, bth + 8);
	if (packet->link == RIVET_CAPTURED_IB)
		head[0] |= 0xf0;
	else
		memset(head, 0xff, LRH_BYTES);
	if (is_ipv4(packet)) {
		ip[offsetof(struct iphdr, tos)] = 0xff;
		ip[offsetof(struct iphdr, ttl)] = 0xff;
		memset(ip + offsetof(struct iphdr, check), 0xff, 2);
	} else if (packet->link != RIVET_CAPTURED_IB) {
		ip[0] |= 0x0f;
		memset(ip + 1, 0xff, 3);
		ip[offsetof(struct ip6_hdr, ip6_hlim)] = 0xff;
	}
	if (roce)
		memset(start + bth - 2, 0xff, 2);
	start[bth + 4] = 0xff;
	return crc32(crc32(0, head, start - head + bth + 8), frame + bth + 8, end - bth - 8);
}

/*
 * Builds the frame of @packet, behind which @kept bytes follow. Returns how many bytes it has
 * written, and sets *@whole to the frame's length on a cable. The VCRC is left 0.
 */
size_t build_frame(uint8_t frame[MAX_FRAME], const struct rivet_captured *packet, size_t kept,
		   size_t *whole)
{
	bool roce = packet->link == RIVET_CAPTURED_ROCE;
	size_t padded = (packet->length + 3) & ~3;
	size_t bth = (roce ? put_roce : put_infiniband)(frame, packet, padded + ICRC_BYTES);
	uint32_t icrc;

	*whole = bth + padded + ICRC_BYTES + (roce ? 0 : VCRC_BYTES);
	memcpy(frame + bth, packet + 1, kept);
	if (kept < packet->length)
		return bth + kept;

	memset(frame + bth + kept, 0, *whole - bth - kept);
	icrc = htole32(icrc_of(frame, packet, bth, bth + padded));
	memcpy(frame + bth + padded, &icrc, sizeof(icrc));
	return *whole;
}
