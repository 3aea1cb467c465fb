// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wrong on purpose: its max_rd_atomic is above its peer's max_dest_rd_atomic. */
#include "peer.h"

#define READS		4
#define PEER_DEPTH	2

static char source[READS] = "abcd", buffer[READS + 1];

/* rdma_cm has the two ends agree. A program that connects by hand chooses, as this does. */
static void set_read_depth(struct rdma_cm_id *id, int depth)
{
	struct ibv_qp_attr drained = {
		.qp_state = IBV_QPS_SQD,
		.max_rd_atomic = depth,
		.max_dest_rd_atomic = depth,
	};
	struct ibv_qp_attr ready = { .qp_state = IBV_QPS_RTS };

	if (ibv_modify_qp(id->qp, &drained, IBV_QP_STATE) ||
	    ibv_modify_qp(id->qp, &drained, IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC) ||
	    ibv_modify_qp(id->qp, &ready, IBV_QP_STATE))
		errx(2, "cannot set the read depth");
}

int main(int argc, char **argv)
{
	int fixed = argc == 3 && !strcmp(argv[2], "--fixed");
	enum ibv_wc_status status;
	struct ibv_mr *from, *to;
	struct rdma_cm_id *id;

	if (argc != 2 + fixed)
		errx(2, "usage: too_many_reads ADDRESS [--fixed]");
	start_server(argv[1]);
	id = dial(argv[1]);
	set_read_depth(peer_of(id), PEER_DEPTH);
	set_read_depth(id, fixed ? PEER_DEPTH : READS);
	from = share(source, sizeof(source));
	to = share(buffer, sizeof(buffer));

	for (int i = 0; i < READS; i++)
		post(id, IBV_WR_RDMA_READ, 0, to, from, i, 1);
	for (int i = 0; i < READS; i++) {
		status = next_status(id);
		if (status) {
			printf("read %d: %s\n", i + 1, ibv_wc_status_str(status));
			return 1;
		}
	}
	printf("read \"%s\"\n", buffer);
	return 0;
}
