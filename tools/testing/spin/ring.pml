/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A work ring that two threads share: rivet_ring_claim() and rivet_ring_commit()
 * against rivet_ring_peek(), with slots that are passed, renewed and given up.
 * The second thread may also claim stretches, as rivet_stretch_claim() does.
 * Each request is taken once, whole and in its thread's order, and none waits
 * for a thread that stalls.
 *
 * A position is a plain count here, from SLOTS on.
 */
#define CPUS		3
#define KERNEL		2
#define SLOTS		3
#define VARIABLES	8
#define NEXT		0
#define TAIL		1
#define STATE(pos)	(2 + (pos) % SLOTS)
#define ENTRY(pos)	(5 + (pos) % SLOTS)

#define BUSY		1
#define PASSED		2
#define READY		3
#define WORD(pos, tag)	((pos) * 4 + (tag))
#define LAST_POS	(3 * SLOTS)

#define POSTS(thread)	(1 + 2 * (thread))

#include "memory.pml"

byte returned[2], taken[2];

proctype poster(byte me)
{
	byte pos, word, mine, start;
	bool swapped;

begin:
	if
	:: me -> d_step { start = LOAD(me, NEXT); pos = start }
	:: goto claim
	fi;
stretch:
	word = LOAD(me, STATE(pos));
	if
	:: word % 4 == READY && word / 4 < pos && pos - start < SLOTS - 1 && pos <= LAST_POS &&
	   (pos + 1) % SLOTS != LOAD(me, TAIL) ->
		compare_swap(me, STATE(pos), word, WORD(pos, BUSY), swapped);
		if
		:: swapped -> goto fill
		:: else
		fi
	:: else
	fi;
	compare_swap(me, NEXT, start, pos, swapped);
	start = 0;

claim:
	pos = LOAD(me, NEXT);
	/* The search is bounded by the laps of the ring. */
end_bound:
	pos <= LAST_POS;
	word = LOAD(me, STATE(pos));
	if
	:: word / 4 > pos -> assert(LOAD(me, NEXT) != pos); goto claim
	:: word / 4 < pos ->
end_full:	(pos + 1) % SLOTS != LOAD(me, TAIL) || LOAD(me, STATE(pos)) != word;
		compare_swap(me, STATE(pos), word, WORD(pos, BUSY), swapped);
		if
		:: !swapped -> goto claim
		:: else -> mine = word % 4 != PASSED
		fi
	:: else -> mine = false
	fi;
	compare_swap(me, NEXT, pos, pos + 1, swapped);
	if
	:: !mine -> goto claim
	:: else
	fi;

fill:
	store(me, ENTRY(pos), 1 + me + 2 * returned[me]);
	barrier(me, COMMIT_RELEASE);
	word = WORD(pos, BUSY);
	do
	:: atomic {
		compare_swap(me, STATE(pos), word, word | READY, swapped);
		word = (swapped -> word : memory[STATE(pos)]);
		if
		:: swapped -> returned[me] = returned[me] + (word % 4 == BUSY); break
		:: else
		fi
	   }
	od;
	if
	:: start && word % 4 == BUSY && returned[me] < POSTS(me) -> pos++; goto stretch
	:: start -> compare_swap(me, NEXT, start, pos + 1, swapped)
	:: !start
	fi;
	if
	:: returned[me] < POSTS(me) -> d_step { pos = 0; word = 0; mine = 0; start = 0 }; goto begin
	:: else
	fi
}

#define IS(pos, tag)	(LOAD(KERNEL, STATE(pos)) == WORD(pos, tag))
#define UNTAKEN		(returned[0] + returned[1] - taken[0] - taken[1])

proctype kernel()
{
	byte take = SLOTS, pos, word, entry;
	bool swapped;

end:	do
	:: d_step { UNTAKEN; word = LOAD(KERNEL, STATE(take)); pos = take };
	   assert(word == WORD(take, READY) || word == WORD(take, BUSY));
	   do
	   :: word % 4 == BUSY && IS(pos, BUSY) -> pos++
	   :: else -> break
	   od;
	   /* A post that has returned is found, whatever the other thread is doing. */
	   assert(IS(pos, READY));

	   do
	   :: take != pos && IS(take, BUSY) ->
		store(KERNEL, TAIL, (take + 1) % SLOTS);
		barrier(KERNEL, true);
		compare_swap(KERNEL, STATE(take), WORD(take, BUSY), WORD(take, PASSED), swapped);
		if
		:: swapped -> take++
		:: else -> break
		fi
	   :: else -> break
	   od;
	   assert(IS(take, READY));

	   d_step {
		entry = LOAD(KERNEL, ENTRY(take)) - 1;
		assert(entry / 2 == taken[entry % 2]);
		taken[entry % 2]++;
		entry = 0;
		take++
	   };
	   store(KERNEL, TAIL, take % SLOTS)
	od
}

init
{
	atomic {
		memory[NEXT] = SLOTS;
		memory[STATE(0)] = WORD(0, READY);
		memory[STATE(1)] = WORD(1, READY);
		memory[STATE(2)] = WORD(2, READY);
		run poster(0);
		run poster(1);
		run kernel()
	};
	timeout;
	assert(memory[NEXT] > LAST_POS || (taken[0] == POSTS(0) && taken[1] == POSTS(1)))
}
