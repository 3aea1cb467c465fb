// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Calls to the kernel through RDMA_VERBS_IOCTL or the doorbell, which libibverbs does not wrap. */
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "rivet.h"

#define MAX_ATTRS 4

/* For an object, @data is its handle and @length is 0. For a buffer, @data is its address. */
struct ib_uverbs_attr rivet_attr(uint16_t id, uint64_t data, uint16_t length)
{
	return (struct ib_uverbs_attr){
		.attr_id = id,
		.len = length,
		.flags = UVERBS_ATTR_F_MANDATORY,
		.data = data,
	};
}

int rivet_call(struct ibv_context *context, uint16_t object, uint16_t method,
	       struct ib_uverbs_attr *attrs, size_t count)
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
	struct ib_uverbs_attr attr = rivet_attr(RIVET_ATTR_DOORBELL_FD, 0, 0);
	int err = rivet_call(context, RIVET_OBJECT_DOORBELL, RIVET_METHOD_DOORBELL_OPEN, &attr, 1);

	*fd = attr.data_s64;
	return err;
}

static const atomic_uint no_post_rules;

/* The fault rule that made this thread's last post fail, or 0. */
__thread uint32_t rivet_post_rule;

/* A module that was built without fault injection has no such page. */
void rivet_map_post_rules(struct rivet_context *context)
{
	void *page = mmap(NULL, sizeof(no_post_rules), PROT_READ, MAP_SHARED, context->doorbell_fd,
			  0);

	context->post_rules = page == MAP_FAILED ? &no_post_rules : page;
}

void rivet_unmap_post_rules(struct rivet_context *context)
{
	if (context->post_rules != &no_post_rules)
		munmap((void *)context->post_rules, sizeof(no_post_rules));
}

/* Returns the errno with which a fault rule makes this post fail, or 0. */
int rivet_ask_about_post(struct ibv_context *context, enum rivet_post_kind kind, uint32_t qpn)
{
	struct rivet_post_question question = { .kind = kind, .qpn = qpn };

	ioctl(to_context(context)->doorbell_fd, RIVET_IOCTL_MAY_POST, &question);
	rivet_post_rule = question.rule;
	return question.err;
}

/*
 * Has the kernel allocate the new ring for a resize of a CQ or an SRQ. @map comes from
 * rivet_reserve(); if it holds memory from a parent domain's allocator, the ring goes
 * there.
 */
int rivet_stage(struct ibv_context *context, enum rivet_ring_methods method, uint32_t handle,
		uint32_t depth, const struct rivet_mapping *map, void *resp, size_t size)
{
	struct rivet_ring_memory memory = rivet_reserved(map);
	struct ib_uverbs_attr attrs[MAX_ATTRS] = {
		rivet_attr(RIVET_ATTR_STAGE_HANDLE, handle, 0),
		rivet_attr(RIVET_ATTR_STAGE_DEPTH, 0, sizeof(depth)),
		rivet_attr(RIVET_ATTR_STAGE_RESP, (uintptr_t)resp, size),
		rivet_attr(RIVET_ATTR_STAGE_MEMORY, (uintptr_t)&memory, sizeof(memory)),
	};

	/* An input of up to 8 bytes is passed in the data field itself, from its first byte on. */
	memcpy(&attrs[1].data, &depth, sizeof(depth));
	return rivet_call(context, RIVET_OBJECT_RING, method, attrs, ARRAY_SIZE(attrs));
}
