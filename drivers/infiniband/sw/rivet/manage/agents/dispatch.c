// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Which MADs rivet answers. The core offers each to the driver first, and then
 * to the registered agents. It refuses a Get or a Set that nobody takes.
 */
#include "manage/agents/agents.h"

/* Returns 0 if an agent can look at the request. */
static u16 begin_reply(const struct ib_mad *request, struct ib_mad *reply, bool takes_set)
{
	const struct ib_mad_hdr *hdr = &request->mad_hdr;

	*reply = (struct ib_mad){ .mad_hdr = *hdr };
	reply->mad_hdr.method = rivet_reply_method(hdr->method);

	if (hdr->base_version != IB_MGMT_BASE_VERSION ||
	    hdr->class_version != RIVET_AGENT_VERSION)
		return IB_MGMT_MAD_STATUS_BAD_VERSION;
	if (hdr->method == IB_MGMT_METHOD_SET)
		return takes_set ? 0 : IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	if (hdr->method != IB_MGMT_METHOD_GET)
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD;
	return 0;
}

static int end_reply(struct ib_mad *reply, u16 status)
{
	reply->mad_hdr.status = cpu_to_be16(status);
	return RIVET_ANSWERED;
}

static void *data_of(struct ib_mad *reply)
{
	return (void *)reply + RIVET_AGENT_DATA;
}

static int answer_performance(const struct rivet_pma *pma, const struct ib_mad *request,
			      struct ib_mad *reply)
{
	return end_reply(reply, begin_reply(request, reply, pma->can_reset) ?:
				rivet_pma_answer(pma, request, data_of(reply)));
}

/* An empty unit leaves the class to ib_srpt's agent. */
static int answer_device(struct rivet_unit *unit, const struct ib_mad *request,
			 struct ib_mad *reply)
{
	int result = RIVET_PASS_ON;

	mutex_lock(&unit->lock);
	if (unit->count)
		result = end_reply(reply, begin_reply(request, reply, false) ?:
					  rivet_dma_get(unit, request, data_of(reply)));
	mutex_unlock(&unit->lock);
	return result;
}

/* For a device's QP1. */
int rivet_agents_answer(const struct rivet_pma *pma, struct rivet_unit *unit,
			const struct ib_mad *request, struct ib_mad *reply)
{
	if (!rivet_mad_needs_response(request->mad_hdr.method))
		return RIVET_PASS_ON;

	switch (request->mad_hdr.mgmt_class) {
	case IB_MGMT_CLASS_PERF_MGMT:
		return answer_performance(pma, request, reply);
	case IB_MGMT_CLASS_DEVICE_MGMT:
		return answer_device(unit, request, reply);
	default:
		return RIVET_PASS_ON;
	}
}

/* For the switch's, under the subnet's lock. There is no core behind it to refuse the rest. */
int rivet_switch_agents_answer(const struct rivet_pma *pma, const struct ib_mad *request,
			       struct ib_mad *reply)
{
	u16 status;

	if (!rivet_mad_needs_response(request->mad_hdr.method))
		return RIVET_CONSUMED;

	status = begin_reply(request, reply, true);
	if (request->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT)
		status = IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	return end_reply(reply, status ?: rivet_pma_answer(pma, request, data_of(reply)));
}
