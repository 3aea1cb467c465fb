// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "objects/av.h"
#include "objects/port.h"

#define RIVET_MAX_SL 15

/* The core has checked the port, and that the source GID exists. */
int rivet_av_from_attr(struct rivet_av *av, const struct rdma_ah_attr *attr,
		       u32 pd_id)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);

	if (!(rdma_ah_get_ah_flags(attr) & IB_AH_GRH) ||
	    rdma_ah_get_sl(attr) > RIVET_MAX_SL)
		return -EINVAL;

	*av = (struct rivet_av){
		.flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK,
		.pd_id = pd_id,
		.sgid_index = grh->sgid_index,
		.hop_limit = grh->hop_limit,
		.traffic_class = grh->traffic_class,
		.sl = rdma_ah_get_sl(attr),
	};
	memcpy(av->dgid, grh->dgid.raw, sizeof(av->dgid));
	return 0;
}

void rivet_av_to_attr(const struct rivet_av *av, struct rdma_ah_attr *attr)
{
	union ib_gid dgid;

	memcpy(dgid.raw, av->dgid, sizeof(dgid.raw));
	memset(attr, 0, sizeof(*attr));
	attr->type = RDMA_AH_ATTR_TYPE_ROCE;
	rdma_ah_set_port_num(attr, RIVET_PORT_NUM);
	rdma_ah_set_sl(attr, av->sl);
	rdma_ah_set_grh(attr, &dgid, av->flow_label, av->sgid_index,
			av->hop_limit, av->traffic_class);
}
