// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Converts a model to and from netlink attributes, for the devices and fabrics clients. */
#include "manage/device.h"
#include "manage/netlink/clients.h"

/* A row for each limit, in the order of the members of struct rivet_limits. */
static const struct rivet_limit_row {
	const char *name;
	u32 own;
	u32 least;
	u32 most;
} rows[] = {
#define RIVET_LIMIT(name, ...) { #name, __VA_ARGS__ }
#include <rdma/rivet-limits.h>
#undef RIVET_LIMIT
};

#define MOST(name) (rows[offsetof(struct rivet_limits, name) / sizeof(u32)].most)

static const struct nla_policy entry_policy[RIVET_ENTRY_A_VALUE + 1] = {
	[RIVET_ENTRY_A_NAME] = { .type = NLA_NUL_STRING },
	[RIVET_ENTRY_A_VALUE] = { .type = NLA_U64 },
};

static const struct nla_policy list_policy[RIVET_LIST_A_ENTRY + 1] = {
	[RIVET_LIST_A_ENTRY] = NLA_POLICY_NESTED(entry_policy),
};

const struct nla_policy rivet_nl_model_policy[RIVET_MODEL_A_LIMITS + 1] = {
	[RIVET_MODEL_A_NAME] = { .type = NLA_NUL_STRING, .len = RIVET_MAX_MODEL_NAME },
	[RIVET_MODEL_A_CHANGED] = { .type = NLA_FLAG },
	[RIVET_MODEL_A_LIMITS] = NLA_POLICY_NESTED(list_policy),
};

static u32 *value_in(struct rivet_limits *limits, const struct rivet_limit_row *row)
{
	/* These constants size arrays and rings, so no model may go beyond them. */
	BUILD_BUG_ON(MOST(max_qp) != RIVET_MAX_QP || MOST(max_cqe) != RIVET_MAX_CQE ||
		     MOST(max_qp_wr) != RIVET_MAX_WR || MOST(max_srq_wr) != RIVET_MAX_WR ||
		     MOST(max_sge) != RIVET_MAX_SGE || MOST(max_srq_sge) != RIVET_MAX_SGE ||
		     MOST(max_inline_data) != RIVET_MAX_INLINE ||
		     MOST(max_qp_rd_atom) != RIVET_MAX_RD_ATOMIC ||
		     MOST(max_qp_init_rd_atom) != RIVET_MAX_RD_ATOMIC ||
		     MOST(max_msg_sz) != RIVET_MAX_MESSAGE ||
		     MOST(ack_delay) != RIVET_MAX_ACK_DELAY);

	return (u32 *)limits + (row - rows);
}

static const struct rivet_limit_row *find_row(const struct nlattr *name)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(rows); i++)
		if (!nla_strcmp(name, rows[i].name))
			return &rows[i];
	return NULL;
}

static int read_entry(const struct nlattr *entry, struct rivet_limits *limits,
		      struct netlink_ext_ack *extack)
{
	const struct nlattr *name = nla_find_nested(entry, RIVET_ENTRY_A_NAME);
	const struct nlattr *given = nla_find_nested(entry, RIVET_ENTRY_A_VALUE);
	const struct rivet_limit_row *row;
	u64 value;

	if (!name || !given) {
		NL_SET_ERR_MSG_ATTR(extack, entry, "A limit needs a name and a value");
		return -EINVAL;
	}
	row = find_row(name);
	if (!row) {
		NL_SET_ERR_MSG_ATTR(extack, name, "This module has no limit of that name");
		return -EINVAL;
	}
	value = nla_get_u64(given);
	if (value < row->least || value > row->most) {
		NL_SET_ERR_MSG_ATTR(extack, given, "A limit is out of its range");
		return -ERANGE;
	}
	/*
	 * libibverbs takes EPROTONOSUPPORT and ENOTTY to mean that the kernel lacks the
	 * ioctl interface. The provider takes ESHUTDOWN to mean that an SRQ has been
	 * resized.
	 */
	if (strstr(row->name, "_errno") &&
	    (value == EPROTONOSUPPORT || value == ENOTTY || value == ESHUTDOWN)) {
		NL_SET_ERR_MSG_ATTR(extack, given, "No driver may return that errno");
		return -EINVAL;
	}
	*value_in(limits, row) = value;
	return 0;
}

/*
 * Reads a model from @nest, which has been validated against rivet_nl_model_policy. Limits
 * that it leaves out keep rivet's own values, as all do if @nest is NULL.
 */
int rivet_nl_read_model(const struct nlattr *nest, struct rivet_model *model,
			struct netlink_ext_ack *extack)
{
	const struct nlattr *name, *list, *entry;
	int left, err;

	*model = (struct rivet_model){ .label.name = RIVET_OWN_MODEL, .limits = rivet_own_limits };
	if (!nest)
		return 0;

	name = nla_find_nested(nest, RIVET_MODEL_A_NAME);
	if (!name || nla_strscpy(model->label.name, name, sizeof(model->label.name)) < 0 ||
	    !*model->label.name) {
		NL_SET_ERR_MSG_ATTR(extack, nest, "A model needs a name");
		return -EINVAL;
	}
	model->label.changed = nla_find_nested(nest, RIVET_MODEL_A_CHANGED);

	list = nla_find_nested(nest, RIVET_MODEL_A_LIMITS);
	if (!list)
		return 0;
	nla_for_each_nested(entry, list, left) {
		err = read_entry(entry, &model->limits, extack);
		if (err)
			return err;
	}
	return 0;
}

int rivet_nl_put_model(struct sk_buff *skb, int type, struct rivet_model *model)
{
	struct nlattr *nest = nla_nest_start(skb, type), *list;
	int i;

	if (!nest || nla_put_string(skb, RIVET_MODEL_A_NAME, model->label.name) ||
	    (model->label.changed && nla_put_flag(skb, RIVET_MODEL_A_CHANGED)))
		return -EMSGSIZE;
	list = nla_nest_start(skb, RIVET_MODEL_A_LIMITS);
	if (!list)
		return -EMSGSIZE;
	for (i = 0; i < ARRAY_SIZE(rows); i++)
		if (rivet_nl_put_entry(skb, rows[i].name, *value_in(&model->limits, &rows[i])))
			return -EMSGSIZE;
	nla_nest_end(skb, list);
	nla_nest_end(skb, nest);
	return 0;
}
