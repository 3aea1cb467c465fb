// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Allocating entries in a context's table of slot counts, and freeing an SRQ's slots. */
#include <stdlib.h>

#include "slots.h"

#define TABLE_SIZE (SLOTS_CHUNK * SLOTS_CHUNKS)

void rivet_slots_table_init(struct rivet_slots_table *table)
{
	pthread_mutex_init(&table->lock, NULL);
}

void rivet_slots_table_cleanup(struct rivet_slots_table *table)
{
	for (int i = 0; i < SLOTS_CHUNKS; i++)
		free(table->chunks[i]);
	pthread_mutex_destroy(&table->lock);
}

/* Gives the entry its next tag after @tag, never SLOTS_NO_TAG, and zeroes its freed count. */
static void retag(struct rivet_slots *slots, uint32_t tag)
{
	atomic_store(&slots->freed, (__u64)(tag + TABLE_SIZE ?: TABLE_SIZE) << 32);
}

static struct rivet_slots *new_table_entry(struct rivet_slots_table *table)
{
	uint32_t index = table->count;
	struct rivet_slots *slots;

	if (index == TABLE_SIZE)
		return NULL;
	if (!table->chunks[index / SLOTS_CHUNK])
		table->chunks[index / SLOTS_CHUNK] = calloc(SLOTS_CHUNK, sizeof(*slots));

	slots = rivet_slots_find(table, index);
	if (slots)
		retag(slots, table->count++);
	return slots;
}

/*
 * Returns the counts for a new queue, with no slot taken, or NULL if memory is short or
 * the table is full. @srq_tag is the SRQ's tag if the counts are for a QP's receives from
 * an SRQ, and SLOTS_NO_TAG otherwise.
 */
struct rivet_slots *rivet_slots_get(struct rivet_slots_table *table, uint32_t srq_tag)
{
	struct rivet_slots *slots;

	pthread_mutex_lock(&table->lock);
	slots = table->unused;
	if (slots)
		table->unused = slots->next_unused;
	else
		slots = new_table_entry(table);
	pthread_mutex_unlock(&table->lock);

	if (slots) {
		atomic_store(&slots->posted, 0);
		atomic_store(&slots->srq_tag, srq_tag);
	}
	return slots;
}

/*
 * Returns a destroyed queue's entry to the table. The entry gets a new tag, so
 * completions that carry the old one free nothing from now on. @slots may be NULL.
 */
void rivet_slots_put(struct rivet_slots_table *table, struct rivet_slots *slots)
{
	if (!slots)
		return;

	retag(slots, rivet_slots_tag(slots));
	pthread_mutex_lock(&table->lock);
	slots->next_unused = table->unused;
	table->unused = slots;
	pthread_mutex_unlock(&table->lock);
}

/*
 * Frees @count slots of the basic (non-XRC) SRQ that has @tag; a negative @count takes
 * them again. Such an SRQ's receives complete on many CQs in no common order, so its
 * slots are freed by amount and not up to a request's number.
 */
void rivet_slots_add(struct rivet_slots_table *table, uint32_t tag, int32_t count)
{
	struct rivet_slots *slots = rivet_slots_find(table, tag);
	__u64 old = atomic_load(&slots->freed);

	while (old >> 32 == tag &&
	       !atomic_compare_exchange_weak(&slots->freed, &old,
					     (__u64)tag << 32 | (uint32_t)(old + count)))
		;
}

/*
 * Does the work of rivet_slots_free() for a QP that receives from an SRQ: the slots by
 * which the QP's count advances are freed in the SRQ.
 *
 * The SRQ is credited before the QP's count advances, and the credit is undone if another
 * poller changed that count first. In the other order, a thread could stall between the
 * two steps. A second poller would then see the slots as freed and return, and its next
 * post could fail with ENOMEM although the SRQ should have room.
 */
void rivet_slots_free_srq(struct rivet_slots_table *table, struct rivet_slots *slots,
			  struct rivet_release release)
{
	__u64 old, new = (__u64)release.tag << 32 | release.number;
	uint32_t srq_tag = atomic_load(&slots->srq_tag);
	int32_t count;

	old = atomic_load(&slots->freed);
	while (srq_tag && (count = rivet_slots_newly_freed(old, release)) > 0) {
		rivet_slots_add(table, srq_tag, count);
		if (atomic_compare_exchange_strong(&slots->freed, &old, new))
			return;
		rivet_slots_add(table, srq_tag, -count);
	}
}
