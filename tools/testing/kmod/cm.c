// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* An RC connection through rdma_cm, with both ends at the consumer's address. */
#include "consumer.h"

#define RESOLVE_MS 10000

struct connection {
	struct rdma_cm_id *listener, *client;
	struct rdma_cm_id *server;	/* set before its event's bit */
	wait_queue_head_t wait;

	/* A bit for each enum rdma_cm_event_type seen. */
	unsigned long client_events, server_events;
};

static int record_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct connection *c = id->context;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		c->server = id;
	/* Pairs with await(): the id first, then the bit. */
	smp_mb__before_atomic();
	set_bit(event->event, id == c->client ? &c->client_events : &c->server_events);
	wake_up(&c->wait);
	return 0;
}

static void await(struct connection *c, unsigned long *events,
		  enum rdma_cm_event_type type)
{
	bool seen = wait_event_timeout(c->wait, test_bit_acquire(type, events), DEADLINE);

	end_case_unless(check(seen, HERE, "no \"%s\" among the events %#lx",
			      rdma_event_msg(type), *events));
}

/* The listener goes first, so that no server can appear afterwards. */
static void destroy_ids(void *data)
{
	struct connection *c = data;

	if (c->listener)
		rdma_destroy_id(c->listener);
	if (c->client)
		rdma_destroy_id(c->client);
	if (c->server)
		rdma_destroy_id(c->server);
}

static struct rdma_cm_id *make_id(struct connection *c)
{
	return require_object(rdma_create_id(&init_net, record_event, c,
					     RDMA_PS_TCP, IB_QPT_RC));
}

static void destroy_qp(void *id)
{
	rdma_destroy_qp(id);
}

static void attach_qp(struct rdma_cm_id *id, enum cq_kind kind)
{
	struct ib_qp_init_attr init = qp_init_attr(IB_QPT_RC, make_cq(kind));

	require(id->device == consumer.device);
	require_equal(rdma_create_qp(id, consumer.pd, &init), 0);
	defer(destroy_qp, id);
}

struct pair make_pair_by_cm(enum cq_kind kind)
{
	struct sockaddr *address = (struct sockaddr *)&consumer.address;
	struct connection *c = allocate(sizeof(*c));
	struct sockaddr *bound;
	struct rdma_conn_param param = {
		.responder_resources = 4,
		.initiator_depth = 4,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
	int err;

	init_waitqueue_head(&c->wait);
	defer(destroy_ids, c);
	c->client = make_id(c);
	c->listener = make_id(c);
	require_equal(rdma_bind_addr(c->listener, address), 0);
	require_equal(rdma_listen(c->listener, 1), 0);
	bound = (struct sockaddr *)&c->listener->route.addr.src_addr;

	require_equal(rdma_resolve_addr(c->client, address, bound, RESOLVE_MS), 0);
	await(c, &c->client_events, RDMA_CM_EVENT_ADDR_RESOLVED);
	require_equal(rdma_resolve_route(c->client, RESOLVE_MS), 0);
	await(c, &c->client_events, RDMA_CM_EVENT_ROUTE_RESOLVED);
	attach_qp(c->client, kind);
	require_equal(rdma_connect(c->client, &param), 0);

	await(c, &c->server_events, RDMA_CM_EVENT_CONNECT_REQUEST);
	attach_qp(c->server, kind);
	rdma_lock_handler(c->server);
	err = rdma_accept(c->server, &param);
	rdma_unlock_handler(c->server);
	require_equal(err, 0);

	await(c, &c->client_events, RDMA_CM_EVENT_ESTABLISHED);
	await(c, &c->server_events, RDMA_CM_EVENT_ESTABLISHED);
	return (struct pair){ c->client->qp, c->server->qp };
}
