// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Allocates large buffers page by page, in place of vmalloc().
 *
 * When vmalloc() fails part way, newer kernels leave it to a worker to free the pages that
 * it got. Until that worker runs, the caller's cgroup is at its limit, and the caller's
 * next page fault invokes the OOM killer. This code frees the pages before it reports the
 * failure.
 */
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "base/bulk.h"
#include "base/limits.h"

/* Returns whole zeroed pages, each of which can be mapped into a program, or NULL. */
void *rivet_vzalloc(size_t size)
{
	size_t count = DIV_ROUND_UP(size, PAGE_SIZE), got;
	struct page **pages;
	void *base;

	pages = kvmalloc_array(count, sizeof(*pages), RIVET_GFP);
	if (!pages)
		return NULL;

	for (got = 0; got < count; got++) {
		pages[got] = alloc_page(RIVET_GFP);
		if (!pages[got])
			goto free;
		cond_resched();
	}
	base = vmap(pages, count, VM_MAP | VM_MAP_PUT_PAGES, PAGE_KERNEL);
	if (base)
		return base;

free:
	while (got--) {
		__free_page(pages[got]);
		cond_resched();
	}
	kvfree(pages);
	return NULL;
}

void *rivet_kvcalloc(size_t count, size_t size)
{
	size_t bytes;

	if (check_mul_overflow(count, size, &bytes) || bytes > INT_MAX)
		return NULL;
	return bytes <= PAGE_SIZE ? kmalloc(bytes, RIVET_GFP) : rivet_vzalloc(bytes);
}
