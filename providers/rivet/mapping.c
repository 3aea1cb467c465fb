// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The memory that holds a queue's rings. Creating a queue takes three steps. First
 * rivet_reserve() asks the parent domain's allocator for memory, if there is an
 * allocator. Then the create command passes that memory to the kernel. If there was none,
 * the kernel allocates its own, and rivet_map() maps it.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "rivet.h"

/* Returns an upper bound on the bytes that a work ring and its state words take in a mapping. */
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

/*
 * Asks the allocator of @pd, which is a parent domain or NULL, for a queue's memory. The
 * caller passes a zeroed @map, which stays zero if no allocator supplies memory. It is
 * safe to pass @map to rivet_unmap() afterwards, even after a failure.
 */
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
 * Frees the memory of a ring that a resize has replaced. A stalled thread may still
 * access the ring and would crash after munmap(), so zero pages are mapped over it
 * instead. If that mmap() fails, or the memory came from a parent domain's allocator, the
 * old ring stays until its queue is destroyed.
 */
void rivet_retire(const struct rivet_mapping *map)
{
	if (!map->given)
		mmap(map->base, map->length, PROT_READ | PROT_WRITE,
		     MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/*
 * Unmaps every generation of a queue's ring. @first is embedded in the queue, so only the
 * later generations' structures are freed.
 */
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
