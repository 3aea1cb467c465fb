// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Where the core offers a MAD to the driver. */
#include <rdma/ib_cache.h>

#include "manage/agents/agents.h"
#include "verbs/device.h"

/*
 * A GID whose address has been removed stays while a QP uses it, and takes packets.
 * But the core does not find it for an answer, and discards the MAD without a count.
 */
static bool has_gid_for_answer(struct ib_device *ibdev, const struct ib_wc *wc,
			       const struct ib_grh *grh)
{
	const struct ib_gid_attr *attr;
	union ib_gid sgid, dgid;

	if (ib_get_gids_from_rdma_hdr((const void *)grh, wc->network_hdr_type, &sgid, &dgid))
		return false;
	attr = rdma_find_gid_by_port(ibdev, &dgid, IB_GID_TYPE_ROCE_UDP_ENCAP, RIVET_PORT_NUM,
				     NULL);
	if (!IS_ERR(attr))
		rdma_put_gid_attr(attr);
	return !IS_ERR(attr);
}

static int rivet_process_mad(struct ib_device *ibdev, int flags, u32 port_num,
			     const struct ib_wc *wc, const struct ib_grh *grh,
			     const struct ib_mad *request, struct ib_mad *reply,
			     size_t *reply_size, u16 *reply_pkey_index)
{
	struct rivet_device *dev = to_rivet_device(ibdev);
	struct rivet_node *node = dev->port.node;
	const struct rivet_smp_origin origin = {
		.lid = wc ? wc->slid : 0,
		.port = RIVET_PORT_NUM,
		.trusted = flags & IB_MAD_IGNORE_MKEY,
	};
	int result;

	if (!node && wc && !has_gid_for_answer(ibdev, wc, grh)) {
		local_bh_disable();
		rivet_count(dev->port.counters.own, RIVET_C_drop_misaddressed);
		local_bh_enable();
	}
	if (!node || !rivet_is_smp_class(request->mad_hdr.mgmt_class))
		return rivet_agents_answer(&dev->port, &dev->unit, request, reply);

	mutex_lock(&node->subnet->lock);
	result = rivet_sma_answer(node, &origin, (const void *)request, (void *)reply);
	mutex_unlock(&node->subnet->lock);
	return result;
}

const struct ib_device_ops rivet_agent_ops = {
	.process_mad = rivet_process_mad,
};
