/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A poller sees a whole entry, and never sleeps beside one: rivet_cq_push() against
 * a program that arms, polls and waits for an event.
 */
#define CPUS		2
#define VARIABLES	4
#define HEAD		0
#define ARMED		1
#define ENTRY(n)	(2 + (n))
#define COMPLETIONS	2

#include "memory.pml"

byte events, consumed;

active proctype kernel()
{
	byte produced;
	bool was_armed;

	do
	:: produced < COMPLETIONS ->
		store(0, ENTRY(produced), produced + 1);
		produced++;
		barrier(0, HEAD_RELEASE);
		store(0, HEAD, produced);
		barrier(0, BEFORE_NOTIFY);
		if
		:: LOAD(0, ARMED) ->
			barrier(0, true);
			compare_swap(0, ARMED, 1, 0, was_armed);
			events = events + was_armed
		:: else
		fi
	:: else -> break
	od
}

active proctype program()
{
	do
	:: store(1, ARMED, 1);
	   barrier(1, AFTER_ARMING);
	   do
	   :: LOAD(1, HEAD) > consumed ->
		assert(LOAD(1, ENTRY(consumed)) == consumed + 1);
		consumed++
	   :: else -> break
	   od;
end:	   events;
	   events--
	od
}

active proctype check()
{
	timeout;
	assert(consumed == COMPLETIONS)
}
