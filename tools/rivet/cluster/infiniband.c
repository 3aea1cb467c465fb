// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* An InfiniBand cluster's network: the fabric, an adapter in it for each device, and IPoIB. */
#include <endian.h>
#include <limits.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cluster/cluster.h"
#include "rtnl.h"
#include "sysfs.h"
#include "topology/topology.h"

#define SUBNET_BITS	24
#define JOIN_SECONDS	120

/* An IPoIB address is a QP number and then a GID, which ends with the port's GUID. */
#define IPOIB_ADDRESS_BYTES 20

/* What a netdev takes for each entry of its receive queues, mostly for connected mode's buffer. */
#define IPOIB_ENTRY_KIB 80

struct search {
	uint64_t guid;
	int ifindex;
};

/* Two fabrics from one file have the same GUIDs, and then the newest netdev is the right one. */
static int take_link(const struct nlmsghdr *reply, void *data)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(reply);
	const struct nlattr *address = find_in_message(reply, sizeof(*link), IFLA_ADDRESS);
	struct search *search = data;
	uint64_t guid = htobe64(search->guid);

	if (link->ifi_type == ARPHRD_INFINIBAND && link->ifi_index > search->ifindex && address &&
	    mnl_attr_get_payload_len(address) == IPOIB_ADDRESS_BYTES &&
	    !memcmp(mnl_attr_get_payload(address) + IPOIB_ADDRESS_BYTES - sizeof(guid), &guid,
		    sizeof(guid)))
		search->ifindex = link->ifi_index;
	return MNL_CB_OK;
}

static int find_ipoib(uint64_t guid)
{
	struct nlmsghdr *request = netlink_request(RTM_GETLINK, NLM_F_DUMP);
	struct search search = { guid };
	struct refusal refusal;

	mnl_nlmsg_put_extra_header(request, sizeof(struct ifinfomsg));
	if (!netlink_exchange(NETLINK_ROUTE, request, take_link, &search, &refusal))
		fail("cannot list the netdevs: %s", refusal.reason);
	return search.ifindex;
}

/* IPoIB makes its netdev in the initial namespace, or on newer kernels in the device's. */
static void fetch_netdev(const struct cluster *cluster, unsigned int host, unsigned int device,
			 uint64_t guid)
{
	struct nlmsghdr *request = link_request(RTM_NEWLINK, 0, netdev_name(cluster, device).text,
						false);
	struct ifinfomsg *link = mnl_nlmsg_get_payload(request);
	int netns = open_host(cluster, host);

	link->ifi_index = find_ipoib(guid);
	if (!link->ifi_index) {
		leave_hosts();
		link->ifi_index = find_ipoib(guid);
		mnl_attr_put_u32(request, IFLA_NET_NS_FD, netns);
	}
	if (!link->ifi_index)
		fail("IPoIB has made no netdev here for %s. %s",
		     device_name(cluster, host, device).text,
		     "Run the command in the machine's own network namespace.");
	rtnl_must(request, "move an IPoIB netdev into its host");
	close(netns);
}

/* The hosts take the topology's first places in order, and the subnet manager the next. */
static size_t place_of(const struct cluster *cluster, unsigned int host, unsigned int device)
{
	return (host == SWITCH ? cluster->hosts : host - 1) * cluster->devices + device;
}

static void make_adapter(const struct cluster *cluster, const struct cluster_options *options,
			 unsigned int host, unsigned int device)
{
	size_t place = place_of(cluster, host, device);
	const struct port *port = &options->topology->places[place]->ports[1];
	struct label name = device_name(cluster, host, device);
	struct label fabric = labelf("cluster_%s", cluster->name);
	const struct adapter_order order = {
		.name = name.text,
		.fabric = fabric.text,
		.model = &options->model,
		.cluster = cluster->id,
		.host = host,
		.node = place ? &port->number : NULL,
		.mtu = IBV_MTU_256 + ffs(options->mtu / 256) - 1,
	};

	enter_host(cluster, host);
	if (place)
		add_adapter(&order);
	else
		load_topology(options->topology, &order);
	fetch_netdev(cluster, host, device, port->guid);
}

