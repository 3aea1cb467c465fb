/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The one routine that moves payload. */
#ifndef RIVET_COPY_H
#define RIVET_COPY_H

#include <asm/local64.h>
#include <linux/mm.h>
#include <linux/percpu.h>

/**
 * struct rivet_span - checked memory, valid until the section ends
 * @pages: the kernel addresses of its pages, or NULL if it is linear
 * @start: its offset from the first page, or its address if it is linear
 * @length: in bytes; never zero in a list
 * @moved: its region's counter for this kind of access, or NULL
 */
struct rivet_span {
	void *const *pages;
	unsigned long start;
	u32 length;
	local64_t __percpu *moved;
};

static inline struct rivet_span rivet_linear_span(const void *addr, u32 length)
{
	return (struct rivet_span){
		.start = (unsigned long)addr,
		.length = length,
	};
}

static inline void *rivet_span_addr(const struct rivet_span *span, u32 offset)
{
	unsigned long at = span->start + offset;

	if (!span->pages)
		return (void *)at;
	return span->pages[at >> PAGE_SHIFT] + offset_in_page(at);
}

static inline void rivet_span_count(const struct rivet_span *span, u32 bytes)
{
	if (span->moved)
		local64_add(bytes, this_cpu_ptr(span->moved));
}

void rivet_copy(const struct rivet_span *to, const struct rivet_span *from,
		u32 length);

#endif
