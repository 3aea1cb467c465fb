// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The generic netlink family, and the registry of its clients. It finds the client and the
 * device that a request names, checks the sender's privileges, and continues a dump from
 * one device to the next.
 */
#include <linux/module.h>
#include <linux/rwsem.h>
#include <net/genetlink.h>

#include "manage/device.h"
#include "manage/netlink/clients.h"

/* The bytes that a message needs in addition to its client's attributes. */
#define RIVET_NL_OVERHEAD 256

/**
 * struct client - the place of one client number
 * @lock: guards @ops and @count, and is held for reading while an operation runs
 * @key: the lockdep class of @lock
 * @ops: the table of operations, or NULL while the number is free
 * @count: the number of entries in @ops
 *
 * Each client has a lock of its own, because rivet's operations make and delete devices. That
 * calls the callbacks of other modules, which may add or remove their own netlink clients.
 */
struct client {
	struct rw_semaphore lock;
	struct lock_class_key key;
	const struct rivet_nl_op *ops;
	u32 count;
};

static struct client clients[RIVET_NL_CLIENT_LIMIT];

/*
 * Where a dump resumes, kept in netlink_callback.ctx. It holds no pointers, so a client or
 * a device can safely be removed between two calls of the dump.
 */
struct position {
	unsigned long device;
	unsigned long cursor;
	bool done;
};

static_assert(sizeof(struct position) <= sizeof_field(struct netlink_callback, ctx));

static const struct nla_policy request_policy[RIVET_NL_A_DATA + 1] = {
	[RIVET_NL_A_CLIENT] = { .type = NLA_U32 },
	[RIVET_NL_A_OP] = { .type = NLA_U32 },
	[RIVET_NL_A_DEVICE] = { .type = NLA_NUL_STRING, .len = IB_DEVICE_NAME_MAX - 1 },
	[RIVET_NL_A_DATA] = { .type = NLA_NESTED },
};

static struct genl_family family;

/**
 * rivet_nl_add_client() - register a client's table of operations
 * @client: its number, below RIVET_NL_CLIENT_LIMIT
 * @ops: indexed by operation; in use until the client is removed
 * @count: the number of entries in @ops
 *
 * Return: 0, -EEXIST if the number is taken, or -EINVAL.
 */
int rivet_nl_add_client(u32 client, const struct rivet_nl_op *ops, u32 count)
{
	int err = -EEXIST;

	if (!client || client >= RIVET_NL_CLIENT_LIMIT || !ops || !count)
		return -EINVAL;

	down_write(&clients[client].lock);
	if (!clients[client].ops) {
		clients[client].ops = ops;
		clients[client].count = count;
		err = 0;
	}
	up_write(&clients[client].lock);
	return err;
}
EXPORT_SYMBOL_GPL(rivet_nl_add_client);

/**
 * rivet_nl_remove_client() - unregister a client
 * @client: its number
 *
 * Waits for the calls that are running. A dump that is under way ends in -ENOENT.
 *
 * Return: 0, or -ENOENT if there is no such client.
 */
int rivet_nl_remove_client(u32 client)
{
	int err;

	if (client >= RIVET_NL_CLIENT_LIMIT)
		return -ENOENT;

	down_write(&clients[client].lock);
	err = clients[client].ops ? 0 : -ENOENT;
	clients[client].ops = NULL;
	up_write(&clients[client].lock);
	return err;
}
EXPORT_SYMBOL_GPL(rivet_nl_remove_client);

/*
 * Starts a record of a dump. Returns 0 or -EMSGSIZE, and in both cases the caller must go
 * on to call rivet_nl_end_record().
 */
int rivet_nl_begin_record(struct rivet_nl_dump *dump)
{
	struct sk_buff *skb = dump->skb;
	char name[IB_DEVICE_NAME_MAX];

	/* Copy the name, since a concurrent rename could change its length while it is put. */
	strscpy(name, dump->ibdev->name, sizeof(name));

	dump->header = genlmsg_put(skb, NETLINK_CB(dump->cb->skb).portid,
				   dump->cb->nlh->nlmsg_seq, &family, NLM_F_MULTI,
				   RIVET_NL_CMD_DUMP);
	if (!dump->header ||
	    nla_put_u32(skb, RIVET_NL_A_CLIENT, dump->client) ||
	    nla_put_u32(skb, RIVET_NL_A_OP, dump->op) ||
	    nla_put_string(skb, RIVET_NL_A_DEVICE, name))
		return -EMSGSIZE;

	dump->data = nla_nest_start(skb, RIVET_NL_A_DATA);
	return dump->data ? 0 : -EMSGSIZE;
}
EXPORT_SYMBOL_GPL(rivet_nl_begin_record);

