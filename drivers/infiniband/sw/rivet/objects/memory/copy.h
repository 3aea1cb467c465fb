/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Spans of checked memory, and the routines that copy payload between them. */
#ifndef RIVET_COPY_H
#define RIVET_COPY_H

#include <linux/atomic.h>
#include <linux/mm.h>
#include <linux/sizes.h>
#include <linux/string.h>
#include <linux/unaligned.h>

/*
 * A part is the piece of a message whose memory is looked up in one step. These are its largest
 * size, and the most pages that it can touch.
 */
#define RIVET_MAX_PART		SZ_64K
#define RIVET_PART_PAGES	(DIV_ROUND_UP(RIVET_MAX_PART, PAGE_SIZE) + 1)

/**
 * struct rivet_span - checked memory, valid until the section ends
 * @pages: the kernel addresses of its pages, or NULL if it is linear
 * @start: its offset from the first page, or its address if it is linear
 * @length: in bytes; never zero in a list
 * @page_shift: log2 of the size of its pages, which a fast registration can choose
 * @cached: true if copied bytes are added to @own, false if to @shared
 * @own: the byte counter for this kind of access in this CPU's cache of regions
 * @shared: that counter in the region itself, or NULL if the span has no region
 */
struct rivet_span {
	void *const *pages;
	unsigned long start;
	u32 length;
	u16 page_shift;
	bool cached;
	union {
		u64 *own;
		atomic64_t *shared;
	};
};

static inline struct rivet_span rivet_linear_span(const void *addr, u32 length)
{
	return (struct rivet_span){
		.start = (unsigned long)addr,
		.length = length,
	};
}

static inline unsigned long rivet_span_page_size(const struct rivet_span *span)
{
	return 1UL << span->page_shift;
}

/* How many bytes lie from @offset to the end of their page. The span has pages. */
static inline unsigned long rivet_span_left_in_page(const struct rivet_span *span, u32 offset)
{
	return rivet_span_page_size(span) -
	       ((span->start + offset) & (rivet_span_page_size(span) - 1));
}

static inline void *rivet_span_addr(const struct rivet_span *span, u32 offset)
{
	unsigned long at = span->start + offset;

	if (!span->pages)
		return (void *)at;
	return span->pages[at >> span->page_shift] + (at & (rivet_span_page_size(span) - 1));
}

static inline void rivet_span_count(const struct rivet_span *span, u32 bytes)
{
	if (likely(span->cached))
		*span->own += bytes;
	else if (span->shared)
		atomic64_add(bytes, span->shared);
}

static inline void rivet_spans_count(const struct rivet_span *span, u32 length)
{
	u32 part;

	for (; length; length -= part, span++) {
		part = min(length, span->length);
		rivet_span_count(span, part);
	}
}

/* A position in a list of spans. */
struct rivet_cursor {
	const struct rivet_span *span;
	u32 offset;
};

/* Returns the next byte's address, and reduces *@length to the bytes that are contiguous there. */
static inline void *rivet_cursor_peek(struct rivet_cursor *cur, u32 *length)
{
	void *addr;

	if (cur->offset == cur->span->length) {
		cur->span++;
		cur->offset = 0;
	}
	addr = rivet_span_addr(cur->span, cur->offset);

	*length = min(*length, cur->span->length - cur->offset);
	if (cur->span->pages)
		*length = min_t(unsigned long, *length,
				rivet_span_left_in_page(cur->span, cur->offset));
	return addr;
}

static __always_inline void rivet_gather(void *to, struct rivet_cursor *src, u32 length)
{
	while (length) {
		u32 chunk = length;
		const void *from = rivet_cursor_peek(src, &chunk);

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
static inline u32 rivet_last_word_size(const void *to, u32 length)
{
	unsigned long end = (unsigned long)to + length;

	if (length >= sizeof(u64) && IS_ALIGNED(end, sizeof(u64)))
		return sizeof(u64);
	if (length >= sizeof(u32) && IS_ALIGNED(end, sizeof(u32)))
		return sizeof(u32);
	return 1;
}

static inline void rivet_store_last(void *to, const void *from, u32 size)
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

/*
 * Whether @length bytes are contiguous. Page sizes other than PAGE_SIZE are rare, so they are
 * left to the general case, and this one can use a constant shift.
 */
static inline bool rivet_span_is_one_piece(const struct rivet_span *span, u32 length)
{
	return length <= span->length &&
	       (!span->pages || (span->page_shift == PAGE_SHIFT &&
				 length <= PAGE_SIZE - offset_in_page(span->start)));
}

static inline void *rivet_piece_addr(const struct rivet_span *span)
{
	if (!span->pages)
		return (void *)span->start;
	return span->pages[span->start >> PAGE_SHIFT] + offset_in_page(span->start);
}

/* rivet_copy() for two spans whose first @length bytes, at least one, are in one piece. */
static inline void rivet_copy_piece(const struct rivet_span *to,
				    const struct rivet_span *from, u32 length)
{
	void *dst = rivet_piece_addr(to), *src = rivet_piece_addr(from);
	u32 body = length - rivet_last_word_size(dst, length);

	rivet_span_count(to, length);
	rivet_span_count(from, length);
	memcpy(dst, src, body);
	rivet_store_last(dst + body, src + body, length - body);
}

void rivet_copy(const struct rivet_span *to, const struct rivet_span *from,
		u32 length);
void rivet_copy_in_order(const struct rivet_span *to, const struct rivet_span *from, u32 length);

#endif
