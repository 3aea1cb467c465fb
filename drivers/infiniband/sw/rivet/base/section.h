/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Sections: how the data path uses objects without taking references.
 *
 * A section runs with bottom halves off, under a lock of its CPU's own, and neither
 * sleeps nor nests. What it finds stays valid until it ends. To free such an
 * object, make it unfindable, wait for the sections that may have it, and free it.
 *
 * For objects that come and go often, a section first declares the *group* that
 * the object is in. The wait then concerns only the CPUs that have used that group
 * since its last wait, however many CPUs the machine has.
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

/* The first group of regions, of QPs, and of objects that go by their address. */
enum {
	RIVET_GROUP_REGIONS = 0,
	RIVET_GROUP_QPS = RIVET_GROUP_REGIONS + RIVET_REGION_GROUPS,
	RIVET_GROUP_ADDRESSES = RIVET_GROUP_QPS + RIVET_QP_GROUPS,
	RIVET_GROUPS = RIVET_GROUP_ADDRESSES + (1 << RIVET_ADDRESS_BITS),
};

DECLARE_PER_CPU(spinlock_t, rivet_section_lock);
DECLARE_PER_CPU(u32, rivet_section_count);

/* A section is an RCU reader as it is. Only lockdep needs to be told. */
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

/* Tells this section from the ones before it on this CPU. It is never 0. */
static inline u32 rivet_section_serial(void)
{
	return raw_cpu_read(rivet_section_count) << 1 | 1;
}

/* The address is not followed, so the object may be gone already. */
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
