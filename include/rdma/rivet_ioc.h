/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The kernel API through which another module offers an I/O controller in a rivet
 * device's I/O unit. The device's Device Management Agent then reports the controller to
 * peers.
 */
#ifndef RDMA_RIVET_IOC_H
#define RDMA_RIVET_IOC_H

#include <linux/types.h>

#define RIVET_IOC_ID_SIZE		64
#define RIVET_IOC_SERVICE_NAME_SIZE	40
#define RIVET_IOC_MAX_SERVICES		255

struct ib_device;
struct rivet_ioc;

/* The fields of the IOControllerProfile attribute, in the CPU's byte order. */
struct rivet_ioc_profile {
	u64 guid;			/* not 0 */
	u32 vendor_id;			/* 24 bits */
	u32 device_id;
	u32 device_version;		/* 16 bits */
	u32 subsys_vendor_id;		/* 24 bits */
	u32 subsys_device_id;
	u32 io_class;			/* 16 bits */
	u32 io_subclass;		/* 16 bits */
	u32 protocol;			/* 16 bits */
	u32 protocol_version;		/* 16 bits */
	u32 send_queue_depth;		/* 16 bits */
	u32 rdma_read_depth;		/* 8 bits */
	u32 send_size;
	u32 rdma_size;
	u32 op_cap_mask;		/* 8 bits */
	u32 num_services;		/* 8 bits */
	char id[RIVET_IOC_ID_SIZE];	/* ends in a NUL */
};

struct rivet_ioc_service {
	char name[RIVET_IOC_SERVICE_NAME_SIZE];	/* not empty; ends in a NUL */
	u64 id;
};

struct rivet_ioc *rivet_ioc_register(struct ib_device *ibdev,
				     const struct rivet_ioc_profile *profile,
				     const struct rivet_ioc_service *services);
int rivet_ioc_update(struct rivet_ioc *ioc, const struct rivet_ioc_profile *profile,
		     const struct rivet_ioc_service *services);
int rivet_ioc_unregister(struct rivet_ioc *ioc);
u8 rivet_ioc_slot(const struct rivet_ioc *ioc);

#endif
