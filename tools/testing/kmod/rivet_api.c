// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Calls what rivet exports. Writing a step's name to the `run` parameter takes
 * that step on the newest device, and fails with its errno.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <rdma/ib_mad.h>
#include <rdma/rivet_ioc.h>
#include <rdma/rivet_nl.h>

#define CLIENT		RIVET_NL_FIRST_FOREIGN_CLIENT
#define A_NUMBER	1
#define SLOTS		16

#define expect(actual, expected) expect_at(actual, expected, __LINE__)

static DEFINE_MUTEX(lock);	/* held during a step */
static struct ib_device *newest;
static bool failed;
static struct rivet_ioc *held;
static u32 records;
static bool following;		/* the netlink client comes and goes with devices */

static const struct rivet_ioc_profile good = { .guid = 0x77, .num_services = 1 };
static const struct rivet_ioc_service service = { .name = "service" };

static void expect_at(long actual, long expected, int line)
{
	if (actual == expected)
		return;
	pr_err("line %d gave %ld, not %ld\n", line, actual, expected);
	failed = true;
}

static int try_register(struct ib_device *device, const struct rivet_ioc_profile *profile,
			const struct rivet_ioc_service *services)
{
	struct rivet_ioc *ioc = rivet_ioc_register(device, profile, services);

	return IS_ERR(ioc) ? PTR_ERR(ioc) : rivet_ioc_unregister(ioc);
}

static int bad_parameters(struct ib_device *device)
{
	expect(try_register(NULL, &good, &service), -EINVAL);
	expect(try_register(device, NULL, &service), -EINVAL);
	expect(try_register(device, &good, NULL), -EINVAL);
	expect(rivet_ioc_update(NULL, &good, &service), -EINVAL);
	expect(rivet_ioc_unregister(NULL), -EINVAL);
	expect(rivet_ioc_unregister(ERR_PTR(-ENOSPC)), -EINVAL);
	return try_register(device, &good, &service);
}

static int bad_profiles(struct ib_device *device)
{
	struct rivet_ioc_service unnamed = {};
	struct rivet_ioc_profile bad = good;

	bad.guid = 0;
	expect(try_register(device, &bad, &service), -EBADMSG);
	bad = good;
	bad.vendor_id = BIT(24);
	expect(try_register(device, &bad, &service), -EBADMSG);
	bad = good;
	bad.num_services = RIVET_IOC_MAX_SERVICES + 1;
	expect(try_register(device, &bad, &service), -EBADMSG);
	bad = good;
	memset(bad.id, 'x', sizeof(bad.id));
	expect(try_register(device, &bad, &service), -EBADMSG);

	expect(try_register(device, &good, &unnamed), -EBADMSG);
	memset(unnamed.name, 'x', sizeof(unnamed.name));
	expect(try_register(device, &good, &unnamed), -EBADMSG);
	return 0;
}

static int fill_unit(struct ib_device *device)
{
	struct rivet_ioc_profile profile = good;
	struct rivet_ioc *iocs[SLOTS];
	int i;

	for (i = 0; i < SLOTS; i++) {
		profile.guid = i + 1;
		iocs[i] = rivet_ioc_register(device, &profile, &service);
		expect(PTR_ERR_OR_ZERO(iocs[i]) ?: rivet_ioc_slot(iocs[i]), i + 1);
		expect(try_register(device, &profile, &service), -EEXIST);
	}
	expect(try_register(device, &good, &service), -ENOSPC);
	expect(rivet_ioc_update(iocs[0], &good, &service), -EBADMSG);
	expect(rivet_ioc_update(iocs[0], NULL, &service), -EINVAL);

	expect(rivet_ioc_unregister(iocs[4]), 0);
	iocs[4] = rivet_ioc_register(device, &good, &service);
	expect(PTR_ERR_OR_ZERO(iocs[4]) ?: rivet_ioc_slot(iocs[4]), 5);
	for (i = 0; i < SLOTS; i++)
		expect(rivet_ioc_unregister(iocs[i]), 0);
	return 0;
}

static int hold(struct ib_device *device)
{
	held = rivet_ioc_register(device, &good, &service);
	return PTR_ERR_OR_ZERO(held);
}

