// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet up and rivet down: make and remove a RoCE device, with a dummy netdev if needed. */
#include <errno.h>
#include <net/if.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>

#include "dummy.h"
#include "lock.h"
#include "model.h"
#include "modules.h"
#include "netdev.h"
#include "sysfs.h"
#include "text.h"

#define NAME_LETTERS	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

static struct json_object *find(struct json_object *rows, const char *key, const char *text)
{
	struct json_object *row;

	for_each_row(row, rows)
		if (text_is(row, key, text))
			break;
	return row;
}

/*
 * Returns a row for every RDMA device. Only rivet's devices have the key "ours", and they
 * have "netdev" if their netdev is in this network namespace.
 */
static struct json_object *list_devices(void)
{
	struct json_object *devices = nldev_devices(), *ours = dump_devices(NULL), *device;

	for_each_row(device, devices) {
		struct json_object *own = find(ours, "device", text_at(device, "device"));

		if (own) {
			set_number(device, "ours", true);
			copy_value(device, "added", own, "added");
			nldev_find_netdev(device);
		}
	}
	json_object_put(ours);
	return devices;
}

/*
 * Returns the rivet device that serves @netdev, or NULL. A VLAN is served by the device
 * of its underlying netdev, which has the VLAN's GIDs. If @netdev is NULL, any rivet
 * device in this network namespace will do.
 */
static struct json_object *find_serving(struct json_object *devices, const char *netdev)
{
	struct json_object *device = netdev ? find(devices, "netdev", netdev) : NULL;

	if (device)
		return device;
	for_each_row(device, devices)
		if (value_at(device, "netdev") &&
		    (!netdev || choose_gid(text_at(device, "device"), netdev).rank))
			break;
	return device;
}

static char *free_name(struct json_object *devices)
{
	for (unsigned int number = 0;; number++) {
		char *name = textf("rivet%u", number);

		if (!find(devices, "device", name))
			return name;
		free(name);
	}
}

static char *free_dummy(struct json_object *devices)
{
	for (unsigned int number = 0; number < MAX_DUMMIES; number++) {
		char *netdev = dummy_name(number);

		if (!find(devices, "netdev", netdev) && !dummy_address_is_taken(number))
			return netdev;
		free(netdev);
	}
	fail("all %d dummy netdevs are in use. Name a netdev of your own.", MAX_DUMMIES);
}

/*
 * Returns the existing device that matches @name and @netdev, or NULL if one must be
 * made. Exits if another device has that name or that netdev.
 */
static struct json_object *find_existing(struct json_object *devices, const char *name,
					 const char *netdev)
{
	struct json_object *serving = find_serving(devices, netdev), *named;

	if (!name)
		return serving;
	named = find(devices, "device", name);
	if (named && !value_at(named, "netdev"))
		fail("%s is %s. Remove it with 'rdma link delete', or choose another --name.", name,
		     value_at(named, "ours") ? "in another network namespace, or on a fabric" :
					       "another driver's device");
	if (netdev && named && named != serving)
		fail("%s is on %s. Remove it with 'rivet down', or choose another --name.", name,
		     text_at(named, "netdev"));
	if (netdev && serving && !named)
		fail("%s has the device %s, and takes only one. Remove that with 'rivet down %s'.",
		     netdev, text_at(serving, "device"), text_at(serving, "device"));
	return named;
}

static __noreturn void explain_refusal(const struct refusal *refusal, const char *name,
				       const char *netdev)
{
	const char *fix = "'dmesg' may say more";
	int err = refusal->error;

	if (err == EADDRINUSE && module_is_loaded("rdma_rxe"))
		fix = "Soft-RoCE has UDP port 4791: run 'modprobe -r rdma_rxe'";
	else if (err == EADDRINUSE)
		fix = "Stop the program that has UDP port 4791: 'ss -ulpn' names it";
	else if (err == EPERM)
		fix = "Run the command as the host's root";
	else if (err == ENFILE)
		fix = "Names are shared by all namespaces: choose another --name";
	fail("cannot make %s on %s: %s. %s.", name, netdev, refusal->reason, fix);
}

static void make_device(const char *name, const char *netdev, const struct model *model)
{
	struct refusal refusal;

	if (add_roce_device(name, netdev, model, 0, 0, &refusal))
		return;
	if (is_dummy_name(netdev))
		dummy_delete(netdev);
	explain_refusal(&refusal, name, netdev);
}

static void check_netdev(const char *name, struct netdev *found)
{
	if (!find_netdev(name, found))
		fail("there is no netdev '%s'. 'ip link' lists them; 'rivet up' alone needs none.",
		     name);
	if (found->flags & IFF_LOOPBACK)
		fail("%s cannot serve: rdma_cm connects to no loopback address. %s", name,
		     "Run 'rivet up' alone, and use the address that it prints in place of 127.0.0.1.");
	if (!is_dummy_name(found->name) && !(found->flags & IFF_UP))
		fail("%s is down. Bring it up with 'ip link set %s up'.", name, name);
}

