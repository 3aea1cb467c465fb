// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The counters that the performance agents of an adapter and of the switch report. */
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

/*
 * Reads the counters of the port @end. @node is the node that owns @end or is cabled to it,
 * or NULL. Traffic is counted only at adapters, so a switch port reports its adapter's
 * traffic with transmit and receive swapped.
 */
static void read_end(struct rivet_link_end *end, const struct rivet_node *node, u32 reset,
		     u64 *value)
{
	struct rivet_counts counts;
	int i, mirrored;

	for (i = 0; i < RIVET_PMA_COUNTERS; i++)
		value[i] = atomic64_read(&end->counters[i]);

	if (node && node->port) {
		mirrored = end != &node->end;
		value[RIVET_XMIT_MULTICAST + mirrored] =
			atomic64_read(&node->end.counters[RIVET_XMIT_MULTICAST]);
		value[RIVET_XMIT_MULTICAST + !mirrored] =
			atomic64_read(&node->end.counters[RIVET_RCV_MULTICAST]);
		rivet_counts_total(&counts, &node->port->counters);
		rivet_pma_add_traffic(value, &counts, mirrored);
	}
	since_reset(value, end, reset);
}

static void read_adapter(void *owner, u8 number, u32 reset, u64 *value)
{
	struct rivet_node *node = owner;

	mutex_lock(&node->subnet->lock);
	read_end(&node->end, node, reset, value);
	mutex_unlock(&node->subnet->lock);
}

/* The switch's worker holds the subnet's lock already. */
static void read_switch(void *owner, u8 number, u32 reset, u64 *value)
{
	struct rivet_subnet *subnet = owner;

	read_end(&subnet->sw_ports[number].end, rivet_subnet_node(subnet, number), reset, value);
}

struct rivet_pma rivet_node_pma(struct rivet_node *node)
{
	if (node->port)
		return (struct rivet_pma){ .read = read_adapter, .owner = node, .can_reset = true };
	return (struct rivet_pma){
		.read = read_switch,
		.owner = node->subnet,
		.switch_ports = RIVET_MAX_ADAPTERS,
		.can_reset = true,
	};
}
