// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet show and rivet set: list the devices, and change their settings. */
#include <rdma/rivet-netlink.h>
#include <string.h>

#include "model.h"
#include "text.h"

static const struct name direct_names[] = {
	{ RIVET_DIRECT_ON, "on" }, { RIVET_DIRECT_OFF, "off" },
	{ RIVET_DIRECT_CROSS_NETNS, "cross-netns" }, {}
};

/*
 * Moves the fields of the nested "model" up into the row itself, and replaces the errno
 * numbers among the limits by their names.
 */
static void flatten_model(struct json_object *row)
{
	struct json_object *limits = value_at(row, "model.limits");

	for (enum limit limit = 0; limit < LIMITS; limit++) {
		const char *name = limit_ranges[limit].name;

		if (value_at(limits, name))
			json_object_object_add(limits, name,
					       limit_value(limit, number_at(limits, name)));
	}
	copy_value(row, "model_changed", row, "model.changed");
	copy_value(row, "limits", row, "model.limits");
	copy_value(row, "model", row, "model.name");
}

struct json_object *dump_devices(const char *device)
{
	static const struct field model_fields[] = {
		{ RIVET_MODEL_A_NAME, "name", FIELD_TEXT },
		{ RIVET_MODEL_A_CHANGED, "changed", FIELD_FLAG },
		{ RIVET_MODEL_A_LIMITS, "limits", FIELD_COUNTERS },
		{}
	};
	static const struct field fields[] = {
		{ RIVET_DEVICE_A_IFNAME, "netdev", FIELD_TEXT },
		{ RIVET_DEVICE_A_STATE, "state", FIELD_NAMED, port_state_names },
		{ RIVET_DEVICE_A_MTU, "mtu" },
		{ RIVET_DEVICE_A_DIRECT, "direct", FIELD_NAMED, direct_names },
		{ RIVET_DEVICE_A_ACK_DELAY, "ack_delay" },
		{ RIVET_DEVICE_A_FAULTS, "faults" },
		{ RIVET_DEVICE_A_UNPLUGGED, "unplugged", FIELD_FLAG },
		{ RIVET_DEVICE_A_ADDED, "added", FIELD_FLAG },
		{ RIVET_DEVICE_A_MODEL, "model", FIELD_NEST, .fields = model_fields },
		{}
	};
	struct json_object *rows, *row;

	rows = family_dump(RIVET_NL_DEVICES, RIVET_DEVICE_OP_LIST, device, fields);
	for_each_row(row, rows)
		flatten_model(row);
	return rows;
}

static void print_limits(struct json_object *devices)
{
	static const struct column columns[] = {
		{ "DEVICE", "device" }, { "LIMIT", "limit" }, { "VALUE", "value", true }, {}
	};
	struct json_object *rows = allocated(json_object_new_array()), *device, *row;

	for_each_row(device, devices) {
		for (enum limit limit = 0; limit < LIMITS; limit++) {
			row = new_row(rows);
			copy_value(row, "device", device, "device");
			set_text(row, "limit", limit_ranges[limit].name);
			copy_value(row, "value", value_at(device, "limits"),
				   limit_ranges[limit].name);
		}
	}
	print_table(rows, columns, SIZE_MAX);
	json_object_put(rows);
	json_object_put(devices);
}

static int run_show(const struct args *args)
{
	static const struct column columns[] = {
		{ "DEVICE", "device" }, { "NETDEV", "netdev" }, { "STATE", "state" },
		{ "MTU", "mtu", true }, { "DIRECT", "direct" },
		{ "ACK_DELAY", "ack_delay", true }, { "MODEL", "model" }, {}
	};
	struct json_object *devices = dump_devices(args->device), *device;

	if (!args->json && setting_of(args, "limits")) {
		print_limits(devices);
		return 0;
	}
	for_each_row(device, devices)
		if (!args->json && json_object_get_boolean(value_at(device, "model_changed")))
			set_textf(device, "model", "%s (changed)", text_at(device, "model"));
	print_listing(args, devices, columns);
	return 0;
}