/* Finishes the record if @err is 0, and otherwise removes it from the buffer. Returns @err. */
int rivet_nl_end_record(struct rivet_nl_dump *dump, int err)
{
	if (err) {
		genlmsg_cancel(dump->skb, dump->header);
		return err;
	}
	nla_nest_end(dump->skb, dump->data);
	genlmsg_end(dump->skb, dump->header);
	return 0;
}
EXPORT_SYMBOL_GPL(rivet_nl_end_record);

/* Adds a name and a value to the list whose nest is open in @skb. Returns 0 or -EMSGSIZE. */
int rivet_nl_put_entry(struct sk_buff *skb, const char *name, u64 value)
{
	struct nlattr *entry = nla_nest_start(skb, RIVET_LIST_A_ENTRY);

	if (!entry || nla_put_string(skb, RIVET_ENTRY_A_NAME, name) ||
	    rivet_nl_put_u64(skb, RIVET_ENTRY_A_VALUE, value))
		return -EMSGSIZE;
	nla_nest_end(skb, entry);
	return 0;
}
EXPORT_SYMBOL_GPL(rivet_nl_put_entry);

/* Returns the operation that a request names. Its client stays until put_op() is called. */
static const struct rivet_nl_op *get_op(struct nlattr **attrs, struct netlink_ext_ack *extack)
{
	struct client *client;
	u32 number, op;
	int err;

	if (!attrs[RIVET_NL_A_CLIENT] || !attrs[RIVET_NL_A_OP]) {
		NL_SET_ERR_MSG(extack, "A request must name a client and an operation");
		return ERR_PTR(-EINVAL);
	}
	number = nla_get_u32(attrs[RIVET_NL_A_CLIENT]);
	op = nla_get_u32(attrs[RIVET_NL_A_OP]);

	if (number == RIVET_NL_FAULTS && !IS_ENABLED(CONFIG_RDMA_RIVET_FAULT)) {
		NL_SET_ERR_MSG(extack,
			       "The module was built without fault injection (CONFIG_RDMA_RIVET_FAULT=n)");
		return ERR_PTR(-ENOPKG);
	}
	if (number == RIVET_NL_FABRICS && !IS_ENABLED(CONFIG_RDMA_RIVET_FABRIC)) {
		NL_SET_ERR_MSG(extack,
			       "The module was built without the fabric (CONFIG_RDMA_RIVET_FABRIC=n)");
		return ERR_PTR(-ENOPKG);
	}

	/* Number 0 is never taken, so it stands in for those that are too high. */
	client = &clients[number < RIVET_NL_CLIENT_LIMIT ? number : 0];
	down_read(&client->lock);
	if (!client->ops) {
		NL_SET_ERR_MSG_ATTR(extack, attrs[RIVET_NL_A_CLIENT], "No such client");
		err = -ENOENT;
	} else if (op >= client->count) {
		NL_SET_ERR_MSG_ATTR(extack, attrs[RIVET_NL_A_OP],
				    "The client has no such operation");
		err = -EOPNOTSUPP;
	} else {
		return &client->ops[op];
	}
	up_read(&client->lock);
	return ERR_PTR(err);
}

static void put_op(struct nlattr **attrs)
{
	up_read(&clients[nla_get_u32(attrs[RIVET_NL_A_CLIENT])].lock);
}

/*
 * Returns the rivet device called @name with a reference, or NULL. A device that @net may
 * not access is treated as if it did not exist.
 */
static struct ib_device *get_named(struct nlattr *name, const struct net *net,
				   struct netlink_ext_ack *extack)
{
	struct ib_device *ibdev;
	unsigned long index = 0;

	while ((ibdev = rivet_device_get_from(index))) {
		if (!strncmp(nla_data(name), ibdev->name, sizeof(ibdev->name)) &&
		    rivet_device_is_visible(ibdev, net))
			return ibdev;
		index = ibdev->index + 1;
		ib_device_put(ibdev);
	}
	NL_SET_ERR_MSG_ATTR(extack, name, "No rivet device has that name");
	return NULL;
}

