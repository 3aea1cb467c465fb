/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The family, and the clients that are part of this module. */
#ifndef RIVET_CLIENTS_H
#define RIVET_CLIENTS_H

#include <rdma/rivet_nl.h>

/* Returns true if there is no room. */
static inline bool rivet_nl_put_nonzero(struct sk_buff *skb, int type, u32 value)
{
	return value && nla_put_u32(skb, type, value);
}

int rivet_nl_init(void);
void rivet_nl_exit(void);

int rivet_nl_add_connections(void);
int rivet_nl_add_counters(void);
int rivet_nl_add_devices(void);
int rivet_nl_add_fabrics(void);
int rivet_nl_add_faults(void);
int rivet_nl_add_units(void);

#endif
