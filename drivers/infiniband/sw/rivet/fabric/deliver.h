/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The transport of InfiniBand adapters. */
#ifndef RIVET_FABRIC_H
#define RIVET_FABRIC_H

#include "fabric/subnet.h"
#include "qp/segment.h"

/* deliver.c */
const struct rivet_transport *rivet_choose_fabric(const struct rivet_port *port,
						  const struct rivet_av *av, u64 *peer_net);

/* receive.c */
enum rivet_reason rivet_fabric_check_sender(const struct rivet_qp *qp,
					    const struct rivet_segment *seg);
void rivet_fabric_describe_datagram(const struct rivet_qp *qp, const struct rivet_gid *dest,
				    const struct rivet_segment *seg, struct ib_wc *wc,
				    union rdma_network_hdr *grh);

/* datagrams.c */
void rivet_fabric_post(struct rivet_node *from, struct rivet_link_end *out,
		       const struct rivet_firmware_mad *packet);

#endif