static int update_held(struct ib_device *device)
{
	return rivet_ioc_update(held, &good, &service);
}

/* As another agent does. */
static int ask_for_bit(struct ib_device *device)
{
	struct ib_port_modify change = { .set_port_cap_mask = IB_PORT_DEVICE_MGMT_SUP };

	return device ? ib_modify_port(device, 1, 0, &change) : -ENODEV;
}

static int clear_bit_again(struct ib_device *device)
{
	struct ib_port_modify change = { .clr_port_cap_mask = IB_PORT_DEVICE_MGMT_SUP };

	return device ? ib_modify_port(device, 1, 0, &change) : -ENODEV;
}

static int dump_numbers(struct rivet_nl_dump *dump)
{
	int err;

	for (; dump->cursor < READ_ONCE(records); dump->cursor++) {
		err = rivet_nl_end_record(dump, rivet_nl_begin_record(dump) ?:
					  nla_put_u32(dump->skb, A_NUMBER, dump->cursor));
		if (err)
			return err;
	}
	return 0;
}

static int set_records(struct ib_device *device, struct nlattr **data,
		       struct netlink_ext_ack *extack)
{
	if (!data[A_NUMBER]) {
		NL_SET_ERR_MSG(extack, "How many?");
		return -EINVAL;
	}
	WRITE_ONCE(records, nla_get_u32(data[A_NUMBER]));
	return 0;
}

static const struct nla_policy policy[] = { [A_NUMBER] = { .type = NLA_U32 } };
static const struct rivet_nl_op ops[] = {
	{ .dump = dump_numbers },
	{ .change = set_records, .policy = policy, .max_attr = A_NUMBER },
};

static int add_client(struct ib_device *device)
{
	expect(rivet_nl_add_client(0, ops, 1), -EINVAL);
	expect(rivet_nl_add_client(RIVET_NL_CLIENT_LIMIT, ops, 1), -EINVAL);
	expect(rivet_nl_add_client(CLIENT, NULL, 1), -EINVAL);
	expect(rivet_nl_add_client(RIVET_NL_COUNTERS, ops, 1), -EEXIST);
	return rivet_nl_add_client(CLIENT, ops, ARRAY_SIZE(ops));
}

static int remove_client(struct ib_device *device)
{
	return rivet_nl_remove_client(CLIENT);
}

static int follow_devices(struct ib_device *device)
{
	following = true;
	return 0;
}

static const struct {
	const char *name;
	int (*run)(struct ib_device *device);
} steps[] = {
	{ "bad_parameters", bad_parameters },
	{ "bad_profiles", bad_profiles },
	{ "fill_unit", fill_unit },
	{ "hold", hold },
	{ "update_held", update_held },
	{ "ask_for_bit", ask_for_bit },
	{ "clear_bit", clear_bit_again },
	{ "add_client", add_client },
	{ "remove_client", remove_client },
	{ "follow_devices", follow_devices },
};

static int run(const char *text, const struct kernel_param *param)
{
	int i, err = -ENOKEY;

	mutex_lock(&lock);
	failed = false;
	for (i = 0; i < ARRAY_SIZE(steps); i++)
		if (sysfs_streq(steps[i].name, text))
			err = steps[i].run(newest);
	if (failed)
		err = -EDOM;
	mutex_unlock(&lock);
	return err;
}

module_param_call(run, run, NULL, NULL, 0200);
MODULE_PARM_DESC(run, "The step");

static int add_device(struct ib_device *device)
{
	mutex_lock(&lock);
	newest = device;
	if (following)
		add_client(device);
	mutex_unlock(&lock);
	return 0;
}

static void remove_device(struct ib_device *device, void *data)
{
	mutex_lock(&lock);
	if (newest == device)
		newest = NULL;
	if (following)
		remove_client(device);
	mutex_unlock(&lock);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = add_device,
	.remove = remove_device,
};

static int __init api_init(void)
{
	return ib_register_client(&client);
}

static void __exit api_exit(void)
{
	ib_unregister_client(&client);
	rivet_nl_remove_client(CLIENT);
	rivet_ioc_unregister(held);
}

module_init(api_init);
module_exit(api_exit);

MODULE_DESCRIPTION("Tests of the symbols that rivet exports");
MODULE_LICENSE("Dual BSD/GPL");
