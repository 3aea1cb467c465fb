// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Buffers, queues, connections and requests for the cases. */
#include <linux/prandom.h>

#include "consumer.h"

#define CQ_SIZE (4 * DEPTH)

static void dealloc_pd(void *pd)
{
	ib_dealloc_pd(pd);
}

/* Later buffers and queues belong to a new domain. */
void use_pd(unsigned int flags)
{
	consumer.pd = require_object(ib_alloc_pd(consumer.device, flags));
	defer(dealloc_pd, consumer.pd);
}

static void free_buffer(void *memory)
{
	struct buffer *buffer = memory;

	ib_dma_unmap_single(consumer.device, buffer->sge.addr, buffer->sge.length,
			    DMA_BIDIRECTIONAL);
	kfree(buffer->data);
	kfree(buffer);
}

/* A software device's mappings are coherent, so no case syncs them. */
struct buffer *blank(u32 length)
{
	struct buffer *buffer = require_object(kzalloc(sizeof(*buffer), GFP_KERNEL));

	defer_memory(free_buffer, buffer);
	buffer->data = require_object(kmalloc(length, GFP_KERNEL));
	memset(buffer->data, BLANK, length);
	buffer->sge = (struct ib_sge){
		.addr = ib_dma_map_single(consumer.device, buffer->data, length,
					  DMA_BIDIRECTIONAL),
		.length = length,
		.lkey = consumer.pd->local_dma_lkey,
	};
	return buffer;
}

/* The bytes differ from call to call, but not from run to run. */
struct buffer *filled(u32 length)
{
	struct buffer *buffer = blank(length);
	struct rnd_state random;
	static u32 seed;

	prandom_seed_state(&random, ++seed * 0x9e3779b9);
	prandom_bytes_state(&random, buffer->data, length);
	buffer->data[0] &= 0x7f;	/* never blank */
	return buffer;
}

bool is_blank(const struct buffer *buffer)
{
	return !memchr_inv(buffer->data, BLANK, buffer->sge.length);
}

bool same_data(const struct buffer *a, const struct buffer *b)
{
	return a->sge.length == b->sge.length &&
	       !memcmp(a->data, b->data, a->sge.length);
}

static void free_cq(void *cq)
{
	ib_free_cq(cq);
}

static void destroy_cq(void *cq)
{
	ib_destroy_cq(cq);
}

int poll_all(struct ib_cq *cq)
{
	struct ib_wc wc;
	int count;

	for (count = 0; ib_poll_cq(cq, 1, &wc) > 0; count++)
		wc.wr_cqe->done(cq, &wc);
	return count;
}

static void poll_and_rearm(struct ib_cq *cq, void *context)
{
	do {
		poll_all(cq);
	} while (ib_req_notify_cq(cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) > 0);
}

struct ib_cq *make_unarmed_cq(ib_comp_handler handler, void *context)
{
	const struct ib_cq_init_attr attr = { .cqe = CQ_SIZE };
	struct ib_cq *cq;

	cq = require_object(ib_create_cq(consumer.device, handler, NULL, context, &attr));
	defer(destroy_cq, cq);
	return cq;
}

struct ib_cq *make_cq(enum cq_kind kind)
{
	struct ib_cq *cq;

	if (kind == CQ_RAW) {
		cq = make_unarmed_cq(poll_and_rearm, NULL);
		require_equal(ib_req_notify_cq(cq, IB_CQ_NEXT_COMP), 0);
		return cq;
	}
	cq = require_object(ib_alloc_cq(consumer.device, NULL, CQ_SIZE, 0,
					(enum ib_poll_context)kind));
	defer(free_cq, cq);
	return cq;
}

static void record_event(struct ib_event *event, void *events)
{
	/* ib_verbs.h promises a workqueue. */
	if (expect(in_task() && current_work() && !softirq_count()))
		might_sleep();
	set_bit(event->event, events);
}

/* It may come after the completions that it goes with. */
bool has_had_event(struct ib_qp *qp, enum ib_event_type type)
{
	unsigned long deadline = jiffies + DEADLINE;

	while (!test_bit(type, qp->qp_context) && time_before(jiffies, deadline))
		schedule_timeout_uninterruptible(1);
	return test_bit(type, qp->qp_context);
}

struct ib_qp_init_attr qp_init_attr(enum ib_qp_type type, struct ib_cq *cq)
{
	return (struct ib_qp_init_attr){
		.event_handler = record_event,
		.qp_context = allocate(sizeof(unsigned long)),
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {
			.max_send_wr = DEPTH,
			.max_recv_wr = DEPTH,
			.max_send_sge = 2,
			.max_recv_sge = 2,
			.max_inline_data = MAX_INLINE,
		},
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = type,
		.port_num = PORT,
	};
}

static void destroy_qp(void *qp)
{
	expect(!ib_destroy_qp(qp));
}

struct ib_qp *make_qp(enum ib_qp_type type, struct ib_cq *cq, struct ib_srq *srq)
{
	struct ib_qp_init_attr init = qp_init_attr(type, cq);
	struct ib_qp *qp;

	init.srq = srq;
	qp = require_object(ib_create_qp(consumer.pd, &init));
	defer(destroy_qp, qp);
	return qp;
}

struct rdma_ah_attr path_to_self(void)
{
	struct rdma_ah_attr path = { .type = RDMA_AH_ATTR_TYPE_ROCE };

