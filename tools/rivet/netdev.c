// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Looks up netdevs and their addresses in the caller's network namespace. */
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>

#include "netdev.h"
#include "netlink.h"

/* ALTIFNAMSIZ less its NUL. <linux/if.h> defines that, but clashes with <net/if.h>. */
#define MAX_ALTNAME 127

static int take_link(const struct nlmsghdr *reply, void *data)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(reply);
	struct netdev *found = data;
	const struct nlattr *attr;

	found->flags = link->ifi_flags;
	mnl_attr_for_each(attr, reply, sizeof(*link))
		if (mnl_attr_get_type(attr) == IFLA_IFNAME)
			snprintf(found->name, sizeof(found->name), "%s", mnl_attr_get_str(attr));
	return MNL_CB_OK;
}

/* Finds a netdev by its name or by an alternative name. Returns false if there is none. */
bool find_netdev(const char *name, struct netdev *found)
{
	struct nlmsghdr *request;
	struct refusal refusal;

	if (strlen(name) > MAX_ALTNAME)
		return false;

	request = netlink_request(RTM_GETLINK, NLM_F_ACK);
	mnl_nlmsg_put_extra_header(request, sizeof(struct ifinfomsg));
	mnl_attr_put_strz(request, IFLA_ALT_IFNAME, name);
	return netlink_exchange(NETLINK_ROUTE, request, take_link, found, &refusal);
}

static bool is_gid_of(const struct sockaddr *address, const struct in6_addr *gid)
{
	const struct sockaddr_in6 *ipv6 = (const void *)address;
	const struct sockaddr_in *ipv4 = (const void *)address;

	if (address->sa_family == AF_INET6)
		return IN6_ARE_ADDR_EQUAL(&ipv6->sin6_addr, gid);
	return address->sa_family == AF_INET && IN6_IS_ADDR_V4MAPPED(gid) &&
	       ipv4->sin_addr.s_addr == gid->s6_addr32[3];
}

/*
 * Tests whether the netdev @name is in this namespace and has the address @gid. A
 * link-local GID is not looked for among the addresses, because a netdev has one even
 * when IPv6 is off.
 */
bool netdev_has_address(const char *name, const struct in6_addr *gid)
{
	struct ifaddrs *all, *it;

	if (!if_nametoindex(name))
		return false;
	if (IN6_IS_ADDR_LINKLOCAL(gid))
		return true;

	if (getifaddrs(&all))
		fail("cannot list the addresses: %m");
	for (it = all; it && !(it->ifa_addr && is_gid_of(it->ifa_addr, gid));)
		it = it->ifa_next;
	freeifaddrs(all);
	return it;
}
