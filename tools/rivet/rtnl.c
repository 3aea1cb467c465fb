// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Requests that make and change netdevs, in the caller's network namespace. */
#include <errno.h>
#include <net/if.h>

#include "rtnl.h"

/* Starts a request about @netdev, which also brings it up or takes it down. */
struct nlmsghdr *link_request(uint16_t type, uint16_t flags, const char *netdev, bool up)
{
	struct nlmsghdr *request = netlink_request(type, NLM_F_ACK | flags);
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(request, sizeof(*link));

	link->ifi_flags = up ? IFF_UP : 0;
	link->ifi_change = IFF_UP;
	if (netdev)
		mnl_attr_put_strz(request, IFLA_IFNAME, netdev);
	return request;
}

/* Starts the nest that says what kind of netdev to make. */
struct nlattr *begin_kind(struct nlmsghdr *request, const char *kind)
{
	struct nlattr *info = mnl_attr_nest_start(request, IFLA_LINKINFO);

	mnl_attr_put_strz(request, IFLA_INFO_KIND, kind);
	return info;
}

bool add_address(const char *netdev, in_addr_t local, int bits, struct refusal *refusal)
{
	struct nlmsghdr *request = netlink_request(RTM_NEWADDR,
						   NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE);
	struct ifaddrmsg *address = mnl_nlmsg_put_extra_header(request, sizeof(*address));

	address->ifa_family = AF_INET;
	address->ifa_prefixlen = bits;
	address->ifa_index = if_nametoindex(netdev);
	mnl_attr_put_u32(request, IFA_LOCAL, local);
	return netlink_exchange(NETLINK_ROUTE, request, NULL, NULL, refusal);
}

void rtnl_must(struct nlmsghdr *request, const char *doing)
{
	struct refusal refusal;

	if (!netlink_exchange(NETLINK_ROUTE, request, NULL, NULL, &refusal))
		fail("cannot %s: %s.%s", doing, refusal.reason,
		     refusal.error == EOPNOTSUPP || refusal.error == ENOENT ?
		     " The kernel may lack a module for that." : "");
}

void require_address(const char *netdev, in_addr_t local, int bits)
{
	struct refusal refusal;

	if (!add_address(netdev, local, bits, &refusal))
		fail("cannot give %s an address: %s", netdev, refusal.reason);
}
