// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Finds the port and the QP of arriving packets, and hands them to its responder or requester. */
#include <net/inet_ecn.h>
#include <net/route.h>

#include "qp/rc/pipeline.h"
#include "transport/wire/sockets.h"
#include "transport/wire/unpack.h"
#include "transport/wire/wire_qp.h"

/* What a packet's IP header says. */
struct ip_info {
	union ib_gid dgid;
	u64 net_cookie;
	int vrf;
	int ifindex;		/* the ingress netdev; in a VRF, the member and not the master */
	bool ipv4;
	bool marked;		/* with ECN Congestion Experienced */
};

/* What this CPU's section is receiving. It is too large for the stack. */
struct rivet_arrival {
	struct rivet_unpacked unpacked;
	struct rivet_origin from;
	struct rivet_segment seg;	/* a request, as the responder takes it */
	struct rivet_av group;		/* has the address of a multicast datagram, for a capture */
};

static DEFINE_PER_CPU(struct rivet_arrival, arrival);

/* Returns false for an IPv6 packet with IPv4-mapped addresses, which could pose as an IPv4 peer. */
static bool read_ip_header(struct ip_info *ip, union ib_gid *sgid, const struct sk_buff *skb)
{
	ip->vrf = l3mdev_master_ifindex_rcu(skb->dev);
	ip->ipv4 = ip_hdr(skb)->version == 4;
	if (ip->ipv4) {
		ipv6_addr_set_v4mapped(ip_hdr(skb)->saddr, (struct in6_addr *)sgid);
		ipv6_addr_set_v4mapped(ip_hdr(skb)->daddr, (struct in6_addr *)&ip->dgid);
		ip->marked = INET_ECN_is_ce(ip_hdr(skb)->tos);
		ip->ifindex = inet_sdif(skb) ?: inet_iif(skb);
		return true;
	}

	memcpy(sgid, &ipv6_hdr(skb)->saddr, sizeof(*sgid));
	memcpy(&ip->dgid, &ipv6_hdr(skb)->daddr, sizeof(ip->dgid));
	ip->marked = INET_ECN_is_ce(ipv6_get_dsfield(ipv6_hdr(skb)));
	ip->ifindex = IP6CB(skb)->iif;
	return !rivet_addr_is_ipv4(sgid) && !rivet_addr_is_ipv4(&ip->dgid);
}

static void make_segment(struct rivet_arrival *in)
{
	const struct rivet_packet *pkt = &in->unpacked.pkt;

	in->seg = (struct rivet_segment){
		.op = pkt->op,
		.bth_opcode = pkt->bth_opcode,
		.service = pkt->service,
		.first = pkt->first,
		.last = pkt->last,
		.solicited = pkt->solicited,
		.mtu = IB_MTU_4096,
		.ack_req = pkt->ack_req,
		.sgid = &in->from.sgid,
		.ip_header = in->unpacked.ip_header,
		.path = RIVET_PATH_WIRE,
		.src_qpn = pkt->src_qpn,
		.dest_qpn = pkt->dest_qpn,
		.psn = pkt->psn,
		.qkey = pkt->qkey,
		.pkey = pkt->pkey,
		.srqn = pkt->srqn,
		.imm_data = pkt->imm_data,
		.data = in->unpacked.spans,
		.length = pkt->length,
		.remote = pkt->remote,
		.compare_add = pkt->compare_add,
		.swap = pkt->swap,
	};
}

static void take_response(struct rivet_qp *qp, struct rivet_arrival *in)
{
	const struct rivet_packet *pkt = &in->unpacked.pkt;
	struct rivet_response rsp = {
		.verdict = pkt->verdict,
		.psn = pkt->psn,
		.rnr_timer = pkt->rnr_timer,
		.kind = RIVET_KIND_READ,
		.data = pkt->type == RIVET_ACKNOWLEDGE ? NULL : in->unpacked.spans,
		.length = pkt->length,
		.packets = in->unpacked.packets,
	};

	if (pkt->type == RIVET_ATOMIC_RESPONSE) {
		rsp.kind = RIVET_KIND_ATOMIC;
		rsp.length = sizeof(pkt->original);
		in->unpacked.spans[0] = rivet_linear_span(&pkt->original, rsp.length);
	}
	rivet_qp_take_response(qp, &in->from, &rsp);
}

static noinline void capture(const struct rivet_qp *qp, const struct rivet_arrival *in)
{
	const struct rivet_unpacked *got = &in->unpacked;
	const struct rivet_taps taps = rivet_receivers_taps(qp, in->from.dest, &got->pkt,
							    &in->from.sgid, 0);

	rivet_wire_capture(&taps, got->ip_header, true, &got->pkt, got->packets,
			   (struct rivet_cursor){ .span = got->spans });
}

