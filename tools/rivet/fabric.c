// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet fabric add, del, list and link: manages simulated InfiniBand adapters and their links. */
#include <errno.h>
#include <rdma/rivet-netlink.h>
#include <string.h>

#include "model.h"
#include "modules.h"
#include "text.h"

static const struct name link_names[] = {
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

static int run_list(const struct args *args)
{
	static const struct column columns[] = {
		{ "DEVICE", "device" }, { "FABRIC", "fabric" }, { "PORT", "switch_port", true },
		{ "LINK", "link" }, { "STATE", "state" }, { "LID", "lid", true },
		{ "SM_LID", "sm_lid", true }, { "GUID", "guid" }, {}
	};

	print_listing(args, chosen_adapters(args), columns);
	return 0;
}

static int run_add(const struct args *args)
{
	static const struct name advice[] = {
		{ EEXIST, "Choose another" }, { ENOSPC, "Start another with --fabric" }, {}
	};
	const char *fabric = fabric_of(args);
	struct nlmsghdr *request;
	struct nlattr *data;
	struct model model;

	if (!*args->device || strlen(args->device) > MAX_DEVICE_NAME)
		fail_usage("an adapter's name has 1 to %d characters", MAX_DEVICE_NAME);
	choose_model(args, setting_of(args, "like"), &model);
	require_module("rivet");
	require_module("ib_uverbs");
	require_module("ib_umad");

	request = family_request(RIVET_NL_CMD_CHANGE, RIVET_NL_FABRICS, RIVET_FABRIC_OP_ADD,
				 args->device);
	data = mnl_attr_nest_start(request, RIVET_NL_A_DATA);
	if (fabric)
		mnl_attr_put_strz(request, RIVET_FABRIC_A_NAME, fabric);
	put_model(request, RIVET_FABRIC_A_MODEL, &model);
	mnl_attr_nest_end(request, data);
	family_change(request, NULL, advice);
	return run_list(args);
}

/* With @managers, deletes the adapters that run a subnet manager; without, all the others. */
static void delete_adapters(struct json_object *adapters, bool managers)
{
	struct json_object *devices = nldev_devices(), *adapter, *device;

	for_each_row(adapter, adapters)
		for_each_row(device, devices)
			if (text_is(device, "guid", text_at(adapter, "guid")) &&
			    managers == (number_at(adapter, "lid") == number_at(adapter, "sm_lid")))
				nldev_delete_link(device);
	json_object_put(devices);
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
	static const struct name events[] = {
		{ RIVET_EVENT_PORT_DOWN, "down" }, { RIVET_EVENT_PORT_UP, "up" }, {}
	};
	const struct name *event = find_name(events, args->operand);

	if (!event)
		fail_usage("the adapter's name must be followed by down or up");
	json_object_put(chosen_adapters(args));
	raise_event(args->device, event->number, NULL);
	return 0;
}

const struct command fabric_add_command = {
	.name = "fabric add",
	.summary = "make an InfiniBand adapter",
	.help = "NAME [--fabric F] [--like MODEL] [--limit NAME=VALUE]... [--json]\n\n"
		"Loads the modules, makes an adapter, and cables it to the switch of the fabric\n"
		"F, by default 'default'. A fabric takes 128 adapters. The port stays\n"
		"in INIT until a subnet manager runs on one of them. --like and --limit are\n"
		"as for 'rivet up'. Needs root.\n\n"
		"Examples:\n"
		"  rivet fabric add hca0\n"
		"  rivet fabric add lab0 --fabric lab --like connectx\n",
	.options = "fabric= like= limit= ",
	.least_words = 1,
	.most_words = 1,
	.run = run_add,
};

const struct command fabric_del_command = {
	.name = "fabric del",
	.summary = "remove an adapter, or a whole fabric",
	.help = "[NAME] [--fabric F]\n\n"
		"Removes the adapter, or without a name all of the fabric F. A switch goes with\n"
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
	.help = "[NAME] [--fabric F] [--json]\n\n"
		"Lists adapters. PORT is the port of the switch that each is cabled to.\n\n"
		"Examples:\n"
		"  rivet fabric list\n",
	.options = "fabric= ",
	.most_words = 1,
	.run = run_list,
};

const struct command fabric_link_command = {
	.name = "fabric link",
	.summary = "pull an adapter's cable, or plug it in",
	.help = "NAME down|up [--fabric F]\n\n"
		"The switch tells the subnet manager. A port that comes back is in INIT until\n"
		"the manager has brought it up again. Needs root.\n\n"
		"Examples:\n"
		"  rivet fabric link hca1 down\n",
	.options = "fabric= ",
	.least_words = 1,
	.most_words = 2,
	.run = run_link,
};
