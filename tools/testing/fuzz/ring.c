// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Whatever is written to a ring between the kernel's steps, each ends and stays within it. */
#include "fuzz.h"
#include "objects/queue/rq.h"

#define MAX_SGE 2

struct queue {
	struct rivet_rq rq;
	u8 *base;
	size_t size;
};

static struct queue create(u32 depth)
{
	struct rivet_ring_info info;
	struct queue queue = { .size = rivet_rq_plan(&info, 0, depth, MAX_SGE) };

	queue.base = calloc(1, queue.size);
	rivet_rq_init(&queue.rq, queue.base, &info, MAX_SGE);
	return queue;
}

static void resize(struct queue *queue, u32 depth)
{
	struct queue next = create(depth);

	if (!rivet_ring_move(&next.rq.ring, &queue->rq.ring))
		swap(next, *queue);
	free(next.base);
}

static void step(struct queue *queue, u8 kind, u8 a, u8 b)
{
	struct rivet_ring *ring = &queue->rq.ring;
	u64 pos = rivet_ring_pos(ring, a % ring->slots);
	struct rvt_wqe_sge sge[MAX_SGE];
	struct rivet_recv recv = { .sge = sge };
	const u8 *entry;

	switch (kind % 8) {
	case 0:
		queue->base[(kind / 8 << 8 | a) % queue->size] = b;
		break;
	case 1:
	case 2:
		/* A word for this lap, the last or the next. */
		atomic64_set(rivet_ring_state(ring, pos),
			     rivet_slot_word(pos + (b / 4 % 3 - 1) * RIVET_POS_FIRST, b % 4));
		break;
	case 3:
		rivet_rq_take(&queue->rq, &recv, 0);
		break;
	case 4:
		entry = rivet_ring_peek_ahead(ring, a);
		require(!entry || entry + ring->stride <= (u8 *)ring->state);
		break;
	case 5:
		require(rivet_ring_fill(ring) <= rivet_ring_depth(ring));
		break;
	case 6:
		rivet_ring_discard(ring);
		break;
	default:
		resize(queue, 1 + a % 8);
	}
	require(rivet_pos_index(ring->take_pos) < ring->slots);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct queue queue = create(3);

	for (; size >= 3; size -= 3, data += 3)
		step(&queue, data[0], data[1], data[2]);
	free(queue.base);
	return 0;
}
