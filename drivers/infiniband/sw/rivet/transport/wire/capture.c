// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Hands the wire's packets to the watches that capture them. */
#include <net/dsfield.h>
#include <net/ipv6.h>

#include "transport/wire/burst.h"

/**
 * rivet_wire_capture() - capture a packet that leaves or arrives
 * @taps: who wants it, which may be nobody
 * @ip_udp: its IP and UDP headers
 * @incoming: its direction
 * @pkt: its transport headers
 * @packets: more than 1 if @pkt stands for joined packets
 * @payload: the start of its payload
 */
void rivet_wire_capture(const struct rivet_taps *taps, const void *ip_udp, bool incoming,
			const struct rivet_packet *pkt, u32 packets, struct rivet_cursor payload)
{
	struct rivet_captured ends = { .link = RIVET_CAPTURED_ROCE, .incoming = incoming };
	const union rivet_ip_udp *net = ip_udp;

	if (!rivet_taps_any(taps))
		return;

	if (net->v4.ip.version == 4) {
		ipv6_addr_set_v4mapped(net->v4.ip.saddr, (void *)ends.sgid);
		ipv6_addr_set_v4mapped(net->v4.ip.daddr, (void *)ends.dgid);
		ends.traffic_class = net->v4.ip.tos;
		ends.hop_limit = net->v4.ip.ttl;
		ends.udp_port = ntohs(net->v4.udp.source);
	} else {
		memcpy(ends.sgid, &net->v6.ip.saddr, sizeof(ends.sgid));
		memcpy(ends.dgid, &net->v6.ip.daddr, sizeof(ends.dgid));
		ends.flow_label = ntohl(ip6_flowlabel(&net->v6.ip));
		ends.traffic_class = ipv6_get_dsfield(&net->v6.ip);
		ends.hop_limit = net->v6.ip.hop_limit;
		ends.udp_port = ntohs(net->v6.udp.source);
	}
	rivet_capture(taps, &ends, pkt, pkt->length / packets, payload);
}
