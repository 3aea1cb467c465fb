/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A post and the engine's going idle never miss each other: rivet_sends_posted()
 * against rivet_requester_run(), which a worker and the polling thread run too.
 */
#define CPUS		3
#define VARIABLES	2
#define POSTED		0	/* stands for the slots' state words */
#define NO_DOORBELL	1	/* need_doorbell, inverted so that it starts at 0 */
#define POSTS		3

#include "memory.pml"

bool locked, need_doorbell = true;
byte taken;

inline set_need_doorbell(cpu, need)
{
	if
	:: need_doorbell != need -> need_doorbell = need; store(cpu, NO_DOORBELL, !need)
	:: else
	fi
}

inline run_queue(cpu, watched)
{
	lock(locked);
	do
	:: if
	   :: LOAD(cpu, POSTED) > taken ->
		taken++;
		if
		:: set_need_doorbell(cpu, false)
		:: skip
		fi
	   :: else ->
		if
		:: watched -> set_need_doorbell(cpu, false); break
		:: !watched && need_doorbell -> break
		:: else -> set_need_doorbell(cpu, true); barrier(cpu, ENGINE_IDLE)
		fi
	   fi
	od;
	unlock(cpu, locked)
}

active proctype poster()
{
	byte posts;

	do
	:: posts < POSTS ->
		posts++;
		store(0, POSTED, posts);
		barrier(0, POSTER_SETTLE && SEND_SETTLES);
		if
		:: !LOAD(0, NO_DOORBELL) -> run_queue(0, false)
		:: else
		fi
	:: else -> break
	od
}

active proctype worker()
{
	run_queue(1, false)
}

active proctype poller()
{
	run_queue(2, true);
	run_queue(2, false)
}

active proctype check()
{
	timeout;
	assert(taken == POSTS && !memory[NO_DOORBELL])
}
