// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What the ABI refuses. Each case also sends the nearest command that it takes. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "ledger.h"
#include "raw.h"
#include "rivet.h"

static struct pair pair = { .send_depth = 4, .recv_depth = 4, .use_srq = true };

/* With room for what a later version might add. */
struct context_request {
	struct rivet_alloc_context_req known;
	uint64_t unknown;
};

static const struct context_request good_request = {
	.known.abi_version = RIVET_ABI_VERSION,
};

static void set_up(void)
{
	open_device(false);
	pair_create(&pair);
}

static void check_pair_works(void)
{
	struct ledger ledger;

	ledger_create(&ledger, 1);
	ledger_exchange(&ledger, &pair, 0);
	ledger_close(&ledger, 1);
}

static int try_sizes(struct context_request request, size_t request_size,
		     size_t response_size)
{
	struct rivet_alloc_context_resp response;
	int fd = raw_open();
	int err = raw_get_context(fd, (struct bytes){ &request, request_size },
				  (struct bytes){ &response, response_size });

	close(fd);
	return err;
}

static int try_context(struct context_request request)
{
	return try_sizes(request, sizeof(request),
			 sizeof(struct rivet_alloc_context_resp));
}

/* Not with EPROTONOSUPPORT: the core keeps that for itself, and warns of it. */
static void other_abi_versions_are_refused(void)
{
	struct context_request request = good_request;

	CHECK_OK(try_context(request));
	request.known.abi_version = 0;
	CHECK_EQ(try_context(request), EPROTO);
	request.known.abi_version = RIVET_ABI_VERSION + 1;
	CHECK_EQ(try_context(request), EPROTO);

	/* A newer provider is told of the version, whatever else it asks for. */
	request.known.flags = ~0U;
	request.unknown = 1;
	CHECK_EQ(try_context(request), EPROTO);
}

static enum { NOBODY, PROVIDER, MODULE } impostor;

/* Comes between the installed provider and libibverbs, and changes a version. */
int ibv_cmd_get_context(struct verbs_context *verbs, void *cmd, size_t cmd_size,
			struct ib_uverbs_get_context_resp *resp, size_t resp_size)
{
	typeof(ibv_cmd_get_context) *real = dlsym(RTLD_NEXT, __func__);
	struct rivet_alloc_context_req *request = cmd + IBV_CMD_SIZE(get_context);
	struct rivet_alloc_context_resp *response = (void *)(resp + 1);
	int err;

	request->abi_version += impostor == PROVIDER;
	err = real(verbs, cmd, cmd_size, resp, resp_size);
	response->abi_version -= impostor == MODULE;
	return err;
}

static void provider_explains_a_version_mismatch(void)
{
	struct ibv_device *device = find_device();

	for (impostor = PROVIDER; impostor <= MODULE; impostor++) {
		char said[512] = {};

		CHECK_EQ(dup2(memfd_create("stderr", 0), STDERR_FILENO), STDERR_FILENO);
		CHECK(!ibv_open_device(device));
		CHECK_EQ(errno, EPROTONOSUPPORT);
		CHECK(pread(STDERR_FILENO, said, sizeof(said) - 1, 0) > 0);
		CHECK(strstr(said, device_name) && strstr(said, "ABI version"));
	}
	impostor = NOBODY;
	CHECK(ibv_open_device(device));
}

static void context_refuses_unknown_flags_and_fields(void)
{
	struct context_request request = good_request;
	int bit;

	for (bit = 0; bit < 32; bit++) {
		request.known.flags = 1U << bit;
		CHECK_EQ(try_context(request),
			 request.known.flags == RIVET_CONTEXT_POLL ? 0 : EOPNOTSUPP);
	}
	request = good_request;
	request.known.reserved = 1ULL << 63;
	CHECK_EQ(try_context(request), EOPNOTSUPP);
	request = good_request;
	request.unknown = 1ULL << 63;
	CHECK_EQ(try_context(request), EOPNOTSUPP);
}

static void context_refuses_short_buffers(void)
{
	size_t request = sizeof(struct rivet_alloc_context_req);
	size_t response = sizeof(struct rivet_alloc_context_resp);

	CHECK_OK(try_sizes(good_request, request, response));
	CHECK_EQ(try_sizes(good_request, request - 1, response), EINVAL);
	CHECK_EQ(try_sizes(good_request, 0, response), EINVAL);
	CHECK_EQ(try_sizes(good_request, request, response - 1), EINVAL);
	CHECK_EQ(try_sizes(good_request, request, 0), EINVAL);
}

static void provider_of_version_1_gets_the_answer_that_it_has_room_for(void)
{
	struct context_request request = { .known.abi_version = 1 };

	CHECK_OK(try_sizes(request, sizeof(request.known), 24));
}

