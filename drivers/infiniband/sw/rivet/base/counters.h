/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Counters. A set holds every counter, and has a copy for each CPU. An event is counted in
 * exactly one set: that of the struct rdma_counter to which its QP is bound, or else the
 * port's own.
 */
#ifndef RIVET_COUNTERS_H
#define RIVET_COUNTERS_H

#include <asm/local64.h>
#include <linux/mutex.h>
#include <linux/percpu.h>
#include <linux/xarray.h>
#include <rdma/ib_verbs.h>

enum rivet_counter {
#define COUNTER(name) RIVET_C_##name
#define OPTIONAL COUNTER
#include "base/counter_list.h"
#undef COUNTER
#undef OPTIONAL
	RIVET_COUNTERS,

	/* Only the performance agent reports these. They count by the direction of the data. */
	RIVET_C_port_xmit_bytes = RIVET_COUNTERS,
	RIVET_C_port_xmit_packets,
	RIVET_C_port_rcv_bytes,
	RIVET_C_port_rcv_packets,
	RIVET_ALL_COUNTERS,
};

#define RIVET_FIRST_OPTIONAL RIVET_C_busy_time_ns

enum rivet_role {
	RIVET_REQUESTER,
	RIVET_RESPONDER,
	RIVET_ROLES,
};

enum rivet_kind {
	RIVET_KIND_SEND,
	RIVET_KIND_WRITE,
	RIVET_KIND_READ,
	RIVET_KIND_ATOMIC,
	RIVET_KINDS,
};

enum rivet_path {
	RIVET_PATH_DIRECT,
	RIVET_PATH_WIRE,
	RIVET_PATHS,
};

/* The traffic of one combination of role, path and kind of operation. */
struct rivet_flow {
	local64_t requests;
	local64_t bytes;
	local64_t packets;	/* how many packets the bytes need at the path MTU */
};

/*
 * A segment updates just one entry of @flows, and readers derive the traffic counters from
 * those. Each CPU writes only its own copy of a set, so there is no lock.
 */
struct rivet_counter_set {
	struct rivet_flow flows[RIVET_ROLES][RIVET_PATHS][RIVET_KINDS];
	local64_t events[RIVET_COUNTERS];
};

/* Counter values, summed over all CPUs. */
struct rivet_counts {
	u64 value[RIVET_ALL_COUNTERS];
};

struct rivet_port_counters {
	struct rivet_counter_set __percpu *own;	/* constant */
	unsigned long optional;		/* atomic: a bit for each enabled optional counter */

	struct mutex lock;		/* guards the fields below */
	struct xarray sets;		/* a set for each struct rdma_counter, by its id */
	u32 next_id;
	struct rivet_counts retired;	/* the sum of the sets that have been freed */
};

extern const struct rdma_stat_desc rivet_counter_descs[RIVET_COUNTERS];

/* The caller must stay on its CPU, as it does in a section or with preemption off. */
static inline void rivet_count_many(struct rivet_counter_set __percpu *set,
				    enum rivet_counter counter, u64 amount)
{
	local64_add(amount, &this_cpu_ptr(set)->events[counter]);
}

static inline void rivet_count(struct rivet_counter_set __percpu *set,
			       enum rivet_counter counter)
{
	rivet_count_many(set, counter, 1);
}

static inline void rivet_count_flow(struct rivet_flow *flow, u32 requests, u32 bytes, u32 packets)
{
	local64_add(requests, &flow->requests);
	local64_add(bytes, &flow->bytes);
	local64_add(packets, &flow->packets);
}

static inline bool rivet_counter_is_on(const struct rivet_port_counters *port,
				       enum rivet_counter counter)
{
	return counter < RIVET_FIRST_OPTIONAL ||
	       test_bit(counter - RIVET_FIRST_OPTIONAL, &port->optional);
}

int rivet_counters_init(struct rivet_port_counters *port);
void rivet_counters_cleanup(struct rivet_port_counters *port);

int rivet_counter_set_add(struct rivet_port_counters *port, u32 *id);
struct rivet_counter_set __percpu *
rivet_counter_set_find(struct rivet_port_counters *port, u32 id);
void rivet_counter_set_retire(struct rivet_port_counters *port, u32 id);

void rivet_counts_add(struct rivet_counts *counts,
		      struct rivet_counter_set __percpu *set);
void rivet_counts_total(struct rivet_counts *counts,
			struct rivet_port_counters *port);
u64 rivet_event_total(struct rivet_port_counters *port, enum rivet_counter counter);

#endif
