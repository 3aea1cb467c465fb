// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The performance management agent. The core makes sysfs' `counters` of it. */
#include <rdma/ib_pma.h>

#include "manage/agents/agents.h"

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

/* With @mirrored as the switch's port sees it, at the other end of the cable. */
static void add_traffic(u64 *value, struct rivet_port *port, const u64 *count, bool mirrored)
{
	int xmit = mirrored, rcv = !mirrored;

	value[RIVET_XMIT_DATA + xmit] = count[RIVET_C_port_xmit_bytes] / RIVET_PMA_WORD;
	value[RIVET_XMIT_DATA + rcv] = count[RIVET_C_port_rcv_bytes] / RIVET_PMA_WORD;
	value[RIVET_XMIT_PACKETS + xmit] = count[RIVET_C_port_xmit_packets];
	value[RIVET_XMIT_PACKETS + rcv] = count[RIVET_C_port_rcv_packets];
	if (!port->node)
		return;

	value[RIVET_XMIT_MULTICAST + xmit] =
		atomic64_read(&port->node->end.counters[RIVET_XMIT_MULTICAST]);
	value[RIVET_XMIT_MULTICAST + rcv] =
		atomic64_read(&port->node->end.counters[RIVET_RCV_MULTICAST]);
}

static void add_roce_errors(u64 *value, struct rivet_port *port, const u64 *count)
{
	value[RIVET_LINK_DOWNED] = READ_ONCE(port->times_down);
	value[RIVET_XMIT_DISCARDS] = count[RIVET_C_drop_port_down] + count[RIVET_C_drop_no_route] +
				     count[RIVET_C_drop_not_sent];
	value[RIVET_RCV_ERRORS] = count[RIVET_C_drop_over_mtu] + count[RIVET_C_drop_truncated] +
				  count[RIVET_C_drop_malformed] + count[RIVET_C_drop_bad_icrc];
	value[RIVET_RCV_FILTERED] = count[RIVET_C_drop_bad_pkey];
}

/* @port has the traffic, or is NULL. @end has the errors, and is NULL on RoCE. */
static void read_counters(u64 *value, struct rivet_port *port, const struct rivet_link_end *end)
{
	struct rivet_counts counts;
	int i;

	for (i = 0; i < RIVET_PMA_COUNTERS; i++)
		value[i] = end ? atomic64_read(&end->counters[i]) : 0;
	if (!port)
		return;

	rivet_counts_total(&counts, &port->counters);
	add_traffic(value, port, counts.value, end && end != &port->node->end);
	if (!end)
		add_roce_errors(value, port, counts.value);

	for (i = 0; i < RIVET_WIDE_XMIT_DATA - RIVET_XMIT_DATA; i++)
		value[RIVET_WIDE_XMIT_DATA + i] = value[RIVET_XMIT_DATA + i];
	/* A multicast packet can show in its counter before it does in the total. */
	for (i = 0; i < 2; i++)
		value[RIVET_XMIT_UNICAST + i] = value[RIVET_XMIT_PACKETS + i] -
			min(value[RIVET_XMIT_PACKETS + i], value[RIVET_XMIT_MULTICAST + i]);
}

/* Resets the counters that @chosen has a bit for, and leaves what each has gained since its last. */
static void since_reset(u64 *value, struct rivet_link_end *end, u32 chosen)
{
	int i;

	for (i = 0; i < RIVET_PMA_COUNTERS; i++) {
		if (chosen & BIT(i))
			end->zeros[i] = value[i];
		value[i] -= min(value[i], end->zeros[i]);
	}
}

static void put_counters(struct ib_pma_portcounters *to, const u64 *value)
{
	to->link_downed_counter = at_most_8(value[RIVET_LINK_DOWNED]);
	to->port_rcv_errors = at_most_16(value[RIVET_RCV_ERRORS]);
	to->port_rcv_switch_relay_errors = at_most_16(value[RIVET_RELAY_ERRORS]);
	to->port_xmit_discards = at_most_16(value[RIVET_XMIT_DISCARDS]);
	to->port_xmit_constraint_errors = at_most_8(value[RIVET_XMIT_FILTERED]);
	to->port_rcv_constraint_errors = at_most_8(value[RIVET_RCV_FILTERED]);
	to->vl15_dropped = at_most_16(value[RIVET_VL15_DROPPED]);
	to->port_xmit_data = at_most_32(value[RIVET_XMIT_DATA]);
	to->port_rcv_data = at_most_32(value[RIVET_RCV_DATA]);
	to->port_xmit_packets = at_most_32(value[RIVET_XMIT_PACKETS]);
	to->port_rcv_packets = at_most_32(value[RIVET_RCV_PACKETS]);
}

static void put_extended(struct ib_pma_portcounters_ext *to, const u64 *value)
{
	to->port_xmit_data = cpu_to_be64(value[RIVET_WIDE_XMIT_DATA]);
	to->port_rcv_data = cpu_to_be64(value[RIVET_WIDE_RCV_DATA]);
	to->port_xmit_packets = cpu_to_be64(value[RIVET_WIDE_XMIT_PACKETS]);
	to->port_rcv_packets = cpu_to_be64(value[RIVET_WIDE_RCV_PACKETS]);
	to->port_unicast_xmit_packets = cpu_to_be64(value[RIVET_XMIT_UNICAST]);
	to->port_unicast_rcv_packets = cpu_to_be64(value[RIVET_RCV_UNICAST]);
	to->port_multicast_xmit_packets = cpu_to_be64(value[RIVET_XMIT_MULTICAST]);
	to->port_multicast_rcv_packets = cpu_to_be64(value[RIVET_RCV_MULTICAST]);
}

/* @port is NULL for the switch. @node is NULL on RoCE, and else its subnet's lock is held. */
u16 rivet_pma_answer(struct rivet_port *port, struct rivet_node *node,
		     const struct ib_mad *request, void *data)
{
	/* Both attributes begin alike. */
	const struct ib_pma_portcounters *asked = (void *)request + RIVET_AGENT_DATA;
	struct ib_pma_portcounters *answer = data;
	bool set = request->mad_hdr.method == IB_MGMT_METHOD_SET;
	u32 chosen = set ? be16_to_cpu(asked->counter_select) : 0;
	struct rivet_link_end *end = node ? &node->end : NULL;
	__be16 attr = request->mad_hdr.attr_id;
	u64 value[RIVET_PMA_COUNTERS];

	if (attr == IB_PMA_CLASS_PORT_INFO && !set) {
		rivet_put_class_info(data, IB_PMA_CLASS_CAP_EXT_WIDTH);
		return 0;
	}
	if (attr != IB_PMA_PORT_COUNTERS && attr != IB_PMA_PORT_COUNTERS_EXT)
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	/* To an adapter, 0 means the port that the request came to. */
	if (asked->port_select > (port ? RIVET_PORT_NUM : RIVET_MAX_ADAPTERS))
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;

	answer->port_select = port ? RIVET_PORT_NUM : asked->port_select;
	answer->counter_select = asked->counter_select;
	if (!port) {
		end = &node->subnet->sw_ports[asked->port_select].end;
		node = rivet_subnet_node(node->subnet, asked->port_select);
		port = node ? node->port : NULL;
	}

	read_counters(value, port, end);
	if (end)
		since_reset(value, end,
			    attr == IB_PMA_PORT_COUNTERS ? chosen : chosen << RIVET_WIDE_XMIT_DATA);
	if (attr == IB_PMA_PORT_COUNTERS)
		put_counters(data, value);
	else
		put_extended(data, value);
	return 0;
}
