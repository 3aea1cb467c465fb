// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet show, rivet set */
#include <rdma/rivet-netlink.h>
#include <string.h>

#include "netlink.h"

static const struct name direct_names[] = {
	{ RIVET_DIRECT_ON, "on" }, { RIVET_DIRECT_OFF, "off" },
	{ RIVET_DIRECT_CROSS_NETNS, "cross-netns" }, {}
};

struct json_object *dump_devices(const char *device)
{
	static const struct field fields[] = {
		{ RIVET_DEVICE_A_IFNAME, "netdev", FIELD_TEXT },
		{ RIVET_DEVICE_A_STATE, "state", FIELD_NAMED, port_state_names },
		{ RIVET_DEVICE_A_MTU, "mtu" },
		{ RIVET_DEVICE_A_DIRECT, "direct", FIELD_NAMED, direct_names },
		{ RIVET_DEVICE_A_ACK_DELAY, "ack_delay" },
		{ RIVET_DEVICE_A_FAULTS, "faults" },
		{ RIVET_DEVICE_A_UNPLUGGED, "unplugged", FIELD_FLAG },
		{}
	};

	return family_dump(RIVET_NL_DEVICES, RIVET_DEVICE_OP_LIST, device, fields);
}

static int run_show(const struct args *args)
{
	static const struct column columns[] = {
		{ "DEVICE", "device" }, { "NETDEV", "netdev" }, { "STATE", "state" },
		{ "MTU", "mtu", true }, { "DIRECT", "direct" },
		{ "ACK_DELAY", "ack_delay", true }, {}
	};

	print_listing(args, dump_devices(args->device), columns);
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

static void set_direct(const struct args *args)
{
	const struct name *mode = find_name(direct_names, args->value);

	if (!mode)
		fail_usage("'direct' must be followed by on, off or cross-netns");
	set_number_of(args->device, RIVET_DEVICE_A_DIRECT, mode->number);
}

static void set_ack_delay(const struct args *args)
{
	set_number_of(args->device, RIVET_DEVICE_A_ACK_DELAY,
		      parse_number("ack-delay", args->value ?: "", RIVET_MAX_ACK_DELAY));
}

static int run_set(const struct args *args)
{
	const char *setting = args->operand ?: "";

	if (!strcmp(setting, "direct"))
		set_direct(args);
	else if (!strcmp(setting, "ack-delay"))
		set_ack_delay(args);
	else
		fail_usage("'set' needs a setting after the device: 'direct' or 'ack-delay'");
	return 0;
}

const struct command show_command = {
	.name = "show",
	.summary = "devices and their settings",
	.help = "[DEV] [--json]\n\n"
		"Lists devices. The netdev is named if it is in your network namespace.\n\n"
		"Examples:\n"
		"  rivet show\n",
	.options = "",
	.most_words = 1,
	.run = run_show,
};

const struct command set_command = {
	.name = "set",
	.summary = "change a device's settings",
	.help = "DEV direct on|off|cross-netns\n"
		"       rivet set DEV ack-delay N\n\n"
		"Needs root. 'direct' chooses the path to peers on this host. A connection keeps\n"
		"the path that it has.\n\n"
		"  on            direct within a network namespace; the default\n"
		"  off           always send packets, which tcpdump and firewalls see\n"
		"  cross-netns   direct to other namespaces too, past their firewalls, if the\n"
		"                other device has this setting as well\n\n"
		"'ack-delay' sets the local_ca_ack_delay, from 0 to 31. No timeout is shorter\n"
		"than 4.096 us * 2^N. The default is 16, or 268 ms.\n\n"
		"Examples:\n"
		"  rivet set rivet0 direct off\n"
		"  rivet set rivet0 ack-delay 0\n",
	.options = "",
	.least_words = 1,
	.most_words = 3,
	.run = run_set,
};
