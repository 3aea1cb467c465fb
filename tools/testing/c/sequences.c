// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Random sequences of verbs, valid and not, checked against model.c after each
 * step. It prints what it saw, which must be the same on every transport.
 */
#include <poll.h>
#include <sys/mman.h>

#include "model.h"

#define STEPS		1500
#define QKEY		0x11111111
#define REMOTE \
	(IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define EVERYTHING	(IBV_ACCESS_LOCAL_WRITE | REMOTE)

static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };

static struct side sides[2];
static struct end ends[COUNT_OF(types)][2];
static struct ibv_pd *foreign_pd;
static struct ibv_ah *ah;
static uint64_t dice, last_id, digest;
static unsigned int statuses[IBV_WC_GENERAL_ERR + 1];

static unsigned int roll(unsigned int limit)
{
	return random_below(&dice, limit);
}

static bool rarely(void)
{
	return !roll(30);
}

static void record(uint64_t seen)
{
	digest ^= seen;
	digest = random_next(&digest);
}

static void register_anew(struct side *side, struct region *region)
{
	bool valid;

	if (region->mr)
		CHECK_OK(ibv_dereg_mr(region->mr));
	region->mr = NULL;
	if (!roll(8))
		return;

	region->foreign = rarely();
	region->access = roll(6) ? EVERYTHING : roll(EVERYTHING + 1);
	region->start = roll(ARENA / 8);
	region->length = 1 + (rarely() ? roll(64) : ARENA / 2 + roll(ARENA / 4));
	valid = (region->access & IBV_ACCESS_LOCAL_WRITE) ||
		!(region->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC));

	region->mr = ibv_reg_mr(region->foreign ? foreign_pd : pd, side->arena + region->start,
				region->length, region->access);
	CHECK_EQ(region->mr ? 0 : errno, valid ? 0 : EINVAL);
	if (valid)
		region->key = region->mr->rkey;
}

static const struct region *any_region(const struct side *side)
{
	const struct region *region;
	int tries = rarely() ? 1 : 5;

	do {
		region = &side->regions[roll(REGIONS)];
	} while (--tries && (!region->mr || region->foreign || region->access != EVERYTHING));
	return region;
}

/* Within the arena, and unless it may @stray or does not fit, within the region. */
static struct piece any_piece(const struct region *region, uint32_t length, bool stray)
{
	struct piece piece = { region->key, region->start, length };

	if (length <= region->length)
		piece.start += roll(region->length - length + 1);
	if (stray && rarely())
		piece.start = roll(2) ? region->start - !!region->start :
					region->start + region->length + 1 - length;
	if (piece.start > ARENA - length)
		piece.start = ARENA - length;
	if (stray && !roll(100))
		piece.key ^= 1U << roll(32);
	return piece;
}

static uint32_t any_length(void)
{
	static const uint32_t limits[] = { 2, 40, 300, 300, 300, 3 * PATH_MTU };

	if (rarely())
		return roll(40 * KIB);
	return roll(8) ? roll(limits[roll(COUNT_OF(limits))]) : PATH_MTU - 1 + roll(3);
}

static void fill_sges(struct ibv_sge *sge, const struct side *side, const struct work *work)
{
	for (const struct piece *piece = work->local; piece < work->local + work->count; piece++)
		*sge++ = (struct ibv_sge){ (uintptr_t)side->arena + piece->start, piece->length,
					   piece->key };
}

static void post_recv(struct end *end)
{
	const struct region *region = any_region(end->side);
	struct work work = { .id = ++last_id, .count = rarely() ? 0 : 1 + roll(MAX_SGE) };
	struct ibv_sge sges[MAX_SGE];
	struct ibv_recv_wr *bad, wr = { .wr_id = work.id, .sg_list = sges, .num_sge = work.count };

	for (int i = 0; i < work.count; i++) {
		uint32_t length = roll(6) ? 45 * KIB : any_length();

		work.local[i] = any_piece(region, 1 + length % (region->length ?: 1), false);
	}
	fill_sges(sges, end->side, &work);
	CHECK_EQ(ibv_post_recv(end->qp, &wr, &bad), model_recv(end, &work));
}

/* What follows a fetch in its list needs a fence, and inline bytes would not wait for that. */
static struct work any_work(const struct end *end, bool after_fetch)
{
	enum ibv_qp_type type = end->qp->qp_type;
	const struct side *far = end->peer->side;
	struct work work = {
		.id = ++last_id,
		.opcode = type == IBV_QPT_UD ? IBV_WR_SEND + roll(2) :
			  roll(type == IBV_QPT_UC ? IBV_WR_RDMA_READ : IBV_WR_LOCAL_INV),
		.flags = roll(2) ? IBV_SEND_SIGNALED : 0,
		.count = roll(MAX_SGE + 1),
		.swap = random_next(&dice),
		.imm = random_next(&dice),
	};

