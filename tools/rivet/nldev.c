// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Requests to the RDMA core, about any driver's devices. */
#include <errno.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_netlink.h>
#include <stdlib.h>
#include <string.h>

#include "netlink.h"
#include "text.h"

struct nlmsghdr *nldev_request(uint16_t cmd, uint16_t flags)
{
	return netlink_request(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, cmd), flags);
}

static int take_device(const struct nlmsghdr *message, void *rows)
{
	static const struct field fields[] = {
		{ RDMA_NLDEV_ATTR_DEV_NAME, "device", FIELD_TEXT },
		{ RDMA_NLDEV_ATTR_DEV_INDEX, "index" },
		{ RDMA_NLDEV_ATTR_NODE_GUID, "guid", FIELD_HEX },
		{}
	};
	struct json_object *row = new_row(rows);

	for (const struct field *it = fields; it->key; it++)
		json_object_object_add(row, it->key,
				       field_value(it, find_in_message(message, 0, it->type)));
	return MNL_CB_OK;
}

/* Returns a row for each RDMA device, with the keys "device", "index" and "guid". */
struct json_object *nldev_devices(void)
{
	struct json_object *rows = allocated(json_object_new_array());
	struct refusal refusal;

	if (!netlink_exchange(NETLINK_RDMA, nldev_request(RDMA_NLDEV_CMD_GET, NLM_F_DUMP),
			      take_device, rows, &refusal))
		fail("cannot list RDMA devices: %s", refusal.reason);
	return rows;
}

static int take_counts(const struct nlmsghdr *message, void *rows)
{
	static const struct field device = { RDMA_NLDEV_ATTR_DEV_NAME, "device", FIELD_TEXT };
	static const struct field fields[] = {
		{ RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, "kind", FIELD_TEXT },
		{ RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, "count" },
		{}
	};
	const struct nlattr *summary = find_in_message(message, 0, RDMA_NLDEV_ATTR_RES_SUMMARY);
	const struct nlattr *name = find_in_message(message, 0, device.type), *entry;

	if (!summary)
		return MNL_CB_OK;
	mnl_attr_for_each_nested(entry, summary) {
		struct json_object *row = new_row(rows);

		json_object_object_add(row, device.key, field_value(&device, name));
		read_fields(row, fields, entry);
	}
	return MNL_CB_OK;
}

/* Returns what `rdma resource show` does, as rows with "device", "kind" and "count". */
struct json_object *nldev_object_counts(void)
{
	struct json_object *rows = allocated(json_object_new_array());
	struct refusal refusal;

	if (!netlink_exchange(NETLINK_RDMA, nldev_request(RDMA_NLDEV_CMD_RES_GET, NLM_F_DUMP),
			      take_counts, rows, &refusal))
		fail("cannot count the objects of RDMA devices: %s", refusal.reason);
	return rows;
}

static int take_netdev(const struct nlmsghdr *message, void *row)
{
	static const struct field name = { RDMA_NLDEV_ATTR_NDEV_NAME, "netdev", FIELD_TEXT };

	json_object_object_add(row, name.key,
			       field_value(&name, find_in_message(message, 0, name.type)));
	return MNL_CB_OK;
}

/* Adds "netdev" to a row from nldev_devices(), if the port has one in this network namespace. */
void nldev_find_netdev(struct json_object *device)
{
	struct nlmsghdr *request = nldev_request(RDMA_NLDEV_CMD_PORT_GET, NLM_F_ACK);
	struct refusal refusal;

	mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, number_at(device, "index"));
	mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_PORT_INDEX, 1);
	netlink_exchange(NETLINK_RDMA, request, take_netdev, device, &refusal);
}

struct question {
	uint16_t type;
	uint64_t answer;
};

static int take_answer(const struct nlmsghdr *message, void *data)
{
	struct question *question = data;
	const struct nlattr *attr = find_in_message(message, 0, question->type);

	if (attr)
		question->answer = attr_number(attr);
	return MNL_CB_OK;
}

