// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Attaching QPs to multicast groups, and on RoCE joining those groups in the IP stack. */
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>

#include "base/engine.h"
#include "objects/port/groups.h"

#define RIVET_GROUP_HASH_BITS 10

static DEFINE_READ_MOSTLY_HASHTABLE(members, RIVET_GROUP_HASH_BITS);
static DEFINE_MUTEX(members_lock);	/* serialises changes; nests inside the RTNL */

/*
 * Joining an IP group on RoCE needs the RTNL. An InfiniBand port must not take it, because IPoIB
 * already holds it when it leaves its groups.
 */
static void lock_members(const struct rivet_port *port)
{
	if (port->ndev)
		rtnl_lock();
	mutex_lock(&members_lock);
}

static void unlock_members(const struct rivet_port *port)
{
	mutex_unlock(&members_lock);
	if (port->ndev)
		rtnl_unlock();
}

/* Programs choose group addresses. The hash is keyed, so that they cannot fill one bucket. */
static struct hlist_head *bucket_of(const void *group)
{
	static u32 secret __read_mostly;

	net_get_random_once(&secret, sizeof(secret));
	return &members[hash_min(__ipv6_addr_jhash(group, secret), RIVET_GROUP_HASH_BITS)];
}

/* Iterates over a group's members, in a section. Pass NULL as @after to get the first. */
const struct rivet_member *rivet_group_next(const struct rivet_member *after,
					    u64 net_cookie, const void *group)
{
	struct hlist_node *node = after ? rcu_dereference(hlist_next_rcu(&after->node)) :
					  rcu_dereference(hlist_first_rcu(bucket_of(group)));
	const struct rivet_member *member = hlist_entry_safe(node, struct rivet_member, node);

	hlist_for_each_entry_from_rcu(member, node)
		if (member->net_cookie == net_cookie && rivet_addr_equal(&member->group, group))
			break;
	return member;
}

/* Joins the IP group on @ndev, so that the stack accepts its packets and sends IGMP or MLD. */
static int join(struct rivet_member *member, struct net_device *ndev)
{
	struct in_device *in_dev = __in_dev_get_rtnl(ndev);
	int err;

	if (!rivet_addr_is_ipv4(&member->group)) {
		err = IS_ENABLED(CONFIG_IPV6) ? ipv6_dev_mc_inc(ndev, (void *)&member->group) :
						-EINVAL;
		/*
		 * -EINVAL means that the netdev has no IPv6. That is no error, because the
		 * member can still receive from senders on this host.
		 */
		if (err)
			return err == -EINVAL ? 0 : err;
	} else if (in_dev) {
		ip_mc_inc_group(in_dev, rivet_addr_ipv4(&member->group));
	} else {
		return 0;
	}
	member->joined = ndev;
	return 0;
}

static void leave(struct rivet_member *member)
{
	struct net_device *ndev = member->joined;

	if (!ndev)
		return;

	member->joined = NULL;
	if (rivet_addr_is_ipv4(&member->group)) {
		if (__in_dev_get_rtnl(ndev))
			ip_mc_dec_group(__in_dev_get_rtnl(ndev), rivet_addr_ipv4(&member->group));
	} else if (IS_ENABLED(CONFIG_IPV6)) {
		ipv6_dev_mc_dec(ndev, (void *)&member->group);
	}
}

/* A netdev of the port in that namespace, or NULL. */
static struct net_device *netdev_in(const struct rivet_port *port, u64 net_cookie)
{
	struct net_device *ndev = port->ndev;
	const struct rivet_gid *gid;

	rivet_section_enter();
	gid = rivet_port_gid_in(port, net_cookie, RIVET_ANY_VRF, 0);
	/* The core deletes a GID only some time after its netdev has been removed or moved. */
	if (gid && gid->ndev->reg_state == NETREG_REGISTERED &&
	    dev_net(gid->ndev)->net_cookie == net_cookie)
		ndev = gid->ndev;
	rivet_section_exit();
	return dev_net(ndev)->net_cookie == net_cookie ? ndev : NULL;
}

