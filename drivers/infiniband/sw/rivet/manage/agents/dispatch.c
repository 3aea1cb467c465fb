// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Passes each MAD that arrives on QP1 to the agent for its class. The RDMA core offers a
 * MAD to the driver first, and then to the agents that are registered with it. If nobody
 * takes a Get or a Set, the core responds with an error.
 */
#include "manage/agents/agents.h"

/*
 * Starts @reply from @request's header. Returns 0 if the versions and the method are
 * supported, and otherwise the status for the response.
 */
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
	return RIVET_RESPONDED;
}

static void *data_of(struct ib_mad *reply)
{
	return (void *)reply + RIVET_AGENT_DATA;
}

static int handle_perf_mgmt(const struct rivet_pma *pma, const struct ib_mad *request,
			    struct ib_mad *reply)
{
	return end_reply(reply, begin_reply(request, reply, pma->can_reset) ?:
				rivet_pma_respond(pma, request, data_of(reply)));
}

/* While the I/O unit has no controller, its MADs are left to other agents, such as ib_srpt's. */
static int handle_device_mgmt(struct rivet_unit *unit, const struct ib_mad *request,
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

/* Handles a MAD that has arrived on a device's QP1. */
int rivet_agents_respond(const struct rivet_pma *pma, struct rivet_unit *unit,
			 const struct ib_mad *request, struct ib_mad *reply)
{
	if (!rivet_mad_needs_response(request->mad_hdr.method))
		return RIVET_PASS_ON;

	switch (request->mad_hdr.mgmt_class) {
	case IB_MGMT_CLASS_PERF_MGMT:
		return handle_perf_mgmt(pma, request, reply);
	case IB_MGMT_CLASS_DEVICE_MGMT:
		return handle_device_mgmt(unit, request, reply);
	default:
		return RIVET_PASS_ON;
	}
}

/*
 * Handles a MAD for the QP1 of a node that has no device, such as a switch. Such a node has no
 * MAD layer to refuse the classes that it lacks, so this function refuses them.
 */
int rivet_firmware_agents_respond(const struct rivet_pma *pma, const struct ib_mad *request,
				  struct ib_mad *reply)
{
	u16 status;

	if (!rivet_mad_needs_response(request->mad_hdr.method))
		return RIVET_CONSUMED;

	status = begin_reply(request, reply, true);
	if (request->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT)
		status = IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	return end_reply(reply, status ?: rivet_pma_respond(pma, request, data_of(reply)));
}
