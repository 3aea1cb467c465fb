/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A port and its addresses, as the data path sees them. */
#ifndef RIVET_PORT_H
#define RIVET_PORT_H

#include <linux/xarray.h>
#include <rdma/ib_verbs.h>

#include "base/counters.h"
#include "base/limits.h"
#include "objects/failures.h"

/* A device has one port. */
#define RIVET_PORT_NUM 1

#define RIVET_RECENT_QPS 1024

struct rivet_qp;
struct rivet_transport;

/* An entry of the GID table. Found in sections; constant while it can be. */
struct rivet_gid {
	struct hlist_node direct_node;
	union ib_gid addr;
	u64 net_cookie;			/* the namespace of @ndev */
	struct rivet_port *port;
	struct net_device *ndev;	/* the core holds it */
	u16 vlan_id;			/* 0xffff for none */
	bool on_upper;			/* @ndev is stacked on the port's */
};

struct rivet_port {
	const struct rivet_transport *transport;
	const struct net_device *ndev;	/* compared, never followed */
	struct xarray qps;		/* by number; read in sections */
	u32 next_qpn;			/* under the lock of @qps */

	/* Written under the RTNL, read with READ_ONCE(). */
	bool active;
	bool enabled;
	enum ib_mtu mtu;
	u32 times_down;

	struct rivet_port_counters counters;

	/* The core serialises changes. */
	struct rivet_gid __rcu *gids[RIVET_MAX_GIDS];

	/* Saves a walk of @qps. By number; filled in sections, on a miss. */
	struct rivet_qp *recent[RIVET_RECENT_QPS];

	struct rivet_failure_log failures;
};

/* Whether anything can leave from this address, or arrive at it. */
static inline bool rivet_gid_is_up(const struct rivet_gid *gid)
{
	return READ_ONCE(gid->port->active) &&
	       (!gid->on_upper || netif_running(gid->ndev));
}

#endif
