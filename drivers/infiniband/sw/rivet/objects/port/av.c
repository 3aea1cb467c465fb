// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Conversion between the RDMA core's address attributes and rivet's address vectors. */
#include "objects/port/av.h"
#include "objects/port/port.h"

static bool has_lids(const struct rivet_port *port)
{
	return port->ops->ah_type == RDMA_AH_ATTR_TYPE_IB;
}

/* The core has checked the port, and that the source GID exists. */
int rivet_av_from_attr(struct rivet_av *av, const struct rivet_port *port,
		       const struct rdma_ah_attr *attr, u32 pd_id)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);
	enum ib_rate rate = rdma_ah_get_static_rate(attr);
	bool global = rdma_ah_get_ah_flags(attr) & IB_AH_GRH;

	if ((!global && !has_lids(port)) || rdma_ah_get_sl(attr) > RIVET_MAX_SL)
		return -EINVAL;
	if (rate != IB_RATE_PORT_CURRENT && ib_rate_to_mbps(rate) < 0)
		return -EINVAL;

	*av = (struct rivet_av){ .pd_id = pd_id, .sl = rdma_ah_get_sl(attr) };
	if (has_lids(port)) {
		av->dlid = rdma_ah_get_dlid(attr);
		av->path = (rdma_ah_get_path_bits(attr) & RIVET_AV_PATH_BITS) |
			   (global ? RIVET_AV_GLOBAL : 0);
	}
	if (global) {
		memcpy(av->dgid, grh->dgid.raw, sizeof(av->dgid));
		av->flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK;
		av->sgid_index = grh->sgid_index;
		av->hop_limit = grh->hop_limit;
		av->traffic_class = grh->traffic_class;
	}
	return 0;
}

/*
 * Returns false if the source GID of @av belongs to a network namespace outside @nets. To keep
 * that GID alive, the caller must be in a section, or the core must hold a reference to it.
 */
bool rivet_av_is_within(const struct rivet_av *av, const struct rivet_port *port,
			const struct rivet_nets *nets)
{
	const struct rivet_gid *gid = rcu_dereference_raw(port->gids[av->sgid_index]);

	return !gid || rivet_gid_is_within(gid, *nets);
}

void rivet_av_to_attr(const struct rivet_av *av, const struct rivet_port *port,
		      struct rdma_ah_attr *attr)
{
	union ib_gid dgid;

	memset(attr, 0, sizeof(*attr));
	attr->type = port->ops->ah_type;
	rdma_ah_set_port_num(attr, RIVET_PORT_NUM);
	rdma_ah_set_sl(attr, av->sl);
	rdma_ah_set_dlid(attr, av->dlid);
	rdma_ah_set_path_bits(attr, av->path & RIVET_AV_PATH_BITS);
	if (has_lids(port) && !rivet_av_is_global(av))
		return;

	memcpy(dgid.raw, av->dgid, sizeof(dgid.raw));
	rdma_ah_set_grh(attr, &dgid, av->flow_label, av->sgid_index,
			av->hop_limit, av->traffic_class);
}
