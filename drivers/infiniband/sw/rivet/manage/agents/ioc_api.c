// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The API with which other modules register I/O controllers. All of these calls may sleep. */
#include <linux/export.h>

#include "manage/device.h"

/**
 * rivet_ioc_register() - add a controller to a device's I/O unit
 * @ibdev: a rivet device
 * @profile: the controller; it is copied
 * @services: an array of @profile->num_services entries; it is copied
 *
 * Return: a handle, which is valid until it is unregistered, even if the device
 * is removed first; or an error pointer:
 * * -EEXIST: the unit has a controller with that GUID
 * * -ENOSPC: the unit is full
 * * -EBADMSG: the profile or a service breaks a rule in rivet_ioc.h
 * * -EINVAL: a parameter is NULL, or @ibdev is another driver's
 * * -ENODEV: the device has been removed
 * * -ENOMEM
 */
struct rivet_ioc *rivet_ioc_register(struct ib_device *ibdev,
				     const struct rivet_ioc_profile *profile,
				     const struct rivet_ioc_service *services)
{
	struct rivet_unit *unit;
	struct rivet_ioc *ioc;

	if (!ibdev || ibdev->ops.driver_id != RIVET_DRIVER)
		return ERR_PTR(-EINVAL);

	unit = &to_rivet_device(ibdev)->unit;
	mutex_lock(&unit->lock);
	ioc = rivet_unit_add(unit, profile, services, NULL);
	if (!IS_ERR(ioc))
		ioc->held = get_device(&ibdev->dev);
	mutex_unlock(&unit->lock);
	return ioc;
}
EXPORT_SYMBOL_GPL(rivet_ioc_register);

/**
 * rivet_ioc_update() - replace a controller's profile and services
 * @ioc: its handle
 * @profile: the new profile; a change of the GUID is refused with -EBADMSG
 * @services: an array of @profile->num_services entries
 *
 * Return: 0, or an errno as for rivet_ioc_register(). A failure changes nothing.
 */
int rivet_ioc_update(struct rivet_ioc *ioc, const struct rivet_ioc_profile *profile,
		     const struct rivet_ioc_service *services)
{
	int err;

	if (IS_ERR_OR_NULL(ioc))
		return -EINVAL;

	mutex_lock(&ioc->unit->lock);
	err = rivet_unit_update(ioc, profile, services, NULL);
	mutex_unlock(&ioc->unit->lock);
	return err;
}
EXPORT_SYMBOL_GPL(rivet_ioc_update);

/**
 * rivet_ioc_unregister() - remove a controller, and free its handle
 * @ioc: its handle
 *
 * Return: 0, or -EINVAL if @ioc is NULL or an error pointer.
 */
int rivet_ioc_unregister(struct rivet_ioc *ioc)
{
	struct rivet_unit *unit;
	struct device *held;

	if (IS_ERR_OR_NULL(ioc))
		return -EINVAL;

	unit = ioc->unit;
	held = ioc->held;
	mutex_lock(&unit->lock);
	rivet_unit_remove(ioc);
	mutex_unlock(&unit->lock);
	put_device(held);
	return 0;
}
EXPORT_SYMBOL_GPL(rivet_ioc_unregister);

/*
 * Returns the controller's slot, counted from 1. It is constant until the controller is
 * unregistered.
 */
u8 rivet_ioc_slot(const struct rivet_ioc *ioc)
{
	return ioc->slot;
}
EXPORT_SYMBOL_GPL(rivet_ioc_slot);
