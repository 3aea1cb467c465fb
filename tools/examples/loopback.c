// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <arpa/inet.h>
#include <err.h>
#include <sys/mman.h>

#include "loopback.h"

struct ibv_pd *pd;

struct ibv_qp_attr settings = {
	.port_num = 1,
	.qp_access_flags = FULL_ACCESS,
	.path_mtu = IBV_MTU_1024,
	.ah_attr = { .is_global = 1, .port_num = 1, .grh.hop_limit = 64 },
	.max_rd_atomic = 1,
	.max_dest_rd_atomic = 1,
	.min_rnr_timer = 14,
	.timeout = 18,
	.retry_cnt = 7,
	.rnr_retry = 7,
};

static void *needed(void *object, const char *call)
{
	if (!object)
		err(2, "%s", call);
	return object;
}

/* Takes the first GID with an IPv4 address, or else the port's first. */
static void choose_gid(struct ibv_context *context, int count)
{
	struct ibv_global_route *route = &settings.ah_attr.grh;

	for (int i = 0; i < count; i++) {
		if (!ibv_query_gid(context, 1, i, &route->dgid) &&
		    IN6_IS_ADDR_V4MAPPED(&route->dgid)) {
			route->sgid_index = i;
			return;
		}
	}
	if (ibv_query_gid(context, 1, 0, &route->dgid))
		errx(2, "the port has no GID");
}

void open_first_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_port_attr port;

	if (!devices || !*devices)
		errx(2, "there is no device; 'rivet up' makes one");
	context = needed(ibv_open_device(*devices), "ibv_open_device");
	ibv_free_device_list(devices);
	pd = needed(ibv_alloc_pd(context), "ibv_alloc_pd");
	if (ibv_query_port(context, 1, &port))
		err(2, "ibv_query_port");
	settings.ah_attr.dlid = port.lid;
	choose_gid(context, port.gid_tbl_len);
}

const char *ipv4_address(void)
{
	static char text[INET_ADDRSTRLEN];

	return inet_ntop(AF_INET, settings.ah_attr.grh.dgid.raw + 12, text, sizeof(text));
}

struct ibv_cq *new_cq(int size)
{
	return needed(ibv_create_cq(pd->context, size, NULL, NULL, 0), "ibv_create_cq");
}

/* Without @cq, the QP gets one that is large enough. */
struct ibv_qp *new_qp(enum ibv_qp_type type, struct ibv_cq *cq, unsigned int inline_bytes)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = type,
		.send_cq = cq ?: new_cq(4 * DEPTH),
		.cap = { DEPTH, DEPTH, 1, 1, inline_bytes },
	};

	attr.recv_cq = attr.send_cq;
	return needed(ibv_create_qp(pd, &attr), "ibv_create_qp");
}

struct ibv_mr *new_region(void)
{
	void *memory = mmap(NULL, MESSAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			    0);

	return needed(ibv_reg_mr(pd, memory, MESSAGE, FULL_ACCESS), "ibv_reg_mr");
}

int move(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
	settings.qp_state = state;
	return ibv_modify_qp(qp, &settings, mask);
}

void connect_to(struct ibv_qp *qp, const struct ibv_qp *peer)
{
	int reliable = qp->qp_type == IBV_QPT_RC;

	settings.dest_qp_num = peer->qp_num;
	if (move(qp, IBV_QPS_INIT, TO_INIT) ||
	    move(qp, IBV_QPS_RTR, reliable ? TO_RTR : UC_TO_RTR) ||
	    move(qp, IBV_QPS_RTS, reliable ? TO_RTS : UC_TO_RTS))
		err(2, "ibv_modify_qp");
}

struct ibv_qp *new_pair(struct ibv_qp **peer)
{
	struct ibv_qp *near = new_qp(IBV_QPT_RC, NULL, 0), *far = new_qp(IBV_QPT_RC, NULL, 0);

	connect_to(near, far);
	connect_to(far, near);
	if (peer)
		*peer = far;
	return near;
}

int request(struct ibv_qp *qp, enum ibv_wr_opcode opcode, unsigned int flags,
	    const struct ibv_mr *local, const struct ibv_mr *remote)
{
	static uint64_t last_id;
	struct ibv_sge sge = { (uintptr_t)local->addr, local->length, local->lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = ++last_id,
		.opcode = opcode,
		.send_flags = flags,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = { remote ? (uintptr_t)remote->addr : 0, remote ? remote->rkey : 0 },
	};

	return ibv_post_send(qp, &wr, &bad);
}

void receive(struct ibv_qp *qp, const struct ibv_mr *buffer)
{
	struct ibv_sge sge = { (uintptr_t)buffer->addr, buffer->length, buffer->lkey };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	if (ibv_post_recv(qp, &wr, &bad))
		errx(2, "ibv_post_recv failed");
}

enum ibv_wc_status await(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int count;

	do
		count = ibv_poll_cq(cq, 1, &wc);
	while (!count);
	if (count < 0)
		errx(2, "ibv_poll_cq failed");
	return wc.status;
}
