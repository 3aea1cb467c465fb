// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Tracks which CPUs use each group of objects, and waits for their sections to end. */
#include <linux/cpumask.h>
#include <linux/slab.h>

#include "base/section.h"

/* Held by a CPU while it is in a section. */
DEFINE_PER_CPU(spinlock_t, rivet_section_lock);
DEFINE_PER_CPU(u32, rivet_section_count);

/*
 * For each group, a bitmap of the CPUs that have used it since the last wait. A CPU's bit
 * changes only under that CPU's rivet_section_lock.
 */
static unsigned long *users __read_mostly;

static unsigned long *users_of(u32 group)
{
	return users + group * BITS_TO_LONGS(nr_cpu_ids);
}

/* A section calls this before it looks up an object of @group. */
void rivet_section_use(u32 group)
{
	int cpu = smp_processor_id();

	rivet_assert_in_section();
	if (test_bit(cpu, users_of(group)))
		return;

	set_bit(cpu, users_of(group));
	/*
	 * Pairs with the first barrier in rivet_wait_users(). Either that function sees the
	 * bit and waits for this section, or this section sees that the object has been
	 * removed.
	 */
	smp_mb__after_atomic();
}

/**
 * rivet_wait_users() - wait for the sections that may have found an object
 * @group: the group of the object, which the caller has made impossible to look up
 * @forget: if not NULL, empties what a CPU has cached of the group. It is called
 *	between two of that CPU's sections.
 *
 * synchronize_rcu() would give the same guarantee, but a grace period takes milliseconds,
 * and programs deregister thousands of regions in a row.
 */
void rivet_wait_users(u32 group, void (*forget)(int cpu, u32 group))
{
	unsigned long *cpus = users_of(group);
	unsigned int cpu;

	might_sleep();
	/* Pairs with rivet_section_use(): remove the object before reading the bitmap. */
	smp_mb();
	for_each_set_bit(cpu, cpus, nr_cpu_ids) {
		spin_lock_bh(per_cpu_ptr(&rivet_section_lock, cpu));
		if (forget)
			forget(cpu, group);
		clear_bit_unlock(cpu, cpus);
		spin_unlock_bh(per_cpu_ptr(&rivet_section_lock, cpu));
	}
	/*
	 * Pairs with clear_bit_unlock() in a concurrent caller. If that caller cleared a
	 * bit first, the loop skipped the CPU, and the CPU's earlier sections must still be
	 * ordered before the object is freed.
	 */
	smp_mb();
}

/* Waits for the running section of every CPU. Use it to free an object that is in no group. */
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
