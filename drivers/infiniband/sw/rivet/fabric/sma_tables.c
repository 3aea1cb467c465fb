// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The tables that a subnet manager writes, a block at a time, and a switch's own settings. */
#include <linux/bitfield.h>

#include "fabric/cable.h"
#include "fabric/sma.h"

#define WORDS_PER_BLOCK		(IB_SMP_DATA_SIZE / sizeof(__be16))

/* Fields of the attribute modifier. */
#define HIGH_HALF		GENMASK(31, 16)
#define LOW_HALF		GENMASK(15, 0)
#define SL_TO_VL_IN		GENMASK(31, 8)
#define SL_TO_VL_OUT		GENMASK(7, 0)
#define MULTICAST_POSITION	GENMASK(31, 28)
#define MULTICAST_BLOCK		GENMASK(27, 0)

#define ARBITER_LOW_BLOCK	1
#define ARBITER_HIGH_BLOCK	3
#define ARBITER_VL		GENMASK(3, 0)

struct switch_info {
	__be16 unicast_cap;
	__be16 random_cap;
	__be16 multicast_cap;
	__be16 top_lid;
	u8 default_ports[3];
	u8 life_and_change;
	__be16 lids_per_port;
	__be16 filter_cap;
	u8 filters;
} __packed;

#define SWITCH_LIFETIME		GENMASK(7, 3)
#define SWITCH_PORTS_CHANGED	BIT(2)
#define SWITCH_FILTERS_BOTH	GENMASK(7, 6)

/*
 * Does a Get or a Set of one block of 16-bit entries, which start at @word and lie @stride
 * entries apart. A Set stores only the bits in @mask. Returns whether any entry changed.
 */
static bool exchange_words(const struct rivet_smp_call *call, u16 *word, size_t stride, u16 mask)
{
	const __be16 *set = call->set;
	__be16 *data = call->data;
	bool changed = false;
	int i;

	for (i = 0; i < WORDS_PER_BLOCK; i++, word += stride) {
		if (set) {
			changed |= *word != (be16_to_cpu(set[i]) & mask);
			WRITE_ONCE(*word, be16_to_cpu(set[i]) & mask);
		}
		data[i] = cpu_to_be16(*word);
	}
	return changed;
}

/* GUIDInfo. The first entry is the port's own GUID, which a Set cannot change. */
u16 rivet_smp_guids(const struct rivet_smp_call *call)
{
	struct rivet_gid *gids = call->node->gids;
	__be64 guids[RIVET_MAX_GUIDS];
	bool changed = false;
	int i;

	static_assert(sizeof(guids) == IB_SMP_DATA_SIZE);
	if (call->modifier)
		return RIVET_SMP_INVALID;

	if (call->set)
		memcpy(guids, call->set, sizeof(guids));
	for (i = 0; i < RIVET_MAX_GUIDS; i++) {
		if (call->set && i && guids[i] != gids[i].addr.global.interface_id) {
			WRITE_ONCE(gids[i].addr.global.interface_id, guids[i]);
			changed = true;
		}
		guids[i] = gids[i].addr.global.interface_id;
	}
	memcpy(call->data, guids, sizeof(guids));
	if (changed)
		rivet_node_event(call->node, IB_EVENT_GID_CHANGE);
	return 0;
}

u16 rivet_smp_pkeys(const struct rivet_smp_call *call)
{
	struct rivet_link_end *end = rivet_smp_end(call, FIELD_GET(HIGH_HALF, call->modifier));
	u32 first = FIELD_GET(LOW_HALF, call->modifier) * WORDS_PER_BLOCK;

	if (!end || first >= RIVET_MAX_PKEYS)
		return RIVET_SMP_INVALID;

	if (exchange_words(call, &end->pkeys[first], 1, U16_MAX))
		rivet_node_event(call->node, IB_EVENT_PKEY_CHANGE);
	return 0;
}

u16 rivet_smp_sl_to_vl(const struct rivet_smp_call *call)
{
	u32 in = FIELD_GET(SL_TO_VL_IN, call->modifier);
	u32 out = FIELD_GET(SL_TO_VL_OUT, call->modifier);
	struct rivet_node *node = call->node;
	__be64 value;
	u64 *map;

	if (node->sw && (in > node->sw->last_port || out > node->sw->last_port))
		return RIVET_SMP_INVALID;

	map = node->sw ? &node->sw->ports[out].sl_to_vl[in] : &node->sl_to_vl;
	if (call->set) {
		memcpy(&value, call->set, sizeof(value));
		WRITE_ONCE(*map, be64_to_cpu(value));
	}
	value = cpu_to_be64(*map);
	memcpy(call->data, &value, sizeof(value));
	return 0;
}

