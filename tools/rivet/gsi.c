// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Sends management datagrams (MADs) to a peer's QP1, and waits for the responses.
 *
 * The requests are sent from a UD QP of the tool's own. ib_umad would work only with IPv6
 * peers, because on RoCE the kernel's MAD layer does not match a response that came by
 * IPv4 to its request.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gsi.h"
#include "provider.h"
#include "text.h"

#define PORT		1
#define GSI_QPN		1
#define GSI_QKEY	0x80010000
#define HOP_LIMIT	64
#define MAX_GIDS	256

#define METHOD_GET	0x01
#define METHOD_GET_RESP	0x81

#define TRIES		3
#define POLLS_PER_TRY	1000
#define POLL_PAUSE_US	1000

struct mad {
	uint8_t base_version, class, class_version, method;
	__be16 status, class_specific;
	__be64 tid;
	__be16 attr, reserved;
	__be32 modifier;
	uint8_t class_header[40];
	uint8_t data[MAD_DATA_SIZE];
};

struct gsi {
	const char *peer_name;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	struct ibv_mr *mr;
	uint32_t tid;
	struct mad request;
	struct {
		struct ibv_grh grh;
		struct mad mad;
	} answer;
};

static void *made(void *object, const char *what)
{
	if (!object)
		fail("cannot make %s: %s. 'rivet doctor' may say why.", what, strerror(errno));
	return object;
}

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL), *device = device_named(list, name);
	struct ibv_context *context;

	if (!device)
		fail("libibverbs finds no device '%s'. 'rivet doctor' may say why.", name);
	context = made(ibv_open_device(device), "a context");
	ibv_free_device_list(list);
	return context;
}

/*
 * Returns the index of the local GID that has the peer's address family, and shares the
 * longest prefix with the peer's address.
 */
static uint8_t choose_source(struct gsi *gsi, const union ibv_gid *peer)
{
	struct ibv_gid_entry *gids = allocated(calloc(MAX_GIDS, sizeof(*gids)));
	ssize_t count = ibv_query_gid_table(gsi->context, gids, MAX_GIDS, 0);
	bool ipv4 = IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)peer);
	int index = -1, best = -1, shared;

	for (ssize_t i = 0; i < count; i++) {
		if (gids[i].gid_type != IBV_GID_TYPE_ROCE_V2 ||
		    IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)&gids[i].gid) != ipv4)
			continue;
		for (shared = 0; shared < (int)sizeof(*peer); shared++)
			if (gids[i].gid.raw[shared] != peer->raw[shared])
				break;
		if (shared > best) {
			best = shared;
			index = gids[i].gid_index;
		}
	}
	free(gids);
	if (index < 0)
		fail("the device has no IPv%d address to ask from. Add one to its netdev.",
		     ipv4 ? 4 : 6);
	return index;
}

