// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The netlink client that dumps the totals of each port's counters. */
#include "manage/device.h"
#include "manage/netlink/clients.h"

static int put_port(struct sk_buff *skb, struct rivet_port_counters *port)
{
	struct rivet_counts counts;
	struct nlattr *list;
	int i;

	if (nla_put_u32(skb, RIVET_COUNTERS_A_PORT, RIVET_PORT_NUM))
		return -EMSGSIZE;
	list = nla_nest_start(skb, RIVET_COUNTERS_A_VALUES);
	if (!list)
		return -EMSGSIZE;

	rivet_counts_total(&counts, port);
	for (i = 0; i < RIVET_COUNTERS; i++)
		if (rivet_counter_is_on(port, i) &&
		    rivet_nl_put_entry(skb, rivet_counter_descs[i].name, counts.value[i]))
			return -EMSGSIZE;
	nla_nest_end(skb, list);
	return 0;
}

static int dump_counters(struct rivet_nl_dump *dump)
{
	struct rivet_port *port = &to_rivet_device(dump->ibdev)->port;

	return rivet_nl_end_record(dump, rivet_nl_begin_record(dump) ?:
					 put_port(dump->skb, &port->counters));
}

static const struct rivet_nl_op ops[] = {
	[RIVET_COUNTERS_OP_LIST] = { .dump = dump_counters },
};

int rivet_nl_add_counters(void)
{
	return rivet_nl_add_client(RIVET_NL_COUNTERS, ops, ARRAY_SIZE(ops));
}
