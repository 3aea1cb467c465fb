// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Cuts outgoing packets from pages that each CPU keeps and uses again. Distributions turn on
 * init_on_alloc, with which the kernel clears every new page and slab object, and that would cost
 * about as much as filling them.
 */
#include <net/sock.h>

#include "transport/wire/buffers.h"

#define RIVET_PACKET_GFP	(GFP_ATOMIC | __GFP_NOWARN)

/* The most pages that a CPU keeps, and their size. It gets one more only while all are in use. */
#define RIVET_KEPT_PAGES	16
#define RIVET_KEPT_SIZE		SZ_32K

struct rivet_buffers {
	struct page_frag frag;			/* holds a reference to its page */
	u32 count;
	struct page *kept[RIVET_KEPT_PAGES];	/* and so does each of these */
};

static DEFINE_PER_CPU(struct rivet_buffers, cpu_buffers);

static void drop_page(struct page_frag *frag)
{
	if (frag->page)
		put_page(frag->page);
	frag->page = NULL;
}

static noinline bool next_page(struct rivet_buffers *buffers, u32 size)
{
	struct page_frag *frag = &buffers->frag;
	u32 i;

	if (size > RIVET_KEPT_SIZE)
		return false;

	drop_page(frag);
	for (i = 0; i < buffers->count; i++) {
		if (page_ref_count(buffers->kept[i]) != 1)
			continue;
		/* Pairs with put_page(): the last packet was read before this CPU overwrites it. */
		smp_mb();
		get_page(buffers->kept[i]);
		*frag = (struct page_frag){ buffers->kept[i], 0, page_size(buffers->kept[i]) };
		return true;
	}

	if (!skb_page_frag_refill(size, frag, RIVET_PACKET_GFP))
		return false;
	/* The refill falls back to a single page, which can be too small for a full packet. */
	if (size > frag->size) {
		drop_page(frag);
		return false;
	}
	if (buffers->count < RIVET_KEPT_PAGES && frag->size >= RIVET_KEPT_SIZE &&
	    !page_is_pfmemalloc(frag->page)) {
		get_page(frag->page);
		buffers->kept[buffers->count++] = frag->page;
	}
	return true;
}

/* This CPU's page, with @size bytes to spare. NULL if there is no such page to be had. */
static struct page_frag *page_with(u32 size)
{
	struct rivet_buffers *buffers = this_cpu_ptr(&cpu_buffers);
	struct page_frag *frag = &buffers->frag;

	return likely(frag->page && frag->offset + size <= frag->size) || next_page(buffers, size) ?
	       frag : NULL;
}

/* Returns an skb with room for @size bytes in its head, or NULL. */
struct sk_buff *rivet_buffer_alloc(u32 size)
{
	u32 whole = SKB_DATA_ALIGN(size) + SKB_DATA_ALIGN(sizeof(struct skb_shared_info));
	struct page_frag *frag = page_with(whole + SMP_CACHE_BYTES);
	struct sk_buff *skb;

	if (unlikely(!frag))
		return alloc_skb(size, RIVET_PACKET_GFP);

	frag->offset = SKB_DATA_ALIGN(frag->offset);
	skb = napi_build_skb(page_address(frag->page) + frag->offset, whole);
	if (likely(skb)) {
		get_page(frag->page);
		frag->offset += whole;
	}
	return skb;
}

/* Whether pages are to be had for a batch of packets of @size bytes. */
bool rivet_buffer_can_extend(u32 size)
{
	return page_with(size);
}

/*
 * Appends @size bytes to the fragments of @skb, and returns their address or NULL. They are
 * contiguous, which is cheaper to fill and to receive than pieces.
 */
u8 *rivet_buffer_extend(struct sk_buff *skb, u32 size)
{
	struct page_frag *frag = page_with(size);
	int frags = skb_shinfo(skb)->nr_frags;
	u8 *room;

	if (unlikely(!frag))
		return NULL;

	if (skb_can_coalesce(skb, frags, frag->page, frag->offset)) {
		skb_coalesce_rx_frag(skb, frags - 1, size, size);
	} else if (likely(frags < MAX_SKB_FRAGS)) {
		get_page(frag->page);
		skb_add_rx_frag(skb, frags, frag->page, frag->offset, size, size);
	} else {
		return NULL;
	}
	room = page_address(frag->page) + frag->offset;
	frag->offset += size;
	return room;
}

void rivet_buffers_exit(void)
{
	struct rivet_buffers *buffers;
	int cpu;

	for_each_possible_cpu(cpu) {
		buffers = per_cpu_ptr(&cpu_buffers, cpu);
		drop_page(&buffers->frag);
		while (buffers->count)
			put_page(buffers->kept[--buffers->count]);
	}
}
