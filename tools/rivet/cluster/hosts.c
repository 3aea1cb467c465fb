// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The namespaces of a cluster's hosts, and the files that tell those hosts apart. A namespace is
 * mounted in the cluster's own folder. Its name for `ip netns` is a link to that mount, which
 * proves whose it is.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cluster/cluster.h"
#include "dummy.h"
#include "netns.h"
#include "sysfs.h"
#include "text.h"

/* The namespace in which the command was started. */
int outside_netns(void)
{
	static int outside = -1;

	if (outside < 0)
		outside = netns_current();
	return outside;
}

/* Returns the host's namespace, or -1 if it was never made or has been deleted. */
int open_host(const struct cluster *cluster, unsigned int host)
{
	int netns = open(host_file(cluster, host, "net").text, O_RDONLY | O_CLOEXEC);

	if (netns < 0 || is_netns(netns))
		return netns;
	close(netns);
	return -1;
}

void enter_host(const struct cluster *cluster, unsigned int host)
{
	int netns = open_host(cluster, host);

	if (netns < 0)
		fail("the namespace of %s is gone. 'rivet cluster down' removes the rest.",
		     host_name(host).text);
	outside_netns();
	netns_enter(netns);
	close(netns);
}

void leave_hosts(void)
{
	netns_enter(outside_netns());
}

static struct label public_name(const struct cluster *cluster, unsigned int host)
{
	return labelf(NETNS_FOLDER "/%s", netns_name(cluster, host).text);
}

void check_host_names(const struct cluster *cluster)
{
	struct stat about;

	for (unsigned int host = 1; host <= cluster->hosts; host++)
		if (!lstat(public_name(cluster, host).text, &about))
			fail("a network namespace is called %s already. Give the cluster a --name.",
			     netns_name(cluster, host).text);
}

static FILE *create(struct label path)
{
	FILE *file = fopen(path.text, "wxe");

	if (!file)
		fail("cannot make %s: %m", path.text);
	return file;
}

static void finish(FILE *file)
{
	if (ferror(file) | fclose(file))
		fail("cannot write in %s: %m", CLUSTERS_FOLDER);
}

static bool names_a_host(const struct cluster *cluster, const char *line)
{
	char *copy = textf("%.*s", (int)strcspn(line, "#"), line), *rest = copy, *word;
	bool found = false;

	while ((word = strsep(&rest, " \t\r\n")))
		for (unsigned int host = 1; host <= cluster->hosts; host++)
			found |= !strcasecmp(word, host_name(host).text);
	free(copy);
	return found;
}

/* The machine's own entries follow, except those that would give a host a second address. */
static void write_hosts_file(const struct cluster *cluster)
{
	FILE *file = create(cluster_file(cluster, "hosts")), *own = fopen("/etc/hosts", "re");
	char *line = NULL;
	size_t size = 0;

	for (unsigned int host = 1; host <= cluster->hosts; host++)
		for (unsigned int device = 0; device < cluster->devices; device++)
			fprintf(file, "%s\t%s%s\n", address_text(host_address(host, device)).text,
				host_name(host).text, device ? labelf("-%u", device).text : "");
	while (own && getline(&line, &size, own) > 0)
		if (!names_a_host(cluster, line))
			fputs(line, file);
	if (own)
		fclose(own);
	free(line);
	finish(file);
}

/* A kernel without IPv6 lacks that protocol's settings. */
static void set_sysctl(const char *name, const char *value)
{
	struct label path = labelf("/proc/sys/net/%s", name);
	int file = open(path.text, O_WRONLY | O_CLOEXEC);

	if (file < 0 && errno == ENOENT)
		return;
	if (file < 0 || write(file, value, strlen(value)) < 0)
		fail("cannot set %s: %m", path.text);
	close(file);
}

/*
 * A host's netdevs share one switch, so each must answer ARP only for its own address, and take
 * packets from the subnets of the others. The switch itself stays silent.
 */
static void configure(unsigned int host)
{
	set_sysctl("ipv6/conf/default/disable_ipv6", host == SWITCH ? "1" : "0");
	if (host == SWITCH)
		return;
	set_sysctl("ipv6/conf/default/accept_dad", "0");
	set_sysctl("ipv6/conf/default/router_solicitations", "0");
	set_sysctl("ipv4/conf/all/arp_ignore", "1");
	set_sysctl("ipv4/conf/all/arp_announce", "2");
	set_sysctl("ipv4/conf/all/rp_filter", "0");
	set_sysctl("ipv4/conf/default/rp_filter", "0");
	loopback_set_up();
}

static void make_host(const struct cluster *cluster, unsigned int host)
{
	struct label path = host_file(cluster, host, "net");
	FILE *boot_id = create(host_file(cluster, host, "boot_id"));

	fprintf(boot_id, "%s\n", read_line("/proc/sys/kernel/random/uuid"));
	finish(boot_id);

	finish(create(path));
	close(netns_enter_new());
	if (mount("/proc/self/ns/net", path.text, NULL, MS_BIND, NULL))
		fail("cannot mount a network namespace on %s: %m", path.text);
	configure(host);
	if (host != SWITCH && symlink(path.text, public_name(cluster, host).text))
		fail("cannot make %s: %m", public_name(cluster, host).text);
}

void make_hosts(const struct cluster *cluster)
{
	if (cluster->made_netns_folder && mkdir(NETNS_FOLDER, 0755) && errno != EEXIST)
		fail("cannot make %s: %m", NETNS_FOLDER);
	write_hosts_file(cluster);

	outside_netns();
	make_host(cluster, SWITCH);
	for (unsigned int host = 1; host <= cluster->hosts; host++)
		make_host(cluster, host);
	leave_hosts();
}

void remove_host_names(const struct cluster *cluster)
{
	for (unsigned int host = 1; host <= cluster->hosts; host++) {
		struct label name = public_name(cluster, host), target = {};

		if (readlink(name.text, target.text, sizeof(target.text) - 1) > 0 &&
		    !strcmp(target.text, host_file(cluster, host, "net").text) && unlink(name.text))
			fail("cannot remove %s: %m", name.text);
	}
	/* This fails if others have come to use the folder. */
	if (cluster->made_netns_folder)
		rmdir(NETNS_FOLDER);
}
