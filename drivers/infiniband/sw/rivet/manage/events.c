// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Asynchronous events that an administrator raises. They have the effects of the real
 * events, so the QPs concerned enter the error state.
 */
#include "manage/device.h"
#include "qp/state.h"

/* Moves @qp to the error state. Returns false if it was in RESET or ERR, and so is unchanged. */
static bool stop_qp(struct rivet_qp *qp, enum rivet_cause cause)
{
	static const struct rivet_incident incident = {
		.why.reason = RIVET_INJECTED_EVENT,
		.opcode = RIVET_NO_OPCODE,
	};
	bool live;

	spin_lock(&qp->resp.lock);
	live = qp->state != IB_QPS_RESET && qp->state != IB_QPS_ERR;
	if (live)
		rivet_qp_error(qp, cause, &incident);
	spin_unlock(&qp->resp.lock);
	return live;
}

/* QP0 and QP1 are spared, because the MAD layer never recovers them from the error state. */
static void stop_with_device(struct rivet_qp *qp, const void *unused)
{
	if (!rivet_qp_is_special(&qp->ibqp))
		stop_qp(qp, RIVET_CAUSE_MODIFY);
}

/* Acts like an adapter that resets itself: its QPs fail, and it then accepts new work. */
void rivet_raise_fatal(struct rivet_device *dev)
{
	struct ib_event event = { .device = &dev->ibdev, .event = IB_EVENT_DEVICE_FATAL };

	rivet_qps_visit(&dev->port, stop_with_device, NULL);
	ib_dispatch_event(&event);
}

int rivet_raise_qp_error(struct rivet_device *dev, u32 qpn, struct netlink_ext_ack *extack)
{
	struct rivet_qp *qp;
	int err = -EINVAL;

	rivet_section_enter();
	qp = rivet_qp_find(&dev->port, qpn);
	if (!qp) {
		NL_SET_ERR_MSG(extack, "The device has no QP with that number");
		err = -ENOENT;
	} else if (rivet_qp_is_special(&qp->ibqp)) {
		NL_SET_ERR_MSG(extack, "That QP carries management, and would never recover");
	} else if (!stop_qp(qp, RIVET_CAUSE_FATAL)) {
		NL_SET_ERR_MSG(extack, "That QP is in RESET, or in error already");
	} else {
		err = 0;
	}
	rivet_section_exit();
	return err;
}
