// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What the agents call outside their own files, for one thread and no device. */
#include "fabric/subnet.h"
#include "fuzz.h"
#include "manage/agents/agents.h"

struct workqueue_struct *system_long_wq;

int locks_held;

void mutex_lock(struct mutex *lock)
{
	require(!locks_held++);
}

void mutex_unlock(struct mutex *lock)
{
	locks_held--;
}

ssize_t sized_strscpy(char *to, const char *from, size_t size)
{
	size_t length = strnlen(from, size - 1);

	memcpy(to, from, length);
	to[length] = 0;
	return length;
}

void rivet_counts_total(struct rivet_counts *counts, struct rivet_port_counters *port)
{
	memset(counts, 0x7f, sizeof(*counts));
}

void _raw_spin_lock_bh(raw_spinlock_t *lock)
{
	require(!lock->raw_lock.locked++);
}

void _raw_spin_unlock_bh(raw_spinlock_t *lock)
{
	require(lock->raw_lock.locked--);
}

/* No cable counts its traffic here, so nothing looks for a CPU. */
struct cpumask __cpu_possible_mask;
unsigned long __per_cpu_offset[NR_CPUS];
unsigned int nr_cpu_ids;

unsigned long _find_next_bit(const unsigned long *bits, unsigned long size, unsigned long start)
{
	while (start < size && !test_bit(start, bits))
		start++;
	return min(start, size);
}

bool mod_delayed_work_on(int cpu, struct workqueue_struct *wq, struct delayed_work *work,
			 unsigned long delay)
{
	return true;
}

bool queue_delayed_work_on(int cpu, struct workqueue_struct *wq, struct delayed_work *work,
			   unsigned long delay)
{
	return true;
}

/* Each look at the clock takes a second. */
time64_t ktime_get_seconds(void)
{
	static time64_t now;

	return ++now;
}

ktime_t ktime_get(void)
{
	return ktime_get_seconds() * NSEC_PER_SEC;
}

/* No node has a device to tell. */
void ib_dispatch_event(const struct ib_event *event)
{
	require(false);
}

void ib_device_put(struct ib_device *device)
{
	require(false);
}

void refcount_warn_saturate(refcount_t *count, enum refcount_saturation_type type)
{
	require(false);
}
