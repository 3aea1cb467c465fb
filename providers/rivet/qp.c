// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Creating, changing and destroying queue pairs. */
#include "send.h"

/* The only bits of comp_mask that are passed on to the kernel. */
#define QP_OWNERS (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD)

/*
 * The control block of every QP that has no mapping, such as an XRC target. Its state is
 * always RESET, so all posts are refused without a special case.
 */
static struct rivet_qp_ctl no_rings;

static bool is_supported(const struct ibv_qp_init_attr_ex *attr)
{
	uint32_t mask = attr->comp_mask & ~(QP_OWNERS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS);

	if ((mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) && !attr->create_flags)
		mask &= ~IBV_QP_INIT_ATTR_CREATE_FLAGS;
	if (attr->qp_type == IBV_QPT_XRC_RECV &&
	    (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
		return false;
	return !mask;
}

/*
 * Returns the capabilities to ask the kernel for, rounded up as mlx5 rounds them. mlx5's
 * smallest WQE has room for some inline bytes, and programs rely on that without asking
 * for it. With the ibv_wr_*() interface that room depends on the enabled operations, so
 * such a QP gets only the 8 bytes of an atomic write's value. A receive always gets at
 * least one SGE.
 */
static struct ibv_qp_cap caps_for(struct ibv_context *context,
				  const struct ibv_qp_init_attr_ex *attr)
{
	const struct rivet_alloc_context_resp *limits = &to_context(context)->limits;
	uint32_t least = limits->min_inline;
	struct ibv_qp_cap cap = attr->cap;

	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		least = limits->max_inline < sizeof(uint64_t) ? 0 : sizeof(uint64_t);
	if (cap.max_inline_data < least)
		cap.max_inline_data = least;
	if (cap.max_recv_wr && !cap.max_recv_sge)
		cap.max_recv_sge = 1;
	return cap;
}

static int reserve_rings(struct rivet_qp *qp, struct ibv_context *context,
			 const struct ibv_qp_init_attr_ex *attr)
{
	const struct rivet_alloc_context_resp *limits = &to_context(context)->limits;
	struct ibv_qp_cap cap = caps_for(context, attr);
	size_t room = cap.max_send_sge * sizeof(struct rvt_wqe_sge);

	if (attr->srq || attr->qp_type == IBV_QPT_XRC_SEND) {
		cap.max_recv_wr = 0;
		cap.max_recv_sge = 0;
	}
	if (cap.max_send_wr > limits->max_wr || cap.max_recv_wr > limits->max_wr ||
	    cap.max_send_sge > limits->max_sge || cap.max_recv_sge > limits->max_sge ||
	    cap.max_inline_data > limits->max_inline)
		return EINVAL;

	room = align_up(room > cap.max_inline_data ? room : cap.max_inline_data, RIVET_RING_ALIGN);
	return rivet_reserve(qp->pd, RIVET_RESOURCE_QP,
			     sizeof(struct rivet_qp_ctl) +
			     rivet_ring_size(sizeof(struct rivet_swq), cap.max_send_wr,
					     sizeof(struct rivet_swqe) + room) +
			     rivet_rq_size(cap.max_recv_wr, cap.max_recv_sge), &qp->map);
}

static int map_rings(struct rivet_qp *qp, const struct ibv_qp_init_attr_ex *attr,
		     const struct rivet_create_qp_resp *resp)
{
	int err = rivet_map(qp->verbs.qp.context, &resp->map, &qp->map);
	bool solo = qp->pd && qp->pd->parent.td;

	if (err)
		return err;

	qp->ctl = qp->map.base;
	qp->opcodes = resp->opcodes;
	qp->inline_opcodes = resp->inline_opcodes;
	rivet_ring_init(&qp->sq, qp->map.base, &resp->sq, sizeof(struct rivet_swq), solo);
	if ((attr->qp_type == IBV_QPT_RC || attr->qp_type == IBV_QPT_UC) && !solo &&
	    qp->max_read_sge)
		qp->plain_opcodes = qp->opcodes & ((2U << IBV_WR_RDMA_READ) - 1);
	if (!attr->srq && attr->qp_type != IBV_QPT_XRC_SEND)
		rivet_ring_init(&qp->rq, qp->map.base, &resp->rq, sizeof(struct rvt_rwq), solo);

	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		return rivet_batch_init(qp, attr->send_ops_flags);
	return 0;
}

static int create(struct rivet_qp *qp, struct ibv_context *context,
		  struct ibv_qp_init_attr_ex *wanted)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_context = wanted->qp_context,
		.send_cq = wanted->send_cq,
		.recv_cq = wanted->qp_type == IBV_QPT_XRC_SEND ? NULL : wanted->recv_cq,
		.srq = wanted->srq,
		.cap = caps_for(context, wanted),
		.qp_type = wanted->qp_type,
		.sq_sig_all = wanted->sq_sig_all,
		.comp_mask = wanted->comp_mask & QP_OWNERS,
		.pd = wanted->pd,
		.xrcd = wanted->xrcd,
	};
	struct {
		uint64_t core[IBV_CMD_WORDS(create_qp)];
		struct rivet_create_qp_req driver;
	} cmd = {
		.driver.memory = rivet_reserved(&qp->map),
		.driver.send_tag = rivet_slots_tag(qp->send_slots),
		.driver.recv_tag = rivet_slots_tag(qp->recv_slots),
	};
	struct {
		struct ib_uverbs_create_qp_resp core;
		struct rivet_create_qp_resp driver;
	} resp = {};
	int err;

	err = ibv_cmd_create_qp_ex(context, &qp->verbs, &attr, &cmd, sizeof(cmd), &resp.core,
				   sizeof(resp));
	if (err)
		return err;

	qp->cap = attr.cap;
	qp->max_read_sge = to_context(context)->limits.max_sge_rd;
	if (qp->max_read_sge > qp->cap.max_send_sge)
		qp->max_read_sge = qp->cap.max_send_sge;
	err = attr.qp_type == IBV_QPT_XRC_RECV ? 0 : map_rings(qp, wanted, &resp.driver);
	if (err)
		ibv_cmd_destroy_qp(&qp->verbs.qp);
	else
		wanted->cap = attr.cap;
	return err;
}

