// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The netlink attributes that put a device into a cluster, and that set its host's link. */
#include "manage/device.h"
#include "manage/netlink/clients.h"

const struct nla_policy rivet_nl_host_policy[RIVET_HOST_A_NUMBER + 1] = {
	[RIVET_HOST_A_CLUSTER] = NLA_POLICY_MIN(NLA_U64, 1),
	[RIVET_HOST_A_NUMBER] = NLA_POLICY_RANGE(NLA_U32, 1, RIVET_MAX_HOSTS),
};

static const struct nla_policy link_policy[RIVET_HOST_A_RATE + 1] = {
	[RIVET_HOST_A_CUT_FROM] = { .type = NLA_U64 },
	[RIVET_HOST_A_DELAY_NS] = { .type = NLA_U64 },
	[RIVET_HOST_A_LOSS] = { .type = NLA_U32 },
	[RIVET_HOST_A_RATE] = NLA_POLICY_MIN(NLA_U64, BITS_PER_BYTE),
};

static DEFINE_MUTEX(links_lock);	/* serialises changes to any port's link */

/* Fills in the cluster and the host of @spec. @nest may be NULL. */
int rivet_nl_read_host(const struct nlattr *nest, struct rivet_device_spec *spec,
		       struct netlink_ext_ack *extack)
{
	struct nlattr *data[ARRAY_SIZE(rivet_nl_host_policy)];
	int err;

	if (!nest)
		return 0;
	err = nla_parse_nested(data, RIVET_HOST_A_NUMBER, nest, rivet_nl_host_policy, extack);
	if (err)
		return err;
	if (!data[RIVET_HOST_A_CLUSTER])
		return rivet_nl_refuse(extack, nest, "A host must name its cluster");

	spec->cluster = nla_get_u64(data[RIVET_HOST_A_CLUSTER]);
	spec->host = rivet_nl_number_or(data[RIVET_HOST_A_NUMBER], 0);
	return 0;
}

/* Reads the settings of @port's link into @link, and changes nothing yet. */
int rivet_nl_read_link(const struct nlattr *nest, const struct rivet_port *port,
		       struct rivet_host_link *link, struct netlink_ext_ack *extack)
{
	struct nlattr *data[ARRAY_SIZE(link_policy)];
	int err = nla_parse_nested(data, RIVET_HOST_A_RATE, nest, link_policy, extack);

	if (err)
		return err;
	if (!port->host.number)
		return rivet_nl_refuse(extack, nest, "The device belongs to no host of a cluster");

	link->cut_from = rivet_nl_number_or(data[RIVET_HOST_A_CUT_FROM], 0);
	link->delay_ns = rivet_nl_number_or(data[RIVET_HOST_A_DELAY_NS], 0);
	link->loss = rivet_nl_number_or(data[RIVET_HOST_A_LOSS], 0);
	link->bits_per_second = rivet_nl_number_or(data[RIVET_HOST_A_RATE], 0);
	if (link->delay_ns > RIVET_MAX_LINK_DELAY_NS)
		return rivet_nl_refuse(extack, nest, "The longest delay of a link is 1 s");
	if (link->loss > RIVET_FAULT_CERTAIN)
		return rivet_nl_refuse(extack, nest, "A probability is at most 1");
	return 0;
}

/* Once this has returned, no segment is delivered by the old settings. */
void rivet_nl_set_link(struct rivet_port *port, const struct rivet_host_link *new)
{
	struct rivet_host_link *link = &port->link;
	bool retimed;

	mutex_lock(&links_lock);
	retimed = link->delay_ns != new->delay_ns || link->bits_per_second != new->bits_per_second;
	WRITE_ONCE(link->cut_from, new->cut_from);
	WRITE_ONCE(link->delay_ns, new->delay_ns);
	WRITE_ONCE(link->loss, new->loss);
	WRITE_ONCE(link->bits_per_second, new->bits_per_second);
	WRITE_ONCE(link->impaired,
		   new->cut_from || new->delay_ns || new->loss || new->bits_per_second);
	rivet_wait_sections();

	/* Only now can no section book at the old rate. The held segments then book again. */
	if (retimed) {
		atomic64_set(&link->sending_until, 0);
		atomic64_set(&link->receiving_until, 0);
		WRITE_ONCE(link->changes, link->changes + 1);
	}
	mutex_unlock(&links_lock);
}

int rivet_nl_put_host(struct sk_buff *skb, int type, const struct rivet_port *port)
{
	const struct rivet_host_link *link = &port->link;
	struct nlattr *nest;

	if (!port->host.cluster)
		return 0;

	nest = nla_nest_start(skb, type);
	if (!nest || rivet_nl_put_u64(skb, RIVET_HOST_A_CLUSTER, port->host.cluster) ||
	    rivet_nl_put_nonzero(skb, RIVET_HOST_A_NUMBER, port->host.number) ||
	    rivet_nl_put_nonzero_u64(skb, RIVET_HOST_A_CUT_FROM, READ_ONCE(link->cut_from)) ||
	    rivet_nl_put_nonzero_u64(skb, RIVET_HOST_A_DELAY_NS, READ_ONCE(link->delay_ns)) ||
	    rivet_nl_put_nonzero(skb, RIVET_HOST_A_LOSS, READ_ONCE(link->loss)) ||
	    rivet_nl_put_nonzero_u64(skb, RIVET_HOST_A_RATE, READ_ONCE(link->bits_per_second)))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}