	rdma_ah_set_port_num(&path, PORT);
	rdma_ah_set_grh(&path, &consumer.gid, 0, consumer.gid_index, 64, 0);
	return path;
}

static void bring_up(struct ib_qp *qp, const struct ib_qp *peer)
{
	int init = IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT;
	int rtr = IB_QP_STATE, rts = IB_QP_STATE | IB_QP_SQ_PSN;
	struct ib_qp_attr attr = {
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE |
				   IB_ACCESS_REMOTE_ATOMIC,
		.ah_attr = path_to_self(),
		.path_mtu = IB_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.sq_psn = 0xfffff0,
		.rq_psn = 0xfffff0,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 14,
		.timeout = 19,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	if (qp->qp_type == IB_QPT_UD) {
		init |= IB_QP_QKEY;
	} else {
		init |= IB_QP_ACCESS_FLAGS;
		rtr |= IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
		       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER;
		rts |= IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
		       IB_QP_MAX_QP_RD_ATOMIC;
	}

	attr.qp_state = IB_QPS_INIT;
	require_equal(ib_modify_qp(qp, &attr, init), 0);
	attr.qp_state = IB_QPS_RTR;
	require_equal(ib_modify_qp(qp, &attr, rtr), 0);
	attr.qp_state = IB_QPS_RTS;
	require_equal(ib_modify_qp(qp, &attr, rts), 0);
}

/* For RC and UD. */
struct pair connect_by_hand(struct ib_qp *a, struct ib_qp *b)
{
	bring_up(a, b);
	bring_up(b, a);
	return (struct pair){ a, b };
}

struct pair make_pair(enum ib_qp_type type, enum cq_kind kind)
{
	struct ib_qp *a = make_qp(type, make_cq(kind), NULL);

	return connect_by_hand(a, make_qp(type, make_cq(kind), NULL));
}

static void request_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct request *request = container_of(wc->wr_cqe, struct request, cqe);
	static atomic_t clock;

	expect(cq == request->cq);
	expect(!request->order);
	request->wc = *wc;
	request->order = atomic_inc_return(&clock);
	complete_all(&request->done);
}

struct request *new_request(struct ib_cq *cq)
{
	struct request *request = allocate(sizeof(*request));

	request->cqe.done = request_done;
	request->cq = cq;
	init_completion(&request->done);
	return request;
}

struct ib_send_wr send_wr(struct request *request, enum ib_wr_opcode opcode,
			  struct buffer *buffer)
{
	return (struct ib_send_wr){
		.wr_cqe = &request->cqe,
		.sg_list = &buffer->sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IB_SEND_SIGNALED,
	};
}

struct ib_recv_wr recv_wr(struct request *request, struct buffer *buffer)
{
	return (struct ib_recv_wr){
		.wr_cqe = &request->cqe,
		.sg_list = &buffer->sge,
		.num_sge = 1,
	};
}

struct request *post_recv(struct ib_qp *qp, struct buffer *buffer)
{
	struct request *request = new_request(qp->recv_cq);
	struct ib_recv_wr wr = recv_wr(request, buffer);

	require_equal(ib_post_recv(qp, &wr, NULL), 0);
	return request;
}

struct request *post_rdma(struct ib_qp *qp, enum ib_wr_opcode opcode,
			  struct buffer *buffer, u64 addr, u32 rkey)
{
	struct request *request = new_request(qp->send_cq);
	struct ib_rdma_wr wr = {
		.wr = send_wr(request, opcode, buffer),
		.remote_addr = addr,
		.rkey = rkey,
	};

	require_equal(ib_post_send(qp, &wr.wr, NULL), 0);
	return request;
}

struct request *post_send(struct ib_qp *qp, struct buffer *buffer)
{
	return post_rdma(qp, IB_WR_SEND, buffer, 0, 0);
}

/* Polls the two CQs meanwhile, if they are of the kind that needs it. */
bool ends_in_time(struct completion *done, struct ib_cq *cq, struct ib_cq *other)
{
	unsigned long deadline = jiffies + DEADLINE;

	if (cq->poll_ctx != IB_POLL_DIRECT)
		return wait_for_completion_timeout(done, DEADLINE);
	while (!completion_done(done) && time_before(jiffies, deadline))
		if (!(ib_process_cq_direct(cq, -1) + ib_process_cq_direct(other, -1)))
			usleep_range(20, 100);
	return completion_done(done);
}

enum ib_wc_status outcome(struct request *request)
{
	require(ends_in_time(&request->done, request->cq, request->cq));
	return request->wc.status;
}

/* One send from a to b, on RC. */
void require_delivery(struct pair pair, u32 length)
{
	struct buffer *source = filled(length), *sink = blank(length);
	struct request *recv = post_recv(pair.b, sink);
	struct request *send = post_send(pair.a, source);

	require_equal(outcome(send), IB_WC_SUCCESS);
	require_equal(send->wc.opcode, IB_WC_SEND);
	require(send->wc.qp == pair.a);
	require_equal(outcome(recv), IB_WC_SUCCESS);
	require_equal(recv->wc.opcode, IB_WC_RECV);
	require_equal(recv->wc.byte_len, length);
	require(recv->wc.qp == pair.b);
	require(same_data(source, sink));
}
