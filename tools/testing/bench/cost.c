// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Prints the nanoseconds that one request takes, for each kind of request. In a
 * guest whose clock counts instructions, those are the instructions of all tasks.
 *
 * One thread holds both RC QPs, and yields while its CQ is empty.
 */
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "clock.h"
#include "connection.h"

#define SMALL	64
#define LARGE	(1 << 20)
#define RUN	32	/* of small writes, of which only the last is signalled */

static struct ibv_qp *sender, *receiver;
static struct ibv_mr *source, *target;
static struct ibv_cq *send_cq, *recv_cq;

static void await_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int polled;

	while (!(polled = ibv_poll_cq(cq, 1, &wc)))
		sched_yield();
	if (polled < 0 || wc.status)
		errx(1, "a request failed");
}

static void post(struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	errno = ibv_post_send(sender, wr, &bad);
	if (errno)
		err(1, "ibv_post_send");
}

static struct ibv_sge start_of(const struct ibv_mr *mr, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr, length, mr->lkey };
}

/* Each round posts @count writes, as one list or one by one, and waits for the last. */
static void write_rounds(int rounds, int count, uint32_t length, bool as_list)
{
	struct ibv_sge sge = start_of(source, length);
	struct ibv_send_wr wrs[RUN];

	for (int i = 0; i < count; i++)
		wrs[i] = (struct ibv_send_wr){
			.next = as_list && i < count - 1 ? &wrs[i + 1] : NULL,
			.opcode = IBV_WR_RDMA_WRITE,
			.send_flags = i == count - 1 ? IBV_SEND_SIGNALED : 0,
			.sg_list = &sge,
			.num_sge = 1,
			.wr.rdma = { (uintptr_t)target->addr, target->rkey },
		};
	while (rounds--) {
		for (int i = 0; i < (as_list ? 1 : count); i++)
			post(&wrs[i]);
		await_completion(send_cq);
	}
}

static void lone_writes(int requests)
{
	write_rounds(requests / RUN, RUN, SMALL, false);
}

static void listed_writes(int requests)
{
	write_rounds(requests / RUN, RUN, SMALL, true);
}

static void large_writes(int requests)
{
	write_rounds(requests, 1, LARGE, false);
}

static void sends(int requests)
{
	struct ibv_sge from = start_of(source, SMALL), to = start_of(target, SMALL);
	struct ibv_recv_wr *bad, recv = { .sg_list = &to, .num_sge = 1 };
	struct ibv_send_wr send = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &from,
		.num_sge = 1,
	};

	while (requests--) {
		errno = ibv_post_recv(receiver, &recv, &bad);
		if (errno)
			err(1, "ibv_post_recv");
		post(&send);
		await_completion(recv_cq);
		await_completion(send_cq);
	}
}

static struct ibv_mr *new_region(struct ibv_pd *pd)
{
	void *memory = aligned_alloc(LARGE, LARGE);
	struct ibv_mr *mr = NULL;

	if (memory)
		mr = ibv_reg_mr(pd, memset(memory, 1, LARGE), LARGE,
				IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	if (!mr)
		err(1, "ibv_reg_mr");
	return mr;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(int requests);
		int requests;
	} kinds[] = {
		{ "lone", lone_writes, 256 * RUN },
		{ "list", listed_writes, 256 * RUN },
		{ "send", sends, 4096 },
		{ "large", large_writes, 16 },
	};
	struct ibv_ah_attr path, peer_path;
	struct ibv_pd *pd, *peer_pd;

	if (argc != 3 && argc != 4)
		errx(2, "usage: cost DEVICE GID_INDEX [PEER_DEVICE]");
	pd = open_domain(argv[1], atoi(argv[2]), &path);
	peer_path = path;
	peer_pd = argv[3] ? open_domain(argv[3], atoi(argv[2]), &peer_path) : pd;
	send_cq = create_cq(pd, RUN);
	recv_cq = argv[3] ? create_cq(peer_pd, RUN) : send_cq;
	sender = create_qp(pd, send_cq, 2 * RUN);
	receiver = create_qp(peer_pd, recv_cq, 2 * RUN);
	connect_qp(sender, receiver, &peer_path);
	connect_qp(receiver, sender, &path);
	source = new_region(pd);
	target = new_region(peer_pd);
	/* `rivet run` reads the program's symbols now, and that is no part of a request. */
	sleep(1);

	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++) {
		double start;

		/* The first requests take page faults, and open the wire's window. */
		kinds[i].run(kinds[i].requests / 4);
		start = now();
		kinds[i].run(kinds[i].requests);
		printf("%s %.1f\n", kinds[i].name, (now() - start) * 1e9 / kinds[i].requests);
	}
	return 0;
}
