/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The device and its contexts, and what the files of verbs/ share. */
#ifndef RIVET_DEVICE_H
#define RIVET_DEVICE_H

#include <rdma/rivet-abi.h>
#include <rdma/uverbs_ioctl.h>

#include "base/poller.h"
#include "fault/fault.h"
#include "objects/io_unit.h"
#include "objects/memory/region.h"
#include "objects/watch.h"

#define RIVET_DRIVER ((enum rdma_driver_id)RIVET_DRIVER_ID)

/* The kinds of object that are counted against the model's limits. */
enum rivet_resource {
	RIVET_RES_PD,
	RIVET_RES_MR,
	RIVET_RES_AH,
	RIVET_RES_CQ,
	RIVET_RES_SRQ,
	RIVET_RES_QP,
	RIVET_RES_MW,
	RIVET_RES_XRCD,
	RIVET_RES_CONTEXT,
	RIVET_RESOURCES,
};

/* The name under which netlink reports a model. It has no effect on the device. */
struct rivet_model_label {
	char name[RIVET_MAX_MODEL_NAME + 1];
	bool changed;			/* see RIVET_MODEL_A_CHANGED */
};

struct rivet_model {
	struct rivet_model_label label;
	struct rivet_limits limits;
};

/*
 * The device's own parent in sysfs. @net_dir and @link_name change under the RTNL, and the
 * rest is constant.
 */
struct rivet_parent {
	struct device *dev;
	struct kobject *net_dir;	/* NULL on InfiniBand, where IPoIB makes it */
	char link_name[IFNAMSIZ];	/* of the link to the netdev, in @net_dir */
	int id;
};

struct rivet_device {
	struct ib_device ibdev;
	struct rivet_port port;
	struct rivet_keys keys;
	struct rivet_parent parent;
	struct rivet_unit unit;
	atomic_t port_caps;		/* CapabilityMask bits set through modify_port */
	atomic_t last_pd_id;
	bool added;			/* see RIVET_DEVICE_A_ADDED; constant */

	/*
	 * Guards the fields below, and changes to port.limits and ibdev.attrs. It is taken
	 * with interrupts off, because address handles are counted in any context.
	 */
	spinlock_t model_lock;
	struct rivet_model_label model;
	u32 in_use[RIVET_RESOURCES];
};

/*
 * What an object inherits from the context that creates it. It is constant, and all zero
 * for a kernel consumer.
 */
struct rivet_program {
	struct rivet_workers *workers;	/* with a reference */
	struct rivet_watch *watch;	/* with a reference; NULL if nobody watches */
	u64 net_cookie;			/* the namespace in which the device was opened */
};

/* A program's open device. Only @exiting changes once the handshake is done. */
struct rivet_context {
	struct ib_ucontext ibucontext;
	struct rivet_program program;
	struct rivet_poller *poller;	/* NULL unless it is in polling mode */
	bool exiting;			/* used only by the thread that closes the device */
};

/*
 * Only @port changes. It is read in sections, which revoking the doorbell waits for. A note needs
 * only the last two fields, so a watch still learns of verbs that fail because the device is gone.
 */
struct rivet_doorbell {
	struct ib_uobject uobj;
	const struct ib_ucontext *context;	/* valid only while @port is set */
	struct rivet_port __rcu *port;		/* NULL once it is revoked */
	u64 watch_id;				/* or 0 */
	char device[IB_DEVICE_NAME_MAX];	/* the device's name when it was opened */
};

/* An XRC domain can outlive its creator's context, so it has its own copy of @program. */
struct rivet_xrcd {
	struct ib_xrcd ibxrcd;
	struct rivet_program program;
};

static inline struct rivet_device *to_rivet_device(struct ib_device *ibdev)
{
	return container_of(ibdev, struct rivet_device, ibdev);
}

static inline struct rivet_port *to_rivet_port(struct ib_device *ibdev)
{
	return &to_rivet_device(ibdev)->port;
}

/* The bits of the port's CapabilityMask that advertise management agents. */
static inline u32 rivet_agent_caps(const struct rivet_device *dev)
{
	return atomic_read(&dev->port_caps) |
	       (READ_ONCE(dev->unit.count) ? IB_PORT_DEVICE_MGMT_SUP : 0);
}

static inline struct rivet_context *to_rivet_context(struct ib_ucontext *ibuc)
{
	return container_of(ibuc, struct rivet_context, ibucontext);
}

static inline struct rivet_xrcd *to_rivet_xrcd(struct ib_xrcd *ibxrcd)
{
	return container_of(ibxrcd, struct rivet_xrcd, ibxrcd);
}

/*
 * Returns the negative errno with which a fault rule makes @verb fail, or 0. @qpn is 0 if
 * the verb does not concern a QP.
 */
static inline int rivet_verb_fault(struct ib_device *ibdev, enum rivet_verb verb, u32 qpn)
{
	if (!rivet_fault_enabled())
		return 0;
	return rivet_fault_at_verb(&to_rivet_device(ibdev)->port, verb, qpn, NULL);
}

/* context.c */
const struct rivet_program *rivet_program_of(struct ib_ucontext *ibuc);
struct rivet_nets rivet_program_nets(const struct rivet_program *program);
struct rivet_workers *rivet_program_workers(const struct rivet_program *program);
void rivet_program_check_exit(const struct ib_uobject *uobj);
struct rivet_watch *rivet_current_watch(struct ib_device *ibdev);

/* diagnostics.c */
long rivet_diagnostic_ioctl(struct rivet_doorbell *bell, unsigned int cmd, void __user *user);

/* capabilities.c */
u32 rivet_limit_opcodes(const struct rivet_limits *limits);
void rivet_describe_limits(const struct rivet_limits *limits, struct ib_device_attr *attr);

/* model.c */
void rivet_model_init(struct rivet_device *dev, const struct rivet_model *model);
void rivet_model_get(struct rivet_device *dev, struct rivet_model *model);
int rivet_model_set(struct rivet_device *dev, const struct rivet_model *model);
void rivet_model_set_ack_delay(struct rivet_device *dev, u32 ack_delay);
const struct rivet_limits *rivet_limits_of(struct ib_device *ibdev,
					   const struct rdma_restrack_entry *owner);
int rivet_resource_get(struct ib_device *ibdev, enum rivet_resource resource,
		       const struct rdma_restrack_entry *owner);
void rivet_resource_put(struct ib_device *ibdev, enum rivet_resource resource,
			const struct rdma_restrack_entry *owner);

/* Each of the other files contributes its own operations. */
extern const struct ib_device_ops rivet_attribute_ops;
extern const struct ib_device_ops rivet_context_ops;
extern const struct ib_device_ops rivet_domain_ops;
extern const struct ib_device_ops rivet_ah_ops;
extern const struct ib_device_ops rivet_cq_ops;
extern const struct ib_device_ops rivet_mr_ops;
extern const struct ib_device_ops rivet_advise_ops;
extern const struct ib_device_ops rivet_mw_frmr_ops;
extern const struct ib_device_ops rivet_dm_ops;
extern const struct ib_device_ops rivet_qp_ops;
extern const struct ib_device_ops rivet_srq_ops;
extern const struct uapi_definition rivet_doorbell_defs[];
extern const struct uapi_definition rivet_stage_defs[];
extern const struct uapi_definition rivet_context_defs[];
extern const struct uapi_definition rivet_dm_defs[];
extern const struct uapi_definition rivet_qp_defs[];

#endif
