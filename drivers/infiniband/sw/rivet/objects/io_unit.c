// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Adding, changing and removing the I/O controllers that the device management agent reports. */
#include <linux/slab.h>
#include <linux/string.h>

#include "objects/io_unit.h"

#define FIELD(name, width) { offsetof(struct rivet_ioc_profile, name), width }

static const struct {
	u8 offset;
	u8 bits;
} fields[] = {
	FIELD(vendor_id, 24),
	FIELD(device_id, 32),
	FIELD(device_version, 16),
	FIELD(subsys_vendor_id, 24),
	FIELD(subsys_device_id, 32),
	FIELD(io_class, 16),
	FIELD(io_subclass, 16),
	FIELD(protocol, 16),
	FIELD(protocol_version, 16),
	FIELD(send_queue_depth, 16),
	FIELD(rdma_read_depth, 8),
	FIELD(send_size, 32),
	FIELD(rdma_size, 32),
	FIELD(op_cap_mask, 8),
};

static_assert(ARRAY_SIZE(fields) == RIVET_PROFILE_FIELDS);

u32 *rivet_profile_field(struct rivet_ioc_profile *profile, unsigned int n)
{
	return (void *)profile + fields[n].offset;
}

static bool numbers_fit(struct rivet_ioc_profile profile)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(fields); i++)
		if (fls(*rivet_profile_field(&profile, i)) > fields[i].bits)
			return false;
	return profile.num_services <= RIVET_IOC_MAX_SERVICES;
}

static int check(const struct rivet_ioc_profile *profile,
		 const struct rivet_ioc_service *services,
		 struct netlink_ext_ack *extack)
{
	unsigned int i;

	if (!profile || (profile->num_services && !services))
		return -EINVAL;

	if (!profile->guid) {
		NL_SET_ERR_MSG(extack, "A controller's GUID cannot be 0");
		return -EBADMSG;
	}
	if (!numbers_fit(*profile)) {
		NL_SET_ERR_MSG(extack, "A number is too large for its field in the profile");
		return -EBADMSG;
	}
	if (!memchr(profile->id, 0, sizeof(profile->id))) {
		NL_SET_ERR_MSG(extack, "The id is longer than 63 bytes");
		return -EBADMSG;
	}
	for (i = 0; i < profile->num_services; i++) {
		if (!services[i].name[0] ||
		    !memchr(services[i].name, 0, sizeof(services[i].name))) {
			NL_SET_ERR_MSG(extack, "A service's name must have 1 to 39 bytes");
			return -EBADMSG;
		}
	}
	return 0;
}

/* Sets the profile and the services. @services may be @ioc->services, so it is copied first. */
static int describe(struct rivet_ioc *ioc, const struct rivet_ioc_profile *profile,
		    const struct rivet_ioc_service *services)
{
	struct rivet_ioc_service *copy = NULL;

	if (profile->num_services) {
		copy = kmemdup(services, profile->num_services * sizeof(*copy),
			       GFP_KERNEL);
		if (!copy)
			return -ENOMEM;
	}

	kfree(ioc->services);
	ioc->services = copy;
	ioc->profile = *profile;
	ioc->unit->change_id++;
	return 0;
}

static void set_count(struct rivet_unit *unit, unsigned int count)
{
	WRITE_ONCE(unit->count, count);
	if (unit->count_changed && !unit->closed)
		unit->count_changed(unit);
}

struct rivet_ioc *rivet_unit_find(const struct rivet_unit *unit, u64 guid)
{
	unsigned int i;

	lockdep_assert_held(&unit->lock);

	for (i = 0; i < RIVET_UNIT_SLOTS; i++)
		if (unit->slots[i] && unit->slots[i]->profile.guid == guid)
			return unit->slots[i];
	return NULL;
}

/* The controller gets the lowest free slot. Errors are rivet_ioc_register()'s. */
struct rivet_ioc *rivet_unit_add(struct rivet_unit *unit,
				 const struct rivet_ioc_profile *profile,
				 const struct rivet_ioc_service *services,
				 struct netlink_ext_ack *extack)
{
	int err = unit->closed ? -ENODEV : check(profile, services, extack);
	struct rivet_ioc *ioc;
	unsigned int i = 0;

	if (err)
		return ERR_PTR(err);
	if (rivet_unit_find(unit, profile->guid)) {
		NL_SET_ERR_MSG(extack, "Duplicate GUID: the unit has that controller already");
		return ERR_PTR(-EEXIST);
	}
	if (unit->count == RIVET_UNIT_SLOTS) {
		NL_SET_ERR_MSG(extack, "The unit is full: all of its 16 slots are taken");
		return ERR_PTR(-ENOSPC);
	}

	ioc = kzalloc(sizeof(*ioc), GFP_KERNEL);
	if (!ioc)
		return ERR_PTR(-ENOMEM);
	ioc->unit = unit;
	err = describe(ioc, profile, services);
	if (err) {
		kfree(ioc);
		return ERR_PTR(err);
	}

	while (unit->slots[i])
		i++;
	ioc->slot = i + 1;
	unit->slots[i] = ioc;
	set_count(unit, unit->count + 1);
	return ioc;
}

/* A failure changes nothing. */
int rivet_unit_update(struct rivet_ioc *ioc, const struct rivet_ioc_profile *profile,
		      const struct rivet_ioc_service *services,
		      struct netlink_ext_ack *extack)
{
	int err = ioc->unit->closed ? -ENODEV : check(profile, services, extack);

	lockdep_assert_held(&ioc->unit->lock);

	if (!err && profile->guid != ioc->profile.guid)
		err = -EBADMSG;
	return err ?: describe(ioc, profile, services);
}

void rivet_unit_remove(struct rivet_ioc *ioc)
{
	struct rivet_unit *unit = ioc->unit;

	lockdep_assert_held(&unit->lock);

	unit->slots[ioc->slot - 1] = NULL;
	set_count(unit, unit->count - 1);
	unit->change_id++;
	kfree(ioc->services);
	kfree(ioc);
}

/* @unit is zeroed. */
void rivet_unit_init(struct rivet_unit *unit)
{
	mutex_init(&unit->lock);
}

/*
 * Removes the controllers that were added through netlink. One that a module has registered
 * stays until the module unregisters it, because the module still has a pointer to it.
 */
void rivet_unit_close(struct rivet_unit *unit)
{
	unsigned int i;

	mutex_lock(&unit->lock);
	unit->closed = true;
	for (i = 0; i < RIVET_UNIT_SLOTS; i++)
		if (unit->slots[i] && !unit->slots[i]->held)
			rivet_unit_remove(unit->slots[i]);
	mutex_unlock(&unit->lock);
}