static struct rivet_qp *new_qp(struct ibv_context *context)
{
	struct rivet_qp *qp = calloc(1, sizeof(*qp));

	if (qp) {
		qp->ctl = &no_rings;
		qp->post_rules = to_context(context)->post_rules;
	}
	return qp;
}

static int get_slots(struct rivet_qp *qp, struct ibv_context *context, struct ibv_srq *ibsrq)
{
	const struct rivet_srq *srq = (struct rivet_srq *)ibsrq;

	qp->send_slots = rivet_slots_get(slots_table(context), SLOTS_NO_TAG);
	qp->recv_slots = rivet_slots_get(slots_table(context),
					 rivet_slots_tag(srq ? srq->slots : NULL));
	return qp->send_slots && qp->recv_slots ? 0 : ENOMEM;
}

static void release(struct rivet_qp *qp, struct ibv_context *context)
{
	rivet_slots_put(slots_table(context), qp->send_slots);
	rivet_slots_put(slots_table(context), qp->recv_slots);
	rivet_batch_cleanup(qp);
	rivet_unmap(qp->pd, &qp->map);
	rivet_parent_put(qp->pd);
}

struct ibv_qp *rivet_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	bool target = attr->qp_type == IBV_QPT_XRC_RECV;
	struct rivet_qp *qp;
	int err;

	if (!is_supported(attr))
		return rivet_fail(NULL, EOPNOTSUPP);
	/* libibverbs would dereference a missing CQ before the kernel could refuse it. */
	if (!target && !(attr->send_cq && (attr->recv_cq || attr->qp_type == IBV_QPT_XRC_SEND)))
		return rivet_fail(NULL, EINVAL);
	qp = new_qp(context);
	if (!qp)
		return NULL;

	if (!target && (attr->comp_mask & IBV_QP_INIT_ATTR_PD))
		qp->pd = rivet_parent_get(attr->pd);
	err = target ? 0 : get_slots(qp, context, attr->srq);
	err = err ?: (qp->pd ? reserve_rings(qp, context, attr) : 0) ?: create(qp, context, attr);
	if (err) {
		release(qp, context);
		return rivet_fail(qp, err);
	}
	return &qp->verbs.qp;
}

struct ibv_qp *rivet_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	struct ib_uverbs_create_qp_resp resp;
	uint64_t cmd[IBV_CMD_WORDS(open_qp)] = {};
	struct rivet_qp *qp = new_qp(context);
	int err;

	if (!qp)
		return NULL;

	err = ibv_cmd_open_qp(context, &qp->verbs, sizeof(qp->verbs), attr, cmd, sizeof(cmd), &resp,
			      sizeof(resp));
	return err ? rivet_fail(qp, err) : &qp->verbs.qp;
}