static void describe_place(const struct cluster *cluster, struct topology *topology,
			   unsigned int host, unsigned int device)
{
	struct node *node = topology->places[place_of(cluster, host, device)];

	snprintf(node->description, sizeof(node->description), "%.20s %.20s",
		 host == SWITCH ? "opensm" : host_name(host).text,
		 device_name(cluster, host, device).text);
}

/* A file's descriptions stay, so that ibnetdiscover gives the file back. */
static void describe_places(const struct cluster *cluster, struct topology *topology)
{
	for (unsigned int host = 1; host <= cluster->hosts; host++)
		for (unsigned int device = 0; device < cluster->devices; device++)
			describe_place(cluster, topology, host, device);
	if (cluster->manager == SWITCH)
		describe_place(cluster, topology, SWITCH, 0);
}

/* A netdev that is brought up before its port is active would wait to join its group again. */
static void start_ipoib(const struct cluster *cluster)
{
	for (unsigned int host = 1; host <= cluster->hosts; host++) {
		enter_host(cluster, host);
		for (unsigned int device = 0; device < cluster->devices; device++) {
			struct label netdev = netdev_name(cluster, device);

			require_address(netdev.text, host_address(host, device), SUBNET_BITS);
			rtnl_must(link_request(RTM_NEWLINK, 0, netdev.text, true), "start IPoIB");
		}
	}
	for (unsigned int host = 1; host <= cluster->hosts; host++) {
		enter_host(cluster, host);
		for (unsigned int device = 0; device < cluster->devices; device++)
			if (!await_carrier(netdev_name(cluster, device).text, JOIN_SECONDS))
				fail("%s has not joined IPoIB's broadcast group.",
				     device_name(cluster, host, device).text);
	}
}

/* Returns ULONG_MAX if the kernel does not say. */
static unsigned long available_kib(void)
{
	FILE *in = fopen("/proc/meminfo", "re");
	unsigned long kib = ULONG_MAX;
	char line[128];

	if (!in)
		return kib;
	while (fgets(line, sizeof(line), in))
		if (sscanf(line, "MemAvailable: %lu", &kib) == 1)
			break;
	fclose(in);
	return kib;
}

/* IPoIB fills its queues as soon as an adapter appears. The kernel would kill programs for that. */
void require_ipoib_memory(const struct cluster *cluster)
{
	const char *entries = read_line("/sys/module/ib_ipoib/parameters/recv_queue_size");
	unsigned long adapters = cluster->hosts * cluster->devices + (cluster->manager == SWITCH);
	unsigned long needed = adapters * atoi(entries) * IPOIB_ENTRY_KIB;
	unsigned long available = available_kib();

	if (needed > available)
		fail("IPoIB needs about %lu MiB for %lu adapters, and %lu MiB are available. %s %s",
		     needed / 1024, adapters, available / 1024,
		     "Make fewer, or shorten its queues:",
		     "'rmmod ib_ipoib; modprobe ib_ipoib recv_queue_size=32'.");
}

void make_infiniband(const struct cluster *cluster, const struct cluster_options *options)
{
	if (options->topology->generated)
		describe_places(cluster, options->topology);

	/* The first adapter brings the fabric. OpenSM's comes next, to get a low umad number. */
	make_adapter(cluster, options, 1, 0);
	if (cluster->manager == SWITCH)
		make_adapter(cluster, options, SWITCH, 0);
	for (unsigned int host = 1; host <= cluster->hosts; host++)
		for (unsigned int device = host == 1; device < cluster->devices; device++)
			make_adapter(cluster, options, host, device);

	start_opensm(cluster, options);
	await_subnet(cluster, options->routing);
	start_ipoib(cluster);
	leave_hosts();
}
