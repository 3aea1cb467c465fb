// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * rivet ioc query: reads a peer's I/O unit with Device Management datagrams. The
 * responses come from the network and are untrusted.
 */
#include <arpa/inet.h>
#include <rdma/rivet-dm.h>

#include "gsi.h"
#include "ioc.h"
#include "netlink.h"
#include "sysfs.h"
#include "text.h"
#include "units.h"

#define CLASS_DEVICE_MGMT		0x06
#define STATUS_UNSUPPORTED_METHOD	0x0008
#define STATUS_UNSUPPORTED_ATTR		0x000c

/*
 * Reading a unit takes many datagrams. If its change ID differs afterwards, the responses
 * may be inconsistent, and the unit is read again, up to this many times in all.
 */
#define ATTEMPTS 4

union answer {
	uint8_t bytes[MAD_DATA_SIZE];
	struct rivet_dm_unit_info unit;
	struct rivet_dm_profile profile;
	struct rivet_dm_service services[RIVET_DM_SERVICES_PER_MAD];
};

static uint16_t get(struct gsi *gsi, enum rivet_dm_attr attr, uint32_t modifier,
		    union answer *answer)
{
	return gsi_get(gsi, CLASS_DEVICE_MGMT, attr, modifier, answer);
}

static uint16_t read_services(struct gsi *gsi, uint32_t slot, uint32_t count,
			      struct json_object *services)
{
	struct json_object *service;
	union answer answer;
	uint16_t status;

	for (uint32_t first = 0, last; first < count; first = last + 1) {
		last = first + RIVET_DM_SERVICES_PER_MAD - 1;
		last = last < count ? last : count - 1;
		status = get(gsi, RIVET_DM_SERVICES, slot << 16 | last << 8 | first, &answer);
		if (status)
			return status;

		for (uint32_t i = 0; i <= last - first; i++) {
			service = new_row(services);
			json_object_object_add(service, "name",
					       text_value(answer.services[i].name,
							  sizeof(answer.services[i].name)));
			set_hex(service, "id", be64toh(answer.services[i].id));
		}
	}
	return 0;
}

static uint16_t read_controller(struct gsi *gsi, uint32_t slot, struct json_object *row)
{
	union answer answer;
	const struct rivet_dm_profile *p = &answer.profile;
	uint16_t status = get(gsi, RIVET_DM_PROFILE, slot, &answer);

	if (status)
		return status;

	set_number(row, "slot", slot);
	set_hex(row, "guid", be64toh(p->guid));
	json_object_object_add(row, "id", text_value(p->id, sizeof(p->id)));
	json_object_object_add(row, "services", allocated(json_object_new_array()));
	set_number(row, "vendor_id", ntohl(p->vendor_id) >> RIVET_DM_VENDOR_SHIFT);
	set_number(row, "device_id", ntohl(p->device_id));
	set_number(row, "device_version", ntohs(p->device_version));
	set_number(row, "subsys_vendor_id", ntohl(p->subsys_vendor_id) >> RIVET_DM_VENDOR_SHIFT);
	set_number(row, "subsys_device_id", ntohl(p->subsys_device_id));
	set_number(row, "io_class", ntohs(p->io_class));
	set_number(row, "io_subclass", ntohs(p->io_subclass));
	set_number(row, "protocol", ntohs(p->protocol));
	set_number(row, "protocol_version", ntohs(p->protocol_version));
	set_number(row, "send_queue_depth", ntohs(p->send_queue_depth));
	set_number(row, "rdma_read_depth", p->rdma_read_depth);
	set_number(row, "send_size", ntohl(p->send_size));
	set_number(row, "rdma_size", ntohl(p->rdma_size));
	set_number(row, "op_cap_mask", p->op_cap_mask);
	return read_services(gsi, slot, p->num_services, value_at(row, "services"));
}

static uint16_t read_controllers(struct gsi *gsi, const struct rivet_dm_unit_info *unit,
				 struct json_object *rows)
{
	struct json_object *row;
	uint16_t status = 0;

	for (uint32_t i = 0; i < unit->max_controllers && !status; i++) {
		if ((unit->slots[i / 2] >> (i % 2 ? 0 : 4) & 0xf) != RIVET_DM_SLOT_USED)
			continue;
		row = new_row(rows);
		status = read_controller(gsi, i + 1, row);
		set_number(row, "change_id", ntohs(unit->change_id));
	}
	return status;
}

/* A port that does not support Device Management is treated as having no controllers. */
static struct rivet_dm_unit_info read_unit_info(struct gsi *gsi, const char *peer)
{
	union answer answer;
	uint16_t status = get(gsi, RIVET_DM_UNIT_INFO, 0, &answer);

	if (status == STATUS_UNSUPPORTED_METHOD || status == STATUS_UNSUPPORTED_ATTR)
		return (struct rivet_dm_unit_info){};
	if (status)
		fail("%s refused to describe its I/O unit, with the status %#06x.", peer, status);
	return answer.unit;
}

static struct json_object *read_unit(struct gsi *gsi, const char *peer)
{
	struct rivet_dm_unit_info before, after = read_unit_info(gsi, peer);

	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		struct json_object *rows = allocated(json_object_new_array());
		uint16_t status;

		before = after;
		status = read_controllers(gsi, &before, rows);
		after = read_unit_info(gsi, peer);
		if (before.change_id == after.change_id) {
			if (status)
				fail("%s refused to describe a controller, with the status %#06x.",
				     peer, status);
			return rows;
		}
		json_object_put(rows);
	}
	fail("the I/O unit at %s keeps changing. Ask again later.", peer);
}

static int run(const struct args *args)
{
	static const struct column columns[] = {
		{ "SLOT", "slot", true }, { "GUID", "guid" }, { "ID", "id" },
		{ "SERVICES", "services", false, services_text }, {}
	};
	union ibv_gid peer;
	struct gsi *gsi;

	if (port_is_infiniband(args->device))
		fail("%s is an InfiniBand adapter. 'ibsrpdm -v' lists its fabric's controllers.",
		     args->device);
	parse_gid(args->operand, &peer);
	gsi = gsi_open(args->device, &peer, args->operand);
	print_listing(args, read_unit(gsi, args->operand), columns);
	gsi_close(gsi);
	return 0;
}

const struct command ioc_query_command = {
	.name = "ioc query",
	.summary = "ask a port for its I/O controllers",
	.help = "DEV GID [--json]\n\n"
		"Sends Device Management requests from DEV to the port that has GID, which\n"
		"may be written as an IP address. Needs root.\n\n"
		"Examples:\n"
		"  rivet ioc query rivet0 192.0.2.7\n"
		"  rivet ioc query rivet0 fe80::5054:ff:fe12:3456 --json\n",
	.options = "",
	.least_words = 2,
	.most_words = 2,
	.run = run,
};
