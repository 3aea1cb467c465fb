// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Random driver data in commands that are otherwise right, and random calls of
 * rivet's own methods. Each gets an answer or a plain errno, and a bystander
 * notices nothing.
 */
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "bystander.h"
#include "raw.h"
#include "rivet.h"

#define CALLS		300
#define SCRATCH		(256 * KIB)
#define UNTOUCHED	0xee
#define OWN		(1U << UVERBS_ID_NS_SHIFT)

static struct pair pair;
static uint8_t *scratch;
static uint64_t dice, taken, refused;

/* A longer answer than any that there is, and a guard behind it. */
static uint64_t request[8];
static uint8_t response[128];

static unsigned int roll(unsigned int limit)
{
	return random_below(&dice, limit);
}

/* The scratch memory is the only one of this process that a value can name. */
static uint64_t any_value(void)
{
	switch (roll(9)) {
	case 0:
		return roll(4);
	case 1:
		return (uintptr_t)scratch + roll(SCRATCH / KIB + 8) * KIB;
	case 2:
		return roll(SCRATCH / KIB) * 2 * KIB;
	case 3:
		return (1ULL << roll(64)) - roll(2);
	case 4:
		return -(uint64_t)roll(3) * 4 * KIB;
	case 5:
		return random_next(&dice) | 1;
	default:
		return 0;
	}
}

static struct bytes any_request(void)
{
	memset(request, 0, sizeof(request));
	request[0] = roll(4) ? any_value() : (uintptr_t)scratch;
	request[1] = any_value();
	if (!roll(4))
		request[roll(COUNT_OF(request))] = any_value();
	return (struct bytes){ request, roll(3) ? 8 * roll(4) : roll(sizeof(request) + 1) };
}

static struct bytes any_response(void)
{
	memset(response, UNTOUCHED, sizeof(response));
	return (struct bytes){ response, roll(2) ? 96 : roll(97) };
}

static void judge(int err, struct bytes answer)
{
	static const int plain[] = {
		0, EINVAL, EOPNOTSUPP, EFAULT, ENOMEM, EPROTO, ENOSPC, EPROTONOSUPPORT, ENOENT,
		ENOTTY, EPERM,
	};
	size_t i = 0;

	while (i < COUNT_OF(plain) && plain[i] != err)
		i++;
	if (i == COUNT_OF(plain))
		FAIL("a call gave \"%s\"", strerror(err));
	for (i = answer.size; i < sizeof(response); i++)
		CHECK_EQ(response[i], UNTOUCHED);
	taken += !err;
	refused += !!err;
}

static void call(int fd, enum ib_uverbs_write_cmds number, struct bytes in, size_t out)
{
	uint64_t core[16];
	struct raw_command command = { number, in, { core, out }, any_request(), any_response() };

	judge(raw_command(fd, &command), command.driver_response);
}

