// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet ioc list, add, update and del: manages the I/O controllers that a device offers. */
#include <errno.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>

#include "ioc.h"
#include "netlink.h"
#include "text.h"

#define MAX_ID		63
#define MAX_NAME	39
#define MAX_SERVICES	255

#define PROFILE_OPTIONS \
	"guid= id= service= vendor-id= device-id= device-version= subsys-vendor-id= " \
	"subsys-device-id= io-class= io-subclass= protocol= protocol-version= " \
	"send-queue-depth= rdma-read-depth= send-size= rdma-size= op-cap-mask= "

#define PROFILE_HELP \
	"  --guid G            0x0002c90300001234, or 0002:c903:0000:1234\n" \
	"  --id TEXT           what people are shown; up to 63 bytes\n" \
	"  --service NAME=ID   a name of up to 39 bytes, and a 64-bit number; up to 255\n\n" \
	"The profile's other fields each take a number, and start at 0:\n" \
	"  --vendor-id --device-id --device-version --subsys-vendor-id\n" \
	"  --subsys-device-id --io-class --io-subclass --protocol --protocol-version\n" \
	"  --send-queue-depth --rdma-read-depth --send-size --rdma-size --op-cap-mask\n\n"

static const struct field controller_fields[] = {
	{ RIVET_IOC_A_SLOT, "slot" },
	{ RIVET_IOC_A_GUID, "guid", FIELD_HEX },
	{ RIVET_IOC_A_ID, "id", FIELD_TEXT },
	{ RIVET_IOC_A_SERVICES, "services", FIELD_SERVICES },
	{ RIVET_IOC_A_KERNEL, "kernel", FIELD_FLAG },
	{ RIVET_IOC_A_VENDOR_ID, "vendor_id" },
	{ RIVET_IOC_A_DEVICE_ID, "device_id" },
	{ RIVET_IOC_A_DEVICE_VERSION, "device_version" },
	{ RIVET_IOC_A_SUBSYS_VENDOR_ID, "subsys_vendor_id" },
	{ RIVET_IOC_A_SUBSYS_DEVICE_ID, "subsys_device_id" },
	{ RIVET_IOC_A_IO_CLASS, "io_class" },
	{ RIVET_IOC_A_IO_SUBCLASS, "io_subclass" },
	{ RIVET_IOC_A_PROTOCOL, "protocol" },
	{ RIVET_IOC_A_PROTOCOL_VERSION, "protocol_version" },
	{ RIVET_IOC_A_SEND_QUEUE_DEPTH, "send_queue_depth" },
	{ RIVET_IOC_A_RDMA_READ_DEPTH, "rdma_read_depth" },
	{ RIVET_IOC_A_SEND_SIZE, "send_size" },
	{ RIVET_IOC_A_RDMA_SIZE, "rdma_size" },
	{ RIVET_IOC_A_OP_CAP_MASK, "op_cap_mask" },
	{}
};

char *services_text(struct json_object *services)
{
	char *text = NULL, *longer;
	struct json_object *service;

	for_each_row(service, services) {
		longer = textf("%s%s%s=%s", text ?: "", text ? " " : "", text_at(service, "name"),
			       text_at(service, "id"));
		free(text);
		text = longer;
	}
	return text ?: textf("-");
}

static char *owner_text(struct json_object *kernel)
{
	return textf("%s", json_object_get_boolean(kernel) ? "module" : "admin");
}

static int run_list(const struct args *args)
{
	static const struct field unit_fields[] = { { RIVET_UNIT_A_CHANGE_ID, "change_id" }, {} };
	static const struct column columns[] = {
		{ "DEVICE", "device" }, { "SLOT", "slot", true }, { "GUID", "guid" },
		{ "OWNER", "kernel", false, owner_text }, { "ID", "id" },
		{ "SERVICES", "services", false, services_text }, {}
	};
	struct json_object *units = family_dump(RIVET_NL_UNITS, RIVET_UNIT_OP_LIST, args->device,
						unit_fields);
	struct json_object *rows = family_dump(RIVET_NL_UNITS, RIVET_UNIT_OP_CONTROLLERS,
					       args->device, controller_fields);
	struct json_object *row, *unit;

	for_each_row(row, rows)
		for_each_row(unit, units)
			if (text_is(unit, "device", text_at(row, "device")))
				copy_value(row, "change_id", unit, "change_id");
	print_listing(args, rows, columns);
	json_object_put(units);
	return 0;
}

/* Parses a GUID: a number, or 16 hex digits with or without colons, as other tools print. */
static uint64_t parse_guid(const char *text)
{
	char digits[sizeof("0x0123456789abcdef")] = "0x";
	size_t count = 2;
	const char *c;

	if (!text)
		fail_usage("--guid is missing");
	for (c = text; *c && strchr("0123456789abcdefABCDEF:", *c); c++) {
		if (*c != ':' && count++ < sizeof(digits) - 1)
			digits[count - 1] = *c;
	}
	return parse_number("--guid", !*c && count == sizeof(digits) - 1 ? digits : text,
			    UINT64_MAX);
}

static void put_service(struct nlmsghdr *request, const char *text)
{
	const char *equals = strrchr(text, '=');
	struct nlattr *entry;
	char *name;

	if (!equals || equals == text || equals - text > MAX_NAME)
		fail_usage("--service takes NAME=ID, with a name of 1 to %d bytes, not '%s'",
			   MAX_NAME, text);

	name = allocated(strndup(text, equals - text));
	entry = mnl_attr_nest_start(request, RIVET_LIST_A_ENTRY);
	mnl_attr_put_strz(request, RIVET_ENTRY_A_NAME, name);
	mnl_attr_put_u64(request, RIVET_ENTRY_A_VALUE,
			 parse_number("a service's id", equals + 1, UINT64_MAX));
	mnl_attr_nest_end(request, entry);
	free(name);
}

