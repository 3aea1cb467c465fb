// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The performance management agent. The core makes sysfs' `counters` of it. */
#include <rdma/ib_pma.h>

#include "front/agents/agents.h"

/* Data is counted in words of this size. */
#define RIVET_PMA_WORD 4

static_assert(offsetof(struct ib_pma_mad, data) == RIVET_AGENT_DATA);

/* These counters stop at their largest value. */
static u8 at_most_8(u64 value)
{
	return min_t(u64, value, U8_MAX);
}

static __be16 at_most_16(u64 value)
{
	return cpu_to_be16(min_t(u64, value, U16_MAX));
}

static __be32 at_most_32(u64 value)
{
	return cpu_to_be32(min_t(u64, value, U32_MAX));
}

static void put_counters(struct ib_pma_portcounters *to, const u64 *value,
			 u32 times_down)
{
	to->port_select = RIVET_PORT_NUM;
	to->link_downed_counter = at_most_8(times_down);
	to->port_xmit_discards = at_most_16(value[RIVET_C_drop_port_down] +
					    value[RIVET_C_drop_no_route] +
					    value[RIVET_C_drop_not_sent]);
	to->port_rcv_errors = at_most_16(value[RIVET_C_drop_over_mtu] +
					 value[RIVET_C_drop_truncated] +
					 value[RIVET_C_drop_malformed] +
					 value[RIVET_C_drop_bad_icrc]);
	to->port_rcv_constraint_errors = at_most_8(value[RIVET_C_drop_bad_pkey]);
	to->port_xmit_data = at_most_32(value[RIVET_C_port_xmit_bytes] / RIVET_PMA_WORD);
	to->port_rcv_data = at_most_32(value[RIVET_C_port_rcv_bytes] / RIVET_PMA_WORD);
	to->port_xmit_packets = at_most_32(value[RIVET_C_port_xmit_packets]);
	to->port_rcv_packets = at_most_32(value[RIVET_C_port_rcv_packets]);
}

static void put_extended(struct ib_pma_portcounters_ext *to, const u64 *value)
{
	to->port_select = RIVET_PORT_NUM;
	to->port_xmit_data = cpu_to_be64(value[RIVET_C_port_xmit_bytes] / RIVET_PMA_WORD);
	to->port_rcv_data = cpu_to_be64(value[RIVET_C_port_rcv_bytes] / RIVET_PMA_WORD);
	to->port_xmit_packets = cpu_to_be64(value[RIVET_C_port_xmit_packets]);
	to->port_rcv_packets = cpu_to_be64(value[RIVET_C_port_rcv_packets]);
	to->port_unicast_xmit_packets = to->port_xmit_packets;
	to->port_unicast_rcv_packets = to->port_rcv_packets;
}

u16 rivet_pma_get(struct rivet_port *port, const struct ib_mad *request, void *data)
{
	const struct ib_pma_portcounters *asked = (void *)request + RIVET_AGENT_DATA;
	__be16 attr = request->mad_hdr.attr_id;
	struct rivet_counts counts;

	if (attr == IB_PMA_CLASS_PORT_INFO) {
		rivet_put_class_info(data, IB_PMA_CLASS_CAP_EXT_WIDTH);
		return 0;
	}
	if (attr != IB_PMA_PORT_COUNTERS && attr != IB_PMA_PORT_COUNTERS_EXT)
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	/* 0 means the port that the request came to. */
	if (asked->port_select > RIVET_PORT_NUM)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;

	rivet_counts_total(&counts, &port->counters);
	if (attr == IB_PMA_PORT_COUNTERS)
		put_counters(data, counts.value, READ_ONCE(port->times_down));
	else
		put_extended(data, counts.value);
	return 0;
}
