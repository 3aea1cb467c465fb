/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Memory that holds rings, and its mapping into a program. */
#ifndef RIVET_SHM_H
#define RIVET_SHM_H

#include <rdma/ib_verbs.h>
#include <rdma/rivet-abi.h>

/* Where a ring's memory comes from. @context is NULL for a kernel consumer. */
struct rivet_shm_source {
	struct ib_ucontext *context;
	struct rivet_ring_memory given;		/* the program's own memory, or all zero */
};

/* No lock is needed, because the fields are constant after rivet_shm_alloc(). */
struct rivet_shm {
	struct rdma_user_mmap_entry entry;	/* only if the kernel allocated it for a program */
	struct ib_umem *umem;			/* only if it is the program's own memory */
	void *base;
	size_t size;
};

struct rivet_shm *rivet_shm_alloc(const struct rivet_shm_source *source, size_t size);
void rivet_shm_free(struct rivet_shm *shm);
struct rivet_mmap_info rivet_shm_info(const struct rivet_shm *shm);

int rivet_shm_mmap(struct ib_ucontext *context, struct vm_area_struct *vma);
void rivet_shm_release(struct rdma_user_mmap_entry *entry);

#endif
