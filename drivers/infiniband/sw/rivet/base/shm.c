// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A mapping holds its own references to the pages. So a program's view stays
 * valid memory after the object, or the whole device, is gone.
 */
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "base/compat.h"
#include "base/limits.h"
#include "base/shm.h"

/**
 * rivet_shm_alloc() - allocate zeroed memory for rings
 * @context: who may map it, or NULL for a kernel consumer's rings
 * @size: in bytes
 *
 * Return: the memory, or NULL.
 */
struct rivet_shm *rivet_shm_alloc(struct ib_ucontext *context, size_t size)
{
	struct rivet_shm *shm;

	shm = kzalloc(sizeof(*shm), RIVET_GFP);
	if (!shm)
		return NULL;

	shm->size = PAGE_ALIGN(size);
	if (shm->size == PAGE_SIZE)
		shm->base = (void *)__get_free_page(RIVET_GFP);
	else
		shm->base = __vmalloc(shm->size, rivet_vmalloc_gfp(RIVET_GFP));

	if (!shm->base ||
	    (context &&
	     rdma_user_mmap_entry_insert(context, &shm->entry, shm->size))) {
		rivet_shm_release(&shm->entry);
		return NULL;
	}
	return shm;
}

void rivet_shm_release(struct rdma_user_mmap_entry *entry)
{
	struct rivet_shm *shm = container_of(entry, struct rivet_shm, entry);

	if (shm->size == PAGE_SIZE)
		free_page((unsigned long)shm->base);
	else
		vfree(shm->base);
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

	/* This also checks that the mapping is shared and of the right size. */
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
