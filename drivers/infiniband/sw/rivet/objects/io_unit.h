/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A device's I/O unit: slots for I/O controllers. */
#ifndef RIVET_UNIT_H
#define RIVET_UNIT_H

#include <linux/mutex.h>
#include <linux/netlink.h>
#include <rdma/rivet-netlink.h>
#include <rdma/rivet_ioc.h>

#define RIVET_UNIT_SLOTS 16

struct rivet_unit {
	struct mutex lock;		/* guards all fields, and those of its controllers */
	struct rivet_ioc *slots[RIVET_UNIT_SLOTS];
	unsigned int count;		/* also read with READ_ONCE() */
	u16 change_id;
	bool closed;			/* the device is gone */

	/* Optional. Called under @lock when @count changes, unless the unit is closed. */
	void (*count_changed)(struct rivet_unit *unit);
};

struct rivet_ioc {
	/* Constant. */
	struct rivet_unit *unit;
	struct device *held;		/* if a module registered it: keeps @unit allocated */
	u8 slot;			/* numbered from 1 */

	/* Under the unit's lock. */
	struct rivet_ioc_profile profile;
	struct rivet_ioc_service *services;
};

/* rivet_profile_field() indexes a profile's numeric fields in the order of their attributes. */
#define RIVET_PROFILE_FIELDS (RIVET_IOC_A_OP_CAP_MASK - RIVET_IOC_A_VENDOR_ID + 1)

u32 *rivet_profile_field(struct rivet_ioc_profile *profile, unsigned int n);

void rivet_unit_init(struct rivet_unit *unit);
void rivet_unit_close(struct rivet_unit *unit);

/* The caller holds the unit's lock. @extack may be NULL. */
struct rivet_ioc *rivet_unit_find(const struct rivet_unit *unit, u64 guid);
struct rivet_ioc *rivet_unit_add(struct rivet_unit *unit,
				 const struct rivet_ioc_profile *profile,
				 const struct rivet_ioc_service *services,
				 struct netlink_ext_ack *extack);
int rivet_unit_update(struct rivet_ioc *ioc, const struct rivet_ioc_profile *profile,
		      const struct rivet_ioc_service *services,
		      struct netlink_ext_ack *extack);
void rivet_unit_remove(struct rivet_ioc *ioc);

#endif
