/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The invariant CRC, which covers all of a packet that routers leave alone. */
#ifndef RIVET_ICRC_H
#define RIVET_ICRC_H

#include <linux/crc32.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>

/* The IP and UDP headers of a packet. RoCE has no IP options and no extension headers. */
union rivet_ip_udp {
	struct {
		struct iphdr ip;
		struct udphdr udp;
	} v4;
	struct {
		struct ipv6hdr ip;
		struct udphdr udp;
	} v6;
};

static inline u32 rivet_ip_udp_size(bool ipv4)
{
	return ipv4 ? sizeof_field(union rivet_ip_udp, v4) : sizeof_field(union rivet_ip_udp, v6);
}

u32 rivet_icrc_begin(const void *ip_udp, bool ipv4, const u8 *headers, u32 size);

static inline u32 rivet_icrc_add(u32 crc, const void *data, u32 size)
{
	return crc32_le(crc, data, size);
}

static inline __le32 rivet_icrc_end(u32 crc)
{
	return cpu_to_le32(~crc);
}

#endif
