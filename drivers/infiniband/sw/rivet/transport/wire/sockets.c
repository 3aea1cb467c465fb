// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Listens on UDP port 4791 in each network namespace that holds a GID. */
#include <net/udp_tunnel.h>

#include "transport/wire/priority.h"
#include "transport/wire/sockets.h"
#include "transport/wire/wire.h"

/* The IPv4 and IPv6 sockets for one VRF of a namespace, or for its netdevs that are in no VRF. */
struct rivet_listener {
	struct list_head node;
	int vrf;			/* its ifindex, or 0 */
	struct socket *ipv4;
	struct socket *ipv6;		/* NULL on a kernel without IPv6 */
};

static LIST_HEAD(all_sockets);
/* Guards all_sockets and each struct rivet_sockets on it. It nests inside the RTNL. */
static DEFINE_MUTEX(sockets_lock);

/*
 * Binds the socket for no VRF. Hardware leaves the UDP checksum zero even on IPv6, so
 * use_udp6_rx_checksums stays false to accept such packets.
 */
static int bind_first(struct net *net, u8 family, struct socket **sock)
{
	struct udp_port_cfg port = {
		.family = family,
		.local_udp_port = htons(ROCE_V2_UDP_DPORT),
		.ipv6_v6only = true,
	};

	return udp_sock_create(net, &port, sock);
}

static void allow_sharing(struct socket *sock, bool allow)
{
	lock_sock(sock->sk);
	sock->sk->sk_reuseport = allow;
	release_sock(sock->sk);
}

/*
 * Binds a socket for @vrf, because only a socket that is bound to a VRF receives its packets.
 * @first already holds the port on all netdevs, so both set SO_REUSEPORT just for the bind.
 * During that moment only sockets of the same user could share the port.
 */
static int bind_beside(struct socket *first, int vrf, struct socket **sock)
{
	struct sock *sk = first->sk;
	union {
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	} any = {};
	int err = sock_create_kern(sock_net(sk), sk->sk_family, SOCK_DGRAM, 0, sock);

	if (err)
		return err;

	/* sockaddr_in and sockaddr_in6 have the family and the port at the same offsets. */
	any.ipv4.sin_family = sk->sk_family;
	any.ipv4.sin_port = htons(ROCE_V2_UDP_DPORT);
	SOCK_INODE(*sock)->i_uid = SOCK_INODE(first)->i_uid;
	(*sock)->sk->sk_uid = sk->sk_uid;
	(*sock)->sk->sk_ipv6only = sk->sk_ipv6only;
	udp_set_no_check6_rx((*sock)->sk, true);

	allow_sharing(first, true);
	allow_sharing(*sock, true);
	err = sock_bindtoindex((*sock)->sk, vrf, true) ?:
	      kernel_bind(*sock, (void *)&any, sizeof(any));
	allow_sharing(*sock, false);
	allow_sharing(first, false);

	if (err)
		sock_release(*sock);
	return err;
}

/* With a @vrf, @first is the namespace's socket of the same family for no VRF, if there is one. */
static int open_socket(struct rivet_sockets *sockets, struct net *net, u8 family,
		       struct socket *first, int vrf, struct socket **sock)
{
	struct udp_tunnel_sock_cfg tunnel = {
		.sk_user_data = sockets,
		.encap_type = 1,
		.encap_rcv = rivet_wire_receive,
	};
	int err = !vrf ? bind_first(net, family, sock) :
		  first ? bind_beside(first, vrf, sock) : -EAFNOSUPPORT;

	if (err) {
		*sock = NULL;
		return err;
	}

	setup_udp_tunnel_sock(net, (*sock)->sk, &tunnel);
	/*
	 * setup_udp_tunnel_sock() enables checksum conversion, which serves an inner checksum.
	 * RoCE has none, so the stack would checksum each packet of a batch for nothing.
	 */
	inet_dec_convert_csum((*sock)->sk);
	udp_allow_gso((*sock)->sk);
	return 0;
}

