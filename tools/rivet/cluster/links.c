// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * rivet cluster partition, heal and link. The module applies the settings to what it delivers
 * itself. On Ethernet tc applies them to packets.
 */
#include <limits.h>
#include <net/if.h>
#include <string.h>

#include "cluster/cluster.h"
#include "lock.h"
#include "rtnl.h"
#include "topology/topology.h"
#include "units.h"

#define LINK_SECONDS 60

/* Enters the device's host. Returns false if somebody has removed the device. */
static bool get_settings(const struct cluster *cluster, unsigned int host, unsigned int device,
			 struct link_settings *link)
{
	struct json_object *members, *member;

	enter_host(cluster, host);
	members = dump_members(0, NULL);
	for_each_row(member, members)
		if (text_is(member, "device", device_name(cluster, host, device).text))
			break;
	*link = settings_in(member);
	json_object_put(members);
	return member;
}

/* Stops what comes to @host from the hosts in @cut, and lets that from those in @mend through. */
static void change_cuts(struct cluster *cluster, unsigned int host, uint64_t cut, uint64_t mend)
{
	struct link_settings link;

	cluster->cut_from[host] = (cluster->cut_from[host] | cut) & ~mend;
	store_cluster(cluster);
	for (unsigned int device = 0; device < cluster->devices; device++) {
		bool exists = get_settings(cluster, host, device, &link);

		link.cut_from = cluster->cut_from[host];
		if (!cluster->infiniband) {
			enter_host(cluster, SWITCH);
			filter_port(switch_port_index(host, device), link.cut_from);
			enter_host(cluster, host);
		}
		if (exists)
			set_link_settings(device_name(cluster, host, device).text, &link);
	}
}

static uint64_t all_hosts(const struct cluster *cluster)
{
	return UINT64_MAX >> (RIVET_MAX_HOSTS - cluster->hosts);
}

/* A word may be a list with commas. */
static uint64_t named_hosts(const struct cluster *cluster, const struct args *args)
{
	uint64_t hosts = 0;
	char *name;

	for (char **word = args->words; *word; word++)
		for (char *rest = *word; (name = strsep(&rest, ","));)
			if (*name || !**word)
				hosts |= bit_of(parse_host(cluster, name));
	return hosts;
}

static int run_partition(const struct args *args)
{
	struct cluster cluster;
	uint64_t named, others;

	lock_out_other_runs();
	find_cluster(&cluster, args);
	named = named_hosts(&cluster, args);
	others = all_hosts(&cluster) & ~named;
	if (!others)
		fail("those are all of the hosts, so none is left to cut them off from.");

	for (unsigned int host = 1; host <= cluster.hosts; host++) {
		if (others & bit_of(host))
			change_cuts(&cluster, host, named, 0);
		else if (!setting_of(args, "one-way"))
			change_cuts(&cluster, host, others, 0);
	}
	return 0;
}

static int run_heal(const struct args *args)
{
	struct cluster cluster;
	uint64_t named;

	lock_out_other_runs();
	find_cluster(&cluster, args);
	named = named_hosts(&cluster, args) ?: all_hosts(&cluster);
	for (unsigned int host = 1; host <= cluster.hosts; host++)
		change_cuts(&cluster, host, 0, named & bit_of(host) ? UINT64_MAX : named);
	return 0;
}

/* Returns @old if the option is absent. */
static uint64_t setting_or(const struct args *args, const char *name, const struct quantity *kind,
			   uint64_t old)
{
	const char *text = setting_of(args, name);

	if (!text)
		return old;
	if (!strcmp(text, "0") || !strcasecmp(text, "none"))
		return 0;
	return parse_quantity(labelf("--%s", name).text, text, kind);
}

static void apply_options(const struct args *args, struct link_settings *link)
{
	struct quantity delay = time_quantity;

	delay.most = RIVET_MAX_LINK_DELAY_NS;
	delay.takes_zero = true;
	if (args->operand && !strcmp(args->operand, "clear"))
		*link = (struct link_settings){ .cut_from = link->cut_from };
	link->delay_ns = setting_or(args, "delay", &delay, link->delay_ns);
	link->loss = setting_or(args, "loss", &probability_quantity, link->loss);
	link->rate = setting_or(args, "rate", &rate_quantity, link->rate);
}

static void shape(const struct cluster *cluster, unsigned int host, unsigned int device,
		  const struct link_settings *link)
{
	if (!cluster->infiniband) {
		enter_host(cluster, SWITCH);
		shape_netdev(switch_port_index(host, device), link);
		enter_host(cluster, host);
		shape_netdev(if_nametoindex(netdev_name(cluster, device).text), link);
	}
	set_link_settings(device_name(cluster, host, device).text, link);
}

