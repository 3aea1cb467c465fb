// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The memory of rings. A queue first reserves it, which asks a parent domain's
 * allocator if there is one; then it is created; then it maps what the kernel
 * has allocated, if the allocator gave nothing.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "rivet.h"

/* What a work ring takes of a mapping, at most. */
size_t rivet_ring_size(size_t header, uint32_t depth, size_t stride)
{
	size_t slots = (size_t)depth + 1;

	return align_up(header + slots * stride, RIVET_RING_ALIGN) +
	       align_up(slots * sizeof(__u64), RIVET_RING_ALIGN);
}

size_t rivet_rq_size(uint32_t depth, uint32_t max_sge)
{
	return rivet_ring_size(sizeof(struct rvt_rwq), depth,
			       sizeof(struct rvt_rwqe) + max_sge * sizeof(struct rvt_wqe_sge));
}

static uint64_t resource_type(enum rivet_resource resource)
{
	return (uint64_t)RIVET_DRIVER_ID << 32 | resource;
}

/* @pd is a parent domain, or NULL. @map is zeroed, and can then always be unmapped. */
int rivet_reserve(struct rivet_pd *pd, enum rivet_resource resource, size_t size,
		  struct rivet_mapping *map)
{
	size_t page = sysconf(_SC_PAGESIZE);
	void *base;

	if (!pd || !pd->parent.alloc)
		return 0;

	size = align_up(size, page);
	base = pd->parent.alloc(&pd->ibv, pd->parent.pd_context, size, page,
				resource_type(resource));
	if (!base)
		return ENOMEM;
	if (base != IBV_ALLOCATOR_USE_DEFAULT)
		*map = (struct rivet_mapping){ .base = base, .length = size, .given = resource };
	return 0;
}

struct rivet_ring_memory rivet_reserved(const struct rivet_mapping *map)
{
	return (struct rivet_ring_memory){ .addr = (uintptr_t)map->base, .length = map->length };
}

int rivet_map(struct ibv_context *context, const struct rivet_mmap_info *info,
	      struct rivet_mapping *map)
{
	void *base;

	if (map->given)
		return 0;

	base = mmap(NULL, info->length, PROT_READ | PROT_WRITE, MAP_SHARED, context->cmd_fd,
		    info->offset);
	if (base == MAP_FAILED)
		return errno;
	*map = (struct rivet_mapping){ .base = base, .length = info->length };
	return 0;
}

void rivet_unmap(struct rivet_pd *pd, const struct rivet_mapping *map)
{
	if (map->given)
		pd->parent.free(&pd->ibv, pd->parent.pd_context, map->base,
				resource_type(map->given));
	else if (map->base)
		munmap(map->base, map->length);
}

/*
 * Gives an old ring's memory back, and leaves zeros for a stalled thread to
 * find. If that fails, the ring just stays until its object is destroyed, as
 * one from an allocator does.
 */
void rivet_retire(const struct rivet_mapping *map)
{
	if (!map->given)
		mmap(map->base, map->length, PROT_READ | PROT_WRITE,
		     MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* @first is a part of its queue. The later ones are freed. */
void rivet_unmap_all(struct rivet_pd *pd, struct rivet_generation *first)
{
	struct rivet_generation *gen, *next;

	for (gen = first->next; gen; gen = next) {
		next = gen->next;
		rivet_unmap(pd, &gen->map);
		free(gen);
	}
	rivet_unmap(pd, &first->map);
}
