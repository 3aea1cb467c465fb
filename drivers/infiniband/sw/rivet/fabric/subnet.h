/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * An InfiniBand subnet: one switch, the adapters that are cabled to it, and all
 * that a subnet manager has written into them.
 *
 * Changes run under the subnet's lock. Sections read with READ_ONCE(), so a
 * segment can meet a table that is half written, as a packet can on hardware.
 */
#ifndef RIVET_SUBNET_H
#define RIVET_SUBNET_H

#include <linux/kfifo.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_smi.h>

#include "fabric/traps.h"
#include "manage/agents/performance.h"
#include "objects/port/av.h"
#include "objects/port/port.h"

/* Of an InfiniBand port, and of its fabric. */
#define RIVET_MAX_PKEYS		64
#define RIVET_MAX_GUIDS		8
#define RIVET_MAX_ADAPTERS	128
#define RIVET_MULTICAST_LIDS	1024

#define RIVET_PERMISSIVE_LID	0xffff
#define RIVET_FIRST_MULTICAST_LID 0xc000
#define RIVET_NO_SW_PORT		0xff

/* The switch has a port for each adapter, and port 0 for its agents. */
#define RIVET_SW_PORTS		(RIVET_MAX_ADAPTERS + 1)
#define RIVET_SW_PORT_MASKS	DIV_ROUND_UP(RIVET_SW_PORTS, 16)

#define RIVET_DATA_VLS		8
#define RIVET_ARBITER_ENTRIES	8
#define RIVET_INBOX_MADS	256

/* One end of a cable: an adapter's port, or one of the switch's. */
struct rivet_link_end {
	u8 state;			/* enum ib_port_state */
	u8 mtu;				/* enum ib_mtu */
	u8 data_vls;			/* how many carry data */
	bool filters_in;		/* by P_Key */
	bool filters_out;
	bool disabled;
	u16 pkeys[RIVET_MAX_PKEYS];

	/* Only kept: no packet ever waits for a VL, and no link has errors. */
	u8 down_default;
	u8 high_limit;
	u8 queue_life;
	u8 error_limits;
	struct ib_vl_weight_elem arbiter[2][RIVET_ARBITER_ENTRIES];

	atomic64_t counters[RIVET_PMA_COUNTERS];	/* but for what the port's counters have */
	u64 zeros[RIVET_PMA_COUNTERS];		/* their values at the last reset */
};

/* What has a LID: an adapter, or the switch's port 0. Found in sections. */
struct rivet_node {
	/* Constant. */
	struct rivet_subnet *subnet;
	struct rivet_port *port;	/* NULL for the switch, as is @ibdev */
	struct ib_device *ibdev;
	u8 sw_port;			/* the switch's port that leads to it */

	u8 lmc;
	u16 lid;
	u64 sl_to_vl;			/* four bits for each service level, from the top */
	struct rivet_link_end end;
	struct rivet_gid gids[RIVET_MAX_GUIDS];	/* an empty one has only the prefix */

	u32 capabilities;
	char description[IB_DEVICE_NODE_DESC_MAX];
	u16 sm_lid;
	u8 sm_sl;
	u8 subnet_timeout;

	__be64 mkey;
	u8 mkey_level;
	u16 lease_seconds;
	time64_t lease_end;		/* 0 unless the lease is running out */

	atomic_t violations[RIVET_KEYS];
	struct rivet_trap traps[RIVET_TRAP_KINDS];
};

/* A port of the switch. Port 0 leads to the switch's own node, by a cable that is always up. */
struct rivet_switch_port {
	struct rivet_node __rcu *node;
	struct rivet_link_end end;
	u64 sl_to_vl[RIVET_SW_PORTS];	/* by the port that a packet came in through */
};

/* A MAD that waits for the switch's agents. */
struct rivet_switch_mad {
	struct rivet_av back;
	u32 src_qpn;
	u16 pkey;			/* for the answer */
	u8 sw_port;			/* that it came in through */
	union {
		struct ib_mad mad;
		struct ib_smp smp;
	};
};

