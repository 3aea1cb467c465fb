// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "ledger.h"

/*
 * A buffer passes from its poster to its poller through the kernel, where
 * ThreadSanitizer cannot follow. This is the only ordering that it is told of.
 */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define give_to_kernel(buffer) __tsan_release(buffer)
#define take_from_kernel(buffer) __tsan_acquire(buffer)
#else
#define give_to_kernel(buffer) ((void)(buffer))
#define take_from_kernel(buffer) ((void)(buffer))
#endif

#define UNTOUCHED 0xee

struct ledger_entry {
	uint8_t source[MAX_INLINE];
	uint8_t sink[MAX_INLINE];
	atomic_uint sent;	/* completions of this send */
	atomic_uint received;	/* completions of this receive */
	atomic_uint delivered;	/* receives that held this message */
};

void ledger_create(struct ledger *ledger, unsigned int size)
{
	ledger->mr = region_create(size * sizeof(*ledger->entries));
	ledger->entries = ledger->mr->addr;
	ledger->size = size;
}

/* Fills a buffer with a message and its padding, and returns its length. */
static unsigned int compose(unsigned int id, uint8_t *buffer)
{
	uint64_t words[MAX_INLINE / 8], state = seed << 32 | id;
	unsigned int length = 1 + random_below(&state, MAX_INLINE);
	unsigned int i;

	for (i = 0; i < COUNT_OF(words); i++)
		words[i] = random_next(&state);
	memcpy(buffer, words, length);
	memset(buffer + length, UNTOUCHED, MAX_INLINE - length);
	return length;
}

/* Cuts a buffer into pieces, some of them empty, and returns how many. */
static int scatter(const struct ledger *ledger, uint8_t *buffer,
		   unsigned int length, uint64_t *state, struct ibv_sge *sge)
{
	int i, count = 1 + random_below(state, MAX_SGE);

	for (i = 0; i < count; i++) {
		sge[i].addr = (uintptr_t)buffer;
		sge[i].length = i == count - 1 ? length :
						 random_below(state, length + 1);
		sge[i].lkey = ledger->mr->lkey;
		buffer += sge[i].length;
		length -= sge[i].length;
	}
	return count;
}

void ledger_send(struct ledger *ledger, unsigned int id, struct send *send)
{
	uint8_t *buffer = ledger->entries[id].source;
	uint64_t state = ~seed << 32 | id;

	CHECK(id < ledger->size);
	send->wr = (struct ibv_send_wr){
		.wr_id = id,
		.opcode = IBV_WR_SEND_WITH_IMM,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = id,
		.sg_list = send->sge,
		.num_sge = scatter(ledger, buffer, compose(id, buffer), &state,
				   send->sge),
	};
	if (random_below(&state, 2))
		send->wr.send_flags |= IBV_SEND_INLINE;
}

void ledger_recv(struct ledger *ledger, unsigned int id, struct recv *recv)
{
	uint8_t *buffer = ledger->entries[id].sink;
	uint64_t state = seed << 32 | ~id;

	CHECK(id < ledger->size);
	memset(buffer, UNTOUCHED, MAX_INLINE);
	recv->wr = (struct ibv_recv_wr){
		.wr_id = id,
		.sg_list = recv->sge,
		.num_sge = scatter(ledger, buffer, MAX_INLINE, &state, recv->sge),
	};
	give_to_kernel(buffer);
}

static void once(atomic_uint *count, const char *what, unsigned int id)
{
	if (atomic_fetch_add_explicit(count, 1, memory_order_relaxed))
		FAIL("%s %u came twice", what, id);
}

/* Fails on an error, on wrong bytes, and on anything that it has seen before. */
void ledger_record(struct ledger *ledger, const struct ibv_wc *wc)
{
	uint8_t wanted[MAX_INLINE];
	struct ledger_entry *entry;

	CHECK_EQ(wc->status, IBV_WC_SUCCESS);
	CHECK(wc->wr_id < ledger->size);
	entry = &ledger->entries[wc->wr_id];
	if (wc->opcode == IBV_WC_SEND) {
		once(&entry->sent, "send", wc->wr_id);
		return;
	}

	CHECK_EQ(wc->opcode, IBV_WC_RECV);
	CHECK(wc->imm_data < ledger->size);
	once(&entry->received, "receive", wc->wr_id);
	once(&ledger->entries[wc->imm_data].delivered, "message", wc->imm_data);

	take_from_kernel(entry->sink);
	CHECK_EQ(wc->byte_len, compose(wc->imm_data, wanted));
	CHECK_OK(memcmp(entry->sink, wanted, MAX_INLINE));
}

/* Checks that the first @used sends and receives have all completed. */
void ledger_close(struct ledger *ledger, unsigned int used)
{
	unsigned int id;

	for (id = 0; id < ledger->size; id++) {
		CHECK_EQ(ledger->entries[id].sent, id < used);
		CHECK_EQ(ledger->entries[id].received, id < used);
		CHECK_EQ(ledger->entries[id].delivered, id < used);
	}
	region_destroy(ledger->mr);
}

void ledger_post_send(struct ledger *ledger, const struct pair *pair,
		      unsigned int id)
{
	struct send send;

	ledger_send(ledger, id, &send);
	CHECK_OK(pair_post_send(pair, &send.wr));
}

void ledger_post_recv(struct ledger *ledger, const struct pair *pair,
		      unsigned int id)
{
	struct recv recv;

	ledger_recv(ledger, id, &recv);
	CHECK_OK(pair_post_recv(pair, &recv.wr));
}

void ledger_collect(struct ledger *ledger, const struct pair *pair,
		    unsigned int completions)
{
	while (completions--) {
		struct ibv_wc wc = pair_wait(pair);

		ledger_record(ledger, &wc);
	}
}

void ledger_exchange(struct ledger *ledger, const struct pair *pair,
		     unsigned int id)
{
	ledger_post_recv(ledger, pair, id);
	ledger_post_send(ledger, pair, id);
	ledger_collect(ledger, pair, 2);
}