	for (int i = 0; i < work.count; i++)
		work.local[i] = any_piece(any_region(end->side),
					  any_length() % (type == IBV_QPT_UD ? 300 : ARENA), true);
	if (work_is_atomic(&work) && !rarely()) {
		work.count = 1;
		work.local[0] = any_piece(any_region(end->side), sizeof(uint64_t), true);
	}

	work.remote = any_piece(any_region(far), work_length(&work), true);
	if (work_is_atomic(&work) && !rarely())
		work.remote.start &= ~7;
	work.compare_add = random_next(&dice);
	if (work_is_atomic(&work) && work.remote.length == sizeof(uint64_t) && roll(2))
		memcpy(&work.compare_add, far->image + work.remote.start, sizeof(uint64_t));

	/* On the wire a read would be under way before a local fault of an earlier one shows. */
	if (after_fetch && (work.opcode != IBV_WR_RDMA_READ || end->state != end->peer->state))
		work.flags |= IBV_SEND_FENCE;
	else if (!work_fetches(&work) && work_length(&work) <= MAX_INLINE && !roll(3))
		work.flags |= IBV_SEND_INLINE;
	return work;
}

static struct ibv_send_wr request_of(const struct end *end, const struct work *work,
				     struct ibv_sge *sges)
{
	uint64_t addr = (uintptr_t)end->peer->side->arena + work->remote.start;
	struct ibv_send_wr wr = {
		.wr_id = work->id,
		.sg_list = sges,
		.num_sge = work->count,
		.opcode = work->opcode,
		.send_flags = work->flags,
		.imm_data = work->imm,
		.wr.rdma = { addr, work->remote.key },
	};

	fill_sges(sges, end->side, work);
	if (work_is_atomic(work))
		wr.wr.atomic = (typeof(wr.wr.atomic)){ addr, work->compare_add, work->swap,
						       work->remote.key };
	if (end->qp->qp_type == IBV_QPT_UD)
		wr.wr.ud = (typeof(wr.wr.ud)){ ah, end->peer->qp->qp_num, QKEY };
	return wr;
}

static void post_sends(struct end *end)
{
	struct ibv_send_wr *bad = NULL, wrs[DEPTH + 1];
	struct ibv_sge sges[DEPTH][MAX_SGE];
	bool refused = end->state == IBV_QPS_RESET, fetched = false;
	int count = 0;

	for (int tries = 1 + roll(DEPTH); tries; tries--) {
		struct work work = any_work(end, fetched);

		/* The last one tells that all are done, so an RC list must have it. */
		while (tries == 1 && end->qp->qp_type == IBV_QPT_RC &&
		       !model_is_certain(end, &work))
			work = any_work(end, fetched);
		if (!model_is_certain(end, &work))
			continue;
		if (tries == 1 || end->qp->qp_type != IBV_QPT_RC)
			work.flags |= IBV_SEND_SIGNALED;
		if (!refused)
			model_send(end, &work);
		fetched |= work_fetches(&work);
		wrs[count] = request_of(end, &work, sges[count]);
		wrs[count].next = &wrs[count + 1];
		count++;
	}
	if (!count)
		return;

	/* A request that the call refuses leaves those before it posted. */
	wrs[count] = (struct ibv_send_wr){ .opcode = IBV_WR_SEND, .num_sge = MAX_SGE + 1 };
	if (!rarely())
		wrs[count - 1].next = NULL;
	CHECK_EQ(ibv_post_send(end->qp, wrs, &bad), refused || wrs[count - 1].next ? ENOMEM : 0);
	CHECK(bad == (refused ? wrs : wrs[count - 1].next));
}

static void move(struct end *end, enum ibv_qp_state state)
{
	set_state(end->qp, state);
	if (state == IBV_QPS_ERR)
		model_stop(end);
	end->state = state;
	end->recv_count = 0;
}

static void reconnect(struct end *end)
{
	struct ibv_qp_attr attr = connection_attr(end->qp, random_next(&dice));

	/* A peer that is gone costs half a second, and a receive must be there at once. */
	attr.timeout = 16;
	attr.retry_cnt = 1;
	attr.rnr_retry = 0;
	attr.qkey = QKEY;
	move(end, IBV_QPS_RESET);
	move(end->peer, IBV_QPS_RESET);
	for (int i = 0; i < 2; i++, end = end->peer) {
		end->access = roll(10) ? REMOTE : roll(EVERYTHING + 1) & REMOTE;
		end->state = IBV_QPS_RTS;
		attr.qp_access_flags = end->access;
		attr.dest_qp_num = end->peer->qp->qp_num;
		CHECK_OK(bring_up(end->qp, &attr));
	}
}

static void refuse_transition(const struct end *end)
{
	struct ibv_qp_attr attr = { .qp_state = roll(2) ? IBV_QPS_RTR : IBV_QPS_SQE };

	CHECK_EQ(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE), EINVAL);
}

