// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Computes the ICRC, with the fields that routers may change masked. */
#include <linux/crc32.h>
#include <net/ipv6.h>

#include "transport/wire/icrc.h"
#include "qp/packet.h"

/* The CRC of eight bytes of ones, which stand in for InfiniBand's local route header. */
#define RIVET_LRH_CRC		0xdebb20e3
/* The offset of the BTH byte that holds FECN and BECN, which the ICRC masks. */
#define RIVET_BTH_VARIANT	4

u32 rivet_icrc_id_steps[RIVET_IP_ID_BITS] __ro_after_init;

/* Sets the variant fields of the IP and UDP headers at @net, and of the BTH behind them. */
static void mask(union rivet_ip_udp *net, bool ipv4)
{
	if (ipv4) {
		net->v4.ip.tos = U8_MAX;
		net->v4.ip.ttl = U8_MAX;
		net->v4.ip.check = CSUM_MANGLED_0;
		net->v4.udp.check = CSUM_MANGLED_0;
	} else {
		*(__be32 *)&net->v6.ip |= IPV6_FLOWINFO_MASK;
		net->v6.ip.hop_limit = U8_MAX;
		net->v6.udp.check = CSUM_MANGLED_0;
	}
	((u8 *)net)[rivet_ip_udp_size(ipv4) + RIVET_BTH_VARIANT] = U8_MAX;
}

/*
 * The CRC of the IP and UDP headers, and of @size bytes of transport headers, which must be at
 * least RIVET_BTH_COMMON.
 */
u32 rivet_icrc_begin(const void *ip_udp, bool ipv4, const u8 *headers, u32 size)
{
	u8 masked[sizeof(union rivet_ip_udp) + RIVET_MAX_HEADERS] __aligned(4);
	u32 at = rivet_ip_udp_size(ipv4);

	memcpy(masked, ip_udp, at);
	memcpy(masked + at, headers, size);
	mask((void *)masked, ipv4);
	return crc32_le(RIVET_LRH_CRC, masked, at + size);
}

/*
 * Returns the ICRC of a packet whose first @size bytes, from its IP header to its padding, are in
 * one piece that nobody else can be reading. It masks the fields there and restores them, since
 * each call of crc32_le() has a fixed cost that exceeds that of a small packet.
 */
__le32 rivet_icrc_in_place(void *packet, bool ipv4, u32 size)
{
	/* All variant fields lie in the IP header's start, or around the UDP header's end. */
	struct {
		u8 ip[offsetofend(struct iphdr, check)];
		u8 udp_bth[sizeof(__be32) + RIVET_BTH_COMMON];
	} saved;
	void *udp_bth = packet + rivet_ip_udp_size(ipv4) - sizeof(__be32);
	u32 crc;

	memcpy(saved.ip, packet, sizeof(saved.ip));
	memcpy(saved.udp_bth, udp_bth, sizeof(saved.udp_bth));
	mask(packet, ipv4);
	crc = crc32_le(RIVET_LRH_CRC, packet, size);
	memcpy(packet, saved.ip, sizeof(saved.ip));
	memcpy(udp_bth, saved.udp_bth, sizeof(saved.udp_bth));
	return rivet_icrc_end(crc);
}

/*
 * A CRC is linear, so flipping some bits of its input flips its result by the CRC of those bits
 * alone. Adding one to a number flips its lowest bits, from one to all sixteen of them.
 */
void __init rivet_icrc_init(void)
{
	struct {
		struct iphdr ip;
		u8 rest[sizeof(struct udphdr) + RIVET_BTH_COMMON];
	} flips = {};
	int bit;

	for (bit = 0; bit < RIVET_IP_ID_BITS; bit++) {
		flips.ip.id = htons(GENMASK(bit, 0));
		rivet_icrc_id_steps[bit] = crc32_le(0, (const u8 *)&flips, sizeof(flips));
	}
}
