// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Prints the nanoseconds, or in a guest that counts them the instructions, that it
 * takes to register and deregister a page and to create, connect and destroy a QP; and
 * the kernel memory of a region.
 */
#include <stdio.h>

#include "clock.h"
#include "connection.h"

#define REGIONS	8000
#define QPS	500
#define PAGE	4096

static double kernel_bytes(void)
{
	FILE *file = fopen("/proc/meminfo", "r");
	double sum = 0, kib;
	char line[128];

	if (!file)
		err(1, "/proc/meminfo");
	while (fgets(line, sizeof(line), file))
		if (sscanf(line, "Slab: %lf", &kib) == 1 || sscanf(line, "Percpu: %lf", &kib) == 1)
			sum += kib * 1024;
	fclose(file);
	return sum;
}

static void report(const char *name, double start, int count)
{
	printf("%s %.1f\n", name, (now() - start) * 1e9 / count);
}

static void measure_regions(struct ibv_pd *pd)
{
	static struct ibv_mr *regions[REGIONS];
	char *page = aligned_alloc(PAGE, PAGE);
	double before = kernel_bytes(), start = now();

	for (int i = 0; i < REGIONS; i++) {
		regions[i] = ibv_reg_mr(pd, page, PAGE, IBV_ACCESS_LOCAL_WRITE);
		if (!regions[i])
			err(1, "ibv_reg_mr");
	}
	report("register", start, REGIONS);
	printf("bytes %.1f\n", (kernel_bytes() - before) / REGIONS);

	start = now();
	for (int i = 0; i < REGIONS; i++)
		if (ibv_dereg_mr(regions[i]))
			errx(1, "ibv_dereg_mr failed");
	report("deregister", start, REGIONS);
}

static void measure_qps(struct ibv_pd *pd, const struct ibv_ah_attr *path)
{
	struct ibv_cq *cq = create_cq(pd, 1);
	struct ibv_qp *qps[QPS];
	double start;

	/* A context's first QP also starts its worker. */
	create_qp(pd, cq, 1);

	start = now();
	for (int i = 0; i < QPS; i++)
		qps[i] = create_qp(pd, cq, 1);
	report("create", start, QPS);

	start = now();
	for (int i = 0; i < QPS; i += 2)
		connect_qps(qps[i], qps[i + 1], path);
	report("connect", start, QPS);

	start = now();
	for (int i = 0; i < QPS; i++)
		if (ibv_destroy_qp(qps[i]))
			errx(1, "ibv_destroy_qp failed");
	report("destroy", start, QPS);
}

int main(int argc, char **argv)
{
	struct ibv_ah_attr path;
	struct ibv_pd *pd;

	if (argc != 3)
		errx(2, "usage: control DEVICE GID_INDEX");
	pd = open_domain(argv[1], atoi(argv[2]), &path);
	measure_qps(pd, &path);
	measure_regions(pd);
	return 0;
}
