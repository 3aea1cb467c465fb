/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Requests that make and change netdevs, in the caller's network namespace. */
#ifndef RIVET_RTNL_H
#define RIVET_RTNL_H

#include <linux/rtnetlink.h>
#include <netinet/in.h>

#include "netlink.h"

struct nlmsghdr *link_request(uint16_t type, uint16_t flags, const char *netdev, bool up);
struct nlattr *begin_kind(struct nlmsghdr *request, const char *kind);
bool add_address(const char *netdev, in_addr_t local, int bits, struct refusal *refusal);

/* These exit if the kernel refuses. @doing is such as "make a bridge". */
void rtnl_must(struct nlmsghdr *request, const char *doing);
void require_address(const char *netdev, in_addr_t local, int bits);

#endif
