// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* UDP port 4791, in each network namespace that holds a GID. */
#include <net/udp_tunnel.h>

#include "base/compat.h"
#include "transport/wire/link.h"
#include "transport/wire/priority.h"
#include "transport/wire/wire.h"

/* They do not hold their namespace, which can so go away with its devices. */
struct rivet_sockets {
	struct list_head node;
	u64 net_cookie;
	unsigned int users;
	struct socket *ipv4;
	struct socket *ipv6;		/* NULL on a kernel without it */
	struct list_head gids;		/* read in sections */
	struct rcu_head rcu;
};

static LIST_HEAD(all_sockets);
static DEFINE_MUTEX(sockets_lock);	/* the list, and changes to what is on it */

static int open_socket(struct rivet_sockets *sockets, struct net *net, u8 family,
		       struct socket **sock)
{
	/* Hardware leaves the UDP checksum zero, on IPv6 too. This takes that. */
	struct udp_port_cfg port = {
		.family = family,
		.local_udp_port = htons(ROCE_V2_UDP_DPORT),
		.ipv6_v6only = true,
	};
	struct udp_tunnel_sock_cfg tunnel = {
		.sk_user_data = sockets,
		.encap_type = 1,
		.encap_rcv = rivet_wire_receive,
	};
	int err = udp_sock_create(net, &port, sock);

	if (err) {
		*sock = NULL;
		return err;
	}

	setup_udp_tunnel_sock(net, rivet_tunnel_to_set_up(*sock), &tunnel);
	/* There is no inner checksum. Cutting up a batch would sum it for nothing. */
	inet_dec_convert_csum((*sock)->sk);
	return 0;
}

static void close_sockets(struct rivet_sockets *sockets)
{
	if (sockets->ipv4)
		udp_tunnel_sock_release(rivet_tunnel_to_release(sockets->ipv4));
	if (sockets->ipv6)
		udp_tunnel_sock_release(rivet_tunnel_to_release(sockets->ipv6));
	sockets->ipv4 = NULL;
	sockets->ipv6 = NULL;
}

static int open_sockets(struct rivet_sockets *sockets, struct net *net)
{
	int err = open_socket(sockets, net, AF_INET, &sockets->ipv4) ?:
		  open_socket(sockets, net, AF_INET6, &sockets->ipv6);

	if (!err || (sockets->ipv4 && (err == -EAFNOSUPPORT || err == -EPFNOSUPPORT)))
		return 0;
	close_sockets(sockets);
	return err;
}

static struct rivet_sockets *find(u64 net_cookie)
{
	struct rivet_sockets *sockets;

	list_for_each_entry(sockets, &all_sockets, node)
		if (sockets->net_cookie == net_cookie)
			return sockets;
	return NULL;
}

static struct rivet_sockets *get_locked(struct net *net)
{
	struct rivet_sockets *sockets = find(net->net_cookie);
	int err;

	if (!sockets) {
		sockets = kzalloc(sizeof(*sockets), GFP_KERNEL);
		if (!sockets)
			return ERR_PTR(-ENOMEM);
		sockets->net_cookie = net->net_cookie;
		INIT_LIST_HEAD(&sockets->gids);
		err = open_sockets(sockets, net);
		if (err) {
			kfree_rcu(sockets, rcu);
			return ERR_PTR(err);
		}
		list_add(&sockets->node, &all_sockets);
	}
	sockets->users++;
	return sockets;
}

/* The sockets of the netdev's namespace, or an error pointer. */
struct rivet_sockets *rivet_sockets_get(const struct net_device *ndev)
{
	struct rivet_sockets *sockets;
	struct net *net;

	rcu_read_lock();
	net = maybe_get_net(dev_net(ndev));
	rcu_read_unlock();
	if (!net)
		return ERR_PTR(-ENODEV);

	mutex_lock(&sockets_lock);
	sockets = get_locked(net);
	mutex_unlock(&sockets_lock);
	put_net(net);

	if (sockets == ERR_PTR(-EADDRINUSE))
		net_err_ratelimited("rivet: %s: UDP port %u is in use in its namespace; is rdma_rxe loaded?\n",
				    ndev->name, ROCE_V2_UDP_DPORT);
	return sockets;
}

void rivet_sockets_put(struct rivet_sockets *sockets)
{
	mutex_lock(&sockets_lock);
	if (!--sockets->users) {
		list_del(&sockets->node);
		close_sockets(sockets);
		kfree_rcu(sockets, rcu);
	}
	mutex_unlock(&sockets_lock);
}

/* Also settles which namespace the GID is in. */
int rivet_wire_add_gid(struct rivet_gid *gid)
{
	int err = rivet_priority_serve(gid);
	struct rivet_sockets *sockets;

	if (err)
		return err;
	sockets = rivet_sockets_get(gid->ndev);
	if (IS_ERR(sockets))
		return PTR_ERR(sockets);

	gid->sockets = sockets;
	gid->net_cookie = sockets->net_cookie;
	mutex_lock(&sockets_lock);
	list_add_tail_rcu(&gid->sockets_node, &sockets->gids);
	mutex_unlock(&sockets_lock);
	return 0;
}

void rivet_wire_remove_gid(struct rivet_gid *gid)
{
	mutex_lock(&sockets_lock);
	list_del_rcu(&gid->sockets_node);
	mutex_unlock(&sockets_lock);
	rivet_sockets_put(gid->sockets);
}

/* The port that counts a packet which is for none: its netdev's, or else any. */
struct rivet_port *rivet_sockets_witness(struct sock *sk, int ifindex)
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

/* The core takes the GIDs of a netdev that has left only later. */
static void exit_namespace(struct net *net)
{
	struct rivet_sockets *sockets;

	mutex_lock(&sockets_lock);
	sockets = find(net->net_cookie);
	if (sockets)
		close_sockets(sockets);
	mutex_unlock(&sockets_lock);
}

static struct pernet_operations namespace_ops = {
	.exit = exit_namespace,
};

int rivet_sockets_init(void)
{
	return register_pernet_subsys(&namespace_ops);
}

void rivet_sockets_exit(void)
{
	unregister_pernet_subsys(&namespace_ops);
}
