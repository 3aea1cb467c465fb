// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Makes a device of rivet and one of rxe, apart from all others, and removes them again. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "borrow.h"
#include "dummy.h"
#include "lock.h"
#include "netdev.h"
#include "netlink.h"
#include "netns.h"
#include "ports.h"
#include "provider.h"
#include "sysfs.h"
#include "testbed.h"
#include "text.h"
#include "worker.h"

/* 198.19.0.0/16, the half of RFC 2544's range for benchmarks that `rivet up` leaves alone. */
#define NETWORK		0xc6130000
#define HOST_MASK	0xffff

#define GID_WAIT	0.01
#define GID_WAITS	500

static struct testbeds beds;
static int home;		/* the network namespace in which the command was started */

static in_addr_t address_of(uint32_t tag)
{
	return htonl(NETWORK | (tag & HOST_MASK));
}

/*
 * Names the netdev after a random number, and returns that number. A pid would not do,
 * because the names of devices are shared by all pid namespaces.
 */
static uint32_t choose_tag(struct testbed *bed)
{
	struct in6_addr gid = { .s6_addr = { [10] = 0xff, [11] = 0xff } };
	uint32_t tag;

	do {
		if (getrandom(&tag, sizeof(tag), 0) != sizeof(tag))
			fail("cannot get a random number: %m");
		snprintf(bed->netdev, sizeof(bed->netdev), "bench%08x", tag);
		gid.s6_addr32[3] = address_of(tag);
		/* Given a netdev that exists, this looks at the addresses of all netdevs. */
	} while (if_nametoindex(bed->netdev) || netdev_has_address("lo", &gid));
	return tag;
}

static bool wait_for_gid(struct testbed *bed)
{
	for (int i = 0; i < GID_WAITS; i++) {
		struct gid_choice choice = choose_gid(bed->device, bed->netdev);

		bed->gid_index = choice.index;
		if (choice.rank == GID_IPV4 && port_is_active(bed->device))
			return true;
		worker_pause(GID_WAIT);
	}
	return false;
}

/* Returns NULL, or else what went wrong. */
static char *add_device(struct testbed *bed, const char *driver)
{
	char name[sizeof(bed->device)];
	struct refusal refusal;
	uint32_t tag;

	netns_enter(bed->netdev_netns);
	tag = choose_tag(bed);
	/* A prefix of 32 bits adds no route that could attract somebody else's packets. */
	if (!dummy_add(bed->netdev, address_of(tag), 32, &refusal))
		return textf("cannot make a dummy netdev: %s", refusal.reason);

	snprintf(name, sizeof(name), "%s_bench%08x", driver, tag);
	if (!nldev_add_link(name, driver, bed->netdev, &refusal))
		return textf("cannot make a device of %s: %s", driver, refusal.reason);
	memcpy(bed->device, name, sizeof(name));

	if (!wait_for_gid(bed))
		return textf("the port of %s did not come up with a GID", name);
	return NULL;
}

/* The device goes first, because the kernel would remove it only some time after its netdev. */
static bool remove_bed(struct testbed *bed)
{
	struct json_object *devices, *device;
	struct refusal refusal;
	bool gone = true;

	if (!*bed->netdev)
		return true;
	netns_enter(bed->netdev_netns);
	if (*bed->device) {
		devices = nldev_devices();
		for_each_row(device, devices)
			if (text_is(device, "device", bed->device))
				gone = nldev_remove_link(device, &refusal);
		json_object_put(devices);
	}
	if (!gone)
		remark("cannot remove %s: %s", bed->device, refusal.reason);
	if (!dummy_remove(bed->netdev, &refusal)) {
		remark("cannot delete the netdev %s: %s", bed->netdev, refusal.reason);
		gone = false;
	}
	*bed->device = '\0';
	*bed->netdev = '\0';
	return gone;
}

static void make_netns(struct testbed *bed)
{
	bed->netns = netns_enter_new();
	bed->netdev_netns = bed->netns;
	loopback_set_up();
}

static bool has_provider(const struct testbed *bed)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	bool found = device_named(list, bed->device);

	if (list)
		ibv_free_device_list(list);
	return found;
}

