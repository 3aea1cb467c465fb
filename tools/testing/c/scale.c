// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Many QPs, many regions and one long message, each of them used and checked.
 * A case does RIVET_TEST_PERCENT of the full size, and prints its seconds and the
 * kernel memory that it has taken.
 */
#include <sys/mman.h>

#include "fixture.h"

#define QPS		50000
#define REGIONS		100000
#define MESSAGE		(1024 * MIB)
#define PATTERN		MIB

static struct pair pair = { .send_depth = 1, .recv_depth = 1 };
static long long bytes_before;
static double start;

/* The module maps its large buffers with vmap(), whose pages /proc/meminfo does not count. */
static long long vmapped_bytes(void)
{
	FILE *file = fopen("/proc/vmallocinfo", "r");
	long long sum = 0, size, guard = sysconf(_SC_PAGESIZE);
	char line[512];

	CHECK(file);
	while (fgets(line, sizeof(line), file))
		if (strstr(line, " vmap") && sscanf(line, "%*s %lld", &size) == 1)
			sum += size - guard;
	fclose(file);
	return sum;
}

static long long kernel_bytes(void)
{
	FILE *file = fopen("/proc/meminfo", "r");
	long long sum = vmapped_bytes(), value;
	char name[64];

	CHECK(file);
	while (fscanf(file, "%63s %lld%*[^\n]", name, &value) == 2)
		if (!strcmp(name, "Slab:") || !strcmp(name, "Percpu:") ||
		    !strcmp(name, "VmallocUsed:"))
			sum += value * KIB;
	fclose(file);
	return sum;
}

static size_t begin(size_t full)
{
	open_device(false);
	pair_create(&pair);
	return full * atoi(getenv("RIVET_TEST_PERCENT") ?: "100") / 100;
}

static void start_measuring(void)
{
	bytes_before = kernel_bytes();
	start = now();
}

static void write_through(struct ibv_qp *qp, struct ibv_sge sge, const struct ibv_mr *to)
{
	struct ibv_send_wr *bad, wr = write_request(&sge, to, 0);

	wr.send_flags = IBV_SEND_SIGNALED;
	CHECK_OK(ibv_post_send(qp, &wr, &bad));
	CHECK_EQ(pair_wait(&pair).status, IBV_WC_SUCCESS);
}

static void report(size_t count, long long bytes)
{
	printf("figures: %zu in %.3f s and %lld bytes\n", count, now() - start,
	       bytes - bytes_before);
}

static void qps(void)
{
	size_t count = begin(QPS), i;
	struct ibv_qp **all = calloc(count, sizeof(*all));
	struct ibv_mr *mr = region_create(2 * sizeof(i));
	size_t *words = mr->addr;
	long long bytes;

	CHECK(all);
	start_measuring();
	for (i = 0; i < count; i++) {
		struct ibv_qp_init_attr init = {
			.send_cq = pair.cq, .recv_cq = pair.cq, .cap = { 1, 1, 1, 1, 0 },
			.qp_type = IBV_QPT_RC,
		};

		all[i] = ibv_create_qp(pd, &init);
		CHECK(all[i]);
	}
	for (i = 0; i < count; i++) {
		struct ibv_qp_attr attr = connection_attr(all[i ^ 1], 0);

		CHECK_OK(bring_up(all[i], &attr));
	}
	for (i = 0; i < count; i++) {
		words[1] = i + 1;
		write_through(all[i], region_sge(mr, sizeof(i), sizeof(i)), mr);
		CHECK_EQ(words[0], i + 1);
	}
	bytes = kernel_bytes();
	for (i = 0; i < count; i++)
		CHECK_OK(ibv_destroy_qp(all[i]));
	report(count, bytes);
}

static void regions(void)
{
	size_t count = begin(REGIONS), i;
	struct ibv_mr **all = calloc(count, sizeof(*all));
	size_t *words = calloc(count, sizeof(*words));
	struct ibv_mr *source = region_create(sizeof(i));
	long long bytes;

	CHECK(all && words);
	start_measuring();
	for (i = 0; i < count; i++) {
		all[i] = ibv_reg_mr(pd, &words[i], sizeof(i),
				    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
		CHECK(all[i]);
	}
	for (i = 0; i < count; i++) {
		*(size_t *)source->addr = i + 1;
		write_through(pair.sender, region_sge(source, 0, sizeof(i)), all[i]);
	}
	bytes = kernel_bytes();
	for (i = 0; i < count; i++) {
		CHECK_EQ(words[i], i + 1);
		CHECK_OK(ibv_dereg_mr(all[i]));
	}
	report(count, bytes);
}

/* The source is one pattern, mapped again and again. */
static void message(void)
{
	size_t length = begin(MESSAGE / PATTERN) * PATTERN, at;
	int fd = memfd_create("pattern", 0);
	char *from = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *source, *target;
	long long bytes;

	CHECK(from != MAP_FAILED && !ftruncate(fd, PATTERN));
	for (at = 0; at < length; at += PATTERN)
		CHECK(mmap(from + at, PATTERN, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
			   fd, 0) != MAP_FAILED);
	for (at = 0; at < PATTERN; at++)
		from[at] = random_next(&seed);

	start_measuring();
	source = ibv_reg_mr(pd, from, length, 0);
	CHECK(source);
	target = region_create(length);
	write_through(pair.sender, region_sge(source, 0, length), target);
	bytes = kernel_bytes();
	for (at = 0; at < length; at += PATTERN)
		CHECK(!memcmp(target->addr + at, from, PATTERN));
	CHECK_OK(ibv_dereg_mr(source));
	region_destroy(target);
	report(length, bytes);
}

const struct test_case cases[] = {
	CASE(qps),
	CASE(regions),
	CASE(message),
	{}
};
