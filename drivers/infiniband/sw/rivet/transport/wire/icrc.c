// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Computes the ICRC over a packet's headers, with the fields that routers may change masked. */
#include <linux/crc32.h>
#include <net/ipv6.h>

#include "transport/wire/icrc.h"
#include "transport/wire/packet.h"

/* Ones stand in for InfiniBand's local route header. */
#define RIVET_LRH_BYTES		8
/* The offset of the BTH byte that holds FECN and BECN, which the ICRC masks. */
#define RIVET_BTH_VARIANT	4

/* The CRC of the IP and UDP headers, and of @size bytes of transport headers. */
u32 rivet_icrc_begin(const void *ip_udp, bool ipv4, const u8 *headers, u32 size)
{
	u8 masked[RIVET_LRH_BYTES + sizeof(union rivet_ip_udp) + RIVET_MAX_HEADERS] __aligned(4);
	union rivet_ip_udp *net = (void *)masked + RIVET_LRH_BYTES;
	u32 at = RIVET_LRH_BYTES + rivet_ip_udp_size(ipv4);

	memset(masked, 0xff, RIVET_LRH_BYTES);
	memcpy(masked + RIVET_LRH_BYTES, ip_udp, rivet_ip_udp_size(ipv4));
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
	memcpy(masked + at, headers, size);
	masked[at + RIVET_BTH_VARIANT] = U8_MAX;
	return crc32_le(~0, masked, at + size);
}