u16 rivet_smp_vl_arbitration(const struct rivet_smp_call *call)
{
	struct rivet_link_end *end = rivet_smp_end(call, FIELD_GET(LOW_HALF, call->modifier));
	u32 block = FIELD_GET(HIGH_HALF, call->modifier);
	const struct ib_vl_weight_elem *set = call->set;
	struct ib_vl_weight_elem *table;
	int i;

	if (!end || (block != ARBITER_LOW_BLOCK && block != ARBITER_HIGH_BLOCK))
		return RIVET_SMP_INVALID;

	table = end->arbiter[block == ARBITER_HIGH_BLOCK];
	for (i = 0; set && i < RIVET_ARBITER_ENTRIES; i++)
		table[i] = (struct ib_vl_weight_elem){ set[i].vl & ARBITER_VL, set[i].weight };
	memcpy(call->data, table, sizeof(end->arbiter[0]));
	return 0;
}

u16 rivet_smp_switch_info(const struct rivet_smp_call *call)
{
	struct rivet_switch *sw = call->node->sw;
	const struct switch_info *set = call->set;
	struct switch_info *info = call->data;

	if (set && be16_to_cpu(set->top_lid) >= RIVET_FIRST_MULTICAST_LID)
		return RIVET_SMP_INVALID;
	if (set) {
		WRITE_ONCE(sw->top_lid, be16_to_cpu(set->top_lid));
		memcpy(sw->default_ports, set->default_ports, sizeof(set->default_ports));
		sw->lifetime = FIELD_GET(SWITCH_LIFETIME, set->life_and_change);
		/* Writing a one to PortStateChange clears it. */
		sw->ports_changed &= !(set->life_and_change & SWITCH_PORTS_CHANGED);
	}

	info->unicast_cap = cpu_to_be16(RIVET_FIRST_MULTICAST_LID);
	info->multicast_cap = cpu_to_be16(RIVET_MULTICAST_LIDS);
	info->top_lid = cpu_to_be16(sw->top_lid);
	memcpy(info->default_ports, sw->default_ports, sizeof(info->default_ports));
	info->life_and_change = FIELD_PREP(SWITCH_LIFETIME, sw->lifetime) |
				(sw->ports_changed ? SWITCH_PORTS_CHANGED : 0);
	info->filter_cap = cpu_to_be16(RIVET_MAX_PKEYS);
	info->filters = SWITCH_FILTERS_BOTH;
	return 0;
}

u16 rivet_smp_unicast(const struct rivet_smp_call *call)
{
	const u8 *set = call->set;
	u8 *block;
	int i;

	if (call->modifier >= RIVET_FIRST_MULTICAST_LID / IB_SMP_DATA_SIZE)
		return RIVET_SMP_INVALID;

	block = &call->node->sw->unicast[call->modifier * IB_SMP_DATA_SIZE];
	for (i = 0; set && i < IB_SMP_DATA_SIZE; i++)
		WRITE_ONCE(block[i], set[i]);
	memcpy(call->data, block, IB_SMP_DATA_SIZE);
	return 0;
}

/*
 * MulticastForwardingTable. A block has a mask of 16 ports for each of 32 LIDs, and the
 * position selects which 16 ports. Bits for ports that do not exist stay 0.
 */
u16 rivet_smp_multicast(const struct rivet_smp_call *call)
{
	u32 position = FIELD_GET(MULTICAST_POSITION, call->modifier);
	u32 block = FIELD_GET(MULTICAST_BLOCK, call->modifier);
	struct rivet_switch *sw = call->node->sw;
	u32 masks = rivet_switch_masks(sw);

	if (position >= masks || block >= RIVET_MULTICAST_LIDS / WORDS_PER_BLOCK)
		return RIVET_SMP_INVALID;

	exchange_words(call, &sw->multicast[block * WORDS_PER_BLOCK * masks + position], masks,
		       BIT(min_t(u32, sw->last_port + 1 - 16 * position, 16)) - 1);
	return 0;
}
