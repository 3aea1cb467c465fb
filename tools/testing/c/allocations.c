// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Each allocation that the kernel makes for a verb fails in turn, through
 * /proc/self/fail-nth. The verb succeeds or gives a plain errno, and then works.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "ledger.h"

#define SIZE (100 * KIB)

static struct pair pair = { .send_depth = 4, .recv_depth = 4, .use_srq = true };
static struct ibv_mr *mr;
static unsigned int nth;
static bool struck;
static int control;

static void arm(void)
{
	char text[16];

	CHECK(pwrite(control, text, sprintf(text, "%u", nth), 0) > 0);
}

static void disarm(void)
{
	int err = errno;
	char text[16];

	CHECK(pread(control, text, sizeof(text), 0) > 0 && pwrite(control, "0", 1, 0) == 1);
	struck = *text == '0';
	errno = err;
}

#define ARMED(call) ({ typeof(call) result_ = (arm(), call); disarm(); result_; })

/* Evaluates to 0 or an errno. */
#define MAKE(call, destroy) ({				\
	typeof(call) object_ = ARMED(call);		\
							\
	object_ ? (CHECK_OK(destroy(object_)), 0) : errno;	\
})

static int open_context(void)
{
	struct ibv_device *device = find_device();
	int err;

	CHECK_OK(setenv("RIVET_POLL", "1", 1));
	err = MAKE(ibv_open_device(device), ibv_close_device);
	/* If open() fails, libibverbs waits for the node with inotify, which this kernel lacks. */
	return err == ENOSYS ? ENOMEM : err;
}

static int alloc_pd(void)
{
	return MAKE(ibv_alloc_pd(context), ibv_dealloc_pd);
}

static int reg_mr(void)
{
	return MAKE(ibv_reg_mr(pd, mr->addr, SIZE, IBV_ACCESS_LOCAL_WRITE), ibv_dereg_mr);
}

static int reg_on_demand(void)
{
	return MAKE(ibv_reg_mr(pd, mr->addr, SIZE, IBV_ACCESS_ON_DEMAND), ibv_dereg_mr);
}

static int rereg_mr(void)
{
	struct ibv_mr *old = ibv_reg_mr(pd, mr->addr, 1, 0);
	int err;

	CHECK(old);
	err = ARMED(ibv_rereg_mr(old, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, mr->addr, SIZE, 0)) ?
	      errno : 0;
	CHECK_OK(ibv_dereg_mr(old));
	return err;
}

static int prefetch(void)
{
	struct ibv_mr *lazy = ibv_reg_mr(pd, mr->addr, SIZE, IBV_ACCESS_ON_DEMAND);
	struct ibv_sge sge;
	int err;

	CHECK(lazy);
	sge = region_sge(lazy, 0, SIZE);
	err = ARMED(ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH, IBV_ADVISE_MR_FLAG_FLUSH,
				  &sge, 1) ?: ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0,
							    &sge, 1));
	CHECK_OK(ibv_dereg_mr(lazy));
	return err;
}

static int alloc_mw(void)
{
	return MAKE(ibv_alloc_mw(pd, IBV_MW_TYPE_2), ibv_dealloc_mw);
}

static int alloc_dm(void)
{
	struct ibv_alloc_dm_attr attr = { .length = 8 * KIB };

	return MAKE(ibv_alloc_dm(context, &attr), ibv_free_dm);
}

static int create_ah(void)
{
	struct ibv_ah_attr path = path_to_self();

	return MAKE(ibv_create_ah(pd, &path), ibv_destroy_ah);
}

static int create_cq(void)
{
	return MAKE(ibv_create_cq(context, 200, NULL, NULL, 0), ibv_destroy_cq);
}

static int resize_cq(void)
{
	return ARMED(ibv_resize_cq(pair.cq, 100 + nth % 2 * 100));
}

static int create_srq(void)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 200, .max_sge = 1 } };

	return MAKE(ibv_create_srq(pd, &init), ibv_destroy_srq);
}

static int resize_srq(void)
{
	return ARMED(pair_resize_srq(&pair, 100 + nth));
}

static int open_xrcd(void)
{
	struct ibv_xrcd_init_attr init = {
		IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT,
	};

	return MAKE(ibv_open_xrcd(context, &init), ibv_close_xrcd);
}