static int dump_named(const struct rivet_nl_op *op, struct rivet_nl_dump *dump,
		      struct nlattr *name)
{
	int err;

	dump->ibdev = get_named(name, dump->net, dump->cb->extack);
	if (!dump->ibdev)
		return -ENODEV;
	err = op->dump(dump);
	ib_device_put(dump->ibdev);
	return err;
}

static int dump_all(const struct rivet_nl_op *op, struct rivet_nl_dump *dump,
		    struct position *at)
{
	int err = 0;

	while ((dump->ibdev = rivet_device_get_from(at->device))) {
		if (dump->ibdev->index != at->device)
			dump->cursor = 0;
		at->device = dump->ibdev->index;

		if (rivet_device_is_visible(dump->ibdev, dump->net))
			err = op->dump(dump);
		ib_device_put(dump->ibdev);
		if (err)
			break;
		at->device++;
		dump->cursor = 0;
	}
	return err;
}

static int run_dump(const struct rivet_nl_op *op, struct sk_buff *skb, struct netlink_callback *cb,
		    struct nlattr **attrs)
{
	struct position *at = (struct position *)cb->ctx;
	struct rivet_nl_dump dump = {
		.skb = skb,
		.net = sock_net(cb->skb->sk),
		.cursor = at->cursor,
		.cb = cb,
	};
	int err;

	if (!op->dump) {
		NL_SET_ERR_MSG(cb->extack, "That operation is not a dump");
		return -EOPNOTSUPP;
	}
	if (op->privileged && !netlink_capable(cb->skb, CAP_NET_ADMIN)) {
		NL_SET_ERR_MSG(cb->extack, "That dump needs CAP_NET_ADMIN");
		return -EPERM;
	}
	if (attrs[RIVET_NL_A_DATA]) {
		NL_SET_ERR_MSG(cb->extack, "A dump takes no data");
		return -EINVAL;
	}

	dump.client = nla_get_u32(attrs[RIVET_NL_A_CLIENT]);
	dump.op = nla_get_u32(attrs[RIVET_NL_A_OP]);
	if (attrs[RIVET_NL_A_DEVICE])
		err = dump_named(op, &dump, attrs[RIVET_NL_A_DEVICE]);
	else
		err = dump_all(op, &dump, at);
	at->cursor = dump.cursor;
	at->done = !err;
	return err;
}

/*
 * Parses a dump's request anew. Generic netlink has parsed it already, but where it keeps
 * the result depends on the kernel's version.
 */
static int parse_again(struct netlink_callback *cb, struct nlattr **attrs)
{
	return genlmsg_parse(cb->nlh, &family, attrs, RIVET_NL_A_DATA,
			     request_policy, cb->extack);
}

static int rivet_nl_dumpit(struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct position *at = (struct position *)cb->ctx;
	struct nlattr *attrs[RIVET_NL_A_DATA + 1];
	const struct rivet_nl_op *op;
	int err;

	if (at->done)
		return 0;
	err = parse_again(cb, attrs);
	if (err)
		return err;

	op = get_op(attrs, cb->extack);
	if (IS_ERR(op))
		return PTR_ERR(op);
	err = run_dump(op, skb, cb, attrs);
	put_op(attrs);
	return err == -EMSGSIZE && skb->len ? skb->len : err;
}

/*
 * Only sizes the dump's buffers. Older kernels have no extended ack at this point, so
 * errors are left for the first call of rivet_nl_dumpit() to report.
 */
static int rivet_nl_start(struct netlink_callback *cb)
{
	struct nlattr *attrs[RIVET_NL_A_DATA + 1];
	const struct rivet_nl_op *op;

	if (parse_again(cb, attrs))
		return 0;

	op = get_op(attrs, NULL);
	if (IS_ERR(op))
		return 0;
	if (op->max_record)
		cb->min_dump_alloc = op->max_record + RIVET_NL_OVERHEAD;
	put_op(attrs);
	return 0;
}

static int call_op(const struct rivet_nl_op *op, struct ib_device *ibdev, struct nlattr **data,
		   struct genl_info *info)
{
	int fd;

	if (op->create)
		return op->create(nla_data(info->attrs[RIVET_NL_A_DEVICE]), genl_info_net(info),
				  data, info->extack);
	if (op->change)
		return op->change(ibdev, data, info->extack);