static void report(const struct args *args, const char *name, const char *netdev)
{
	static const struct column columns[] = {
		{ "DEVICE", "device" }, { "NETDEV", "netdev" }, { "ADDRESS", "address" },
		{ "GID_INDEX", "gid_index", true }, {}
	};
	enum gid_rank wanted = is_dummy_name(netdev) ? GID_IPV4 : GID_NONE;
	struct gid_choice choice = await_gid(name, netdev, wanted);
	struct json_object *rows = allocated(json_object_new_array()), *row = new_row(rows);

	if (!port_is_active(name))
		fail("%s is there, but its port is down: %s is down or has no carrier.", name,
		     netdev);
	if (!choice.rank)
		fail("%s is there, but has no GID. Give %s an address with 'ip address add'.", name,
		     netdev);

	set_text(row, "device", name);
	set_text(row, "netdev", netdev);
	json_object_object_add(row, "address", gid_value(&choice.gid));
	set_number(row, "gid_index", choice.index);
	print_listing(args, rows, columns);
}

static int run_up(const struct args *args)
{
	const char *wanted = setting_of(args, "name"), *given = args->device;
	struct json_object *devices, *device;
	char *name, *netdev;
	struct netdev found;
	struct model model;

	if (wanted && (!*wanted || *wanted == '.' || strlen(wanted) > MAX_DEVICE_NAME ||
		       wanted[strspn(wanted, NAME_LETTERS)]))
		fail_usage("--name takes 1 to %d letters, digits, '_', '-' and '.', not '%s'",
			   MAX_DEVICE_NAME, wanted);
	choose_model(args, setting_of(args, "like"), &model);
	lock_out_other_runs();
	if (given) {
		check_netdev(given, &found);
		given = found.name;
	}
	require_module("rivet");
	require_module("ib_uverbs");
	require_module("rdma_ucm");

	devices = list_devices();
	device = find_existing(devices, wanted, given);
	if (device) {
		name = textf("%s", text_at(device, "device"));
		netdev = textf("%s", given ?: text_at(device, "netdev"));
	} else {
		name = wanted ? textf("%s", wanted) : free_name(devices);
		netdev = given ? textf("%s", given) : free_dummy(devices);
	}
	json_object_put(devices);

	if (is_dummy_name(netdev))
		dummy_set_up(netdev);
	if (!device)
		make_device(name, netdev, &model);
	else if (wants_model(args))
		set_model(name, &model);
	report(args, name, netdev);
	free(name);
	free(netdev);
	return 0;
}

/*
 * Tests whether `rivet down` should remove @device. @word is the device or netdev that
 * the user named; NULL means every device that `rivet up` made in this network namespace.
 */
static bool should_remove(struct json_object *device, const char *word)
{
	struct netdev netdev;

	if (!word)
		return value_at(device, "netdev") &&
		       json_object_get_boolean(value_at(device, "added"));
	if (!text_is(device, "device", word))
		return find_netdev(word, &netdev) && text_is(device, "netdev", netdev.name);
	if (!value_at(device, "ours"))
		fail("%s is another driver's device. 'rdma link delete' removes that.", word);
	return true;
}

/* Deletes each dummy netdev that has no device, even if `rdma link delete` or rmmod left it. */
static void delete_unused_dummies(struct json_object *devices)
{
	struct if_nameindex *netdevs = allocated(if_nameindex());

	for (struct if_nameindex *it = netdevs; it->if_name; it++)
		if (is_dummy_name(it->if_name) && !find(devices, "netdev", it->if_name))
			dummy_delete(it->if_name);
	if_freenameindex(netdevs);
}

static int run_down(const struct args *args)
{
	const char *word = setting_of(args, "name") ?: args->device;
	struct json_object *devices, *device;

	lock_out_other_runs();
	devices = module_is_loaded("rivet") ? list_devices() : allocated(json_object_new_array());
	for_each_row(device, devices) {
		if (should_remove(device, word)) {
			nldev_delete_link(device);
			set_text(device, "netdev", NULL);
		}
	}
	delete_unused_dummies(devices);
	json_object_put(devices);
	return 0;
}

const struct command up_command = {
	.name = "up",
	.summary = "make a device, and say which address and GID index to use",
	.help = "[NETDEV] [--name NAME] [--like MODEL] [--limit NAME=VALUE]... [--json]\n\n"
		"Loads the modules and makes a device on NETDEV. Without one it makes a dummy\n"
		"netdev with an address in 198.18.0.0/24, for programs on this host. A device\n"
		"that is there already is kept. Needs root.\n\n"
		"--like gives the device the limits and features of another adapter: one that\n"
		"'rivet models' lists, or a file with the output of 'ibv_devinfo -v'. --limit\n"
		"changes one value.\n\n"
		"Examples:\n"
		"  rivet up\n"
		"  rivet up eth0 --name rxe0\n"
		"  rivet up --like e810 --limit max_sge=2\n",
	.options = "name= like= limit= ",
	.most_words = 1,
	.run = run_up,
};

const struct command down_command = {
	.name = "down",
	.summary = "undo 'rivet up'",
	.help = "[DEV | NETDEV] [--name NAME]\n\n"
		"Removes the device that is named, or else all that 'rivet up' made in this\n"
		"network namespace, and their dummy netdevs. A device that is gone already is\n"
		"no error. The modules stay loaded. Needs root.\n\n"
		"Examples:\n"
		"  rivet down\n"
		"  rivet down rxe0\n",
	.options = "name= ",
	.most_words = 1,
	.run = run_down,
};
