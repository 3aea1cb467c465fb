// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wraps the verbs that create, open and destroy QPs. */
#include "check/requests.h"

static bool explain_objects(struct verb *verb, const struct ibv_qp_init_attr_ex *attr)
{
	bool receives = attr->qp_type != IBV_QPT_XRC_SEND;

	if (attr->qp_type == IBV_QPT_XRC_RECV)
		return !(attr->comp_mask & IBV_QP_INIT_ATTR_XRCD) &&
		       rivet_refuse(verb, "bad-argument", "comp_mask lacks IBV_QP_INIT_ATTR_XRCD");
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD))
		return rivet_refuse(verb, "bad-argument", "comp_mask lacks IBV_QP_INIT_ATTR_PD");
	if (!attr->send_cq || (receives && !attr->recv_cq))
		return rivet_refuse(verb, "bad-argument", "%s is NULL",
				    attr->send_cq ? "recv_cq" : "send_cq");
	if (attr->send_cq->context != verb->context ||
	    (receives && attr->recv_cq->context != verb->context) ||
	    (attr->srq && attr->srq->context != verb->context))
		return rivet_refuse(verb, "bad-argument", "a CQ or the SRQ is of another context");
	return attr->srq && (!receives || ((struct verbs_srq *)attr->srq)->srq_type) &&
	       rivet_refuse(verb, "bad-argument", "srq must be a basic SRQ, and NULL for XRC");
}

static bool explain_caps(struct verb *verb, const struct ibv_qp_init_attr_ex *attr,
			 const struct ibv_device_attr *device)
{
	const char *depth = "the device's max_qp_wr", *sges = "the device's max_sge";
	const struct ibv_qp_cap *cap = &attr->cap;

	if (rivet_refuse_over(verb, "cap.max_send_wr", cap->max_send_wr, depth,
			      device->max_qp_wr) ||
	    rivet_refuse_over(verb, "cap.max_send_sge", cap->max_send_sge, sges, device->max_sge) ||
	    rivet_refuse_over(verb, "cap.max_inline_data", cap->max_inline_data,
			      "the device's limit", to_context(verb->context)->limits.max_inline))
		return true;
	return !attr->srq && attr->qp_type != IBV_QPT_XRC_SEND &&
	       (rivet_refuse_over(verb, "cap.max_recv_wr", cap->max_recv_wr, depth,
				  device->max_qp_wr) ||
		rivet_refuse_over(verb, "cap.max_recv_sge", cap->max_recv_sge, sges,
				  device->max_sge));
}

