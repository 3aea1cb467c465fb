/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Commands sent straight to the kernel, past the provider's own checks. */
#ifndef RAW_H
#define RAW_H

#include <rdma/rdma_user_ioctl_cmds.h>
#include <rdma/rivet-abi.h>

#include "fixture.h"

struct bytes {
	void *data;
	size_t size;
};

#define BYTES(object) ((struct bytes){ &(object), sizeof(object) })
#define NO_BYTES ((struct bytes){})

struct raw_command {
	enum ib_uverbs_write_cmds number;
	struct bytes request, response;
	struct bytes driver_request, driver_response;
};

int raw_open(void);
struct ib_uverbs_attr raw_input(uint16_t id, struct bytes bytes);
struct ib_uverbs_attr raw_output(uint16_t id, struct bytes bytes);

/* These return 0 or an errno. */
int raw_method(int fd, uint16_t object, uint16_t method,
	       struct ib_uverbs_attr *attrs, size_t count);
int raw_command(int fd, const struct raw_command *command);
int raw_get_context(int fd, struct bytes driver_request, struct bytes driver_response);
int raw_create_qp(const struct ibv_cq *cq, struct bytes driver_request,
		  struct bytes driver_response);

#endif
