// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* An Ethernet cluster's network: a bridge in a namespace of its own, and a veth for each device. */
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/veth.h>
#include <net/if.h>
#include <unistd.h>

#include "cluster/cluster.h"
#include "rtnl.h"
#include "sysfs.h"

#define BRIDGE		"switch"
#define PORTS_GROUP	1
#define SUBNET_BITS	24
#define LINK_SECONDS	30

struct mac {
	uint8_t bytes[ETH_ALEN];
};

/* traffic.c tells from the index of a bridge's port which host a packet is from. */
unsigned int switch_port_index(unsigned int host, unsigned int device)
{
	return FIRST_PORT_INDEX + (host - 1) * MAX_HOST_DEVICES + device;
}

static struct mac mac_of(const struct cluster *cluster, unsigned int host, unsigned int device)
{
	return (struct mac){ { 0x02, 0, 0, cluster->number, device, host } };
}

/* No host is a querier, so with snooping the bridge would soon forget multicast members. */
static void make_bridge(void)
{
	struct nlmsghdr *request = link_request(RTM_NEWLINK, NLM_F_CREATE, BRIDGE, true);
	struct nlattr *info = begin_kind(request, "bridge");
	struct nlattr *data = mnl_attr_nest_start(request, IFLA_INFO_DATA);

	mnl_attr_put_u8(request, IFLA_BR_MCAST_SNOOPING, 0);
	mnl_attr_nest_end(request, data);
	mnl_attr_nest_end(request, info);
	rtnl_must(request, "make a bridge");
}

static void make_cable(const struct cluster *cluster, unsigned int host, unsigned int device,
		       unsigned int mtu)
{
	struct nlmsghdr *request = link_request(RTM_NEWLINK, NLM_F_CREATE,
						port_name(host, device).text, true);
	struct ifinfomsg *port = mnl_nlmsg_get_payload(request);
	struct mac mac = mac_of(cluster, host, device);
	struct nlattr *info, *data, *peer;
	int netns = open_host(cluster, host);

	port->ifi_index = switch_port_index(host, device);
	mnl_attr_put_u32(request, IFLA_MTU, mtu);
	mnl_attr_put_u32(request, IFLA_MASTER, if_nametoindex(BRIDGE));
	mnl_attr_put_u32(request, IFLA_GROUP, PORTS_GROUP);
	info = begin_kind(request, "veth");
	data = mnl_attr_nest_start(request, IFLA_INFO_DATA);
	peer = mnl_attr_nest_start(request, VETH_INFO_PEER);
	mnl_nlmsg_put_extra_header(request, sizeof(struct ifinfomsg));
	mnl_attr_put_strz(request, IFLA_IFNAME, netdev_name(cluster, device).text);
	mnl_attr_put(request, IFLA_ADDRESS, sizeof(mac), &mac);
	mnl_attr_put_u32(request, IFLA_MTU, mtu);
	mnl_attr_put_u32(request, IFLA_NET_NS_FD, netns);
	mnl_attr_nest_end(request, peer);
	mnl_attr_nest_end(request, data);
	mnl_attr_nest_end(request, info);
	rtnl_must(request, "make a veth pair");
	close(netns);
}

/*
 * The kernel's limit on learnt neighbours, 1,024 by default, is shared by all namespaces, and
 * 33 hosts would exceed it. Permanent entries do not count.
 */
static void add_neighbours(const struct cluster *cluster, unsigned int own, unsigned int device)
{
	unsigned int ifindex = if_nametoindex(netdev_name(cluster, device).text);

	for (unsigned int host = 1; host <= cluster->hosts; host++) {
		struct mac mac = mac_of(cluster, host, device);
		struct nlmsghdr *request;
		struct ndmsg *entry;

		if (host == own)
			continue;
		request = netlink_request(RTM_NEWNEIGH, NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE);
		entry = mnl_nlmsg_put_extra_header(request, sizeof(*entry));
		entry->ndm_family = AF_INET;
		entry->ndm_ifindex = ifindex;
		entry->ndm_state = NUD_PERMANENT;
		mnl_attr_put_u32(request, NDA_DST, host_address(host, device));
		mnl_attr_put(request, NDA_LLADDR, sizeof(mac), &mac);
		rtnl_must(request, "add a neighbour");
	}
}

