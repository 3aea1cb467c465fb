// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The ibv_wr_*() interface for posting sends. A program can abort a batch, but a claimed
 * slot of the send ring cannot be given back. The requests are therefore built in private
 * memory, and ibv_wr_complete() copies them into the ring.
 */
#include <string.h>

#include "send.h"

/*
 * Most flags of enum ibv_qp_create_send_ops_flags are 1 << opcode. These two are not, so
 * rivet_batch_init() translates them.
 */
#define WITH_FLUSH		(1 << 11)
#define WITH_ATOMIC_WRITE	(1 << 12)

/*
 * ibv_wr_post(3) divides the ibv_wr_set_*() calls into two kinds. A DATA setter gives a
 * request's payload, and a QP setter gives its UD address or XRC SRQ number.
 */
#define DATA_SETTER	1
#define QP_SETTER	2

static struct rivet_qp *to_qp(struct ibv_qp_ex *ex)
{
	return (struct rivet_qp *)ex;
}

/*
 * Builders and setters return no error, so the first one is kept for ibv_wr_complete(). @mistake
 * says what is wrong with the latest request, for `rivet run`.
 */
static void set_error(struct rivet_batch *batch, int err, const char *mistake)
{
	if (batch->error)
		return;
	batch->error = err;
	batch->mistake = mistake;
	batch->bad_wr_id = batch->last->wr_id;
}

static struct rivet_swqe *entry_at(const struct rivet_qp *qp, uint32_t i)
{
	return (void *)(qp->batch->entries + (size_t)i * qp->sq.stride);
}

/* Notes which setters the new request takes, and which of those it must have. */
static void expect_setters(struct rivet_batch *batch, enum ibv_qp_type type, uint8_t opcode)
{
	batch->setters = type == IBV_QPT_UD || type == IBV_QPT_XRC_SEND ? QP_SETTER : 0;
	if (opcode == IBV_WR_LOCAL_INV || opcode == IBV_WR_BIND_MW) {
		batch->missing = 0;
		return;
	}

	batch->missing = batch->setters | (opcode == RIVET_WR_FLUSH ? 0 : DATA_SETTER);
	batch->setters |= DATA_SETTER;
}

/* Returns the request that a setter is for. Each kind of setter may come once. */
static struct rivet_swqe *use_setter(struct rivet_batch *batch, uint8_t kind)
{
	if (!(batch->setters & kind))
		set_error(batch, EINVAL, "a setter is repeated, or does not suit its request");
	batch->setters &= ~kind;
	batch->missing &= ~kind;
	return batch->last;
}

static void check_setters(struct rivet_batch *batch)
{
	if (batch->missing & DATA_SETTER)
		set_error(batch, EINVAL, "a request has no ibv_wr_set_sge() or other data setter");
	else if (batch->missing)
		set_error(batch, EINVAL,
			  "a request lacks its ibv_wr_set_ud_addr() or ibv_wr_set_xrc_srqn()");
}

static struct rivet_swqe *begin(struct ibv_qp_ex *ex, uint8_t opcode)
{
	struct rivet_qp *qp = to_qp(ex);
	struct rivet_batch *batch = qp->batch;

	check_setters(batch);
	batch->last = entry_at(qp, batch->count);
	expect_setters(batch, ex->qp_base.qp_type, opcode);
	*batch->last = (struct rivet_swqe){
		.wr_id = ex->wr_id,
		.opcode = opcode,
		.flags = ex->wr_flags & ~IBV_SEND_INLINE,
		.site = batch->site,
	};

	if (!rivet_has_opcode(batch->opcodes, opcode))
		set_error(batch, EINVAL, "the QP's send_ops_flags do not enable this operation");
	if (ex->wr_flags & ~SEND_FLAGS)
		set_error(batch, EINVAL, "wr_flags has a flag that rivet lacks");
	if (batch->count < qp->cap.max_send_wr)
		batch->count++;
	else
		set_error(batch, ENOMEM, "the batch has more requests than the QP's max_send_wr");
	return batch->last;
}

static struct rivet_swqe *begin_rdma(struct ibv_qp_ex *ex, uint8_t opcode, uint32_t rkey,
				     uint64_t addr)
{
	struct rivet_swqe *wqe = begin(ex, opcode);

	wqe->rdma.addr = addr;
	wqe->rdma.rkey = rkey;
	return wqe;
}

static void wr_send(struct ibv_qp_ex *ex)
{
	begin(ex, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 imm_data)
{
	begin(ex, IBV_WR_SEND_WITH_IMM)->imm_data = imm_data;
}

static void wr_send_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	begin(ex, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}

static void wr_local_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	begin(ex, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey;
}

static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr)
{
	begin_rdma(ex, IBV_WR_RDMA_READ, rkey, addr);
}

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr)
{
	begin_rdma(ex, IBV_WR_RDMA_WRITE, rkey, addr);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, __be32 imm_data)
{
	begin_rdma(ex, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, addr)->imm_data = imm_data;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr,
			      uint64_t compare, uint64_t swap)
{
	struct rivet_swqe *wqe = begin_rdma(ex, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, addr);

	wqe->rdma.compare_add = compare;
	wqe->rdma.swap = swap;
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, uint64_t add)
{
	begin_rdma(ex, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, addr)->rdma.compare_add = add;
}

