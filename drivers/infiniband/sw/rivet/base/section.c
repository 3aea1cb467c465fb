// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/cpumask.h>
#include <linux/slab.h>

#include "base/section.h"

/* Held by a CPU while it is in a section. */
DEFINE_PER_CPU(spinlock_t, rivet_section_lock);
DEFINE_PER_CPU(u32, rivet_section_count);

/* For each group, a bit for each CPU. A bit changes only under its CPU's lock. */
static unsigned long *users __read_mostly;

static unsigned long *users_of(u32 group)
{
	return users + group * BITS_TO_LONGS(nr_cpu_ids);
}

/* To be called in a section, before it looks for an object of @group. */
void rivet_section_use(u32 group)
{
	int cpu = smp_processor_id();

	rivet_assert_in_section();
	if (test_bit(cpu, users_of(group)))
		return;

	set_bit(cpu, users_of(group));
	/* Pairs with rivet_wait_users(): it sees the bit, or this CPU does not find the object. */
	smp_mb__after_atomic();
}

/**
 * rivet_wait_users() - wait for the sections that may have found an object
 * @group: the object's
 * @forget: if not NULL, empties what a CPU has cached of the group. It is called
 *	between two of that CPU's sections.
 *
 * RCU would promise the same, but programs deregister memory by the thousand, and
 * a grace period takes milliseconds.
 */
void rivet_wait_users(u32 group, void (*forget)(int cpu, u32 group))
{
	unsigned long *cpus = users_of(group);
	unsigned int cpu;

	might_sleep();
	/* Pairs with rivet_section_use(). */
	smp_mb();
	for_each_set_bit(cpu, cpus, nr_cpu_ids) {
		spin_lock_bh(per_cpu_ptr(&rivet_section_lock, cpu));
		if (forget)
			forget(cpu, group);
		clear_bit_unlock(cpu, cpus);
		spin_unlock_bh(per_cpu_ptr(&rivet_section_lock, cpu));
	}
	/* Pairs with another caller's clear_bit_unlock(), whose wait then stands for this one. */
	smp_mb();
}

/* Waits for every section that is running, for an object that is in no group. */
void rivet_wait_sections(void)
{
	int cpu;

	might_sleep();
	for_each_possible_cpu(cpu) {
		spin_lock_bh(per_cpu_ptr(&rivet_section_lock, cpu));
		spin_unlock_bh(per_cpu_ptr(&rivet_section_lock, cpu));
	}
}

int rivet_sections_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		spin_lock_init(per_cpu_ptr(&rivet_section_lock, cpu));

	users = kvcalloc(RIVET_GROUPS, BITS_TO_LONGS(nr_cpu_ids) * sizeof(*users), GFP_KERNEL);
	return users ? 0 : -ENOMEM;
}

void rivet_sections_exit(void)
{
	kvfree(users);
}
