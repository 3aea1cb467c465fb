// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Polling an extended CQ, and the clock of its timestamps. */
#include <stdio.h>
#include <time.h>

#include "rivet.h"

#define NS_PER_SECOND 1000000000

static __u64 clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (__u64)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/*
 * Programs treat raw_clock.tv_nsec as the device's whole clock count, so all nanoseconds
 * go there. Only if tv_nsec has fewer than 64 bits are the seconds split off into tv_sec.
 */
int rivet_query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	__u64 now = clock_ns(CLOCK_MONOTONIC);
	struct timespec *clock = &values->raw_clock;

	if (values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK)
		return EINVAL;

	clock->tv_sec = sizeof(clock->tv_nsec) < sizeof(now) ? now / NS_PER_SECOND : 0;
	clock->tv_nsec = now - (__u64)clock->tv_sec * NS_PER_SECOND;
	return 0;
}

static struct rivet_cq *from_ex(struct ibv_cq_ex *ex)
{
	return (struct rivet_cq *)ex;
}

/*
 * Consumes one completion for each call and reads none ahead, so a program that calls
 * ibv_end_poll() before the CQ is empty loses nothing.
 */
static int next_poll(struct ibv_cq_ex *ex)
{
	struct rivet_cq *cq = from_ex(ex);
	int polled = rivet_poll_current(cq);

	if (polled <= 0)
		return polled ? -polled : ENOENT;
	ex->wr_id = cq->current.wr_id;
	ex->status = cq->current.status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *ex)
{
	struct rivet_cq *cq = from_ex(ex);

	if (cq->solo)
		return;
	atomic_store_explicit(&cq->poller, 0, memory_order_relaxed);
	pthread_mutex_unlock(&cq->poll_lock);
}

/*
 * The extended interface keeps the current completion in the CQ itself, so only one
 * thread can use it at a time. That holds on any adapter, and is why this way of polling
 * takes a lock.
 */
static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	struct rivet_cq *cq = from_ex(ex);
	int err;

	if (attr && attr->comp_mask)
		return EINVAL;
	if (rivet_is_caller(&cq->poller))
		return EDEADLK;

	if (!cq->solo) {
		pthread_mutex_lock(&cq->poll_lock);
		atomic_store_explicit(&cq->poller, pthread_self(), memory_order_relaxed);
	}
	err = next_poll(ex);
	if (err)
		end_poll(ex);
	return err;
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.opcode;
}

static uint32_t read_vendor_err(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.vendor_err;
}

static uint32_t read_byte_len(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.byte_len;
}

static __be32 read_imm_data(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.imm_data;
}

static uint32_t read_qp_num(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.qp_num;
}

static uint32_t read_src_qp(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.src_qp;
}

/*
 * mlx5 reports IBV_WC_WITH_IMM for a send completion in ibv_poll_cq(), but not in
 * ibv_wc_read_wc_flags(). rivet does the same.
 */
static unsigned int read_wc_flags(struct ibv_cq_ex *ex)
{
	const struct ibv_wc *wc = &from_ex(ex)->current;

	return wc->opcode & IBV_WC_RECV ? wc->wc_flags : 0;
}

static uint32_t read_slid(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.slid;
}

static uint8_t read_sl(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.sl;
}

static uint8_t read_dlid_path_bits(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.dlid_path_bits;
}

static uint64_t read_completion_ts(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->stamp;
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *ex)
{
	__u64 age = clock_ns(CLOCK_MONOTONIC) - from_ex(ex)->stamp;

	return clock_ns(CLOCK_REALTIME) - age;
}

/*
 * Stands in for the reader of a field that was not in wc_flags when the CQ was created.
 * mlx5 sets no function for such a field, so the program would crash there. rivet stops
 * it too, but says why.
 */
static void read_unrequested(void)
{
	fputs("rivet: ibv_wc_read_*() reads a field that is not in the CQ's wc_flags\n",
	      stderr);
	abort();
}

#define READER(field, flag) \
	(wc_flags & IBV_WC_EX_WITH_##flag ? (void (*)(void))read_##field : read_unrequested)
#define OFFER(field, flag) (ex->read_##field = (typeof(ex->read_##field))READER(field, flag))

void rivet_cq_extend(struct rivet_cq *cq, uint64_t wc_flags)
{
	struct ibv_cq_ex *ex = &cq->ex;

	ex->start_poll = start_poll;
	ex->next_poll = next_poll;
	ex->end_poll = end_poll;
	ex->read_opcode = read_opcode;
	ex->read_vendor_err = read_vendor_err;
	ex->read_wc_flags = read_wc_flags;
	OFFER(byte_len, BYTE_LEN);
	OFFER(imm_data, IMM);
	OFFER(qp_num, QP_NUM);
	OFFER(src_qp, SRC_QP);
	OFFER(slid, SLID);
	OFFER(sl, SL);
	OFFER(dlid_path_bits, DLID_PATH_BITS);
	OFFER(completion_ts, COMPLETION_TIMESTAMP);
	OFFER(completion_wallclock_ns, COMPLETION_TIMESTAMP_WALLCLOCK);
}
