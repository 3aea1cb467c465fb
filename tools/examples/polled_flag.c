// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wrong on purpose: it polls the end of a message in a region with relaxed ordering. */
#include <stdatomic.h>

#include "peer.h"

struct message {
	char text[56];
	atomic_ullong ready;
};

static struct message sent = { "fresh", 1 }, inbox = { "stale", 0 };

int main(int argc, char **argv)
{
	int fixed = argc == 3 && !strcmp(argv[2], "--fixed");
	char seen[sizeof(inbox.text)];
	struct rdma_cm_id *id;

	if (argc != 2 + fixed)
		errx(2, "usage: polled_flag ADDRESS [--fixed]");
	start_server(argv[1]);
	id = dial(argv[1]);

	post(id, IBV_WR_RDMA_WRITE, 0, share(&sent, sizeof(sent)),
	     share_with(&inbox, sizeof(inbox), IBV_ACCESS_RELAXED_ORDERING), 0, sizeof(sent));
	if (fixed && next_status(id))
		errx(2, "the write failed");
	while (!atomic_load(&inbox.ready))
		;
	memcpy(seen, inbox.text, sizeof(seen));

	printf("the flag is set, and the text is \"%s\"\n", seen);
	return strcmp(seen, "fresh") != 0;
}
