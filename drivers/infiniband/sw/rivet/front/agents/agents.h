/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The management agents behind QP1. */
#ifndef RIVET_AGENTS_H
#define RIVET_AGENTS_H

#include <rdma/ib_mad.h>

#include "front/agents/unit.h"
#include "objects/port.h"

/* Both classes have this version, and their data at the same offset. */
#define RIVET_AGENT_VERSION	1
#define RIVET_AGENT_DATA	IB_MGMT_DEVICE_HDR

void rivet_put_class_info(void *data, __be16 capabilities);

/* Each answers a Get: it fills the zeroed @data, and returns the MAD's status. */
u16 rivet_pma_get(struct rivet_port *port, const struct ib_mad *request, void *data);
u16 rivet_dma_get(const struct rivet_unit *unit, const struct ib_mad *request,
		  void *data);

int rivet_agents_answer(struct rivet_port *port, struct rivet_unit *unit,
			const struct ib_mad *request, struct ib_mad *reply);

#endif
