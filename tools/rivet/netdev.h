/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The netdevs of the caller's network namespace. These functions do not use sysfs, which
 * may have been mounted in another namespace and then shows that one's netdevs.
 */
#ifndef RIVET_NETDEV_H
#define RIVET_NETDEV_H

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>

struct netdev {
	char name[IF_NAMESIZE];
	unsigned int flags;	/* IFF_* */
};

bool find_netdev(const char *name, struct netdev *found);
bool netdev_has_address(const char *name, const struct in6_addr *gid);

#endif
