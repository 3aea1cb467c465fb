/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* InfiniBand adapters, and the fabrics that they form. */
#ifndef RIVET_FABRICS_H
#define RIVET_FABRICS_H

#include "fabric/subnet.h"

struct rivet_model;

/* adapter.c */
int rivet_adapter_add(const char *name, const char *fabric, struct net *net,
		      const struct rivet_model *model, struct netlink_ext_ack *extack);

/* fabrics.c */
int rivet_fabric_join(struct ib_device *ibdev, struct rivet_port *port, const char *name);
void rivet_fabric_leave(struct rivet_node *node);

/* netlink.c */
int rivet_nl_add_fabrics(void);

/* pma.c */
struct rivet_pma rivet_node_pma(struct rivet_node *node);

/* switch.c */
void rivet_switch_work(struct work_struct *work);

#endif
