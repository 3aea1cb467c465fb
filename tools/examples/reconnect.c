// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Copies a file block by block. After a failure it connects again, and resumes. */
#include <stdlib.h>
#include <unistd.h>

#include "peer.h"

#define BLOCKS		100
#define BLOCK_SIZE	4096
#define MOST_TRIES	50

static char original[BLOCKS * BLOCK_SIZE], copy[BLOCKS * BLOCK_SIZE];

static struct rdma_cm_id *keep_dialling(const char *address)
{
	for (int tries = 0; tries < MOST_TRIES; tries++) {
		struct rdma_cm_id *id = dial(address);

		if (id)
			return id;
		puts("cannot connect; trying again");
		usleep(100000);
	}
	errx(1, "giving up");
}

int main(int argc, char **argv)
{
	int block = 0, connections = 0;
	struct ibv_mr *from, *to;

	if (argc != 2)
		errx(2, "usage: reconnect ADDRESS");
	start_server(argv[1]);
	from = share(original, sizeof(original));
	to = share(copy, sizeof(copy));
	for (size_t i = 0; i < sizeof(original); i++)
		original[i] = random();

	for (; block < BLOCKS; connections++) {
		struct rdma_cm_id *id = keep_dialling(argv[1]);
		enum ibv_wc_status status;

		do {
			post(id, IBV_WR_RDMA_WRITE, 0, from, to, block * BLOCK_SIZE, BLOCK_SIZE);
			status = next_status(id);
		} while (!status && ++block < BLOCKS);

		if (status)
			printf("block %d: %s\n", block, ibv_wc_status_str(status));
		rdma_destroy_ep(id);
	}

	if (memcmp(copy, original, sizeof(copy)))
		errx(1, "the copy differs");
	printf("the copy is whole, after %d connections\n", connections);
	return 0;
}
