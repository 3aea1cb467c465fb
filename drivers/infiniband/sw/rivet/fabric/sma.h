/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The attributes of subnet management (IBA volume 1, 14.2.5). */
#ifndef RIVET_SMP_H
#define RIVET_SMP_H

#include "fabric/subnet.h"

#define RIVET_SMP_INVALID IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE

/* Where an SMP has come from. */
struct rivet_smp_origin {
	u16 lid;
	u8 port;			/* the port on which it arrived */
	bool trusted;			/* the RDMA core has waived the M_Key check */
};

/**
 * struct rivet_smp_call - a Get or a Set, under the subnet's lock
 * @node: the node whose agent it is for
 * @arrival: the port on which it arrived
 * @modifier: the attribute modifier
 * @set: the new value, which is untrusted; NULL for a Get
 * @data: a zeroed buffer, which receives the attribute's value after any Set
 * @knows_mkey: whether the response may reveal the M_Key
 */
struct rivet_smp_call {
	struct rivet_node *node;
	u8 arrival;
	u32 modifier;
	const void *set;
	void *data;
	bool knows_mkey;
};

/* Returns the switch's port @number, or NULL. An adapter ignores @number. */
static inline struct rivet_link_end *rivet_smp_end(const struct rivet_smp_call *call, u32 number)
{
	struct rivet_node *node = call->node;

	return node->sw && number ? rivet_node_port(node, number) : &node->end;
}

int rivet_sma_respond(struct rivet_node *node, const struct rivet_smp_origin *origin,
		      const struct ib_smp *request, struct ib_smp *reply);

/* Each returns the MAD's status. A Set that fails changes nothing. */
u16 rivet_smp_port_info(const struct rivet_smp_call *call);
u16 rivet_smp_guids(const struct rivet_smp_call *call);
u16 rivet_smp_pkeys(const struct rivet_smp_call *call);
u16 rivet_smp_sl_to_vl(const struct rivet_smp_call *call);
u16 rivet_smp_vl_arbitration(const struct rivet_smp_call *call);

/* For a switch alone. */
u16 rivet_smp_switch_info(const struct rivet_smp_call *call);
u16 rivet_smp_unicast(const struct rivet_smp_call *call);
u16 rivet_smp_multicast(const struct rivet_smp_call *call);

#endif
