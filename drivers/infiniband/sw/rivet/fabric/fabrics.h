/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* InfiniBand adapters, and the fabrics that they form. */
#ifndef RIVET_FABRICS_H
#define RIVET_FABRICS_H

#include "fabric/subnet.h"

#define RIVET_SWITCH_PART_ID	(RIVET_PART_ID + 1)
#define RIVET_ANY_NODE		U32_MAX

struct rivet_device_spec;
struct rivet_nl_dump;

/* Where a new adapter goes. */
struct rivet_placement {
	const char *fabric;
	const struct rivet_node_spec *first;	/* if set, the fabric is new, and has this node */
	u32 node;			/* whose place it takes, or RIVET_ANY_NODE */
};

/* adapter.c */
int rivet_adapter_add(const struct rivet_device_spec *spec, const struct rivet_placement *place,
		      struct netlink_ext_ack *extack);

/* fabrics.c */
int rivet_fabric_join(struct ib_device *ibdev, const struct rivet_placement *place,
		      struct netlink_ext_ack *extack);
void rivet_fabric_leave(struct rivet_node *node);

/* firmware.c */
void rivet_firmware_work(struct work_struct *work);

/* netlink.c */
int rivet_nl_add_fabrics(void);

/* netlink_nodes.c */
#define RIVET_NODE_RECORD_BYTES	(512 + 48 * RIVET_MAX_NODE_PORTS)

extern const struct nla_policy rivet_nl_cable_policy[RIVET_CABLE_A_LINK + 1];
int rivet_nl_read_node(const struct nlattr *entry, struct rivet_node_spec *spec,
		       struct netlink_ext_ack *extack);
int rivet_nl_extend_fabric(struct ib_device *ibdev, struct nlattr **data,
			   struct netlink_ext_ack *extack);
int rivet_nl_plug_cable(struct ib_device *ibdev, struct nlattr **data,
			struct netlink_ext_ack *extack);
int rivet_nl_dump_nodes(struct rivet_nl_dump *dump);

/* pma.c */
struct rivet_pma rivet_node_pma(struct rivet_node *node);

#endif
