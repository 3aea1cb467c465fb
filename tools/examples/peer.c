// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <pthread.h>

#include "peer.h"

#define PORT "7471"

static struct rdma_cm_id *listener;
static struct rdma_cm_id *_Atomic accepted;	/* the server's end of the last connection */

static struct rdma_cm_id *endpoint(const char *address, int flags)
{
	struct rdma_addrinfo *found, hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr qp = { .cap = { 8, 1, 1, 1, 0 }, .sq_sig_all = 1 };
	struct rdma_cm_id *id;

	if (rdma_getaddrinfo(address, PORT, &hints, &found))
		errx(2, "%s is no address", address);
	if (rdma_create_ep(&id, found, NULL, &qp))
		id = NULL;
	rdma_freeaddrinfo(found);
	return id;
}

static void *serve(void *unused)
{
	struct rdma_cm_id *id;

	for (;;) {
		if (rdma_get_request(listener, &id))
			continue;
		if (accepted)
			rdma_destroy_ep(accepted);
		accepted = id;
		rdma_accept(id, NULL);
	}
	return unused;
}

void start_server(const char *address)
{
	pthread_t thread;

	listener = endpoint(address, RAI_PASSIVE);
	if (!listener || !listener->pd || rdma_listen(listener, 1) ||
	    pthread_create(&thread, NULL, serve, NULL))
		errx(2, "cannot listen on %s; 'rivet up' prints an address", address);
}

struct rdma_cm_id *dial(const char *address)
{
	struct rdma_cm_id *id = endpoint(address, 0);

	if (id && rdma_connect(id, NULL)) {
		rdma_destroy_ep(id);
		return NULL;
	}
	return id;
}

/* The other end of the connection that was dialled last. */
struct rdma_cm_id *peer_of(struct rdma_cm_id *dialled)
{
	if (!dialled)
		errx(2, "no connection");
	return accepted;
}

/* All ids of a process share one domain for each device. */
struct ibv_mr *share_with(void *memory, size_t length, unsigned int more_access)
{
	struct ibv_mr *mr = ibv_reg_mr(listener->pd, memory, length, IBV_ACCESS_LOCAL_WRITE |
				       IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
				       more_access);

	if (!mr)
		err(2, "ibv_reg_mr");
	return mr;
}

struct ibv_mr *share(void *memory, size_t length)
{
	return share_with(memory, length, 0);
}

/* A read or a write, at the same offset in both regions. */
void post(struct rdma_cm_id *id, enum ibv_wr_opcode opcode, unsigned int flags,
	  const struct ibv_mr *local, const struct ibv_mr *remote, size_t offset, size_t length)
{
	struct ibv_sge sge = { (uintptr_t)local->addr + offset, length, local->lkey };
	struct ibv_send_wr *bad, wr = {
		.opcode = opcode,
		.send_flags = flags,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = { (uintptr_t)remote->addr + offset, remote->rkey },
	};

	if (!id || ibv_post_send(id->qp, &wr, &bad))
		errx(2, "no connection, or a full send queue");
}

enum ibv_wc_status next_status(struct rdma_cm_id *id)
{
	struct ibv_wc wc;

	if (rdma_get_send_comp(id, &wc) != 1)
		err(2, "rdma_get_send_comp");
	return wc.status;
}
