// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet fabric add, del, list and link: manages simulated InfiniBand adapters and their links. */
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>

#include "modules.h"
#include "text.h"
#include "topology/topology.h"

const struct name link_names[] = {
	{ RIVET_LINK_UP, "up" }, { RIVET_LINK_UNPLUGGED, "down" },
	{ RIVET_LINK_DISABLED, "disabled" }, {}
};

/* Returns a row for each InfiniBand adapter. A RoCE device has no row. */
struct json_object *dump_adapters(const char *device)
{
	static const struct field fields[] = {
		{ RIVET_FABRIC_A_NAME, "fabric", FIELD_TEXT },
		{ RIVET_FABRIC_A_GUID, "guid", FIELD_HEX },
		{ RIVET_FABRIC_A_LINK, "link", FIELD_NAMED, link_names },
		{ RIVET_FABRIC_A_STATE, "state", FIELD_NAMED, port_state_names },
		{ RIVET_FABRIC_A_LID, "lid" },
		{ RIVET_FABRIC_A_SM_LID, "sm_lid" },
		{ RIVET_FABRIC_A_MANAGED, "managed", FIELD_FLAG },
		{ RIVET_FABRIC_A_SWITCH_GUID, "switch_guid", FIELD_HEX },
		{ RIVET_FABRIC_A_SWITCH_LID, "switch_lid" },
		{ RIVET_FABRIC_A_SWITCH_PORT, "switch_port" },
		{}
	};

	return family_dump(RIVET_NL_FABRICS, RIVET_FABRIC_OP_LIST, device, fields);
}

static const char *fabric_of(const struct args *args)
{
	const char *fabric = setting_of(args, "fabric");

	if (fabric && (!*fabric || strlen(fabric) > RIVET_MAX_FABRIC_NAME))
		fail_usage("a fabric's name has 1 to %d characters", RIVET_MAX_FABRIC_NAME);
	return fabric;
}

/*
 * Returns the adapters that match the device name and --fabric, where those are given.
 * Fails if a named device is no InfiniBand adapter, or is on another fabric.
 */
static struct json_object *chosen_adapters(const struct args *args)
{
	const char *fabric = fabric_of(args);
	struct json_object *all = dump_adapters(args->device), *row;
	struct json_object *rows = allocated(json_object_new_array());

	for_each_row(row, all)
		if (!fabric || text_is(row, "fabric", fabric))
			json_object_array_add(rows, json_object_get(row));
	if (args->device && !json_object_array_length(all))
		fail("%s is a RoCE device, and on no fabric.", args->device);
	if (args->device && !json_object_array_length(rows))
		fail("%s is not on the fabric '%s'. 'rivet fabric list' shows its own.",
		     args->device, fabric);
	json_object_put(all);
	return rows;
}

/* Returns the first of @adapters for each fabric that they are on. */
static struct json_object *one_of_each_fabric(struct json_object *adapters)
{
	struct json_object *firsts = allocated(json_object_new_array()), *adapter, *first;

	for_each_row(adapter, adapters) {
		for_each_row(first, firsts)
			if (text_is(first, "fabric", text_at(adapter, "fabric")))
				break;
		if (!first)
			json_object_array_add(firsts, json_object_get(adapter));
	}
	json_object_put(adapters);
	return firsts;
}

static void list_nodes(const struct args *args, bool as_dot)
{
	static const struct column columns[] = {
		{ "FABRIC", "fabric" }, { "TYPE", "type" }, { "GUID", "guid" },
		{ "PORT", "port", true }, { "PORTS", "ports", true }, { "LID", "lid", true },
		{ "DEVICE", "device" }, { "DESCRIPTION", "description" }, {}
	};
	struct json_object *fabrics = one_of_each_fabric(chosen_adapters(args)), *fabric;
	struct json_object *rows = allocated(json_object_new_array()), *nodes, *node;

	if (as_dot && !json_object_array_length(fabrics))
		fail("there is no fabric to draw. 'rivet fabric list' shows them.");
	for_each_row(fabric, fabrics) {
		nodes = dump_nodes(text_at(fabric, "device"));
		if (as_dot)
			print_dot(text_at(fabric, "fabric"), nodes);
		for_each_row(node, nodes) {
			copy_value(node, "fabric", fabric, "fabric");
			json_object_array_add(rows, json_object_get(node));
		}
		json_object_put(nodes);
	}
	if (as_dot)
		json_object_put(rows);
	else
		print_listing(args, rows, columns);
	json_object_put(fabrics);
}

