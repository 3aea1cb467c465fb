/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Shared memory behind store buffers. Each CPU has a buffer for each variable, so
 * a store may pass earlier stores, as on arm64, and a load may pass any store.
 * Loads keep their own order.
 *
 * A model defines CPUS and VARIABLES. A barrier's name is 1 if the source has it,
 * and else 0.
 */

#define SLOT(cpu, variable) ((cpu) * VARIABLES + (variable))

byte memory[VARIABLES];
chan buffers[CPUS * VARIABLES] = [2] of { byte };
byte newest[CPUS * VARIABLES];
byte buffered[CPUS];

#define LOAD(cpu, variable) \
	(len(buffers[SLOT(cpu, variable)]) -> newest[SLOT(cpu, variable)] : memory[variable])

inline store(cpu, variable, value)
{
	d_step {
		nfull(buffers[SLOT(cpu, variable)]);
		newest[SLOT(cpu, variable)] = value;
		buffers[SLOT(cpu, variable)] ! newest[SLOT(cpu, variable)];
		buffered[cpu]++
	}
}

/* A full barrier. Before a store it makes a release, which is all that it is here. */
inline barrier(cpu, present)
{
	!(present) || !buffered[cpu]
}

/* It acts on memory itself, but orders nothing else. */
inline compare_swap(cpu, variable, expected, desired, swapped)
{
	d_step {
		empty(buffers[SLOT(cpu, variable)]);
		swapped = memory[variable] == expected;
		memory[variable] = (swapped -> desired : memory[variable])
	}
}

inline lock(taken)
{
	d_step { !taken; taken = true }
}

inline unlock(cpu, taken)
{
	d_step { !buffered[cpu]; taken = false }
}

#define CAN_DRAIN(n) \
	:: d_step { \
		n < CPUS * VARIABLES && len(buffers[n % (CPUS * VARIABLES)]); \
		buffers[n % (CPUS * VARIABLES)] ? memory[n % VARIABLES]; \
		buffered[n / VARIABLES % CPUS]--; \
		newest[n % (CPUS * VARIABLES)] = \
			(len(buffers[n % (CPUS * VARIABLES)]) -> newest[n % (CPUS * VARIABLES)] : 0) \
	}
#define CAN_DRAIN_4(n) CAN_DRAIN((n)) CAN_DRAIN((n + 1)) CAN_DRAIN((n + 2)) CAN_DRAIN((n + 3))

active proctype drain()
{
	assert(CPUS * VARIABLES <= 24);
end:	do
	CAN_DRAIN_4(0) CAN_DRAIN_4(4) CAN_DRAIN_4(8) CAN_DRAIN_4(12) CAN_DRAIN_4(16) CAN_DRAIN_4(20)
	od
}
