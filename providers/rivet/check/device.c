// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Wraps the queries of the device, and stands in for the main verbs that rivet lacks. */
#include "check/check.h"

static int query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
			struct ibv_device_attr_ex *attr, size_t size)
{
	int err = rivet_query_device(context, input, attr, size);
	struct verb verb;

	if (!verb_returned(&verb, context, "ibv_query_device", err))
		return err;
	if (err && input && input->comp_mask)
		rivet_refuse(&verb, "bad-argument", "input->comp_mask must be 0");
	rivet_verb_end(&verb);
	return err;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	int err = rivet_query_port(context, port, attr);
	struct verb verb;

	if (!verb_returned(&verb, context, "ibv_query_port", err))
		return err;
	rivet_verb_arguments(&verb, "port_num=%u", port);
	if (err && port != 1) {
		rivet_refuse(&verb, "bad-argument", "port_num is %u, and the only port is 1", port);
		/* Programs count a device's ports by asking for one after the other. */
		verb.flags = port == 2 ? RIVET_NOTE_UNSURE : 0;
	}
	rivet_verb_end(&verb);
	return err;
}

const struct verbs_context_ops rivet_checked_device = {
	.query_device_ex = query_device,
	.query_port = query_port,
};

/* libibverbs' own answer to these would be the same, but nobody would hear of it. */
static __always_inline void *lack(struct ibv_context *context, const char *name, const char *what)
{
	struct verb verb;

	verb_returned(&verb, context, name, EOPNOTSUPP);
	rivet_refuse(&verb, "unsupported", "rivet has no %s", what);
	rivet_verb_end(&verb);
	return rivet_fail(NULL, EOPNOTSUPP);
}

static struct ibv_counters *create_counters(struct ibv_context *context,
					    struct ibv_counters_init_attr *attr)
{
	return lack(context, "ibv_create_counters", "flow counters");
}

static struct ibv_flow *create_flow(struct ibv_qp *qp, struct ibv_flow_attr *attr)
{
	return lack(qp->context, "ibv_create_flow", "flow steering");
}

static struct ibv_wq *create_wq(struct ibv_context *context, struct ibv_wq_init_attr *attr)
{
	return lack(context, "ibv_create_wq", "work queues for receive side scaling");
}

static int modify_qp_rate_limit(struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *attr)
{
	lack(qp->context, "ibv_modify_qp_rate_limit", "packet pacing");
	return EOPNOTSUPP;
}

const struct verbs_context_ops rivet_checked_absent = {
	.create_counters = create_counters,
	.create_flow = create_flow,
	.create_wq = create_wq,
	.modify_qp_rate_limit = modify_qp_rate_limit,
};
