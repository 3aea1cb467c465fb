// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Gives a new container what a Container Device Interface file cannot: a memory-lock limit, and
 * a GID in its network namespace. This is a createRuntime hook of the OCI runtime specification,
 * so it runs in the runtime's namespaces, and reads the container's state on standard input.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cdi.h"
#include "dummy.h"
#include "lock.h"
#include "netlink.h"
#include "sysfs.h"
#include "text.h"

static bool has_own_limit(const char *bundle)
{
	char *path = textf("%s/config.json", bundle);
	struct json_object *config = json_object_from_file(path), *limit;
	struct json_object *limits = value_at(config, "process.rlimits");
	bool found = false;

	if (json_object_is_type(limits, json_type_array))
		for_each_row(limit, limits)
			found |= text_is(limit, "type", "RLIMIT_MEMLOCK");
	json_object_put(config);
	free(path);
	return found;
}

/* An engine without root can raise the limit only as far as its user's hard limit. */
static void raise_memlock(pid_t pid)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	if (!prlimit(pid, RLIMIT_MEMLOCK, &limit, NULL))
		return;
	if (prlimit(pid, RLIMIT_MEMLOCK, NULL, &limit))
		fail("cannot read the container's memory-lock limit: %m");
	limit.rlim_cur = limit.rlim_max;
	if (prlimit(pid, RLIMIT_MEMLOCK, &limit, NULL))
		fail("cannot raise the container's memory-lock limit: %m");
}

/* Only on a netdev of its own can rivet choose addresses. */
static void give_gid(const char *device, pid_t pid)
{
	char *path = textf("/proc/%d/ns/net", pid);
	int netns = open(path, O_RDONLY | O_CLOEXEC);
	struct json_object *devices, *row;
	struct stat own, theirs;

	if (netns < 0 || fstat(netns, &theirs) || stat("/proc/self/ns/net", &own))
		fail("cannot open %s: %m", path);
	devices = nldev_devices();
	for_each_row(row, devices) {
		if (own.st_ino == theirs.st_ino || !text_is(row, "device", device))
			continue;
		nldev_find_netdev(row);
		if (!is_dummy_name(text_at(row, "netdev")))
			continue;
		if (access("/run", W_OK))
			fail("only the host's root can give containers a GID. Use --network host.");
		lock_out_other_runs();
		dummy_extend(text_at(row, "netdev"), device, netns);
	}
	json_object_put(devices);
	close(netns);
	free(path);
}

/* Returns the names of the nodes that a container gets for the device, with commas between. */
char *nodes_of(const char *device)
{
	char *verbs = find_node(device);
	char *mad = port_is_infiniband(device) ? find_mad_node(device) : NULL;
	char *nodes = textf("%s%s%s", verbs ?: "", mad ? "," : "", mad ?: "");

	free(mad);
	free(verbs);
	return nodes;
}

/* If the device has been made anew, the file's @nodes may be another adapter's by now. */
void prepare_container(const char *device, const char *nodes)
{
	struct json_object *state = json_object_from_fd(STDIN_FILENO);
	pid_t pid = json_object_get_int(value_at(state, "pid"));
	char *current = nodes_of(device);

	if (pid <= 0 || !text_at(state, "bundle"))
		fail_usage("--hook is for a container's runtime, which sends a container's state");
	if (strcmp(current, nodes))
		fail("%s no longer has %s. Run 'rivet cdi' again.", device, nodes);
	if (!has_own_limit(text_at(state, "bundle")))
		raise_memlock(pid);
	give_gid(device, pid);
	free(current);
	json_object_put(state);
}
