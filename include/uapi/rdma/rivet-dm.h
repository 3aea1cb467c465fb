/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause) */
/*
 * The Device Management attributes, as they are laid out in a MAD's data. The module's
 * agent writes them and `rivet ioc query` reads them. See IBA volume 1, section 16.3.3.
 */
#ifndef RIVET_DM_USER_H
#define RIVET_DM_USER_H

#include <linux/types.h>

enum rivet_dm_attr {
	RIVET_DM_CLASS_PORT_INFO = 0x01,
	RIVET_DM_UNIT_INFO = 0x10,
	RIVET_DM_PROFILE = 0x11,	/* modifier: the slot */
	RIVET_DM_SERVICES = 0x12,	/* modifier: slot << 16 | last entry << 8 | first entry */
};

/* The MAD status for a request that names a slot without a controller. */
#define RIVET_DM_STATUS_NO_IOC		0x0100

#define RIVET_DM_VENDOR_SHIFT		8
#define RIVET_DM_SERVICES_PER_MAD	4

enum rivet_dm_slot {
	RIVET_DM_SLOT_EMPTY = 0,
	RIVET_DM_SLOT_USED = 1,
	RIVET_DM_SLOT_ABSENT = 0xf,
};

struct rivet_dm_unit_info {
	__be16 change_id;
	__u8 max_controllers;
	__u8 flags;
	__u8 slots[128];		/* 4 bits each; slot 1 is the high half of byte 0 */
};

struct rivet_dm_profile {
	__be64 guid;
	__be32 vendor_id;		/* in the upper 24 bits */
	__be32 device_id;
	__be16 device_version;
	__be16 reserved0;
	__be32 subsys_vendor_id;	/* in the upper 24 bits */
	__be32 subsys_device_id;
	__be16 io_class;
	__be16 io_subclass;
	__be16 protocol;
	__be16 protocol_version;
	__be32 reserved1;
	__be16 send_queue_depth;
	__u8 reserved2;
	__u8 rdma_read_depth;
	__be32 send_size;
	__be32 rdma_size;
	__u8 op_cap_mask;
	__u8 reserved3;
	__u8 num_services;
	__u8 reserved4[9];
	char id[64];
};

struct rivet_dm_service {
	char name[40];
	__be64 id;
};

#endif /* RIVET_DM_USER_H */
