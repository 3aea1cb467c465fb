/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What a reliable requester does after a verdict: go on, wait and retry, or fail. */
#ifndef RIVET_RETRY_H
#define RIVET_RETRY_H

#include <linux/time64.h>
#include <rdma/ib_verbs.h>

#include "qp/verdict.h"

#define RIVET_MAX_RETRY		7
#define RIVET_RNR_ENDLESS	7
#define RIVET_MAX_TIMER		31
#define RIVET_WAIT_FOREVER	U64_MAX

/*
 * With endless RNR retries, the wait starts to double after RIVET_RNR_BRISK_TRIES, until it
 * reaches RIVET_RNR_SLOWEST_NS.
 */
#define RIVET_RNR_BRISK_TRIES	8
#define RIVET_RNR_SLOWEST_NS	(128 * NSEC_PER_MSEC)

/*
 * The first three fields are the QP attributes of the same names. No timeout is shorter than
 * @ack_delay. Like the QP's other attributes, they change only under both of its locks.
 */
struct rivet_retry_limits {
	u8 timeout;
	u8 retry_cnt;
	u8 rnr_retry;
	u8 ack_delay;		/* the device's local_ca_ack_delay when @timeout was set */
};

/* Retries since the requester last made progress. The requester's lock guards them. */
struct rivet_retries {
	u8 lost;		/* timeouts and sequence errors, limited by retry_cnt */
	u8 not_ready;		/* RNR NAKs, limited by rnr_retry */
	u8 page_faults;		/* waits for the peer's page, which have no limit */
	u8 early;		/* see rivet_early_try_ns() */
};

/**
 * struct rivet_outcome - what follows from a verdict
 * @wait_ns: how long to wait first
 * @status: after that, fail the request with this. IB_WC_SUCCESS means send
 *	the segment again if there was a wait, and go on if there was none.
 * @probe: the wait ends before the timeout, so the next try spends no retry
 */
struct rivet_outcome {
	u64 wait_ns;
	enum ib_wc_status status;
	bool probe;
};

/*
 * Whether the segment succeeded and @retries needs no reset, so that rivet_judge() can be
 * skipped.
 */
static inline bool rivet_is_plain_success(enum rivet_verdict verdict,
					  const struct rivet_retries *retries)
{
	return verdict == RIVET_DONE && !retries->lost && !retries->not_ready &&
	       !retries->page_faults && !retries->early;
}

u64 rivet_timeout_ns(const struct rivet_retry_limits *limits);
u64 rivet_early_try_ns(const struct rivet_retry_limits *limits,
		       const struct rivet_retries *retries);
struct rivet_outcome rivet_judge_with_probes(const struct rivet_retry_limits *limits,
					     struct rivet_retries *retries);
struct rivet_outcome rivet_judge(enum rivet_verdict verdict, u8 rnr_timer,
				 const struct rivet_retry_limits *limits,
				 struct rivet_retries *retries);

/* immediate.c */
struct rivet_qp;
struct rivet_segment;

__cold bool rivet_rc_take_verdict(struct rivet_qp *qp, enum rivet_verdict verdict,
				  const struct rivet_segment *seg);
__cold bool rivet_rc_end_wait(struct rivet_qp *qp);

#endif
