/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The kernel API through which another module adds a client to rivet's generic netlink
 * family. A client is a numbered table of operations, each of which dumps records or
 * makes a change.
 */
#ifndef RDMA_RIVET_NL_H
#define RDMA_RIVET_NL_H

#include <net/netlink.h>
#include <rdma/rivet-netlink.h>

struct ib_device;

/**
 * struct rivet_nl_dump - one call of a dump, for one device
 * @skb: where a record's attributes go
 * @net: the reader's namespace. The current task is the reader.
 * @ibdev: a rivet device that the reader may see, held for the call
 * @cursor: The client's place among the device's records. It starts at 0, and
 *	is all that is kept between calls.
 */
struct rivet_nl_dump {
	struct sk_buff *skb;
	struct net *net;
	struct ib_device *ibdev;
	unsigned long cursor;

	/* private: */
	struct netlink_callback *cb;
	u32 client;
	u32 op;
	void *header;
	struct nlattr *data;
};

/**
 * struct rivet_nl_op - a client's operation; its callbacks may sleep and run in parallel
 * @dump: Writes one device's records, starting at the dump's cursor. Returns 0
 *	after the last record, -EMSGSIZE to be called again with an empty buffer,
 *	or another negative errno.
 * @max_record: a record's size in bytes, if that can exceed 3 KiB
 * @change: Gets the request's data, checked against @policy, once the caller
 *	has proved CAP_NET_ADMIN. Returns 0 or an errno.
 * @policy: validates the data for @change, @create or @open
 * @max_attr: the highest type in @policy
 * @privileged: set if @dump needs CAP_NET_ADMIN, as every change does
 * @create: replaces @change in an operation that makes the device that the request names
 * @open: Replaces @change, and returns a new descriptor for the current task or an errno. It
 *	gets a device only if the request names one, and its sender has CAP_NET_ADMIN.
 */
struct rivet_nl_op {
	int (*dump)(struct rivet_nl_dump *dump);
	unsigned int max_record;

	int (*change)(struct ib_device *ibdev, struct nlattr **data,
		      struct netlink_ext_ack *extack);
	const struct nla_policy *policy;
	unsigned int max_attr;
	bool privileged;

	int (*create)(const char *name, struct net *net, struct nlattr **data,
		      struct netlink_ext_ack *extack);
	int (*open)(struct ib_device *ibdev, struct nlattr **data,
		    struct netlink_ext_ack *extack);
};

int rivet_nl_add_client(u32 client, const struct rivet_nl_op *ops, u32 count);
int rivet_nl_remove_client(u32 client);

int rivet_nl_begin_record(struct rivet_nl_dump *dump);
int rivet_nl_end_record(struct rivet_nl_dump *dump, int err);
int rivet_nl_put_entry(struct sk_buff *skb, const char *name, u64 value);

static inline int rivet_nl_put_u64(struct sk_buff *skb, int type, u64 value)
{
	return nla_put_u64_64bit(skb, type, value, RIVET_NL_A_PAD);
}

#endif