/* Returns the number in the reply's attribute @type, or @otherwise if there is none. */
static uint64_t ask(struct nlmsghdr *request, uint16_t type, uint64_t otherwise)
{
	struct question question = { type, otherwise };
	struct refusal refusal;

	netlink_exchange(NETLINK_RDMA, request, take_answer, &question, &refusal);
	return question.answer;
}

/* Tests whether a row from nldev_devices() is a device of rxe. In doubt it answers yes. */
bool nldev_may_be_rxe(struct json_object *device)
{
	struct nlmsghdr *request = nldev_request(RDMA_NLDEV_CMD_GET_CHARDEV, NLM_F_ACK);

	mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, number_at(device, "index"));
	mnl_attr_put_strz(request, RDMA_NLDEV_ATTR_CHARDEV_TYPE, "uverbs");
	return ask(request, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, RDMA_DRIVER_RXE) == RDMA_DRIVER_RXE;
}

/* Tests for `rdma system set netns exclusive`, under which one namespace sees each device. */
bool nldev_is_exclusive(void)
{
	return !ask(nldev_request(RDMA_NLDEV_CMD_SYS_GET, NLM_F_ACK),
		    RDMA_NLDEV_SYS_ATTR_NETNS_MODE, true);
}

/* Reads /proc/PID/@name for the row's "pid" into @text, adds a NUL, and returns the length. */
static size_t read_proc(struct json_object *row, const char *name, char *text, size_t size)
{
	char *path = textf("/proc/%s/%s", text_at(row, "pid"), name);
	FILE *file = fopen(path, "re");
	size_t length = file ? fread(text, 1, size - 1, file) : 0;

	text[length] = '\0';
	if (file)
		fclose(file);
	free(path);
	return length;
}

/*
 * The RDMA core reports the ID of the thread that made an object, but the tool shows
 * processes. This replaces the row's "pid" by that of the thread's process, and adds its
 * name as "owner".
 */
void name_process(struct json_object *row)
{
	char text[512];
	const char *line;
	size_t length;

	read_proc(row, "status", text, sizeof(text));
	line = strstr(text, "\nTgid:");
	if (line)
		set_number(row, "pid", strtoul(strchr(line, ':') + 1, NULL, 10));

	length = read_proc(row, "comm", text, sizeof(text));
	if (length)
		json_object_object_add(row, "owner", text_value(text, length - 1));
}

/* Does what `rdma link add` does. */
bool nldev_add_link(const char *name, const char *type, const char *netdev,
		    struct refusal *refusal)
{
	struct nlmsghdr *request = nldev_request(RDMA_NLDEV_CMD_NEWLINK, NLM_F_ACK);

	mnl_attr_put_strz(request, RDMA_NLDEV_ATTR_DEV_NAME, name);
	mnl_attr_put_strz(request, RDMA_NLDEV_ATTR_LINK_TYPE, type);
	mnl_attr_put_strz(request, RDMA_NLDEV_ATTR_NDEV_NAME, netdev);
	return netlink_exchange(NETLINK_RDMA, request, NULL, NULL, refusal);
}

bool nldev_remove_link(struct json_object *device, struct refusal *refusal)
{
	struct nlmsghdr *request = nldev_request(RDMA_NLDEV_CMD_DELLINK, NLM_F_ACK);

	mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, number_at(device, "index"));
	return netlink_exchange(NETLINK_RDMA, request, NULL, NULL, refusal);
}

static __noreturn void fail_removal(struct json_object *device, const struct refusal *refusal)
{
	fail("cannot remove %s: %s.%s", text_at(device, "device"), strerror(refusal->error),
	     refusal->error == EPERM ? " Run the command as the host's root." : "");
}

void nldev_delete_link(struct json_object *device)
{
	struct refusal refusal;

	if (!nldev_remove_link(device, &refusal))
		fail_removal(device, &refusal);
}

/* A device that is gone already is no error. The core says EINVAL if it has gone just now. */
void nldev_delete_named(const char *name)
{
	struct json_object *devices = nldev_devices(), *device;
	struct refusal refusal;

	for_each_row(device, devices)
		if (text_is(device, "device", name) && !nldev_remove_link(device, &refusal) &&
		    refusal.error != EINVAL)
			fail_removal(device, &refusal);
	json_object_put(devices);
}