static void make_qp(struct gsi *gsi)
{
	struct ibv_qp_init_attr init = {
		.send_cq = gsi->cq,
		.recv_cq = gsi->cq,
		.cap = { .max_send_wr = TRIES, .max_recv_wr = 1, .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_UD,
		.sq_sig_all = true,
	};
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = PORT, .qkey = GSI_QKEY };
	int err;

	gsi->qp = made(ibv_create_qp(gsi->pd, &init), "a QP");
	err = ibv_modify_qp(gsi->qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	if (err == EPERM)
		fail("management datagrams need CAP_NET_RAW. Run the command as root.");
	attr.qp_state = IBV_QPS_RTR;
	err = err ?: ibv_modify_qp(gsi->qp, &attr, IBV_QP_STATE);
	attr.qp_state = IBV_QPS_RTS;
	err = err ?: ibv_modify_qp(gsi->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN);
	if (err)
		fail("cannot start a QP: %s", strerror(err));
}

static void post_receive(struct gsi *gsi)
{
	struct ibv_sge sge = { (uintptr_t)&gsi->answer, sizeof(gsi->answer), gsi->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;
	int err = ibv_post_recv(gsi->qp, &wr, &bad);

	if (err)
		fail("cannot post a receive: %s", strerror(err));
}

struct gsi *gsi_open(const char *device, const union ibv_gid *peer, const char *peer_name)
{
	struct gsi *gsi = allocated(calloc(1, sizeof(*gsi)));
	struct ibv_ah_attr path = {
		.grh = { .dgid = *peer, .hop_limit = HOP_LIMIT },
		.is_global = true,
		.port_num = PORT,
	};

	gsi->peer_name = peer_name;
	gsi->context = open_device(device);
	gsi->pd = made(ibv_alloc_pd(gsi->context), "a protection domain");
	gsi->cq = made(ibv_create_cq(gsi->context, TRIES + 1, NULL, NULL, 0), "a CQ");
	gsi->mr = made(ibv_reg_mr(gsi->pd, gsi, sizeof(*gsi), IBV_ACCESS_LOCAL_WRITE), "a region");
	make_qp(gsi);
	post_receive(gsi);

	path.grh.sgid_index = choose_source(gsi, peer);
	gsi->ah = ibv_create_ah(gsi->pd, &path);
	if (!gsi->ah)
		fail("%s cannot reach %s: %s. Its netdev needs a route to that address.", device,
		     peer_name, strerror(errno));
	return gsi;
}

void gsi_close(struct gsi *gsi)
{
	ibv_destroy_ah(gsi->ah);
	ibv_destroy_qp(gsi->qp);
	ibv_dereg_mr(gsi->mr);
	ibv_destroy_cq(gsi->cq);
	ibv_dealloc_pd(gsi->pd);
	ibv_close_device(gsi->context);
	free(gsi);
}

static void post_request(struct gsi *gsi)
{
	struct ibv_sge sge = { (uintptr_t)&gsi->request, sizeof(gsi->request), gsi->mr->lkey };
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.wr.ud = { .ah = gsi->ah, .remote_qpn = GSI_QPN, .remote_qkey = GSI_QKEY },
	}, *bad;
	int err = ibv_post_send(gsi->qp, &wr, &bad);

	if (err)
		fail("cannot send a request: %s", strerror(err));
}

/*
 * Waits about a second for the response to gsi->request, and returns whether it came.
 * Late responses to earlier requests are skipped.
 */
static bool await(struct gsi *gsi, struct mad *answer)
{
	struct ibv_wc wc;

	for (int polls = 0; polls < POLLS_PER_TRY; polls++) {
		if (ibv_poll_cq(gsi->cq, 1, &wc) < 1) {
			usleep(POLL_PAUSE_US);
			continue;
		}
		if (wc.status)
			fail("asking %s failed: %s", gsi->peer_name, ibv_wc_status_str(wc.status));
		if (wc.opcode != IBV_WC_RECV)
			continue;

		*answer = gsi->answer.mad;
		post_receive(gsi);
		if (wc.byte_len == sizeof(gsi->answer) && answer->tid == gsi->request.tid &&
		    answer->method == METHOD_GET_RESP)
			return true;
	}
	return false;
}

uint16_t gsi_get(struct gsi *gsi, uint8_t class, uint16_t attr, uint32_t modifier, void *data)
{
	struct mad answer;

	gsi->request = (struct mad){
		.base_version = 1,
		.class = class,
		.class_version = 1,
		.method = METHOD_GET,
		.tid = htobe64(++gsi->tid),
		.attr = htons(attr),
		.modifier = htonl(modifier),
	};
	for (int try = 0; try < TRIES; try++) {
		post_request(gsi);
		if (await(gsi, &answer)) {
			memcpy(data, answer.data, sizeof(answer.data));
			return ntohs(answer.status);
		}
	}
	fail("no answer from %s. Check the address, and that both ports are up.", gsi->peer_name);
}
