// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Finds the device, runs the case in a thread of its own, and cleans up. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/inet.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>

#include "consumer.h"

static char *device_name = "";
module_param_named(device, device_name, charp, 0444);
MODULE_PARM_DESC(device, "The RDMA device");

static char *address = "";
module_param(address, charp, 0444);
MODULE_PARM_DESC(address, "An IP address in its GID table");

static char *case_name = "";
module_param_named(run, case_name, charp, 0444);
MODULE_PARM_DESC(run, "The case");

struct action {
	struct list_head node;
	void (*undo)(void *object);
	void *object;
};

struct consumer consumer;

static DEFINE_MUTEX(lock);	/* the device, and the actions; held during the case */
static LIST_HEAD(actions);
static DECLARE_COMPLETION(case_ended);
static bool failed;

bool check(bool ok, const char *where, const char *format, ...)
{
	va_list args;
	struct va_format text = { .fmt = format, .va = &args };

	if (ok)
		return true;

	WRITE_ONCE(failed, true);
	va_start(args, format);
	pr_err("FAILED %s: %pV\n", where, &text);
	va_end(args);
	return false;
}

void end_case_unless(bool ok)
{
	if (!ok)
		kthread_complete_and_exit(&case_ended, 0);
}

void *require_object_at(void *object, const char *where, const char *text)
{
	end_case_unless(check(!IS_ERR_OR_NULL(object), where, "%s gave %pe",
			      text, object));
	return object;
}

void require_equal_at(s64 actual, s64 expected, const char *where, const char *text)
{
	end_case_unless(check(actual == expected, where,
			      "%s is %lld, not %lld", text, actual, expected));
}

static struct list_head *new_action(void (*undo)(void *), void *object)
{
	struct action *action = kmalloc(sizeof(*action), GFP_KERNEL | __GFP_NOFAIL);

	action->undo = undo;
	action->object = object;
	return &action->node;
}

void defer(void (*undo)(void *), void *object)
{
	list_add(new_action(undo, object), &actions);
}

void defer_memory(void (*undo)(void *), void *memory)
{
	list_add_tail(new_action(undo, memory), &actions);
}

static void undo_matching(const void *object)
{
	struct action *action, *next;

	list_for_each_entry_safe(action, next, &actions, node) {
		if (object && action->object != object)
			continue;
		list_del(&action->node);
		action->undo(action->object);
		kfree(action);
	}
}

void undo_now(void *object)
{
	undo_matching(object);
}

static void free_memory(void *memory)
{
	kfree(memory);
}

void *allocate(size_t size)
{
	void *memory = require_object(kzalloc(size, GFP_KERNEL));

	defer_memory(free_memory, memory);
	return memory;
}

static void find_gid(void)
{
	const struct ib_gid_attr *attr;

	require_equal(inet_pton_with_scope(&init_net, AF_UNSPEC, address, NULL,
					   &consumer.address), 0);
	rdma_ip2gid((struct sockaddr *)&consumer.address, &consumer.gid);
	attr = rdma_find_gid_by_port(consumer.device, &consumer.gid,
				     IB_GID_TYPE_ROCE_UDP_ENCAP, PORT, NULL);
	require(!IS_ERR(attr));
	consumer.gid_index = attr->index;
	rdma_put_gid_attr(attr);
}

static const struct test_case *find_case(void)
{
	static const struct test_case *const lists[] = {
		transfer_cases, context_cases, polling_cases, queue_cases, protection_cases,
		registration_cases,
	};
	const struct test_case *test;
	int i;

	for (i = 0; i < ARRAY_SIZE(lists); i++)
		for (test = lists[i]; test->name; test++)
			if (!strcmp(test->name, case_name))
				return test;
	return NULL;
}

static int run_case(void *unused)
{
	const struct test_case *test = find_case();

	end_case_unless(check(test, HERE, "no case is called %s", case_name));
	end_case_unless(check(consumer.device, HERE, "no device is called %s",
			      device_name));
	find_gid();
	use_pd(IB_PD_UNSAFE_GLOBAL_RKEY);
	test->run();
	kthread_complete_and_exit(&case_ended, 0);
}

static int add_device(struct ib_device *device)
{
	if (strcmp(dev_name(&device->dev), device_name))
		return -EOPNOTSUPP;

	mutex_lock(&lock);
	consumer.device = device;
	mutex_unlock(&lock);
	return 0;
}

static void remove_device(struct ib_device *device, void *data)
{
	mutex_lock(&lock);
	undo_matching(NULL);
	consumer.device = NULL;
	mutex_unlock(&lock);
	pr_info("released %s\n", device_name);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = add_device,
	.remove = remove_device,
};

static int __init consumer_init(void)
{
	struct task_struct *thread;
	int err;

	err = ib_register_client(&client);
	if (err)
		return err;

	mutex_lock(&lock);
	thread = kthread_run(run_case, NULL, KBUILD_MODNAME);
	if (expect(!IS_ERR(thread)))
		wait_for_completion(&case_ended);
	mutex_unlock(&lock);

	if (!READ_ONCE(failed))
		return 0;
	ib_unregister_client(&client);
	return -EINVAL;
}

static void __exit consumer_exit(void)
{
	ib_unregister_client(&client);
}

module_init(consumer_init);
module_exit(consumer_exit);

MODULE_DESCRIPTION("Tests of an RDMA device by a kernel consumer");
MODULE_LICENSE("Dual BSD/GPL");
