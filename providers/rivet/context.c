// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Registering with libibverbs, and opening a device. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "rivet.h"

/* These two are also for `rivet doctor`. */
__attribute__((visibility("default"))) const unsigned int rivet_abi_version = RIVET_ABI_VERSION;

/* The file's name tells every other pair of layouts apart. */
__attribute__((visibility("default"))) bool rivet_fits_libibverbs(void)
{
	return VERBS_ABI != 59 ||
	       VERBS_LAYOUT == (dlsym(RTLD_DEFAULT, "ibv_cmd_export_dmabuf_fd") ? 62 : 59);
}

static int rivet_query_device(struct ibv_context *context,
			      const struct ibv_query_device_ex_input *input,
			      struct ibv_device_attr_ex *attr, size_t size)
{
	int err = ibv_cmd_query_device_any(context, input, attr, size, NULL, NULL);

	if (!err)
		snprintf(attr->orig_attr.fw_ver, sizeof(attr->orig_attr.fw_ver),
			 "%u.0.0", to_context(context)->limits.abi_version);
	return err;
}

static int rivet_query_port(struct ibv_context *context, uint8_t port,
			    struct ibv_port_attr *attr)
{
	uint64_t cmd[IBV_CMD_WORDS(query_port)];

	return ibv_cmd_query_port(context, port, attr, cmd, sizeof(cmd));
}

static void rivet_free_context(struct ibv_context *ibctx)
{
	struct rivet_context *context = to_context(ibctx);

	close(context->doorbell_fd);
	verbs_uninit_context(&context->verbs);
	free(context);
}

static const struct verbs_context_ops context_ops = {
	.alloc_pd = rivet_alloc_pd,
	.attach_mcast = ibv_cmd_attach_mcast,
	.create_ah = rivet_create_ah,
	.create_cq = rivet_create_cq,
	.create_qp = rivet_create_qp,
	.create_srq = rivet_create_srq,
	.dealloc_pd = rivet_dealloc_pd,
	.dereg_mr = rivet_dereg_mr,
	.destroy_ah = rivet_destroy_ah,
	.destroy_cq = rivet_destroy_cq,
	.destroy_qp = rivet_destroy_qp,
	.destroy_srq = rivet_destroy_srq,
	.detach_mcast = ibv_cmd_detach_mcast,
	.free_context = rivet_free_context,
	.modify_qp = rivet_modify_qp,
	.modify_srq = rivet_modify_srq,
	.poll_cq = rivet_poll_cq,
	.post_recv = rivet_post_recv,
	.post_send = rivet_post_send,
	.post_srq_recv = rivet_post_srq_recv,
	.query_device_ex = rivet_query_device,
	.query_port = rivet_query_port,
	.query_qp = rivet_query_qp,
	.query_srq = rivet_query_srq,
	.reg_mr = rivet_reg_mr,
	.req_notify_cq = rivet_req_notify_cq,
	.resize_cq = rivet_resize_cq,
};

static bool wants_polling(void)
{
	const char *value = getenv("RIVET_POLL");

	return value && !strcmp(value, "1");
}

static int handshake(struct rivet_context *context, const char *name)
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
	/* The module cannot say EPROTONOSUPPORT: the core keeps that for itself. */
	if (err == EPROTO || (!err && resp.driver.abi_version < RIVET_ABI_VERSION))
		err = EPROTONOSUPPORT;
	if (err == EPROTONOSUPPORT)
		fprintf(stderr,
			"rivet: %s: the module does not take this provider's ABI version %d; install both from one release\n",
			name, RIVET_ABI_VERSION);

	context->limits = resp.driver;
	return err;
}

static struct verbs_context *rivet_alloc_context(struct ibv_device *device,
						 int cmd_fd, void *private_data)
{
	size_t offset = offsetof(struct rivet_context, verbs);
	struct rivet_context *context;
	int err;

	context = _verbs_init_and_alloc_context(device, cmd_fd, sizeof(*context),
						(void *)offset, RIVET_DRIVER_ID);
	if (!context)
		return NULL;

	err = handshake(context, device->name);
	if (!err)
		err = rivet_open_doorbell(&context->verbs.context,
					  &context->doorbell_fd);
	if (err) {
		verbs_uninit_context(&context->verbs);
		return rivet_fail(context, err);
	}

	verbs_set_ops(&context->verbs, &context_ops);
	return &context->verbs;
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

/* Any version matches: the handshake can say what is wrong, and this cannot. */
static const struct verbs_device_ops device_ops = {
	.name = "rivet",
	.match_min_abi_version = 0,
	.match_max_abi_version = INT32_MAX,
	.match_table = match_table,
	.alloc_context = rivet_alloc_context,
	.alloc_device = rivet_alloc_device,
	.uninit_device = rivet_uninit_device,
};

static __attribute__((constructor)) void rivet_register(void)
{
	if (rivet_fits_libibverbs())
		verbs_register_driver(&device_ops);
	else
		fputs("rivet: the provider is for another rdma-core; build it again\n", stderr);
}
