// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Mappings and rivet's own methods, for which libibverbs has no public call. */
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "rivet.h"

#define MAX_ATTRS 3

int rivet_map(struct ibv_context *context, const struct rivet_mmap_info *info,
	      struct rivet_mapping *map)
{
	map->length = info->length;
	map->base = mmap(NULL, info->length, PROT_READ | PROT_WRITE, MAP_SHARED,
			 context->cmd_fd, info->offset);
	return map->base == MAP_FAILED ? errno : 0;
}

void rivet_unmap(const struct rivet_mapping *map)
{
	munmap(map->base, map->length);
}

/*
 * Gives an old ring's memory back, and leaves zeros for a stalled thread to
 * find. If that fails, the ring just stays until its object is destroyed.
 */
void rivet_retire(const struct rivet_mapping *map)
{
	mmap(map->base, map->length, PROT_READ | PROT_WRITE,
	     MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static int call(struct ibv_context *context, enum rivet_objects object,
		uint16_t method, struct ib_uverbs_attr *attrs, size_t count)
{
	union {
		struct ib_uverbs_ioctl_hdr hdr;
		char room[sizeof(struct ib_uverbs_ioctl_hdr) +
			  MAX_ATTRS * sizeof(*attrs)];
	} cmd = {
		.hdr = {
			.length = sizeof(cmd.hdr) + count * sizeof(*attrs),
			.object_id = object,
			.method_id = method,
			.num_attrs = count,
			.driver_id = RIVET_DRIVER_ID,
		},
	};

	memcpy(cmd.hdr.attrs, attrs, count * sizeof(*attrs));
	if (ioctl(context->cmd_fd, RDMA_VERBS_IOCTL, &cmd))
		return errno;
	memcpy(attrs, cmd.hdr.attrs, count * sizeof(*attrs));
	return 0;
}

int rivet_open_doorbell(struct ibv_context *context, int *fd)
{
	struct ib_uverbs_attr attr = {
		.attr_id = RIVET_ATTR_DOORBELL_FD,
		.flags = UVERBS_ATTR_F_MANDATORY,
	};
	int err = call(context, RIVET_OBJECT_DOORBELL, RIVET_METHOD_DOORBELL_OPEN,
		       &attr, 1);

	*fd = attr.data_s64;
	return err;
}

int rivet_stage(struct ibv_context *context, enum rivet_ring_methods method,
		uint32_t handle, uint32_t depth, void *resp, size_t size)
{
	struct ib_uverbs_attr attrs[MAX_ATTRS] = {
		{
			.attr_id = RIVET_ATTR_STAGE_HANDLE,
			.flags = UVERBS_ATTR_F_MANDATORY,
			.data = handle,
		}, {
			.attr_id = RIVET_ATTR_STAGE_DEPTH,
			.flags = UVERBS_ATTR_F_MANDATORY,
			.len = sizeof(depth),
		}, {
			.attr_id = RIVET_ATTR_STAGE_RESP,
			.flags = UVERBS_ATTR_F_MANDATORY,
			.len = size,
			.data = (uintptr_t)resp,
		},
	};

	/* A short value is passed in the attribute's first bytes. */
	memcpy(&attrs[1].data, &depth, sizeof(depth));
	return call(context, RIVET_OBJECT_RING, method, attrs, MAX_ATTRS);
}
