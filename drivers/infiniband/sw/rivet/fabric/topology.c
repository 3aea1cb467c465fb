// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Builds a subnet out of nodes and cables, and frees it. */
#include <linux/slab.h>

#include "fabric/topology.h"

struct rivet_subnet *rivet_subnet_alloc(work_func_t worker)
{
	struct rivet_subnet *subnet = kvzalloc(sizeof(*subnet), GFP_KERNEL);

	if (!subnet)
		return NULL;
	mutex_init(&subnet->lock);
	spin_lock_init(&subnet->mad_lock);
	INIT_KFIFO(subnet->inbox);
	INIT_DELAYED_WORK(&subnet->work, worker);
	return subnet;
}

static void free_node(struct rivet_node *node)
{
	struct rivet_switch *sw = node->sw;
	int number;

	if (sw) {
		for (number = 0; number <= sw->last_port; number++)
			free_percpu(sw->ports[number].received);
		kvfree(sw->unicast);
		kvfree(sw->multicast);
		kvfree(sw->sl_to_vl);
		kvfree(sw);
	}
	free_percpu(node->end.received);
	kfree(node);
}

/* No node may have a device, so that no section is in the subnet. */
void rivet_subnet_free(struct rivet_subnet *subnet)
{
	cancel_delayed_work_sync(&subnet->work);
	while (subnet->count)
		free_node(subnet->nodes[--subnet->count]);
	mutex_destroy(&subnet->lock);
	kvfree(subnet);
}

/* Joins two ports that have no cable. Their link stays down. Returns 0 or -ENOMEM. */
int rivet_subnet_add_cable(struct rivet_link_end *a, struct rivet_link_end *b)
{
	/* After a failure, the counters that were allocated stay for the next attempt. */
	a->received = a->received ?: alloc_percpu(struct rivet_traffic);
	b->received = b->received ?: alloc_percpu(struct rivet_traffic);
	if (!a->received || !b->received)
		return -ENOMEM;

	rcu_assign_pointer(a->peer, b);
	rcu_assign_pointer(b->peer, a);
	return 0;
}

/* After a failure, free_node() frees what this has allocated. */
static int make_switch(struct rivet_node *node)
{
	u32 count = node->spec.ports + 1, number;
	struct rivet_switch *sw;

	sw = kvzalloc(struct_size(sw, ports, count), GFP_KERNEL);
	if (!sw)
		return -ENOMEM;
	node->sw = sw;
	sw->last_port = node->spec.ports;
	sw->unicast = kvmalloc(RIVET_FIRST_MULTICAST_LID, GFP_KERNEL);
	sw->multicast = kvcalloc(RIVET_MULTICAST_LIDS * rivet_switch_masks(sw), sizeof(u16),
				 GFP_KERNEL);
	sw->sl_to_vl = kvcalloc(count * count, sizeof(u64), GFP_KERNEL);
	if (!sw->unicast || !sw->multicast || !sw->sl_to_vl)
		return -ENOMEM;
	memset(sw->unicast, RIVET_NO_SW_PORT, RIVET_FIRST_MULTICAST_LID);

	for (number = 0; number < count; number++) {
		struct rivet_link_end *end = &sw->ports[number];

		end->node = node;
		end->sw = sw;
		end->sl_to_vl = &sw->sl_to_vl[number * count];
		end->number = number;
		end->mtu_cap = node->spec.mtu_cap;
		rivet_end_reset(end);
	}
	node->end.state = IB_PORT_ACTIVE;
	sw->ports[0].state = IB_PORT_ACTIVE;
	return rivet_subnet_add_cable(&node->end, &sw->ports[0]);
}

static bool has_room(const struct rivet_subnet *subnet, const struct rivet_node_spec *spec)
{
	if (spec->type != RDMA_NODE_IB_SWITCH)
		return subnet->count - subnet->switches < RIVET_MAX_ADAPTER_PORTS;
	return subnet->switches < RIVET_MAX_SWITCHES &&
	       subnet->switch_ports + spec->ports <= RIVET_MAX_SWITCH_PORTS;
}

/* Returns the new node, which has no cable and no device, or -ENOSPC or -ENOMEM as a pointer. */
struct rivet_node *rivet_subnet_add_node(struct rivet_subnet *subnet,
					 const struct rivet_node_spec *spec)
{
	struct rivet_node *node;

	lockdep_assert_held(&subnet->lock);

	if (!has_room(subnet, spec))
		return ERR_PTR(-ENOSPC);
	node = kzalloc(sizeof(*node), GFP_KERNEL);
	if (!node)
		return ERR_PTR(-ENOMEM);

	node->subnet = subnet;
	node->index = subnet->count;
	node->spec = *spec;
	node->end.node = node;
	node->end.sl_to_vl = &node->sl_to_vl;
	node->end.number = spec->port;
	node->end.mtu_cap = spec->mtu_cap;
	rivet_node_reset(node);

	if (spec->type == RDMA_NODE_IB_SWITCH) {
		if (make_switch(node)) {
			free_node(node);
			return ERR_PTR(-ENOMEM);
		}
		subnet->switches++;
		subnet->switch_ports += spec->ports;
	}
	subnet->nodes[subnet->count++] = node;
	return node;
}
