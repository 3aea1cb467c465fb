// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Copying payload between spans, so that the last bytes of a copy become visible last. */
#include "objects/memory/copy.h"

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

	last = rivet_last_word_size(addr, length);
	rivet_gather(addr, &src, length - last);
	rivet_gather(&word, &src, last);
	rivet_store_last(addr + length - last, &word, last);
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
	if (!length)
		return;
	if (rivet_span_is_one_piece(to, length) && rivet_span_is_one_piece(from, length))
		rivet_copy_piece(to, from, length);
	else
		copy_in_pieces(to, from, length);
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
		rivet_store_last(addr, &word, size);
	}
}
