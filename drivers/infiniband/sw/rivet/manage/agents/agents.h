/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The management agents of a device, and of a fabric's switch. */
#ifndef RIVET_AGENTS_H
#define RIVET_AGENTS_H

#include "manage/agents/performance.h"
#include "objects/io_unit.h"

/*
 * The class version of all of rivet's agents, and the offset of the attribute data in the
 * MADs of those that are reached through QP1.
 */
#define RIVET_AGENT_VERSION	1
#define RIVET_AGENT_DATA	IB_MGMT_DEVICE_HDR

/* The agents' RespTimeValue: 4.096 us << 18 is about a second. */
#define RIVET_RESPONSE_TIME	18

/* What became of a MAD: it is left to other agents, has a response, or needs nothing more. */
#define RIVET_PASS_ON	IB_MAD_RESULT_SUCCESS
#define RIVET_RESPONDED	(IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY)
#define RIVET_CONSUMED	(IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_CONSUMED)

/* Responses, Sends, Traps, Reports and TrapRepresses get no response from rivet's agents. */
static inline bool rivet_mad_needs_response(u8 method)
{
	return !(method & IB_MGMT_METHOD_RESP) && method != IB_MGMT_METHOD_SEND &&
	       method != IB_MGMT_METHOD_TRAP && method != IB_MGMT_METHOD_REPORT &&
	       method != IB_MGMT_METHOD_TRAP_REPRESS;
}

static inline u8 rivet_reply_method(u8 method)
{
	return (method == IB_MGMT_METHOD_SET ? IB_MGMT_METHOD_GET : method) | IB_MGMT_METHOD_RESP;
}

static inline void rivet_put_class_info(void *data, __be16 capabilities)
{
	struct ib_class_port_info *info = data;

	info->base_version = IB_MGMT_BASE_VERSION;
	info->class_version = RIVET_AGENT_VERSION;
	info->capability_mask = capabilities;
	ib_set_cpi_resp_time(info, RIVET_RESPONSE_TIME);
}

/* Handles a device management Get. Fills the zeroed @data, and returns the MAD's status. */
u16 rivet_dma_get(const struct rivet_unit *unit, const struct ib_mad *request,
		  void *data);

/* Each returns enum ib_mad_result flags. @request is untrusted. */
int rivet_agents_respond(const struct rivet_pma *pma, struct rivet_unit *unit,
			 const struct ib_mad *request, struct ib_mad *reply);
int rivet_firmware_agents_respond(const struct rivet_pma *pma, const struct ib_mad *request,
				  struct ib_mad *reply);

#endif
