// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Address handles. Kernel consumers make and destroy them in any context. */
#include "objects/memory/region.h"
#include "objects/port/av.h"
#include "verbs/device.h"
#include "verbs/udata.h"

/*
 * Fault rules do not apply to address handles in the MAD layer's PD. The SA client creates
 * its handle only once for each port event, and cannot send any query if that fails.
 */
static bool is_for_mads(const struct ib_ah *ibah)
{
	return to_rivet_pd(ibah->pd)->for_mads;
}

static int rivet_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init,
			   struct ib_udata *udata)
{
	const struct rivet_program *program = rivet_program_of(rivet_udata_context(udata));
	const struct rivet_nets nets = rivet_program_nets(program);
	struct rivet_port *port = to_rivet_port(ibah->device);
	struct rivet_create_ah_resp resp;
	int err;

	err = is_for_mads(ibah) ? 0 : rivet_verb_fault(ibah->device, RIVET_VERB_CREATE_AH, 0);
	err = err ?: rivet_udata_no_request(udata) ?:
	      rivet_av_from_attr(&resp.av, port, init->ah_attr, to_rivet_pd(ibah->pd)->id) ?:
	      (rivet_av_is_within(&resp.av, port, &nets) ? 0 : -EADDRNOTAVAIL) ?:
	      rivet_udata_write(udata, &resp, sizeof(resp));
	if (err)
		return err;

	to_rivet_ah(ibah)->av = resp.av;
	return rivet_resource_get(ibah->device, RIVET_RES_AH, &ibah->pd->res);
}

static int rivet_query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	rivet_av_to_attr(&to_rivet_ah(ibah)->av, to_rivet_port(ibah->device), attr);
	return 0;
}

static int rivet_destroy_ah(struct ib_ah *ibah, u32 flags)
{
	rivet_resource_put(ibah->device, RIVET_RES_AH, &ibah->pd->res);
	return 0;
}

const struct ib_device_ops rivet_ah_ops = {
	.create_ah = rivet_create_ah,
	.create_user_ah = rivet_create_ah,
	.destroy_ah = rivet_destroy_ah,
	.query_ah = rivet_query_ah,

	INIT_RDMA_OBJ_SIZE(ib_ah, rivet_ah, ibah),
};
