// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The subnet management agent (SMA) of an adapter or a switch. This file checks the
 * method and the M_Key, dispatches on the attribute, and implements NodeDescription and
 * NodeInfo.
 */
#include "fabric/sma.h"
#include "manage/agents/agents.h"

/* From this value of M_KeyProtectBits on, a Get needs the M_Key too. */
#define RIVET_MKEY_GUARDS_GETS 2

static u16 describe_node(const struct rivet_smp_call *call)
{
	memcpy(call->data, call->node->description, sizeof(call->node->description));
	return 0;
}

static u16 node_info(const struct rivet_smp_call *call)
{
	const struct rivet_node_spec *spec = &call->node->spec;

	*(struct ib_node_info *)call->data = (struct ib_node_info){
		.base_version = IB_MGMT_BASE_VERSION,
		.class_version = RIVET_AGENT_VERSION,
		.node_type = spec->type,
		.num_ports = spec->ports,
		.sys_guid = spec->system_guid,
		.node_guid = spec->guid,
		.port_guid = spec->port_guid,
		.partition_cap = cpu_to_be16(RIVET_MAX_PKEYS),
		.device_id = cpu_to_be16(spec->device_id),
		.local_port_num = call->arrival,
		.vendor_id = { spec->vendor_id >> 16, spec->vendor_id >> 8 & U8_MAX,
			       spec->vendor_id & U8_MAX },
	};
	return 0;
}

static const struct {
	u16 (*run)(const struct rivet_smp_call *call);
	__be16 id;
	bool read_only;
	bool switch_only;
} attributes[] = {
	{ describe_node, IB_SMP_ATTR_NODE_DESC, .read_only = true },
	{ node_info, IB_SMP_ATTR_NODE_INFO, .read_only = true },
	{ rivet_smp_port_info, IB_SMP_ATTR_PORT_INFO },
	{ rivet_smp_guids, IB_SMP_ATTR_GUID_INFO },
	{ rivet_smp_pkeys, IB_SMP_ATTR_PKEY_TABLE },
	{ rivet_smp_sl_to_vl, IB_SMP_ATTR_SL_TO_VL_TABLE },
	{ rivet_smp_vl_arbitration, IB_SMP_ATTR_VL_ARB_TABLE },
	{ rivet_smp_switch_info, IB_SMP_ATTR_SWITCH_INFO, .switch_only = true },
	{ rivet_smp_unicast, IB_SMP_ATTR_LINEAR_FORWARD_TABLE, .switch_only = true },
	{ rivet_smp_multicast, IB_SMP_ATTR_MCAST_FORWARD_TABLE, .switch_only = true },
};

static u16 run(const struct rivet_smp_call *call, const struct ib_smp *request)
{
	int i;

	if (request->class_version != RIVET_AGENT_VERSION)
		return IB_MGMT_MAD_STATUS_BAD_VERSION;
	if (request->method != IB_MGMT_METHOD_GET && request->method != IB_MGMT_METHOD_SET)
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD;

	for (i = 0; i < ARRAY_SIZE(attributes); i++)
		if (attributes[i].id == request->attr_id &&
		    !(attributes[i].read_only && call->set) &&
		    !(attributes[i].switch_only && !call->node->sw))
			return attributes[i].run(call);
	return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
}

/*
 * Returns whether @request passes the M_Key check. A violation starts the lease period, and
 * the right key stops it. If the lease expires, the protection level drops to 0, so that a
 * subnet manager that has died cannot lock out its successor.
 */
static bool passes_mkey_check(struct rivet_node *node, const struct rivet_smp_origin *origin,
			      const struct ib_smp *request)
{
	struct ib_mad_notice_attr notice = {
		.details.ntc_256 = {
			.lid = cpu_to_be16(origin->lid),
			.method = request->method,
			.attr_id = request->attr_id,
			.attr_mod = request->attr_mod,
			.mkey = request->mkey,
		},
	};

	if (node->lease_end && ktime_get_seconds() >= node->lease_end) {
		node->mkey_level = 0;
		node->lease_end = 0;
	}
	if (!node->mkey || request->mkey == node->mkey) {
		node->lease_end = 0;
		return true;
	}
	if (request->method == IB_MGMT_METHOD_GET && node->mkey_level < RIVET_MKEY_GUARDS_GETS)
		return true;

	if (!node->lease_end && node->lease_seconds)
		node->lease_end = ktime_get_seconds() + node->lease_seconds;
	rivet_trap_violation(node, RIVET_MKEY, &notice);
	return false;
}

/**
 * rivet_sma_respond() - handle a subnet management packet
 * @node: the node at which it has arrived; the caller holds its subnet's lock
 * @origin: where it has come from
 * @request: the packet, which is untrusted
 * @reply: receives the response, with the request's route
 *
 * Return: enum ib_mad_result flags.
 */
int rivet_sma_respond(struct rivet_node *node, const struct rivet_smp_origin *origin,
		      const struct ib_smp *request, struct ib_smp *reply)
{
	bool repress = request->method == IB_MGMT_METHOD_TRAP_REPRESS;
	struct rivet_smp_call call = {
		.node = node,
		.arrival = origin->port,
		.modifier = be32_to_cpu(request->attr_mod),
		.set = request->method == IB_MGMT_METHOD_SET ? request->data : NULL,
		.data = reply->data,
	};

	lockdep_assert_held(&node->subnet->lock);

	/* Leave SMInfo to the subnet manager on this port, which checks the SM_Key itself. */
	if (!repress && (!rivet_mad_needs_response(request->method) ||
			 (request->attr_id == IB_SMP_ATTR_SM_INFO &&
			  (node->capabilities & IB_PORT_SM))))
		return RIVET_PASS_ON;
	if (!origin->trusted && !passes_mkey_check(node, origin, request))
		return RIVET_CONSUMED;
	if (repress) {
		rivet_trap_repress(node, request->tid);
		return RIVET_CONSUMED;
	}

	call.knows_mkey = request->mkey == node->mkey || !node->mkey_level;
	*reply = *request;
	memset(reply->data, 0, sizeof(reply->data));
	reply->method = rivet_reply_method(request->method);
	reply->status = cpu_to_be16(run(&call, request));
	if (request->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		reply->status |= IB_SMP_DIRECTION;
	return RIVET_RESPONDED;
}