/* On Ethernet it is the switch's port that goes down, so the host loses its carrier. */
static void plug(const struct cluster *cluster, unsigned int host, unsigned int device, bool in)
{
	struct label name = device_name(cluster, host, device), port = port_name(host, device);
	bool done = true;

	if (cluster->infiniband) {
		plug_adapter(name.text, in);
	} else {
		enter_host(cluster, SWITCH);
		rtnl_must(link_request(RTM_NEWLINK, 0, port.text, in), "change the switch's port");
		done = !in || await_carrier(port.text, LINK_SECONDS);
		enter_host(cluster, host);
	}
	if (!done || !await_port(name.text, in, LINK_SECONDS) ||
	    (in && !await_carrier(netdev_name(cluster, device).text, LINK_SECONDS)))
		fail("%s has not gone %s within %d s. 'rivet doctor' on %s says why.", name.text,
		     in ? "up" : "down", LINK_SECONDS, host_name(host).text);

	if (!in && !device && host == cluster->manager)
		remark("OpenSM runs on %s, since the topology has no spare adapter. %s", name.text,
		       "Until that is up again, no host can resolve a new path.");
}

static int run_link(const struct args *args)
{
	const char *word = args->operand ?: "", *only = setting_of(args, "device");
	bool plugs = !strcmp(word, "up") || !strcmp(word, "down");
	bool shapes = !strcmp(word, "clear") || setting_of(args, "delay") ||
		      setting_of(args, "loss") || setting_of(args, "rate");
	struct link_settings link = {};
	struct cluster cluster;
	unsigned int host;

	if (!plugs && (!shapes || (*word && strcmp(word, "clear"))))
		fail_usage("the host needs down, up, clear, --delay, --loss or --rate");
	apply_options(args, &link);
	lock_out_other_runs();
	find_cluster(&cluster, args);
	host = parse_host(&cluster, args->device);

	for (unsigned int device = 0; device < cluster.devices; device++) {
		if (only && device != parse_number("--device", only, cluster.devices - 1))
			continue;
		if (!get_settings(&cluster, host, device, &link))
			fail("%s has been removed.", device_name(&cluster, host, device).text);
		apply_options(args, &link);
		if (shapes)
			shape(&cluster, host, device, &link);
		if (plugs)
			plug(&cluster, host, device, !strcmp(word, "up"));
	}
	return 0;
}

const struct command cluster_partition_command = {
	.name = "cluster partition",
	.summary = "cut hosts off from the rest",
	.help = "HOST... [--one-way] [--name NAME]\n\n"
		"Nothing passes between those hosts and the rest, for verbs, rdma_cm and TCP\n"
		"alike. Their ports stay active. Partitions add up, until 'rivet cluster heal'.\n"
		"Needs root.\n\n"
		"  --one-way   lose only what those hosts send, their answers included\n\n"
		"Examples:\n"
		"  rivet cluster partition host1 host2\n"
		"  rivet cluster partition host3 --one-way\n",
	.options = "name= one-way ",
	.least_words = 1,
	.most_words = INT_MAX,
	.run = run_partition,
	.needs = "a host",
};

const struct command cluster_heal_command = {
	.name = "cluster heal",
	.summary = "undo partitions",
	.help = "[HOST...] [--name NAME]\n\n"
		"Ends all partitions, or lets only those hosts talk with everyone again. What\n"
		"'rivet cluster link' has set stays. Needs root.\n\n"
		"Examples:\n"
		"  rivet cluster heal\n",
	.options = "name= ",
	.most_words = INT_MAX,
	.run = run_heal,
};

const struct command cluster_link_command = {
	.name = "cluster link",
	.summary = "take a host's link down, or make it slow or lossy",
	.help = "HOST [down|up|clear] [--delay T] [--loss P] [--rate R]\n"
		"                          [--device N] [--name NAME]\n\n"
		"Changes the link of each of the host's devices, or of device N from 0. A setting\n"
		"holds in each direction, until it is set to 0 or cleared. Needs root.\n\n"
		"  down, up    pull the cable or plug it in, and wait for the port\n"
		"  clear       end the delay, the loss and the rate\n"
		"  --delay T   such as 5ms, up to 1s\n"
		"  --loss P    such as 0.1%\n"
		"  --rate R    such as 100mbit or 10MB/s\n\n"
		"Examples:\n"
		"  rivet cluster link host2 down\n"
		"  rivet cluster link host3 --delay 5ms --rate 1Gb/s\n",
	.options = "name= device= delay= loss= rate= ",
	.least_words = 1,
	.most_words = 2,
	.run = run_link,
	.needs = "a host",
};
