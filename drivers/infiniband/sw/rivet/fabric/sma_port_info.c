// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* PortInfo: a port's addresses and keys, and the state of its link. */
#include <linux/bitfield.h>

#include "fabric/cable.h"
#include "fabric/sma.h"
#include "manage/agents/agents.h"

#define UPPER			GENMASK(7, 4)
#define LOWER			GENMASK(3, 0)
#define MKEY_LEVEL		GENMASK(7, 6)
#define LMC			GENMASK(2, 0)
#define FILTERS_IN		BIT(3)
#define FILTERS_OUT		BIT(2)
#define REREGISTER		BIT(7)
#define SUBNET_TIMEOUT		GENMASK(4, 0)
#define EXT_SPEEDS_ENABLED	GENMASK(4, 0)

/* The bit of the attribute modifier with which a manager says that it knows extended speeds. */
#define KNOWS_EXT_SPEEDS	BIT(31)

/* Every link is 4X EDR. It supports the slower speeds too, as EDR must. */
#define WIDTHS			IB_WIDTH_4X
#define SPEEDS			(IB_SPEED_SDR | IB_SPEED_DDR | IB_SPEED_QDR)
#define EXT_SPEED_EDR		BIT(1)
#define EXT_SPEEDS		(BIT(0) | EXT_SPEED_EDR)

/* The kernel's struct ib_port_info has no fields for the extended speeds in the last two bytes. */
union port_info {
	struct ib_port_info base;
	struct {
		u8 before[IB_SMP_DATA_SIZE - 2];
		u8 ext_speeds_active_supported;
		u8 ext_speeds_enabled;
	};
};

static_assert(sizeof(union port_info) == IB_SMP_DATA_SIZE);

static u8 nibbles(u8 upper, u8 lower)
{
	return FIELD_PREP(UPPER, upper) | FIELD_PREP(LOWER, lower);
}

static void put_end(const struct rivet_link_end *end, union port_info *to)
{
	struct ib_port_info *info = &to->base;

	info->link_width_enabled = WIDTHS;
	info->link_width_supported = WIDTHS;
	info->link_width_active = WIDTHS;
	info->linkspeed_portstate = nibbles(SPEEDS, end->state);
	info->portphysstate_linkdown = nibbles(rivet_end_phys_state(end), end->down_default);
	info->linkspeedactive_enabled = nibbles(IB_SPEED_QDR, SPEEDS);
	info->neighbormtu_mastersmsl = nibbles(end->mtu, 0);
	info->vlcap_inittype = nibbles(fls(RIVET_DATA_VLS), 0);
	info->vl_high_limit = end->high_limit;
	info->vl_arb_high_cap = RIVET_ARBITER_ENTRIES;
	info->vl_arb_low_cap = RIVET_ARBITER_ENTRIES;
	info->inittypereply_mtucap = end->mtu_cap;
	info->vlstallcnt_hoqlife = end->queue_life;
	info->operationalvl_pei_peo_fpi_fpo = nibbles(fls(end->data_vls), 0) |
					      (end->filters_in ? FILTERS_IN : 0) |
					      (end->filters_out ? FILTERS_OUT : 0);
	info->localphyerrors_overrunerrors = end->error_limits;
	to->ext_speeds_active_supported = nibbles(EXT_SPEED_EDR, EXT_SPEEDS);
	to->ext_speeds_enabled = EXT_SPEEDS;
}

static void put_node(const struct rivet_smp_call *call, const struct rivet_node *node,
		     struct ib_port_info *info)
{
	info->mkey = call->knows_mkey ? node->mkey : 0;
	info->gid_prefix = node->gids[0].addr.global.subnet_prefix;
	info->lid = cpu_to_be16(node->lid);
	info->sm_lid = cpu_to_be16(node->sm_lid);
	info->cap_mask = cpu_to_be32(node->capabilities);
	info->mkey_lease_period = cpu_to_be16(node->lease_seconds);
	info->mkeyprot_resv_lmc = FIELD_PREP(MKEY_LEVEL, node->mkey_level) | node->lmc;
	info->neighbormtu_mastersmsl |= node->sm_sl;
	info->mkey_violations = cpu_to_be16(rivet_node_violations(node, RIVET_MKEY));
	info->pkey_violations = cpu_to_be16(rivet_node_violations(node, RIVET_PKEY));
	info->qkey_violations = cpu_to_be16(rivet_node_violations(node, RIVET_QKEY));
	info->guid_cap = RIVET_MAX_GUIDS;
	info->clientrereg_resv_subnetto = node->subnet_timeout;
	info->resv_resptimevalue = RIVET_RESPONSE_TIME;
}

