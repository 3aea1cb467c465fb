// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The netlink client that lists I/O controllers, and lets an administrator change them. */
#include "manage/device.h"
#include "manage/netlink/clients.h"

/* The largest record of a controller. Each service takes at most 64 bytes of it. */
#define RIVET_IOC_RECORD (64 * RIVET_IOC_MAX_SERVICES + 512)

static const struct nla_policy service_policy[RIVET_ENTRY_A_VALUE + 1] = {
	[RIVET_ENTRY_A_NAME] = { .type = NLA_NUL_STRING },
	[RIVET_ENTRY_A_VALUE] = { .type = NLA_U64 },
};

static const struct nla_policy list_policy[RIVET_LIST_A_ENTRY + 1] = {
	[RIVET_LIST_A_ENTRY] = NLA_POLICY_NESTED(service_policy),
};

static const struct nla_policy ioc_policy[RIVET_IOC_A_OP_CAP_MASK + 1] = {
	[RIVET_IOC_A_GUID] = { .type = NLA_U64 },
	[RIVET_IOC_A_ID] = { .type = NLA_NUL_STRING },
	[RIVET_IOC_A_SERVICES] = NLA_POLICY_NESTED(list_policy),
	[RIVET_IOC_A_VENDOR_ID ... RIVET_IOC_A_OP_CAP_MASK] = { .type = NLA_U32 },
};

static struct rivet_unit *unit_of(struct ib_device *ibdev)
{
	return &to_rivet_device(ibdev)->unit;
}

static int dump_unit(struct rivet_nl_dump *dump)
{
	struct rivet_unit *unit = unit_of(dump->ibdev);
	struct sk_buff *skb = dump->skb;
	int err;

	mutex_lock(&unit->lock);
	err = rivet_nl_begin_record(dump) ?:
	      nla_put_u32(skb, RIVET_UNIT_A_CHANGE_ID, unit->change_id) ?:
	      nla_put_u32(skb, RIVET_UNIT_A_SLOTS, RIVET_UNIT_SLOTS) ?:
	      nla_put_u32(skb, RIVET_UNIT_A_CONTROLLERS, unit->count);
	mutex_unlock(&unit->lock);
	return rivet_nl_end_record(dump, err);
}

static int put_controller(struct sk_buff *skb, struct rivet_ioc *ioc)
{
	struct nlattr *list;
	unsigned int i;

	if (rivet_nl_put_u64(skb, RIVET_IOC_A_GUID, ioc->profile.guid) ||
	    nla_put_u32(skb, RIVET_IOC_A_SLOT, ioc->slot) ||
	    (ioc->held && nla_put_flag(skb, RIVET_IOC_A_KERNEL)) ||
	    nla_put_string(skb, RIVET_IOC_A_ID, ioc->profile.id))
		return -EMSGSIZE;
	for (i = 0; i < RIVET_PROFILE_FIELDS; i++)
		if (nla_put_u32(skb, RIVET_IOC_A_VENDOR_ID + i,
				*rivet_profile_field(&ioc->profile, i)))
			return -EMSGSIZE;

	list = nla_nest_start(skb, RIVET_IOC_A_SERVICES);
	if (!list)
		return -EMSGSIZE;
	for (i = 0; i < ioc->profile.num_services; i++)
		if (rivet_nl_put_entry(skb, ioc->services[i].name, ioc->services[i].id))
			return -EMSGSIZE;
	nla_nest_end(skb, list);
	return 0;
}

static int dump_controllers(struct rivet_nl_dump *dump)
{
	struct rivet_unit *unit = unit_of(dump->ibdev);
	struct rivet_ioc *ioc;
	int err = 0;

	mutex_lock(&unit->lock);
	for (; dump->cursor < RIVET_UNIT_SLOTS; dump->cursor++) {
		ioc = unit->slots[dump->cursor];
		if (ioc)
			err = rivet_nl_end_record(dump, rivet_nl_begin_record(dump) ?:
						  put_controller(dump->skb, ioc));
		if (err)
			break;
	}
	mutex_unlock(&unit->lock);
	return err;
}

/*
 * Copies a string attribute. One that is too long is left without a terminating NUL, so
 * that the unit's check of the profile refuses it.
 */
static void get_text(char *to, size_t size, const struct nlattr *attr)
{
	memcpy_and_pad(to, size, nla_data(attr), strnlen(nla_data(attr), nla_len(attr)), 0);
}

/*
 * Reads @list into @services, which has room for RIVET_IOC_MAX_SERVICES entries. Returns
 * the number of services, or a negative errno.
 */
static int get_services(struct rivet_ioc_service *services, const struct nlattr *list,
			struct netlink_ext_ack *extack)
{
	const struct nlattr *entry, *name, *id;
	int count = 0, left;