static void put_services(struct nlmsghdr *request, const struct args *args)
{
	struct nlattr *list = mnl_attr_nest_start(request, RIVET_IOC_A_SERVICES);
	int count = 0;

	for (const struct setting *s = args->settings; s->name; s++) {
		if (strcmp(s->name, "service"))
			continue;
		if (++count > MAX_SERVICES)
			fail_usage("a controller has at most %d services", MAX_SERVICES);
		put_service(request, s->value);
	}
	mnl_attr_nest_end(request, list);
}

/* Adds a numeric field if its option was given. The key "io_class" has the option --io-class. */
static void put_number(struct nlmsghdr *request, const struct field *field,
		       const struct args *args)
{
	/*
	 * The width of each field, from RIVET_IOC_A_VENDOR_ID on. The kernel checks the widths
	 * too, but its message does not say which field is too large.
	 */
	static const uint8_t bits[] = { 24, 32, 16, 24, 32, 16, 16, 16, 16, 16, 8, 32, 32, 8 };
	uint64_t most = (1ULL << bits[field->type - RIVET_IOC_A_VENDOR_ID]) - 1;
	char *option = textf("--%s", field->key), *c;
	const char *value;

	while ((c = strchr(option, '_')))
		*c = '-';
	value = setting_of(args, option + 2);
	if (value)
		mnl_attr_put_u32(request, field->type, parse_number(option, value, most));
	free(option);
}

static int change(const struct args *args, enum rivet_unit_op op)
{
	static const struct name advice[] = {
		{ EEXIST, "Choose another GUID, or use 'rivet ioc update'" },
		{ ENOSPC, "Free one with 'rivet ioc del'" },
		{ EBUSY, "Only that module can alter it" }, {}
	};
	uint64_t guid = parse_guid(setting_of(args, "guid"));
	const char *id = setting_of(args, "id");
	struct nlmsghdr *request;
	struct nlattr *data;

	if (id && strlen(id) > MAX_ID)
		fail_usage("--id has %zu bytes, and the most is %d", strlen(id), MAX_ID);
	if (setting_of(args, "service") && setting_of(args, "no-services"))
		fail_usage("choose one of --service and --no-services");

	request = family_request(RIVET_NL_CMD_CHANGE, RIVET_NL_UNITS, op, args->device);
	data = mnl_attr_nest_start(request, RIVET_NL_A_DATA);
	mnl_attr_put_u64(request, RIVET_IOC_A_GUID, guid);
	if (id)
		mnl_attr_put_strz(request, RIVET_IOC_A_ID, id);
	if (setting_of(args, "service") || setting_of(args, "no-services"))
		put_services(request, args);
	for (const struct field *field = controller_fields; field->key; field++)
		if (field->type >= RIVET_IOC_A_VENDOR_ID)
			put_number(request, field, args);
	mnl_attr_nest_end(request, data);

	family_change(request, args->device, advice);
	return 0;
}

static int run_add(const struct args *args)
{
	return change(args, RIVET_UNIT_OP_ADD);
}

static int run_update(const struct args *args)
{
	return change(args, RIVET_UNIT_OP_UPDATE);
}

static int run_del(const struct args *args)
{
	return change(args, RIVET_UNIT_OP_DELETE);
}

const struct command ioc_list_command = {
	.name = "ioc list",
	.summary = "the I/O controllers that devices offer",
	.help = "[DEV] [--json]\n\n"
		"Lists the controllers of each device's I/O unit. The JSON has whole profiles.\n\n"
		"Examples:\n"
		"  rivet ioc list rivet0\n",
	.options = "",
	.most_words = 1,
	.run = run_list,
};

const struct command ioc_add_command = {
	.name = "ioc add",
	.summary = "offer an I/O controller",
	.help = "DEV --guid G [--id TEXT] [--service NAME=ID]... [FIELDS]\n\n"
		"Adds a controller to the device's I/O unit, which has 16 slots. Needs root.\n\n"
		PROFILE_HELP
		"Examples:\n"
		"  rivet ioc add rivet0 --guid 0x1234 --id 'disk shelf' --service SRP.T10:1=0x1234\n",
	.options = PROFILE_OPTIONS,
	.least_words = 1,
	.most_words = 1,
	.run = run_add,
};

const struct command ioc_update_command = {
	.name = "ioc update",
	.summary = "change an I/O controller",
	.help = "DEV --guid G [--id TEXT] [--service NAME=ID... | --no-services] [FIELDS]\n\n"
		"Changes what is named, and keeps the rest. Any --service replaces all of the\n"
		"old ones. Needs root.\n\n"
		PROFILE_HELP
		"Examples:\n"
		"  rivet ioc update rivet0 --guid 0x1234 --id 'spare shelf' --no-services\n",
	.options = PROFILE_OPTIONS "no-services ",
	.least_words = 1,
	.most_words = 1,
	.run = run_update,
};

const struct command ioc_del_command = {
	.name = "ioc del",
	.summary = "remove an I/O controller",
	.help = "DEV --guid G\n\n"
		"Removes a controller that 'rivet ioc add' made. Needs root.\n\n"
		"Examples:\n"
		"  rivet ioc del rivet0 --guid 0x1234\n",
	.options = "guid= ",
	.least_words = 1,
	.most_words = 1,
	.run = run_del,
};
