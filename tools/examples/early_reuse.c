// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wrong on purpose: it changes a buffer before the write from it has completed. */
#include "peer.h"

static char buffer[16] = "first", target[16];

int main(int argc, char **argv)
{
	int fixed = argc == 3 && !strcmp(argv[2], "--fixed");
	struct rdma_cm_id *id;

	if (argc != 2 + fixed)
		errx(2, "usage: early_reuse ADDRESS [--fixed]");
	start_server(argv[1]);
	id = dial(argv[1]);

	post(id, IBV_WR_RDMA_WRITE, 0, share(buffer, sizeof(buffer)), share(target, sizeof(target)),
	     0, sizeof(buffer));
	if (!fixed)
		snprintf(buffer, sizeof(buffer), "second");
	if (next_status(id))
		errx(2, "the write failed");
	snprintf(buffer, sizeof(buffer), "second");

	printf("sent \"first\", and the peer got \"%s\"\n", target);
	return strcmp(target, "first") != 0;
}
