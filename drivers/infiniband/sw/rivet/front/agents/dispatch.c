// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Which MADs rivet answers. The core offers each to the driver first, and then
 * to the registered agents. It refuses a Get or a Set that nobody takes.
 */
#include "front/agents/agents.h"
#include "front/device.h"

#define RIVET_PASS_ON	IB_MAD_RESULT_SUCCESS
#define RIVET_ANSWERED	(IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY)

/* 4.096 us << 18 is about a second. */
#define RIVET_RESPONSE_TIME 18

void rivet_put_class_info(void *data, __be16 capabilities)
{
	struct ib_class_port_info *info = data;

	info->base_version = IB_MGMT_BASE_VERSION;
	info->class_version = RIVET_AGENT_VERSION;
	info->capability_mask = capabilities;
	ib_set_cpi_resp_time(info, RIVET_RESPONSE_TIME);
}

/* The others are answers or notices, and meant for a manager. */
static bool wants_answer(u8 method)
{
	return !(method & IB_MGMT_METHOD_RESP) && method != IB_MGMT_METHOD_SEND &&
	       method != IB_MGMT_METHOD_TRAP && method != IB_MGMT_METHOD_REPORT &&
	       method != IB_MGMT_METHOD_TRAP_REPRESS;
}

/* Returns 0 if the request is a Get that an agent can look at. */
static u16 begin_reply(const struct ib_mad *request, struct ib_mad *reply)
{
	const struct ib_mad_hdr *hdr = &request->mad_hdr;
	u8 method = hdr->method == IB_MGMT_METHOD_SET ? IB_MGMT_METHOD_GET :
							hdr->method;

	*reply = (struct ib_mad){ .mad_hdr = *hdr };
	reply->mad_hdr.method = method | IB_MGMT_METHOD_RESP;

	if (hdr->base_version != IB_MGMT_BASE_VERSION ||
	    hdr->class_version != RIVET_AGENT_VERSION)
		return IB_MGMT_MAD_STATUS_BAD_VERSION;
	if (hdr->method == IB_MGMT_METHOD_SET)
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	if (hdr->method != IB_MGMT_METHOD_GET)
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD;
	return 0;
}

/* Returns enum ib_mad_result flags. @request is untrusted. */
int rivet_agents_answer(struct rivet_port *port, struct rivet_unit *unit,
			const struct ib_mad *request, struct ib_mad *reply)
{
	void *data = (void *)reply + RIVET_AGENT_DATA;
	int result = RIVET_ANSWERED;
	u16 status = 0;

	if (!wants_answer(request->mad_hdr.method))
		return RIVET_PASS_ON;

	switch (request->mad_hdr.mgmt_class) {
	case IB_MGMT_CLASS_PERF_MGMT:
		status = begin_reply(request, reply) ?:
			 rivet_pma_get(port, request, data);
		break;
	case IB_MGMT_CLASS_DEVICE_MGMT:
		/* An empty unit leaves the class to ib_srpt's agent. */
		mutex_lock(&unit->lock);
		if (unit->count)
			status = begin_reply(request, reply) ?:
				 rivet_dma_get(unit, request, data);
		else
			result = RIVET_PASS_ON;
		mutex_unlock(&unit->lock);
		break;
	default:
		return RIVET_PASS_ON;
	}

	if (result == RIVET_ANSWERED)
		reply->mad_hdr.status = cpu_to_be16(status);
	return result;
}

static int rivet_process_mad(struct ib_device *ibdev, int flags, u32 port_num,
			     const struct ib_wc *wc, const struct ib_grh *grh,
			     const struct ib_mad *request, struct ib_mad *reply,
			     size_t *reply_size, u16 *reply_pkey_index)
{
	struct rivet_device *dev = to_rivet_device(ibdev);

	return rivet_agents_answer(&dev->port, &dev->unit, request, reply);
}

const struct ib_device_ops rivet_agent_ops = {
	.process_mad = rivet_process_mad,
};