/*
 * Chooses the member's network namespace and netdev, and joins the group there. A program gets
 * its own namespace, or else the one in which it opened the device. A kernel consumer gets that
 * of the port's netdev.
 */
static int join_in_namespace(struct rivet_member *member, struct rivet_nets nets)
{
	const struct rivet_port *port = member->port;
	struct net_device *ndev = !nets.own ? port->ndev :
				  netdev_in(port, nets.own) ?: netdev_in(port, nets.opened_in);

	if (!ndev)
		return -EADDRNOTAVAIL;
	if (ndev->reg_state != NETREG_REGISTERED)
		return -ENODEV;

	member->net_cookie = dev_net(ndev)->net_cookie;
	return join(member, ndev);
}

/*
 * Returns the QP's membership, or NULL. *@others counts the port's other QPs in the group, but
 * is complete only if the result is NULL.
 */
static struct rivet_member *find(const struct rivet_port *port, u32 qpn,
				 const union ib_gid *group, u32 *others)
{
	struct rivet_member *member;

	lockdep_assert_held(&members_lock);

	*others = 0;
	hlist_for_each_entry(member, bucket_of(group), node) {
		if (member->port != port || !rivet_addr_equal(&member->group, group))
			continue;
		if (member->qpn == qpn)
			break;
		++*others;
	}
	return member;
}

static int attach(struct rivet_port *port, u32 qpn, const union ib_gid *group,
		  struct rivet_nets nets, const struct rivet_limits *limits)
{
	struct rivet_member *member;
	u32 others;
	int err;

	member = find(port, qpn, group, &others);
	if (member) {
		member->attachments++;
		return 0;
	}
	if (!limits->max_mcast_grp || !limits->max_mcast_qp_attach)
		return -EOPNOTSUPP;
	if (others >= limits->max_mcast_qp_attach || port->members == RIVET_MAX_MCAST_ATTACH ||
	    (!others && port->groups >= limits->max_mcast_grp))
		return -ENOMEM;

	member = kzalloc(sizeof(*member), GFP_KERNEL_ACCOUNT);
	if (!member)
		return -ENOMEM;
	member->group = *group;
	member->port = port;
	member->qpn = qpn;
	member->attachments = 1;
	member->net_cookie = RIVET_NO_NET;
	err = port->ndev ? join_in_namespace(member, nets) : 0;
	if (err) {
		kfree(member);
		return err;
	}

	port->members++;
	port->groups += !others;
	hlist_add_head_rcu(&member->node, bucket_of(group));
	return 0;
}

static int detach(struct rivet_port *port, u32 qpn, const union ib_gid *group)
{
	struct rivet_member *member;
	u32 others;

	member = find(port, qpn, group, &others);
	if (!member)
		return -EINVAL;
	if (--member->attachments)
		return 0;

	leave(member);
	hlist_del_rcu(&member->node);
	port->members--;
	/* The first search stopped at the member, and so has not counted all others. */
	find(port, qpn, group, &others);
	port->groups -= !others;
	rivet_wait_sections();
	kfree(member);
	return 0;
}

int rivet_group_attach(struct rivet_port *port, u32 qpn, const union ib_gid *group,
		       struct rivet_nets nets, const struct rivet_limits *limits)
{
	int err;

	lock_members(port);
	err = attach(port, qpn, group, nets, limits);
	unlock_members(port);
	return err;
}

int rivet_group_detach(struct rivet_port *port, u32 qpn, const union ib_gid *group)
{
	int err;

	lock_members(port);
	err = detach(port, qpn, group);
	unlock_members(port);
	return err;
}

void rivet_groups_forget_netdev(struct net_device *ndev)
{
	struct rivet_member *member;
	int bucket;

	ASSERT_RTNL();

	mutex_lock(&members_lock);
	hash_for_each(members, bucket, member, node)
		if (member->joined == ndev)
			leave(member);
	mutex_unlock(&members_lock);
}
