/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The transport of InfiniBand adapters. */
#ifndef RIVET_FABRIC_H
#define RIVET_FABRIC_H

#include "fabric/subnet.h"
#include "qp/segment.h"

const struct rivet_transport *rivet_choose_fabric(const struct rivet_port *port,
						  const struct rivet_av *av, u64 *peer_net);

void rivet_fabric_post(struct rivet_node *from, const struct rivet_switch_mad *packet);

#endif
