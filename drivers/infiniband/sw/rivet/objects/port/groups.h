/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Which QPs are attached to which multicast groups. */
#ifndef RIVET_GROUPS_H
#define RIVET_GROUPS_H

#include "objects/port/gids.h"

/* In place of a namespace, for InfiniBand. No namespace has this cookie. */
#define RIVET_NO_NET 0

/* Found in sections. */
struct rivet_member {
	struct hlist_node node;
	union ib_gid group;
	u64 net_cookie;
	struct rivet_port *port;
	u32 qpn;
	u32 attachments;		/* a QP can attach again, with another LID */
	struct net_device *joined;	/* NULL once that netdev has gone */
};

int rivet_group_attach(struct rivet_port *port, u32 qpn, const union ib_gid *group,
		       struct rivet_nets nets, const struct rivet_limits *limits);
int rivet_group_detach(struct rivet_port *port, u32 qpn, const union ib_gid *group);
void rivet_groups_forget_netdev(struct net_device *ndev);

const struct rivet_member *rivet_group_next(const struct rivet_member *after,
					    u64 net_cookie, const void *group);

#endif
