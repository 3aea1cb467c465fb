// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Wrong on purpose: a function for each check of `rivet run`, which makes the mistake, or with
 * --fixed avoids it. They ignore the errors that they cause, and leave the telling to rivet.
 */
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "loopback.h"
#include "peer.h"

#define SIGNALED IBV_SEND_SIGNALED

static bool fixed;
static char memory[1 << 20];

static void bad_argument(void)
{
	ibv_create_cq(pd->context, fixed ? 1 : 0, NULL, NULL, 0);
}

static void over_limit(void)
{
	struct ibv_sge list[2] = {};
	struct ibv_recv_wr *bad, wr = { .wr_id = 7, .sg_list = list, .num_sge = fixed ? 1 : 2 };

	ibv_post_recv(new_pair(NULL), &wr, &bad);
}

static void bad_transition(void)
{
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, NULL, 0);

	if (fixed)
		move(qp, IBV_QPS_INIT, TO_INIT);
	move(qp, IBV_QPS_RTR, TO_RTR);
}

static void missing_attribute(void)
{
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, NULL, 0);

	move(qp, IBV_QPS_INIT, TO_INIT);
	move(qp, IBV_QPS_RTR, fixed ? TO_RTR : TO_RTR & ~IBV_QP_MIN_RNR_TIMER);
}

static void unexpected_attribute(void)
{
	move(new_qp(IBV_QPT_RC, NULL, 0), IBV_QPS_INIT, fixed ? TO_INIT : TO_INIT | IBV_QP_QKEY);
}

static void bad_address(void)
{
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, NULL, 0);

	settings.ah_attr.is_global = fixed;
	move(qp, IBV_QPS_INIT, TO_INIT);
	move(qp, IBV_QPS_RTR, TO_RTR);
}

static void access_flags(void)
{
	ibv_reg_mr(pd, memory, MESSAGE,
		   IBV_ACCESS_REMOTE_WRITE | (fixed ? IBV_ACCESS_LOCAL_WRITE : 0));
}

static void bad_memory(void)
{
	static const char constant[MESSAGE] = "read-only";

	ibv_reg_mr(pd, (void *)constant, sizeof(constant), fixed ? 0 : IBV_ACCESS_LOCAL_WRITE);
}

/* Root has no such limit. */
static void memlock(void)
{
	const struct rlimit limit = { sizeof(memory) / 2, sizeof(memory) / 2 };

	setrlimit(RLIMIT_MEMLOCK, &limit);
	ibv_reg_mr(pd, memory, fixed ? MESSAGE : sizeof(memory), 0);
}

static void in_use(void)
{
	struct ibv_cq *cq = new_cq(2 * DEPTH);
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, cq, 0);

	if (fixed)
		ibv_destroy_qp(qp);
	ibv_destroy_cq(cq);
}

/* Waits for the completion if the post succeeds. */
static void perform(struct ibv_qp *qp, enum ibv_wr_opcode opcode, const struct ibv_mr *remote)
{
	if (!request(qp, opcode, SIGNALED, new_region(), remote))
		await(qp->send_cq);
}

static void wrong_state(void)
{
	perform(fixed ? new_pair(NULL) : new_qp(IBV_QPT_RC, NULL, 0), IBV_WR_RDMA_WRITE,
		new_region());
}

static void bad_request(void)
{
	struct ibv_qp *qp = new_pair(NULL);

	if (!request(qp, IBV_WR_RDMA_READ, SIGNALED | (fixed ? 0 : IBV_SEND_INLINE), new_region(),
		     new_region()))
		await(qp->send_cq);
}

static void write_many(int count)
{
	struct ibv_mr *source = new_region(), *target = new_region();
	struct ibv_qp *qp = new_pair(NULL);

	for (int i = 1; i <= count; i++) {
		bool signals = fixed && i % (DEPTH / 2) == 0;

		request(qp, IBV_WR_RDMA_WRITE, signals ? SIGNALED : 0, source, target);
		if (signals)
			await(qp->send_cq);
	}
}

static void queue_full(void)
{
	write_many(100 * DEPTH);
}

static void never_signalled(void)
{
	write_many(DEPTH / 2);
}

static void deadlock(void)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 2 * DEPTH };
	struct ibv_cq_ex *cq = ibv_create_cq_ex(pd->context, &attr);
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, ibv_cq_ex_to_cq(cq), 0);
	struct ibv_poll_cq_attr none = {};

	connect_to(qp, qp);
	request(qp, IBV_WR_RDMA_WRITE, SIGNALED, new_region(), new_region());
	while (ibv_start_poll(cq, &none))
		;
	if (fixed)
		ibv_end_poll(cq);
	ibv_destroy_qp(qp);
}

static void connect_rejected(void)
{
	if (fixed)
		start_server(ipv4_address());
	dial(ipv4_address());
}

static void failed_completion(void)
{
	struct ibv_mr *target = ibv_reg_mr(pd, memory, MESSAGE, fixed ? FULL_ACCESS : 0);

	perform(new_pair(NULL), IBV_WR_RDMA_WRITE, target);
}

static void wrong_key(void)
{
	struct ibv_mr target = *new_region();

	/* As if it had crossed the network in another byte order. */
	if (!fixed)
		target.rkey = __builtin_bswap32(target.rkey) | 1 << 30;
	perform(new_pair(NULL), IBV_WR_RDMA_WRITE, &target);
}

