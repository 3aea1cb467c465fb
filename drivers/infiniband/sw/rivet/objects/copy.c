// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/string.h>

#include "base/compat.h"
#include "objects/copy.h"

struct cursor {
	const struct rivet_span *span;
	u32 offset;
};

/* Finds the next byte, and cuts *@length down to what is contiguous with it. */
static __always_inline void *cursor_peek(struct cursor *cur, u32 *length)
{
	void *addr;

	if (cur->offset == cur->span->length) {
		cur->span++;
		cur->offset = 0;
	}
	addr = rivet_span_addr(cur->span, cur->offset);

	*length = min(*length, cur->span->length - cur->offset);
	if (cur->span->pages)
		*length = min_t(u32, *length, PAGE_SIZE - offset_in_page(addr));
	return addr;
}

static __always_inline void gather(void *to, struct cursor *src, u32 length)
{
	while (length) {
		u32 chunk = length;
		const void *from = cursor_peek(src, &chunk);

		memcpy(to, from, chunk);
		src->offset += chunk;
		to += chunk;
		length -= chunk;
	}
}

/*
 * Programs poll on the last byte or word of a message, and memcpy() stores in
 * any order. So the last aligned word is stored whole, after all the rest.
 */
static void copy_ending(void *to, struct cursor *src, u32 length)
{
	unsigned long end = (unsigned long)to + length;
	u32 last = 1, contiguous;
	u8 pieces[sizeof(u64)];
	const void *from;

	if (length >= sizeof(u64) && IS_ALIGNED(end, sizeof(u64)))
		last = sizeof(u64);
	else if (length >= sizeof(u32) && IS_ALIGNED(end, sizeof(u32)))
		last = sizeof(u32);

	gather(to, src, length - last);
	to += length - last;

	contiguous = last;
	from = cursor_peek(src, &contiguous);
	if (unlikely(contiguous < last)) {
		gather(pieces, src, last);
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

static __always_inline void count(const struct rivet_span *span, u32 length)
{
	u32 part;

	for (; length; length -= part, span++) {
		part = min(length, span->length);
		rivet_span_count(span, part);
	}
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
	struct cursor dst = { .span = to };
	struct cursor src = { .span = from };

	count(to, length);
	count(from, length);
	while (length) {
		u32 chunk = length;
		void *addr = cursor_peek(&dst, &chunk);

		if (chunk == length) {
			copy_ending(addr, &src, chunk);
			return;
		}
		gather(addr, &src, chunk);
		dst.offset += chunk;
		length -= chunk;
	}
}