static void close_listener(struct rivet_listener *listener)
{
	if (listener->ipv4)
		udp_tunnel_sock_release(listener->ipv4->sk);
	if (listener->ipv6)
		udp_tunnel_sock_release(listener->ipv6->sk);
	list_del(&listener->node);
	kfree(listener);
}

static void close_sockets(struct rivet_sockets *sockets)
{
	struct rivet_listener *listener, *next;

	if (sockets->net)
		rivet_gso_stop(sockets->net);
	sockets->net = NULL;
	list_for_each_entry_safe(listener, next, &sockets->listeners, node)
		close_listener(listener);
}

static struct rivet_listener *find_listener(const struct rivet_sockets *sockets, int vrf)
{
	struct rivet_listener *listener;

	list_for_each_entry(listener, &sockets->listeners, node)
		if (listener->vrf == vrf)
			return listener;
	return NULL;
}

static int listen_in(struct rivet_sockets *sockets, struct net *net, int vrf)
{
	const struct rivet_listener *first;
	struct rivet_listener *listener;
	int err;

	if (find_listener(sockets, vrf))
		return 0;
	listener = kzalloc(sizeof(*listener), GFP_KERNEL);
	if (!listener)
		return -ENOMEM;
	listener->vrf = vrf;
	list_add_tail(&listener->node, &sockets->listeners);

	first = list_first_entry(&sockets->listeners, struct rivet_listener, node);
	err = open_socket(sockets, net, AF_INET, first->ipv4, vrf, &listener->ipv4) ?:
	      open_socket(sockets, net, AF_INET6, first->ipv6, vrf, &listener->ipv6);
	if (!err || (listener->ipv4 && (err == -EAFNOSUPPORT || err == -EPFNOSUPPORT)))
		return 0;
	close_listener(listener);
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
		INIT_LIST_HEAD(&sockets->listeners);
		err = listen_in(sockets, net, 0) ?: rivet_gso_start(net);
		if (err) {
			close_sockets(sockets);
			kfree_rcu(sockets, rcu);
			return ERR_PTR(err);
		}
		sockets->net = net;
		list_add(&sockets->node, &all_sockets);
	}
	sockets->users++;
	return sockets;
}

/*
 * Returns a reference to the sockets of @ndev's namespace, or an error pointer. They then
 * listen in @ndev's VRF too.
 */
struct rivet_sockets *rivet_sockets_get(struct net_device *ndev)
{
	struct rivet_sockets *sockets;
	struct net *net;
	int err = 0;

	rcu_read_lock();
	net = maybe_get_net(dev_net(ndev));
	rcu_read_unlock();
	if (!net)
		return ERR_PTR(-ENODEV);

	mutex_lock(&sockets_lock);
	sockets = get_locked(net);
	/*
	 * The VRF is read under sockets_lock, so a netdev that joins one meanwhile is not
	 * missed.
	 */
	if (!IS_ERR(sockets))
		err = listen_in(sockets, net, l3mdev_master_ifindex(ndev));
	mutex_unlock(&sockets_lock);
	if (err) {
		rivet_sockets_put(sockets);
		sockets = ERR_PTR(err);
	}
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

/* Prepares a new GID for sending and receiving packets, and sets its net_cookie. */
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

/* For a VRF that has gained a member, or is going away. */
void rivet_sockets_follow_vrf(struct net_device *vrf, bool exists)
{
	struct rivet_listener *listener;
	struct rivet_sockets *sockets;
	int err = 0;

	mutex_lock(&sockets_lock);
	sockets = find(dev_net(vrf)->net_cookie);
	listener = sockets ? find_listener(sockets, vrf->ifindex) : NULL;
	if (listener && !exists)
		close_listener(listener);
	else if (sockets && exists)
		err = listen_in(sockets, dev_net(vrf), vrf->ifindex);
	mutex_unlock(&sockets_lock);

	if (err)
		netdev_err(vrf, "rivet cannot receive here: %pe\n", ERR_PTR(err));
}

/*
 * Closes the sockets of a dying namespace. They can still have users, because the RDMA core
 * deletes a netdev's GIDs only some time after the netdev has left.
 */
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
