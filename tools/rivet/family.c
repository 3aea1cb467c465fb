// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Requests to rivet's generic netlink family. */
#include <errno.h>
#include <linux/genetlink.h>
#include <rdma/rivet-netlink.h>
#include <string.h>

#include "netlink.h"
#include "text.h"

struct dump {
	struct json_object *rows;
	const struct field *fields;
};

static const struct field incident_fields[] = {
	{ RIVET_INCIDENT_A_REASON, "reason", FIELD_TEXT },
	{ RIVET_INCIDENT_A_DETAIL, "detail" },
	{ RIVET_INCIDENT_A_PLACE, "place", FIELD_TEXT },
	{ RIVET_INCIDENT_A_INCOMING, "incoming", FIELD_FLAG },
	{ RIVET_INCIDENT_A_OPERATION, "operation", FIELD_TEXT },
	{ RIVET_INCIDENT_A_LENGTH, "length" },
	{ RIVET_INCIDENT_A_PSN, "psn" },
	{ RIVET_INCIDENT_A_STATUS, "status", FIELD_NAMED, status_names },
	{ RIVET_INCIDENT_A_AGE_NS, "age_ns" },
	{ RIVET_INCIDENT_A_TIME_NS, "time_ns" },
	{ RIVET_INCIDENT_A_SERIAL, "serial" },
	{ RIVET_INCIDENT_A_SWITCH_LID, "switch_lid" },
	{}
};

static const struct field connection_fields[] = {
	{ RIVET_CONN_A_PORT, "port_num" },
	{ RIVET_CONN_A_QPN, "qp_num" },
	{ RIVET_CONN_A_TYPE, "qp_type", FIELD_NAMED, qp_type_names },
	{ RIVET_CONN_A_STATE, "state", FIELD_NAMED, qp_state_names },
	{ RIVET_CONN_A_PID, "pid" },
	{ RIVET_CONN_A_OWNER, "owner", FIELD_TEXT },
	{ RIVET_CONN_A_IFNAME, "netdev", FIELD_TEXT },
	{ RIVET_CONN_A_SRC_GID, "src_addr", FIELD_GID },
	{ RIVET_CONN_A_DST_GID, "dst_addr", FIELD_GID },
	{ RIVET_CONN_A_DST_LID, "dst_lid" },
	{ RIVET_CONN_A_PEER_QPN, "peer_qp_num" },
	{ RIVET_CONN_A_TRANSPORT, "transport", FIELD_TEXT },
	{ RIVET_CONN_A_SQ_FILL, "sq_fill" },
	{ RIVET_CONN_A_RQ_FILL, "rq_fill" },
	{ RIVET_CONN_A_COUNTERS, "counters", FIELD_COUNTERS },
	{ RIVET_CONN_A_WAITING_FOR, "waiting_for", FIELD_TEXT },
	{ RIVET_CONN_A_ENDLESS, "endless", FIELD_FLAG },
	{ RIVET_CONN_A_REFUSAL, "refusal", FIELD_NEST, .fields = incident_fields },
	{ RIVET_CONN_A_FAILURE, "failure", FIELD_NEST, .fields = incident_fields },
	{}
};

static const struct name finding_names[] = {
	{ RIVET_FINDING_REFUSED, "refused" }, { RIVET_FINDING_INJECTED, "injected" },
	{ RIVET_FINDING_UNCONNECTED, "unconnected" }, { RIVET_FINDING_STALLED, "stalled" },
	{ RIVET_FINDING_FAILED, "failed" }, { RIVET_FINDING_LOSING, "losing" },
	{ RIVET_FINDING_CONNECTED, "connected" }, {}
};

/* A finding has these in addition to the fields of a connection. */
static const struct field finding_fields[] = {
	{ RIVET_CONN_A_FINDING, "finding", FIELD_NAMED, finding_names },
	{ RIVET_CONN_A_AGE_NS, "age_ns" },
	{ RIVET_CONN_A_TIME_NS, "time_ns" },
	{ RIVET_CONN_A_TIMES, "times" },
	{ RIVET_CONN_A_CALL, "call", FIELD_TEXT },
	{ RIVET_CONN_A_ERRNO, "errno", FIELD_ERRNO },
	{ RIVET_CONN_A_TEXT, "cause", FIELD_TEXT },
	{ RIVET_CONN_A_RULE, "rule" },
	{ RIVET_CONN_A_CM_PORT, "cm_port" },
	{ RIVET_CONN_A_REJECT_REASON, "reject_reason" },
	{ RIVET_CONN_A_WAITED_NS, "waited_ns" },
	{}
};

void read_finding(struct json_object *row, const struct nlattr *nest)
{
	read_fields(row, connection_fields, nest);
	read_fields(row, finding_fields, nest);
}

static struct nlmsghdr *generic_request(uint16_t family, uint8_t cmd, uint16_t flags)
{
	struct nlmsghdr *request = netlink_request(family, flags);
	struct genlmsghdr *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

	header->cmd = cmd;
	header->version = RIVET_NL_VERSION;
	return request;
}

