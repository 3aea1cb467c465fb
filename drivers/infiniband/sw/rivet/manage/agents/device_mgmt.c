// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The Device Management Agent, which describes the I/O unit in MADs (IBA volume 1, 16.3). */
#include <rdma/rivet-dm.h>

#include "manage/agents/agents.h"

static u16 put_unit_info(const struct rivet_unit *unit, struct rivet_dm_unit_info *to)
{
	unsigned int i;
	u8 state;

	to->change_id = cpu_to_be16(unit->change_id);
	to->max_controllers = RIVET_UNIT_SLOTS;
	for (i = 0; i < 2 * sizeof(to->slots); i++) {
		if (i >= RIVET_UNIT_SLOTS)
			state = RIVET_DM_SLOT_ABSENT;
		else
			state = unit->slots[i] ? RIVET_DM_SLOT_USED : RIVET_DM_SLOT_EMPTY;
		to->slots[i / 2] |= i % 2 ? state : state << 4;
	}
	return 0;
}

static u16 put_profile(const struct rivet_ioc_profile *from,
		       struct rivet_dm_profile *to)
{
	to->guid = cpu_to_be64(from->guid);
	to->vendor_id = cpu_to_be32(from->vendor_id << RIVET_DM_VENDOR_SHIFT);
	to->device_id = cpu_to_be32(from->device_id);
	to->device_version = cpu_to_be16(from->device_version);
	to->subsys_vendor_id = cpu_to_be32(from->subsys_vendor_id << RIVET_DM_VENDOR_SHIFT);
	to->subsys_device_id = cpu_to_be32(from->subsys_device_id);
	to->io_class = cpu_to_be16(from->io_class);
	to->io_subclass = cpu_to_be16(from->io_subclass);
	to->protocol = cpu_to_be16(from->protocol);
	to->protocol_version = cpu_to_be16(from->protocol_version);
	to->send_queue_depth = cpu_to_be16(from->send_queue_depth);
	to->rdma_read_depth = from->rdma_read_depth;
	to->send_size = cpu_to_be32(from->send_size);
	to->rdma_size = cpu_to_be32(from->rdma_size);
	to->op_cap_mask = from->op_cap_mask;
	to->num_services = from->num_services;
	strscpy(to->id, from->id, sizeof(to->id));
	return 0;
}

static u16 put_services(const struct rivet_ioc *ioc, u8 first, u8 last,
			struct rivet_dm_service *to)
{
	unsigned int i;

	if (first > last || last - first >= RIVET_DM_SERVICES_PER_MAD ||
	    last >= ioc->profile.num_services)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;

	for (i = first; i <= last; i++, to++) {
		strscpy(to->name, ioc->services[i].name, sizeof(to->name));
		to->id = cpu_to_be64(ioc->services[i].id);
	}
	return 0;
}

static u16 check_slot(const struct rivet_unit *unit, u32 slot)
{
	if (!slot || slot > RIVET_UNIT_SLOTS)
		return IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
	return unit->slots[slot - 1] ? 0 : RIVET_DM_STATUS_NO_IOC;
}

u16 rivet_dma_get(const struct rivet_unit *unit, const struct ib_mad *request,
		  void *data)
{
	u32 modifier = be32_to_cpu(request->mad_hdr.attr_mod);
	u32 slot;

	lockdep_assert_held(&unit->lock);

	switch (be16_to_cpu(request->mad_hdr.attr_id)) {
	case RIVET_DM_CLASS_PORT_INFO:
		rivet_put_class_info(data, 0);
		return 0;
	case RIVET_DM_UNIT_INFO:
		return put_unit_info(unit, data);
	case RIVET_DM_PROFILE:
		slot = modifier;
		return check_slot(unit, slot) ?:
		       put_profile(&unit->slots[slot - 1]->profile, data);
	case RIVET_DM_SERVICES:
		slot = modifier >> 16;
		return check_slot(unit, slot) ?:
		       put_services(unit->slots[slot - 1], modifier, modifier >> 8, data);
	default:
		return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	}
}
