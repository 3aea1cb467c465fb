// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The request that makes a RoCE device, with its model and its place in a cluster. */
#include <rdma/rivet-netlink.h>

#include "model.h"

/* Adds nothing if @cluster is 0. A @host of 0 is none. */
void put_host(struct nlmsghdr *request, uint16_t type, uint64_t cluster, unsigned int host)
{
	struct nlattr *nest;

	if (!cluster)
		return;
	nest = mnl_attr_nest_start(request, type);
	mnl_attr_put_u64(request, RIVET_HOST_A_CLUSTER, cluster);
	if (host)
		mnl_attr_put_u32(request, RIVET_HOST_A_NUMBER, host);
	mnl_attr_nest_end(request, nest);
}

bool add_roce_device(const char *name, const char *netdev, const struct model *model,
		     uint64_t cluster, unsigned int host, struct refusal *refusal)
{
	struct nlmsghdr *request = family_request(RIVET_NL_CMD_CHANGE, RIVET_NL_DEVICES,
						  RIVET_DEVICE_OP_ADD, name);
	struct nlattr *data = mnl_attr_nest_start(request, RIVET_NL_A_DATA);

	mnl_attr_put_strz(request, RIVET_DEVICE_A_IFNAME, netdev);
	put_model(request, RIVET_DEVICE_A_MODEL, model);
	put_host(request, RIVET_DEVICE_A_HOST, cluster, host);
	mnl_attr_nest_end(request, data);
	return netlink_exchange(NETLINK_GENERIC, request, NULL, NULL, refusal);
}
