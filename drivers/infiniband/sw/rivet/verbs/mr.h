/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A memory region, as the RDMA core sees it. */
#ifndef RIVET_MR_H
#define RIVET_MR_H

#include "objects/memory/backing.h"
#include "objects/memory/mw_frmr.h"

/*
 * The RDMA core serialises the verbs that change it. @fast begins with a struct
 * rivet_region, so @region is valid for every kind of region.
 */
struct rivet_mr {
	union {
		struct rivet_region region;
		struct rivet_frmr fast;
	};
	struct rivet_backing backing;
	struct ib_mr ibmr;
};

static inline struct rivet_mr *to_rivet_mr(struct ib_mr *ibmr)
{
	return container_of(ibmr, struct rivet_mr, ibmr);
}

struct rivet_mr *rivet_mr_alloc(struct ib_pd *ibpd, u64 iova, u64 length, int access);
struct ib_mr *rivet_mr_finish(struct rivet_mr *mr, int err);

#endif
