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

/* The bytes of a BTH that the middle packets of a message share: all but the PSN's word. */
#define RIVET_BTH_COMMON	8
#define RIVET_IP_ID_BITS	16

extern u32 rivet_icrc_id_steps[RIVET_IP_ID_BITS];

void rivet_icrc_init(void);
u32 rivet_icrc_begin(const void *ip_udp, bool ipv4, const u8 *headers, u32 size);
__le32 rivet_icrc_in_place(void *packet, bool ipv4, u32 size);

/*
 * @crc is what rivet_icrc_begin() has returned for RIVET_BTH_COMMON bytes of a packet, whose IPv4
 * identification is @id. Returns the same for the next packet of a batch, if that differs in
 * nothing but its identification.
 */
static inline u32 rivet_icrc_next_packet(u32 crc, bool ipv4, u16 id)
{
	return ipv4 ? crc ^ rivet_icrc_id_steps[ffz(id & (U16_MAX >> 1))] : crc;
}

/* Makes @net the headers of a packet with @size bytes of UDP payload. */
static inline void rivet_ip_udp_set(union rivet_ip_udp *net, bool ipv4, u32 size, u16 id)
{
	size += sizeof(struct udphdr);
	if (ipv4) {
		net->v4.ip.tot_len = htons(sizeof(struct iphdr) + size);
		net->v4.ip.id = htons(id);
		net->v4.udp.len = htons(size);
	} else {
		net->v6.ip.payload_len = htons(size);
		net->v6.udp.len = htons(size);
	}
}

static inline u32 rivet_icrc_add(u32 crc, const void *data, u32 size)
{
	return crc32_le(crc, data, size);
}

static inline __le32 rivet_icrc_end(u32 crc)
{
	return cpu_to_le32(~crc);
}

#endif
