// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <linux/string.h>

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

/*
 * Programs poll on the last byte or word of a message, and memcpy() stores in
 * any order. So the last aligned word is stored whole, after all the rest.
 */
static void copy_ending(void *to, const void *from, u32 length)
{
	unsigned long end = (unsigned long)to + length;
	u32 last = 1;
	u64 word64;
	u32 word32;

	if (length >= sizeof(u64) && IS_ALIGNED(end, sizeof(u64)))
		last = sizeof(u64);
	else if (length >= sizeof(u32) && IS_ALIGNED(end, sizeof(u32)))
		last = sizeof(u32);

	length -= last;
	memcpy(to, from, length);
	to += length;
	from += length;

	/* Pairs with the program's barrier after it has seen the last word. */
	smp_wmb();
	if (last == sizeof(u64)) {
		memcpy(&word64, from, sizeof(word64));
		WRITE_ONCE(*(u64 *)to, word64);
	} else if (last == sizeof(u32)) {
		memcpy(&word32, from, sizeof(word32));
		WRITE_ONCE(*(u32 *)to, word32);
	} else {
		WRITE_ONCE(*(u8 *)to, *(const u8 *)from);
	}
}

/**
 * rivet_copy() - copy between two lists of spans
 * @to: a list of at least @length bytes
 * @from: likewise
 * @length: in bytes
 */
void rivet_copy(const struct rivet_span *to, const struct rivet_span *from,
		u32 length)
{
	struct cursor dst = { .span = to };
	struct cursor src = { .span = from };

	while (length) {
		u32 chunk = length;
		void *dst_addr = cursor_peek(&dst, &chunk);
		void *src_addr = cursor_peek(&src, &chunk);

		if (chunk == length) {
			copy_ending(dst_addr, src_addr, chunk);
			return;
		}
		memcpy(dst_addr, src_addr, chunk);
		dst.offset += chunk;
		src.offset += chunk;
		length -= chunk;
	}
}
