/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Address vectors. A UD request carries its vector, as on hardware, so the data
 * path never looks an address handle up. A forged vector reaches nothing that
 * a real address handle could not.
 */
#ifndef RIVET_AV_H
#define RIVET_AV_H

#include <rdma/ib_verbs.h>
#include <rdma/rivet-abi.h>

#define RIVET_MAX_SL 15

struct rivet_nets;
struct rivet_port;

struct rivet_ah {
	struct ib_ah ibah;
	struct rivet_av av;	/* constant */
};

static inline struct rivet_ah *to_rivet_ah(struct ib_ah *ibah)
{
	return container_of(ibah, struct rivet_ah, ibah);
}

/* On InfiniBand, whether packets have a GRH. */
static inline bool rivet_av_is_global(const struct rivet_av *av)
{
	return av->path & RIVET_AV_GLOBAL;
}

int rivet_av_from_attr(struct rivet_av *av, const struct rivet_port *port,
		       const struct rdma_ah_attr *attr, u32 pd_id);
bool rivet_av_is_within(const struct rivet_av *av, const struct rivet_port *port,
			const struct rivet_nets *nets);
void rivet_av_to_attr(const struct rivet_av *av, const struct rivet_port *port,
		      struct rdma_ah_attr *attr);

#endif
