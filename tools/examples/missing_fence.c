// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wrong on purpose: it passes on what it reads, with no fence between the two. */
#include "peer.h"

static char source[16] = "fresh", buffer[16] = "stale", target[16];

int main(int argc, char **argv)
{
	int fixed = argc == 3 && !strcmp(argv[2], "--fixed");
	struct ibv_mr *from, *through, *to;
	struct rdma_cm_id *id;

	if (argc != 2 + fixed)
		errx(2, "usage: missing_fence ADDRESS [--fixed]");
	start_server(argv[1]);
	id = dial(argv[1]);
	from = share(source, sizeof(source));
	through = share(buffer, sizeof(buffer));
	to = share(target, sizeof(target));

	post(id, IBV_WR_RDMA_READ, 0, through, from, 0, sizeof(buffer));
	post(id, IBV_WR_RDMA_WRITE, fixed ? IBV_SEND_FENCE : 0, through, to, 0, sizeof(buffer));
	if (next_status(id) || next_status(id))
		errx(2, "a request failed");

	printf("read \"%s\", and passed on \"%s\"\n", buffer, target);
	return strcmp(target, "fresh") != 0;
}
