// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Names the programs and modules that use a device, and so keep its model from changing. */
#include <rdma/rdma_netlink.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>

#include "model.h"
#include "text.h"

#define MOST_NAMED 8

/* The users are the keys of an object, so that each is named once. */
static void add_user(struct json_object *users, char *text)
{
	json_object_object_add(users, text, NULL);
	free(text);
}

static void add_program(struct json_object *users, const struct nlattr *context)
{
	uint64_t pid = attr_number(find_in_nest(context, RDMA_NLDEV_ATTR_RES_PID));
	struct json_object *row;

	if (!pid)
		return;
	row = allocated(json_object_new_object());
	set_number(row, "pid", pid);
	name_process(row);
	add_user(users, textf("%s (pid %s)", text_at(row, "owner") ?: "a program",
			      text_at(row, "pid")));
	json_object_put(row);
}

static int take_contexts(const struct nlmsghdr *message, void *users)
{
	const struct nlattr *table = find_in_message(message, 0, RDMA_NLDEV_ATTR_RES_CTX), *context;

	if (table)
		mnl_attr_for_each_nested(context, table)
			add_program(users, context);
	return MNL_CB_OK;
}

static void find_programs(struct json_object *users, const char *name)
{
	struct json_object *devices = nldev_devices(), *device;
	struct nlmsghdr *request;
	struct refusal refusal;

	for_each_row(device, devices) {
		if (!text_is(device, "device", name))
			continue;
		request = nldev_request(RDMA_NLDEV_CMD_RES_CTX_GET, NLM_F_DUMP);
		mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, number_at(device, "index"));
		netlink_exchange(NETLINK_RDMA, request, take_contexts, users, &refusal);
	}
	json_object_put(devices);
}

/*
 * Adds the kernel modules that have QPs on the device. The MAD layer and IPoIB are left
 * out: a model does not apply to their QPs, so those do not prevent a change of model.
 */
static void find_modules(struct json_object *users, const char *name)
{
	struct json_object *qps = dump_connections(RIVET_CONN_OP_LIST, name), *qp;

	for_each_row(qp, qps)
		if (!value_at(qp, "pid") && !text_is(qp, "owner", "ib_core") &&
		    !text_is(qp, "owner", "ib_ipoib"))
			add_user(users, textf("the kernel's %s", text_at(qp, "owner")));
	json_object_put(qps);
}

/* Returns a phrase that lists the device's users, for the caller to free. */
char *describe_users(const char *device)
{
	struct json_object *users = allocated(json_object_new_object());
	struct json_object_iter user;
	char *text = NULL;
	int count = 0;

	find_programs(users, device);
	find_modules(users, device);
	json_object_object_foreachC(users, user)
		if (++count <= MOST_NAMED)
			list_add(&text, "%s", user.key);
	if (count > MOST_NAMED)
		list_add(&text, "and %d more", count - MOST_NAMED);
	json_object_put(users);
	return text ?: textf("a program that has ended since, or is in another pid namespace");
}
