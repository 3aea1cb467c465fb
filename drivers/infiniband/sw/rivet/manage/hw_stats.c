// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* `rdma statistic`: the port's counters, and those that QPs are bound to. */
#include "manage/device.h"
#include "qp/qp.h"

static struct rivet_port_counters *counters_of(struct ib_device *ibdev)
{
	return &to_rivet_device(ibdev)->port.counters;
}

static struct rdma_hw_stats *rivet_alloc_port_stats(struct ib_device *ibdev,
						    u32 port_num)
{
	struct rdma_hw_stats *stats;
	int i;

	stats = rdma_alloc_hw_stats_struct(rivet_counter_descs, RIVET_COUNTERS, 0);
	for (i = 0; stats && i < RIVET_COUNTERS; i++)
		assign_bit(i, stats->is_disabled,
			   !rivet_counter_is_on(counters_of(ibdev), i));
	return stats;
}

static void read_set(struct rdma_hw_stats *stats,
		     struct rivet_counter_set __percpu *set)
{
	struct rivet_counts counts = {};
	int i;

	rivet_counts_add(&counts, set);
	for (i = 0; i < RIVET_COUNTERS; i++)
		stats->value[i] = counts.value[i];
}

/*
 * Reads only the port's own set, since the RDMA core adds the bound counters and those that
 * have been freed.
 *
 * A return value of RIVET_COUNTERS says that all values are fresh, and sysfs then caches
 * them for the rest of the jiffy, even with a lifespan of 0. So return @index, which says
 * that only that one is fresh. nldev asks for index 0, and needs the full count.
 */
static int rivet_get_hw_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats,
			      u32 port_num, int index)
{
	read_set(stats, counters_of(ibdev)->own);
	return index ?: RIVET_COUNTERS;
}

static int rivet_modify_hw_stat(struct ib_device *ibdev, u32 port_num,
				unsigned int index, bool enable)
{
	assign_bit(index - RIVET_FIRST_OPTIONAL, &counters_of(ibdev)->optional,
		   enable);
	return 0;
}

static struct rdma_hw_stats *rivet_counter_alloc_stats(struct rdma_counter *counter)
{
	return rivet_alloc_port_stats(counter->device, counter->port);
}

static int rivet_counter_update_stats(struct rdma_counter *counter)
{
	struct rivet_port_counters *port = counters_of(counter->device);
	int i;

	read_set(counter->stats, rivet_counter_set_find(port, counter->id));
	for (i = RIVET_FIRST_OPTIONAL; i < RIVET_COUNTERS; i++)
		assign_bit(i, counter->stats->is_disabled,
			   !rivet_counter_is_on(port, i));
	return 0;
}

/* The core insists on this operation, though rivet does not extend the structure. */
static void rivet_counter_init(struct rdma_counter *counter)
{
}

static int rivet_counter_dealloc(struct rdma_counter *counter)
{
	rivet_counter_set_retire(counters_of(counter->device), counter->id);
	return 0;
}

/*
 * Allocates the counter's set at its first bind. If that bind fails, the RDMA core frees
 * @counter without calling counter_dealloc, so the set must be freed here.
 */
static int rivet_counter_bind_qp(struct rdma_counter *counter, struct ib_qp *ibqp, u32 port_num)
{
	struct rivet_port_counters *port = counters_of(counter->device);
	bool first = !counter->id;
	int err;

	if (first) {
		err = rivet_counter_set_add(port, &counter->id);
		if (err)
			return err;
	}

	err = rivet_qp_count_in(to_rivet_qp(ibqp), port->own,
				rivet_counter_set_find(port, counter->id));
	if (!err)
		ibqp->counter = counter;
	else if (first)
		rivet_counter_dealloc(counter);
	return err;
}

static int rivet_counter_unbind_qp(struct ib_qp *ibqp, u32 port_num)
{
	struct rivet_port_counters *port = counters_of(ibqp->device);
	struct rdma_counter *counter = xchg(&ibqp->counter, NULL);

	if (!counter)
		return -EINVAL;

	/* The core holds the counter until this returns. */
	rivet_qp_count_in(to_rivet_qp(ibqp),
			  rivet_counter_set_find(port, counter->id), port->own);
	return 0;
}

const struct ib_device_ops rivet_stats_ops = {
	.alloc_hw_port_stats = rivet_alloc_port_stats,
	.counter_alloc_stats = rivet_counter_alloc_stats,
	.counter_bind_qp = rivet_counter_bind_qp,
	.counter_dealloc = rivet_counter_dealloc,
	.counter_init = rivet_counter_init,
	.counter_unbind_qp = rivet_counter_unbind_qp,
	.counter_update_stats = rivet_counter_update_stats,
	.get_hw_stats = rivet_get_hw_stats,
	.modify_hw_stat = rivet_modify_hw_stat,

	.size_rdma_counter = sizeof(struct rdma_counter),
};
