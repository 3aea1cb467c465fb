// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Address handles. */
#include "rivet.h"

struct ibv_ah *rivet_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct rivet_ah *ah = calloc(1, sizeof(*ah));
	struct {
		struct ib_uverbs_create_ah_resp core;
		struct rivet_create_ah_resp driver;
	} resp = {};
	int err;

	if (!ah)
		return NULL;

	err = ibv_cmd_create_ah(pd, &ah->ibv, attr, &resp.core, sizeof(resp));
	if (err)
		return rivet_fail(ah, err);

	ah->av = resp.driver.av;
	return &ah->ibv;
}

int rivet_destroy_ah(struct ibv_ah *ah)
{
	int err = ibv_cmd_destroy_ah(ah);

	if (!err)
		free(ah);
	return err;
}