static void make_rivet_bed(struct testbed *bed)
{
	struct verbs_library library;
	struct provider provider;
	char *why;

	/* Without that parameter, loading dummy makes a netdev in the initial namespace. */
	why = borrow_module("ib_uverbs", NULL) ?: borrow_module("rivet", NULL) ?:
	      borrow_module("dummy", "numdummies=0");
	if (why)
		fail("%s.", why);
	if (nldev_is_exclusive())
		netns_mount_sysfs();
	why = add_device(bed, "rivet");
	if (why)
		fail("%s.", why);

	if (has_provider(bed))
		return;
	library = load_verbs(NULL);
	provider = examine_provider(&library);
	if (provider.path)
		fail("libibverbs does not find %s. 'rivet doctor' may say why.", bed->device);
	fail("libibverbs has no provider for rivet: %s. To fix it, %s.", provider.finding.cause,
	     provider.finding.fix);
}

/* Before Linux 7.1, rxe binds its port and finds its routes in the initial namespace. */
static bool rxe_knows_namespaces(void)
{
	struct utsname kernel;

	uname(&kernel);
	return strverscmp(kernel.release, "7.1") >= 0;
}

/* A rivet device whose netdev is down may not have the port now, but will need it. */
static bool port_is_wanted(void)
{
	struct json_object *devices = nldev_devices(), *ours = dump_devices(NULL), *device, *own;
	bool wanted = udp_port_is_taken(ROCE_PORT);

	for_each_row(device, devices) {
		nldev_find_netdev(device);
		for_each_row(own, ours)
			wanted |= value_at(device, "netdev") &&
				  text_is(own, "device", text_at(device, "device"));
	}
	json_object_put(ours);
	json_object_put(devices);
	return wanted;
}

/* Prepares for an rxe that knows no namespaces. Returns NULL, or else why that cannot be. */
static char *move_home(struct testbed *bed)
{
	static const char limit[] = "this kernel's rxe works only in the initial network namespace";

	netns_enter(home);
	if (!netns_is_initial())
		return textf("%s, and this is another", limit);
	if (!module_is_loaded("rdma_rxe") && port_is_wanted())
		return textf("%s, where a rivet device or a program needs UDP port %d", limit,
			     ROCE_PORT);
	bed->netdev_netns = home;
	/* Such an rxe may ask the kernel for a CRC, whose modules would then stay behind. */
	free(borrow_module("crypto-crc32", NULL));
	return NULL;
}

/* Returns NULL, or else why rxe cannot be measured. */
static char *make_rxe_bed(struct testbed *bed)
{
	char *why;

	if (nldev_is_exclusive())
		return textf("RDMA is in exclusive namespace mode, where rxe cannot be kept apart");
	/* rivet and rxe both need UDP port 4791, so each has a namespace of its own. */
	make_netns(bed);
	why = rxe_knows_namespaces() ? NULL : move_home(bed);
	why = why ?: borrow_module("rdma_rxe", NULL) ?: add_device(bed, "rxe");
	if (!why && !has_provider(bed))
		why = textf("libibverbs has no provider for rxe. Install ibverbs-providers");
	if (why)
		remove_bed(bed);
	return why;
}

/* Undoes make_testbeds(), or as much as that has done. Returns false if a device stays. */
bool remove_testbeds(void)
{
	bool rxe_gone = remove_bed(&beds.rxe), rivet_gone = remove_bed(&beds.rivet);

	return_modules();
	return rxe_gone && rivet_gone;
}

static void remove_at_exit(void)
{
	remove_testbeds();
}

/* Exits if rivet cannot be measured. Any exit from here on removes what has been made. */
const struct testbeds *make_testbeds(bool with_rxe)
{
	home = netns_current();
	make_netns(&beds.rivet);

	atexit(remove_at_exit);
	begin_borrowing();
	make_rivet_bed(&beds.rivet);
	beds.why_no_rxe = with_rxe ? make_rxe_bed(&beds.rxe) : textf("--no-rxe was given");
	let_other_runs_in();
	return &beds;
}