static int take_id(const struct nlmsghdr *message, void *id)
{
	const struct nlattr *attr = find_in_message(message, GENL_HDRLEN, CTRL_ATTR_FAMILY_ID);

	if (attr)
		*(uint16_t *)id = mnl_attr_get_u16(attr);
	return MNL_CB_OK;
}

/* Looks up the family's ID for every request, because reloading the module changes it. */
static uint16_t family_id(void)
{
	struct nlmsghdr *request = generic_request(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, NLM_F_ACK);
	struct refusal refusal;
	uint16_t id = 0;

	mnl_attr_put_strz(request, CTRL_ATTR_FAMILY_NAME, RIVET_NL_FAMILY);
	if (netlink_exchange(NETLINK_GENERIC, request, take_id, &id, &refusal))
		return id;
	if (refusal.error == ENOENT)
		fail("the rivet module is not loaded. Load it with 'modprobe rivet'.");
	fail("cannot find rivet's netlink family: %s", refusal.reason);
}

static __noreturn void fail_no_device(const char *device)
{
	fail("there is no rivet device '%s'. 'rdma link' lists devices, and %s makes one.",
	     device, "'rivet up' or 'rdma link add'");
}

void family_fail(const struct refusal *refusal, const char *device, const struct name *advice)
{
	if (refusal->error == ENODEV && device)
		fail_no_device(device);
	if (refusal->error == EPERM)
		fail("%s. Run the command as root.", refusal->reason);
	for (; advice && advice->text; advice++)
		if (refusal->error == (int)advice->number)
			fail("%s. %s.", refusal->reason, advice->text);
	fail("%s.", refusal->reason);
}

/* Starts a request to rivet's family. For a dump of all devices, @device is NULL. */
struct nlmsghdr *family_request(uint8_t cmd, uint32_t client, uint32_t op, const char *device)
{
	struct nlmsghdr *request;

	if (device && (!*device || strlen(device) > MAX_DEVICE_NAME))
		fail_no_device(device);

	request = generic_request(family_id(), cmd,
				  cmd == RIVET_NL_CMD_DUMP ? NLM_F_DUMP : NLM_F_ACK);
	mnl_attr_put_u32(request, RIVET_NL_A_CLIENT, client);
	mnl_attr_put_u32(request, RIVET_NL_A_OP, op);
	if (device)
		mnl_attr_put_strz(request, RIVET_NL_A_DEVICE, device);
	return request;
}

/*
 * Sends a change, and exits if the kernel refuses it. @advice is NULL, or maps errnos to
 * hints for the user. Returns the cookie of the extended ack, such as the ID of a new
 * fault rule.
 */
uint64_t family_change(struct nlmsghdr *request, const char *device, const struct name *advice)
{
	struct refusal refusal;

	if (!netlink_exchange(NETLINK_GENERIC, request, NULL, NULL, &refusal))
		family_fail(&refusal, device, advice);
	return refusal.cookie;
}

static int take_record(const struct nlmsghdr *message, void *data)
{
	static const struct field device = { RIVET_NL_A_DEVICE, "device", FIELD_TEXT };
	const struct nlattr *name = find_in_message(message, GENL_HDRLEN, device.type);
	const struct nlattr *nest = find_in_message(message, GENL_HDRLEN, RIVET_NL_A_DATA);
	struct dump *dump = data;
	struct json_object *row = new_row(dump->rows);

	json_object_object_add(row, device.key, field_value(&device, name));
	if (dump->fields == finding_fields)
		read_finding(row, nest);
	else
		read_fields(row, dump->fields, nest);
	return MNL_CB_OK;
}

/* Runs a dump, and returns a row for each record, with the key "device" and then @fields. */
struct json_object *family_dump(uint32_t client, uint32_t op, const char *device,
				const struct field *fields)
{
	struct nlmsghdr *request = family_request(RIVET_NL_CMD_DUMP, client, op, device);
	struct dump dump = { allocated(json_object_new_array()), fields };
	struct refusal refusal;

	if (!netlink_exchange(NETLINK_GENERIC, request, take_record, &dump, &refusal))
		family_fail(&refusal, device, NULL);
	return dump.rows;
}

/* Whether the module has an optional client. It refuses any request to one that it lacks. */
bool family_is_built_with(uint32_t client)
{
	struct nlmsghdr *request = family_request(RIVET_NL_CMD_DUMP, client, UINT32_MAX, NULL);
	struct refusal refusal;

	return netlink_exchange(NETLINK_GENERIC, request, NULL, NULL, &refusal) ||
	       refusal.error != ENOPKG;
}

struct json_object *dump_ports(const char *device)
{
	static const struct field fields[] = {
		{ RIVET_COUNTERS_A_PORT, "port_num" },
		{ RIVET_COUNTERS_A_VALUES, "counters", FIELD_COUNTERS },
		{}
	};

	return family_dump(RIVET_NL_COUNTERS, RIVET_COUNTERS_OP_LIST, device, fields);
}

struct json_object *dump_connections(uint32_t op, const char *device)
{
	return family_dump(RIVET_NL_CONNECTIONS, op, device,
			   op == RIVET_CONN_OP_JOURNAL ? finding_fields : connection_fields);
}
