// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Makes this process a program on one of a cluster's hosts. Besides that host's network it gets
 * private mounts, which show the host's name and its RDMA devices, and no others.
 *
 * libibverbs asks the RDMA core for all devices, and skips those whose node is not in
 * /dev/infiniband. libibumad and scripts look in sysfs.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "cluster/cluster.h"
#include "sysfs.h"
#include "text.h"

#define NODES "/dev/infiniband"

static void must_mount(const char *source, const char *target, const char *type,
		       unsigned long flags)
{
	if (mount(source, target, type, flags, type && !strcmp(type, "tmpfs") ? "mode=755" : NULL))
		fail("cannot mount on %s: %m", target);
}

/* sysfs shows the network namespace in which it was mounted. What was mounted below it stays. */
static void replace_sysfs(const struct cluster *cluster)
{
	static const char *const below[] = {
		"fs/cgroup", "fs/bpf", "kernel/config", "kernel/debug", "kernel/tracing",
	};
	struct label fresh = cluster_file(cluster, "sysfs");

	if (mkdir(fresh.text, 0755) && errno != EEXIST)
		fail("cannot make %s: %m", fresh.text);
	must_mount("sysfs", fresh.text, "sysfs", MS_NOSUID | MS_NODEV | MS_NOEXEC);
	for (size_t i = 0; i < ARRAY_SIZE(below); i++) {
		struct label old = labelf("/sys/%s", below[i]);

		if (!access(old.text, F_OK))
			must_mount(old.text, labelf("%s/%s", fresh.text, below[i]).text, NULL,
				   MS_BIND | MS_REC);
	}
	umount2("/sys", MNT_DETACH);
	must_mount(fresh.text, "/sys", NULL, MS_MOVE);
}

/* Whether a device was made in this network namespace, by the cluster or later by hand. */
static bool is_own(struct json_object *members, const char *device)
{
	struct json_object *member;

	for_each_row(member, members)
		if (text_is(member, "device", device))
			break;
	return member;
}

/* @numbers is such as "231:192". The modes are those of rdma-core's udev rules. */
static void make_node(const char *name, const char *numbers)
{
	bool for_all = !strncmp(name, "uverbs", strlen("uverbs")) || !strcmp(name, "rdma_cm");
	struct label path = labelf(NODES "/%s", name);
	unsigned int major, minor;

	if (sscanf(numbers, "%u:%u", &major, &minor) == 2 &&
	    (mknod(path.text, S_IFCHR, makedev(major, minor)) ||
	     chmod(path.text, for_all ? 0666 : 0600)))
		fail("cannot make %s: %m", path.text);
}

static void copy_version(const char *hidden, const char *folder)
{
	struct label path = labelf("%s/abi_version", folder);
	FILE *file = fopen(path.text, "we");

	if (!file || fprintf(file, "%s\n", read_line("%s/abi_version", hidden)) < 0 || fclose(file))
		fail("cannot write %s: %m", path.text);
}

/*
 * Covers a class in sysfs with a folder that has only the links of the host's devices. In a class
 * that @has_nodes, each entry names its device in a file, and gets its node.
 */
static void narrow_class(const char *class, bool has_nodes, struct json_object *members)
{
	struct label folder = labelf("/sys/class/%s", class), hidden;
	DIR *all = opendir(folder.text);
	struct dirent *entry;

	if (!all)
		return;
	hidden = labelf("/proc/self/fd/%d", dirfd(all));
	must_mount("tmpfs", folder.text, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC);
	if (has_nodes)
		copy_version(hidden.text, folder.text);

	while ((entry = readdir(all))) {
		const char *name = entry->d_name;
		const char *device = has_nodes ? read_line("%s/%s/ibdev", hidden.text, name) : name;
		char target[PATH_MAX] = "";

		if (!is_own(members, device))
			continue;
		if (readlinkat(dirfd(all), name, target, sizeof(target) - 1) < 0 ||
		    symlink(target, labelf("%s/%s", folder.text, name).text))
			fail("cannot show %s in %s: %m", name, folder.text);
		if (has_nodes)
			make_node(name, read_line("%s/%s/dev", hidden.text, name));
	}
	closedir(all);
}

static void narrow_devices(void)
{
	struct json_object *members = dump_members(0, NULL);

	if (mkdir(NODES, 0755) && errno != EEXIST)
		fail("cannot make %s: %m", NODES);
	must_mount("tmpfs", NODES, "tmpfs", MS_NOSUID | MS_NOEXEC);
	make_node("rdma_cm", read_line("/sys/class/misc/rdma_cm/dev"));
	narrow_class("infiniband", false, members);
	narrow_class("infiniband_verbs", true, members);
	narrow_class("infiniband_mad", true, members);
	json_object_put(members);
}

/*
 * UCX and NCCL take processes with one boot ID to share a machine, and would let them talk through
 * shared memory, past every partition. nscd would answer from the machine's own /etc/hosts.
 */
static void take_identity(const struct cluster *cluster, unsigned int host)
{
	struct label name = host_name(host);

	if (sethostname(name.text, strlen(name.text)))
		fail("cannot set the host name: %m");
	must_mount(host_file(cluster, host, "boot_id").text, "/proc/sys/kernel/random/boot_id",
		   NULL, MS_BIND);
	must_mount(cluster_file(cluster, "hosts").text, "/etc/hosts", NULL, MS_BIND);
	if (!access("/run/nscd", F_OK))
		must_mount("tmpfs", "/run/nscd", "tmpfs", 0);
}

void move_into_host(const struct cluster *cluster, unsigned int host)
{
	enter_host(cluster, host);
	if (unshare(CLONE_NEWNS | CLONE_NEWUTS))
		fail("cannot make the namespaces of a host: %m");
	must_mount(NULL, "/", NULL, MS_REC | MS_SLAVE);
	replace_sysfs(cluster);
	narrow_devices();
	take_identity(cluster, host);
}