static int run_list(const struct args *args)
{
	static const struct column columns[] = {
		{ "DEVICE", "device" }, { "FABRIC", "fabric" }, { "PORT", "switch_port", true },
		{ "LINK", "link" }, { "STATE", "state" }, { "LID", "lid", true },
		{ "SM_LID", "sm_lid", true }, { "GUID", "guid" }, {}
	};
	bool as_dot = setting_of(args, "dot");

	if (as_dot && args->json)
		fail_usage("--dot and --json exclude each other");
	if (as_dot || setting_of(args, "nodes"))
		list_nodes(args, as_dot);
	else
		print_listing(args, chosen_adapters(args), columns);
	return 0;
}

/* A node, with the dump that it is in and an adapter through which its fabric is reached. */
struct located {
	struct json_object *nodes, *node;
	char *device;
};

/* Finds the node @word in @fabric, or if that is NULL in any fabric. */
static struct located locate(const char *fabric, const char *word)
{
	struct json_object *fabrics = one_of_each_fabric(dump_adapters(NULL)), *row, *nodes, *node;
	struct located found = {};

	for_each_row(row, fabrics) {
		if (fabric && !text_is(row, "fabric", fabric))
			continue;
		nodes = dump_nodes(text_at(row, "device"));
		node = find_node_named(nodes, word);
		if (node && found.node)
			fail("several fabrics have a node '%s'. Choose one with --fabric.", word);
		if (node)
			found = (struct located){ nodes, node, strdup(text_at(row, "device")) };
		else
			json_object_put(nodes);
	}
	json_object_put(fabrics);
	return found;
}

static __noreturn void fail_no_node(const char *word)
{
	fail("there is no node '%s'. 'rivet fabric list --nodes' shows them.", word);
}

static void release(struct located *found)
{
	json_object_put(found->nodes);
	free(found->device);
}

static uint32_t number_of_node(const char *fabric, const char *word)
{
	struct located found = locate(fabric ?: RIVET_DEFAULT_FABRIC, word);
	uint32_t number = number_at(found.node, "node");

	if (!found.node)
		fail_no_node(word);
	release(&found);
	return number;
}

/* OpenSM and infiniband-diags choose a port by its GUID, and could take the other fabric's. */
static void refuse_twin(const char *name)
{
	struct json_object *adapters = dump_adapters(NULL), *own, *other;

	for_each_row(own, adapters) {
		for_each_row(other, adapters) {
			if (!text_is(own, "device", name) || other == own ||
			    !text_is(other, "guid", text_at(own, "guid")))
				continue;
			nldev_delete_named(name);
			fail("%s would have the GUID of %s. Remove the fabric '%s', or use %s.",
			     name, text_at(other, "device"), text_at(other, "fabric"),
			     "'rivet cluster', whose hosts see only their own adapters");
		}
	}
	json_object_put(adapters);
}

static int run_add(const struct args *args)
{
	const char *word = setting_of(args, "topology"), *at = setting_of(args, "at");
	struct topology topology = {};
	struct model model;
	struct adapter_order order = { args->device, fabric_of(args), &model };
	uint32_t node;

	if (!*args->device || strlen(args->device) > MAX_DEVICE_NAME)
		fail_usage("an adapter's name has 1 to %d characters", MAX_DEVICE_NAME);
	if (word && at)
		fail_usage("--topology is for a fabric's first adapter, and --at for later ones");
	choose_model(args, setting_of(args, "like"), &model);
	if (word)
		choose_topology(&topology, word, 1);
	require_module("rivet");
	require_module("ib_uverbs");
	require_module("ib_umad");

	if (at) {
		node = number_of_node(order.fabric, at);
		order.node = &node;
	}
	if (word)
		load_topology(&topology, &order);
	else
		add_adapter(&order);
	free_topology(&topology);
	refuse_twin(args->device);
	return run_list(args);
}

/* With @managers, deletes the adapters that run a subnet manager; without, all the others. */
static void delete_adapters(struct json_object *adapters, bool managers)
{
	struct json_object *adapter;

	for_each_row(adapter, adapters)
		if (managers == (number_at(adapter, "lid") == number_at(adapter, "sm_lid")))
			nldev_delete_named(text_at(adapter, "device"));
}

static int run_del(const struct args *args)
{
	struct json_object *adapters;

	if (!args->device && !fabric_of(args))
		fail_usage("'fabric del' needs an adapter, or --fabric");

	adapters = chosen_adapters(args);
	if (!json_object_array_length(adapters))
		fail("there is no fabric '%s'. 'rivet fabric list' shows them.", fabric_of(args));
	/*
	 * The subnet manager's adapter goes last. Removing an adapter makes the kernel leave its
	 * multicast groups, and with no manager to answer, those requests would have to time out.
	 */
	delete_adapters(adapters, false);
	delete_adapters(adapters, true);
	json_object_put(adapters);
	return 0;
}

