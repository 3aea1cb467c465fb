// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The counters that the performance agents of adapters and switches report. */
#include "fabric/fabrics.h"

/*
 * Turns the running totals in @value into counts since each counter's last reset. It first
 * resets the counters whose bits are set in @chosen.
 */
static void since_reset(u64 *value, struct rivet_link_end *end, u32 chosen)
{
	int i;

	for (i = 0; i < RIVET_PMA_COUNTERS; i++) {
		if (chosen & BIT(i))
			end->at_reset[i] = value[i];
		value[i] -= min(value[i], end->at_reset[i]);
	}
}

/* Sums what has arrived at @end, which may be NULL or have no cable. */
static void sum_received(const struct rivet_link_end *end, u64 *bytes, u64 *packets)
{
	int cpu;

	*bytes = 0;
	*packets = 0;
	if (!end || !end->received)
		return;
	for_each_possible_cpu(cpu) {
		*bytes += local64_read(&per_cpu_ptr(end->received, cpu)->bytes);
		*packets += local64_read(&per_cpu_ptr(end->received, cpu)->packets);
	}
}

/* A device counts its own traffic, loopback included. Other ports count what crosses the cable. */
static void read_end(struct rivet_link_end *end, u32 reset, u64 *value)
{
	u64 xmit_bytes, xmit_packets, rcv_bytes, rcv_packets;
	struct rivet_counts counts;
	int i;

	for (i = 0; i < RIVET_PMA_COUNTERS; i++)
		value[i] = atomic64_read(&end->counters[i]);

	if (end->node->port) {
		rivet_counts_total(&counts, &end->node->port->counters);
		rivet_pma_set_port_traffic(value, &counts);
	} else {
		sum_received(rivet_end_peer(end), &xmit_bytes, &xmit_packets);
		sum_received(end, &rcv_bytes, &rcv_packets);
		rivet_pma_set_traffic(value, xmit_bytes, xmit_packets, rcv_bytes, rcv_packets);
	}
	since_reset(value, end, reset);
}

static void read_device(void *owner, u8 number, u32 reset, u64 *value)
{
	struct rivet_node *node = owner;

	mutex_lock(&node->subnet->lock);
	read_end(&node->end, reset, value);
	mutex_unlock(&node->subnet->lock);
}

/* The subnet's worker holds the subnet's lock already. */
static void read_firmware(void *owner, u8 number, u32 reset, u64 *value)
{
	struct rivet_node *node = owner;

	read_end(node->sw ? &node->sw->ports[number] : &node->end, reset, value);
}

struct rivet_pma rivet_node_pma(struct rivet_node *node)
{
	return (struct rivet_pma){
		.read = node->port ? read_device : read_firmware,
		.owner = node,
		.switch_ports = node->sw ? node->sw->last_port : 0,
		.own_port = node->end.number,
		.can_reset = true,
	};
}