static void deregistered_key(void)
{
	struct ibv_mr *region = new_region(), target = *region;

	if (!fixed)
		ibv_dereg_mr(region);
	perform(new_pair(NULL), IBV_WR_RDMA_WRITE, &target);
}

static void cq_overrun(void)
{
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, new_cq(fixed ? 2 * DEPTH : 1), 0);
	struct ibv_mr *source = new_region(), *target = new_region();

	connect_to(qp, qp);
	for (int i = 0; i < DEPTH; i++)
		request(qp, IBV_WR_RDMA_WRITE, SIGNALED, source, target);
	sleep(1);
}

static struct ibv_qp *send_to_peer(void)
{
	struct ibv_qp *peer, *qp = new_pair(&peer);

	if (fixed)
		receive(peer, new_region());
	request(qp, IBV_WR_SEND, SIGNALED, new_region(), NULL);
	return qp;
}

static void stalled(void)
{
	send_to_peer();
	sleep(1);
}

static void timeout(void)
{
	await(send_to_peer()->send_cq);
}

static struct ibv_qp *start_write(const struct ibv_mr *source)
{
	struct ibv_qp *qp = new_pair(NULL);

	request(qp, IBV_WR_RDMA_WRITE, SIGNALED, source, new_region());
	return qp;
}

static void source_changed(void)
{
	struct ibv_mr *source = new_region();
	struct ibv_qp *qp = start_write(source);

	if (!fixed)
		snprintf(source->addr, MESSAGE, "the next message");
	await(qp->send_cq);
}

static void region_deregistered(void)
{
	struct ibv_mr *source = new_region();
	struct ibv_qp *qp = start_write(source);

	sleep(1);
	if (!fixed)
		ibv_dereg_mr(source);
	await(qp->send_cq);
}

static void buffer_unmapped(void)
{
	struct ibv_mr *source = new_region();
	struct ibv_qp *qp = start_write(source);

	if (!fixed)
		munmap(source->addr, MESSAGE);
	await(qp->send_cq);
}

static void read_depth(void)
{
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, NULL, 0);

	settings.max_rd_atomic = fixed ? 1 : 4;
	connect_to(qp, qp);
	perform(qp, IBV_WR_RDMA_READ, new_region());
}

static void unsupported(void)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = fixed ? IBV_QPT_UD : IBV_QPT_RAW_PACKET,
		.send_cq = new_cq(DEPTH),
		.recv_cq = new_cq(DEPTH),
		.cap = { 1, 1, 1, 1, 0 },
	};

	ibv_create_qp(pd, &attr);
}

static void small_cq(void)
{
	new_qp(IBV_QPT_RC, new_cq(fixed ? 2 * DEPTH : DEPTH / 2), 0);
}

static void lost_message(void)
{
	struct ibv_qp *qp = new_qp(IBV_QPT_UC, NULL, 0);

	connect_to(qp, qp);
	if (fixed)
		receive(qp, new_region());
	perform(qp, IBV_WR_SEND, NULL);
	sleep(1);
}

static void portability(void)
{
	new_qp(IBV_QPT_RC, NULL, fixed ? 0 : 220);
}

/* The completion of a write has no immediate data. */
static void poison(void)
{
	struct ibv_qp *qp = start_write(new_region());
	struct ibv_wc wc = {};

	while (!ibv_poll_cq(qp->send_cq, 1, &wc))
		;
	if (!fixed || (wc.wc_flags & IBV_WC_WITH_IMM))
		printf("imm_data is %#x\n", wc.imm_data);
}

static const struct mistake {
	const char *check;
	void (*make)(void);
} mistakes[] = {
	{ "bad-argument", bad_argument },
	{ "over-limit", over_limit },
	{ "bad-transition", bad_transition },
	{ "missing-attribute", missing_attribute },
	{ "unexpected-attribute", unexpected_attribute },
	{ "bad-address", bad_address },
	{ "access-flags", access_flags },
	{ "bad-memory", bad_memory },
	{ "memlock", memlock },
	{ "in-use", in_use },
	{ "wrong-state", wrong_state },
	{ "bad-request", bad_request },
	{ "queue-full", queue_full },
	{ "deadlock", deadlock },
	{ "connect-rejected", connect_rejected },
	{ "failed-completion", failed_completion },
	{ "wrong-key", wrong_key },
	{ "deregistered-key", deregistered_key },
	{ "cq-overrun", cq_overrun },
	{ "stalled", stalled },
	{ "timeout", timeout },
	{ "source-changed", source_changed },
	{ "region-deregistered", region_deregistered },
	{ "buffer-unmapped", buffer_unmapped },
	{ "never-signalled", never_signalled },
	{ "read-depth", read_depth },
	{ "unsupported", unsupported },
	{ "small-cq", small_cq },
	{ "lost-message", lost_message },
	{ "portability", portability },
	{ "poison", poison },
	{}
};

int main(int argc, char **argv)
{
	const struct mistake *mistake = mistakes;

	fixed = argc == 3 && !strcmp(argv[2], "--fixed");
	if (argc > 2 + fixed)
		errx(2, "usage: mistakes [NAME [--fixed]]");

	for (; mistake->check; mistake++) {
		if (argc == 1) {
			puts(mistake->check);
		} else if (!strcmp(argv[1], mistake->check)) {
			open_first_device();
			mistake->make();
			return 0;
		}
	}
	if (argc > 1)
		errx(2, "there is no mistake '%s'; without arguments, it lists them", argv[1]);
	return 0;
}