static void set_number_of(const char *device, uint16_t setting, uint32_t value)
{
	struct nlmsghdr *request = family_request(RIVET_NL_CMD_CHANGE, RIVET_NL_DEVICES,
						  RIVET_DEVICE_OP_SET, device);
	struct nlattr *data = mnl_attr_nest_start(request, RIVET_NL_A_DATA);

	mnl_attr_put_u32(request, setting, value);
	mnl_attr_nest_end(request, data);
	family_change(request, device, NULL);
}

/* @mode is one of RIVET_DIRECT_*. */
void set_direct_mode(const char *device, uint32_t mode)
{
	set_number_of(device, RIVET_DEVICE_A_DIRECT, mode);
}

static void set_direct(const struct args *args)
{
	const struct name *mode = find_name(direct_names, args->value);

	if (!mode)
		fail_usage("'direct' must be followed by on, off or cross-netns");
	set_direct_mode(args->device, mode->number);
}

static void set_ack_delay(const struct args *args)
{
	set_number_of(args->device, RIVET_DEVICE_A_ACK_DELAY,
		      parse_number("ack-delay", args->value ?: "", RIVET_MAX_ACK_DELAY));
}

static void set_like(const struct args *args)
{
	struct model model;

	if (!args->value)
		fail_usage("'like' must be followed by a model or a file. 'rivet models' lists %s",
			   "the models");
	choose_model(args, args->value, &model);
	set_model(args->device, &model);
}

static int run_set(const struct args *args)
{
	const char *setting = args->operand ?: "";

	if (!strcmp(setting, "like"))
		set_like(args);
	else if (wants_model(args) && !args->operand)
		change_limits(args, args->device);
	else if (wants_model(args))
		fail_usage("--limit goes alone or with 'like', and not with '%s'", setting);
	else if (!strcmp(setting, "direct"))
		set_direct(args);
	else if (!strcmp(setting, "ack-delay"))
		set_ack_delay(args);
	else
		fail_usage("'set' needs a setting after the device: direct, ack-delay or like");
	return 0;
}

const struct command show_command = {
	.name = "show",
	.summary = "devices and their settings",
	.help = "[DEV] [--limits] [--json]\n\n"
		"Lists devices. The netdev is named if it is in your network namespace.\n"
		"--limits lists the values of their models instead. JSON always has those.\n\n"
		"Examples:\n"
		"  rivet show\n"
		"  rivet show rivet0 --limits\n",
	.options = "limits ",
	.most_words = 1,
	.run = run_show,
};

const struct command set_command = {
	.name = "set",
	.summary = "change a device's settings",
	.help = "DEV direct on|off|cross-netns\n"
		"       rivet set DEV ack-delay N\n"
		"       rivet set DEV [like MODEL] [--limit NAME=VALUE]...\n\n"
		"Needs root. 'direct' chooses the path to peers on this host. A connection keeps\n"
		"the path that it has.\n\n"
		"  on            direct within a network namespace; the default\n"
		"  off           always send packets, which tcpdump and firewalls see\n"
		"  cross-netns   direct to other namespaces too, past their firewalls, if the\n"
		"                other device has this setting as well\n\n"
		"'ack-delay' sets the local_ca_ack_delay, from 0 to 31. No timeout is shorter\n"
		"than 4.096 us * 2^N. The default is 16, or 268 ms.\n\n"
		"'like' gives a device that is not in use the limits and features of another\n"
		"adapter: one that 'rivet models' lists, or a file with the output of\n"
		"'ibv_devinfo -v'. 'like rivet' goes back. --limit changes one value.\n\n"
		"Examples:\n"
		"  rivet set rivet0 direct off\n"
		"  rivet set rivet0 ack-delay 0\n"
		"  rivet set rivet0 like portable\n"
		"  rivet set rivet0 --limit max_inline_data=0\n",
	.options = "limit= ",
	.least_words = 1,
	.most_words = 3,
	.run = run_set,
};
