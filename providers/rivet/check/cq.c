// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wraps the verbs that create, change and destroy CQs. */
#include "check/check.h"

#define KNOWN_ATTRS (IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)

static bool explain_size(struct verb *verb, int cqe)
{
	if (cqe < 1)
		return rivet_refuse(verb, "bad-argument", "cqe is %d, and must be at least 1", cqe);
	return rivet_refuse_over(verb, "cqe", cqe, "the device's max_cqe",
				 rivet_verb_device(verb).orig_attr.max_cqe);
}

static void explain_create(struct verb *verb, const struct ibv_cq_init_attr_ex *attr)
{
	bool has_parent = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD;

	if (explain_size(verb, attr->cqe))
		return;

	if (attr->comp_vector >= (uint32_t)verb->context->num_comp_vectors)
		rivet_refuse(verb, "bad-argument", "comp_vector is %d, and num_comp_vectors is %d",
			     (int)attr->comp_vector, verb->context->num_comp_vectors);
	else if (attr->channel && attr->channel->context != verb->context)
		rivet_refuse(verb, "bad-argument", "channel is of another context");
	else if (verb->err == EOPNOTSUPP)
		rivet_refuse(verb, "unsupported", "wc_flags is %#" PRIx64 ", and rivet has only %s",
			     attr->wc_flags, "the standard fields and timestamps");
	else if (has_parent && !(attr->parent_domain && to_pd(attr->parent_domain)->base))
		rivet_refuse(verb, "bad-argument", "parent_domain is no parent domain");
	else if (attr->comp_mask & ~KNOWN_ATTRS)
		rivet_refuse(verb, "bad-argument", "comp_mask has the unknown bits %#x",
			     attr->comp_mask & ~KNOWN_ATTRS);
	else if (verb->err == EINVAL && (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS))
		rivet_refuse(verb, "bad-argument", "flags is %#x, with an unknown bit",
			     attr->flags);
	else
		rivet_refuse_count(verb, "CQs", "max_cq", rivet_verb_device(verb).orig_attr.max_cq);
}

static void created(struct verb *verb, struct ibv_cq_ex *ex, const struct ibv_cq_init_attr_ex *attr)
{
	struct rivet_cq *cq = (struct rivet_cq *)ex;

	rivet_verb_arguments(verb, "cqe=%d, channel=%p, comp_vector=%d, wc_flags=%#" PRIx64,
			     (int)attr->cqe, attr->channel, (int)attr->comp_vector, attr->wc_flags);
	if (cq) {
		rivet_track(verb, &(struct object){ .address = cq, .kind = "CQ",
			    .number = cq->ibv.handle, .uses = { cq->pd } });
		rivet_verb_needs(verb, "max_cqe", attr->cqe);
		cq->filler = verb->check->flags & RIVET_WATCH_POISON ? POISON : 0;
		rivet_check_polls(ex);
	} else {
		explain_create(verb, attr);
	}
	rivet_verb_end(verb);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_cq_ex *cq = rivet_create_cq_ex(context, attr);
	struct verb verb;

	if (verb_created(&verb, context, "ibv_create_cq_ex", cq))
		created(&verb, cq, attr);
	return cq;
}

static struct ibv_cq *create_cq(struct ibv_context *context, int cqe,
				struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = cqe, .channel = channel, .comp_vector = vector };
	struct ibv_cq_ex *cq = rivet_create_cq_ex(context, &attr);
	struct verb verb;

	if (verb_created(&verb, context, "ibv_create_cq", cq))
		created(&verb, cq, &attr);
	return ibv_cq_ex_to_cq(cq);
}

static int resize_cq(struct ibv_cq *cq, int cqe)
{
	int err = rivet_resize_cq(cq, cqe);
	struct verb verb;

	if (!verb_returned(&verb, cq->context, "ibv_resize_cq", err))
		return err;
	rivet_verb_arguments(&verb, "CQ %u, cqe=%d", cq->handle, cqe);
	if (!err)
		rivet_verb_needs(&verb, "max_cqe", cqe);
	else if (!explain_size(&verb, cqe) && err == EINVAL)
		rivet_refuse(&verb, "bad-argument", "cqe is %d, and %s", cqe,
			     "the CQ holds more completions than that, or has overrun");
	rivet_verb_end(&verb);
	return err;
}

static int modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
	int err = rivet_modify_cq(cq, attr);
	struct verb verb;

	if (!verb_returned(&verb, cq->context, "ibv_modify_cq", err))
		return err;
	rivet_verb_arguments(&verb, "CQ %u, cq_count=%u, cq_period=%u", cq->handle,
			     attr->moderate.cq_count, attr->moderate.cq_period);
	if (err && attr->attr_mask != IBV_CQ_ATTR_MODERATE)
		rivet_refuse(&verb, "bad-argument", "attr_mask must be IBV_CQ_ATTR_MODERATE");
	else if (err)
		rivet_refuse_over(&verb, "moderate.cq_period", attr->moderate.cq_period,
				  "the device's max_cq_period",
				  rivet_verb_device(&verb).cq_mod_caps.max_cq_period);
	rivet_verb_end(&verb);
	return err;
}

static int destroy_cq(struct ibv_cq *cq)
{
	struct ibv_context *context = cq->context;
	struct object *object = rivet_untrack(context, cq);
	int err = rivet_destroy_cq(cq);
	struct verb verb;

	if (!verb_returned(&verb, context, "ibv_destroy_cq", err))
		return err;
	rivet_refuse_in_use(&verb, "CQ", cq, "a QP or an XRC SRQ");
	rivet_verb_destroyed(&verb, object);
	return err;
}

const struct verbs_context_ops rivet_checked_cqs = {
	.create_cq = create_cq,
	.create_cq_ex = create_cq_ex,
	.destroy_cq = destroy_cq,
	.modify_cq = modify_cq,
	.resize_cq = resize_cq,
};