static void check_completion(const struct ibv_wc *wc, const struct ibv_wc *wanted)
{
	CHECK_EQ(wc->wr_id, wanted->wr_id);
	CHECK_EQ(wc->status, wanted->status);
	statuses[wc->status]++;
	record(wc->wr_id << 8 | wc->status);
	if (wc->status)
		return;

	CHECK_EQ(wc->opcode, wanted->opcode);
	CHECK_EQ(wc->byte_len, wanted->byte_len);
	CHECK_EQ(wc->wc_flags, wanted->wc_flags);
	CHECK_EQ(wc->imm_data, wanted->imm_data);
}

static void check_queue(struct ibv_cq *cq, struct expected *queue)
{
	struct ibv_wc wc;

	for (unsigned int i = 0; i < queue->count; i++) {
		memset(&wc, 0, sizeof(wc));
		WAIT_UNTIL(ibv_poll_cq(cq, 1, &wc));
		check_completion(&wc, &queue->wc[i]);
	}
	CHECK_EQ(ibv_poll_cq(cq, 1, &wc), 0);
	queue->count = 0;
}

static void check_end(struct end *end)
{
	check_queue(end->qp->send_cq, &end->sends);
	check_queue(end->qp->recv_cq, &end->receives);
	if (end->event != NO_EVENT)
		expect_event(end->event, end->qp);
	end->event = NO_EVENT;
	CHECK_EQ(state_of(end->qp), end->state);
}

static void check_memory(struct side *side)
{
	while (side->vague_count) {
		const struct piece *vague = &side->vague[--side->vague_count];

		memset(side->arena + vague->start, 0, vague->length);
		memset(side->image + vague->start, 0, vague->length);
	}
	CHECK(!memcmp(side->arena, side->image, ARENA));
}

static void step(struct end *end)
{
	bool healthy = end->state == IBV_QPS_RTS && end->peer->state == IBV_QPS_RTS;
	/* Each request to a peer that is gone takes its timeouts. */
	bool slow = !healthy && end->state == IBV_QPS_RTS && end->qp->qp_type == IBV_QPT_RC;
	unsigned int choice = roll(100);

	if (!healthy && roll(slow ? 20 : 2)) {
		reconnect(end);
	} else if (choice < 50) {
		for (int count = roll(DEPTH); count && end->peer->recv_count < DEPTH; count--)
			post_recv(end->peer);
		post_sends(end);
	} else if (choice < 85) {
		post_recv(end);
	} else if (choice < 94) {
		register_anew(end->side, &end->side->regions[roll(REGIONS)]);
	} else if (choice < 98) {
		refuse_transition(end);
	} else {
		move(end, end->state == IBV_QPS_RESET || roll(2) ? IBV_QPS_RESET : IBV_QPS_ERR);
	}

	check_end(end);
	check_end(end->peer);
	check_memory(end->side);
	check_memory(end->peer->side);
}

static void set_up_side(int number)
{
	struct side *side = &sides[number];

	side->arena = mmap(NULL, ARENA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(side->arena != MAP_FAILED);
	for (int i = 0; i < ARENA; i++)
		side->image[i] = random_next(&dice);
	memcpy(side->arena, side->image, ARENA);
	for (int i = 0; i < REGIONS; i++)
		register_anew(side, &side->regions[i]);

	for (size_t i = 0; i < COUNT_OF(types); i++) {
		struct ibv_qp_init_attr init = {
			.send_cq = ibv_create_cq(context, 4 * DEPTH, NULL, NULL, 0),
			.recv_cq = ibv_create_cq(context, 4 * DEPTH, NULL, NULL, 0),
			.cap = { DEPTH, DEPTH, MAX_SGE, MAX_SGE, MAX_INLINE },
			.qp_type = types[i],
		};

		ends[i][number] = (struct end){
			.side = side,
			.peer = &ends[i][!number],
			.qp = ibv_create_qp(pd, &init),
			.event = NO_EVENT,
		};
		CHECK(ends[i][number].qp);
	}
}

static void run(void)
{
	struct pollfd events = { .events = POLLIN };
	struct ibv_ah_attr path;

	dice = seed;
	open_device(false);
	foreign_pd = ibv_alloc_pd(context);
	path = path_to_self();
	ah = ibv_create_ah(pd, &path);
	CHECK(foreign_pd && ah);
	set_up_side(0);
	set_up_side(1);

	for (int i = 0; i < STEPS; i++)
		step(&ends[roll(3) ? 0 : 1 + roll(2)][roll(2)]);

	events.fd = context->async_fd;
	CHECK_EQ(poll(&events, 1, 0), 0);
	for (int i = 0; i < ARENA; i++)
		record(sides[0].arena[i] << 8 | sides[1].arena[i]);
	printf("digest %llx\n", (unsigned long long)digest);
	for (size_t status = 0; status < COUNT_OF(statuses); status++)
		if (statuses[status])
			printf("%zu %u\n", status, statuses[status]);
}

const struct test_case cases[] = {
	CASE(run),
	{}
};
