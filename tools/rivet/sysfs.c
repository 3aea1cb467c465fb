// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads a device's port state, uverbs node and GID table from sysfs. */
#include <arpa/inet.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "netdev.h"
#include "sysfs.h"
#include "text.h"

#define PORT		"/sys/class/infiniband/%s/ports/1"
#define MAX_GIDS	256

#define GID_WAIT_US	10000
#define GID_WAITS	500

/* Returns the first line of a file, or "". The next call overwrites the returned buffer. */
const char *read_line(const char *format, ...)
{
	static char line[128];
	va_list values;
	FILE *file;
	char *path;

	va_start(values, format);
	path = vtextf(format, values);
	va_end(values);

	file = fopen(path, "re");
	if (!file || !fgets(line, sizeof(line), file))
		line[0] = '\0';
	line[strcspn(line, "\n")] = '\0';
	if (file)
		fclose(file);
	free(path);
	return line;
}

/* Returns a word such as "ACTIVE", or "" if the device is not visible. See read_line(). */
const char *port_state(const char *device)
{
	const char *line = read_line(PORT "/state", device);

	return line + strspn(line, "0123456789: ");
}

bool port_is_active(const char *device)
{
	return !strcmp(port_state(device), "ACTIVE");
}

bool port_is_infiniband(const char *device)
{
	return !strcmp(read_line(PORT "/link_layer", device), "InfiniBand");
}

/* Whether the device belongs to a cluster's host other than this network namespace. */
bool is_elsewhere(const char *device)
{
	unsigned long host = strtoul(read_line("/sys/class/infiniband/%s/host_netns", device), NULL,
				     10);
	struct stat own;

	return host && !stat("/proc/self/ns/net", &own) && own.st_ino != host;
}

static char *find_among(const char *pattern, const char *device)
{
	char *node = NULL;
	glob_t found = {};

	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && !node; i++)
		if (!strcmp(read_line("%s/ibdev", found.gl_pathv[i]), device))
			node = textf("%s", basename(found.gl_pathv[i]));
	globfree(&found);
	return node;
}

/* Returns the name of the device's node, such as "uverbs0", or NULL. */
char *find_node(const char *device)
{
	return find_among("/sys/class/infiniband_verbs/uverbs*", device);
}

/* The same for the node through which programs send MADs, such as "umad0". */
char *find_mad_node(const char *device)
{
	return find_among("/sys/class/infiniband_mad/umad*", device);
}

static bool read_gid(const char *device, int index, struct in6_addr *gid)
{
	return inet_pton(AF_INET6, read_line(PORT "/gids/%d", device, index), gid) == 1;
}

/* Looks at the GIDs of every network namespace. */
bool port_has_address(const char *device, in_addr_t address)
{
	struct in6_addr gid;

	for (int i = 0; i < MAX_GIDS; i++)
		if (read_gid(device, i, &gid) && IN6_IS_ADDR_V4MAPPED(&gid) &&
		    gid.s6_addr32[3] == address)
			return true;
	return false;
}

static enum gid_rank rank_of(const struct in6_addr *gid)
{
	if (IN6_IS_ADDR_UNSPECIFIED(gid))
		return GID_NONE;
	if (IN6_IS_ADDR_V4MAPPED(gid))
		return GID_IPV4;
	return IN6_IS_ADDR_LINKLOCAL(gid) ? GID_LINK_LOCAL : GID_IPV6;
}

/*
 * Returns the GID of the highest rank, and among equals the one with the lowest index. On
 * RoCE only addresses of this network namespace count. If @netdev is not NULL, only its
 * GIDs count.
 */
struct gid_choice choose_gid(const char *device, const char *netdev)
{
	struct gid_choice best = {};
	bool roce = !port_is_infiniband(device);
	struct in6_addr gid;
	const char *holder;

	for (int i = 0; i < MAX_GIDS && best.rank != GID_IPV4; i++) {
		if (!read_gid(device, i, &gid) || rank_of(&gid) <= best.rank)
			continue;
		holder = read_line(PORT "/gid_attrs/ndevs/%d", device, i);
		if ((!netdev || !strcmp(holder, netdev)) &&
		    (!roce || netdev_has_address(holder, &gid)))
			best = (struct gid_choice){ rank_of(&gid), i, gid };
	}
	return best;
}

/* The kernel adds the GID of a new address asynchronously. This gives up after some seconds. */
struct gid_choice await_gid(const char *device, const char *netdev, enum gid_rank wanted)
{
	struct gid_choice choice = choose_gid(device, netdev);

	for (int i = 0; i < GID_WAITS && choice.rank < wanted; i++) {
		usleep(GID_WAIT_US);
		choice = choose_gid(device, netdev);
	}
	return choice;
}