static int create_cq(struct bytes request, struct bytes response)
{
	struct ib_uverbs_create_cq core_request = { .cqe = 200, .comp_channel = -1 };
	struct ib_uverbs_create_cq_resp core_response;
	struct raw_command command = {
		IB_USER_VERBS_CMD_CREATE_CQ, BYTES(core_request),
		BYTES(core_response), request, response,
	};

	return raw_command(context->cmd_fd, &command);
}

static int create_srq(struct bytes request, struct bytes response)
{
	struct ib_uverbs_create_srq core_request = { .pd_handle = pd->handle, .max_wr = 1 };
	struct ib_uverbs_create_srq_resp core_response;
	struct raw_command command = {
		IB_USER_VERBS_CMD_CREATE_SRQ, BYTES(core_request),
		BYTES(core_response), request, response,
	};

	return raw_command(context->cmd_fd, &command);
}

static int create_qp(struct bytes request, struct bytes response)
{
	return raw_create_qp(pair.cq, request, response);
}

/* Driver data may be longer than the kernel knows: zeros go in, and come out. */
static void check_driver_data(int (*create)(struct bytes, struct bytes), size_t size)
{
	uint8_t request[32] = {}, response[128];
	size_t i;

	CHECK_OK(create(NO_BYTES, (struct bytes){ response, size }));
	CHECK_EQ(create(NO_BYTES, (struct bytes){ response, size - 1 }), EINVAL);
	CHECK_EQ(create(NO_BYTES, NO_BYTES), EINVAL);

	memset(response, 0xff, sizeof(response));
	CHECK_OK(create(BYTES(request), BYTES(response)));
	for (i = size; i < sizeof(response); i++)
		CHECK_EQ(response[i], 0);

	request[sizeof(request) - 1] = 1;
	CHECK_EQ(create(BYTES(request), BYTES(response)), EOPNOTSUPP);
}

static void check_given_memory(int (*create)(struct bytes, struct bytes))
{
	void *memory = mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct rivet_ring_memory given = { (uintptr_t)memory, MIB };
	uint8_t response[128];

	CHECK_EQ(create(BYTES(given), BYTES(response)), EFAULT);
	CHECK_OK(mprotect(memory, MIB, PROT_READ | PROT_WRITE));
	CHECK_OK(create(BYTES(given), BYTES(response)));
	given.length = 64;
	CHECK_EQ(create(BYTES(given), BYTES(response)), EINVAL);
	given = (struct rivet_ring_memory){ (uintptr_t)memory + 64, MIB / 2 };
	CHECK_EQ(create(BYTES(given), BYTES(response)), EINVAL);
}

static void creation_refuses_memory_that_cannot_hold_a_ring(void)
{
	set_up();
	check_given_memory(create_cq);
	check_given_memory(create_srq);
	check_given_memory(create_qp);
}

static void creation_refuses_unknown_fields_and_short_buffers(void)
{
	set_up();
	check_driver_data(create_cq, sizeof(struct rivet_create_cq_resp));
	check_driver_data(create_srq, sizeof(struct rivet_create_srq_resp));
	check_driver_data(create_qp, sizeof(struct rivet_create_qp_resp));
}

static int ring(int doorbell, unsigned long qpn)
{
	return ioctl(doorbell, RIVET_IOCTL_DOORBELL, qpn) ? errno : 0;
}

static void doorbell_refuses_foreign_and_absent_qps(void)
{
	struct ibv_context *other = ibv_open_device(find_device());
	uint32_t qpn;
	int own;

	set_up();
	own = to_context(context)->doorbell_fd;
	qpn = pair.sender->qp_num;
	CHECK(other);

	CHECK_OK(ring(own, qpn));
	CHECK_EQ(ring(to_context(other)->doorbell_fd, qpn), EINVAL);
	CHECK_EQ(ring(own, 0), EINVAL);
	CHECK_EQ(ring(own, 1), EINVAL);		/* the kernel's GSI QP */
	CHECK_EQ(ring(own, qpn + 1000), EINVAL);
	CHECK_EQ(ring(own, qpn | 1UL << 24), EINVAL);
	CHECK_EQ(ring(own, qpn | ~(~0UL >> 1)), EINVAL);
	CHECK_OK(ibv_destroy_qp(pair.sender));
	CHECK_EQ(ring(own, qpn), EINVAL);
}

static void doorbell_refuses_other_ioctls(void)
{
	static const unsigned long others[] = {
		RIVET_IOCTL_DOORBELL + 1, RDMA_VERBS_IOCTL, _IOW(0x1b, 0xd0, int),
	};
	unsigned long qpn;
	size_t i;
	int fd;

	set_up();
	fd = to_context(context)->doorbell_fd;
	qpn = pair.sender->qp_num;
	CHECK_OK(ring(fd, qpn));
	for (i = 0; i < COUNT_OF(others); i++) {
		CHECK_EQ(ioctl(fd, others[i], qpn), -1);
		CHECK_EQ(errno, ENOTTY);
	}
}

