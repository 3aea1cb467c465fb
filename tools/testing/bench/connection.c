// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "connection.h"

#define PORT 1

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **device = ibv_get_device_list(NULL);

	for (; device && *device; device++)
		if (!strcmp(ibv_get_device_name(*device), name))
			return ibv_open_device(*device);
	errno = ENODEV;
	return NULL;
}

/* Also gives the path to the port: on RoCE to that GID, and on InfiniBand to its LID. */
struct ibv_pd *open_domain(const char *device, int gid_index, struct ibv_ah_attr *path)
{
	struct ibv_context *context = open_device(device);
	struct ibv_port_attr port;
	struct ibv_pd *pd;

	if (!context || ibv_query_port(context, PORT, &port))
		err(1, "%s", device);
	*path = (struct ibv_ah_attr){
		.is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET,
		.dlid = port.lid,
		.port_num = PORT,
		.grh = { .sgid_index = gid_index, .hop_limit = 1 },
	};
	if (ibv_query_gid(context, PORT, gid_index, &path->grh.dgid))
		err(1, "ibv_query_gid");
	pd = ibv_alloc_pd(context);
	if (!pd)
		err(1, "ibv_alloc_pd");
	return pd;
}

struct ibv_cq *create_cq(struct ibv_pd *pd, int entries)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, entries, NULL, NULL, 0);

	if (!cq)
		err(1, "ibv_create_cq");
	return cq;
}

struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t depth)
{
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {
			.max_send_wr = depth,
			.max_recv_wr = depth,
			.max_send_sge = 1,
			.max_recv_sge = 1,
		},
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	if (!qp)
		err(1, "ibv_create_qp");
	return qp;
}

static void move_to(struct ibv_qp *qp, enum ibv_qp_state state,
		    struct ibv_qp_attr *attr, int mask)
{
	attr->qp_state = state;
	errno = ibv_modify_qp(qp, attr, IBV_QP_STATE | mask);
	if (errno)
		err(1, "ibv_modify_qp to state %d", state);
}

void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer, const struct ibv_ah_attr *path)
{
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = *path,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = 12,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	move_to(qp, IBV_QPS_INIT, &attr,
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	move_to(qp, IBV_QPS_RTR, &attr,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	move_to(qp, IBV_QPS_RTS, &attr,
		IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

void connect_qps(struct ibv_qp *one, struct ibv_qp *other, const struct ibv_ah_attr *path)
{
	connect_qp(one, other, path);
	connect_qp(other, one, path);
}
