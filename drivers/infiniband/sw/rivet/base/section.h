/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Sections: how the data path uses objects without taking references.
 *
 * A section runs with bottom halves off, under its CPU's rivet_section_lock. It must not
 * sleep, and sections do not nest. An object that a section has looked up stays valid until
 * the section ends. To free such an object, make it impossible to look up, wait for the
 * sections that may have found it, and then free it.
 *
 * Objects that are freed often are divided into groups. A section declares the group with
 * rivet_section_use() before it looks for the object. rivet_wait_users() then waits only
 * for the CPUs that have used that group since the previous wait, however many CPUs the
 * machine has.
 */
#ifndef RIVET_SECTION_H
#define RIVET_SECTION_H

#include <linux/hash.h>
#include <linux/percpu.h>
#include <linux/rcupdate.h>
#include <linux/spinlock.h>

#define RIVET_REGION_GROUPS	256
#define RIVET_QP_GROUPS		1024
#define RIVET_ADDRESS_BITS	10

/* The first group number for regions, for QPs, and for objects that are grouped by address. */
enum {
	RIVET_GROUP_REGIONS = 0,
	RIVET_GROUP_QPS = RIVET_GROUP_REGIONS + RIVET_REGION_GROUPS,
	RIVET_GROUP_ADDRESSES = RIVET_GROUP_QPS + RIVET_QP_GROUPS,
	RIVET_GROUPS = RIVET_GROUP_ADDRESSES + (1 << RIVET_ADDRESS_BITS),
};

DECLARE_PER_CPU(spinlock_t, rivet_section_lock);
DECLARE_PER_CPU(u32, rivet_section_count);

/*
 * Turning bottom halves off already makes a section an RCU read-side critical section. The
 * call of rcu_read_lock() only tells lockdep so.
 */
static inline void rivet_section_enter(void)
	__acquires(&rivet_section_lock)
{
	local_bh_disable();
	spin_lock(this_cpu_ptr(&rivet_section_lock));
	raw_cpu_inc(rivet_section_count);
	if (IS_ENABLED(CONFIG_PROVE_RCU))
		rcu_read_lock();
}

static inline void rivet_section_exit(void)
	__releases(&rivet_section_lock)
{
	if (IS_ENABLED(CONFIG_PROVE_RCU))
		rcu_read_unlock();
	spin_unlock(this_cpu_ptr(&rivet_section_lock));
	local_bh_enable();
}

static inline void rivet_assert_in_section(void)
{
	lockdep_assert_held(this_cpu_ptr(&rivet_section_lock));
}

/* Returns a number, never 0, that tells the current section from earlier ones on this CPU. */
static inline u32 rivet_section_serial(void)
{
	return raw_cpu_read(rivet_section_count) << 1 | 1;
}

/* This only hashes the pointer, so it is safe even if @object has been freed. */
static inline u32 rivet_group_of(const void *object)
{
	return RIVET_GROUP_ADDRESSES + hash_ptr(object, RIVET_ADDRESS_BITS);
}

void rivet_section_use(u32 group);
void rivet_wait_users(u32 group, void (*forget)(int cpu, u32 group));
void rivet_wait_sections(void);

int rivet_sections_init(void);
void rivet_sections_exit(void);

#endif