static int run_link(const struct args *args)
{
	const char *state = args->value ?: args->operand ?: "", *port = setting_of(args, "port");
	unsigned int number = port ? parse_between("--port", port, 1, RIVET_MAX_NODE_PORTS) : 0;
	struct json_object *peer = NULL;
	struct located found;

	if (strcmp(state, "down") && strcmp(state, "up"))
		fail_usage("the node's name must be followed by down or up");
	found = locate(fabric_of(args), args->device);
	if (!found.node) {
		struct json_object *devices = dump_devices(NULL), *device;

		/* This says what is wrong with a device that is on no fabric, or on another. */
		for_each_row(device, devices)
			if (text_is(device, "device", args->device))
				chosen_adapters(args);
		fail_no_node(args->device);
	}
	if (args->value) {
		peer = find_node_named(found.nodes, args->operand);
		if (!peer)
			fail_no_node(args->operand);
	}
	if (!plug_cables(found.device, found.node, peer, number, !strcmp(state, "up")))
		fail("'%s' has no such cable. 'rivet fabric list --dot' draws them.", args->device);
	release(&found);
	return 0;
}

const struct command fabric_add_command = {
	.name = "fabric add",
	.summary = "make an InfiniBand adapter",
	.help = "NAME [--fabric F] [--topology T | --at NODE]\n"
		"                        [--like MODEL] [--limit NAME=VALUE]... [--json]\n\n"
		"Loads the modules, makes an adapter, and cables it to the switch of the fabric\n"
		"F, by default 'default'. A fabric takes 128 adapters. The port stays\n"
		"in INIT until a subnet manager runs on one of them. --like and --limit are\n"
		"as for 'rivet up'. Needs root.\n\n"
		"  --topology T   start a fabric of many switches: fat-tree:LEAVES,SPINES, or a\n"
		"                 file with the output of ibnetdiscover or an ibsim net. This\n"
		"                 adapter and later ones take the places of its adapters\n"
		"  --at NODE      take the place of the adapter with that description or GUID\n\n"
		"Examples:\n"
		"  rivet fabric add hca0\n"
		"  rivet fabric add tree0 --fabric tree --topology fat-tree:4,2\n"
		"  rivet fabric add lab0 --fabric lab --like connectx\n",
	.options = "fabric= topology= at= like= limit= ",
	.least_words = 1,
	.most_words = 1,
	.run = run_add,
};

const struct command fabric_del_command = {
	.name = "fabric del",
	.summary = "remove an adapter, or a whole fabric",
	.help = "[NAME] [--fabric F]\n\n"
		"Removes the adapter, or without a name all of the fabric F. A fabric goes with\n"
		"its last adapter. Needs root.\n\n"
		"Examples:\n"
		"  rivet fabric del hca0\n"
		"  rivet fabric del --fabric lab\n",
	.options = "fabric= ",
	.most_words = 1,
	.run = run_del,
};

const struct command fabric_list_command = {
	.name = "fabric list",
	.summary = "InfiniBand adapters, their links and LIDs",
	.help = "[NAME] [--fabric F] [--nodes | --dot] [--json]\n\n"
		"Lists adapters. PORT is the port of the switch that each is cabled to.\n\n"
		"  --nodes   list every switch and adapter of the topology instead\n"
		"  --dot     draw those and their cables, for Graphviz\n\n"
		"Examples:\n"
		"  rivet fabric list\n"
		"  rivet fabric list --dot | dot -Tsvg > fabric.svg\n",
	.options = "fabric= nodes dot ",
	.most_words = 1,
	.run = run_list,
};

const struct command fabric_link_command = {
	.name = "fabric link",
	.summary = "pull a cable, or plug it in",
	.help = "NODE [PEER] down|up [--port N] [--fabric F]\n\n"
		"Acts on all cables of NODE, or on those to PEER, or on the one at its port N.\n"
		"A node is an adapter's name, a description or a GUID.\n\n"
		"The switch tells the subnet manager. A port that comes back is in INIT until\n"
		"the manager has brought it up again. Needs root.\n\n"
		"Examples:\n"
		"  rivet fabric link hca1 down\n"
		"  rivet fabric link spine1 leaf2 down\n",
	.options = "fabric= port= ",
	.least_words = 1,
	.most_words = 3,
	.run = run_link,
};
