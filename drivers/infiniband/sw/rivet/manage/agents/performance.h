/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The performance management agent (PMA), and the counters that it reports. */
#ifndef RIVET_PERFORMANCE_H
#define RIVET_PERFORMANCE_H

#include "objects/port/port.h"

/*
 * The counters that a PMA reports. Each value is the number of the counter's bit in the
 * CounterSelect of PortCounters, or 16 plus that of its bit in PortCountersExtended. Code
 * relies on each receive counter of data or packets directly following its transmit
 * counter.
 */
enum rivet_pma_counter {
	RIVET_LINK_DOWNED = 2,
	RIVET_RCV_ERRORS,
	RIVET_RELAY_ERRORS = 5,
	RIVET_XMIT_DISCARDS,
	RIVET_XMIT_FILTERED,
	RIVET_RCV_FILTERED,
	RIVET_VL15_DROPPED = 11,
	RIVET_XMIT_DATA,
	RIVET_RCV_DATA,
	RIVET_XMIT_PACKETS,
	RIVET_RCV_PACKETS,

	RIVET_WIDE_XMIT_DATA,
	RIVET_WIDE_RCV_DATA,
	RIVET_WIDE_XMIT_PACKETS,
	RIVET_WIDE_RCV_PACKETS,
	RIVET_XMIT_UNICAST,
	RIVET_RCV_UNICAST,
	RIVET_XMIT_MULTICAST,
	RIVET_RCV_MULTICAST,
	RIVET_PMA_COUNTERS,
};

/**
 * struct rivet_pma - where a node's agent finds its counters
 * @read: Resets each counter of port @number whose bit is set in @reset, and then reads
 *	the port's counters into @value, a zeroed array of RIVET_PMA_COUNTERS. May sleep.
 * @owner: the first argument of @read
 * @switch_ports: how many ports the node has if it is a switch, and else 0
 * @own_port: otherwise the number of the port that the agent serves
 * @can_reset: whether the agent accepts a Set, which resets counters
 */
struct rivet_pma {
	void (*read)(void *owner, u8 number, u32 reset, u64 *value);
	void *owner;
	u8 switch_ports;
	u8 own_port;
	bool can_reset;
};

struct rivet_pma rivet_roce_pma(struct rivet_port *port);
void rivet_pma_set_traffic(u64 *value, u64 xmit_bytes, u64 xmit_packets, u64 rcv_bytes,
			   u64 rcv_packets);
void rivet_pma_set_port_traffic(u64 *value, const struct rivet_counts *counts);
u16 rivet_pma_respond(const struct rivet_pma *pma, const struct ib_mad *request, void *data);

#endif
