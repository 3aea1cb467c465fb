/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A port and its addresses, as the data path sees them. */
#ifndef RIVET_PORT_H
#define RIVET_PORT_H

#include <linux/xarray.h>
#include <net/l3mdev.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_verbs.h>
#include <rdma/rivet-abi.h>
#include <rdma/rivet-netlink.h>

#include "base/counters.h"
#include "base/limits.h"
#include "objects/port/host.h"
#include "objects/port/journal.h"
#include "objects/port/model.h"

/* A device has one port. */
#define RIVET_PORT_NUM 1

#define RIVET_SMI_QPN 0
#define RIVET_GSI_QPN 1

#define RIVET_PKEY_FULL 0x8000

struct rivet_connections;
struct rivet_node;
struct rivet_qp;
struct rivet_segment;
struct rivet_sockets;
struct rivet_transport;

/*
 * An entry of the GID table, which the data path looks up in sections. A RoCE entry is constant
 * for as long as it can be found, except for its list nodes. An InfiniBand entry uses only @addr
 * and @port, and the subnet manager can change @addr.
 */
struct rivet_gid {
	struct hlist_node namespace_node;
	union ib_gid addr;
	u64 net_cookie;			/* the namespace of @ndev */
	struct rivet_port *port;
	struct net_device *ndev;	/* the RDMA core holds a reference */
	const struct ib_gid_attr *attr;	/* the core's entry, which outlives this one */
	bool on_upper;			/* @ndev is stacked on the port's netdev */
	bool tagged;			/* its packets leave through a VLAN */

	struct hlist_node address_node;
	struct rivet_sockets *sockets;	/* the UDP sockets of @ndev's namespace */
	struct list_head sockets_node;
};

/* The fault rules of a port. Only fault/ changes them. */
struct rivet_rules {
	struct mutex lock;		/* guards the fields below; @list is read under RCU */
	struct list_head list;		/* sorted by id */
	u32 count;
	u32 last_id;
};

/**
 * struct rivet_port_ops - what differs between a RoCE port and an InfiniBand port
 * @ah_type: the form of the port's address vectors
 * @pkeys: the length of its P_Key table
 * @choose_transport: Returns the transport for the destination of @av. For a peer in this
 *	kernel it also sets *@peer_net to the peer's network namespace.
 * @check_sender: Returns the reason why @qp must drop @seg for its P_Key or its source
 *	address, if there is one. If it is NULL, the responder compares GIDs as on RoCE.
 * @describe_datagram: sets what a datagram's completion and GRH say about its sender
 * @peer_gid: returns the GID that @av leads to, or zeros if that is not known
 * @peer_port: returns the port in this kernel that @av leads to, or NULL
 * @identify: sets the source address and the netdev in @id, for a QP that sends along @av
 * @state: returns the port's logical state; any context may call it
 * @unplug: takes the link down, or lets it come back, as if by its cable; may sleep
 * @release: optional; called when the device is freed, and may sleep
 *
 * Unless it says otherwise, an operation is called in a section.
 */
struct rivet_port_ops {
	enum rdma_ah_attr_type ah_type;
	u16 pkeys;

	const struct rivet_transport *(*choose_transport)(const struct rivet_port *port,
							  const struct rivet_av *av, u64 *peer_net);
	enum rivet_reason (*check_sender)(const struct rivet_qp *qp,
					  const struct rivet_segment *seg);
	void (*describe_datagram)(const struct rivet_qp *qp, const struct rivet_gid *dest,
				  const struct rivet_segment *seg, struct ib_wc *wc,
				  union rdma_network_hdr *grh);
	const void *(*peer_gid)(const struct rivet_port *port, const struct rivet_av *av);
	struct rivet_port *(*peer_port)(const struct rivet_port *port, const struct rivet_av *av);
	void (*identify)(const struct rivet_port *port, const struct rivet_av *av,
			 struct rivet_identity *id);
	enum ib_port_state (*state)(const struct rivet_port *port);
	void (*unplug)(struct rivet_port *port, bool out);
	void (*release)(struct rivet_port *port);
};

