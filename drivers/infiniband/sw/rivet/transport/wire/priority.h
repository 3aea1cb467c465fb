/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The priority in the VLAN tag of a packet. */
#ifndef RIVET_PRIORITY_H
#define RIVET_PRIORITY_H

#include <linux/if_vlan.h>

#include "objects/port/gids.h"

/* The bits of a service level that are the priority. */
#define RIVET_SL_PRIORITY	0x7U

#ifdef CONFIG_NETFILTER_EGRESS

/*
 * Marks rivet's packets in the upper half of skb->priority, since qdiscs choose a band by the
 * lowest bits.
 */
#define RIVET_PRIORITY_MARK	(ROCE_V2_UDP_DPORT << 16)

int rivet_priority_serve(struct rivet_gid *gid);
int rivet_priority_init(void);
void rivet_priority_exit(void);

#else

/* Without egress hooks the VLAN's egress map turns the service level into the priority. */
#define RIVET_PRIORITY_MARK	0

static inline int rivet_priority_serve(struct rivet_gid *gid)
{
	gid->tagged = is_vlan_dev(gid->ndev);
	return 0;
}

static inline int rivet_priority_init(void)
{
	return 0;
}

static inline void rivet_priority_exit(void)
{
}

#endif

/* The skb->priority of a packet from @src. */
static inline u32 rivet_priority_of(const struct rivet_gid *src, u8 sl)
{
	return src->tagged ? RIVET_PRIORITY_MARK | (sl & RIVET_SL_PRIORITY) : 0;
}

#endif