/* Addresses that precede a device are in its GID table as soon as it exists. */
static void make_device(const struct cluster *cluster, unsigned int host, unsigned int device,
			const struct model *model)
{
	struct label name = device_name(cluster, host, device);
	struct label netdev = netdev_name(cluster, device);
	struct refusal refusal;

	if (!add_roce_device(name.text, netdev.text, model, cluster->id, host, &refusal))
		fail("cannot make %s: %s.%s", name.text, refusal.reason,
		     refusal.error == ENFILE ? " Give the cluster a --name." : "");
	set_direct_mode(name.text, cluster->wire ? RIVET_DIRECT_OFF : RIVET_DIRECT_CROSS_NETNS);
}

static struct label kernel_netdev(const struct cluster *cluster, unsigned int host)
{
	return labelf("rivetc%u_%u", cluster->number, host);
}

/*
 * The address of a macvlan is a GID of the device below it, in whichever namespace it is. It is
 * added after the device, so that the host's own address keeps its GID index.
 */
static void add_kernel_address(const struct cluster *cluster, unsigned int host)
{
	struct label name = kernel_netdev(cluster, host);
	struct nlmsghdr *request = link_request(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, name.text,
						true);
	struct ifinfomsg *link = mnl_nlmsg_get_payload(request);

	/* The kernel would ignore an ARP request that comes from one of its own addresses. */
	link->ifi_flags |= IFF_NOARP;
	link->ifi_change |= IFF_NOARP;
	mnl_attr_put_u32(request, IFLA_LINK, if_nametoindex(netdev_name(cluster, 0).text));
	mnl_attr_put_u32(request, IFLA_NET_NS_FD, outside_netns());
	mnl_attr_nest_end(request, begin_kind(request, "macvlan"));
	rtnl_must(request, "make a macvlan");

	leave_hosts();
	require_address(name.text, kernel_address(cluster, host), SUBNET_BITS);
	if (await_gid(device_name(cluster, host, 0).text, name.text, GID_IPV4).rank < GID_IPV4)
		fail("the address of %s has not become a GID.", name.text);
}

static void equip_host(const struct cluster *cluster, unsigned int host, const struct model *model)
{
	enter_host(cluster, host);
	for (unsigned int device = 0; device < cluster->devices; device++) {
		struct label netdev = netdev_name(cluster, device);

		rtnl_must(link_request(RTM_NEWLINK, 0, netdev.text, true), "bring a veth up");
		require_address(netdev.text, host_address(host, device), SUBNET_BITS);
		add_neighbours(cluster, host, device);
		make_device(cluster, host, device, model);
	}
	if (cluster->kernel)
		add_kernel_address(cluster, host);
}

/* The kernel passes a change of carrier on to the bridge and to the device a moment later. */
static void await_host(const struct cluster *cluster, unsigned int host)
{
	for (unsigned int device = 0; device < cluster->devices; device++) {
		struct label name = device_name(cluster, host, device);
		bool up;

		enter_host(cluster, SWITCH);
		up = await_carrier(port_name(host, device).text, LINK_SECONDS);
		enter_host(cluster, host);
		if (!up || !await_carrier(netdev_name(cluster, device).text, LINK_SECONDS) ||
		    !await_port(name.text, true, LINK_SECONDS))
			fail("the link of %s has not come up.", name.text);
	}
}

void make_ethernet(const struct cluster *cluster, const struct cluster_options *options)
{
	enter_host(cluster, SWITCH);
	make_bridge();
	for (unsigned int host = 1; host <= cluster->hosts; host++)
		for (unsigned int device = 0; device < cluster->devices; device++)
			make_cable(cluster, host, device, options->mtu);
	for (unsigned int host = 1; host <= cluster->hosts; host++)
		equip_host(cluster, host, &options->model);
	for (unsigned int host = 1; host <= cluster->hosts; host++)
		await_host(cluster, host);
	leave_hosts();
}

/*
 * Deletes every veth, and so their macvlans, from the switch's namespace. That would otherwise
 * wait for the last process that is left in a host.
 */
void remove_ethernet(void)
{
	struct nlmsghdr *request = link_request(RTM_DELLINK, 0, NULL, false);
	struct refusal refusal;

	mnl_attr_put_u32(request, IFLA_GROUP, PORTS_GROUP);
	if (!netlink_exchange(NETLINK_ROUTE, request, NULL, NULL, &refusal) &&
	    refusal.error != ENODEV)
		fail("cannot delete the cluster's veth pairs: %s", refusal.reason);
}
