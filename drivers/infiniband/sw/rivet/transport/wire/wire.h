/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The transport to any RoCEv2 peer: UDP packets, through the kernel's IP stack. */
#ifndef RIVET_WIRE_H
#define RIVET_WIRE_H

#include "qp/segment.h"

extern const struct rivet_transport rivet_wire;

/* sockets.c */
struct rivet_sockets *rivet_sockets_get(struct net_device *ndev);
void rivet_sockets_follow_vrf(struct net_device *vrf, bool exists);
void rivet_sockets_put(struct rivet_sockets *sockets);
int rivet_wire_add_gid(struct rivet_gid *gid);
void rivet_wire_remove_gid(struct rivet_gid *gid);

/* wire.c */
int rivet_wire_init(void);
void rivet_wire_exit(void);

#endif