struct rivet_port {
	const struct rivet_port_ops *ops;	/* constant, like @ndev and @node */
	const char *name;		/* the device's, which a rename changes in place */
	struct net_device *ndev;	/* for RoCE; the core holds it while there are QPs */
	struct rivet_node *node;	/* for InfiniBand; only fabric/ uses it */
	enum rivet_direct_mode direct;	/* read with READ_ONCE() */
	struct rivet_host host;
	struct rivet_host_link link;
	struct rivet_limits limits;
	struct xarray qps;		/* by QPN; looked up in sections */
	u32 qp_group_offset;		/* constant; a random offset into the CPUs' QP caches */
	u32 next_qpn;			/* under the lock of @qps */
	struct xarray srqs;		/* XRC SRQs by number; looked up in sections */
	u32 next_srqn;			/* under the lock of @srqs */
	atomic_t parked;		/* RC packets that wait for a page fault */

	/* Written under the RTNL or the subnet's lock, read with READ_ONCE(). */
	bool active;
	bool enabled;			/* on RoCE: the netdev is administratively up */
	bool unplugged;			/* held down by ops->unplug, whatever the netdev does */
	enum ib_mtu mtu;
	u32 times_down;

	/* Under members_lock in groups.c. */
	u32 members;			/* memberships of its QPs in multicast groups */
	u32 groups;			/* groups in which it has a member */

	struct rivet_port_counters counters;

	/* The GID table of a RoCE port. The RDMA core serialises changes. */
	struct rivet_gid __rcu *gids[RIVET_MAX_GIDS];

	struct rivet_failure_log failures;
	struct rivet_journal journal;
	struct rivet_connections *connections;	/* constant; see qp/cm.c */
	struct rivet_watch __rcu *capture;	/* see objects/watch.c */
	struct rivet_rules rules;
};

static inline bool rivet_is_smp_class(u8 class)
{
	return class == IB_MGMT_CLASS_SUBN_LID_ROUTED || class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE;
}

/* Two P_Keys match if they name the same valid partition, and at least one is a full member. */
static inline bool rivet_pkeys_match(u16 a, u16 b)
{
	return !((a ^ b) & ~RIVET_PKEY_FULL) && ((a | b) & RIVET_PKEY_FULL) &&
	       (b & ~RIVET_PKEY_FULL);
}

/* Whether a partition or a link setting may affect traffic between two ports. */
static inline bool rivet_ports_are_impaired(const struct rivet_port *a, const struct rivet_port *b)
{
	return unlikely(READ_ONCE(a->link.impaired) | READ_ONCE(b->link.impaired));
}

/*
 * The network namespaces whose addresses a program's object may use, by their
 * cookies. A kernel consumer has zeros, and may use any.
 */
struct rivet_nets {
	u64 own;	/* the namespace of the thread that created the object */
	u64 opened_in;	/* where its context was opened; stays usable, as with a socket */
};

/* Whether an object with @nets may use @gid. An InfiniBand GID is in no namespace, so any may. */
static inline bool rivet_gid_is_within(const struct rivet_gid *gid, struct rivet_nets nets)
{
	return !nets.own || !gid->ndev || gid->net_cookie == nets.own ||
	       gid->net_cookie == nets.opened_in;
}

/* The ifindex of the VRF that a RoCE address is in, or 0. It can change at any time. */
static inline int rivet_gid_vrf(const struct rivet_gid *gid)
{
	return l3mdev_master_ifindex_rcu(gid->ndev);
}

/* Whether anything can leave from this address, or arrive at it. */
static inline bool rivet_gid_is_up(const struct rivet_gid *gid)
{
	return READ_ONCE(gid->port->active) &&
	       (!gid->on_upper || netif_running(gid->ndev));
}

/* The address that a vector sends from, or NULL if nothing can leave from it. */
static inline const struct rivet_gid *rivet_port_source(const struct rivet_port *port,
							const struct rivet_av *av)
{
	const struct rivet_gid *gid = rcu_dereference(port->gids[av->sgid_index]);

	return likely(gid && rivet_gid_is_up(gid)) ? gid : NULL;
}

#endif