static struct ibv_qp *new_qp(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr init = {
		.send_cq = pair.cq, .recv_cq = pair.cq, .cap = { 50, 50, 1, 1, 0 }, .qp_type = type,
	};

	return ibv_create_qp(pd, &init);
}

static int create_qp(void)
{
	return MAKE(new_qp(IBV_QPT_RC), ibv_destroy_qp);
}

static int modify_qp(void)
{
	int err = ARMED(pair_reconnect(&pair, nth));

	CHECK_OK(pair_reconnect(&pair, nth));
	return err;
}

static int attach_mcast(void)
{
	const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };
	struct ibv_qp *qp = new_qp(IBV_QPT_UD);
	int err;

	CHECK(qp);
	err = ARMED(ibv_attach_mcast(qp, &group, 0));
	if (!err)
		CHECK_OK(ibv_detach_mcast(qp, &group, 0));
	CHECK_OK(ibv_destroy_qp(qp));
	return err;
}

/* A new QP's first requests, from pages that are absent. They only take longer. */
static int post_send(void)
{
	struct pair fresh = { .send_depth = 2, .recv_depth = 1, .timeout = 14 };
	struct ibv_mr *lazy = ibv_reg_mr(pd, mr->addr, SIZE,
					 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND);
	struct ibv_send_wr wrs[2];
	struct ibv_sge sge;

	CHECK(lazy);
	pair_create(&fresh);
	memset(mr->addr, nth, SIZE);
	sge = region_sge(mr, 0, SIZE);
	wrs[0] = write_request(&sge, mr, SIZE);
	wrs[0].next = &wrs[1];
	wrs[1] = write_request(&(struct ibv_sge){ sge.addr, 64, lazy->lkey }, mr, SIZE);
	wrs[1].opcode = IBV_WR_RDMA_READ;
	wrs[1].send_flags = IBV_SEND_SIGNALED;

	CHECK_OK(ARMED(pair_post_send(&fresh, wrs)));
	CHECK_EQ(pair_wait(&fresh).status, IBV_WC_SUCCESS);
	CHECK(!memcmp(mr->addr, mr->addr + SIZE, SIZE));
	pair_destroy(&fresh);
	CHECK_OK(ibv_dereg_mr(lazy));
	return 0;
}

static unsigned int fail_each(const char *name, int (*verb)(void))
{
	int err;

	for (nth = 1; err = verb(), struck; nth++)
		if (err && err != ENOMEM && err != EFAULT && err != ENOBUFS)
			FAIL("%s, with allocation %u failing: %s", name, nth, strerror(err));
	if (err || nth == 1)
		FAIL("%s, with all %u allocations made: %s", name, nth - 1, strerror(err));
	return nth - 1;
}

#define FAIL_EACH(verb) fail_each(#verb, verb)

static void each_fails_in_turn(void)
{
	struct ledger ledger;
	unsigned int count;

	control = open("/proc/self/fail-nth", O_RDWR);
	CHECK(control >= 0);
	open_device(false);
	pair_create(&pair);
	mr = region_create(2 * SIZE);

	count = FAIL_EACH(open_context) + FAIL_EACH(alloc_pd) + FAIL_EACH(reg_mr) +
		FAIL_EACH(reg_on_demand) + FAIL_EACH(rereg_mr) + FAIL_EACH(prefetch) +
		FAIL_EACH(alloc_mw) + FAIL_EACH(alloc_dm) + FAIL_EACH(create_ah) +
		FAIL_EACH(create_cq) + FAIL_EACH(resize_cq) + FAIL_EACH(create_srq) +
		FAIL_EACH(resize_srq) + FAIL_EACH(open_xrcd) + FAIL_EACH(create_qp) +
		FAIL_EACH(modify_qp) + FAIL_EACH(attach_mcast) + FAIL_EACH(post_send);

	ledger_create(&ledger, 1);
	ledger_exchange(&ledger, &pair, 0);
	ledger_close(&ledger, 1);
	printf("figures: %u allocations\n", count);
}

const struct test_case cases[] = {
	CASE(each_fails_in_turn),
	{}
};
