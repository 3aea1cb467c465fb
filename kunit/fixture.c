// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Builds the ports, PDs, regions, CQs and QPs that the unit tests share. */
#include <linux/rhashtable.h>

#include "fault/rules.h"
#include "fixture.h"
#include "manage/device.h"

const struct rivet_shm_source rivet_test_kernel;

void *rivet_test_alloc(struct kunit *test, size_t size)
{
	void *memory = kunit_kzalloc(test, size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, memory);
	return memory;
}

void rivet_test_defer(struct kunit *test, kunit_action_t *action, void *data)
{
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, action, data), 0);
}

static void cleanup_port(void *data)
{
	struct rivet_port *port = data;

	xa_destroy(&port->qps);
	rivet_failure_log_cleanup(&port->failures);
	rivet_counters_cleanup(&port->counters);
}

struct rivet_port *rivet_test_port(struct kunit *test)
{
	struct rivet_port *port = rivet_test_alloc(test, sizeof(*port));

	KUNIT_ASSERT_EQ(test, rivet_counters_init(&port->counters), 0);
	rivet_failure_log_init(&port->failures);
	rivet_rules_init(&port->rules);
	xa_init_flags(&port->qps, XA_FLAGS_ALLOC);
	port->ops = &rivet_roce_port_ops;
	port->limits = rivet_own_limits;
	port->mtu = IB_MTU_256;
	rivet_test_defer(test, cleanup_port, port);
	return port;
}

static void destroy_keys(void *keys)
{
	rivet_keys_cleanup(keys);
}

/* Returns a PD with a key table of its own, as if it were on a separate device. */
struct rivet_pd *rivet_test_pd(struct kunit *test)
{
	struct rivet_pd *pd = rivet_test_alloc(test, sizeof(*pd));

	pd->keys = rivet_test_alloc(test, sizeof(*pd->keys));
	KUNIT_ASSERT_EQ(test, rivet_keys_init(pd->keys), 0);
	rivet_test_defer(test, destroy_keys, pd->keys);
	return pd;
}

static void revoke_mr(void *mr)
{
	rivet_region_revoke(mr);
}

/* Returns a region of zeros. Its pages are separate allocations, so that KASAN sees an overrun. */
struct rivet_region *rivet_test_mr(struct kunit *test, struct rivet_pd *pd, u64 iova,
				   u32 length, u32 page_offset, u32 access)
{
	struct rivet_region *mr = rivet_test_alloc(test, sizeof(*mr));
	u32 i, count = DIV_ROUND_UP(page_offset + length, PAGE_SIZE);

	mr->pd = pd;
	mr->kind = RIVET_REGION_PINNED;
	mr->access = access;
	mr->iova = iova;
	mr->length = length;
	mr->origin = page_offset;
	mr->pages = rivet_test_alloc(test, count * sizeof(*mr->pages));
	for (i = 0; i < count; i++)
		mr->pages[i] = rivet_test_alloc(test, PAGE_SIZE);

	KUNIT_ASSERT_EQ(test, rivet_region_publish(mr), 0);
	rivet_test_defer(test, revoke_mr, mr);
	return mr;
}

static void cleanup_cq(void *cq)
{
	rivet_cq_cleanup(cq);
}

struct rivet_cq *rivet_test_cq(struct kunit *test, u32 cqe)
{
	struct rivet_cq *cq = rivet_test_alloc(test, sizeof(*cq));

	cq->counters = rivet_test_port(test)->counters.own;
	KUNIT_ASSERT_EQ(test, rivet_cq_init(cq, &rivet_test_kernel, cqe), 0);
	rivet_test_defer(test, cleanup_cq, cq);
	return cq;
}

static void record_event(struct ib_event *event, void *events)
{
	set_bit(event->event, events);
}

static void cleanup_qp(void *qp)
{
	rivet_qp_cleanup(qp);
}

static void bring_to_rtr(struct kunit *test, struct rivet_test_qp *t)
{
	int init = IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT;
	int rtr = IB_QP_STATE;
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_INIT,
		.port_num = 1,
		.qkey = RIVET_TEST_QKEY,
		.qp_access_flags = RIVET_TEST_REMOTE,
		.path_mtu = IB_MTU_256,
		.dest_qp_num = RIVET_TEST_PEER_QPN,
		.rq_psn = RIVET_TEST_PSN,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = RIVET_TEST_RNR_TIMER,
	};

	init |= t->qp.service == RIVET_UD ? IB_QP_QKEY : IB_QP_ACCESS_FLAGS;
	if (t->qp.service != RIVET_UD)
		rtr |= IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN;
	if (t->qp.service == RIVET_RC)
		rtr |= IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER;
	rdma_ah_set_grh(&attr.ah_attr, &t->gid.addr, 0, 0, 64, 0);

	KUNIT_ASSERT_EQ(test, rivet_qp_modify(&t->qp, &attr, init), 0);
	attr.qp_state = IB_QPS_RTR;
	KUNIT_ASSERT_EQ(test, rivet_qp_modify(&t->qp, &attr, rtr), 0);
}

struct rivet_test_qp *rivet_test_qp(struct kunit *test, enum ib_qp_type type)
{
	struct rivet_test_qp *t = rivet_test_alloc(test, sizeof(*t));
	struct rivet_create_qp_resp resp = {};
	struct ib_qp_init_attr init = {
		.qp_type = type,
		.cap = { .max_send_wr = 1, .max_recv_wr = 4, .max_recv_sge = 1 },
	};

	t->port = rivet_test_port(test);
	t->pd = rivet_test_pd(test);
	t->cq = rivet_test_cq(test, 15);
	init.send_cq = &t->cq->ibcq;
	init.recv_cq = &t->cq->ibcq;

	t->gid.addr = (union ib_gid){ .raw = { 0xfd, [15] = 1 } };
	t->gid.port = t->port;
	t->gid.attr = rivet_test_alloc(test, sizeof(*t->gid.attr));
	t->gid.ndev = init_net.loopback_dev;
	RCU_INIT_POINTER(t->port->gids[0], &t->gid);

	t->qp.port = t->port;
	t->qp.ibqp.pd = &t->pd->ibpd;
	t->qp.ibqp.qp_type = type;
	t->qp.ibqp.event_handler = record_event;
	t->qp.ibqp.qp_context = &t->events;
	KUNIT_ASSERT_EQ(test, rivet_qp_init(&t->qp, &init, (struct rivet_nets){}, NULL,
					    &rivet_test_kernel, &resp), 0);
	rivet_test_defer(test, cleanup_qp, &t->qp);

	bring_to_rtr(test, t);
	return t;
}
