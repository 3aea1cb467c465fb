// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The dummy netdevs of `rivet up` and `rivet bench`, and their macvlans in containers. */
#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dummy.h"
#include "netns.h"
#include "rtnl.h"
#include "sysfs.h"
#include "text.h"

#define PREFIX		"rivet-dummy"
/* Large enough for a path MTU of 4096 and the RoCEv2 headers. */
#define MTU		4200
/*
 * 198.18.0.0/24, from the range that RFC 2544 sets aside for benchmarks. All dummy
 * netdevs share this subnet, which rdma_cm needs to connect one to another.
 */
#define NETWORK		0xc6120000
#define NETWORK_BITS	24

#define CONTAINER_PREFIX	"rivet-net"
#define MAX_CONTAINERS		254

char *dummy_name(unsigned int number)
{
	return textf(PREFIX "%u", number);
}

/* Returns N for the netdev "rivet-dummyN", and MAX_DUMMIES for any other name. */
static unsigned int number_of(const char *netdev)
{
	unsigned int number;
	char *name;

	if (sscanf(netdev, PREFIX "%3u", &number) != 1 || number >= MAX_DUMMIES)
		return MAX_DUMMIES;
	name = dummy_name(number);
	if (strcmp(name, netdev))
		number = MAX_DUMMIES;
	free(name);
	return number;
}

bool is_dummy_name(const char *netdev)
{
	return netdev && number_of(netdev) < MAX_DUMMIES;
}

static in_addr_t address_of(unsigned int number)
{
	return htonl(NETWORK + number + 1);
}

/* Tests whether some other netdev has the address that is meant for dummy @number. */
bool dummy_address_is_taken(unsigned int number)
{
	struct ifaddrs *all, *it;

	if (getifaddrs(&all))
		fail("cannot list addresses: %m");
	for (it = all; it; it = it->ifa_next)
		if (it->ifa_addr && it->ifa_addr->sa_family == AF_INET &&
		    ((struct sockaddr_in *)it->ifa_addr)->sin_addr.s_addr == address_of(number) &&
		    number_of(it->ifa_name) != number)
			break;
	freeifaddrs(all);
	return it;
}

static bool add_link(const char *netdev, struct refusal *refusal)
{
	struct nlmsghdr *request = link_request(RTM_NEWLINK, NLM_F_CREATE, netdev, true);

	if (!if_nametoindex(netdev)) {
		mnl_attr_put_u32(request, IFLA_MTU, MTU);
		mnl_attr_nest_end(request, begin_kind(request, "dummy"));
	}
	return netlink_exchange(NETLINK_ROUTE, request, NULL, NULL, refusal);
}

/* Creates the dummy netdev if it is missing, brings it up, and gives it @address. */
bool dummy_add(const char *netdev, in_addr_t address, int bits, struct refusal *refusal)
{
	return add_link(netdev, refusal) && add_address(netdev, address, bits, refusal);
}

/* A netdev that is gone already is no error. */
bool dummy_remove(const char *netdev, struct refusal *refusal)
{
	return netlink_exchange(NETLINK_ROUTE, link_request(RTM_DELLINK, 0, netdev, false), NULL,
				NULL, refusal) || refusal->error == ENODEV;
}

/* Sets up one of the netdevs of `rivet up`, whose name determines its address. */
void dummy_set_up(const char *netdev)
{
	struct refusal refusal;

	if (dummy_add(netdev, address_of(number_of(netdev)), NETWORK_BITS, &refusal))
		return;
	fail("cannot set up the netdev %s: %s. %s", netdev, refusal.reason,
	     refusal.error == EPERM ? "Run the command as root." :
				      "Name a netdev of your own: 'rivet up NETDEV'.");
}

static in_addr_t free_container_address(unsigned int number, const char *device)
{
	in_addr_t subnet = NETWORK + ((number + 1) << (32 - NETWORK_BITS));

	for (unsigned int host = 1; host <= MAX_CONTAINERS; host++)
		if (!port_has_address(device, htonl(subnet + host)))
			return htonl(subnet + host);
	fail("%s has no address left for another container.", device);
}

/*
 * Gives the network namespace @netns a GID of @device, which is on the dummy @netdev, and leaves
 * the caller in that namespace. The GID comes from a macvlan, which ends with the namespace.
 * Each dummy's macvlans have a subnet of their own, in which they reach each other.
 */
void dummy_extend(const char *netdev, const char *device, int netns)
{
	unsigned int number = number_of(netdev), lower = if_nametoindex(netdev);
	char *name = textf(CONTAINER_PREFIX "%u", number);
	struct nlattr *info, *data;
	struct nlmsghdr *request;
	int own = netns_current();

	/* The containers of a pod share a namespace. */
	netns_enter(netns);
	if (!if_nametoindex(name)) {
		netns_enter(own);
		request = link_request(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, name, true);
		mnl_attr_put_u32(request, IFLA_LINK, lower);
		mnl_attr_put_u32(request, IFLA_NET_NS_FD, netns);
		info = begin_kind(request, "macvlan");
		data = mnl_attr_nest_start(request, IFLA_INFO_DATA);
		mnl_attr_put_u32(request, IFLA_MACVLAN_MODE, MACVLAN_MODE_BRIDGE);
		mnl_attr_nest_end(request, data);
		mnl_attr_nest_end(request, info);
		rtnl_must(request, "make a macvlan for the container");

		netns_enter(netns);
		loopback_set_up();
		require_address(name, free_container_address(number, device), NETWORK_BITS);
	}
	if (await_gid(device, name, GID_IPV4).rank < GID_IPV4)
		fail("the container's address has not become a GID of %s. Its table may be full.",
		     device);
	close(own);
	free(name);
}

void dummy_delete(const char *netdev)
{
	struct refusal refusal;

	if (!dummy_remove(netdev, &refusal))
		fail("cannot delete the netdev %s: %s", netdev, refusal.reason);
}

/* Packets to a dummy netdev's own address go through lo, which is down in a new namespace. */
void loopback_set_up(void)
{
	struct refusal refusal;

	if (!add_link("lo", &refusal))
		fail("cannot bring up lo: %s", refusal.reason);
}

static int take_kind(const struct nlmsghdr *reply, void *found)
{
	const struct nlattr *info = find_in_message(reply, sizeof(struct ifinfomsg), IFLA_LINKINFO);
	const struct nlattr *kind = find_in_nest(info, IFLA_INFO_KIND);

	if (kind && !strcmp(mnl_attr_get_str(kind), "dummy"))
		*(bool *)found = true;
	return MNL_CB_OK;
}

/* Tests whether this network namespace has any dummy netdev, whoever made it. */
bool dummies_exist(void)
{
	struct nlmsghdr *request = netlink_request(RTM_GETLINK, NLM_F_DUMP);
	struct refusal refusal;
	bool found = false;

	mnl_nlmsg_put_extra_header(request, sizeof(struct ifinfomsg));
	return !netlink_exchange(NETLINK_ROUTE, request, take_kind, &found, &refusal) || found;
}