static void deletion_revokes_the_doorbell_and_leaves_the_rings(void)
{
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND };
	const struct rivet_swqe *first;
	struct ledger ledger;
	struct rivet_qp *qp;
	struct ibv_wc wc;

	set_up();
	qp = (struct rivet_qp *)pair.sender;
	ledger_create(&ledger, 8);
	ledger_exchange(&ledger, &pair, 7);

	delete_device();
	expect_event(IBV_EVENT_DEVICE_FATAL, NULL);
	CHECK_EQ(ring(to_context(context)->doorbell_fd, pair.sender->qp_num), EIO);

	first = (void *)qp->sq.entries;
	CHECK_EQ(first->wr_id, 7);
	CHECK_EQ(qp->ctl->state, RIVET_QP_STATE_GONE);
	CHECK_EQ(pair_post_send(&pair, &send), EIO);
	CHECK_EQ(ibv_poll_cq(pair.cq, 1, &wc), -EIO);
	CHECK_EQ(ibv_req_notify_cq(pair.cq, 0), EIO);
	ledger_post_recv(&ledger, &pair, 0);
}

static struct pair doomed[64];

/* No receive is posted, so a queue fills and each post is over at once. The newest goes first. */
static void *post_until_refused(void *full)
{
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND };
	size_t left = COUNT_OF(doomed);
	int err;

	while (left) {
		err = pair_post_send(&doomed[left - 1], &send);
		if (err == ENOMEM)
			atomic_store((atomic_bool *)full, true);
		else if (err == EIO)
			left--;
		else
			CHECK_OK(err);
	}
	return NULL;
}

static void posts_during_deletion_blame_the_device(void)
{
	atomic_bool full = false;
	pthread_t poster;
	size_t i;

	open_device(false);
	for (i = 0; i < COUNT_OF(doomed); i++) {
		doomed[i] = (struct pair){ .send_depth = 1, .recv_depth = 1 };
		pair_create(&doomed[i]);
	}
	poster = start_thread(post_until_refused, &full);
	WAIT_UNTIL(full);
	delete_device();
	CHECK_OK(pthread_join(poster, NULL));
}

static int module_users(void)
{
	FILE *file = fopen("/sys/module/rivet/refcnt", "r");
	int count;

	CHECK(file);
	CHECK_EQ(fscanf(file, "%d", &count), 1);
	fclose(file);
	return count;
}

static void a_doorbell_alone_holds_the_module(void)
{
	struct ib_uverbs_attr doorbell = raw_output(RIVET_ATTR_DOORBELL_FD, NO_BYTES);
	struct context_request request = good_request;
	struct rivet_alloc_context_resp response;
	int fd = raw_open();

	CHECK_OK(raw_get_context(fd, BYTES(request), BYTES(response)));
	CHECK_OK(raw_method(fd, RIVET_OBJECT_DOORBELL, RIVET_METHOD_DOORBELL_OPEN,
			    &doorbell, 1));
	CHECK_OK(close(fd));
	CHECK_EQ(ring(doorbell.data_s64, 1), EIO);
	delete_device();

	CHECK_EQ(module_users(), 1);
	CHECK_EQ(syscall(SYS_delete_module, "rivet", O_NONBLOCK), -1);
	CHECK_EQ(errno, EWOULDBLOCK);
	CHECK_OK(close(doorbell.data_s64));
	CHECK_EQ(module_users(), 0);
}

static int try_map(int fd, uint64_t offset, size_t length, int flags)
{
	void *base = mmap(NULL, length, PROT_READ | PROT_WRITE, flags, fd, offset);

	return base == MAP_FAILED ? errno : munmap(base, length);
}

static void mmap_takes_only_a_whole_shared_ring(void)
{
	struct ibv_context *other = ibv_open_device(find_device());
	size_t page = sysconf(_SC_PAGESIZE);
	struct rivet_create_cq_resp cq;
	uint64_t offset, length;
	void *base;
	int fd;

	CHECK(other);
	open_device(false);
	CHECK_OK(create_cq(NO_BYTES, BYTES(cq)));
	fd = context->cmd_fd;
	offset = cq.map.offset;
	length = cq.map.length;
	CHECK(length > page);

	CHECK_OK(try_map(fd, offset, length, MAP_SHARED));
	CHECK_EQ(try_map(fd, offset, length, MAP_PRIVATE), EINVAL);
	CHECK_EQ(try_map(fd, offset, length - page, MAP_SHARED), EINVAL);
	CHECK_EQ(try_map(fd, offset, length + page, MAP_SHARED), EINVAL);
	CHECK_EQ(try_map(fd, offset + page, length, MAP_SHARED), EINVAL);
	CHECK_EQ(try_map(fd, offset + page, length - page, MAP_SHARED), EINVAL);
	CHECK_EQ(try_map(fd, offset + length, length, MAP_SHARED), EINVAL);
	CHECK_EQ(try_map(other->cmd_fd, offset, length, MAP_SHARED), EINVAL);

	base = mmap(NULL, length, PROT_READ, MAP_SHARED, fd, offset);
	CHECK(base != MAP_FAILED);
	CHECK(mremap(base, length, length + page, MREMAP_MAYMOVE) == MAP_FAILED);
}

