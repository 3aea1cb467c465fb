// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A device's model: changing it, and counting objects against it. */
#include "verbs/device.h"

const struct rivet_limits rivet_own_limits = {
#define RIVET_LIMIT(name, own, ...) .name = (own)
#include <rdma/rivet-limits.h>
#undef RIVET_LIMIT
};

/*
 * The MAD layer and IPoIB attach to every port by themselves, and size their queues without
 * regard to the device's limits. If a model refused those queues, the port could make no
 * connection at all. So their objects are held only to rivet's own limits, and are not
 * counted.
 *
 * @owner is the RDMA core's record of the object or of its PD. It is NULL for objects that
 * are never exempt.
 */
static bool is_exempt(const struct rdma_restrack_entry *owner)
{
	const char *module = owner ? owner->kern_name : NULL;

	return module && (!strcmp(module, "ib_core") || !strcmp(module, "ib_ipoib"));
}

const struct rivet_limits *rivet_limits_of(struct ib_device *ibdev,
					   const struct rdma_restrack_entry *owner)
{
	return is_exempt(owner) ? &rivet_own_limits : &to_rivet_port(ibdev)->limits;
}

static u32 limit_of(const struct rivet_limits *limits, enum rivet_resource resource)
{
	const u32 most[RIVET_RESOURCES] = {
		[RIVET_RES_PD] = limits->max_pd,
		[RIVET_RES_MR] = limits->max_mr,
		[RIVET_RES_AH] = limits->max_ah,
		[RIVET_RES_CQ] = limits->max_cq,
		[RIVET_RES_SRQ] = limits->max_srq,
		[RIVET_RES_QP] = limits->max_qp,
		[RIVET_RES_MW] = limits->max_mw,
		[RIVET_RES_XRCD] = limits->xrc ? limits->max_pd : 0,
		[RIVET_RES_CONTEXT] = U32_MAX,
	};

	return most[resource];
}

/*
 * Counts a new object, or fails if the model allows no more. It does not sleep, and works
 * with interrupts off. The model cannot change while a context or a QP is counted.
 */
int rivet_resource_get(struct ib_device *ibdev, enum rivet_resource resource,
		       const struct rdma_restrack_entry *owner)
{
	struct rivet_device *dev = to_rivet_device(ibdev);
	unsigned long flags;
	int err = 0;
	u32 most;

	if (is_exempt(owner))
		return 0;

	spin_lock_irqsave(&dev->model_lock, flags);
	most = limit_of(&dev->port.limits, resource);
	if (dev->in_use[resource] < most)
		dev->in_use[resource]++;
	else
		err = most ? -dev->port.limits.count_errno : -EOPNOTSUPP;
	spin_unlock_irqrestore(&dev->model_lock, flags);
	return err;
}

void rivet_resource_put(struct ib_device *ibdev, enum rivet_resource resource,
			const struct rdma_restrack_entry *owner)
{
	struct rivet_device *dev = to_rivet_device(ibdev);
	unsigned long flags;

	if (is_exempt(owner))
		return;

	spin_lock_irqsave(&dev->model_lock, flags);
	dev->in_use[resource]--;
	spin_unlock_irqrestore(&dev->model_lock, flags);
}

/* For a device that is not registered yet. @model is NULL for rivet's own. */
void rivet_model_init(struct rivet_device *dev, const struct rivet_model *model)
{
	spin_lock_init(&dev->model_lock);
	dev->model = model ? model->label : (struct rivet_model_label){ .name = RIVET_OWN_MODEL };
	dev->port.limits = model ? model->limits : rivet_own_limits;
}

void rivet_model_get(struct rivet_device *dev, struct rivet_model *model)
{
	spin_lock_irq(&dev->model_lock);
	model->label = dev->model;
	model->limits = dev->port.limits;
	spin_unlock_irq(&dev->model_lock);
}

static bool would_disturb_users(const struct rivet_device *dev, const struct rivet_limits *new)
{
	struct rivet_limits same_delay = *new;

	same_delay.ack_delay = dev->port.limits.ack_delay;
	return (dev->in_use[RIVET_RES_CONTEXT] || dev->in_use[RIVET_RES_QP]) &&
	       memcmp(&same_delay, &dev->port.limits, sizeof(same_delay));
}

/* Some readers of the limits do not take model_lock, so no value may be torn. */
static void store(struct rivet_limits *to, const struct rivet_limits *from)
{
	int i;

	for (i = 0; i < sizeof(*to) / sizeof(u32); i++)
		WRITE_ONCE(((u32 *)to)[i], ((const u32 *)from)[i]);
}

/* Returns -EBUSY if the device is in use, and the model differs in more than its ack_delay. */
int rivet_model_set(struct rivet_device *dev, const struct rivet_model *model)
{
	int err = -EBUSY;

	spin_lock_irq(&dev->model_lock);
	if (!would_disturb_users(dev, &model->limits)) {
		dev->model = model->label;
		store(&dev->port.limits, &model->limits);
		/* Kernel consumers, and the core's own checks, read this copy. */
		rivet_describe_limits(&model->limits, &dev->ibdev.attrs);
		err = 0;
	}
	spin_unlock_irq(&dev->model_lock);
	return err;
}

void rivet_model_set_ack_delay(struct rivet_device *dev, u32 ack_delay)
{
	spin_lock_irq(&dev->model_lock);
	WRITE_ONCE(dev->port.limits.ack_delay, ack_delay);
	WRITE_ONCE(dev->ibdev.attrs.local_ca_ack_delay, ack_delay);
	spin_unlock_irq(&dev->model_lock);
}
