// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * rivet cm: lists rdma_cm ids. A row joins the RDMA core's record of an id, the driver
 * attributes that rivet adds to it, and the state and counters of its QP.
 */
#include <errno.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rdma_user_cm.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>

#include "netlink.h"
#include "text.h"

struct listing {
	struct json_object *rows;
	struct json_object *device;
	struct json_object *qps;	/* an index of the QPs, by device and QP number */
};

static const struct name port_spaces[] = {
	{ RDMA_PS_IPOIB, "IPOIB" }, { RDMA_PS_IB, "IB" }, { RDMA_PS_TCP, "TCP" },
	{ RDMA_PS_UDP, "UDP" }, {}
};

static const struct name cm_states[] = {
	{ 0, "IDLE" }, { 1, "ADDR_QUERY" }, { 2, "ADDR_RESOLVED" }, { 3, "ROUTE_QUERY" },
	{ 4, "ROUTE_RESOLVED" }, { 5, "CONNECT" }, { 6, "DISCONNECT" }, { 7, "ADDR_BOUND" },
	{ 8, "LISTEN" }, { 9, "DEVICE_REMOVAL" }, { 10, "DESTROYING" },
	{ 11, "ADDRINFO_QUERY" }, { 12, "ADDRINFO_RESOLVED" }, {}
};

static const struct name node_types[] = { { 1, "CA" }, {} };

/*
 * Returns the driver attribute @name of an rdma_cm id, or 0. The core's nest of driver
 * attributes is a sequence of pairs: a name, and then its value.
 */
static uint64_t driver_number(const struct nlattr *id, const char *name)
{
	const struct nlattr *nest = find_in_nest(id, RDMA_NLDEV_ATTR_DRIVER), *attr;
	bool named = false;

	if (!nest)
		return 0;
	mnl_attr_for_each_nested(attr, nest) {
		if (mnl_attr_get_type(attr) == RDMA_NLDEV_ATTR_DRIVER_STRING)
			named = !strcmp(mnl_attr_get_str(attr), name);
		else if (named && mnl_attr_get_type(attr) == RDMA_NLDEV_ATTR_DRIVER_U32)
			return attr_number(attr);
	}
	return 0;
}

static void add_id(struct listing *listing, const struct nlattr *id)
{
	static const struct field fields[] = {
		{ RDMA_NLDEV_ATTR_RES_CM_IDN, "cm_id" },
		{ RDMA_NLDEV_ATTR_RES_PS, "port_space", FIELD_NAMED, port_spaces },
		{ RDMA_NLDEV_ATTR_RES_STATE, "cm_state", FIELD_NAMED, cm_states },
		{ RDMA_NLDEV_ATTR_RES_PID, "pid" },
		{ RDMA_NLDEV_ATTR_RES_KERN_NAME, "owner", FIELD_TEXT },
		{ RDMA_NLDEV_ATTR_RES_SRC_ADDR, "src_addr", FIELD_SOCKADDR },
		{ RDMA_NLDEV_ATTR_RES_DST_ADDR, "dst_addr", FIELD_SOCKADDR },
		{}
	};
	uint64_t qpn = attr_number(find_in_nest(id, RDMA_NLDEV_ATTR_RES_LQPN));
	struct json_object *qp = index_find(listing->qps, text_at(listing->device, "device"), qpn);
	struct json_object *row = new_row(listing->rows);

	copy_value(row, "device", listing->device, "device");
	read_fields(row, fields, id);
	if (value_at(row, "pid"))
		name_process(row);
	/*
	 * If the thread that made the id has exited, /proc has no name for it. Use the QP's
	 * owner.
	 */
	if (qp && !value_at(row, "owner")) {
		copy_value(row, "pid", qp, "pid");
		copy_value(row, "owner", qp, "owner");
	}
	set_number(row, "port_num", attr_number(find_in_nest(id, RDMA_NLDEV_ATTR_PORT_INDEX)));
	set_number(row, "bound_dev_if", driver_number(id, "bound_dev_if"));
	set_text(row, "node_type", name_of(node_types, driver_number(id, "node_type")));
	set_text(row, "qp_type", name_of(qp_type_names, driver_number(id, "qp_type")));
	set_number(row, "qp_num", qpn);
	copy_value(row, "qp_state", qp, "state");
	copy_value(row, "peer_qp_num", qp, "peer_qp_num");
	copy_value(row, "counters", qp, "counters");
}

static int take_ids(const struct nlmsghdr *message, void *listing)
{
	const struct nlattr *table = find_in_message(message, 0, RDMA_NLDEV_ATTR_RES_CM_ID), *id;

	if (table)
		mnl_attr_for_each_nested(id, table)
			add_id(listing, id);
	return MNL_CB_OK;
}

static void list_device(struct listing *listing)
{
	struct nlmsghdr *request = nldev_request(RDMA_NLDEV_CMD_RES_CM_ID_GET, NLM_F_DUMP);
	struct refusal refusal;

	mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, number_at(listing->device, "index"));
	/* EINVAL means that the device has just gone. */
	if (!netlink_exchange(NETLINK_RDMA, request, take_ids, listing, &refusal) &&
	    refusal.error != EINVAL)
		fail("cannot list the rdma_cm ids: %s", refusal.reason);
}

static struct json_object *indexed(struct json_object *rows, const char *number_key)
{
	struct json_object *index = index_rows(rows, "device", number_key);

	json_object_put(rows);
	return index;
}

static int run(const struct args *args)
{
	static const struct column columns[] = {
		{ "DEVICE", "device" }, { "STATE", "cm_state" }, { "SPACE", "port_space" },
		{ "LOCAL", "src_addr" }, { "PEER", "dst_addr" }, { "TYPE", "qp_type" },
		{ "QP", "qp_num", true }, { "TX_BYTES", "counters.tx_bytes", true },
		{ "RX_BYTES", "counters.rx_bytes", true }, { "ERRORS", "counters.errors", true },
		{ "PID", "pid", true }, { "OWNER", "owner" }, {}
	};
	struct json_object *ours = indexed(dump_ports(args->device), "port_num");
	struct json_object *devices = nldev_devices(), *device;
	struct listing listing = {
		.rows = allocated(json_object_new_array()),
		.qps = indexed(dump_connections(RIVET_CONN_OP_LIST, args->device), "qp_num"),
	};

	for_each_row(device, devices) {
		listing.device = device;
		if (index_find(ours, text_at(device, "device"), 1))
			list_device(&listing);
	}

	print_listing(args, listing.rows, columns);
	json_object_put(listing.qps);
	json_object_put(devices);
	json_object_put(ours);
	return 0;
}

const struct command cm_command = {
	.name = "cm",
	.summary = "rdma_cm connections and listeners",
	.help = "[DEV] [--json]\n\n"
		"Prints a row for each rdma_cm id on a rivet device. A listener on the\n"
		"wildcard address has an id on every device.\n\n"
		"Examples:\n"
		"  rivet cm\n"
		"  rivet cm rivet0 --json\n",
	.options = "",
	.most_words = 1,
	.run = run,
};