static int stage(enum rivet_ring_methods method, uint32_t handle, uint32_t depth,
		 struct bytes response)
{
	struct ib_uverbs_attr attrs[] = {
		raw_output(RIVET_ATTR_STAGE_HANDLE, NO_BYTES),
		raw_input(RIVET_ATTR_STAGE_DEPTH, BYTES(depth)),
		raw_output(RIVET_ATTR_STAGE_RESP, response),
	};

	attrs[0].data = handle;
	return raw_method(context->cmd_fd, RIVET_OBJECT_RING, method, attrs,
			  COUNT_OF(attrs));
}

static int resize_cq(uint32_t depth)
{
	struct ib_uverbs_resize_cq request = { .cq_handle = pair.cq->handle, .cqe = depth };
	struct ib_uverbs_resize_cq_resp response;
	struct raw_command command = {
		.number = IB_USER_VERBS_CMD_RESIZE_CQ,
		.request = BYTES(request),
		.response = BYTES(response),
	};

	return raw_command(context->cmd_fd, &command);
}

static int resize_srq(uint32_t depth)
{
	struct ib_uverbs_modify_srq request = {
		.srq_handle = pair.srq->handle,
		.attr_mask = IBV_SRQ_MAX_WR,
		.max_wr = depth,
	};
	struct raw_command command = {
		.number = IB_USER_VERBS_CMD_MODIFY_SRQ,
		.request = BYTES(request),
	};

	return raw_command(context->cmd_fd, &command);
}

static void check_staging(enum rivet_ring_methods method, uint32_t handle,
			  size_t size, int (*resize)(uint32_t))
{
	uint64_t room[8];
	struct bytes response = { room, size };

	CHECK_EQ(resize(20), EINVAL);

	CHECK_EQ(stage(method, handle, 0, response), EINVAL);
	CHECK_EQ(stage(method, handle, UINT32_MAX, response), EINVAL);
	CHECK_EQ(stage(method, pd->handle, 20, response), EINVAL);
	CHECK_EQ(stage(method, handle, 20, (struct bytes){ room, size - 1 }), EINVAL);
	CHECK_EQ(resize(20), EINVAL);

	CHECK_OK(stage(method, handle, 20, response));
	CHECK_EQ(resize(200), EINVAL);
	check_pair_works();

	/* A staged ring serves one resize. */
	CHECK_OK(stage(method, handle, 20, response));
	CHECK_OK(resize(20));
	CHECK_EQ(resize(20), EINVAL);
}

static void cq_resize_needs_a_staged_ring(void)
{
	set_up();
	check_staging(RIVET_METHOD_STAGE_CQ, pair.cq->handle,
		      sizeof(struct rivet_create_cq_resp), resize_cq);
}

static void srq_resize_needs_a_staged_ring(void)
{
	set_up();
	check_staging(RIVET_METHOD_STAGE_SRQ, pair.srq->handle,
		      sizeof(struct rivet_create_srq_resp), resize_srq);
}

const struct test_case cases[] = {
	CASE(other_abi_versions_are_refused),
	CASE(provider_explains_a_version_mismatch),
	CASE(context_refuses_unknown_flags_and_fields),
	CASE(context_refuses_short_buffers),
	CASE(provider_of_version_1_gets_the_answer_that_it_has_room_for),
	CASE(creation_refuses_unknown_fields_and_short_buffers),
	CASE(creation_refuses_memory_that_cannot_hold_a_ring),
	CASE(doorbell_refuses_foreign_and_absent_qps),
	CASE(doorbell_refuses_other_ioctls),
	CASE(deletion_revokes_the_doorbell_and_leaves_the_rings),
	CASE(posts_during_deletion_blame_the_device),
	CASE(a_doorbell_alone_holds_the_module),
	CASE(mmap_takes_only_a_whole_shared_ring),
	CASE(cq_resize_needs_a_staged_ring),
	CASE(srq_resize_needs_a_staged_ring),
	{}
};
