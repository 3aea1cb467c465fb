/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * An InfiniBand subnet: one switch, the adapters that are cabled to it, and the tables that
 * a subnet manager has written into them.
 *
 * Unless a field says otherwise, it changes under the subnet's lock. Sections read the
 * tables with READ_ONCE() and no lock, so a segment can see a table that is partly updated,
 * as a packet can on hardware.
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

/* The limits of an InfiniBand port, and of a fabric. */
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
	u8 data_vls;			/* the number of operational data VLs */
	bool filters_in;		/* PartitionEnforcementInbound */
	bool filters_out;		/* PartitionEnforcementOutbound */
	bool disabled;			/* its physical state was set to Disabled */
	u16 pkeys[RIVET_MAX_PKEYS];

	/*
	 * These are stored only for the subnet manager to read back. They have no effect,
	 * because no packet ever waits for a VL, and no link has errors.
	 */
	u8 down_default;
	u8 high_limit;
	u8 queue_life;
	u8 error_limits;
	struct ib_vl_weight_elem arbiter[2][RIVET_ARBITER_ENTRIES];

	/* These need no lock. Data and packet totals come from the adapter's port->counters. */
	atomic64_t counters[RIVET_PMA_COUNTERS];
	u64 at_reset[RIVET_PMA_COUNTERS];	/* each counter's value at its last reset */
};

/*
 * A node is whatever has a LID: an adapter, or the switch's port 0. One that a section
 * finds stays valid until the section ends.
 */
struct rivet_node {
	/* Constant. */
	struct rivet_subnet *subnet;
	struct rivet_port *port;	/* NULL for the switch, as is @ibdev */
	struct ib_device *ibdev;
	u8 sw_port;			/* the switch's port that leads to it */

	u8 lmc;
	u16 lid;
	u64 sl_to_vl;			/* four bits for each SL, with SL 0 in the highest */
	struct rivet_link_end end;
	struct rivet_gid gids[RIVET_MAX_GUIDS];	/* an unused entry has a GUID of 0 */

	u32 capabilities;
	char description[IB_DEVICE_NODE_DESC_MAX];
	u16 sm_lid;
	u8 sm_sl;
	u8 subnet_timeout;

	__be64 mkey;
	u8 mkey_level;
	u16 lease_seconds;
	time64_t lease_end;		/* 0 unless the M_Key lease is counting down */

	atomic_t violations[RIVET_KEYS];		/* need no lock */
	struct rivet_trap traps[RIVET_TRAP_KINDS];	/* under the subnet's mad_lock */
};

/* A port of the switch. Port 0 leads to the switch's own node, by a cable that is always up. */
struct rivet_switch_port {
	struct rivet_node __rcu *node;
	struct rivet_link_end end;
	u64 sl_to_vl[RIVET_SW_PORTS];	/* indexed by the packet's input port */
};

/* A MAD that waits in the switch's inbox, or that the switch's worker is sending. */
struct rivet_switch_mad {
	struct rivet_av av;		/* the path to its sender, or to where it goes next */
	u32 src_qpn;
	u16 pkey;			/* for the response */
	u8 sw_port;			/* its input port; for sending, its output port */
	union {
		struct ib_mad mad;
		struct ib_smp smp;
	};
};

struct rivet_subnet {
	struct mutex lock;		/* guards the nodes, the switch ports and the tables */
	struct rivet_node own;		/* the switch itself, behind port 0 */
	struct rivet_switch_port sw_ports[RIVET_SW_PORTS];

	u16 top_lid;			/* LinearFDBTop */
	u8 unicast[RIVET_FIRST_MULTICAST_LID];	/* the output port for each LID */
	u16 multicast[RIVET_MULTICAST_LIDS][RIVET_SW_PORT_MASKS];
	u8 default_ports[3];		/* stored but without effect, as is @lifetime */
	u8 lifetime;
	bool ports_changed;		/* PortStateChange */

	struct delayed_work work;	/* rivet_switch_work() */

	/* Guards @inbox, @last_trap_id and every node's traps. Taken with bottom halves off. */
	spinlock_t mad_lock;
	DECLARE_KFIFO(inbox, struct rivet_switch_mad, RIVET_INBOX_MADS);
	u32 last_trap_id;

	/* Under subnets_lock in fabrics.c. @name is constant. */
	struct list_head entry;
	u32 adapters;
	char name[RIVET_MAX_FABRIC_NAME + 1];
};

static inline bool rivet_node_has_lid(const struct rivet_node *node, u16 lid)
{
	u16 base = READ_ONCE(node->lid);

	return base && !((base ^ lid) >> READ_ONCE(node->lmc));
}

/* Keeps the low LMC bits of @bits, which is an address vector's path or one of the node's LIDs. */
static inline u8 rivet_node_path_bits(const struct rivet_node *node, u16 bits)
{
	return bits & (BIT(READ_ONCE(node->lmc)) - 1);
}

/* The port to which the switch forwards packets for @lid, or RIVET_NO_SW_PORT. */
static inline u8 rivet_subnet_out_port(const struct rivet_subnet *subnet, u16 lid)
{
	u8 sw_port;

	if (unlikely(lid > READ_ONCE(subnet->top_lid)))
		return RIVET_NO_SW_PORT;
	sw_port = READ_ONCE(subnet->unicast[lid]);
	return likely(sw_port < RIVET_SW_PORTS) ? sw_port : RIVET_NO_SW_PORT;
}

/* The node to which the switch forwards @lid, or NULL. The caller is in a section. */
static inline const struct rivet_node *rivet_subnet_node_at(const struct rivet_subnet *subnet,
							    u16 lid)
{
	u8 sw_port = rivet_subnet_out_port(subnet, lid);

	return sw_port == RIVET_NO_SW_PORT ? NULL : rcu_dereference(subnet->sw_ports[sw_port].node);
}

/* Whether the multicast forwarding table sends packets for @lid out of @sw_port. */
static inline bool rivet_subnet_floods(const struct rivet_subnet *subnet, u16 lid, u8 sw_port)
{
	u16 group = lid - RIVET_FIRST_MULTICAST_LID;

	return group < RIVET_MULTICAST_LIDS &&
	       (READ_ONCE(subnet->multicast[group][sw_port / 16]) & BIT(sw_port % 16));
}

/* The node that is cabled to @sw_port, or NULL. The caller holds the subnet's lock. */
static inline struct rivet_node *rivet_subnet_node(struct rivet_subnet *subnet, u8 sw_port)
{
	return rcu_dereference_protected(subnet->sw_ports[sw_port].node,
					 lockdep_is_held(&subnet->lock));
}

/* Runs the switch's worker now, to handle its inbox and send traps. It does not sleep. */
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
