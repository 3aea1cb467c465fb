/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A receive that is posted while its QP fails is flushed: rivet_post_recv() against
 * rivet_qp_set_state() and the flush that follows.
 */
#define CPUS		2
#define VARIABLES	2
#define POSTED		0
#define FAILED		1
#define POSTS		2

#include "memory.pml"

bool locked;
byte flushed;

inline flush(cpu)
{
	do
	:: LOAD(cpu, POSTED) > flushed -> flushed++
	:: else -> break
	od
}

active proctype poster()
{
	byte posts;

	do
	:: posts < POSTS ->
		posts++;
		store(0, POSTED, posts);
		barrier(0, POSTER_SETTLE && RECV_SETTLES);
		if
		:: LOAD(0, FAILED) -> lock(locked); flush(0); unlock(0, locked)
		:: else
		fi
	:: else -> break
	od
}

active proctype failure()
{
	lock(locked);
	store(1, FAILED, 1);
	barrier(1, STATE_CHANGED);
	flush(1);
	unlock(1, locked)
}

active proctype check()
{
	timeout;
	assert(flushed == POSTS)
}
