// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "base/compat.h"
#include "objects/memory/copy.h"

/*
 * Programs poll on the last byte or word of a message, and memcpy() stores in
 * any order. So the last aligned word is stored whole, after all the rest.
 */
static void copy_ending(void *to, struct rivet_cursor *src, u32 length)
{
	unsigned long end = (unsigned long)to + length;
	u32 last = 1, contiguous;
	u8 pieces[sizeof(u64)];
	const void *from;

	if (length >= sizeof(u64) && IS_ALIGNED(end, sizeof(u64)))
		last = sizeof(u64);
	else if (length >= sizeof(u32) && IS_ALIGNED(end, sizeof(u32)))
		last = sizeof(u32);

	rivet_gather(to, src, length - last);
	to += length - last;

	contiguous = last;
	from = rivet_cursor_peek(src, &contiguous);
	if (unlikely(contiguous < last)) {
		rivet_gather(pieces, src, last);
		from = pieces;
	}

	/* Pairs with the program's barrier after it has seen the last word. */
	smp_wmb();
	if (last == sizeof(u64))
		WRITE_ONCE(*(u64 *)to, get_unaligned((const u64 *)from));
	else if (last == sizeof(u32))
		WRITE_ONCE(*(u32 *)to, get_unaligned((const u32 *)from));
	else
		WRITE_ONCE(*(u8 *)to, *(const u8 *)from);
}

/**
 * rivet_copy() - copy between two lists of spans, and count it for their regions
 * @to: a list of at least @length bytes
 * @from: likewise
 * @length: in bytes
 */
void rivet_copy(const struct rivet_span *to, const struct rivet_span *from,
		u32 length)
{
	struct rivet_cursor dst = { .span = to };
	struct rivet_cursor src = { .span = from };

	rivet_spans_count(to, length);
	rivet_spans_count(from, length);
	while (length) {
		u32 chunk = length;
		void *addr = rivet_cursor_peek(&dst, &chunk);

		if (chunk == length) {
			copy_ending(addr, &src, chunk);
			return;
		}
		rivet_gather(addr, &src, chunk);
		dst.offset += chunk;
		length -= chunk;
	}
}

/* Likewise, but whoever sees one byte can rely on all before it. */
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

		/* Pairs with the program's barrier after it has seen a word. */
		smp_wmb();
		if (size == sizeof(word))
			WRITE_ONCE(*(u64 *)addr, word);
		else
			WRITE_ONCE(*(u8 *)addr, *(u8 *)&word);
	}
}