#define COMMAND(NUMBER, name, ...) do {						\
	struct ib_uverbs_##name in = { __VA_ARGS__ };				\
										\
	call(context->cmd_fd, IB_USER_VERBS_CMD_##NUMBER, BYTES(in),		\
	     sizeof(struct ib_uverbs_##name##_resp));				\
} while (0)

static void get_context(void)
{
	struct bytes question = any_request(), answer = any_response();
	int fd = raw_open();

	if (roll(2))
		request[0] = RIVET_ABI_VERSION | (uint64_t)roll(3) << 32;
	judge(raw_get_context(fd, question, answer), answer);
	close(fd);
}

static void any_command(void)
{
	struct ib_uverbs_modify_srq modify = {
		.srq_handle = pair.srq->handle, .attr_mask = roll(5), .max_wr = roll(64),
		.srq_limit = roll(64),
	};

	switch (roll(9)) {
	case 0:
		COMMAND(ALLOC_PD, alloc_pd);
		break;
	case 1:
		COMMAND(CREATE_CQ, create_cq, .cqe = roll(2000), .comp_channel = -1);
		break;
	case 2:
		COMMAND(RESIZE_CQ, resize_cq, .cq_handle = pair.cq->handle, .cqe = roll(2000));
		break;
	case 3:
		COMMAND(CREATE_SRQ, create_srq, .pd_handle = pd->handle, .max_wr = roll(100),
			.max_sge = roll(40));
		break;
	case 4:
		COMMAND(CREATE_QP, create_qp, .pd_handle = pd->handle,
			.send_cq_handle = pair.cq->handle, .recv_cq_handle = pair.cq->handle,
			.max_send_wr = roll(50), .max_recv_wr = roll(50), .max_send_sge = roll(40),
			.max_inline_data = roll(1200), .qp_type = IBV_QPT_RC + roll(3));
		break;
	case 5:
		COMMAND(REG_MR, reg_mr, .start = (uintptr_t)scratch, .hca_va = (uintptr_t)scratch,
			.length = any_value(), .pd_handle = pd->handle, .access_flags = roll(128));
		break;
	case 6:
		COMMAND(ALLOC_MW, alloc_mw, .pd_handle = pd->handle, .mw_type = roll(4));
		break;
	case 7:
		call(context->cmd_fd, IB_USER_VERBS_CMD_MODIFY_SRQ, BYTES(modify), 0);
		break;
	default:
		get_context();
	}
}

static void any_method(void)
{
	static const uint16_t objects[] = {
		RIVET_OBJECT_RING, RIVET_OBJECT_RING, RIVET_OBJECT_RING, RIVET_OBJECT_CONTEXT,
		UVERBS_OBJECT_DM, UVERBS_OBJECT_QP,
	};
	const uint32_t handles[] = {
		pair.cq->handle, pair.srq->handle, pair.sender->handle, pd->handle, roll(50),
	};
	uint16_t object = objects[roll(COUNT_OF(objects))];
	uint32_t depth = roll(4) ? roll(100) : any_value();
	struct bytes answer = any_response();
	struct ib_uverbs_attr attrs[] = {
		{ .attr_id = OWN, .data = handles[roll(COUNT_OF(handles))] },
		raw_output(OWN + (object == RIVET_OBJECT_RING ? 2 : 1), answer),
		raw_input(RIVET_ATTR_STAGE_DEPTH, BYTES(depth)),
		raw_input(RIVET_ATTR_STAGE_MEMORY, any_request()),
	};
	size_t count = object == RIVET_OBJECT_RING ? 3 + roll(2) : roll(3);

	if (!roll(8))
		attrs[roll(COUNT_OF(attrs))].attr_id = OWN + roll(6);
	judge(raw_method(context->cmd_fd, object, OWN + roll(9) / 4, attrs, count), answer);
}

/* A ring that the kernel has just described, or no ring at all. */
static void any_mapping(void)
{
	struct rivet_mmap_info map;
	void *memory;

	memcpy(&map, response, sizeof(map));
	if (!roll(3))
		map = (struct rivet_mmap_info){ roll(64) * 4 * KIB, roll(8) * 4 * KIB };
	memory = mmap(NULL, map.length % (16 * MIB), PROT_READ, roll(8) ? MAP_SHARED : MAP_PRIVATE,
		      context->cmd_fd, map.offset % (1ULL << 40));
	judge(memory == MAP_FAILED ? errno : 0, BYTES(response));
	if (memory != MAP_FAILED)
		CHECK_OK(munmap(memory, map.length % (16 * MIB)));
}

static void any_doorbell(void)
{
	unsigned long qpn = roll(2) ? any_value() : pair.sender->qp_num - 20 + roll(100);

	judge(ioctl(to_context(context)->doorbell_fd, RIVET_IOCTL_DOORBELL + !roll(8), qpn) ?
	      errno : 0, BYTES(response));
}

static void one_context(void)
{
	static void (*const kinds[])(void) = {
		any_command, any_command, any_command, any_method, any_method, any_mapping,
		any_doorbell,
	};

	open_device(!roll(4));
	pair = (struct pair){ .send_depth = 4, .recv_depth = 4, .use_srq = true };
	pair_create(&pair);
	for (int i = 0; i < CALLS; i++)
		kinds[roll(COUNT_OF(kinds))]();
}

/*
 * A child for each context, so that all that it has made goes with it. About a
 * tenth of the calls are taken, but in one context of hundreds only half of that.
 */
static void random_driver_data(void)
{
	uint64_t *all_taken = mmap(NULL, sizeof(*all_taken), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	/* Nothing else lies within reach of a length that is too great. */
	uint8_t *reserve = mmap(NULL, 4 * SCRATCH, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned int round;

	CHECK(all_taken != MAP_FAILED);
	scratch = reserve + SCRATCH;
	CHECK(reserve != MAP_FAILED && !mprotect(scratch, SCRATCH, PROT_READ | PROT_WRITE));
	bystander_start();
	for (round = 0; another_round(round, 20); round++) {
		if (in_child()) {
			dice = seed << 32 | round;
			one_context();
			CHECK(taken && refused > CALLS / 20);
			*all_taken += taken;
			_exit(0);
		}
	}
	bystander_stop();
	CHECK(*all_taken > round * CALLS / 20);
	printf("figures: %u calls, of which %llu were taken\n", round * CALLS,
	       (unsigned long long)*all_taken);
}

const struct test_case cases[] = {
	CASE(random_driver_data),
	{}
};
