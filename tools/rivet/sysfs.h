/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What sysfs says of a device. */
#ifndef RIVET_SYSFS_H
#define RIVET_SYSFS_H

#include <netinet/in.h>

#include "command.h"

/*
 * Kinds of GID, from the least to the most useful. Most programs expect IPv4, and a
 * link-local address cannot reach other links.
 */
enum gid_rank { GID_NONE, GID_LINK_LOCAL, GID_IPV6, GID_IPV4 };

struct gid_choice {
	enum gid_rank rank;
	int index;
	struct in6_addr gid;
};

__printf(1, 2) const char *read_line(const char *format, ...);
const char *port_state(const char *device);
bool port_is_active(const char *device);
bool port_is_infiniband(const char *device);
bool is_elsewhere(const char *device);
char *find_node(const char *device);
char *find_mad_node(const char *device);
bool port_has_address(const char *device, in_addr_t address);
struct gid_choice choose_gid(const char *device, const char *netdev);
struct gid_choice await_gid(const char *device, const char *netdev, enum gid_rank wanted);

#endif