	nla_for_each_nested(entry, list, left) {
		if (count == RIVET_IOC_MAX_SERVICES) {
			NL_SET_ERR_MSG_ATTR(extack, entry, "A controller has at most 255 services");
			return -EBADMSG;
		}
		name = nla_find_nested(entry, RIVET_ENTRY_A_NAME);
		id = nla_find_nested(entry, RIVET_ENTRY_A_VALUE);
		if (!name || !id) {
			NL_SET_ERR_MSG_ATTR(extack, entry, "A service needs a name and an id");
			return -EINVAL;
		}
		get_text(services[count].name, sizeof(services[count].name), name);
		services[count++].id = nla_get_u64(id);
	}
	return count;
}

/* Adds a controller if @ioc is NULL. Otherwise updates those fields of @ioc that @data has. */
static int apply(struct rivet_unit *unit, struct rivet_ioc *ioc, struct nlattr **data,
		 struct netlink_ext_ack *extack)
{
	struct rivet_ioc_profile profile = { .guid = nla_get_u64(data[RIVET_IOC_A_GUID]) };
	struct rivet_ioc_service *given = NULL;
	int i, ret;

	if (ioc)
		profile = ioc->profile;
	if (data[RIVET_IOC_A_ID])
		get_text(profile.id, sizeof(profile.id), data[RIVET_IOC_A_ID]);
	for (i = 0; i < RIVET_PROFILE_FIELDS; i++)
		if (data[RIVET_IOC_A_VENDOR_ID + i])
			*rivet_profile_field(&profile, i) =
				nla_get_u32(data[RIVET_IOC_A_VENDOR_ID + i]);

	if (data[RIVET_IOC_A_SERVICES]) {
		given = kcalloc(RIVET_IOC_MAX_SERVICES, sizeof(*given), GFP_KERNEL);
		if (!given)
			return -ENOMEM;
		ret = get_services(given, data[RIVET_IOC_A_SERVICES], extack);
		if (ret < 0)
			goto free_given;
		profile.num_services = ret;
	}

	if (ioc)
		ret = rivet_unit_update(ioc, &profile, given ?: ioc->services, extack);
	else
		ret = PTR_ERR_OR_ZERO(rivet_unit_add(unit, &profile, given, extack));
free_given:
	kfree(given);
	return ret;
}

static int change_locked(struct rivet_unit *unit, enum rivet_unit_op op,
			 struct nlattr **data, struct netlink_ext_ack *extack)
{
	struct rivet_ioc *ioc;

	if (!data[RIVET_IOC_A_GUID]) {
		NL_SET_ERR_MSG(extack, "The controller's GUID is missing");
		return -EINVAL;
	}
	if (op == RIVET_UNIT_OP_ADD)
		return apply(unit, NULL, data, extack);

	ioc = rivet_unit_find(unit, nla_get_u64(data[RIVET_IOC_A_GUID]));
	if (!ioc) {
		NL_SET_ERR_MSG(extack, "The unit has no controller with that GUID");
		return -ENOENT;
	}
	if (ioc->held) {
		NL_SET_ERR_MSG(extack, "That controller belongs to a kernel module");
		return -EBUSY;
	}
	if (op == RIVET_UNIT_OP_UPDATE)
		return apply(unit, ioc, data, extack);
	rivet_unit_remove(ioc);
	return 0;
}

static int change(struct ib_device *ibdev, enum rivet_unit_op op, struct nlattr **data,
		  struct netlink_ext_ack *extack)
{
	struct rivet_unit *unit = unit_of(ibdev);
	int err;

	mutex_lock(&unit->lock);
	err = change_locked(unit, op, data, extack);
	mutex_unlock(&unit->lock);
	return err;
}

static int add_ioc(struct ib_device *ibdev, struct nlattr **data,
		   struct netlink_ext_ack *extack)
{
	return change(ibdev, RIVET_UNIT_OP_ADD, data, extack);
}

static int update_ioc(struct ib_device *ibdev, struct nlattr **data,
		      struct netlink_ext_ack *extack)
{
	return change(ibdev, RIVET_UNIT_OP_UPDATE, data, extack);
}

static int delete_ioc(struct ib_device *ibdev, struct nlattr **data,
		      struct netlink_ext_ack *extack)
{
	return change(ibdev, RIVET_UNIT_OP_DELETE, data, extack);
}

static const struct rivet_nl_op ops[] = {
	[RIVET_UNIT_OP_LIST] = {
		.dump = dump_unit,
	},
	[RIVET_UNIT_OP_CONTROLLERS] = {
		.dump = dump_controllers,
		.max_record = RIVET_IOC_RECORD,
	},
	[RIVET_UNIT_OP_ADD] = {
		.change = add_ioc,
		.policy = ioc_policy,
		.max_attr = ARRAY_SIZE(ioc_policy) - 1,
	},
	[RIVET_UNIT_OP_UPDATE] = {
		.change = update_ioc,
		.policy = ioc_policy,
		.max_attr = ARRAY_SIZE(ioc_policy) - 1,
	},
	[RIVET_UNIT_OP_DELETE] = {
		.change = delete_ioc,
		.policy = ioc_policy,
		.max_attr = RIVET_IOC_A_GUID,
	},
};

int rivet_nl_add_units(void)
{
	return rivet_nl_add_client(RIVET_NL_UNITS, ops, ARRAY_SIZE(ops));
}
