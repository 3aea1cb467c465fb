/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The management agents of a device, and of a fabric's switch. */
#ifndef RIVET_AGENTS_H
#define RIVET_AGENTS_H

#include "manage/agents/performance.h"
#include "objects/io_unit.h"

/* Every class has this version. Those behind QP1 have their data at the same offset. */
#define RIVET_AGENT_VERSION	1
#define RIVET_AGENT_DATA	IB_MGMT_DEVICE_HDR

/* 4.096 us << 18 is about a second. */
#define RIVET_RESPONSE_TIME	18

#define RIVET_PASS_ON	IB_MAD_RESULT_SUCCESS
#define RIVET_ANSWERED	(IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY)
#define RIVET_CONSUMED	(IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_CONSUMED)

/* The others are answers or notices, and meant for a manager. */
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

/* Fills the zeroed @data, and returns the status of the MAD. */
u16 rivet_dma_get(const struct rivet_unit *unit, const struct ib_mad *request,
		  void *data);

/* Each returns enum ib_mad_result flags. @request is untrusted. */
int rivet_agents_answer(const struct rivet_pma *pma, struct rivet_unit *unit,
			const struct ib_mad *request, struct ib_mad *reply);
int rivet_switch_agents_answer(const struct rivet_pma *pma, const struct ib_mad *request,
			       struct ib_mad *reply);

#endif
