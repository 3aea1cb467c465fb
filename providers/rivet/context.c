// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Registering with libibverbs, and opening a device. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rivet.h"

/* A static provider cannot be linked with another release, since that has other symbols. */
#ifdef RIVET_STATIC
#define IS_STATIC true
#else
#define IS_STATIC false
#endif

/* `rivet doctor` finds rivet_abi_version and rivet_fits_libibverbs() with dlsym(). */
__attribute__((visibility("default"))) const unsigned int rivet_abi_version = RIVET_ABI_VERSION;

/*
 * Tests whether the running libibverbs has the structure layouts that this provider was
 * built for. The library loads only a provider whose file name has its private ABI
 * number. But rdma-core changed layouts within the numbers 34 and 59, so the name is not
 * enough.
 */
__attribute__((visibility("default"))) bool rivet_fits_libibverbs(void)
{
	/*
	 * ibv_qp_to_qp_ex() finds VERBS_QP_EX only if the library has comp_mask at the same
	 * offset as the provider. The second element keeps a larger offset within bounds.
	 */
	struct verbs_qp qp[2] = { { .comp_mask = VERBS_QP_EX } };

	if (VERBS_ABI == 59 && !IS_STATIC)
		return VERBS_LAYOUT == (dlsym(RTLD_DEFAULT, "ibv_cmd_export_dmabuf_fd") ? 62 : 59);
	return ibv_qp_to_qp_ex(&qp->qp);
}

int rivet_query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
		       struct ibv_device_attr_ex *attr, size_t size)
{
	int err = ibv_cmd_query_device_any(context, input, attr, size, NULL, NULL);

	if (!err)
		snprintf(attr->orig_attr.fw_ver, sizeof(attr->orig_attr.fw_ver),
			 "%u.0.0", to_context(context)->limits.abi_version);
	return err;
}

int rivet_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	uint64_t cmd[IBV_CMD_WORDS(query_port)];

	return ibv_cmd_query_port(context, port, attr, cmd, sizeof(cmd));
}

static void rivet_free_context(struct ibv_context *ibctx)
{
	struct rivet_context *context = to_context(ibctx);

	rivet_check_cleanup(context);
	rivet_unmap_post_rules(context);
	close(context->doorbell_fd);
	rivet_slots_table_cleanup(&context->slots);
	verbs_uninit_context(&context->verbs);
	free(context);
}

/* rivet_check_init() adds the verbs whose refusals are explained. */
static const struct verbs_context_ops context_ops = {
	.bind_mw = rivet_bind_mw,
	.free_context = rivet_free_context,
	.poll_cq = rivet_poll_cq,
	.post_recv = rivet_post_recv,
	.post_send = rivet_post_send,
	.post_srq_recv = rivet_post_srq_recv,
	.query_qp_data_in_order = rivet_query_qp_data_in_order,
	.query_rt_values = rivet_query_rt_values,
	.req_notify_cq = rivet_req_notify_cq,
};

static bool wants_polling(void)
{
	const char *value = getenv("RIVET_POLL");

	return value && !strcmp(value, "1");
}

static int create(struct rivet_context *context)
{
	struct {
		uint64_t core[IBV_CMD_WORDS(get_context)];
		struct rivet_alloc_context_req driver;
	} cmd = {
		.driver.abi_version = RIVET_ABI_VERSION,
		.driver.flags = wants_polling() ? RIVET_CONTEXT_POLL : 0,
	};
	struct {
		struct ib_uverbs_get_context_resp core;
		struct rivet_alloc_context_resp driver;
	} resp = {};
	int err;

	err = ibv_cmd_get_context(&context->verbs, &cmd, sizeof(cmd), &resp.core,
				  sizeof(resp));
	context->limits = resp.driver;
	/*
	 * The module reports an ABI version that it does not support as EPROTO, because the RDMA
	 * core reserves EPROTONOSUPPORT for unknown ioctl methods and attributes.
	 */
	return err == EPROTO ? EPROTONOSUPPORT : err;
}

