// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Connects RC QPs in pairs, prints "ready", and holds them until its standard
 * input ends.
 */
#include <stdio.h>

#include "connection.h"

#define DEPTH 16

int main(int argc, char **argv)
{
	struct ibv_ah_attr path;
	struct ibv_pd *pd;
	struct ibv_cq *cq;

	if (argc != 4)
		errx(2, "usage: idle_qps DEVICE GID_INDEX COUNT");
	pd = open_domain(argv[1], atoi(argv[2]), &path);
	cq = create_cq(pd, DEPTH);

	for (int left = atoi(argv[3]); left > 0; left -= 2)
		connect_qps(create_qp(pd, cq, DEPTH), create_qp(pd, cq, DEPTH), &path);

	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		;
	return 0;
}