/*
 * Whether a Set of the enabled widths or speeds leaves them as they are, which is all that
 * rivet allows. 0 means no change, and @all is the value that means all that are supported.
 */
static bool is_unchanged(u8 enabled, u8 supported, u8 all)
{
	return !enabled || enabled == supported || enabled == all;
}

/*
 * Whether a Set may ask for these states, where 0 means no change. A subnet manager can
 * take a link down, or move it from Init to Armed, or from Armed to Active.
 */
static bool can_enter(const struct rivet_link_end *end, u8 state, u8 phys_state)
{
	if (phys_state)
		return phys_state <= IB_PORT_PHYS_STATE_DISABLED && state <= IB_PORT_DOWN;
	return state <= IB_PORT_DOWN ||
	       (state >= IB_PORT_ARMED && state <= IB_PORT_ACTIVE && state == end->state + 1);
}

static bool is_good_link(const struct rivet_link_end *end, const union port_info *set)
{
	const struct ib_port_info *info = &set->base;
	u8 mtu = FIELD_GET(UPPER, info->neighbormtu_mastersmsl);

	return is_unchanged(info->link_width_enabled, WIDTHS, U8_MAX) &&
	       is_unchanged(FIELD_GET(LOWER, info->linkspeedactive_enabled), SPEEDS, LOWER) &&
	       is_unchanged(FIELD_GET(EXT_SPEEDS_ENABLED, set->ext_speeds_enabled), EXT_SPEEDS,
			    EXT_SPEEDS_ENABLED) &&
	       mtu >= IB_MTU_256 && mtu <= end->mtu_cap &&
	       FIELD_GET(UPPER, info->operationalvl_pei_peo_fpi_fpo) <= fls(RIVET_DATA_VLS) &&
	       FIELD_GET(LOWER, info->portphysstate_linkdown) <= IB_PORT_PHYS_STATE_POLLING &&
	       can_enter(end, FIELD_GET(LOWER, info->linkspeed_portstate),
			 FIELD_GET(UPPER, info->portphysstate_linkdown));
}

/*
 * A LID must be unicast, and cannot be changed to 0. But 0 is accepted while the LID is
 * unassigned, because tools write back the PortInfo that they have read.
 */
static bool is_good_lid(__be16 lid, u16 old)
{
	return be16_to_cpu(lid) < RIVET_FIRST_MULTICAST_LID && (lid || !old);
}

static void set_link(struct rivet_link_end *end, const struct ib_port_info *info)
{
	u8 data_vls = FIELD_GET(UPPER, info->operationalvl_pei_peo_fpi_fpo);
	u8 phys_state = FIELD_GET(UPPER, info->portphysstate_linkdown);
	u8 state = FIELD_GET(LOWER, info->linkspeed_portstate);

	WRITE_ONCE(end->mtu, FIELD_GET(UPPER, info->neighbormtu_mastersmsl));
	if (data_vls)
		WRITE_ONCE(end->data_vls, BIT(data_vls - 1));
	if (end->node->port) {
		WRITE_ONCE(end->node->port->mtu, end->mtu);
	} else if (end->sw) {
		WRITE_ONCE(end->filters_in, !!(info->operationalvl_pei_peo_fpi_fpo & FILTERS_IN));
		WRITE_ONCE(end->filters_out, !!(info->operationalvl_pei_peo_fpi_fpo & FILTERS_OUT));
	}
	end->down_default = FIELD_GET(LOWER, info->portphysstate_linkdown) ?: end->down_default;
	end->high_limit = info->vl_high_limit;
	end->queue_life = info->vlstallcnt_hoqlife;
	end->error_limits = info->localphyerrors_overrunerrors;
	if (phys_state)
		end->disabled = phys_state == IB_PORT_PHYS_STATE_DISABLED;

	if (state > IB_PORT_DOWN)
		rivet_end_set_state(end, state);
	else if (state || phys_state)
		rivet_cable_train(end);
}