static void wr_bind_mw(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	begin(ex, IBV_WR_BIND_MW)->bind = rivet_bind_of(mw, rkey, info);
	if (mw->type != IBV_MW_TYPE_2)
		set_error(to_qp(ex)->batch, EINVAL, "ibv_wr_bind_mw() needs a window of type 2");
}

static void wr_send_tso(struct ibv_qp_ex *ex, void *header, uint16_t size, uint16_t mss)
{
	begin(ex, IBV_WR_TSO);
}

static void wr_set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct rivet_batch *batch = to_qp(ex)->batch;
	struct rivet_swqe *wqe = use_setter(batch, QP_SETTER);

	if (!ah || ex->qp_base.qp_type != IBV_QPT_UD) {
		set_error(batch, EINVAL,
			  "ibv_wr_set_ud_addr() needs a UD QP and an address handle");
		return;
	}
	wqe->ud.qpn = qpn;
	wqe->ud.qkey = qkey;
	wqe->ud.av = ((struct rivet_ah *)ah)->av;
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *ex, uint32_t srqn)
{
	use_setter(to_qp(ex)->batch, QP_SETTER)->srqn = srqn;
	if (ex->qp_base.qp_type != IBV_QPT_XRC_SEND)
		set_error(to_qp(ex)->batch, EINVAL, "ibv_wr_set_xrc_srqn() needs an XRC QP");
}

static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *list)
{
	struct rivet_qp *qp = to_qp(ex);
	struct rivet_swqe *wqe = use_setter(qp->batch, DATA_SETTER);

	if (!rivet_sges_fit(qp, wqe->opcode, count)) {
		set_error(qp->batch, rivet_send_errno(qp),
			  "a request has more SGEs than the QP's max_send_sge, or a read than max_sge_rd");
		return;
	}
	wqe->count = count;
	rivet_write_sges(wqe->sg_list, list, count);
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t addr, uint32_t length)
{
	wr_set_sge_list(ex, 1, &(struct ibv_sge){ .addr = addr, .length = length, .lkey = lkey });
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t count,
				    const struct ibv_data_buf *list)
{
	struct rivet_qp *qp = to_qp(ex);
	struct rivet_swqe *wqe = use_setter(qp->batch, DATA_SETTER);

	if (!rivet_has_opcode(qp->inline_opcodes, wqe->opcode))
		set_error(qp->batch, EINVAL, "a read or an atomic cannot have inline data");

	wqe->flags |= RIVET_SEND_INLINE;
	for (wqe->count = 0; count--; list++) {
		if (list->length > qp->cap.max_inline_data - wqe->count) {
			set_error(qp->batch, rivet_send_errno(qp),
				  "a request has more inline bytes than the QP's max_inline_data");
			return;
		}
		if (list->length)
			memcpy((char *)(wqe + 1) + wqe->count, list->addr, list->length);
		wqe->count += list->length;
	}
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *addr, size_t length)
{
	wr_set_inline_data_list(ex, 1, &(struct ibv_data_buf){ .addr = addr, .length = length });
}

#if VERBS_LAYOUT >= 44
/* The kernel expects the 8-byte value of an atomic write as inline data. */
static void wr_atomic_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, const void *value)
{
	begin_rdma(ex, RIVET_WR_ATOMIC_WRITE, rkey, addr);
	wr_set_inline_data(ex, (void *)value, sizeof(uint64_t));
}
#endif

#if VERBS_LAYOUT >= 45
static void wr_flush(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, size_t length,
		     uint8_t types, uint8_t level)
{
	struct rivet_swqe *wqe = begin_rdma(ex, RIVET_WR_FLUSH, rkey, addr);

	wqe->rdma.compare_add = level == IBV_FLUSH_MR ? 0 : length;
	wqe->rdma.swap = types | (level == IBV_FLUSH_MR ? RIVET_FLUSH_WHOLE : 0);
	if (!types || (types & ~RIVET_FLUSH_TYPES) || level > IBV_FLUSH_MR ||
	    wqe->rdma.compare_add > UINT32_MAX)
		set_error(to_qp(ex)->batch, EINVAL, "a flush has a wrong type, level or length");
}
#endif

/*
 * The ibv_wr_*() interface keeps the request under construction in the QP itself, so only
 * one thread can build a batch at a time. That holds on any adapter, and is why this way
 * of posting takes a lock.
 */