static void take_unicast(struct rivet_arrival *in, bool marked)
{
	const struct rivet_packet *pkt = &in->unpacked.pkt;
	u32 packets = in->unpacked.packets;
	struct rivet_port *port = in->from.dest->port;
	struct rivet_qp *qp = rivet_qp_find(port, pkt->dest_qpn);

	if (rivet_capture_enabled())
		capture(qp, in);
	in->from.pkey = pkt->pkey;
	if (qp && pkt->type == RIVET_CONGESTION) {
		rivet_qp_take_cnp(qp, &in->from);
		return;
	}
	if (unlikely(!qp || qp->service != pkt->service)) {
		rivet_count_many(port->counters.own, RIVET_C_drop_no_qp, packets);
		return;
	}

	if (pkt->type == RIVET_REQUEST) {
		make_segment(in);
		if (rivet_is_reliable(qp->service))
			rivet_wire_qp_get(qp);
		rivet_qp_take_request(qp, in->from.dest, &in->seg, packets);
	} else {
		take_response(qp, in);
	}
	if (unlikely(marked)) {
		rivet_wire_qp_get(qp);
		rivet_qp_take_ecn_mark(qp, &in->from, pkt->src_qpn, packets);
	}
}

/* Returns whether the datagram was for someone here. */
static bool take_multicast(struct rivet_arrival *in, const struct ip_info *ip)
{
	const struct rivet_packet *pkt = &in->unpacked.pkt;

	if (pkt->type != RIVET_REQUEST || pkt->service != RIVET_UD ||
	    pkt->dest_qpn != RIVET_MULTICAST_QPN)
		return false;
	/* If the sender is in this namespace, loop_back() has given the members their copy. */
	if (rivet_gid_find_on(ip->net_cookie, ip->vrf, &in->from.sgid, 0))
		return true;

	make_segment(in);
	memcpy(in->group.dgid, &ip->dgid, sizeof(in->group.dgid));
	in->seg.av = &in->group;
	return rivet_multicast_deliver(ip->net_cookie, ip->vrf, ip->ifindex, &ip->dgid,
				       &in->seg);
}

/* A link-local address means something only on its own link. */
static const struct rivet_gid *find_dest(const struct ip_info *ip)
{
	const struct rivet_gid *dest = rivet_gid_find_on(ip->net_cookie, ip->vrf, &ip->dgid,
							 ip->ifindex);

	if (!dest || !rivet_gid_is_up(dest) ||
	    (dest->ndev->ifindex != ip->ifindex && !ip->ipv4 &&
	     (ipv6_addr_type((void *)&ip->dgid) & IPV6_ADDR_LINKLOCAL)))
		return NULL;
	return dest;
}

/*
 * Returns the port that counts a packet for an unknown GID: one with a GID on the ingress
 * netdev, or else any in the namespace.
 */
static struct rivet_port *port_for_drops(struct sock *sk, int ifindex)
{
	struct rivet_sockets *sockets = rcu_dereference_sk_user_data(sk);
	struct rivet_port *port = NULL;
	const struct rivet_gid *gid;

	if (!sockets)
		return NULL;

	list_for_each_entry_rcu(gid, &sockets->gids, sockets_node) {
		if (gid->ndev->ifindex == ifindex)
			return gid->port;
		port = port ?: gid->port;
	}
	return port;
}

/* Takes the next packets of @batch, and advances it. Returns whether they have reached a port. */
static bool take(struct sock *sk, struct rivet_batch *batch)
{
	struct ip_info ip = { .net_cookie = sock_net(sk)->net_cookie };
	struct rivet_arrival *in = this_cpu_ptr(&arrival);
	enum rivet_counter drop = RIVET_C_drop_misaddressed;
	bool plausible = read_ip_header(&ip, &in->from.sgid, batch->skb);
	struct rivet_port *port;

	in->from.dest = plausible ? find_dest(&ip) : NULL;
	if (likely(in->from.dest)) {
		if (likely(rivet_unpack(batch, &in->unpacked, ip.ipv4, &drop))) {
			take_unicast(in, ip.marked);
			return true;
		}
	} else if (!plausible || !rivet_addr_is_multicast(&ip.dgid)) {
		rivet_batch_skip(batch);
	} else if (rivet_unpack(batch, &in->unpacked, ip.ipv4, &drop)) {
		if (take_multicast(in, &ip))
			return true;
		drop = RIVET_C_drop_misaddressed;
	}

	port = in->from.dest ? in->from.dest->port : port_for_drops(sk, ip.ifindex);
	if (port)
		rivet_count(port->counters.own, drop);
	return false;
}

/* The sockets' encap_rcv(). @skb starts at its UDP header. */
int rivet_wire_receive(struct sock *sk, struct sk_buff *skb)
{
	struct rivet_batch batch = rivet_batch_of(skb);
	bool taken = false;

	/*
	 * A bridge or a tc action can deliver a packet here from within rivet_txq_send(). That
	 * runs in a section, and sections do not nest, so the packet is queued to be received
	 * again later.
	 */
	if (unlikely(rivet_txq_is_sending())) {
		skb_push_rcsum(skb, skb_network_header_len(skb));
		skb_dst_drop(skb);
		netif_rx(skb);
		return 0;
	}

	/* Each round has its own section, because one request can bring on a slice of responses. */
	do {
		rivet_section_enter();
		taken |= take(sk, &batch);
		rivet_section_exit();
	} while (batch.offset < skb->len);

	/* This keeps the skb for the next packet that this CPU builds. */
	if (likely(taken))
		napi_consume_skb(skb, 1);
	else
		kfree_skb(skb);
	return 0;
}