static int import(struct rivet_context *context)
{
	struct ib_uverbs_attr attr = rivet_attr(RIVET_ATTR_RESP, (uintptr_t)&context->limits,
						sizeof(context->limits));

	return ibv_cmd_query_context(&context->verbs.context, NULL) ?:
	       rivet_call(&context->verbs.context, RIVET_OBJECT_CONTEXT,
			  RIVET_METHOD_CONTEXT_QUERY, &attr, 1);
}

static struct verbs_context *open_context(struct ibv_device *device, int cmd_fd,
					  int (*handshake)(struct rivet_context *context))
{
	size_t offset = offsetof(struct rivet_context, verbs);
	struct rivet_context *context;
	int err;

	context = _verbs_init_and_alloc_context(device, cmd_fd, sizeof(*context),
						(void *)offset, RIVET_DRIVER_ID);
	if (!context)
		return NULL;

	err = handshake(context);
	if (!err && context->limits.abi_version < RIVET_ABI_VERSION)
		err = EPROTONOSUPPORT;
	if (err == EPROTONOSUPPORT)
		fprintf(stderr,
			"rivet: %s: the module does not take this provider's ABI version %d; install both from one release\n",
			device->name, RIVET_ABI_VERSION);
	if (!err)
		err = rivet_open_doorbell(&context->verbs.context,
					  &context->doorbell_fd);
	if (err) {
		verbs_uninit_context(&context->verbs);
		return rivet_fail(context, err);
	}

	rivet_slots_table_init(&context->slots);
	rivet_map_post_rules(context);
	verbs_set_ops(&context->verbs, &context_ops);
	err = rivet_check_init(context);
	if (!err)
		return &context->verbs;

	rivet_free_context(&context->verbs.context);
	return rivet_fail(NULL, err);
}

static struct verbs_context *rivet_alloc_context(struct ibv_device *device,
						 int cmd_fd, void *private_data)
{
	return open_context(device, cmd_fd, create);
}

static struct verbs_context *rivet_import_context(struct ibv_device *device, int cmd_fd)
{
	return open_context(device, cmd_fd, import);
}

/* A device of a cluster exists only for the programs in the network namespace of its host. */
static bool rivet_match_device(struct verbs_sysfs_dev *sysfs)
{
	unsigned long host;
	struct stat own;
	char text[16];

	if (!sysfs->match)
		return false;
	if (ibv_read_sysfs_file(sysfs->ibdev_path, "host_netns", text, sizeof(text)) <= 0)
		return true;
	host = strtoul(text, NULL, 10);
	return !host || stat("/proc/thread-self/ns/net", &own) || own.st_ino == host;
}

static struct verbs_device *rivet_alloc_device(struct verbs_sysfs_dev *sysfs)
{
	return calloc(1, sizeof(struct verbs_device));
}

static void rivet_uninit_device(struct verbs_device *device)
{
	free(device);
}

static const struct verbs_match_ent match_table[] = {
	{ .driver_id = RIVET_DRIVER_ID, .kind = VERBS_MATCH_DRIVER_ID },
	{}
};

/*
 * The provider matches a device of any ABI version. A mismatch here would only hide the
 * device from the program, whereas open_context() can tell the user what is wrong.
 */
static const struct verbs_device_ops device_ops = {
	.name = "rivet",
	.match_min_abi_version = 0,
	.match_max_abi_version = INT32_MAX,
	.match_table = match_table,
	.match_device = rivet_match_device,
	.alloc_context = rivet_alloc_context,
	.import_context = rivet_import_context,
	.alloc_device = rivet_alloc_device,
	.uninit_device = rivet_uninit_device,
};

#ifdef RIVET_STATIC
/* rdma-core's name for the symbol by which a static program asks for a provider. */
extern const struct verbs_device_ops verbs_provider_rivet
	__attribute__((alias("device_ops"), visibility("default")));
#endif

static __attribute__((constructor)) void rivet_register(void)
{
	if (rivet_fits_libibverbs())
		verbs_register_driver(&device_ops);
	else
		fputs("rivet: the provider is for another rdma-core; build it again\n", stderr);
}
