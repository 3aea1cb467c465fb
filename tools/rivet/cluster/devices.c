// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The devices of a cluster: dumping them all, setting their links, and waiting for them. */
#include <unistd.h>

#include "clock.h"
#include "cluster/cluster.h"
#include "netdev.h"
#include "netns.h"
#include "text.h"

#define PAUSE_US 10000

/* Dumps devices with what they know of their clusters. It has the form of dump_connections(). */
struct json_object *dump_members(uint32_t __attribute__((unused)) op, const char *device)
{
	static const struct field host_fields[] = {
		{ RIVET_HOST_A_CLUSTER, "cluster" },
		{ RIVET_HOST_A_CUT_FROM, "cut_from" },
		{ RIVET_HOST_A_DELAY_NS, "delay_ns" },
		{ RIVET_HOST_A_LOSS, "loss" },
		{ RIVET_HOST_A_RATE, "rate" },
		{}
	};
	static const struct field fields[] = {
		{ RIVET_DEVICE_A_STATE, "state", FIELD_NAMED, port_state_names },
		{ RIVET_DEVICE_A_MTU, "mtu" },
		{ RIVET_DEVICE_A_HOST, "link", FIELD_NEST, .fields = host_fields },
		{}
	};

	return family_dump(RIVET_NL_DEVICES, RIVET_DEVICE_OP_LIST, device, fields);
}

/* Adds the rows of @dump for each of the host's devices that is among @members. */
static void dump_host(struct json_object *rows, const struct cluster *cluster, unsigned int host,
		      struct json_object *members, connection_dump_t *dump, uint32_t op)
{
	struct json_object *member, *found, *row;

	for (unsigned int device = 0; device < cluster->devices; device++) {
		struct label name = device_name(cluster, host, device);

		for_each_row(member, members)
			if (text_is(member, "device", name.text) &&
			    number_at(member, "link.cluster") == cluster->id)
				break;
		if (!member)
			continue;
		found = dump(op, name.text);
		for_each_row(row, found) {
			set_text(row, "host", host_name(host).text);
			json_object_array_add(rows, json_object_get(row));
		}
		json_object_put(found);
	}
}

/*
 * Joins the dumps of all devices that the hosts still have, and gives each row its "host". Where
 * the devices show from outside, that needs no privilege.
 */
struct json_object *dump_cluster(const struct cluster *cluster, connection_dump_t *dump,
				 uint32_t op)
{
	struct json_object *rows = allocated(json_object_new_array()), *members = NULL;
	bool enters = !netns_is_initial() || nldev_is_exclusive();

	for (unsigned int host = 1; host <= cluster->hosts; host++) {
		if (enters) {
			enter_host(cluster, host);
			json_object_put(members);
		}
		if (enters || !members)
			members = dump_members(0, NULL);
		dump_host(rows, cluster, host, members, dump, op);
	}
	if (enters)
		leave_hosts();
	json_object_put(members);
	return rows;
}

struct link_settings settings_in(struct json_object *member)
{
	return (struct link_settings){
		.cut_from = number_at(member, "link.cut_from"),
		.delay_ns = number_at(member, "link.delay_ns"),
		.loss = number_at(member, "link.loss"),
		.rate = number_at(member, "link.rate"),
	};
}

void set_link_settings(const char *device, const struct link_settings *link)
{
	struct nlmsghdr *request = family_request(RIVET_NL_CMD_CHANGE, RIVET_NL_DEVICES,
						  RIVET_DEVICE_OP_SET, device);
	struct nlattr *data = mnl_attr_nest_start(request, RIVET_NL_A_DATA);
	struct nlattr *host = mnl_attr_nest_start(request, RIVET_DEVICE_A_HOST);

	mnl_attr_put_u64(request, RIVET_HOST_A_CUT_FROM, link->cut_from);
	mnl_attr_put_u64(request, RIVET_HOST_A_DELAY_NS, link->delay_ns);
	mnl_attr_put_u32(request, RIVET_HOST_A_LOSS, link->loss);
	if (link->rate)
		mnl_attr_put_u64(request, RIVET_HOST_A_RATE, link->rate);
	mnl_attr_nest_end(request, host);
	mnl_attr_nest_end(request, data);
	family_change(request, device, NULL);
}

static bool await(bool (*holds)(const char *name), const char *name, bool wanted, double seconds)
{
	uint64_t deadline = clock_steady() + seconds * NS_PER_SECOND;

	while (holds(name) != wanted) {
		if (clock_steady() > deadline)
			return false;
		usleep(PAUSE_US);
	}
	return true;
}

static bool is_active(const char *device)
{
	struct json_object *rows = dump_members(0, device);
	bool active = text_is(json_object_array_get_idx(rows, 0), "state", "ACTIVE");

	json_object_put(rows);
	return active;
}

static bool has_carrier(const char *name)
{
	struct netdev netdev;

	return find_netdev(name, &netdev) && (netdev.flags & IFF_RUNNING);
}

/* These two return false if the time runs out. */
bool await_port(const char *device, bool active, double seconds)
{
	return await(is_active, device, active, seconds);
}

bool await_carrier(const char *netdev, double seconds)
{
	return await(has_carrier, netdev, true, seconds);
}
