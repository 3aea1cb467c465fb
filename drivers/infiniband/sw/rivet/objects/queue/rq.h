/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The receive queue of a QP or an SRQ. */
#ifndef RIVET_RQ_H
#define RIVET_RQ_H

#include "objects/memory/region.h"
#include "objects/queue/slots.h"

/*
 * The QP's responder lock, or the SRQ's lock, serialises taking receives. A separate lock of the
 * QP or SRQ serialises a kernel consumer's posts. @max_sge is constant.
 */
struct rivet_rq {
	struct rivet_ring ring;
	struct rivet_slots slots;
	u32 max_sge;
};

/* A private copy of a receive request. */
struct rivet_recv {
	u64 wr_id;
	u64 length;
	struct rvt_wqe_sge *sge;	/* room for the queue's max_sge */
};

size_t rivet_rq_plan(struct rivet_ring_info *info, size_t offset, u32 depth,
		     u32 max_sge);
void rivet_rq_init(struct rivet_rq *rq, void *base,
		   const struct rivet_ring_info *info, u32 max_sge);
int rivet_rq_take(struct rivet_rq *rq, struct rivet_recv *recv, u32 least);
int rivet_rq_post(struct rivet_rq *rq, const struct ib_recv_wr *wr,
		  const struct ib_recv_wr **bad_wr);

#endif