	fd = op->open(ibdev, data, info->extack);
	if (fd >= 0)
		nl_set_extack_cookie_u64(info->extack, fd);
	return min(fd, 0);
}

/* @ibdev is NULL for an operation that creates the device, or needs none. */
static int run_change(const struct rivet_nl_op *op, struct ib_device *ibdev,
		      struct genl_info *info)
{
	struct nlattr *nest = info->attrs[RIVET_NL_A_DATA];
	struct nlattr **data;
	int err = 0;

	data = kcalloc(op->max_attr + 1, sizeof(*data), GFP_KERNEL);
	if (!data)
		return -ENOMEM;
	if (nest)
		err = nla_parse_nested(data, op->max_attr, nest, op->policy,
				       info->extack);
	if (!err)
		err = call_op(op, ibdev, data, info);
	kfree(data);
	return err;
}

static int find_and_change(const struct rivet_nl_op *op, struct genl_info *info)
{
	struct nlattr *name = info->attrs[RIVET_NL_A_DEVICE];
	struct ib_device *ibdev;
	int err;

	if (info->genlhdr->cmd == RIVET_NL_CMD_OPEN) {
		if (!op->open) {
			GENL_SET_ERR_MSG(info, "That operation opens nothing");
			return -EOPNOTSUPP;
		}
	} else if (!op->change && !op->create) {
		GENL_SET_ERR_MSG(info, "That operation is not a change");
		return -EOPNOTSUPP;
	} else if (!name) {
		GENL_SET_ERR_MSG(info, "A change must name a device");
		return -EINVAL;
	}
	if (op->create || !name)
		return run_change(op, NULL, info);

	ibdev = get_named(name, genl_info_net(info), info->extack);
	if (!ibdev)
		return -ENODEV;
	err = run_change(op, ibdev, info);
	ib_device_put(ibdev);
	return err;
}

static int rivet_nl_doit(struct sk_buff *skb, struct genl_info *info)
{
	bool opens = info->genlhdr->cmd == RIVET_NL_CMD_OPEN;
	const struct rivet_nl_op *op;
	int err;

	/* GENL_ADMIN_PERM makes the same check, but gives no reason. */
	if ((!opens || info->attrs[RIVET_NL_A_DEVICE]) && !netlink_capable(skb, CAP_NET_ADMIN)) {
		if (opens)
			GENL_SET_ERR_MSG(info, "Watching a device needs CAP_NET_ADMIN");
		else
			GENL_SET_ERR_MSG(info, "Changes need CAP_NET_ADMIN");
		return -EPERM;
	}

	op = get_op(info->attrs, info->extack);
	if (IS_ERR(op))
		return PTR_ERR(op);
	err = find_and_change(op, info);
	put_op(info->attrs);
	return err;
}

static int refuse_plain_dump(struct sk_buff *skb, struct genl_info *info)
{
	GENL_SET_ERR_MSG(info, "A dump needs NLM_F_DUMP");
	return -EINVAL;
}

static const struct genl_ops family_ops[] = {
	{
		.cmd = RIVET_NL_CMD_DUMP,
		.start = rivet_nl_start,
		.dumpit = rivet_nl_dumpit,
		.doit = refuse_plain_dump,
	},
	{
		.cmd = RIVET_NL_CMD_CHANGE,
		.doit = rivet_nl_doit,
	},
	{
		.cmd = RIVET_NL_CMD_OPEN,
		.doit = rivet_nl_doit,
	},
};

static struct genl_family family __ro_after_init = {
	.name = RIVET_NL_FAMILY,
	.version = RIVET_NL_VERSION,
	.module = THIS_MODULE,
	.netnsok = true,
	.parallel_ops = true,
	.policy = request_policy,
	.maxattr = RIVET_NL_A_DATA,
	.ops = family_ops,
	.n_ops = ARRAY_SIZE(family_ops),
};

/* Must precede the adding of the first client. */
void __init rivet_nl_init(void)
{
	struct client *client;

	for (client = clients; client < clients + RIVET_NL_CLIENT_LIMIT; client++) {
		init_rwsem(&client->lock);
		lockdep_set_class(&client->lock, &client->key);
	}
}

/* Opens the family to requests. */
int __init rivet_nl_register(void)
{
	return genl_register_family(&family);
}

void rivet_nl_unregister(void)
{
	genl_unregister_family(&family);
}
