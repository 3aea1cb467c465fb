// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Lets a batch of packets reach rivet's sockets as the one GSO buffer that it was sent in.
 *
 * udp_unexpected_gso() has the stack cut up any batch for a tunnel socket, unless the tunnel's own
 * GRO has marked it. Nothing on veth or lo does GRO, so a netfilter hook sets that mark, as the
 * last thing before delivery. Cutting up a batch costs more than copying and checking it.
 *
 * rivet does not turn on GRO for packets that arrive one by one. GRO keeps only the first
 * packet's IPv4 identification, and the ICRC covers that of each.
 */
#include <linux/netfilter.h>
#include <net/udp.h>
#include <rdma/ib_verbs.h>

#include "transport/wire/sockets.h"

static unsigned int mark_batch(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	/* A clone shares its GSO type with the original, which may be on its way elsewhere. */
	if (skb_is_gso(skb) && (skb_shinfo(skb)->gso_type & ~SKB_GSO_DODGY) == SKB_GSO_UDP_L4 &&
	    !skb_cloned(skb) && skb->pkt_type == PACKET_HOST &&
	    skb_transport_offset(skb) + sizeof(struct udphdr) <= skb_headlen(skb) &&
	    udp_hdr(skb)->dest == htons(ROCE_V2_UDP_DPORT))
		skb_shinfo(skb)->gso_type |= SKB_GSO_UDP_TUNNEL;
	return NF_ACCEPT;
}

static const struct nf_hook_ops hooks[] = {
	{
		.hook = mark_batch,
		.pf = NFPROTO_IPV4,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = INT_MAX,
	},
	{
		.hook = mark_batch,
		.pf = NFPROTO_IPV6,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = INT_MAX,
	},
};

/* For a namespace in which rivet has port 4791. */
int rivet_gso_start(struct net *net)
{
	return nf_register_net_hooks(net, hooks, ARRAY_SIZE(hooks));
}

void rivet_gso_stop(struct net *net)
{
	nf_unregister_net_hooks(net, hooks, ARRAY_SIZE(hooks));
}
