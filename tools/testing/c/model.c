// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "model.h"

uint32_t work_length(const struct work *work)
{
	uint32_t length = 0;

	for (int i = 0; i < work->count; i++)
		length += work->local[i].length;
	return length;
}

static bool is_send(const struct work *work)
{
	return work->opcode == IBV_WR_SEND || work->opcode == IBV_WR_SEND_WITH_IMM;
}

static bool has_imm(const struct work *work)
{
	return work->opcode == IBV_WR_SEND_WITH_IMM || work->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static uint32_t header_of(const struct end *end)
{
	return end->qp->qp_type == IBV_QPT_UD ? GRH : 0;
}

/* Nothing about an empty piece is checked. */
static bool allows(const struct side *side, const struct piece *piece, unsigned int access)
{
	for (const struct region *r = side->regions; r < side->regions + REGIONS; r++)
		if (r->mr && r->key == piece->key && !r->foreign && !(access & ~r->access) &&
		    piece->start >= r->start &&
		    piece->start + piece->length <= r->start + r->length)
			return true;
	return !piece->length;
}

/* Where in the message the first piece starts that may not be used, or -1. */
static int first_fault(const struct side *side, const struct work *work, unsigned int access)
{
	for (int i = 0, at = 0; i < work->count; at += work->local[i++].length)
		if (!allows(side, &work->local[i], access))
			return at;
	return -1;
}

static int local_fault(const struct end *end, const struct work *work)
{
	if (work->flags & IBV_SEND_INLINE)
		return -1;
	return first_fault(end->side, work, work_fetches(work) ? IBV_ACCESS_LOCAL_WRITE : 0);
}

static enum ibv_wc_status local_status(const struct end *end, const struct work *work)
{
	if (end->state != IBV_QPS_RTS)
		return IBV_WC_WR_FLUSH_ERR;
	if (work_is_atomic(work) && work_length(work) != sizeof(uint64_t))
		return IBV_WC_LOC_LEN_ERR;
	return local_fault(end, work) < 0 ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR;
}

/* Only the packet with the immediate data can fail the receive. */
static bool fails_with_recv(const struct work *work)
{
	return has_imm(work) && work_length(work) <= PATH_MTU;
}

static bool recv_is_short(const struct end *peer, const struct work *work)
{
	return header_of(peer) + work_length(work) > work_length(peer->recvs);
}

/* A receive has one key for all its pieces. */
static bool recv_is_bad(const struct end *peer, const struct work *work)
{
	return header_of(peer) + work_length(work) &&
	       first_fault(peer->side, peer->recvs, IBV_ACCESS_LOCAL_WRITE) >= 0;
}

static enum ibv_wc_status remote_status(const struct end *peer, const struct work *work)
{
	unsigned int access = work_is_atomic(work) ? IBV_ACCESS_REMOTE_ATOMIC :
			      work_fetches(work) ? IBV_ACCESS_REMOTE_READ :
			      is_send(work) ? 0 : IBV_ACCESS_REMOTE_WRITE;

	if (peer->state != IBV_QPS_RTS && peer->state != IBV_QPS_SQE)
		return IBV_WC_RETRY_EXC_ERR;
	if ((access & ~peer->access) || (work_is_atomic(work) && work->remote.start % 8))
		return IBV_WC_REM_INV_REQ_ERR;
	if (access && !allows(peer->side, &work->remote, access))
		return fails_with_recv(work) && !peer->recv_count ? IBV_WC_RNR_RETRY_EXC_ERR :
								    IBV_WC_REM_ACCESS_ERR;
	if ((is_send(work) || has_imm(work)) && !peer->recv_count)
		return IBV_WC_RNR_RETRY_EXC_ERR;
	if (is_send(work) && recv_is_short(peer, work))
		return IBV_WC_REM_INV_REQ_ERR;
	return is_send(work) && recv_is_bad(peer, work) ? IBV_WC_REM_OP_ERR : IBV_WC_SUCCESS;
}

/*
 * Which of two faults a long message meets first depends on how it is cut. And
 * nobody can wait for an unreliable message that completes no receive.
 */
bool model_is_certain(const struct end *end, const struct work *work)
{
	bool several_packets = work_length(work) > PATH_MTU;

	if (local_status(end, work))
		return !several_packets || local_fault(end, work) <= 0;
	if (end->qp->qp_type != IBV_QPT_RC)
		return (is_send(work) || has_imm(work)) && !remote_status(end->peer, work);
	return !several_packets || !is_send(work) || !end->peer->recv_count ||
	       !recv_is_short(end->peer, work) || !recv_is_bad(end->peer, work);
}

static struct ibv_wc *expect(struct expected *queue, uint64_t id, enum ibv_wc_status status)
{
	CHECK(queue->count < COUNT_OF(queue->wc));
	queue->wc[queue->count] = (struct ibv_wc){ .wr_id = id, .status = status };
	return &queue->wc[queue->count++];
}

static struct ibv_wc *end_recv(struct end *end, enum ibv_wc_status status)
{
	struct ibv_wc *wc = expect(&end->receives, end->recvs->id, status);

	memmove(end->recvs, end->recvs + 1, --end->recv_count * sizeof(*end->recvs));
	return wc;
}

void model_stop(struct end *end)
{
	end->state = IBV_QPS_ERR;
	while (end->recv_count)
		end_recv(end, IBV_WC_WR_FLUSH_ERR);
}

static void blur(struct side *side, const struct piece *pieces, int count, uint32_t length)
{
	for (; count-- && length; pieces++) {
		struct piece *vague = &side->vague[side->vague_count++];

		CHECK(side->vague_count <= COUNT_OF(side->vague));
		*vague = *pieces;
		vague->length = vague->length < length ? vague->length : length;
		length -= vague->length;
	}
}

static void gather(uint8_t *to, const struct side *side, const struct piece *pieces, int count)
{
	for (; count--; to += pieces++->length)
		memcpy(to, side->image + pieces->start, pieces->length);
}

static void scatter(struct side *side, const struct piece *pieces, const uint8_t *from,
		    uint32_t length)
{
	for (uint32_t part; length; length -= part, from += part, pieces++) {
		part = pieces->length < length ? pieces->length : length;
		memcpy(side->image + pieces->start, from, part);
	}
}

static void refuse(struct end *peer, const struct work *work, enum ibv_wc_status status)
{
	/* The first packets may have landed before a later one was refused. */
	uint32_t landed = work_length(work) > PATH_MTU ? work_length(work) : 0;

	if (status == IBV_WC_RNR_RETRY_EXC_ERR && !is_send(work))
		blur(peer->side, &work->remote, 1, landed);
	if (status == IBV_WC_RNR_RETRY_EXC_ERR || status == IBV_WC_RETRY_EXC_ERR)
		return;

	if (status == IBV_WC_REM_ACCESS_ERR && fails_with_recv(work)) {
		end_recv(peer, IBV_WC_LOC_ACCESS_ERR);
	} else if (!is_send(work)) {
		peer->event = status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR :
								IBV_EVENT_QP_REQ_ERR;
	} else if (status == IBV_WC_REM_OP_ERR) {
		end_recv(peer, IBV_WC_LOC_PROT_ERR);
	} else {
		blur(peer->side, peer->recvs->local, peer->recvs->count, landed);
		end_recv(peer, IBV_WC_LOC_LEN_ERR);
	}
	model_stop(peer);
}

static void fetch(struct end *end, const struct work *work, bool lands)
{
	uint8_t *target = end->peer->side->image + work->remote.start;
	uint64_t word;

	if (lands)
		scatter(end->side, work->local, target, work_length(work));
	if (!work_is_atomic(work))
		return;

	memcpy(&word, target, sizeof(word));
	if (work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		word += work->compare_add;
	else if (word == work->compare_add)
		word = work->swap;
	memcpy(target, &word, sizeof(word));
}

static void deliver(struct end *end, const struct work *work)
{
	static uint8_t message[GRH + MAX_SGE * ARENA];
	uint32_t header = header_of(end), length = header + work_length(work);
	struct end *peer = end->peer;
	struct ibv_wc *wc;

	gather(message + header, end->side, work->local, work->count);
	scatter(peer->side, is_send(work) ? peer->recvs->local : &work->remote, message, length);
	if (!is_send(work) && !has_imm(work))
		return;

	blur(peer->side, peer->recvs->local, peer->recvs->count, header);
	wc = end_recv(peer, IBV_WC_SUCCESS);
	wc->opcode = is_send(work) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
	wc->byte_len = length;
	wc->wc_flags = (header ? IBV_WC_GRH : 0) | (has_imm(work) ? IBV_WC_WITH_IMM : 0);
	wc->imm_data = has_imm(work) ? work->imm : 0;
}

void model_send(struct end *end, const struct work *work)
{
	static const enum ibv_wc_opcode opcodes[] = {
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[IBV_WR_SEND] = IBV_WC_SEND,
		[IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
		[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
	};
	enum ibv_wc_status status = local_status(end, work);
	struct ibv_wc *wc;

	/* The local memory of a read or an atomic is looked at only when the response comes. */
	if (!status || (status == IBV_WC_LOC_PROT_ERR && work_fetches(work))) {
		enum ibv_wc_status remote = remote_status(end->peer, work);

		if (remote)
			refuse(end->peer, work, remote);
		else if (work_fetches(work))
			fetch(end, work, !status);
		else
			deliver(end, work);
		status = remote ?: status;
	}

	if (status || (work->flags & IBV_SEND_SIGNALED)) {
		wc = expect(&end->sends, work->id, status);
		wc->opcode = opcodes[work->opcode];
		wc->byte_len = work_fetches(work) ? work_length(work) : 0;
		wc->wc_flags = has_imm(work) ? IBV_WC_WITH_IMM : 0;
	}
	if (status && end->qp->qp_type == IBV_QPT_RC)
		model_stop(end);
	else if (status && end->state == IBV_QPS_RTS)
		end->state = IBV_QPS_SQE;
}

/* Returns what the post must. */
int model_recv(struct end *end, const struct work *work)
{
	if (end->state == IBV_QPS_RESET)
		return EINVAL;
	if (end->recv_count == DEPTH)
		return ENOMEM;

	end->recvs[end->recv_count++] = *work;
	if (end->state == IBV_QPS_ERR)
		model_stop(end);
	return 0;
}
