// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The 40 bytes in front of a datagram: its GRH, or on RoCEv2 its packet's IP header. */
#include <net/ip.h>
#include <net/ipv6.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_pack.h>

#include "objects/port/gids.h"
#include "qp/qp.h"

#define RIVET_NEXT_IS_BTH 0x1b

static u16 transport_length(const struct rivet_segment *seg)
{
	return IB_BTH_BYTES + IB_DETH_BYTES + (seg->op->immediate ? sizeof(seg->imm_data) : 0) +
	       ALIGN(seg->length, 4) + IB_ICRC_BYTES;
}

static void build_ipv4(struct iphdr *ip, const struct rivet_segment *seg)
{
	const size_t at = sizeof(union ib_gid) - sizeof(ip->saddr);

	ip->version = 4;
	ip->ihl = sizeof(*ip) / 4;
	ip->tos = seg->av->traffic_class;
	ip->tot_len = htons(sizeof(*ip) + IB_UDP_BYTES + transport_length(seg));
	ip->frag_off = htons(IP_DF);
	ip->ttl = seg->av->hop_limit;
	ip->protocol = IPPROTO_UDP;
	memcpy(&ip->saddr, seg->sgid->raw + at, sizeof(ip->saddr));
	memcpy(&ip->daddr, seg->av->dgid + at, sizeof(ip->daddr));
	ip_send_check(ip);
}

void rivet_grh_build_ib(struct ib_grh *grh, const struct rivet_segment *seg)
{
	u32 flow = seg->av->flow_label & IB_GRH_FLOWLABEL_MASK;

	grh->version_tclass_flow =
		htonl(6 << 28 | seg->av->traffic_class << 20 | flow);
	grh->paylen = htons(transport_length(seg));
	grh->next_hdr = RIVET_NEXT_IS_BTH;
	grh->hop_limit = seg->av->hop_limit;
	grh->sgid = *seg->sgid;
	memcpy(grh->dgid.raw, seg->av->dgid, sizeof(grh->dgid));
}

static void build_ipv6(struct ib_grh *grh, const struct rivet_segment *seg)
{
	rivet_grh_build_ib(grh, seg);
	be16_add_cpu(&grh->paylen, IB_UDP_BYTES);
	grh->next_hdr = IPPROTO_UDP;
}

void rivet_grh_build(union rdma_network_hdr *hdr,
		     const struct rivet_segment *seg)
{
	bool ipv4 = ipv6_addr_v4mapped((const struct in6_addr *)seg->sgid);

	memset(hdr, 0, sizeof(*hdr));
	if (seg->ip_header && ipv4)
		memcpy(&hdr->roce4grh, seg->ip_header, sizeof(hdr->roce4grh));
	else if (seg->ip_header)
		memcpy(&hdr->ibgrh, seg->ip_header, sizeof(hdr->ibgrh));
	else if (ipv4)
		build_ipv4(&hdr->roce4grh, seg);
	else
		build_ipv6(&hdr->ibgrh, seg);
}

/*
 * RoCE packets carry no service level. In a program's completions, ConnectX adapters use the
 * sl field for the kind of packet instead, and UCX relies on it to find the destination
 * address in the GRH.
 */
#define SL_OVER_UDP	BIT(3)
#define SL_IPV6		1
#define SL_IPV4		2

/* See struct rivet_port_ops. */
void rivet_describe_roce_datagram(const struct rivet_qp *qp, const struct rivet_gid *dest,
				  const struct rivet_segment *seg, struct ib_wc *wc,
				  union rdma_network_hdr *grh)
{
	bool ipv4 = rivet_addr_is_ipv4(seg->sgid);

	wc->wc_flags = IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE | IB_WC_WITH_VLAN;
	wc->network_hdr_type = ipv4 ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6;
	wc->sl = qp->context ? SL_OVER_UDP | (ipv4 ? SL_IPV4 : SL_IPV6) : 0;
	/*
	 * The core uses the VLAN ID to find the source GID for a reply. Read it for each
	 * datagram, because the VLAN of an address on a bridge can change.
	 */
	if (qp->context || rdma_read_gid_l2_fields(dest->attr, &wc->vlan_id, NULL))
		wc->vlan_id = U16_MAX;
	rivet_grh_build(grh, seg);
}
