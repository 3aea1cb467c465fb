// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Allocates a port's counter sets, and sums them for readers. */
#include <linux/sched.h>
#include <linux/slab.h>

#include "base/counters.h"

const struct rdma_stat_desc rivet_counter_descs[RIVET_COUNTERS] = {
#define COUNTER(id) { .name = #id }
#define OPTIONAL(id) { .name = #id, .flags = IB_STAT_FLAG_OPTIONAL }
#include "base/counter_list.h"
};

static_assert(RIVET_C_rx_send_requests == RIVET_C_tx_send_requests + 2 * RIVET_KINDS);
static_assert(RIVET_C_rx_direct_requests == RIVET_C_tx_direct_requests + 2 * RIVET_PATHS);

/* This wrapper exists because an XArray could mistake a per-CPU pointer for a special entry. */
struct bound_set {
	struct rivet_counter_set __percpu *set;
};

static void add_flow(u64 *value, const struct rivet_flow *flow,
		     enum rivet_role role, enum rivet_path path,
		     enum rivet_kind kind)
{
	u64 *by_kind = &value[RIVET_C_tx_send_requests + 2 * (role * RIVET_KINDS + kind)];
	u64 *by_path = &value[RIVET_C_tx_direct_requests + 2 * (role * RIVET_PATHS + path)];
	bool rd_atomic = kind == RIVET_KIND_READ || kind == RIVET_KIND_ATOMIC;
	bool outbound = (role == RIVET_REQUESTER) != rd_atomic;
	u64 requests = local64_read(&flow->requests);
	u64 bytes = local64_read(&flow->bytes);

	by_kind[0] += requests;
	by_kind[1] += bytes;
	by_path[0] += requests;
	by_path[1] += bytes;

	value[outbound ? RIVET_C_port_xmit_bytes : RIVET_C_port_rcv_bytes] += bytes;
	value[outbound ? RIVET_C_port_xmit_packets : RIVET_C_port_rcv_packets] +=
		local64_read(&flow->packets);
	/*
	 * The request packet of a read or an atomic travels in the opposite direction to
	 * the data.
	 */
	if (rd_atomic)
		value[outbound ? RIVET_C_port_rcv_packets : RIVET_C_port_xmit_packets] +=
			requests;
}

static void add_copy(u64 *value, const struct rivet_counter_set *set)
{
	int role, path, kind, i;

	for (role = 0; role < RIVET_ROLES; role++)
		for (path = 0; path < RIVET_PATHS; path++)
			for (kind = 0; kind < RIVET_KINDS; kind++)
				add_flow(value, &set->flows[role][path][kind],
					 role, path, kind);
	for (i = 0; i < RIVET_COUNTERS; i++)
		value[i] += local64_read(&set->events[i]);
}

void rivet_counts_add(struct rivet_counts *counts,
		      struct rivet_counter_set __percpu *set)
{
	int cpu;

	for_each_possible_cpu(cpu)
		add_copy(counts->value, per_cpu_ptr(set, cpu));
}

/* Sums all that the port has ever counted: in its own set, in bound sets and in retired ones. */
void rivet_counts_total(struct rivet_counts *counts,
			struct rivet_port_counters *port)
{
	struct bound_set *bound;
	unsigned long id;

	mutex_lock(&port->lock);
	*counts = port->retired;
	rivet_counts_add(counts, port->own);
	xa_for_each(&port->sets, id, bound) {
		rivet_counts_add(counts, bound->set);
		cond_resched();
	}
	mutex_unlock(&port->lock);
}

static u64 event_sum(struct rivet_counter_set __percpu *set, enum rivet_counter counter)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += local64_read(&per_cpu_ptr(set, cpu)->events[counter]);
	return sum;
}

/*
 * Returns the port's total for one counter, far more cheaply than rivet_counts_total(). It
 * does not work for traffic counters, which have to be derived from the flows.
 */
u64 rivet_event_total(struct rivet_port_counters *port, enum rivet_counter counter)
{
	struct bound_set *bound;
	unsigned long id;
	u64 sum;

	mutex_lock(&port->lock);
	sum = port->retired.value[counter] + event_sum(port->own, counter);
	xa_for_each(&port->sets, id, bound) {
		sum += event_sum(bound->set, counter);
		cond_resched();
	}
	mutex_unlock(&port->lock);
	return sum;
}

static void free_bound(struct bound_set *bound)
{
	free_percpu(bound->set);
	kfree(bound);
}

/* Allocates a set for a struct rdma_counter, and stores its number, never 0, in @id. */
int rivet_counter_set_add(struct rivet_port_counters *port, u32 *id)
{
	struct bound_set *bound = kmalloc(sizeof(*bound), GFP_KERNEL_ACCOUNT);
	int err = -ENOMEM;

	if (!bound)
		return -ENOMEM;

	bound->set = alloc_percpu_gfp(struct rivet_counter_set, GFP_KERNEL_ACCOUNT);
	if (bound->set) {
		mutex_lock(&port->lock);
		err = xa_alloc_cyclic(&port->sets, id, bound, xa_limit_31b,
				      &port->next_id, GFP_KERNEL);
		mutex_unlock(&port->lock);
	}
	if (err >= 0)
		return 0;
	free_bound(bound);
	return err;
}

/* The set must exist, and the caller must keep it from being retired while it is in use. */
struct rivet_counter_set __percpu *
rivet_counter_set_find(struct rivet_port_counters *port, u32 id)
{
	struct bound_set *bound = xa_load(&port->sets, id);

	return bound->set;
}

/* Frees a set in which nothing counts any more. Its counts stay in the port's total. */
void rivet_counter_set_retire(struct rivet_port_counters *port, u32 id)
{
	struct bound_set *bound;

	mutex_lock(&port->lock);
	bound = xa_erase(&port->sets, id);
	rivet_counts_add(&port->retired, bound->set);
	mutex_unlock(&port->lock);
	free_bound(bound);
}

int rivet_counters_init(struct rivet_port_counters *port)
{
	port->own = alloc_percpu(struct rivet_counter_set);
	if (!port->own)
		return -ENOMEM;

	mutex_init(&port->lock);
	xa_init_flags(&port->sets, XA_FLAGS_ALLOC1);
	return 0;
}

/*
 * Sets can be left over here, because some versions of the RDMA core leak a counter that is
 * being bound to a QP while that QP is destroyed.
 */
void rivet_counters_cleanup(struct rivet_port_counters *port)
{
	struct bound_set *bound;
	unsigned long id;

	xa_for_each(&port->sets, id, bound)
		free_bound(bound);
	xa_destroy(&port->sets);
	mutex_destroy(&port->lock);
	free_percpu(port->own);
}