struct rivet_subnet {
	struct mutex lock;		/* changes to the nodes, the switch ports and the tables */
	struct rivet_node own;
	struct rivet_switch_port sw_ports[RIVET_SW_PORTS];

	u16 top_lid;
	u8 unicast[RIVET_FIRST_MULTICAST_LID];
	u16 multicast[RIVET_MULTICAST_LIDS][RIVET_SW_PORT_MASKS];
	u8 default_ports[3];		/* only kept, as is @lifetime */
	u8 lifetime;
	bool ports_changed;

	struct delayed_work work;	/* answers MADs, and sends traps */
	spinlock_t mad_lock;		/* @inbox, and every node's traps; bottom halves off */
	DECLARE_KFIFO(inbox, struct rivet_switch_mad, RIVET_INBOX_MADS);
	u32 last_trap_id;

	/* Under the lock of the list of subnets. */
	struct list_head entry;
	u32 adapters;
	char name[RIVET_MAX_FABRIC_NAME + 1];
};

static inline bool rivet_node_has_lid(const struct rivet_node *node, u16 lid)
{
	u16 base = READ_ONCE(node->lid);

	return base && !((base ^ lid) >> READ_ONCE(node->lmc));
}

/* The path bits of a vector, or of a LID that the node has. */
static inline u8 rivet_node_path_bits(const struct rivet_node *node, u16 bits)
{
	return bits & (BIT(READ_ONCE(node->lmc)) - 1);
}

/* Where the switch sends packets for @lid, or RIVET_NO_SW_PORT. */
static inline u8 rivet_subnet_out_port(const struct rivet_subnet *subnet, u16 lid)
{
	u8 sw_port;

	if (unlikely(lid > READ_ONCE(subnet->top_lid)))
		return RIVET_NO_SW_PORT;
	sw_port = READ_ONCE(subnet->unicast[lid]);
	return likely(sw_port < RIVET_SW_PORTS) ? sw_port : RIVET_NO_SW_PORT;
}

static inline bool rivet_subnet_floods(const struct rivet_subnet *subnet, u16 lid, u8 sw_port)
{
	u16 group = lid - RIVET_FIRST_MULTICAST_LID;

	return group < RIVET_MULTICAST_LIDS &&
	       (READ_ONCE(subnet->multicast[group][sw_port / 16]) & BIT(sw_port % 16));
}

/* What is cabled to a port of the switch, for the holder of the lock. */
static inline struct rivet_node *rivet_subnet_node(struct rivet_subnet *subnet, u8 sw_port)
{
	return rcu_dereference_protected(subnet->sw_ports[sw_port].node,
					 lockdep_is_held(&subnet->lock));
}

/* Has the switch look at its MADs and the traps. Any context may call it. */
static inline void rivet_subnet_kick(struct rivet_subnet *subnet)
{
	mod_delayed_work(system_long_wq, &subnet->work, 0);
}

static inline __be64 rivet_node_guid(const struct rivet_node *node)
{
	return node->gids[0].addr.global.interface_id;
}

static inline u16 rivet_node_violations(const struct rivet_node *node, enum rivet_key key)
{
	return atomic_read(&node->violations[key]);
}

static inline void rivet_end_count(struct rivet_link_end *end, enum rivet_pma_counter counter)
{
	atomic64_inc(&end->counters[counter]);
}

void rivet_subnet_init(struct rivet_subnet *subnet, __be64 guid);
void rivet_node_init(struct rivet_node *node, __be64 guid);
void rivet_switch_port_init(struct rivet_switch_port *sw_port);

int rivet_end_find_pkey(const struct rivet_link_end *end, u16 pkey);
const struct rivet_gid *rivet_node_find_gid(const struct rivet_node *node, const void *addr);
const void *rivet_fabric_peer_gid(const struct rivet_port *port, const struct rivet_av *av);

#endif