static void explain_create(struct verb *verb, const struct ibv_qp_init_attr_ex *attr)
{
	const uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
			       IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	const struct ibv_device_attr device = rivet_verb_device(verb).orig_attr;
	enum ibv_qp_type type = attr->qp_type;

	if (attr->comp_mask & ~known)
		rivet_refuse(verb, "unsupported", "rivet lacks the bits %#x of comp_mask",
			     attr->comp_mask & ~known);
	else if ((attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr->create_flags)
		rivet_refuse(verb, "unsupported", "create_flags is %#x, and rivet has none",
			     attr->create_flags);
	else if (type == IBV_QPT_RAW_PACKET || type == IBV_QPT_DRIVER)
		rivet_refuse(verb, "unsupported", "rivet has no raw packet or driver QPs");
	else if (!*rivet_qp_type_name(type))
		rivet_refuse(verb, "bad-argument", "qp_type is %d, which is no ibv_qp_type", type);
	else if (explain_objects(verb, attr) ||
		 (type != IBV_QPT_XRC_RECV && explain_caps(verb, attr, &device)))
		return;
	else if (verb->err == EOPNOTSUPP && (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
		rivet_refuse(verb, "unsupported", "the device has no %s QP with send_ops_flags %#"
			     PRIx64, rivet_qp_type_name(type), attr->send_ops_flags);
	else if (verb->err == EOPNOTSUPP || (verb->err == EINVAL && type != IBV_QPT_RC))
		rivet_refuse(verb, "unsupported", "the device has no %s QPs",
			     rivet_qp_type_name(type));
	else
		rivet_refuse_count(verb, "QPs", "max_qp", device.max_qp);
}

/*
 * Adds a queue to the load of @cq, and warns once if they could overrun it together. Of an SRQ
 * that serves many QPs, only the first is counted.
 */
static void add_load(struct verb *verb, struct ibv_cq *cq, uint32_t depth, struct ibv_srq *srq)
{
	struct rivet_note note = {
		.kind = RIVET_NOTE_FINDING,
		.qpn = verb->qpn,
		.site = verb->site,
	};
	struct object *object = rivet_find_object(verb->check, cq);
	char text[MAX_TEXT];

	if (!object)
		return;
	object->load += depth;
	if (srq && srq != object->last_srq)
		object->load += ((struct rivet_srq *)srq)->ring->ring.slots - 1;
	object->last_srq = srq ?: object->last_srq;
	if (object->warned || object->load <= (uint64_t)cq->cqe)
		return;

	object->warned = true;
	note.other_site = object->site;
	snprintf(text, sizeof(text), "CQ %u holds %d completions, and %s %" PRIu64 " requests",
		 cq->handle, cq->cqe, "the queues that feed it hold", object->load);
	rivet_note_text(verb->context, &note, "small-cq", verb->name, text);
}

static void remove_load(struct rivet_check *check, const struct object *qp)
{
	pthread_mutex_lock(&check->lock);
	for (size_t i = 0; i < ARRAY_SIZE(qp->shares); i++) {
		struct object *cq = rivet_find_object(check, qp->uses[i]);

		if (cq)
			cq->load -= qp->shares[i];
	}
	pthread_mutex_unlock(&check->lock);
}

/* @attr is what the program asked for. */
static void track(struct verb *verb, struct rivet_qp *qp, const struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_cq *recv_cq = attr->qp_type == IBV_QPT_XRC_SEND ? NULL : attr->recv_cq;
	struct object object = { .address = qp, .kind = "QP", .number = verb->qpn };
	const struct ibv_qp_cap *cap = &attr->cap;
	bool has_rq = recv_cq && !attr->srq;

	if (attr->qp_type == IBV_QPT_XRC_RECV) {
		object.uses[2] = attr->xrcd;
		rivet_track(verb, &object);
		return;
	}

	/* The CQs come first in @uses, in the order of @shares. */
	object.uses[0] = attr->send_cq;
	object.uses[1] = recv_cq;
	object.uses[2] = attr->pd;
	object.uses[3] = attr->srq;
	object.shares[0] = cap->max_send_wr;
	object.shares[1] = has_rq ? cap->max_recv_wr : 0;
	rivet_track(verb, &object);
	rivet_check_qp(verb, qp, attr);

	pthread_mutex_lock(&verb->check->lock);
	add_load(verb, attr->send_cq, object.shares[0], NULL);
	add_load(verb, recv_cq, object.shares[1], attr->srq);
	rivet_need(verb->check, verb->site, "uc", attr->qp_type == IBV_QPT_UC);
	rivet_need(verb->check, verb->site, "max_inline_data", cap->max_inline_data);
	rivet_need(verb->check, verb->site, "max_qp_wr", object.shares[0]);
	rivet_need(verb->check, verb->site, "max_qp_wr", object.shares[1]);
	rivet_need(verb->check, verb->site, "max_sge", cap->max_send_sge);
	rivet_need(verb->check, verb->site, "max_sge", has_rq ? cap->max_recv_sge : 0);
	pthread_mutex_unlock(&verb->check->lock);
}

static void created(struct verb *verb, struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *asked)
{
	const struct ibv_qp_cap *cap = &asked->cap;

	rivet_verb_arguments(verb,
			     "qp_type=%s, max_send_wr=%u, max_recv_wr=%u, max_send_sge=%u, max_recv_sge=%u, max_inline_data=%u, sq_sig_all=%d%s",
			     rivet_qp_type_name(asked->qp_type), cap->max_send_wr, cap->max_recv_wr,
			     cap->max_send_sge, cap->max_recv_sge, cap->max_inline_data,
			     asked->sq_sig_all, asked->srq ? ", srq" : "");
	if (qp) {
		verb->qpn = qp->qp_num;
		track(verb, (struct rivet_qp *)qp, asked);
	} else {
		explain_create(verb, asked);
	}
	rivet_verb_end(verb);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp_cap asked = attr->cap, given;
	struct ibv_qp *qp = rivet_create_qp_ex(context, attr);
	struct verb verb;

	/* An old program's structure may be shorter than this one, so it is not copied. */
	if (verb_created(&verb, context, "ibv_create_qp_ex", qp)) {
		given = attr->cap;
		attr->cap = asked;
		created(&verb, qp, attr);
		attr->cap = given;
	}
	return qp;
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex ex = {
		.qp_context = attr->qp_context,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.cap = attr->cap,
		.qp_type = attr->qp_type,
		.sq_sig_all = attr->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_qp *qp = rivet_create_qp_ex(pd->context, &ex);
	struct ibv_qp_cap given = ex.cap;
	struct verb verb;

	if (verb_created(&verb, pd->context, "ibv_create_qp", qp)) {
		ex.cap = attr->cap;
		created(&verb, qp, &ex);
	}
	attr->cap = given;
	return qp;
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	struct ibv_qp *qp = rivet_open_qp(context, attr);
	struct verb verb;

	if (!verb_created(&verb, context, "ibv_open_qp", qp))
		return qp;
	rivet_verb_arguments(&verb, "qp_num=%u", attr->qp_num);
	if (qp)
		rivet_track(&verb, &(struct object){ .address = qp, .kind = "QP",
			    .number = qp->qp_num, .uses = { [2] = attr->xrcd } });
	else if (verb.err == EINVAL)
		rivet_refuse(&verb, "bad-argument", "the XRC domain has no target QP %u, or %s",
			     attr->qp_num, "comp_mask lacks the number, the domain or the type");
	rivet_verb_end(&verb);
	return qp;
}

static int destroy_qp(struct ibv_qp *ibqp)
{
	struct checked_qp *checked = ((struct rivet_qp *)ibqp)->checked;
	struct ibv_context *context = ibqp->context;
	struct object *object = rivet_untrack(context, ibqp);
	struct verb verb;
	int err;

	if (checked)
		rivet_uncheck_qp(checked);
	err = rivet_destroy_qp(ibqp);
	if (!verb_returned(&verb, context, "ibv_destroy_qp", err))
		return err;

	if (checked)
		rivet_qp_destroyed(checked, err);
	if (object && !err)
		remove_load(verb.check, object);
	verb.qpn = err ? ibqp->qp_num : 0;
	if (err == EBUSY)
		rivet_refuse(&verb, "in-use", "the QP is still attached to a multicast group");
	else if (err == EDEADLK)
		rivet_refuse(&verb, "deadlock", "this thread is between ibv_start_poll() and %s",
			     "ibv_end_poll() on a CQ of the QP");
	rivet_verb_destroyed(&verb, object);
	return err;
}

const struct verbs_context_ops rivet_checked_qps = {
	.create_qp = create_qp,
	.create_qp_ex = create_qp_ex,
	.destroy_qp = destroy_qp,
	.open_qp = open_qp,
};
