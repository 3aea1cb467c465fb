// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Checks a packet, finds its QP, and hands it to the responder or the requester. */
#include <net/inet_ecn.h>
#include <net/route.h>

#include "qp/rc/pipeline.h"
#include "transport/wire/sockets.h"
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

/* A packet that has passed the checks which need no QP. */
struct rivet_arrival {
	struct rivet_packet pkt;
	struct rivet_origin from;
	struct rivet_segment seg;	/* a request, as the responder takes it */
	struct rivet_span spans[RIVET_MAX_SGE];
};

/* The packet that this CPU's section is working on. */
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

/*
 * Returns the bytes' address if they are all in the skb's head or all in its first fragment,
 * and otherwise NULL. That is the usual case for a sender on this host.
 */
static const u8 *in_one_piece(const struct sk_buff *skb, u32 offset, u32 length)
{
	const skb_frag_t *frag = skb_shinfo(skb)->frags;
	u32 head = skb_headlen(skb);

	if (offset + length <= head)
		return skb->data + offset;
	if (offset < head || !skb_shinfo(skb)->nr_frags || !skb_frag_page(frag) ||
	    offset - head + length > skb_frag_size(frag))
		return NULL;
	return skb_frag_address(frag) + (offset - head);
}

static __always_inline bool copy_out(const struct sk_buff *skb, u32 offset, void *to, u32 length)
{
	const u8 *data = in_one_piece(skb, offset, length);

	if (!data)
		return !skb_copy_bits(skb, offset, to, length);
	memcpy(to, data, length);
	return true;
}

/* Lists the pieces of @length bytes from @offset. False if they are too many. */
static bool find_spans(struct sk_buff *skb, u32 offset, u32 length, struct rivet_span *spans)
{
	const u8 *data = in_one_piece(skb, offset, length);
	struct skb_seq_state state;
	u32 done = 0, count, part;

	if (data) {
		*spans = rivet_linear_span(data, length);
		return true;
	}

	/*
	 * Without highmem, the addresses from skb_seq_read() stay valid after the walk has
	 * ended.
	 */
	skb_prepare_seq_read(skb, offset, offset + length, &state);
	for (count = 0; done < length && count < RIVET_MAX_SGE; count++) {
		part = min(skb_seq_read(done, &data, &state), length - done);
		if (!part)
			break;
		spans[count] = rivet_linear_span(data, part);
		done += part;
	}
	skb_abort_seq_read(&state);
	return done == length;
}

static bool icrc_holds(const struct sk_buff *skb, const struct rivet_arrival *in, bool ipv4,
		       const u8 *headers)
{
	u32 crc = rivet_icrc_begin(skb_network_header(skb), ipv4, headers, in->pkt.headers);
	u32 left = ALIGN(in->pkt.length, 4);
	const struct rivet_span *span;
	__le32 sent;

	for (span = in->spans; left; left -= span++->length)
		crc = rivet_icrc_add(crc, rivet_span_addr(span, 0), span->length);
	return copy_out(skb, skb->len - sizeof(sent), &sent, sizeof(sent)) &&
	       sent == rivet_icrc_end(crc);
}

/* Parses the packet and checks its ICRC. On failure it returns false, with the counter in @drop. */
static bool unpack(struct sk_buff *skb, struct rivet_arrival *in, bool ipv4,
		   enum rivet_counter *drop)
{
	u32 size = skb->len - sizeof(struct udphdr), offset, padded;
	u8 headers[RIVET_MAX_HEADERS];
	int err;

	*drop = RIVET_C_drop_malformed;
	if (skb_network_header_len(skb) + sizeof(struct udphdr) != rivet_ip_udp_size(ipv4) ||
	    !copy_out(skb, sizeof(struct udphdr), headers, min_t(u32, size, sizeof(headers))))
		return false;
	err = rivet_packet_parse(&in->pkt, headers, size);
	if (err == -ENODATA)
		*drop = RIVET_C_drop_truncated;
	if (err)
		return false;

	offset = sizeof(struct udphdr) + in->pkt.headers;
	padded = ALIGN(in->pkt.length, 4);
	if (!find_spans(skb, offset, padded, in->spans) &&
	    (skb_linearize(skb) || !find_spans(skb, offset, padded, in->spans)))
		return false;

	*drop = RIVET_C_drop_bad_icrc;
	return icrc_holds(skb, in, ipv4, headers);
}

