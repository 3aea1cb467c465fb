// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * rivet cluster down. It may find any part missing, and takes a part for the cluster's only if
 * that part proves it. The record goes last, so the command can be interrupted and run again.
 */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "cluster/cluster.h"
#include "lock.h"
#include "modules.h"
#include "netns.h"

/* Returns false if the host has no namespace. */
static bool try_enter(const struct cluster *cluster, unsigned int host)
{
	int netns = open_host(cluster, host);

	if (netns < 0)
		return false;
	close(netns);
	enter_host(cluster, host);
	return true;
}

/* @spared is the name of a device to leave, or "". */
static void remove_devices_here(const struct cluster *cluster, const char *spared)
{
	struct json_object *members, *member;

	if (!module_is_loaded("rivet"))
		return;
	members = dump_members(0, NULL);
	for_each_row(member, members)
		if (number_at(member, "link.cluster") == cluster->id &&
		    !text_is(member, "device", spared))
			nldev_delete_named(text_at(member, "device"));
	json_object_put(members);
}

/*
 * The subnet manager's adapter goes after the others, which leave their multicast groups through
 * it. If somebody has unmounted a namespace, its adapter goes with its last process, and until
 * then it may show outside.
 */
static void remove_network(const struct cluster *cluster)
{
	struct label last = device_name(cluster, cluster->manager, 0);

	for (unsigned int host = 1; host <= cluster->hosts; host++)
		if (try_enter(cluster, host))
			remove_devices_here(cluster, last.text);
	leave_hosts();
	remove_devices_here(cluster, last.text);

	if (try_enter(cluster, cluster->manager)) {
		remove_devices_here(cluster, "");
		if (!cluster->infiniband)
			remove_ethernet();
	}
	leave_hosts();
	stop_opensm(cluster);
	remove_devices_here(cluster, "");
}

/* Unlinking a mount point also detaches it in the mount namespaces of the hosts' processes. */
static void remove_file(struct label path)
{
	while (!umount2(path.text, MNT_DETACH | UMOUNT_NOFOLLOW))
		;
	if (remove(path.text) && errno != ENOENT)
		fail("cannot remove %s: %m", path.text);
}

static void remove_folder(const struct cluster *cluster)
{
	DIR *folder = opendir(cluster_file(cluster, "").text);
	struct dirent *entry;

	if (folder) {
		while ((entry = readdir(folder)))
			if (*entry->d_name != '.' && strcmp(entry->d_name, STATE_FILE))
				remove_file(cluster_file(cluster, entry->d_name));
		closedir(folder);
		remove_file(cluster_file(cluster, STATE_FILE));
		remove_file(cluster_file(cluster, ""));
	}
	/* This fails while there are other clusters. */
	rmdir(CLUSTERS_FOLDER);
}

/* The caller has locked out other runs. Without a record, nothing but the folder was made. */
void remove_cluster(struct cluster *cluster)
{
	outside_netns();
	if (load_cluster(cluster)) {
		cluster->ready = false;
		store_cluster(cluster);
		remove_network(cluster);
		remove_host_names(cluster);
	}
	remove_folder(cluster);
}

static int run_down(const struct args *args)
{
	struct cluster cluster;

	name_cluster(&cluster, args);
	lock_out_other_runs();
	remove_cluster(&cluster);
	return 0;
}

const struct command cluster_down_command = {
	.name = "cluster down",
	.summary = "undo 'rivet cluster up'",
	.help = "[--name NAME]\n\n"
		"Removes the hosts, their devices and their network, also if 'rivet cluster up'\n"
		"was killed. Programs that still run there lose their devices. A cluster that\n"
		"is gone already is no error. The modules stay loaded. Needs root.\n\n"
		"Examples:\n"
		"  rivet cluster down\n",
	.options = "name= ",
	.run = run_down,
};
