/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Which QPs are attached to which multicast groups. */
#ifndef RIVET_GROUPS_H
#define RIVET_GROUPS_H

#include "objects/port/gids.h"

/* The net_cookie of a member on InfiniBand. No network namespace has this cookie. */
#define RIVET_NO_NET 0

/*
 * One QP's membership of one multicast group. The data path looks members up in sections.
 * @attachments and @joined are under members_lock, and the other fields are constant.
 */
struct rivet_member {
	struct hlist_node node;
	union ib_gid group;
	u64 net_cookie;
	struct rivet_port *port;
	u32 qpn;
	u32 attachments;		/* a QP can attach again, with another LID */
	struct net_device *joined;	/* where the IP group was joined, or NULL */
};

int rivet_group_attach(struct rivet_port *port, u32 qpn, const union ib_gid *group,
		       struct rivet_nets nets, const struct rivet_limits *limits);
int rivet_group_detach(struct rivet_port *port, u32 qpn, const union ib_gid *group);
void rivet_groups_forget_netdev(struct net_device *ndev);

const struct rivet_member *rivet_group_next(const struct rivet_member *after,
					    u64 net_cookie, const void *group);

#endif