static void wr_start(struct ibv_qp_ex *ex)
{
	struct rivet_qp *qp = to_qp(ex);
	struct rivet_batch *batch = qp->batch;

	if (!qp->sq.solo)
		pthread_mutex_lock(&batch->lock);
	atomic_store_explicit(&batch->builder, pthread_self(), memory_order_relaxed);
	batch->last = entry_at(qp, qp->cap.max_send_wr);
	batch->count = 0;
	batch->setters = 0;
	batch->missing = 0;
	batch->error = 0;
}

static void wr_abort(struct ibv_qp_ex *ex)
{
	atomic_store_explicit(&to_qp(ex)->batch->builder, 0, memory_order_relaxed);
	if (!to_qp(ex)->sq.solo)
		pthread_mutex_unlock(&to_qp(ex)->batch->lock);
}

/* Copies the batch into the send ring. The caller still has to end it, and to ring the doorbell. */
int rivet_batch_post(struct rivet_qp *qp)
{
	struct rivet_batch *batch = qp->batch;
	int err;

	check_setters(batch);
	err = batch->error ?: rivet_check_state(qp, IBV_QPS_RTS);
	if (!err)
		err = rivet_injected_error(qp, RIVET_POST_SEND) ?:
		      rivet_take_slots(qp->send_slots, &qp->sq, batch->count);
	return err ?: rivet_post_entries(qp, batch->entries, batch->count);
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	struct rivet_qp *qp = to_qp(ex);
	int err = rivet_batch_post(qp);
	bool posted = !err && qp->batch->count;

	wr_abort(ex);
	if (posted)
		rivet_sends_posted(qp);
	return err;
}

static void offer_calls(struct ibv_qp_ex *ex)
{
	ex->wr_start = wr_start;
	ex->wr_complete = wr_complete;
	ex->wr_abort = wr_abort;
	ex->wr_send = wr_send;
	ex->wr_send_imm = wr_send_imm;
	ex->wr_send_inv = wr_send_inv;
	ex->wr_send_tso = wr_send_tso;
	ex->wr_local_inv = wr_local_inv;
	ex->wr_bind_mw = wr_bind_mw;
	ex->wr_rdma_read = wr_rdma_read;
	ex->wr_rdma_write = wr_rdma_write;
	ex->wr_rdma_write_imm = wr_rdma_write_imm;
	ex->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
	ex->wr_atomic_fetch_add = wr_atomic_fetch_add;
	ex->wr_set_ud_addr = wr_set_ud_addr;
	ex->wr_set_xrc_srqn = wr_set_xrc_srqn;
	ex->wr_set_sge = wr_set_sge;
	ex->wr_set_sge_list = wr_set_sge_list;
	ex->wr_set_inline_data = wr_set_inline_data;
	ex->wr_set_inline_data_list = wr_set_inline_data_list;
#if VERBS_LAYOUT >= 44
	ex->wr_atomic_write = wr_atomic_write;
#endif
#if VERBS_LAYOUT >= 45
	ex->wr_flush = wr_flush;
#endif
}

/* The caller must call rivet_batch_cleanup() even if this function fails. */
int rivet_batch_init(struct rivet_qp *qp, uint64_t send_ops)
{
	uint64_t opcodes = send_ops & (WITH_FLUSH - 1), known = qp->opcodes;

	/*
	 * ibv_wr_post(3) and mlx5 let a UC QP be created with SEND_WITH_INV. UC has no packet
	 * opcode for that operation, so such a request completes with an error.
	 */
	if (qp->verbs.qp.qp_type == IBV_QPT_UC)
		known |= IBV_QP_EX_WITH_SEND_WITH_INV;
	if (VERBS_LAYOUT >= 44 && (send_ops & WITH_ATOMIC_WRITE))
		opcodes |= 1 << RIVET_WR_ATOMIC_WRITE;
	if (VERBS_LAYOUT >= 45 && (send_ops & WITH_FLUSH))
		opcodes |= 1 << RIVET_WR_FLUSH;
	if ((opcodes & ~known) ||
	    __builtin_popcountll(opcodes) != __builtin_popcountll(send_ops))
		return EOPNOTSUPP;

	qp->batch = calloc(1, sizeof(*qp->batch));
	if (!qp->batch)
		return ENOMEM;
	pthread_mutex_init(&qp->batch->lock, NULL);
	qp->batch->opcodes = opcodes;
	qp->batch->entries = calloc(qp->sq.slots, qp->sq.stride);
	if (!qp->batch->entries)
		return ENOMEM;

	offer_calls(&qp->verbs.qp_ex);
	qp->verbs.comp_mask |= VERBS_QP_EX;
	return 0;
}

void rivet_batch_cleanup(struct rivet_qp *qp)
{
	if (!qp->batch)
		return;
	pthread_mutex_destroy(&qp->batch->lock);
	free(qp->batch->entries);
	free(qp->batch);
}
