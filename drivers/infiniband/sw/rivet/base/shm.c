// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Allocates or pins the memory of rings, and maps it into programs.
 *
 * A mapping holds its own references to the pages, so a program can still touch its rings
 * safely after the queue, or the whole device, is gone.
 */
#include <linux/highmem.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <rdma/ib_umem.h>

#include "base/bulk.h"
#include "base/limits.h"
#include "base/shm.h"

static int allocate(struct rivet_shm *shm, struct ib_ucontext *context)
{
	if (shm->size == PAGE_SIZE)
		shm->base = (void *)__get_free_page(RIVET_GFP);
	else
		shm->base = rivet_vzalloc(shm->size);

	if (!shm->base)
		return -ENOMEM;
	return context ? rdma_user_mmap_entry_insert(context, &shm->entry, shm->size) : 0;
}

static int pin_user_memory(struct rivet_shm *shm, const struct rivet_shm_source *source)
{
	const struct rivet_ring_memory *given = &source->given;
	size_t count = shm->size >> PAGE_SHIFT, i = 0;
	struct sg_page_iter iter;
	struct ib_umem *umem;
	struct page **pages;

	if (!PAGE_ALIGNED(given->addr) || given->addr > ULONG_MAX || given->length < shm->size)
		return -EINVAL;
	umem = ib_umem_get_va(source->context->device, given->addr, shm->size,
			      IB_ACCESS_LOCAL_WRITE);
	if (IS_ERR(umem))
		return PTR_ERR(umem);
	shm->umem = umem;

	pages = rivet_kvcalloc(count, sizeof(*pages));
	if (!pages)
		return -ENOMEM;
	for_each_sgtable_page(&umem->sgt_append.sgt, &iter, 0) {
		pages[i] = sg_page_iter_page(&iter);
		clear_highpage(pages[i++]);
		cond_resched();
	}
	shm->base = vmap(pages, count, VM_MAP, PAGE_KERNEL);
	kvfree(pages);
	return shm->base ? 0 : -ENOMEM;
}

/* Returns @size zeroed bytes, or an error pointer. */
struct rivet_shm *rivet_shm_alloc(const struct rivet_shm_source *source, size_t size)
{
	struct rivet_shm *shm = kzalloc(sizeof(*shm), RIVET_GFP);
	int err;

	if (!shm)
		return ERR_PTR(-ENOMEM);

	shm->size = PAGE_ALIGN(size);
	err = source->given.addr || source->given.length ? pin_user_memory(shm, source) :
							   allocate(shm, source->context);
	if (err) {
		rivet_shm_release(&shm->entry);
		return ERR_PTR(err);
	}
	return shm;
}

/* Frees the memory at once. The RDMA core calls this at an mmap entry's last reference. */
void rivet_shm_release(struct rdma_user_mmap_entry *entry)
{
	struct rivet_shm *shm = container_of(entry, struct rivet_shm, entry);

	if (shm->umem)
		vunmap(shm->base);
	else if (shm->size == PAGE_SIZE)
		free_page((unsigned long)shm->base);
	else
		vfree(shm->base);
	ib_umem_release(shm->umem);
	kfree(shm);
}

void rivet_shm_free(struct rivet_shm *shm)
{
	if (!shm)
		return;

	if (shm->entry.ucontext)
		rdma_user_mmap_entry_remove(&shm->entry);
	else
		rivet_shm_release(&shm->entry);
}

struct rivet_mmap_info rivet_shm_info(const struct rivet_shm *shm)
{
	if (!shm->entry.ucontext)
		return (struct rivet_mmap_info){};
	return (struct rivet_mmap_info){
		.offset = rdma_user_mmap_get_offset(&shm->entry),
		.length = shm->size,
	};
}

static struct page *shm_page(const struct rivet_shm *shm, size_t offset)
{
	if (shm->size == PAGE_SIZE)
		return virt_to_page(shm->base);
	return vmalloc_to_page(shm->base + offset);
}

int rivet_shm_mmap(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry;
	struct rivet_shm *shm;
	size_t offset;
	int err = 0;

	/* The core also checks that the mapping is shared and has the size of the entry. */
	entry = rdma_user_mmap_entry_get(context, vma);
	if (!entry)
		return -EINVAL;
	shm = container_of(entry, struct rivet_shm, entry);

	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	for (offset = 0; offset < shm->size && !err; offset += PAGE_SIZE) {
		err = vm_insert_page(vma, vma->vm_start + offset,
				     shm_page(shm, offset));
		cond_resched();
	}

	rdma_user_mmap_entry_put(entry);
	return err;
}
