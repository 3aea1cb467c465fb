// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Copying payload between spans, so that the last bytes of a copy become visible last. */
#include <linux/unaligned.h>

#include "objects/memory/copy.h"

/*
 * Programs poll on the last byte or word of a message, and memcpy() stores in
 * any order. So the last aligned word is stored whole, after all the rest.
 */
static u32 last_word_size(const void *to, u32 length)
{
	unsigned long end = (unsigned long)to + length;

	if (length >= sizeof(u64) && IS_ALIGNED(end, sizeof(u64)))
		return sizeof(u64);
	if (length >= sizeof(u32) && IS_ALIGNED(end, sizeof(u32)))
		return sizeof(u32);
	return 1;
}

static void store_last(void *to, const void *from, u32 size)
{
	/* Pairs with the program's barrier after it has seen this word. */
	smp_wmb();
	if (size == sizeof(u64))
		WRITE_ONCE(*(u64 *)to, get_unaligned((const u64 *)from));
	else if (size == sizeof(u32))
		WRITE_ONCE(*(u32 *)to, get_unaligned((const u32 *)from));
	else
		WRITE_ONCE(*(u8 *)to, *(const u8 *)from);
}

static noinline void copy_in_pieces(const struct rivet_span *to, const struct rivet_span *from,
				    u32 length)
{
	struct rivet_cursor dst = { .span = to };
	struct rivet_cursor src = { .span = from };
	u32 chunk, last;
	void *addr;
	u64 word;

	rivet_spans_count(to, length);
	rivet_spans_count(from, length);
	for (;;) {
		chunk = length;
		addr = rivet_cursor_peek(&dst, &chunk);
		if (chunk == length)
			break;
		rivet_gather(addr, &src, chunk);
		dst.offset += chunk;
		length -= chunk;
	}

	last = last_word_size(addr, length);
	rivet_gather(addr, &src, length - last);
	rivet_gather(&word, &src, last);
	store_last(addr + length - last, &word, last);
}

/*
 * Whether @length bytes are contiguous. Page sizes other than PAGE_SIZE are rare, so they are
 * left to copy_in_pieces(), and the fast path can use a constant shift.
 */
static bool is_one_piece(const struct rivet_span *span, u32 length)
{
	return length <= span->length &&
	       (!span->pages || (span->page_shift == PAGE_SHIFT &&
				 length <= PAGE_SIZE - offset_in_page(span->start)));
}

static void *piece_addr(const struct rivet_span *span)
{
	if (!span->pages)
		return (void *)span->start;
	return span->pages[span->start >> PAGE_SHIFT] + offset_in_page(span->start);
}

/**
 * rivet_copy() - copy between two lists of spans, and count it for their regions
 * @to: a list of at least @length bytes
 * @from: a list of at least @length bytes
 * @length: in bytes
 */
void rivet_copy(const struct rivet_span *to, const struct rivet_span *from,
		u32 length)
{
	void *dst, *src;
	u32 body;

	if (!length)
		return;
	if (!is_one_piece(to, length) || !is_one_piece(from, length)) {
		copy_in_pieces(to, from, length);
		return;
	}

	rivet_span_count(to, length);
	rivet_span_count(from, length);
	dst = piece_addr(to);
	src = piece_addr(from);
	body = length - last_word_size(dst, length);
	memcpy(dst, src, body);
	store_last(dst + body, src + body, length - body);
}

/* Like rivet_copy(), but a reader that sees one byte also sees all bytes before it. */
void rivet_copy_in_order(const struct rivet_span *to, const struct rivet_span *from, u32 length)
{
	struct rivet_cursor dst = { .span = to };
	struct rivet_cursor src = { .span = from };
	u32 size;
	void *addr;
	u64 word;

	rivet_spans_count(to, length);
	rivet_spans_count(from, length);
	for (; length; length -= size, dst.offset += size) {
		size = min_t(u32, length, sizeof(word));
		addr = rivet_cursor_peek(&dst, &size);
		if (size < sizeof(word) || !IS_ALIGNED((unsigned long)addr, sizeof(word)))
			size = 1;
		rivet_gather(&word, &src, size);
		store_last(addr, &word, size);
	}
}