static void set_addresses(struct rivet_node *node, const struct ib_port_info *info)
{
	u8 lmc = node->sw ? 0 : FIELD_GET(LMC, info->mkeyprot_resv_lmc);
	u8 sm_sl = FIELD_GET(LOWER, info->neighbormtu_mastersmsl);
	u16 lid = be16_to_cpu(info->lid), sm_lid = be16_to_cpu(info->sm_lid);
	int i;

	if (info->gid_prefix != node->gids[0].addr.global.subnet_prefix) {
		for (i = 0; i < RIVET_MAX_GUIDS; i++)
			WRITE_ONCE(node->gids[i].addr.global.subnet_prefix, info->gid_prefix);
		rivet_node_event(node, IB_EVENT_GID_CHANGE);
	}
	if (lid != node->lid || lmc != node->lmc) {
		WRITE_ONCE(node->lid, lid);
		WRITE_ONCE(node->lmc, lmc);
		rivet_node_event(node, IB_EVENT_LID_CHANGE);
	}
	if (sm_lid != node->sm_lid || sm_sl != node->sm_sl) {
		WRITE_ONCE(node->sm_lid, sm_lid);
		node->sm_sl = sm_sl;
		rivet_node_event(node, IB_EVENT_SM_CHANGE);
	}
}

static void set_node(struct rivet_node *node, const struct ib_port_info *info)
{
	const __be16 violations[RIVET_KEYS] = {
		info->mkey_violations, info->pkey_violations, info->qkey_violations
	};
	int key;

	node->mkey = info->mkey;
	node->mkey_level = FIELD_GET(MKEY_LEVEL, info->mkeyprot_resv_lmc);
	node->lease_seconds = be16_to_cpu(info->mkey_lease_period);
	node->subnet_timeout = FIELD_GET(SUBNET_TIMEOUT, info->clientrereg_resv_subnetto);
	for (key = 0; key < RIVET_KEYS; key++)
		if (!violations[key])
			atomic_set(&node->violations[key], 0);
	set_addresses(node, info);
	if (info->clientrereg_resv_subnetto & REREGISTER)
		rivet_node_event(node, IB_EVENT_CLIENT_REREGISTER);
}

/*
 * An adapter's port has both addresses and a link. A switch's port 0 has only addresses,
 * and its other ports have only a link.
 */
static u16 set_port(const struct rivet_smp_call *call, struct rivet_link_end *end)
{
	const struct ib_port_info *info = call->set;
	struct rivet_node *node = end->node;
	bool has_link = end->number, has_lid = end == &node->end;

	if ((has_link && !is_good_link(end, call->set)) ||
	    (has_lid && !(is_good_lid(info->lid, node->lid) &&
			  is_good_lid(info->sm_lid, node->sm_lid))))
		return RIVET_SMP_INVALID;

	if (has_lid)
		set_node(node, info);
	if (has_link)
		set_link(end, info);
	return 0;
}

/* Returns the port @number of the adapter that @node is a port of, or NULL. 0 names @node. */
static struct rivet_link_end *adapter_port(struct rivet_node *node, u32 number)
{
	struct rivet_node *other;
	u32 i;

	if (!number || number == node->end.number)
		return &node->end;
	for (i = 0; i < node->subnet->count; i++) {
		other = node->subnet->nodes[i];
		if (other->spec.guid == node->spec.guid && other->end.number == number)
			return &other->end;
	}
	return NULL;
}

/*
 * Even the response to a refused Set carries the PortInfo, because subnet managers read the
 * port's state from it.
 */
u16 rivet_smp_port_info(const struct rivet_smp_call *call)
{
	u32 number = call->modifier & ~KNOWS_EXT_SPEEDS;
	struct rivet_link_end *end = call->node->sw ? rivet_smp_end(call, number) :
						      adapter_port(call->node, number);
	const struct ib_port_info *set = call->set;
	struct ib_port_info *info = call->data;
	u16 status;

	if (!end)
		return RIVET_SMP_INVALID;
	status = set ? set_port(call, end) : 0;

	info->local_port_num = call->arrival;
	put_end(end, call->data);
	if (end == &end->node->end)
		put_node(call, end->node, info);
	if (set && !status && !call->node->sw)
		info->clientrereg_resv_subnetto |= set->clientrereg_resv_subnetto & REREGISTER;
	return status;
}