/*
 * Removes the QP's unread completions from its CQs. An XRC target is exempt, because the
 * completions of its receives belong to the SRQs.
 */
static void purge_completions(struct ibv_qp *ibqp)
{
	if (ibqp->qp_type == IBV_QPT_XRC_RECV)
		return;

	rivet_cq_purge(ibqp->send_cq, ibqp->qp_num);
	if (ibqp->recv_cq && ibqp->recv_cq != ibqp->send_cq)
		rivet_cq_purge(ibqp->recv_cq, ibqp->qp_num);
}

static void free_slots(struct rivet_qp *qp, struct rivet_slots *slots, atomic_uint *number)
{
	struct rivet_release release = { rivet_slots_tag(slots), atomic_load(number) };

	if (slots)
		rivet_slots_free(slots_table(qp->verbs.qp.context), release, false);
}

/*
 * Frees the slots of requests that the kernel discarded without a completion. It discards
 * on entering RESET, and again on leaving RESET, in case a post raced with the reset.
 */
static void free_discarded_slots(struct rivet_qp *qp)
{
	free_slots(qp, qp->send_slots, SHARED32(qp->ctl->sends_discarded));
	free_slots(qp, qp->recv_slots, SHARED32(qp->ctl->recvs_discarded));
}

static bool is_polling(struct ibv_cq *cq)
{
	return cq && rivet_is_caller(&((struct rivet_cq *)cq)->poller);
}

/*
 * Refuses to reset or destroy a QP while the calling thread is between ibv_start_poll()
 * and ibv_end_poll() on one of its CQs. mlx5 takes the CQ's lock to remove the QP's
 * completions, and would deadlock.
 */
static int check_may_purge(struct ibv_qp *ibqp)
{
	if (ibqp->qp_type == IBV_QPT_XRC_RECV)
		return 0;
	return is_polling(ibqp->send_cq) || is_polling(ibqp->recv_cq) ? EDEADLK : 0;
}

int rivet_modify_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr, int mask)
{
	struct rivet_qp *qp = (struct rivet_qp *)ibqp;
	bool resets = (mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RESET;
	bool was_reset = rivet_qp_state(qp) == IBV_QPS_RESET;
	uint64_t cmd[IBV_CMD_WORDS(modify_qp)] = {};
	int err;

	err = (resets ? check_may_purge(ibqp) : 0) ?:
	      ibv_cmd_modify_qp(ibqp, attr, mask, cmd, sizeof(cmd));
	if (!err && resets)
		purge_completions(ibqp);
	if (!err && (resets || was_reset))
		free_discarded_slots(qp);
	return err;
}

int rivet_query_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr, int mask,
		   struct ibv_qp_init_attr *init)
{
	uint64_t cmd[IBV_CMD_WORDS(query_qp)];

	return ibv_cmd_query_qp(ibqp, attr, mask, init, cmd, sizeof(cmd));
}

/*
 * Placing a message's bytes in ascending order makes the copy slower, so the kernel does
 * not promise it by default. This query turns it on for the QP, and then answers yes.
 */
int rivet_query_qp_data_in_order(struct ibv_qp *ibqp, enum ibv_wr_opcode op, uint32_t flags)
{
	struct ib_uverbs_attr attr = rivet_attr(RIVET_ATTR_HANDLE, ibqp->handle, 0);

	/* The opcodes up to IBV_WR_SEND_WITH_IMM are the RDMA writes and the sends. */
	return op <= IBV_WR_SEND_WITH_IMM &&
	       rivet_qp_state((struct rivet_qp *)ibqp) == IBV_QPS_RTS &&
	       !rivet_call(ibqp->context, UVERBS_OBJECT_QP, RIVET_METHOD_QP_KEEP_ORDER, &attr, 1);
}

int rivet_destroy_qp(struct ibv_qp *ibqp)
{
	int err = check_may_purge(ibqp) ?: ibv_cmd_destroy_qp(ibqp);

	if (err)
		return err;

	purge_completions(ibqp);
	free_discarded_slots((struct rivet_qp *)ibqp);
	release((struct rivet_qp *)ibqp, ibqp->context);
	free(ibqp);
	return 0;
}