static void make_segment(struct rivet_arrival *in, const struct sk_buff *skb)
{
	const struct rivet_packet *pkt = &in->pkt;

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
		.ip_header = skb_network_header(skb),
		.path = RIVET_PATH_WIRE,
		.src_qpn = pkt->src_qpn,
		.dest_qpn = pkt->dest_qpn,
		.psn = pkt->psn,
		.qkey = pkt->qkey,
		.pkey = pkt->pkey,
		.srqn = pkt->srqn,
		.imm_data = pkt->imm_data,
		.data = in->spans,
		.length = pkt->length,
		.remote = pkt->remote,
		.compare_add = pkt->compare_add,
		.swap = pkt->swap,
	};
}

static void take_response(struct rivet_qp *qp, struct rivet_arrival *in)
{
	const struct rivet_packet *pkt = &in->pkt;
	struct rivet_response rsp = {
		.verdict = pkt->verdict,
		.psn = pkt->psn,
		.rnr_timer = pkt->rnr_timer,
		.kind = RIVET_KIND_READ,
		.data = pkt->type == RIVET_ACKNOWLEDGE ? NULL : in->spans,
		.length = pkt->length,
	};

	if (pkt->type == RIVET_ATOMIC_RESPONSE) {
		rsp.kind = RIVET_KIND_ATOMIC;
		rsp.length = sizeof(pkt->original);
		in->spans[0] = rivet_linear_span(&pkt->original, rsp.length);
	}
	rivet_qp_take_response(qp, &in->from, &rsp);
}

static void take_unicast(struct rivet_arrival *in, const struct sk_buff *skb, bool marked)
{
	struct rivet_port *port = in->from.dest->port;
	struct rivet_qp *qp = rivet_qp_find(port, in->pkt.dest_qpn);

	in->from.pkey = in->pkt.pkey;
	if (qp && in->pkt.type == RIVET_CONGESTION) {
		rivet_qp_take_cnp(qp, &in->from);
		return;
	}
	if (unlikely(!qp || qp->service != in->pkt.service)) {
		rivet_count(port->counters.own, RIVET_C_drop_no_qp);
		return;
	}

	if (in->pkt.type == RIVET_REQUEST) {
		make_segment(in, skb);
		if (rivet_is_reliable(qp->service))
			rivet_wire_qp_get(qp);
		rivet_qp_take_request(qp, in->from.dest, &in->seg);
	} else {
		take_response(qp, in);
	}
	if (unlikely(marked)) {
		rivet_wire_qp_get(qp);
		rivet_qp_take_ecn_mark(qp, &in->from, in->pkt.src_qpn);
	}
}

/* Returns whether the datagram was for someone here. */
static bool take_multicast(struct rivet_arrival *in, const struct sk_buff *skb,
			   const struct ip_info *ip)
{
	if (in->pkt.type != RIVET_REQUEST || in->pkt.service != RIVET_UD ||
	    in->pkt.dest_qpn != RIVET_MULTICAST_QPN)
		return false;
	/* If the sender is in this namespace, loop_back() has given the members their copy. */
	if (rivet_gid_find_on(ip->net_cookie, ip->vrf, &in->from.sgid, 0))
		return true;

	make_segment(in, skb);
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

/* Returns whether the packet has reached a port. */
static bool take(struct sock *sk, struct sk_buff *skb)
{
	struct ip_info ip = { .net_cookie = sock_net(sk)->net_cookie };
	struct rivet_arrival *in = this_cpu_ptr(&arrival);
	enum rivet_counter drop = RIVET_C_drop_misaddressed;
	bool plausible = read_ip_header(&ip, &in->from.sgid, skb);
	struct rivet_port *port;

	in->from.dest = plausible ? find_dest(&ip) : NULL;
	if (likely(in->from.dest)) {
		if (likely(unpack(skb, in, ip.ipv4, &drop))) {
			take_unicast(in, skb, ip.marked);
			return true;
		}
	} else if (plausible && rivet_addr_is_multicast(&ip.dgid) &&
		   unpack(skb, in, ip.ipv4, &drop)) {
		if (take_multicast(in, skb, &ip))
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
	bool taken;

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

	rivet_section_enter();
	taken = take(sk, skb);
	rivet_section_exit();

	if (likely(taken))
		consume_skb(skb);
	else
		kfree_skb(skb);
	return 0;
}
