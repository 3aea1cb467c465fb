// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <poll.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#include "fixture.h"

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
		IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

const char *device_name;
uint64_t seed = 1;
struct ibv_context *context;
struct ibv_pd *pd;

static int gid_index;
static bool debug_kernel;

void fail_at(const char *file, int line, const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	printf("%s:%d: %s [RIVET_TEST_SEED=%llu]\n", file, line, text,
	       (unsigned long long)seed);
	_exit(1);
}

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

/* Seconds. Only a failing test waits this long. */
double patience(void)
{
	return debug_kernel ? 120 : 30;
}

void keep_waiting(const char *file, int line, const char *what, double *since)
{
	if (!*since)
		*since = now();
	else if (now() - *since > patience())
		fail_at(file, line, "timed out waiting for %s", what);
	sched_yield();
}

/* A count of rounds that the running kernel can afford. */
unsigned int scaled(unsigned int count)
{
	return debug_kernel ? (count + 9) / 10 : count;
}

/* Whether to go on: for scaled(@count) rounds, and under `make soak` until its time is up. */
bool another_round(unsigned int round, unsigned int count)
{
	static double end;

	if (!round)
		end = now() + atoi(getenv("RIVET_TEST_SECONDS") ?: "0");
	return round < scaled(count) || now() < end;
}

/* Returns true in a new process, and false once that has exited with 0. */
bool in_child(void)
{
	pid_t child = fork();
	int status;

	CHECK(child >= 0);
	if (!child)
		return true;
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
	return false;
}

/* SplitMix64: any state is a good seed, neighbouring ones too. */
uint64_t random_next(uint64_t *state)
{
	uint64_t x = *state += 0x9e3779b97f4a7c15;

	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

unsigned int random_below(uint64_t *state, unsigned int limit)
{
	return random_next(state) % limit;
}

pthread_t start_thread(void *(*body)(void *), void *arg)
{
	pthread_t thread;

	CHECK_OK(pthread_create(&thread, NULL, body, arg));
	return thread;
}

struct ibv_device *find_device(void)
{
	static struct ibv_device **list;
	struct ibv_device **device;

	if (!list)
		list = ibv_get_device_list(NULL);
	for (device = list; device && *device; device++)
		if (!strcmp(ibv_get_device_name(*device), device_name))
			return *device;
	FAIL("no device %s", device_name);
}

void open_device(bool polling)
{
	CHECK_OK(setenv("RIVET_POLL", polling ? "1" : "0", 1));
	context = ibv_open_device(find_device());
	CHECK(context);
	pd = ibv_alloc_pd(context);
	CHECK(pd);
}

void delete_device(void)
{
	char command[128];

	snprintf(command, sizeof(command), "rdma link delete %s", device_name);
	CHECK_OK(system(command));
}

/* Passes over other events. @element is NULL for an event of the device. */
void expect_event(enum ibv_event_type type, const void *element)
{
	struct pollfd fd = { .fd = context->async_fd, .events = POLLIN };
	struct ibv_async_event event;

	do {
		if (poll(&fd, 1, patience() * 1000) != 1)
			FAIL("no event \"%s\"", ibv_event_type_str(type));
		CHECK_OK(ibv_get_async_event(context, &event));
		ibv_ack_async_event(&event);
	} while (event.event_type != type ||
		 (element && event.element.qp != element));
}

struct ibv_mr *region_create(size_t length)
{
	void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr;

	CHECK(memory != MAP_FAILED);
	mr = ibv_reg_mr(pd, memory, length, ACCESS);
	CHECK(mr);
	return mr;
}

void region_destroy(struct ibv_mr *mr)
{
	size_t length = mr->length;
	void *memory = mr->addr;

	CHECK_OK(ibv_dereg_mr(mr));
	CHECK_OK(munmap(memory, length));
}

struct ibv_sge region_sge(const struct ibv_mr *mr, size_t offset, size_t length)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr + offset, length, mr->lkey };
}

