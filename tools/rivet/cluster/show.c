// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet cluster list, top and why: all hosts together. */
#include <stdlib.h>
#include <string.h>

#include "cluster/cluster.h"
#include "text.h"
#include "units.h"

static struct cluster shown;

static void set_if_any(struct json_object *row, const char *key, uint64_t number)
{
	if (number)
		set_number(row, key, number);
	else
		set_text(row, key, NULL);
}

static void add_quantity(char **list, const char *name, uint64_t value, const struct quantity *kind)
{
	char *text = quantity_text(value, kind);

	if (value)
		list_add(list, "%s %s", name, text);
	free(text);
}

/* Returns such as "host1-3 host7", or NULL for no host. The caller frees it. */
static char *hosts_text(uint64_t hosts)
{
	char *text = NULL, *longer;

	for (unsigned int first = 1, last; first <= RIVET_MAX_HOSTS; first = last + 1) {
		last = first;
		if (!(hosts & bit_of(first)))
			continue;
		while (last < RIVET_MAX_HOSTS && (hosts & bit_of(last + 1)))
			last++;
		longer = textf("%s%shost%u%s", text ?: "", text ? " " : "", first,
			       last > first ? labelf("-%u", last).text : "");
		free(text);
		text = longer;
	}
	return text;
}

/* Returns what is wrong with a device's link in words, or NULL. The caller frees it. */
static char *link_text(struct json_object *member)
{
	struct link_settings link = settings_in(member);
	char *list = NULL, *cut = hosts_text(link.cut_from);

	if (text_is(member, "state", "DOWN"))
		list_add(&list, "down");
	if (cut)
		list_add(&list, "gets nothing from %s", cut);
	add_quantity(&list, "delay", link.delay_ns, &time_quantity);
	if (link.loss)
		list_add(&list, "loss %.9g%%", link.loss * 100.0 / RIVET_FAULT_CERTAIN);
	add_quantity(&list, "rate", link.rate, &rate_quantity);
	free(cut);
	return list;
}

static void add_host_row(struct json_object *rows, const struct cluster *cluster,
			 struct json_object *member)
{
	struct json_object *row = new_row(rows), *cut = allocated(json_object_new_array());
	unsigned int host = parse_host(cluster, text_at(member, "host"));
	unsigned int device = atoi(strrchr(text_at(member, "device"), '_') + 1);
	struct link_settings link = settings_in(member);
	char *text = link_text(member);

	set_text(row, "cluster", cluster->name);
	copy_value(row, "host", member, "host");
	set_text(row, "netns", netns_name(cluster, host).text);
	copy_value(row, "device", member, "device");
	set_text(row, "netdev", netdev_name(cluster, device).text);
	set_text(row, "address", address_text(host_address(host, device)).text);
	set_text(row, "kernel_address", cluster->kernel && !device ?
					address_text(kernel_address(cluster, host)).text : NULL);
	set_text(row, "transport",
		 cluster->infiniband ? "fabric" : cluster->wire ? "wire" : "direct");
	copy_value(row, "state", member, "state");
	copy_value(row, "mtu", member, "mtu");

	for (unsigned int other = 1; other <= cluster->hosts; other++)
		if (link.cut_from & bit_of(other))
			json_object_array_add(cut, json_object_new_string(host_name(other).text));
	json_object_object_add(row, "cut_from", cut);
	set_if_any(row, "delay_ns", link.delay_ns);
	json_object_object_add(row, "loss", !link.loss ? NULL :
			       json_object_new_double((double)link.loss / RIVET_FAULT_CERTAIN));
	set_if_any(row, "bits_per_second", link.rate);
	set_text(row, "link", text ?: "up");
	free(text);
}

void list_hosts(const struct args *args, const struct cluster *clusters, size_t count)
{
	struct column columns[] = {
		{ "CLUSTER", "cluster" }, { "HOST", "host" }, { "DEVICE", "device" },
		{ "ADDRESS", "address" }, { "TRANSPORT", "transport" }, { "STATE", "state" },
		{ "LINK", "link" }, {}, {}
	};
	struct json_object *rows = allocated(json_object_new_array()), *members, *member;

	for (const struct cluster *cluster = clusters; cluster < clusters + count; cluster++) {
		if (cluster->kernel)
			columns[ARRAY_SIZE(columns) - 2] =
				(struct column){ "KERNEL_ADDRESS", "kernel_address" };
		members = dump_cluster(cluster, dump_members, 0);
		for_each_row(member, members)
			add_host_row(rows, cluster, member);
		json_object_put(members);
	}
	print_listing(args, rows, columns);
}

static int run_list(const struct args *args)
{
	struct cluster *clusters;
	size_t count, ready = 0;

	if (setting_of(args, "name") || getenv("RIVET_CLUSTER")) {
		find_cluster(&shown, args);
		list_hosts(args, &shown, 1);
		return 0;
	}
	clusters = all_clusters(&count);
	for (size_t i = 0; i < count; i++) {
		if (clusters[i].ready)
			clusters[ready++] = clusters[i];
		else
			remark("the cluster '%s' has not come up.", clusters[i].name);
	}
	list_hosts(args, clusters, ready);
	free(clusters);
	return 0;
}

static struct json_object *dump_shown(uint32_t op, const char __attribute__((unused)) *device)
{
	return dump_cluster(&shown, dump_connections, op);
}

static int run_top(const struct args *args)
{
	find_cluster(&shown, args);
	return show_rates(args, dump_shown, true);
}

/* On the wire a QP knows only that nobody answers, so the links are named first. */
static int run_why(const struct args *args)
{
	struct json_object *members, *member;

	find_cluster(&shown, args);
	members = dump_cluster(&shown, dump_members, 0);
	for_each_row(member, members) {
		char *text = args->json ? NULL : link_text(member);

		if (text)
			printf("The link of %s: %s.\n", text_at(member, "device"), text);
		free(text);
	}
	json_object_put(members);
	return show_findings(args, dump_shown);
}

const struct command cluster_list_command = {
	.name = "cluster list",
	.summary = "hosts, their addresses and their links",
	.help = "[--name NAME] [--json]\n\n"
		"Lists each device of each cluster, with the partitions and settings of its link.\n\n"
		"Examples:\n"
		"  rivet cluster list\n",
	.options = "name= ",
	.run = run_list,
};

const struct command cluster_top_command = {
	.name = "cluster top",
	.summary = "live rates and errors of all hosts",
	.help = "[--interval SECONDS] [--count N] [--name NAME] [--json]\n\n"
		"Does what 'rivet top' does, for all hosts of a cluster.\n\n"
		"Examples:\n"
		"  rivet cluster top\n",
	.options = "name= interval= count= ",
	.run = run_top,
};

const struct command cluster_why_command = {
	.name = "cluster why",
	.summary = "what has failed or is stalled on any host",
	.help = "[--pid PID] [--since WHEN] [--exit-code] [--name NAME] [--json]\n\n"
		"Names each link that is down, partitioned, slow or lossy, and then does what\n"
		"'rivet why' does, for all hosts of a cluster.\n\n"
		"Examples:\n"
		"  rivet cluster why\n",
	.options = "name= pid= since= exit-code ",
	.run = run_why,
};
