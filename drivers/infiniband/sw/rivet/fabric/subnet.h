/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * An InfiniBand subnet: its nodes, the cables between them, and the tables that a subnet
 * manager has written into them. Nodes and cables are only ever added, and are freed with the
 * subnet. So a section can follow any pointer between them.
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
#define RIVET_MULTICAST_LIDS	1024
#define RIVET_MAX_NODES		(RIVET_MAX_SWITCHES + RIVET_MAX_ADAPTER_PORTS)

/* The ports of a plain fabric's one switch. */
#define RIVET_PLAIN_PORTS	128

/* A packet that would cross more switches is taken to be in a forwarding loop. */
#define RIVET_MAX_HOPS		IB_SMP_MAX_PATH_HOPS

#define RIVET_PERMISSIVE_LID	0xffff
#define RIVET_FIRST_MULTICAST_LID 0xc000
#define RIVET_NO_SW_PORT	0xff

#define RIVET_DATA_VLS		8
#define RIVET_ARBITER_ENTRIES	8
#define RIVET_INBOX_MADS	256

/* What has crossed a cable in one direction. Each CPU has its own copy. */
struct rivet_traffic {
	local64_t packets;
	local64_t bytes;
};

/* One end of a cable: an adapter's port, or one of a switch's. */
struct rivet_link_end {
	/* Constant. */
	struct rivet_node *node;
	struct rivet_switch *sw;	/* NULL unless what arrives here is forwarded */
	u64 *sl_to_vl;			/* by input port; four bits an SL, SL 0 in the highest */
	u8 number;
	u8 mtu_cap;			/* enum ib_mtu */

	/* Set once, with the cable. Each end's @received is there before @peer leads to it. */
	struct rivet_link_end __rcu *peer;
	struct rivet_traffic __percpu *received;

	bool unplugged;			/* the same at both ends */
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

	/* These need no lock. Data and packet totals come from @received, or from a device. */
	atomic64_t counters[RIVET_PMA_COUNTERS];
	u64 at_reset[RIVET_PMA_COUNTERS];	/* each counter's value at its last reset */
};

/* What NodeInfo and NodeDescription say of a node. See enum rivet_node_attr. */
struct rivet_node_spec {
	u8 type;			/* RDMA_NODE_IB_* */
	u8 ports;
	u8 port;			/* 0 for a switch */
	u8 mtu_cap;
	u16 lid;			/* the one that it starts with */
	u16 device_id;
	u32 vendor_id;
	__be64 guid;
	__be64 port_guid;
	__be64 system_guid;
	char description[IB_DEVICE_NODE_DESC_MAX];
};

/*
 * A node is whatever has a LID: an adapter's port, or a switch's port 0. A node that has no
 * device exists for management only, and firmware.c runs its agents.
 */
struct rivet_node {
	/* Constant. */
	struct rivet_subnet *subnet;
	struct rivet_switch *sw;	/* NULL unless it is a switch */
	u32 index;			/* in subnet->nodes */

	/* These change only while the link is down, and no section can be delivering here. */
	struct rivet_port *port;	/* NULL without a device, as is @ibdev */
	struct ib_device *ibdev;
	struct rivet_node_spec spec;

	u8 lmc;
	u16 lid;
	u64 sl_to_vl;			/* what @end.sl_to_vl points at */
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

/* A switch. Its port 0 is cabled to its own node, by a link that is always up. */
struct rivet_switch {
	/* Constant. */
	u8 last_port;
	u8 *unicast;			/* the output port for each LID */
	u16 *multicast;			/* see rivet_switch_masks() */
	u64 *sl_to_vl;			/* the tables of all its ports */

	u16 top_lid;			/* LinearFDBTop */
	u8 default_ports[3];		/* stored but without effect, as is @lifetime */
	u8 lifetime;
	bool ports_changed;		/* PortStateChange */

	struct rivet_link_end ports[];
};

/* A MAD that waits in the subnet's inbox, or that the subnet's worker is sending. */
struct rivet_firmware_mad {
	struct rivet_link_end *at;	/* the port at which it has arrived */
	struct rivet_av av;		/* the path to its sender, or to where it goes next */
	u32 src_qpn;
	u16 pkey;			/* for the response */
	union {
		struct ib_mad mad;
		struct ib_smp smp;
	};
};

struct rivet_subnet {
	struct mutex lock;		/* guards the nodes, the cables and the tables */
	bool plain;			/* see enum rivet_fabric_op; constant */
	u32 count;			/* of @nodes */
	u32 switches;
	u32 switch_ports;
	struct rivet_node *nodes[RIVET_MAX_NODES];

	struct delayed_work work;	/* rivet_firmware_work() */
	DECLARE_BITMAP(trapping, RIVET_MAX_NODES);	/* atomic: who may have a trap to send */

	/* Guards @inbox, @last_trap_id and every node's traps. Taken with bottom halves off. */
	spinlock_t mad_lock;
	DECLARE_KFIFO(inbox, struct rivet_firmware_mad, RIVET_INBOX_MADS);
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
static inline u8 rivet_switch_out_port(const struct rivet_switch *sw, u16 lid)
{
	u8 number;

	if (unlikely(lid > READ_ONCE(sw->top_lid)))
		return RIVET_NO_SW_PORT;
	number = READ_ONCE(sw->unicast[lid]);
	return likely(number <= sw->last_port) ? number : RIVET_NO_SW_PORT;
}

/* How many masks of 16 ports the multicast forwarding table has for each LID. */
static inline u32 rivet_switch_masks(const struct rivet_switch *sw)
{
	return sw->last_port / 16 + 1;
}

/* The other end of the cable, or NULL. The caller holds the subnet's lock. */
static inline struct rivet_link_end *rivet_end_peer(const struct rivet_link_end *end)
{
	return rcu_dereference_protected(end->peer, lockdep_is_held(&end->node->subnet->lock));
}

/* Returns the node's port that has this number and takes a cable, or NULL. */
static inline struct rivet_link_end *rivet_node_port(struct rivet_node *node, u32 number)
{
	if (!node->sw)
		return number == node->end.number ? &node->end : NULL;
	return number && number <= node->sw->last_port ? &node->sw->ports[number] : NULL;
}

/* Runs the subnet's worker now, to handle its inbox and send traps. It does not sleep. */
static inline void rivet_subnet_kick(struct rivet_subnet *subnet)
{
	mod_delayed_work(system_long_wq, &subnet->work, 0);
}

static inline u16 rivet_node_violations(const struct rivet_node *node, enum rivet_key key)
{
	return atomic_read(&node->violations[key]);
}

static inline void rivet_end_count(struct rivet_link_end *end, enum rivet_pma_counter counter)
{
	atomic64_inc(&end->counters[counter]);
}

/* subnet.c */
void rivet_end_reset(struct rivet_link_end *end);
void rivet_node_reset(struct rivet_node *node);
const struct rivet_node *rivet_node_at(const struct rivet_node *from, u16 lid);
int rivet_end_find_pkey(const struct rivet_link_end *end, u16 pkey);
const struct rivet_gid *rivet_node_find_gid(const struct rivet_node *node, const void *addr);
const void *rivet_fabric_peer_gid(const struct rivet_port *port, const struct rivet_av *av);

#endif
