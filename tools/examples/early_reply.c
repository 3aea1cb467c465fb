// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wrong on purpose: once it has the reply, it takes its request's completion for granted. */
#include "peer.h"

static char request[16] = "ping", echo[16], reply[16];

static void await_message(struct rdma_cm_id *id)
{
	struct ibv_wc wc;

	if (rdma_get_recv_comp(id, &wc) != 1 || wc.status)
		errx(2, "a receive failed");
}

int main(int argc, char **argv)
{
	int fixed = argc == 3 && !strcmp(argv[2], "--fixed");
	struct ibv_mr *out, *through, *in;
	struct rdma_cm_id *id, *peer;
	struct ibv_wc wc;
	int complete;

	if (argc != 2 + fixed)
		errx(2, "usage: early_reply ADDRESS [--fixed]");
	start_server(argv[1]);
	id = dial(argv[1]);
	peer = peer_of(id);
	out = share(request, sizeof(request));
	through = share(echo, sizeof(echo));
	in = share(reply, sizeof(reply));

	if (rdma_post_recv(peer, NULL, echo, sizeof(echo), through) ||
	    rdma_post_recv(id, NULL, reply, sizeof(reply), in) ||
	    rdma_post_send(id, NULL, request, sizeof(request), out, 0))
		err(2, "cannot post the request");
	await_message(peer);
	if (rdma_post_send(peer, NULL, echo, sizeof(echo), through, 0))
		err(2, "cannot post the reply");
	await_message(id);

	complete = fixed ? !next_status(id) : ibv_poll_cq(id->send_cq, 1, &wc) == 1;
	printf("the reply is here, and the request is %s\n", complete ? "complete" : "under way");
	return !complete;
}
