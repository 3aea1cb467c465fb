// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The performance management agent (PMA). The RDMA core also queries it for the files in a
 * port's `counters` directory in sysfs.
 */
#include <rdma/ib_pma.h>

#include "manage/agents/agents.h"

/* PortXmitData and PortRcvData count words of this many bytes. */
#define RIVET_PMA_WORD 4

static_assert(offsetof(struct ib_pma_mad, data) == RIVET_AGENT_DATA);

/* The counters of PortCounters saturate, and do not wrap. */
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

/* Sets the data and packet counters in @value. The multicast counters must be set already. */
void rivet_pma_set_traffic(u64 *value, u64 xmit_bytes, u64 xmit_packets, u64 rcv_bytes,
			   u64 rcv_packets)
{
	int i;

	value[RIVET_XMIT_DATA] = xmit_bytes / RIVET_PMA_WORD;
	value[RIVET_RCV_DATA] = rcv_bytes / RIVET_PMA_WORD;
	value[RIVET_XMIT_PACKETS] = xmit_packets;
	value[RIVET_RCV_PACKETS] = rcv_packets;

	for (i = 0; i < RIVET_WIDE_XMIT_DATA - RIVET_XMIT_DATA; i++)
		value[RIVET_WIDE_XMIT_DATA + i] = value[RIVET_XMIT_DATA + i];
	/*
	 * Unicast is the total less multicast. A packet can be counted as multicast before
	 * it is counted in the total, so keep the difference from going below zero.
	 */
	for (i = 0; i < 2; i++)
		value[RIVET_XMIT_UNICAST + i] = value[RIVET_XMIT_PACKETS + i] -
			min(value[RIVET_XMIT_PACKETS + i], value[RIVET_XMIT_MULTICAST + i]);
}

void rivet_pma_set_port_traffic(u64 *value, const struct rivet_counts *counts)
{
	const u64 *count = counts->value;

	rivet_pma_set_traffic(value, count[RIVET_C_port_xmit_bytes],
			      count[RIVET_C_port_xmit_packets], count[RIVET_C_port_rcv_bytes],
			      count[RIVET_C_port_rcv_packets]);
}

static void read_roce(void *owner, u8 number, u32 reset, u64 *value)
{
	struct rivet_port *port = owner;
	struct rivet_counts counts;
	const u64 *count = counts.value;

	rivet_counts_total(&counts, &port->counters);
	rivet_pma_set_port_traffic(value, &counts);
	value[RIVET_LINK_DOWNED] = READ_ONCE(port->times_down);
	value[RIVET_XMIT_DISCARDS] = count[RIVET_C_drop_port_down] + count[RIVET_C_drop_no_route] +
				     count[RIVET_C_drop_not_sent];
	value[RIVET_RCV_ERRORS] = count[RIVET_C_drop_over_mtu] + count[RIVET_C_drop_truncated] +
				  count[RIVET_C_drop_malformed] + count[RIVET_C_drop_bad_icrc];
	value[RIVET_RCV_FILTERED] = count[RIVET_C_drop_bad_pkey];
}

/* On RoCE any host could send the Set that resets the counters, so the agent refuses it. */
struct rivet_pma rivet_roce_pma(struct rivet_port *port)
{
	return (struct rivet_pma){ .read = read_roce, .owner = port, .own_port = RIVET_PORT_NUM };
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

/* Handles a Get or a Set for the PMA. Fills the zeroed @data, and returns the MAD's status. */
u16 rivet_pma_respond(const struct rivet_pma *pma, const struct ib_mad *request, void *data)
{
	/* PortCounters and PortCountersExtended have PortSelect and CounterSelect in common. */
	const struct ib_pma_portcounters *query = (void *)request + RIVET_AGENT_DATA;
	struct ib_pma_portcounters *result = data;
	bool set = request->mad_hdr.method == IB_MGMT_METHOD_SET;
	u32 chosen = set ? be16_to_cpu(query->counter_select) : 0;
	__be16 attr = request->mad_hdr.attr_id;
	u64 value[RIVET_PMA_COUNTERS] = {};

	if (attr == IB_PMA_CLASS_PORT_INFO && !set) {
		rivet_put_class_info(data, IB_PMA_CLASS_CAP_EXT_WIDTH);
		return 0;
	}
	if (attr != IB_PMA_PORT_COUNTERS && attr != IB_PMA_PORT_COUNTERS_EXT)
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	/* On an adapter, a PortSelect of 0 means the port on which the request arrived. */
	if (query->port_select > pma->switch_ports && query->port_select != pma->own_port)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;

	result->port_select = pma->switch_ports ? query->port_select : pma->own_port;
	result->counter_select = query->counter_select;
	pma->read(pma->owner, result->port_select,
		  attr == IB_PMA_PORT_COUNTERS ? chosen : chosen << RIVET_WIDE_XMIT_DATA, value);
	if (attr == IB_PMA_PORT_COUNTERS)
		put_counters(data, value);
	else
		put_extended(data, value);
	return 0;
}
