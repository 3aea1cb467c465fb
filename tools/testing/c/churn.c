// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * churn DEVICE COUNT: prints the numbers of COUNT QPs on one line, and holds them.
 * Between those it keeps destroying others and making new ones. For each line of
 * input it prints how many it has replaced, and it ends with its input.
 */
#include <err.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One QP that comes and goes for this many that stay. */
#define STRIDE 5

static struct ibv_qp *make_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr init = { .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	if (!qp)
		err(1, "ibv_create_qp");
	return qp;
}

int main(int argc, char **argv)
{
	struct ibv_device **device = ibv_get_device_list(NULL);
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	int count = argc == 3 ? atoi(argv[2]) : 0;
	struct ibv_qp **passing = calloc(count / STRIDE, sizeof(*passing));
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	char byte;

	if (count < STRIDE || !device || !passing)
		errx(2, "usage: churn DEVICE COUNT");
	while (*device && strcmp(ibv_get_device_name(*device), argv[1]))
		device++;
	context = *device ? ibv_open_device(*device) : NULL;
	pd = context ? ibv_alloc_pd(context) : NULL;
	cq = pd ? ibv_create_cq(context, 1, NULL, NULL, 0) : NULL;
	if (!cq)
		err(1, "%s", argv[1]);

	for (int i = 0; i < count; i++) {
		printf("%u ", make_qp(pd, cq)->qp_num);
		if (i % STRIDE == STRIDE - 1)
			passing[i / STRIDE] = make_qp(pd, cq);
	}
	printf("\n");

	for (unsigned long replaced = 0; !fflush(stdout); replaced++) {
		struct ibv_qp **qp = &passing[rand() % (count / STRIDE)];

		if (ibv_destroy_qp(*qp))
			errx(1, "ibv_destroy_qp");
		*qp = make_qp(pd, cq);
		if (!poll(&input, 1, 2))
			continue;
		if (read(STDIN_FILENO, &byte, 1) != 1)
			return 0;
		printf("%lu\n", replaced);
	}
	return 1;
}
