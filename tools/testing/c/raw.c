// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <fcntl.h>
#include <sys/ioctl.h>

#include "raw.h"

#define MAX_ATTRS 5

/* A command descriptor that has no context yet. */
int raw_open(void)
{
	char path[128];
	int fd;

	snprintf(path, sizeof(path), "/dev/infiniband/%s", find_device()->dev_name);
	fd = open(path, O_RDWR | O_CLOEXEC);
	CHECK(fd >= 0);
	return fd;
}

struct ib_uverbs_attr raw_output(uint16_t id, struct bytes bytes)
{
	return (struct ib_uverbs_attr){
		.attr_id = id,
		.flags = UVERBS_ATTR_F_MANDATORY,
		.len = bytes.size,
		.data = (uintptr_t)bytes.data,
	};
}

/* A short input is passed in the attribute itself. */
struct ib_uverbs_attr raw_input(uint16_t id, struct bytes bytes)
{
	struct ib_uverbs_attr attr = raw_output(id, bytes);

	if (bytes.size && bytes.size <= sizeof(attr.data)) {
		attr.data = 0;
		memcpy(&attr.data, bytes.data, bytes.size);
	}
	return attr;
}

int raw_method(int fd, uint16_t object, uint16_t method,
	       struct ib_uverbs_attr *attrs, size_t count)
{
	union {
		struct ib_uverbs_ioctl_hdr hdr;
		char room[sizeof(struct ib_uverbs_ioctl_hdr) + MAX_ATTRS * sizeof(*attrs)];
	} call = {
		.hdr = {
			.length = sizeof(call.hdr) + count * sizeof(*attrs),
			.object_id = object,
			.method_id = method,
			.num_attrs = count,
			.driver_id = RIVET_DRIVER_ID,
		},
	};

	CHECK(count <= MAX_ATTRS);
	memcpy(call.hdr.attrs, attrs, count * sizeof(*attrs));
	if (ioctl(fd, RDMA_VERBS_IOCTL, &call))
		return errno;
	memcpy(attrs, call.hdr.attrs, count * sizeof(*attrs));
	return 0;
}

int raw_command(int fd, const struct raw_command *command)
{
	uint64_t number = command->number;
	struct ib_uverbs_attr attrs[MAX_ATTRS] = {
		raw_input(UVERBS_ATTR_WRITE_CMD, BYTES(number)),
		raw_input(UVERBS_ATTR_CORE_IN, command->request),
	};
	size_t count = 2;

	if (command->response.size)
		attrs[count++] = raw_output(UVERBS_ATTR_CORE_OUT, command->response);
	if (command->driver_request.size)
		attrs[count++] = raw_input(UVERBS_ATTR_UHW_IN, command->driver_request);
	if (command->driver_response.size)
		attrs[count++] = raw_output(UVERBS_ATTR_UHW_OUT, command->driver_response);
	return raw_method(fd, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE,
			  attrs, count);
}

int raw_get_context(int fd, struct bytes driver_request, struct bytes driver_response)
{
	struct ib_uverbs_attr attrs[] = {
		raw_input(UVERBS_ATTR_UHW_IN, driver_request),
		raw_output(UVERBS_ATTR_UHW_OUT, driver_response),
	};

	return raw_method(fd, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT,
			  attrs, COUNT_OF(attrs));
}

/* The smallest RC QP, in the fixture's PD. It lasts as long as the context. */
int raw_create_qp(const struct ibv_cq *cq, struct bytes driver_request,
		  struct bytes driver_response)
{
	struct ib_uverbs_create_qp_resp response;
	struct ib_uverbs_create_qp request = {
		.pd_handle = pd->handle,
		.send_cq_handle = cq->handle,
		.recv_cq_handle = cq->handle,
		.max_send_wr = 1,
		.max_recv_wr = 1,
		.qp_type = IBV_QPT_RC,
	};
	struct raw_command command = {
		IB_USER_VERBS_CMD_CREATE_QP, BYTES(request), BYTES(response),
		driver_request, driver_response,
	};

	return raw_command(context->cmd_fd, &command);
}