static struct ibv_qp *create_qp(const struct pair *pair, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr_ex init = {
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     (pair->send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = pd,
		.send_ops_flags = pair->send_ops,
		.send_cq = pair->cq,
		.recv_cq = pair->cq,
		.srq = srq,
		.cap = {
			.max_send_wr = pair->send_depth,
			.max_recv_wr = pair->recv_depth,
			.max_send_sge = MAX_SGE,
			.max_recv_sge = MAX_SGE,
			.max_inline_data = MAX_INLINE,
		},
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = ibv_create_qp_ex(context, &init);

	CHECK(qp);
	return qp;
}

struct ibv_ah_attr path_to_self(void)
{
	static struct ibv_port_attr port;
	static union ibv_gid gid;

	if (!gid.global.interface_id) {
		CHECK_OK(ibv_query_port(context, 1, &port));
		CHECK_OK(ibv_query_gid(context, 1, gid_index, &gid));
	}
	return (struct ibv_ah_attr){
		.dlid = port.lid,
		.is_global = 1,
		.port_num = 1,
		.grh = { .dgid = gid, .sgid_index = gid_index, .hop_limit = 1 },
	};
}

/* It waits for a receive for ever, and gives an absent peer about 8 seconds. */
struct ibv_qp_attr connection_attr(const struct ibv_qp *peer, uint32_t psn)
{
	return (struct ibv_qp_attr){
		.port_num = 1,
		.qp_access_flags = ACCESS,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.sq_psn = psn & 0xffffff,
		.rq_psn = psn & 0xffffff,
		.max_rd_atomic = 16,
		.max_dest_rd_atomic = 16,
		.min_rnr_timer = 8,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
		.ah_attr = path_to_self(),
	};
}

/* From RESET to RTS. Returns 0 or an errno. */
int bring_up(struct ibv_qp *qp, struct ibv_qp_attr *attr)
{
	bool datagram = qp->qp_type == IBV_QPT_UD, reliable = qp->qp_type == IBV_QPT_RC;
	const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				 (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS),
		[IBV_QPS_RTR] = (datagram ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
						IBV_QP_RQ_PSN) |
				(reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0),
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN |
				(reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					    IBV_QP_MAX_QP_RD_ATOMIC : 0),
	};
	int err = 0;

	for (attr->qp_state = IBV_QPS_INIT; attr->qp_state <= IBV_QPS_RTS && !err; attr->qp_state++)
		err = ibv_modify_qp(qp, attr, IBV_QP_STATE | masks[attr->qp_state]);
	return err;
}

static int connect_pair(const struct pair *pair, uint32_t psn)
{
	struct ibv_qp_attr there = connection_attr(pair->receiver, psn);
	struct ibv_qp_attr back = connection_attr(pair->sender, psn);

	there.timeout = pair->timeout ?: there.timeout;
	return bring_up(pair->sender, &there) ?: bring_up(pair->receiver, &back);
}

/* Returns 0 or an errno. */
int pair_reconnect(const struct pair *pair, uint32_t psn)
{
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };

	return ibv_modify_qp(pair->sender, &reset, IBV_QP_STATE) ?:
	       ibv_modify_qp(pair->receiver, &reset, IBV_QP_STATE) ?: connect_pair(pair, psn);
}

void pair_create(struct pair *pair)
{
	struct ibv_srq_init_attr init = {
		.attr = { .max_wr = pair->recv_depth, .max_sge = MAX_SGE },
	};

	pair->channel = ibv_create_comp_channel(context);
	CHECK(pair->channel);
	pair->cq_attr.cqe = pair->send_depth + pair->recv_depth;
	pair->cq_attr.channel = pair->channel;
	pair->cq_ex = ibv_create_cq_ex(context, &pair->cq_attr);
	pair->cq = ibv_cq_ex_to_cq(pair->cq_ex);
	CHECK(pair->cq);
	pair->srq = pair->use_srq ? ibv_create_srq(pd, &init) : NULL;
	CHECK(pair->srq || !pair->use_srq);

	pair->sender = create_qp(pair, NULL);
	pair->receiver = create_qp(pair, pair->srq);
	CHECK_OK(connect_pair(pair, 0));
}

void pair_destroy(struct pair *pair)
{
	CHECK_OK(ibv_destroy_qp(pair->sender));
	CHECK_OK(ibv_destroy_qp(pair->receiver));
	if (pair->srq)
		CHECK_OK(ibv_destroy_srq(pair->srq));
	CHECK_OK(ibv_destroy_cq(pair->cq));
	CHECK_OK(ibv_destroy_comp_channel(pair->channel));
}

int pair_post_send(const struct pair *pair, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(pair->sender, wr, &bad);
}

int pair_post_recv(const struct pair *pair, struct ibv_recv_wr *wr)
{
	struct ibv_recv_wr *bad;

	return pair->srq ? ibv_post_srq_recv(pair->srq, wr, &bad) :
			   ibv_post_recv(pair->receiver, wr, &bad);
}

int pair_resize_srq(const struct pair *pair, unsigned int depth)
{
	struct ibv_srq_attr attr = { .max_wr = depth };

	return ibv_modify_srq(pair->srq, &attr, IBV_SRQ_MAX_WR);
}

struct ibv_wc pair_wait(const struct pair *pair)
{
	struct ibv_wc wc;
	int polled;

	WAIT_UNTIL((polled = ibv_poll_cq(pair->cq, 1, &wc)));
	CHECK_EQ(polled, 1);
	return wc;
}

void set_state(struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	CHECK_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
}

enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK_OK(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

struct ibv_send_wr write_request(struct ibv_sge *from, const struct ibv_mr *mr,
				 size_t offset)
{
	return (struct ibv_send_wr){
		.opcode = IBV_WR_RDMA_WRITE,
		.sg_list = from,
		.num_sge = 1,
		.wr.rdma = { (uintptr_t)mr->addr + offset, mr->rkey },
	};
}

int main(int argc, char **argv)
{
	const char *chosen_seed = getenv("RIVET_TEST_SEED");
	const struct test_case *test;

	setvbuf(stdout, NULL, _IOLBF, 0);
	debug_kernel = getenv("RIVET_TEST_DEBUG");
	if (chosen_seed)
		seed = strtoull(chosen_seed, NULL, 0);

	for (test = cases; test->name; test++) {
		if (argc == 1) {
			puts(test->name);
		} else if (argc == 4 && !strcmp(argv[1], test->name)) {
			device_name = argv[2];
			gid_index = atoi(argv[3]);
			test->run();
			return 0;
		}
	}
	if (argc != 1)
		FAIL("usage: %s [CASE DEVICE GID_INDEX]", argv[0]);
	return 0;
}
