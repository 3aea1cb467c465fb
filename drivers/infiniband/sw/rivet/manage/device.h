/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Making a device, finding it, and acting on it from outside the verbs. */
#ifndef RIVET_MANAGE_DEVICE_H
#define RIVET_MANAGE_DEVICE_H

#include "verbs/device.h"

/* What the creator of a device has asked for. */
struct rivet_device_spec {
	const char *name;
	struct net *net;		/* the creator's namespace */
	const struct rivet_model *model;	/* NULL for `rdma link add` */
	u64 cluster;			/* as in struct rivet_host */
	u8 host;
};

/* device.c */
int rivet_devices_init(void);
void rivet_devices_exit(void);
__be64 rivet_random_guid(void);
struct rivet_device *rivet_device_alloc(const struct ib_device_ops *link_ops,
					const struct rivet_port_ops *port_ops,
					const struct rivet_device_spec *spec);
int rivet_change_agent_caps(struct rivet_device *dev, int mask,
			    const struct ib_port_modify *change, u32 allowed);
struct ib_device *rivet_device_get_from(unsigned long index);
bool rivet_device_is_visible(struct ib_device *ibdev, const struct net *net);

/* parent.c */
int rivet_parent_add(struct rivet_parent *parent);
void rivet_parent_remove(struct rivet_parent *parent);
int rivet_parent_link(struct rivet_parent *parent, struct net_device *ndev);

/* roce/netdev.c */
int rivet_netdev_add(const struct rivet_device_spec *spec, struct net_device *ndev);
int rivet_netdev_init(void);
void rivet_netdev_exit(void);
void rivet_netdev_unplug(struct rivet_port *port, bool out);

/* events.c */
void rivet_raise_fatal(struct rivet_device *dev);
int rivet_raise_qp_error(struct rivet_device *dev, u32 qpn, struct netlink_ext_ack *extack);

/* roce/port.c */
extern const struct ib_device_ops rivet_roce_device_ops;
extern const struct rivet_port_ops rivet_roce_port_ops;

/* hw_stats.c and restrack.c */
extern const struct ib_device_ops rivet_stats_ops;
extern const struct ib_device_ops rivet_restrack_ops;

#endif
