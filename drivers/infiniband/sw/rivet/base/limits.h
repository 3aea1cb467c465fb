/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A device's identity, and the limits that it has unless a model lowers them. */
#ifndef RIVET_LIMITS_H
#define RIVET_LIMITS_H

#include <linux/gfp.h>
#include <linux/sizes.h>

/* The vendor ID is a locally administered OUI, because the IEEE has assigned none to rivet. */
#define RIVET_VENDOR_ID		0x027276
#define RIVET_PART_ID		1

/* A model can lower most of these limits. <rdma/rivet-limits.h> lists what a model can set. */
#define RIVET_MAX_QP		262144
#define RIVET_MAX_WR		32768
#define RIVET_MAX_CQE		4194303
#define RIVET_MAX_CQ_PERIOD_US	4095
#define RIVET_MAX_SGE		32
#define RIVET_MAX_INLINE	1024
#define RIVET_MAX_RD_ATOMIC	128
#define RIVET_MAX_MESSAGE	SZ_2G
/*
 * The page sizes start at 4 KiB even if PAGE_SIZE is larger, because storage consumers
 * register memory in pages of 4 KiB.
 */
#define RIVET_PAGE_SIZES	GENMASK(31, 12)

/*
 * How many page faults, and how many prefetches, may be in progress for one on-demand
 * region. The same numbers limit the kernel workers that one user's regions may occupy.
 */
#define RIVET_MAX_USER_PAGE_FAULTS	128
#define RIVET_MAX_USER_PREFETCHES 32

/* The size of a RoCE port's GID table, and a port's total of multicast attachments. */
#define RIVET_MAX_GIDS		256
#define RIVET_CLUSTER_GIDS	16
#define RIVET_MAX_MCAST_ATTACH	8192

/*
 * For memory whose size a user chooses: it is charged to the caller's cgroup,
 * and asking for too much fails instead of waking the OOM killer.
 */
#define RIVET_GFP \
	(GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN | __GFP_RETRY_MAYFAIL)

#endif
