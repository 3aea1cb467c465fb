/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Which transport leads to a destination. */
#ifndef RIVET_CHOICE_H
#define RIVET_CHOICE_H

#include "qp/segment.h"

const struct rivet_transport *rivet_choose_roce(const struct rivet_port *port,
						const struct rivet_av *av,
						u64 *peer_net);
struct rivet_port *rivet_roce_peer_port(const struct rivet_port *port, const struct rivet_av *av);

#endif
