// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wraps the verbs that create, change and destroy SRQs. */
#include "check/requests.h"

#define XRC_ATTRS (IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ)

static bool is_xrc(const struct ibv_srq_init_attr_ex *attr)
{
	return (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) && attr->srq_type == IBV_SRQT_XRC;
}

static void explain_create(struct verb *verb, const struct ibv_srq_init_attr_ex *attr)
{
	const struct ibv_device_attr device = rivet_verb_device(verb).orig_attr;

	if (!device.max_srq)
		rivet_refuse_count(verb, "SRQs", "max_srq", 0);
	else if (rivet_refuse_over(verb, "attr.max_wr", attr->attr.max_wr,
				   "the device's max_srq_wr", device.max_srq_wr) ||
		 rivet_refuse_over(verb, "attr.max_sge", attr->attr.max_sge,
				   "the device's max_srq_sge", device.max_srq_sge))
		return;
	else if (verb->err == EOPNOTSUPP)
		rivet_refuse(verb, "unsupported", "the device lacks srq_type %d", attr->srq_type);
	else if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD))
		rivet_refuse(verb, "bad-argument", "comp_mask lacks IBV_SRQ_INIT_ATTR_PD");
	else if (is_xrc(attr) && (attr->comp_mask & XRC_ATTRS) != XRC_ATTRS)
		rivet_refuse(verb, "bad-argument", "an XRC SRQ needs xrcd and cq in comp_mask");
	else if (!attr->attr.max_wr)
		rivet_refuse(verb, "bad-argument", "attr.max_wr is 0");
	else
		rivet_refuse_count(verb, "SRQs", "max_srq", device.max_srq);
}

static void created(struct verb *verb, struct ibv_srq *srq, const struct ibv_srq_init_attr_ex *attr)
{
	rivet_verb_arguments(verb, "max_wr=%u, max_sge=%u%s", attr->attr.max_wr, attr->attr.max_sge,
			     is_xrc(attr) ? ", srq_type=IBV_SRQT_XRC" : "");
	if (srq) {
		rivet_track(verb, &(struct object){
			.address = srq, .kind = "SRQ", .number = srq->handle,
			.uses = { attr->pd, is_xrc(attr) ? attr->xrcd : NULL,
				  is_xrc(attr) ? attr->cq : NULL },
		});
		rivet_verb_needs(verb, "max_srq", 1);
		rivet_verb_needs(verb, "max_srq_wr", attr->attr.max_wr);
		rivet_verb_needs(verb, "max_srq_sge", attr->attr.max_sge);
		if (!is_xrc(attr))
			rivet_check_srq(verb, (struct rivet_srq *)srq, attr->attr.max_wr);
	} else {
		explain_create(verb, attr);
	}
	rivet_verb_end(verb);
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	struct ibv_srq *srq = rivet_create_srq_ex(context, attr);
	struct verb verb;

	if (verb_created(&verb, context, "ibv_create_srq_ex", srq))
		created(&verb, srq, attr);
	return srq;
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct ibv_srq_init_attr_ex ex = {
		.srq_context = attr->srq_context,
		.attr = attr->attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_srq *srq = rivet_create_srq_ex(pd->context, &ex);
	struct verb verb;

	attr->attr = ex.attr;
	if (verb_created(&verb, pd->context, "ibv_create_srq", srq))
		created(&verb, srq, &ex);
	return srq;
}

static void explain_modify(struct verb *verb, struct rivet_srq *srq,
			   const struct ibv_srq_attr *attr, int mask)
{
	const struct ibv_device_attr device = rivet_verb_device(verb).orig_attr;
	uint32_t depth = mask & IBV_SRQ_MAX_WR ? attr->max_wr : srq->ring->ring.slots - 1;
	int32_t taken = rivet_slots_taken(srq->slots, atomic_load(&srq->slots->posted));

	if (mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT))
		rivet_refuse(verb, "bad-argument", "srq_attr_mask has an unknown bit");
	else if ((mask & IBV_SRQ_MAX_WR) && !(device.device_cap_flags & IBV_DEVICE_SRQ_RESIZE))
		rivet_refuse(verb, "unsupported", "the device cannot resize an SRQ");
	else if (rivet_refuse_over(verb, "max_wr", depth, "the device's max_srq_wr",
				   device.max_srq_wr))
		return;
	else if (!depth || taken > (int64_t)depth)
		rivet_refuse(verb, "bad-argument", "max_wr is %u, and %d receives are outstanding",
			     depth, taken);
	else if ((mask & IBV_SRQ_LIMIT) && verb->err == EINVAL)
		rivet_refuse(verb, "bad-argument", "srq_limit is %u, and the SRQ holds only %u",
			     attr->srq_limit, depth);
}

static int modify_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr, int mask)
{
	int err = rivet_modify_srq(ibsrq, attr, mask);
	struct rivet_srq *srq = (struct rivet_srq *)ibsrq;
	struct verb verb;

	if (!verb_returned(&verb, ibsrq->context, "ibv_modify_srq", err))
		return err;
	rivet_verb_arguments(&verb, "SRQ %u, max_wr=%u, srq_limit=%u, srq_attr_mask=%#x",
			     ibsrq->handle, attr->max_wr, attr->srq_limit, mask);
	if (err) {
		explain_modify(&verb, srq, attr, mask);
	} else if (mask & IBV_SRQ_MAX_WR) {
		rivet_verb_needs(&verb, "srq_resize", 1);
		if (srq->checked)
			rivet_check_srq(&verb, srq, attr->max_wr);
	}
	rivet_verb_end(&verb);
	return err;
}

static int query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	int err = rivet_query_srq(srq, attr);
	struct verb verb;

	if (!verb_returned(&verb, srq->context, "ibv_query_srq", err))
		return err;
	rivet_verb_arguments(&verb, "SRQ %u", srq->handle);
	rivet_verb_end(&verb);
	return err;
}

static int get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
	int err = rivet_get_srq_num(srq, number);
	struct verb verb;

	if (!verb_returned(&verb, srq->context, "ibv_get_srq_num", err))
		return err;
	rivet_verb_arguments(&verb, "SRQ %u", srq->handle);
	if (err)
		rivet_refuse(&verb, "bad-argument", "only an XRC SRQ has a number");
	rivet_verb_end(&verb);
	return err;
}

static int destroy_srq(struct ibv_srq *srq)
{
	struct checked_queue *checked = ((struct rivet_srq *)srq)->checked;
	struct ibv_context *context = srq->context;
	struct object *object = rivet_untrack(context, srq);
	int err = rivet_destroy_srq(srq);
	struct verb verb;

	if (!verb_returned(&verb, context, "ibv_destroy_srq", err))
		return err;
	if (!err)
		free(checked);
	rivet_refuse_in_use(&verb, "SRQ", srq, "a QP");
	rivet_verb_destroyed(&verb, object);
	return err;
}

const struct verbs_context_ops rivet_checked_srqs = {
	.create_srq = create_srq,
	.create_srq_ex = create_srq_ex,
	.destroy_srq = destroy_srq,
	.get_srq_num = get_srq_num,
	.modify_srq = modify_srq,
	.query_srq = query_srq,
};
